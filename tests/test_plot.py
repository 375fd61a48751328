import inspect
import json
from datetime import date
from functools import reduce
from operator import and_, or_
from xml.etree import ElementTree

import altair as alt
import numpy as np
import polars as pl
import pytest
import vl_convert
from polars.testing import assert_frame_equal

import polars_imb as imb
from polars_imb.plot.layout import GREY
from tests.reference import approx

ODD = ["a.b", 'say "hi"', "it's [0]", "<b>&amp;</b>", "back\\slash", "^x$"]


def scored(rows, prevalence=0.2):
    rng = np.random.default_rng(0)
    y = rng.random(rows) < prevalence
    s, t = 2 * y + rng.normal(size=(2, rows))
    return pl.DataFrame({"y": y, "s": s, "t": t, "g": rng.integers(0, 2, rows)})


def svg(chart):
    spec = json.dumps(chart.to_dict(), allow_nan=False)
    return ElementTree.fromstring(vl_convert.vegalite_to_svg(spec))


def text_nodes(chart):
    return list(svg(chart).iter("{http://www.w3.org/2000/svg}text"))


def texts(chart):
    return {node.text for node in text_nodes(chart)}


def shows(chart, *parts):
    shown = texts(chart) - {None}
    return all(any(part in text for text in shown) for part in parts)


def tooltips(chart):
    return chart.to_dict()["layer"][0]["layer"][-1]["encoding"]["tooltip"]


def with_probabilities(df):
    return df.with_columns((1 / (1 + (3 - pl.col("s", "t")).exp())).name.keep())


def draw(name, df, y_score="s", **arguments):
    """Any chart, of a frame from `scored`."""
    df, flags = with_probabilities(df), pl.col("s") > 0.2
    if name == "bounds":
        return imb.plot.bounds(df.imb.intervals("y", flags, metrics="recall", **arguments))
    return getattr(df.imb.plot, name)("y", flags if name == "confusion" else y_score, **arguments)


def test_curves_hold_the_sweep():
    df = scored(200)
    sweep = df.imb.sweep("y", "s", metrics=["precision", "recall", "fpr"])
    for chart, axes in [
        (df.imb.plot.pr("y", "s"), ["recall", "precision"]),
        (imb.plot.roc(df.lazy(), "y", "s"), ["fpr", "recall"]),
    ]:
        assert chart.data.select("tp", "fp", *axes).equals(sweep.select("tp", "fp", *axes))
        assert chart.data["threshold"].to_list() == [None, *sweep["threshold"][1:]]
        assert chart.data["prevalence"][0] == df["y"].mean()
        assert {"threshold", "tp", "fp", "fn", "tn"} <= {tip["field"] for tip in tooltips(chart)}


def test_thinning_keeps_the_shape_and_the_rare_corner():
    df = scored(400_000, prevalence=0.001)
    sweep = df.imb.sweep("y", "s", metrics=["precision", "recall", "fpr"])[1:]
    for chart, axes in [
        (df.imb.plot.pr("y", "s"), ["recall", "precision"]),
        (df.imb.plot.roc("y", "s"), ["fpr", "recall"]),
    ]:
        drawn = chart.data[1:]
        assert 400 < drawn.height < 1200
        assert drawn.filter(pl.col("tp") + pl.col("fp") <= 20).height == 20
        last_drawn = (
            np.searchsorted(-drawn["threshold"].to_numpy(), -sweep["threshold"].to_numpy(), "right")
            - 1
        )
        assert np.abs(sweep[axes].to_numpy() - drawn[axes].to_numpy()[last_drawn]).max() < 0.02


def test_the_best_threshold_survives_thinning():
    df, floor = scored(50_000), pl.col("recall") >= 0.9
    arguments = {"group_by": "g", "maximize": "precision", "where": floor}
    marked = df.imb.plot.thresholds("y", ["s", "t"], **arguments).data.filter(
        "is_best", metric="precision"
    )
    best = df.imb.best_threshold("y", ["s", "t"], **arguments)
    assert (
        marked.select("threshold", "value").rows() == best.select("threshold", "precision").rows()
    )
    assert marked["panel"].to_list() == ["0, s", "0, t", "1, s", "1, t"]


def test_confusion_shows_every_pair_with_its_share():
    chart = pl.DataFrame({"y": [2.0, 2.0, 2.0, 10.0], "p": [2, 2, 10, 10]}).imb.plot.confusion(
        "y", "p"
    )
    assert chart.data.select("y_true", "y_pred", "count", "share").rows() == [
        ("2", "2", 2, approx(2 / 3)),
        ("2", "10", 1, approx(1 / 3)),
        ("10", "2", 0, 0),
        ("10", "10", 1, 1),
    ]
    assert {"2", "10", "1", "0", "Actual", "Predicted"} <= texts(chart)


@pytest.mark.parametrize("name", imb.plot.__all__)
def test_charts_render_and_odd_names_stay_text(name):
    key, model = " ".join(ODD), "".join(ODD[:4])
    df = scored(300).with_columns(pl.Series(key, ODD * 50))
    chart = draw(name, df, group_by=key)
    assert shows(chart, *ODD, key)
    if name in ("pr", "roc", "calibration", "gains"):
        assert shows(draw(name, df, [pl.col("s").alias(model), "t"], group_by="g"), model)
    if name in ("thresholds", "gains"):
        metrics = [pl.col("f1").alias(odd) for odd in ODD]
        assert set(ODD) <= texts(draw(name, df, metrics=metrics))
        assert shows(draw(name, df, metrics=(pl.col("tp") * 2).alias(key)), key)
    if name == "confusion":
        assert set(ODD) <= texts(df.imb.plot.confusion(key, key))


def test_many_curves_fit_and_too_many_are_refused():
    df = scored(60_000).with_columns(
        g=pl.int_range(pl.len()) % 30, many=pl.int_range(pl.len()) % 101
    )
    assert len(*df.imb.plot.pr("y", "s", group_by="g").to_dict()["datasets"].values()) <= 5000
    with pytest.raises(ValueError, match="101 lines"):
        df.imb.plot.pr("y", "s", group_by="many")
    with pytest.raises(ValueError, match="10,201 cells"):
        df.imb.plot.confusion("many", "many")


def test_further_metrics_go_in_the_tooltips():
    df = scored(100).with_columns(g=pl.duration(days="g"))
    chart = df.imb.plot.pr("y", "s", group_by="g", metrics=["recall", pl.col("f1").alias(ODD[1])])
    assert tooltips(chart)[-1]["title"] == ODD[1]
    assert shows(chart, "1d (AP")


@pytest.mark.parametrize("thresholds", [None, [0, 1]])
def test_legends_give_each_curves_exact_area(thresholds):
    df = scored(3000).with_columns(w=pl.int_range(pl.len()) % 3)
    arguments = {"group_by": "g", "overall": True, "weight": "w"}
    exact = df.imb.ranking("y", ["s", "t"], **arguments).select(
        "model", "roc_auc", "average_precision"
    )
    pr = df.lazy().imb.plot.pr("y", ["s", "t"], thresholds=thresholds, **arguments)
    roc = df.imb.plot.roc("y", ["s", "t"], thresholds=thresholds, **arguments)
    shown = texts(pr & roc)
    for model, auc, average_precision in exact.rows():
        assert {f"{model} (AUC {auc:.3f})", f"{model} (AP {average_precision:.3f})"} <= shown
    assert pr.data["panel"].unique(maintain_order=True).to_list() == ["0", "1", "overall"]


def test_segments_that_read_the_same_stay_apart():
    df = pl.DataFrame(
        {"g": ["overall", "(null)", None] * 2, "y": [0, 0, 0, 0, 1, 1], "s": range(6)}
    )
    data = df.imb.plot.roc("y", "s", group_by="g", overall=True).data
    assert data["colour"].unique(maintain_order=True).to_list() == [
        "(null) (AUC 1.000)",
        "overall (AUC undefined)",
        "(null) (2) (AUC 1.000)",
        "overall (2) (AUC 1.000)",
    ]
    own = df.imb.plot.gains("y", "s", group_by=["g", (pl.col("s") > 2).alias("overall")])
    assert "overall, true" in own.data["colour"]


@pytest.mark.parametrize("name", sorted(set(imb.plot.__all__) - {"bounds"}))
def test_charts_take_their_functions_arguments(name):
    function = {"pr": "sweep", "roc": "sweep", "thresholds": "best_threshold"}.get(name, name)
    parameters = inspect.signature(getattr(imb, function)).parameters
    assert inspect.signature(getattr(imb.plot, name)).parameters == parameters
    with pytest.raises(TypeError, match="'group'"):
        draw(name, scored(10), group="g")
    assert draw(name, scored(50), labels=iter([False, True])).data.height > 0
    with pytest.raises(TypeError, match=r"^group_by key 'g' has dtype List"):
        draw(name, scored(50).with_columns(pl.concat_list("g")), group_by="g")


@pytest.mark.parametrize("name", imb.plot.__all__)
@pytest.mark.parametrize("rows", [0, 1])
def test_charts_of_hardly_any_rows_render(name, rows):
    for group_by in (None, "g"):
        assert texts(draw(name, scored(rows), group_by=group_by))


def test_all_charts_combine_and_keep_their_own_legends():
    df = scored(200)
    charts = [draw(name, df, group_by=by) for name in imb.plot.__all__ for by in (None, "g")]
    apart = sorted(node.text or "" for chart in charts for node in text_nodes(chart))
    for join in (or_, and_):
        assert sorted(node.text or "" for node in text_nodes(reduce(join, charts))) == apart


@pytest.mark.parametrize("name", imb.plot.__all__)
def test_charts_follow_the_theme(name):
    with alt.theme.enable("dark"):
        chart = draw(name, scored(200), group_by="g")
        fills = {node.get("fill") for node in text_nodes(chart)}
    assert fills == {"#fff", GREY} | ({"black"} if name == "confusion" else set())  # on its cells
    assert chart.config is alt.Undefined


@pytest.mark.parametrize("thresholds", [None, [-1, 0, 1, 2]])
@pytest.mark.parametrize(
    ("goal", "drawn"),
    [
        ({"maximize": "mcc"}, "mcc"),
        ({"maximize": imb.metric("fbeta", beta=2)}, "fbeta(beta=2)"),
        ({"minimize": pl.col("fn_amount") + pl.col("fp")}, "objective"),
        ({"minimize": "fp", "where": pl.col("recall_lower") >= 0.5}, "fp"),
    ],
)
def test_thresholds_draws_what_it_optimizes(goal, drawn, thresholds):
    df = scored(500).with_columns(value=pl.col("t").abs() * 9)
    arguments = {"group_by": "g", "overall": True, "amount": "value", "thresholds": thresholds}
    chart = df.imb.plot.thresholds("y", ["s", "t"], **arguments, **goal)
    best = df.imb.best_threshold("y", ["s", "t"], **arguments, **goal)
    marked = chart.data.filter("is_best", metric=drawn)
    assert marked["threshold"].to_list() == best["threshold"].to_list()
    assert marked["value"].to_list() == approx(best[drawn].to_list())
    assert set(chart.data["metric"]) == {"precision", "recall", "f1", "amount_recall", drawn}
    assert chart.data["panel"].n_unique() == (12 if "minimize" in goal else 6)


def test_thresholds_reads_the_rows_once():
    df, reads = scored(100), []
    frame = pl.defer(lambda: reads.append(1) or df, schema=df.schema)
    frame.imb.plot.thresholds("y", ["s", "t"], group_by="g", overall=True)
    assert len(reads) == 1


def test_thresholds_says_when_it_has_nothing_to_mark():
    df = scored(100)
    assert "no threshold qualifies" in texts(
        df.imb.plot.thresholds("y", "s", where=pl.col("tp") < 0)
    )
    assert "best: flag nothing" in texts(df.imb.plot.thresholds("y", "s", minimize="flagged"))
    with pytest.raises(ValueError, match="nothing to draw"):
        df.imb.plot.thresholds("y", "s", metrics=[], maximize="threshold")


def test_calibration_holds_its_table_on_axes_that_suit_it():
    df = with_probabilities(scored(2000))
    rare = df.with_columns(pl.col("s") / 100)
    for frame, ticks in [(rare, {"0.01%", "0.1%", "1%"}), (df.with_columns(s=0.5), {"40%"})]:
        chart, table = frame.imb.plot.calibration("y", "s"), frame.imb.calibration("y", "s")
        assert_frame_equal(chart.data.select(table.columns), table.filter(pl.col("count") > 0))
        assert ticks <= texts(chart)


def test_gains_holds_its_table_and_starts_from_nothing():
    df = scored(500).with_columns(value=pl.col("t").abs())
    table = df.imb.gains("y", "s", top=[10, 50], amount="value")
    data = df.imb.plot.gains("y", "s", top=[10, 50], amount="value").data
    assert data["value"].to_list() == [0, *table["recall"], 0, *table["amount_recall"]]
    assert data["guess"].to_list() == approx([0, 0.02, 0.1] * 2)
    assert df.imb.plot.gains("y", {True: "s", False: "t"}).data["colour"].n_unique() == 2


def test_bounds_draws_intervals_comparisons_and_gaps():
    df = scored(500).with_columns(pl.col("s", "t") > 1, y=pl.col("y") & (pl.col("g") == 0))
    for result, value in [
        (df.imb.intervals("y", ["s", "t"], group_by="g", overall=True), "estimate"),
        (df.imb.compare("y", "s", "t", group_by="g"), "difference"),
        (df.imb.gaps("y", "s", by="g"), "difference"),
    ]:
        chart, columns = imb.plot.bounds(result), [value, "lower", "upper"]
        assert chart.data.select(columns).equals(result.select(columns))
        assert {value, "undefined", *result["metric"]} <= texts(chart)
    with pytest.raises(ValueError, match="a result of intervals, compare or gaps"):
        imb.plot.bounds(df.imb.summary("y", "s"))


def test_bounds_draws_dates_as_a_line_in_a_band():
    df = scored(500).with_columns(day=date(2026, 3, 1) + pl.duration(days=pl.row_index() % 9))
    for day in (pl.col("day"), pl.col("day").cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo")):
        chart = draw("bounds", df, group_by=["g", day], overall=True)
        kinds = {node.get("aria-roledescription") for node in svg(chart).iter()}
        assert {"area mark", "line mark"} <= kinds
        assert chart.data["date"].min().isoformat() == "2026-03-01T00:00:00"
        assert shows(chart, "Dotted: overall")


@pytest.mark.parametrize("name", ["pr", "thresholds", "gains", "calibration", "confusion"])
def test_a_lazy_frame_draws_the_same_and_fails_as_plainly(name):
    df = scored(200).rename({"g": "^g$"})
    lazy = draw(name, df.lazy(), group_by="^g$")
    assert_frame_equal(lazy.data, draw(name, df, group_by="^g$").data)
    with pytest.raises(ValueError, match=r"^y_true column 'y' has null"):
        draw(name, df.lazy().with_columns(pl.col("y").shift()))

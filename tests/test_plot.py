import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import vl_convert

import polars_imb as imb
from tests.reference import approx

ODD = ["a.b", 'say "hi"', "it's [0]", "<b>&amp;</b>", "back\\slash", "^x$"]


def scored(rows, prevalence=0.2):
    rng = np.random.default_rng(0)
    y = rng.random(rows) < prevalence
    s, t = 2 * y + rng.normal(size=(2, rows))
    return pl.DataFrame({"y": y, "s": s, "t": t, "g": rng.integers(0, 2, rows)})


def texts(chart):
    spec = json.dumps(chart.to_dict(), allow_nan=False)
    svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(spec))
    return {node.text for node in svg.iter("{http://www.w3.org/2000/svg}text")}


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
        tooltips = chart.to_dict()["layer"][-1]["encoding"]["tooltip"]
        assert {"threshold", "tp", "fp", "fn", "tn"} <= {tip["field"] for tip in tooltips}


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


@pytest.mark.parametrize("name", ["pr", "roc", "thresholds", "confusion"])
def test_charts_render_and_odd_names_stay_text(name):
    key, model = " ".join(ODD), "".join(ODD[:4])
    df = scored(300).with_columns(pl.Series(key, ODD * 50), pl.col("s").alias(model))
    y_pred = pl.col("s") > 1 if name == "confusion" else "s"
    chart = getattr(df.imb.plot, name)("y", y_pred, group_by=key)
    assert {*ODD, key} <= texts(chart)
    assert vl_convert.vegalite_to_png(chart.to_json()).startswith(b"\x89PNG")
    if name in ("pr", "roc"):
        assert {model, "t"} <= texts(getattr(df.imb.plot, name)("y", [model, "t"], group_by="g"))
    if name == "thresholds":
        metrics = [pl.col("f1").alias(odd) for odd in ODD]
        assert set(ODD) <= texts(df.imb.plot.thresholds("y", "s", metrics=metrics))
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
    assert chart.to_dict()["layer"][-1]["encoding"]["tooltip"][-1]["title"] == ODD[1]
    assert "1d" in texts(chart)

"""The arguments that many functions share, and expressions as arguments."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_imb as imb
from tests.reference import approx
from tests.test_scores import COUNTS, frames, weights

SCORES = pl.DataFrame({"g": list("aaabbb"), "y": [1, 0, 0] * 2, "s": [9.0, 8, 7, 3, 2, 1]})


@pytest.mark.parametrize(
    "flagged",
    [
        pl.nth(2) >= pl.nth(2).max(),
        cs.float().as_expr() >= cs.float().max(),
        imb.snap(pl.col("s") / pl.col("s").max(), [1]) == 1,
        pl.int_range(pl.len()) == 0,
        pl.lit(pl.Series([1, 0, 0] * 2)) == 1,
        imb.snap(pl.nth(2), [3, 7, 9]).is_in([3.0, 9.0]),
    ],
    ids=range(6),
)
def test_an_argument_that_looks_beyond_its_row_sees_its_segment(run, flagged):
    result = run(imb.summary, SCORES, "y", flagged, group_by="g", metrics=["flagged", "tp"])
    assert result.rows() == [("a", 3, 1, 1), ("b", 3, 1, 1)]


def test_a_weight_that_counts_its_segment(run):
    result = run(imb.summary, SCORES[1:], "y", "y", group_by="g", weight=1 / pl.len())
    assert result["count"].to_list() == approx([1, 1])


@given(
    df=frames(min_size=1),
    scalar=st.sampled_from(
        [pl.col("w").mean(), pl.len(), pl.lit(1) + 1, pl.nth(2).max(), imb.snap(pl.lit(2), [1])]
    ),
    name=st.sampled_from(["roc_auc", "average_precision", "ks", "tp", "fp", "mcc"]),
    is_lazy=st.booleans(),
)
def test_a_scalar_argument_equals_a_column_of_it(df, scalar, name, is_lazy):
    value, function = scalar > 1 if name in ("tp", "fp", "mcc") else scalar, getattr(imb, name)
    frame = df.lazy() if is_lazy else df
    expected = df.with_columns(v=value).select(function("y", "v"))
    assert_frame_equal(frame.select(function("y", value)).lazy().collect(), expected)
    grouped = df.with_columns(v=value.over("g")).group_by("g").agg(function("y", "v"))
    result = frame.group_by("g").agg(function("y", value)).lazy().collect()
    assert_frame_equal(result, grouped, check_row_order=False)


def test_a_constant_score_from_an_aggregation(run):
    exprs = (f("y", pl.col("y").mean()) for f in (imb.average_precision, imb.roc_auc, imb.brier))
    assert run.select({"y": [1, 0, 0, 0]}, *exprs).row(0) == (0.25, 0.5, 0.1875)


def test_a_shuffled_argument_is_drawn_once(run):
    data = {"y": np.arange(300) % 2, "p": np.arange(300) % 2, "g": 1}
    shuffled = pl.col("p").shuffle()
    exprs = [f("y", shuffled) for f in (imb.positives, imb.flagged, imb.accuracy, imb.roc_auc)]
    for result in (
        run.select(data, *exprs),
        run(lambda f: f.group_by("g").agg(exprs).drop("g"), data),
    ):
        assert result.row(0) == (150, 150, *[pytest.approx(0.5, abs=0.25)] * 2)
    models = [shuffled.alias("chance"), "p"]
    assert run(imb.summary, data, "y", models, metrics="flagged")["flagged"].to_list() == [150] * 2


def test_float_weights_leave_no_residue_in_windows(run):
    y = [1, 1, 0, 0, 0]
    data = {"t": range(5), "y": y, "w": [0.3, 0.9, 0.7, 0.4, 0.2]}
    exprs = [f("y", "y", weight="w") for f in (imb.recall, imb.precision, imb.tp)]
    exprs.append(imb.observed_to_expected("y", "y", weight="w"))
    windows = run(lambda frame: frame.rolling("t", period="3i").agg(exprs), data)
    assert windows.row(-1) == (4, None, None, 0, None)


@pytest.mark.parametrize("function", [imb.summary, imb.ranking])
def test_a_gap_between_segments_cannot_be_a_metric_of_one(run, function):
    name = "fpr" if function is imb.summary else "roc_auc"
    gap = (pl.col(name) - pl.col(name).min()).alias("gap")
    with pytest.raises(ValueError, match=r"each segment has one row.*derive it from the result"):
        function(run.frame(SCORES), "y", "y", group_by="g", metrics=[gap])


@pytest.mark.parametrize(
    ("asked", "meant"),
    [("pr_auc", "average_precision"), ("tpr", "recall"), ("PPV", "precision"), ("auc", "roc_auc")],
)
@pytest.mark.parametrize("function", [imb.summary, imb.ranking, imb.sweep])
def test_other_libraries_names_get_ours(function, asked, meant):
    with pytest.raises(ValueError, match=f"did you mean '{meant}'"):
        function(SCORES, "y", "s", metrics=[asked])


def test_the_advice_for_other_types_works():
    with pytest.raises(TypeError, match=r"pandas DataFrame.*pl.from_pandas"):
        imb.report(pd.DataFrame({"y": [1]}), "y", "y")
    grades = pl.Series(["low", "high"], dtype=pl.Enum(["low", "high"]))
    for scores in (
        grades,
        [[0.9, 0.1], [0.2, 0.8]],
        pl.Series(["0.1", "0.8"], dtype=pl.Categorical),
    ):
        df = pl.DataFrame({"y": [0, 1], "s": scores})
        with pytest.raises(TypeError, match="scores must be numbers") as error:
            imb.ranking(df, "y", "s")
        advice = "pl.col" + str(error.value).partition("pl.col")[2].split()[0]
        assert imb.ranking(df, "y", eval(advice))["roc_auc"].item() == 1


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (imb.report, {"y_pred": pl.col("s") > 0.2}),
        (imb.sweep, {"y_score": ["s", "w"]}),
        (imb.sweep, {"y_score": "s", "thresholds": [0, 0.3]}),
        (imb.best_threshold, {"y_score": ["s", "w"]}),
        (imb.best_threshold, {"y_score": "s", "maximize": "kappa"}),
        (
            imb.summary,
            {"y_pred": "s", "threshold": 0.3, "metrics": ["f1", "ks"], "ignore_nulls": True},
        ),
    ],
)
@given(df=frames(), weight=weights, is_lazy=st.booleans())
@settings(max_examples=12)
def test_overall_rows_come_last_and_equal_the_ungrouped_call(
    df, weight, is_lazy, function, arguments
):
    frame, arguments = df.lazy() if is_lazy else df, {**arguments, "weight": weight}
    result = function(frame, "y", group_by="g", overall=True, **arguments).lazy().collect()
    parts = [
        function(df, "y", group_by="g", **arguments).with_columns(overall=False),
        function(df, "y", **arguments).with_columns(overall=True),
    ]
    assert result.columns[:2] == ["g", "overall"]
    assert_frame_equal(result, pl.concat(parts, how="diagonal").select(result.columns))


@given(df=frames(), weight=weights, is_lazy=st.booleans(), is_grouped=st.booleans())
def test_applying_the_best_thresholds_reproduces_their_counts(df, weight, is_lazy, is_grouped):
    both_classes = pl.DataFrame({"y": [True, False], "s": [3, 0], "w": 1, "g": 7}, df.schema)
    df = pl.concat([df, both_classes]).with_columns(t=pl.col("w") * 0.1)
    frame, arguments = df.lazy() if is_lazy else df, {"weight": weight}
    best = imb.best_threshold(frame, "y", ["s", "t"], group_by="g", overall=True, **arguments)
    table = best.lazy().collect()
    fallback = table.filter("overall").select("model", fallback="threshold")
    used = table.filter(~pl.col("overall")).join(fallback, on="model")
    arguments |= {"metrics": COUNTS, "group_by": "g" if is_grouped else None}
    result = imb.summary(frame, "y", ["s", "t"], threshold=best, **arguments).lazy().collect()
    for model in "st":
        cuts = used.filter(model=model).select("g", cut=pl.coalesce("threshold", "fallback"))
        rows = df.join(cuts, on="g", nulls_equal=True)
        expected = imb.summary(rows, "y", pl.col(model) >= pl.col("cut"), **arguments)
        assert_frame_equal(result.filter(model=model).drop("model"), expected)
        assert_frame_equal(imb.summary(df, "y", model, threshold=best, **arguments), expected)
        assert_frame_equal(imb.summary(rows, "y", model, threshold="cut", **arguments), expected)
    if is_grouped:
        found = used.drop_nulls("threshold").select("g", "model", *COUNTS)
        applied = result.join(found, on=["g", "model"], how="semi", nulls_equal=True)
        assert_frame_equal(applied.drop("count"), found, check_row_order=False)


def test_a_segment_with_no_threshold_is_named(run):
    best = imb.best_threshold(SCORES[:3], "y", ["s"], group_by="g")
    sentence = "no value for the segment model='s' g='b'"
    run.fails(sentence, imb.summary, SCORES, "y", "s", threshold=best, ignore_nulls=True)
    sweep = imb.sweep(SCORES, "y", "s")
    run.fails("several rows for one segment", imb.summary, SCORES, "y", "s", threshold=sweep)
    with pytest.raises(ValueError, match="key 'g', which is neither"):
        imb.summary(run.frame(SCORES.drop("g")), "y", "s", threshold=best)


def test_thresholds_match_keys_of_other_dtypes_and_computed_keys(run):
    data = SCORES.with_columns(
        pl.col("g").cast(pl.Enum(["a", "b"])), n=pl.Series([1] * 3 + [None] * 3)
    )
    stored = pl.DataFrame({"g": ["a", "b", "c"], "n": [1.0, None, 1.5], "threshold": [8, 3, 0]})
    assert run(imb.summary, data, "y", "s", threshold=stored, metrics="flagged").row(0) == (6, 3)
    key = (pl.col("s") > 5).alias("is_high")
    best = imb.best_threshold(SCORES, "y", "s", group_by=key)
    assert run(imb.summary, SCORES, "y", "s", threshold=best, group_by=key)["f1"].to_list() == [
        1,
        1,
    ]


def test_a_threshold_flags_the_positive_class_in_the_scores_own_precision(run):
    data = {"y": [0, 1, 1], "s": pl.Series([0.7, 0.7, 0.1], dtype=pl.Float32)}
    assert run(imb.summary, data, "y", "s", threshold=0.7, metrics=COUNTS).row(0) == (3, 1, 1, 1, 0)
    other = run(imb.summary, data, "y", "s", threshold=0.7, metrics=COUNTS, positive=0)
    assert other.row(0) == (3, 1, 1, 0, 1)


def test_labels_scores_and_money_in_one_call(run):
    data = {
        "y": [1, 1, 0, 0, 1, 1],
        "s": [0.9, 0.2, 0.6, 0.1, None, 0.5],
        "a": [30, 10, 5, 1, 2, None],
    }
    margin = (imb.metric("recall_at_fpr", fpr=0.5) - pl.col("recall")).alias("margin")
    metrics = ["recall", "amount_recall", "fp_amount", "roc_auc", "brier", margin]
    arguments = {"threshold": 0.5, "amount": "a", "metrics": metrics}
    result = run(imb.summary, data, "y", "s", ignore_nulls=True, **arguments)
    assert result.row(0) == approx((4, 0.5, 0.75, 5, 0.75, 0.255, 0.5, 2))
    run.fails("'s' has null", imb.summary, data, "y", "s", **arguments)
    run.fails("'a' has null", imb.summary, data, "y", "y", amount="a")
    run.fails("'a' has an infinite", imb.sweep, {**data, "a": math.inf}, "y", "y", amount="a")
    scores = run(imb.summary, data, "y", "s", ignore_nulls=True, metrics=["prevalence", "gini"])
    assert scores.row(0) == approx((5, 0.6, 1 / 3, 1))


def test_most_money_under_an_alert_budget(run):
    data = {"y": [1, 0, 1, 1], "s": [4, 3, 2, 1], "a": [5, 9, 70, 25]}
    budget = pl.col("flagged") <= 3
    best = run(imb.best_threshold, data, "y", "s", amount="a", maximize="tp_amount", where=budget)
    assert best.select("threshold", "tp", "tp_amount", "amount_recall").row(0) == (2, 2, 75, 0.75)


def test_a_metric_with_parameters_of_its_own(run):
    data, f2 = {"y": [1, 1, 1, 0], "p": [1, 0, 0, 0]}, imb.metric("fbeta", beta=np.int64(2))
    metrics = ["fbeta", f2, (2 * f2).alias("twice"), imb.metric("npv_lower", level=0.5)]
    for function, row in ((imb.summary, 0), (imb.report, 1)):
        result = run(function, data, "y", "p", metrics=metrics, beta=0.5)
        assert result.columns[1:5] == ["fbeta", "fbeta(beta=2)", "twice", "npv_lower(level=0.5)"]
        assert result.row(row)[1:4] == approx((5 / 7, 5 / 13, 10 / 13))
    assert result.row(-1)[4] is None  # the total row has no average of bounds
    tops = [imb.metric("precision_at_k", k=k) for k in (1, 1.0)]
    assert run(imb.ranking, data, "y", "p", metrics=tops).row(0)[2:] == (1, 0.75)
    for name, parameters, error in [
        ("fbeta", {"alpha": 1}, "no parameter 'alpha'; it takes beta"),
        ("recall_at_fpr", {"fpr": 5}, "fpr must be"),
        ("precision_at_k", {"k": 0}, "k takes"),
        ("auc", {}, "did you mean 'roc_auc'"),
    ]:
        with pytest.raises((ValueError, TypeError), match=error):
            imb.metric(name, **parameters)


def test_an_infinite_likelihood_ratio_wins_and_shows_as_null(run):
    data = {"y": [1, 0, 1, 0, 0], "s": [5, 4, 3, 2, 1]}
    best = run(imb.best_threshold, data, "y", "s", maximize="lr_positive")
    assert best.select("threshold", "lr_positive").row(0) == (5, None)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
@pytest.mark.parametrize(
    ("columns", "more"),
    [("", ""), (".cast(str).cast(pl.Enum(['0', '1']))", ""), (".cast(str)", ", labels=['0', '1']")],
)
def test_long_windows_over_known_classes_need_little_memory(columns, more):
    code = f"""
import polars as pl, polars_imb as imb
t = pl.int_range(100_000)
df = pl.select(t=t, y=(t % 7 == 0).cast(int){columns}, p=(t % 5 == 0).cast(int){columns})
df.rolling("t", period="10000i").agg(imb.gmean("y", "p"{more}), imb.mcc("y", "p"{more}))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    peak = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    assert int(peak) < 500_000  # kB


def test_a_threshold_table_is_never_matched_wrongly(run):
    def counts(data, threshold):
        return run(imb.summary, data, "y", "s", threshold=threshold, metrics="flagged")[0, 1]

    computed = imb.best_threshold(SCORES, "y", "s", group_by=pl.col("s") > 5, overall=True)
    with pytest.raises(TypeError, match=r"key 's' is Boolean.*same group_by"):
        counts(SCORES, computed)
    by_name = pl.DataFrame({"model": ["s", "v"], "threshold": [8, 0]})
    assert counts(SCORES.with_columns(model=pl.lit("v")), by_name) == 2
    by_phone = pl.DataFrame({"threshold": [8, 3], "model": ["a", "b"]})
    assert counts(SCORES.rename({"g": "model"}), by_phone) == 3


def test_all_models_get_the_same_draw_of_a_shared_argument(run):
    data = {"y": np.arange(300) % 2, "a": np.arange(300) % 2, "b": np.arange(300) % 2}
    result = run(imb.confusion, data, pl.col("y").shuffle(), ["a", "b"])
    assert_frame_equal(*result.partition_by("model", include_key=False))


def test_an_average_cannot_hide_a_gap_between_segments(run):
    gap = (pl.col("f1") - pl.col("f1").mean()).alias("gap")
    with pytest.raises(ValueError, match="each segment has one row"):
        imb.summary(run.frame(SCORES), "y", "y", group_by="g", average="macro", metrics=[gap])
    with pytest.raises(ValueError, match="must name each column"):
        imb.best_threshold(SCORES, "y", "s", where=(pl.nth(2) > 0) & (pl.col("tp") > 0))


def test_float16_scores_reach_a_threshold_as_in_polars(run):
    data = {"y": [1, 0], "s": pl.Series([0.1, 0.05], dtype=pl.Float16)}
    assert run(imb.summary, data, "y", "s", threshold=0.1, metrics="tp")[0, 1] == 1
    assert run(imb.sweep, data, "y", "s", thresholds=[0.1])[0, 1] == 1
    assert run(imb.best_threshold, data, "y", "s")["f1"].item() == 1
    assert run(imb.calibration, data, "y", "s", bins=[0, 0.1, 1])["count"].to_list() == [1, 1]


def test_amounts_that_cancel_have_no_share(run):
    data = {"y": 1, "p": [1, 1, 0], "a": [0.1, 0.2, -0.3]}
    assert run(imb.summary, data, "y", "p", amount="a")["amount_recall"].item() is None

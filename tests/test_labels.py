"""Small inputs whose right values are known, and the shape of each output."""

from datetime import date
from decimal import Decimal

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_imb as imb
from tests.reference import approx

COST = (5 * pl.col("fn") + pl.col("fp")).alias("cost")
ANIMALS = {"y": ["cat", "cat", "dog", "eel"], "p": ["cat", "dog", "dog", "dog"]}


def counts(tp, fn, tn, fp):
    return {"y": [1, 1, 0, 0], "p": [1, 0, 0, 1], "w": [tp, fn, tn, fp]}


@pytest.mark.parametrize(
    ("data", "arguments", "expected"),
    [
        ({"y": [1, 0, 0], "p": [0, 0, 0]}, {}, {"f1": 0, "precision": None}),
        ({"y": [0, 0, 0], "p": [0, 0, 0]}, {}, {"specificity": 1, "recall": None, "mcc": None}),
        (
            {"y": [0, 0, 0, 1], "p": [0, 0, 0, 0]},
            {"average": "macro"},
            {"precision": 0.375, "gmean": 0, "mcc": 0, "accuracy": 0.75, "baseline_accuracy": 0.75},
        ),
        (
            {"y": [0, 0, 1, 1], "p": [0, 2, 1, 1]},
            {"average": "macro"},
            {"gmean": 0.5**0.5, "recall": 0.75},
        ),
        (
            {"y": [0, 0, 1, 1], "p": [0, 2, 1, 1]},
            {"average": "macro", "zero_division": 0},
            {"recall": 0.5},
        ),
        ({"y": [0, 1, 2], "p": [0, 1, 2], "w": [1, 1, 0]}, {"average": "macro"}, {"recall": 1}),
        ({"y": [-1, 1], "p": [1, -1]}, {}, {"accuracy": 0}),
        (counts(90_000, 10_000, 90_000, 10_000), {}, {"mcc": 0.8}),
        (counts(9 * 10**17, 10**17, 9 * 10**17, 10**17), {}, {"mcc": 0.8, "kappa": 0.8}),
        (counts(495, 405, 8645, 455), {}, {"gmean": 0.5225**0.5, "iba": 0.5016}),
        (counts(0, 5, 995, 0), {}, {"accuracy": 0.995, "baseline_accuracy": 0.995, "gmean": 0}),
        (counts(5, 0, 0, 995), {}, {"recall": 1, "f1": 10 / 1005}),
        ({"y": [0, 0, 0, 1], "p": [0, 0, 1, 1], "w": [5] * 4}, {}, {"specificity": 2 / 3}),
        ({"y": [1, 1, 3, 3], "p": [1, 2, 3, 3]}, {}, {"macro_mae": 0.25}),
        ({"y": [0.5, 0.5, 9.5], "p": [0.5, 9.5, 9.5]}, {"order": [0.5, 9.5]}, {"macro_mae": 0.25}),
        (
            {"y": [1] * 3, "p": [1] * 3, "w": pl.Series([2**24, 1, 1], dtype=pl.Float32)},
            {},
            {"tp": 16_777_218},
        ),
        ({"y": [1] * 3, "p": [1] * 3, "w": pl.Series([100] * 3, dtype=pl.Int8)}, {}, {"tp": 300}),
        (
            {"y": [1, 0], "p": [1, 1], "w": [Decimal("0.5"), Decimal("1.5")]},
            {},
            {"precision": 0.25},
        ),
        (
            {"y": [0, 1, 1], "p": [0, 1, 0], "w": [1e17, 1.0, 3.0]},
            {"average": "macro"},
            {"specificity": 0.625},
        ),
        ({"y": ["a", "b", "b"], "p": [False, True, False]}, {"positive": "b"}, {"recall": 0.5}),
        ({"y": [0, 2, 1], "p": [False, True, True]}, {"positive": 2}, {"precision": 0.5}),
        ({"y": [0, 0, 1], "p": [False, True, True]}, {"positive": 0}, {"recall": 0.5}),
        ({"y": [True, False, True], "p": [2, 0, 0]}, {"positive": 2}, {"tp": 0, "fp": 1, "fn": 0}),
        ({"y": [1, 0], "p": [1, 0], "w": [1e-100] * 2}, {}, {"mcc": 1, "kappa": 1}),
        ({"y": [1, 0], "p": [1, 0], "w": [1e100] * 2}, {}, {"mcc": 1, "kappa": 1}),
        ({"y": [True, False], "p": [1.0, 1.0]}, {}, {"precision": 0.5}),
        (ANIMALS, {"positive": "dog"}, {"accuracy": 0.5, "balanced_accuracy": 2 / 3}),
    ],
)
def test_known_values(run, data, arguments, expected):
    arguments = {**arguments, "weight": "w" if "w" in data else None}
    result = run(imb.summary, data, "y", "p", metrics=list(expected), **arguments)
    assert result.drop("count").row(0, named=True) == approx(expected)
    exprs = (getattr(imb, name)("y", "p", **arguments) for name in expected)
    assert run.select(data, *exprs).row(0, named=True) == approx(expected)


@pytest.mark.parametrize(("alpha", "expected"), [(0.1, 0.5016), (0.5, 0.418), (1, 0.3135)])
def test_iba_alpha(run, alpha, expected):
    iba = imb.iba("y", "p", alpha=alpha, weight="w")
    assert run.select(counts(495, 405, 8645, 455), iba).item() == approx(expected)


def test_iba_wraps_any_metric(run):
    data, precision = {"y": [1, 1, 0, 0, 0], "p": [1, 1, 1, 0, 0]}, imb.precision("y", "p")
    factor = 1 + 0.1 * (1 - 2 / 3)
    assert run.select(data, imb.iba("y", "p", metric=precision)).item() == approx(factor * 4 / 9)
    unsquared = imb.iba("y", "p", metric=precision, squared=False)
    assert run.select(data, unsquared).item() == approx(factor * 2 / 3)


def test_gmean_correction(run):
    gmean = imb.gmean("y", "p", correction=0.001)
    assert run.select(ANIMALS, gmean).item() == approx((0.5 * 0.001) ** (1 / 3))


def test_one_odd_segment_is_null_and_keys_are_sorted(run):
    data = {"g": [None, "b", "b", "a", "a"], "y": [1, 0, 0, 0, 1]}
    result = run(imb.summary, data, "y", "y", group_by="g", metrics=["recall", "specificity"])
    assert result.rows() == [("a", 2, 1, 1), ("b", 2, None, 1), (None, 1, 1, None)]


def test_default_columns(run):
    data = {"y": [0, 1], "p": [1, 1]}
    rest = ["accuracy", "baseline_accuracy", "precision", "recall", "specificity", "f1", "gmean"]
    assert run(imb.summary, data, "y", "p").columns == ["count", "positives", *rest]
    assert run(imb.summary, data, "y", "p", average="macro").columns == ["count", *rest]
    assert run(imb.report, data, "y", "p").schema == {
        "label": pl.String,
        **dict.fromkeys(["precision", "recall", "specificity", "f1", "geo", "iba"], pl.Float64),
        "support": pl.Int64,
    }


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Boolean, pl.Null])
def test_an_empty_frame(run, dtype):
    empty = pl.DataFrame(schema={"y": dtype, "p": dtype, "g": pl.String})
    assert run(imb.summary, empty, "y", "p").rows() == [(0, 0, *[None] * 7)]
    assert run(imb.summary, empty, "y", "p", average="macro").rows() == [(0, *[None] * 7)]
    assert run(imb.summary, empty, "y", "p", group_by="g").is_empty()
    assert run(imb.report, empty, "y", "p").is_empty()
    assert run(imb.confusion, empty, "y", "p").is_empty()


def test_report_total_recall_is_accuracy_and_excuses_no_class(run):
    result = run(imb.report, ANIMALS, "y", "p", metrics=["precision", "recall", "tp", COST])
    assert result.rows() == [
        ("cat", 1, 0.5, 1, 5, 2),
        ("dog", 1 / 3, 1, 1, 2, 1),
        ("eel", None, 0, 0, 5, 1),
        ("avg / total", approx(7 / 12), 0.5, 2, 4.25, 4),
    ]


def test_labels_fix_the_rows_of_every_segment(run):
    data = {**ANIMALS, "g": [1, 1, 2, 2]}
    result = run(imb.report, data, "y", "p", group_by="g", labels=["eel", "dog"], metrics="fp")
    assert result.rows() == [
        (1, "eel", 0, 0),
        (1, "dog", 1, 0),
        (1, "avg / total", 1, 0),
        (2, "eel", 0, 1),
        (2, "dog", 1, 1),
        (2, "avg / total", 1, 2),
    ]


@pytest.mark.parametrize(
    ("y", "p", "labels", "dtype"),
    [
        ([10.0, 2.0], [2, 2], ["2", "10"], pl.Float64),
        ([True, False], [True, True], ["false", "true"], pl.Boolean),
        (pl.Series(["a", "z"], dtype=pl.Enum(["z", "a"])), ["a", "b"], ["z", "a", "b"], pl.String),
        (*[pl.Series(["a", "z"], dtype=pl.Enum(["z", "m", "a"]))] * 2, ["z", "a"], pl.Enum),
        (*[pl.Series(["z", "a"], dtype=pl.Categorical)] * 2, ["a", "z"], pl.Categorical),
        (
            pl.Series(["a", "z"], dtype=pl.Enum(["z", "a"])),
            pl.Series(["a", "z"], dtype=pl.Categorical),
            ["z", "a"],
            pl.String,
        ),
        (
            pl.Series([2**63 + 1, 1], dtype=pl.UInt64),
            [-1, 1],
            ["-1", "1", str(2**63 + 1)],
            pl.Int128,
        ),
        ([Decimal(1), Decimal(0)], [1, 1], ["0", "1"], pl.Int128),
    ],
)
def test_label_text_order_and_dtype(run, y, p, labels, dtype):
    data = {"y": y, "p": p}
    assert run(imb.report, data, "y", "p")["label"].to_list() == [*labels, "avg / total"]
    assert run(imb.report, data, "y", "p", total=False)["label"].dtype == dtype
    expected = run(imb.summary, data, "y", "p", metrics="f1", average="macro")["f1"].item()
    assert run.select(data, imb.f1("y", "p", average="macro")).item() == approx(expected)


def test_confusion_lists_zeros_and_shares(run):
    result = run(imb.confusion, ANIMALS, "y", "p", labels=["dog", "ant"], normalize="pred")
    assert result.rows() == [
        ("dog", "dog", 1, 1 / 3),
        ("dog", "ant", 0, None),
        ("ant", "dog", 0, 0),
        ("ant", "ant", 0, None),
        ("cat", "dog", 1, 1 / 3),
        ("cat", "cat", 1, 1),
        ("eel", "dog", 1, 1 / 3),
    ]
    assert run(imb.confusion, ANIMALS, "y", "p", normalize="all")["share"].to_list() == [0.25] * 4


def test_several_models_get_a_last_key(run):
    data = {"g": [2, 2, 1], "y": ["a", "b", "b"], "p": ["a", "a", "b"]}
    models = [pl.lit(True).alias("yes"), "p"]
    result = run(imb.summary, data, "y", models, group_by="g", positive="b", metrics="flagged")
    assert result.columns == ["g", "model", "count", "flagged"]
    assert result.rows() == [(1, "p", 1, 1), (1, "yes", 1, 1), (2, "p", 2, 0), (2, "yes", 2, 2)]


def test_group_by_takes_selectors_and_expressions(run):
    data = {"day": [date(2024, 1, 2), date(2024, 2, 1)], "s": ["x", "y"], "y": [1, 0]}
    keys = [cs.string(), pl.col("day").dt.month().alias("month")]
    result = run(imb.summary, data, "y", "y", group_by=keys, metrics=[])
    assert result.to_dicts() == [
        {"s": "x", "month": 1, "count": 1},
        {"s": "y", "month": 2, "count": 1},
    ]


@pytest.mark.parametrize(
    ("y", "p", "w", "g"),
    [
        ("label", "count", "tp", "fp"),
        ("y_pred", "y_true", "weight", "cells"),
        ("^y.*$", "*", "{}", "^.*$"),
        ("it's", 'a "b"', "\n", "self"),
    ],
)
def test_columns_may_have_any_name(run, y, p, w, g):
    data = {y: [0, 1, 1], p: [0, 1, 0], w: [1, 3, 1], g: ["k"] * 3, "yes": [9] * 3}
    result = run(imb.report, data, y, p, weight=w, group_by=g, metrics="recall", total=False)
    assert result.to_dict(as_series=False) == {
        g: ["k", "k"],
        "label": [0, 1],
        "recall": [1, 0.75],
        "support": [1, 4],
    }
    assert run.select(data, imb.recall(y, p, weight=w, average="macro")).item() == 0.875


def test_custom_metrics(run):
    data = {"g": [1, 1, 2, 2], "y": [1, 0, 1, 0], "p": [1, 1, 0, 0]}
    metrics = [
        (pl.col("fp") * pl.col("g") + pl.col("count")).alias("keyed"),
        (pl.col("fp") / pl.col("tp")).alias("undefined"),
        (pl.col("fn") / pl.col("tp")).alias("infinite"),
        (pl.col("recall") > 0.5).alias("is_good"),
        (pl.col("accuracy") * 100).alias("accuracy"),
    ]
    assert run(imb.summary, data, "y", "p", group_by="g", metrics=metrics).rows() == [
        (1, 2, 3, 1, 0, True, 50),
        (2, 2, 2, None, None, False, 50),
    ]


@pytest.mark.parametrize(("average", "cost"), [("macro", 4), ("weighted", 4.25), ("micro", 12)])
def test_custom_metrics_are_averaged(run, average, cost):
    metrics = [COST, (2 * pl.col("accuracy")).alias("twice")]
    result = run(imb.summary, ANIMALS, "y", "p", average=average, metrics=metrics)
    assert result.row(0) == (4, cost, 1)


@pytest.mark.parametrize("mode", [{}, {"average": "macro"}])
def test_ignored_rows_are_counted_and_keep_their_segment(run, mode):
    data = {
        "g": ["a", "a", "a", "b", "c", "d"],
        "y": [1, 1, None, 1, 0, 1],
        "p": [1.0, 1.0, 1.0, np.nan, 0.0, 1.0],
        "w": [2.0, None, 3.0, 1.0, 0.0, np.nan],
    }
    arguments = {"weight": "w", "ignore_nulls": True, **mode}
    result = run(imb.summary, data, "y", "p", group_by="g", metrics="recall", **arguments)
    assert result.columns[-1] == "ignored"
    assert result.rows() == [("a", 2, 1, 4), ("b", 0, None, 1), ("d", 0, None, 1)]
    assert run.select(data, imb.tp("y", "p", **arguments)).item() == 2
    assert run(imb.confusion, data, "y", "p", weight="w", ignore_nulls=True).rows() == [(1, 1, 2)]


@pytest.mark.parametrize(
    "expr",
    [
        imb.recall("y", "p", positive=1),
        imb.recall("y", "p", positive=1, weight="w"),
        imb.brier("y", "w", positive=1),
        imb.ece("y", "w", positive=1, bins=2),
        imb.precision_at_k("y", "w", positive=1, k=2),
        imb.f1("y", "p", average="macro"),
        imb.gmean("y", "p"),
        imb.mcc("y", "p", weight="w"),
        imb.quadratic_kappa("y", "p"),
        imb.precision("y", pl.lit(1), average="weighted", weight=pl.lit(2)),
        imb.roc_auc("y", "w", positive=1),
        imb.average_precision("y", "p", positive=1, weight="w"),
    ],
    ids=lambda expr: expr.meta.output_name(),
)
def test_expressions_work_in_every_context(run, expr):
    rng = np.random.default_rng(1)
    y, p = rng.integers(0, 3, (2, 24))
    df = pl.DataFrame({"t": range(24), "y": y, "p": p, "w": rng.random(24)})
    name = expr.meta.output_name()

    def values(query):
        return run(query, df)[name].to_list()

    blocks = [df[i : i + 6].select(expr).item() for i in range(0, 24, 6)]
    windows = [df[max(i - 5, 0) : i + 1].select(expr).item() for i in range(24)]
    assert values(lambda f: f.with_columns(expr)) == approx([df.select(expr).item()] * 24)
    assert values(lambda f: f.group_by_dynamic("t", every="6i").agg(expr)) == approx(blocks)
    assert values(lambda f: f.select(expr.over(pl.col("t") // 6)))[::6] == approx(blocks)
    assert values(lambda f: f.rolling("t", period="6i").agg(expr)) == approx(windows)
    assert values(lambda f: f.select(expr.rolling("t", period="6i"))) == approx(windows)
    empty = values(lambda f: f.rolling("t", period="6i", closed="left").agg(expr))
    assert empty[0] is None


def test_an_argument_that_aggregates_sees_its_own_segment(run):
    data = {"y": [1, 0, 1, 0], "s": [0.9, 0.8, 0.2, 0.1], "g": list("aabb")}
    flagged = pl.col("s") > pl.col("s").mean()
    assert run(imb.summary, data, "y", flagged, group_by=cs.string())["f1"].to_list() == [1, 1]


def test_constants_count_once_per_row(run):
    assert run(imb.confusion, ANIMALS, pl.lit(1), pl.lit(0)).rows() == [(1, 0, 4)]

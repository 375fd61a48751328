import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn import metrics as sklearn

import polars_imb as imb
from polars_imb._counts import ways
from polars_imb._formulas.metric import METRICS
from tests.reference import approx

MONOTONE = [
    name
    for name, metric in METRICS.items()
    if metric.with_false_positive is not None and metric.better and "amount" not in name
    if not metric.bound_of or name.startswith(("precision", "npv"))
]
COUNTS = ["tp", "fp", "fn", "tn"]
weights = st.sampled_from([None, "w", pl.col("w") / 7])


@st.composite
def frames(draw, min_size=0):
    dtype = draw(st.sampled_from([pl.Float32, pl.Float64, pl.Int16, pl.UInt8]))
    floats = st.sampled_from([-math.inf, -2.5, -0.0, 0.0, 0.1, 0.3, 0.7, 0.7000001, 3.0])
    score = floats if dtype.is_float() else st.integers(0, 6)
    row = st.tuples(st.booleans(), score, st.integers(0, 3), st.sampled_from([1, 2, None]))
    schema = {"y": pl.Boolean, "s": dtype, "w": pl.Int64, "g": pl.Int64}
    return pl.DataFrame(draw(st.lists(row, min_size=min_size, max_size=16)), schema, orient="row")


def applied(df, threshold, weight):
    flagged = pl.col("s") >= threshold
    return imb.summary(df, "y", flagged, weight=weight, metrics=[*COUNTS, "mcc"]).row(0)[1:]


@pytest.mark.parametrize("way", [None, "numpy sort"], indirect=True)
@given(df=frames(), weight=weights, grid=st.none() | st.just([0.7, -1, 3, 0.1, 0.7, math.inf]))
def test_every_row_equals_applying_its_threshold(df, weight, grid, way):
    sweep = imb.sweep(df, "y", "s", weight=weight, thresholds=grid, metrics="mcc")
    assert sweep["threshold"].dtype == (pl.Float32 if df["s"].dtype == pl.Float32 else pl.Float64)
    present = df["s"] if weight is None else df.filter(pl.col("w") > 0)["s"]
    expected = sorted({math.inf, *(grid or present)}, reverse=True)
    assert sweep["threshold"].to_list() == pytest.approx(expected, rel=1e-7)
    for threshold, *counts in sweep.rows():
        assert tuple(counts) == approx(applied(df, threshold, weight))
    rows = df.with_columns(n=1 if weight is None else weight)
    joined = sweep.join(rows, how="cross").filter(pl.col("s") >= pl.col("threshold"), "y")
    found = joined.group_by("threshold", "tp").agg(pl.col("n").sum())
    assert found["tp"].to_list() == approx(found["n"].to_list())


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (imb.sweep, {}),
        (imb.sweep, {"thresholds": [-math.inf, 0.3, 2]}),
        (imb.best_threshold, {}),
        (imb.best_threshold, {"where": pl.col("f1") < pl.col("f1").max()}),
        (imb.ranking, {}),
    ],
)
@given(df=frames(), weight=weights, engine=st.sampled_from(["streaming", "in-memory"]))
@settings(max_examples=25)
def test_a_lazy_segment_equals_its_eager_filter(df, weight, engine, function, arguments):
    plan = function(df.lazy(), "y", "s", group_by="g", weight=weight, **arguments)
    counted = df if weight is None else df.filter(pl.col("w") > 0)
    parts = [
        function(part.reverse(), "y", "s", weight=weight, **arguments).select(
            pl.lit(key, pl.Int64).alias("g"), pl.all()
        )
        for (key,), part in counted.sort("g", nulls_last=True).group_by("g", maintain_order=True)
    ]
    expected = pl.concat(parts) if parts else pl.DataFrame(schema=plan.collect_schema())
    assert_frame_equal(plan.collect(engine=engine), expected)


@given(df=frames(min_size=2), weight=st.sampled_from([None, "w"]), is_lazy=st.booleans())
def test_equals_scikit_learn(df, weight, is_lazy):
    both_classes = pl.DataFrame({"y": [True, False], "s": [3, 0], "w": 1, "g": 1}, df.schema)
    df = pl.concat([df.filter(pl.col("s") > -math.inf), both_classes])
    counted = df if weight is None else df.filter(pl.col("w") > 0)
    y, s, w = counted["y"], counted["s"], counted[weight] if weight else None
    s = s.cast(pl.Float64)  # scikit-learn would compute in the scores' own precision
    expected = (
        sklearn.roc_auc_score(y, s, sample_weight=w),
        sklearn.average_precision_score(y, s, sample_weight=w),
    )
    frame = df.lazy() if is_lazy else df
    exprs = imb.roc_auc("y", "s", weight=weight), imb.average_precision("y", "s", weight=weight)
    assert imb.ranking(frame, "y", "s", weight=weight).lazy().collect().row(0)[2:] == approx(
        expected
    )
    assert frame.select(exprs).lazy().collect().row(0) == approx(expected)
    fpr, recall, _ = sklearn.roc_curve(y, s, sample_weight=w, drop_intermediate=False)
    sweep = imb.sweep(frame, "y", "s", weight=weight, metrics=["fpr", "recall"]).lazy().collect()
    assert sweep.select("fpr", "recall").to_numpy() == approx(np.column_stack([fpr, recall]))


COST = 5 * pl.col("fn") + pl.col("fp") / 2
CONDITIONS = [
    None,
    pl.col("recall") >= 0.5,
    pl.col("recall_lower") >= 0.2,
    (pl.col("precision") > 0.4) | (pl.col("flagged") <= 2),
    ~(pl.col("fpr_upper") > 0.8) & (pl.col("fp") < 3),
    pl.col("tp") == 0,
    pl.col("fp") >= 2,
    pl.col("precision") <= 0.5,
]


@pytest.mark.parametrize("objective", [*MONOTONE, "kappa", "tp_amount", "cost"])
@given(
    df=frames(),
    weight=weights,
    zero_division=st.sampled_from([None, 0, 1]),
    where=st.sampled_from(CONDITIONS),
)
@settings(max_examples=15)
def test_the_best_threshold_is_the_best_row_of_the_full_sweep(
    df, weight, where, zero_division, objective
):
    is_cost = objective == "cost" or METRICS[objective].better == "lower"
    metrics = ["recall", "recall_lower", "precision", "flagged", "fpr_upper", objective]
    arguments = {
        "weight": weight,
        "weight_kind": None if weight is None else "frequency",
        "amount": pl.col("w") - 1,
        "zero_division": zero_division,
        "metrics": [COST.alias(n) if n == "cost" else n for n in dict.fromkeys(metrics)],
    }
    goal = {"minimize" if is_cost else "maximize": objective}
    best = imb.best_threshold(df, "y", "s", where=where, **goal, **arguments)
    value = -pl.col(objective) if is_cost else pl.col(objective)
    if objective in ("lr_positive", "lr_negative"):  # an infinite ratio shows as null
        over, under = ("tp", "fp") if objective == "lr_positive" else ("fn", "tn")
        is_infinite = (pl.col(over) > 0) & (pl.col(under) == 0)
        value = pl.when(is_infinite).then(-1e9 if is_cost else 1e9).otherwise(value)
    rows = imb.sweep(df, "y", "s", **arguments).filter(value.is_not_null())
    rows = rows.filter(pl.col("tp") + pl.col("fn") > 0, pl.col("fp") + pl.col("tn") > 0)
    rows = rows if where is None else rows.filter(where)
    rows = rows.filter(value >= value.max() - 1e-10)
    assert_frame_equal(best, rows.head(1) if rows.height else rows.clear(1))


@pytest.mark.parametrize(
    ("arguments", "is_sorted"),
    [
        ({}, False),
        ({"minimize": COST}, False),
        ({"maximize": -COST.alias("gain")}, False),
        ({"maximize": "precision", "where": pl.col("recall_lower") >= 0.8}, False),
        ({"maximize": "recall", "where": pl.col("precision") >= 0.5}, False),
        ({"maximize": "tp_amount", "where": pl.col("flagged") <= pl.col("g")}, False),
        ({"maximize": imb.metric("fbeta", beta=2), "where": pl.lit(0.1) > pl.col("fpr")}, False),
        ({"maximize": "kappa"}, True),
        ({"maximize": COST}, True),
        ({"where": pl.col("threshold") < 0.5}, True),
        ({"where": pl.col("flagged") >= 2}, True),
    ],
)
def test_only_a_search_that_needs_every_score_sorts_them(arguments, is_sorted, monkeypatch):
    sorts = []
    sort = ways.count_sorted
    monkeypatch.setattr(ways, "count_sorted", lambda *a: sorts.append(a) or sort(*a))
    df = pl.DataFrame({"y": [0, 1], "s": [0.1, 0.9], "g": 1})
    imb.best_threshold(df, "y", "s", group_by="g", amount="s", **arguments)
    assert bool(sorts) == is_sorted


@given(df=frames(), weight=weights)
def test_counts_grouped_by_snap_sweep_exactly(df, weight):
    grid = [0.1, 0.7, 3]
    size = pl.len() if weight is None else pl.sum_horizontal(weight).sum()
    counts = df.group_by("y", imb.snap("s", grid)).agg(n=size)
    assert_frame_equal(
        imb.sweep(counts, "y", "s", weight="n", thresholds=grid),
        imb.sweep(df, "y", "s", weight=weight, thresholds=grid),
    )


def test_a_score_at_the_threshold_is_flagged(run):
    result = run(imb.sweep, {"y": [0, 1], "s": [0.2, 0.5]}, "y", "s", thresholds=[0.5])
    assert result.columns == ["threshold", *COUNTS, "precision", "recall", "specificity", "f1"]
    assert result["tp"].to_list() == [1]


def test_thresholds_above_every_score_have_counts(run):
    data = {"y": [0, 1, 0, 1], "s": [0.1, 0.4, 0.6, 0.7]}
    result = run(imb.sweep, data, "y", "s", thresholds=np.arange(10) / 10, metrics=[])
    assert result.rows()[:3] == [(0.9, 0, 0, 2, 2), (0.8, 0, 0, 2, 2), (0.7, 1, 0, 1, 2)]


def test_the_search_is_exact(run):
    data = {"y": [0, 0, 0, 1, 1], "s": [0.001, 0.002, 0.003, 0.004, 0.9]}
    best = run(imb.best_threshold, data, "y", "s", maximize="balanced_accuracy")
    assert best.select("threshold", "balanced_accuracy").row(0) == (0.004, 1)


def test_a_recall_floor(run):
    data = {"y": [1, 0, 1, 1, 0, 0], "s": [0.9, 0.8, 0.7, 0.6, 0.5, 0.4]}
    floor = pl.col("recall") >= 0.6
    best = run(imb.best_threshold, data, "y", "s", maximize="precision", where=floor)
    assert best.select("threshold", "precision").row(0) == (0.6, 0.75)


def test_a_budget_per_segment_and_segments_without_an_answer(run):
    data = {
        "budget": [1] * 3 + [3] * 3 + [-1] * 3 + [9] * 3,
        "y": [1, 0, 1] * 3 + [0] * 3,
        "s": [3, 2, 1] * 4,
    }
    within = pl.col("flagged") <= pl.col("budget")
    best = run(
        imb.best_threshold, data, "y", "s", group_by="budget", maximize="recall", where=within
    )
    assert best.select("budget", "threshold", "tp").rows() == [
        (-1, None, None),
        (1, 3, 1),
        (3, 1, 2),
        (9, None, None),
    ]


def test_what_is_maximized_is_named(run):
    data, cost = {"y": [1, 0, 1], "s": [3, 2, 1]}, 5 * pl.col("fn") + pl.col("fp")

    def last(maximize, metrics=()):
        best = run(imb.best_threshold, data, "y", "s", maximize=maximize, metrics=metrics)
        return best.drop("threshold", *COUNTS).to_dicts()

    gain = (-cost).alias("gain")
    assert last(-cost) == [{"objective": -1}]
    assert last(gain) == last(gain, [gain]) == [{"gain": -1}]
    assert last(pl.col("f1")) == last("f1", ["f1"]) == [{"f1": 0.8}]
    assert last(pl.col("tp")) == last("tp") == last("threshold") == [{}]


def test_where_reads_the_threshold_and_the_model(run):
    data = {"y": [1, 0, 1], "a": [3, 2, 1], "b": [3, 2, 1]}
    where = (pl.col("threshold") > 1) | (pl.col("model") == "b")
    best = run(imb.best_threshold, data, "y", ["a", "b"], where=where)
    assert best.select("model", "threshold").rows() == [("a", 3), ("b", 1)]


def test_of_values_equal_up_to_rounding_the_highest_threshold_wins(run):
    data = {"y": [1, 0] * 10, "s": np.arange(20) // 2}
    assert run(imb.best_threshold, data, "y", "s", maximize="youden")["threshold"][0] == math.inf


@pytest.mark.parametrize(
    ("data", "arguments", "expected"),
    [
        ({"y": [0, 1, 0, 1], "s": [0.1, 0.9, math.nan, 0.8]}, {"ignore_nulls": True}, (1, 1)),
        ({"y": ["ok", "ok", "fraud"], "s": [0.1, 0.2, 0.9]}, {"positive": "fraud"}, (1, 1)),
        ({"y": [0, 0, 0, 1], "s": [0.3] * 4}, {}, (0.5, 0.25)),
        ({"y": [0, 1], "s": [2**60, 2**60 + 1]}, {}, (1, 1)),
        ({"y": [True, False], "s": [False, True]}, {"positive": False}, (1, 1)),
        ({"y": [0, 0], "s": [0.1, 0.2]}, {}, (None, None)),
        ({"y": [1, 1], "s": [0.1, 0.2]}, {}, (None, 1)),
        ({"y": [], "s": []}, {}, (None, None)),
    ],
)
def test_known_areas(run, data, arguments, expected):
    result = run(imb.ranking, data, "y", "s", **arguments)
    assert result.select("roc_auc", "average_precision").row(0) == expected
    exprs = (metric("y", "s", **arguments) for metric in (imb.roc_auc, imb.average_precision))
    assert run.select(data, *exprs).row(0) == expected


def test_ranking_counts_ignored_rows_and_takes_expressions(run):
    data = {
        "g": [1, 1, 1, 2, 3],
        "y": [0, 1, 1, 1, 1],
        "s": [1, 2, None, None, 1],
        "w": [1, 1, 3, None, 0],
    }
    gini = (2 * pl.col("roc_auc") - pl.col("positives")).alias("gini")
    result = run(
        imb.ranking, data, "y", "s", group_by="g", weight="w", ignore_nulls=True, metrics=[gini]
    )
    assert result.columns == ["g", "positives", "negatives", "gini", "ignored"]
    assert result.rows() == [(1, 1, 1, 1, 3), (2, 0, 0, None, 1)]


def test_one_score_column_per_class(run):
    data = {"y": ["b", "a", "a"], "pa": [0.1, 0.8, 0.7], "pb": [0.5, 0.5, 0.1]}
    result = run(imb.ranking, data, "y", {"b": "pb", "c": "pb", "a": "pa"}, metrics="roc_auc")
    assert result.rows() == [("a", 2, 1, 1), ("b", 1, 2, 0.75), ("c", 0, 3, None)]
    run.fails("differ only in letter case", imb.ranking, data, "y", {"A": "pa"})
    ordered = pl.DataFrame(data).cast({"y": pl.Enum(["b", "a"])})
    assert run(imb.ranking, ordered, "y", {"a": "pa", "b": "pb"})["label"].to_list() == ["b", "a"]


BENEFIT = pl.col("net_benefit")


@pytest.mark.parametrize(
    "goal",
    [
        {"maximize": "net_benefit"},
        {"maximize": "net_benefit", "thresholds": [0.1, 0.5]},
        {"minimize": (-BENEFIT).alias("loss")},
        {"where": BENEFIT > 0},
    ],
)
def test_net_benefit_cannot_choose_a_threshold(run, goal):
    with pytest.raises(ValueError, match="'net_benefit' cannot choose a threshold"):
        imb.best_threshold(run.frame({"y": [0, 1], "s": [0.2, 0.7]}), "y", "s", **goal)


def test_a_correction_can_make_a_false_positive_pay(run):
    data = {"y": [0, 0, 0, 0, 1, 0], "s": [6, 5, 4, 3, 2, 1]}
    gmean = imb.metric("gmean", correction=0.5).alias("corrected")
    best = run(imb.best_threshold, data, "y", "s", maximize=gmean, where=pl.col("recall") >= 0.9)
    assert best.select("threshold", "corrected").row(0) == approx((1, math.sqrt(0.5)))


@pytest.mark.parametrize("weight", [1e17, 10**17])
def test_the_top_of_a_huge_weight_has_its_precision(run, weight):
    data = {"y": [1, 0, 1, 0], "s": [4, 3, 2, 1], "w": [weight] * 4}
    top = imb.metric("precision_at_k", k=3).alias("top")
    assert run(imb.ranking, data, "y", "s", weight="w", metrics=top)["top"].item() == 1
    assert run.select(data, imb.precision_at_k("y", "s", k=3, weight="w")).item() == 1


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
@pytest.mark.parametrize("function", [imb.ranking, imb.best_threshold, imb.sweep, imb.gains])
def test_scores_of_128_bits(run, function, dtype):
    data = {"y": [0, 1, 0, 1], "s": [1, 2, 3, 4]}
    wide = {**data, "s": pl.Series(data["s"], dtype=dtype)}
    assert_frame_equal(run(function, wide, "y", "s"), run(function, data, "y", "s"))


def test_scores_beyond_64_bits_are_refused(run):
    data = {"y": [0, 1], "s": pl.Series([1, 2**127], dtype=pl.UInt128)}
    run.fails("y_score column 's' has integers past Int64", imb.ranking, data, "y", "s")


def test_a_segment_where_no_threshold_met_the_condition_can_flag_nothing(run):
    data = {"y": [0, 1, 1, 0], "s": [0.1, 0.9, 0.2, 0.8], "g": [1, 1, 2, 2]}
    table = run(imb.best_threshold, data, "y", "s", group_by="g", where=pl.col("precision") > 0.9)
    advice = (
        r"g='2'.*none met where.*fill_null\(float\('inf'\)\).*overall=True.*need not meet where"
    )
    run.fails(advice, imb.summary, data, "y", "s", threshold=table)
    table = table.with_columns(pl.col("threshold").fill_null(float("inf")))
    result = run(imb.summary, data, "y", "s", threshold=table, group_by="g", metrics="flagged")
    assert result["flagged"].to_list() == [1, 0]


@pytest.mark.parametrize("way", [None, "batches"], indirect=True)
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_ranking_by_segment_works_with_any_index_dtype(run, weight, way):
    """Polars numbers rows with UInt64 under `polars[rt64]`, which NumPy mixes up with floats."""
    rng = np.random.default_rng(0)
    df = pl.DataFrame({"y": [0, 1] * 5, "s": rng.random(10), "g": [1] * 4 + [2] * 6, "w": 2.0})
    result = run(imb.ranking, df, "y", "s", group_by="g", overall=True, weight=weight)
    expected = [sklearn.roc_auc_score(part["y"], part["s"]) for part in (df[:4], df[4:], df)]
    assert result["roc_auc"].to_list() == approx(expected)

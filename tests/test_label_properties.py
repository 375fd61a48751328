"""One checklist, run over every metric of predicted labels."""

import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn import metrics as imblearn
from polars.testing import assert_frame_equal
from sklearn import metrics as sklearn

import polars_imb as imb
from polars_imb._formulas.metric import METRICS
from tests import reference
from tests.reference import approx

LABEL_METRICS = {name: metric for name, metric in METRICS.items() if name in imb.__all__}
PER_CLASS = [name for name, metric in LABEL_METRICS.items() if metric.per_class]
WHOLE = [name for name, metric in LABEL_METRICS.items() if metric.kind == "table"]
ORDERED = [name for name, metric in LABEL_METRICS.items() if metric.kind == "ordered"]
AVERAGES = ["macro", "weighted", "micro"]
#: A few random rows may look like mismatched labels, so the tests declare them.
ORDER = {"order": range(4)}
MODES = [{}, {"positive": 1, **ORDER}, *({"average": average, **ORDER} for average in AVERAGES)]
each_mode = pytest.mark.parametrize("mode", MODES, ids=["plain", "positive", *AVERAGES])
each_way = pytest.mark.parametrize("way", [None, "groups", "bits", "array"], indirect=True)


@st.composite
def frames(draw, classes=4, min_size=0):
    label = st.integers(0, classes - 1)
    weights = st.integers(0, 3) if draw(st.booleans()) else st.sampled_from([0, 0.1, 0.7, 1e4 / 3])
    row = st.tuples(label, label, weights, st.sampled_from(["a", "b", None]))
    rows = draw(st.lists(row, min_size=min_size, max_size=14))
    kind = pl.Float64 if any(isinstance(row[2], float) for row in rows) else pl.Int64
    schema = {"y": pl.Int64, "p": pl.Int64, "w": kind, "g": pl.String}
    return pl.DataFrame(rows, schema=schema, orient="row")


def fitting(df, mode):
    """Labels that the mode accepts."""
    return df if mode else df.with_columns(pl.col("y", "p") % 2)


def names(mode):
    return PER_CLASS + WHOLE + ([] if "positive" in mode else ORDERED)


def everything(df, mode, y="y", p="p", **arguments):
    return imb.summary(df, y, p, metrics=names(mode), **mode, **arguments)


def same(a, b):
    assert_frame_equal(a, b, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-11)


@each_way
@each_mode
@given(df=frames() | frames(classes=2), weight=st.sampled_from([None, "w"]))
@settings(max_examples=25)
def test_equals_plain_loops(df, weight, mode, way):
    df = fitting(df, mode)
    rows = df.select("y", "p", w=weight or 1).rows()
    if "average" in mode:
        expected = reference.averaged(rows, mode["average"]) | reference.whole_table(rows)
    else:
        binary = [(y == 1, p == 1, w) for y, p, w in rows]
        expected = reference.one_class(*reference.quadrants(rows, 1)) | reference.whole_table(
            binary
        )
    actual = everything(df, mode, weight=weight).drop("count").row(0, named=True)
    assert actual == approx({name: expected[name] for name in names(mode)})
    without_ordered = imb.summary(df, "y", "p", metrics=PER_CLASS + WHOLE, weight=weight, **mode)
    assert list(without_ordered.row(0)[1:]) == approx([expected[n] for n in PER_CLASS + WHOLE])


@pytest.mark.parametrize("average", AVERAGES)
@given(
    df=frames(min_size=1),
    labels=st.none() | st.lists(st.integers(0, 5), min_size=1, unique=True),
    zero_division=st.sampled_from([None, 0, 1]),
)
def test_labels_and_zero_division_equal_plain_loops(df, labels, zero_division, average):
    options = {"zero_division": zero_division, "alpha": 0.3, "beta": 2}
    expected = reference.averaged(df.select("y", "p", "w").rows(), average, labels, **options)
    arguments = {"weight": "w", "labels": labels, "average": average, **ORDER}
    actual = imb.summary(df, "y", "p", metrics=PER_CLASS, **arguments, **options)
    assert actual.drop("count").row(0, named=True) == approx(expected)
    precision = imb.precision("y", "p", zero_division=zero_division, **arguments)
    assert df.select(precision).item() == approx(expected["precision"])


@given(df=frames(), zero_division=st.sampled_from([None, 0, 1]))
def test_report_equals_plain_loops(df, zero_division):
    rows = df.select("y", "p", "w").rows()
    classes = sorted({label for y, p, w in rows if w for label in (y, p)})
    expected = [
        reference.one_class(*reference.quadrants(rows, label), zero_division=zero_division)
        for label in classes
    ]
    if classes:
        expected.append(reference.averaged(rows, "weighted", zero_division=zero_division))
    declared = df.with_columns(pl.col("y", "p").cast(pl.String).cast(pl.Enum(list("0123"))))
    actual = imb.report(
        declared, "y", "p", weight="w", metrics=PER_CLASS, zero_division=zero_division
    )
    assert actual["label"].to_list()[:-1] == [str(label) for label in classes]
    assert actual.select(PER_CLASS).to_dicts() == [approx(row) for row in expected]
    assert actual["support"].to_list() == approx([row["positives"] for row in expected])


@each_mode
@given(df=frames())
@settings(max_examples=15)
def test_row_order_laziness_and_merged_counts_change_nothing(df, mode):
    df = fitting(df, mode)
    whole = everything(df, mode, weight="w", group_by="g")
    same(everything(df.reverse(), mode, weight="w", group_by="g"), whole)
    same(everything(df.lazy(), mode, weight="w", group_by="g").collect(), whole)
    parts = [
        imb.confusion(part, "y", "p", weight="w", group_by="g", labels=range(4))
        for part in (df[:3], df[3:])
    ]
    merged = everything(pl.concat(parts), mode, "y_true", "y_pred", weight="count", group_by="g")
    same(merged, whole)


@each_mode
@given(df=frames())
@settings(max_examples=15)
def test_weights_are_repeats(df, mode):
    df = fitting(df, mode).with_columns(pl.col("w").cast(pl.Int64) % 5)
    repeated = df.with_columns(w=pl.int_ranges("w")).explode("w", empty_as_null=False)
    same(everything(df, mode, weight="w", group_by="g"), everything(repeated, mode, group_by="g"))


@each_mode
@given(df=frames())
@settings(max_examples=15)
def test_a_segment_equals_its_filter(df, mode):
    df = fitting(df, mode)
    result = everything(df, mode, weight="w", group_by="g")
    assert set(result["g"]) == set(df.filter(pl.col("w") > 0)["g"])
    for row in result.iter_slices(1):
        part = df.filter(pl.col("g").eq_missing(pl.lit(row["g"].item(), pl.String)))
        same(row.drop("g"), everything(part, mode, weight="w"))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["z", "y", "x", "w"])])
@given(df=frames(classes=3), mode=st.sampled_from(MODES[1:]))
@settings(max_examples=15)
def test_renamed_labels_change_nothing(df, mode, dtype):
    df, order = fitting(df, mode), ["z", "y", "x", "w"]
    renamed = df.with_columns(pl.col("y", "p").replace_strict(range(4), order).cast(dtype))
    text = {**mode, "order": order} | ({"positive": "y"} if "positive" in mode else {})
    actual = everything(renamed, text, weight="w")
    same(actual, everything(df, mode, weight="w"))
    exprs = (getattr(imb, n)("y", "p", **text) for n in ["f1", "gmean", "kappa", "tn"])
    same(renamed.select(exprs), everything(df, mode).select("f1", "gmean", "kappa", "tn"))


@each_mode
@pytest.mark.parametrize("weight", [None, "w"])
@given(df=frames(), is_lazy=st.booleans())
@settings(max_examples=8)
def test_expressions_equal_the_frame_function(df, is_lazy, weight, mode):
    df = fitting(df, mode)
    frame = df.lazy() if is_lazy else df
    exprs = [getattr(imb, name)("y", "p", weight=weight, **mode) for name in names(mode)]
    expected = everything(df, mode, weight=weight).drop("count")
    assert_frame_equal(frame.select(exprs).lazy().collect(), expected, rel_tol=1e-9, abs_tol=1e-11)
    expected = everything(df, mode, weight=weight, group_by="g").drop("count")
    grouped = frame.group_by("g").agg(exprs).lazy().collect()
    same(expected.select("g").join(grouped, "g", nulls_equal=True, maintain_order="left"), expected)


@each_mode
@given(df=frames(), weight=st.sampled_from([None, "w"]), is_lazy=st.booleans())
@settings(max_examples=10)
def test_the_overall_row_equals_the_ungrouped_call(df, weight, is_lazy, mode):
    df = fitting(df, mode)
    frame = df.lazy() if is_lazy else df
    result = everything(frame, mode, weight=weight, group_by="g", overall=True).lazy().collect()
    same(result[:-1].drop("overall"), everything(df, mode, weight=weight, group_by="g"))
    same(result[-1].drop("g", "overall"), everything(df, mode, weight=weight))
    assert result.select("g", "overall").row(-1) == (None, True)
    assert result["overall"].sum() == 1


@each_mode
@given(df=frames(min_size=4), is_lazy=st.booleans(), power=st.sampled_from([1, 3]))
@settings(max_examples=6)
def test_every_overlapping_window_equals_its_rows(df, is_lazy, power, mode):
    df = fitting(df, mode).with_columns(pl.col("w").cast(pl.Float64) ** power).with_row_index("t")
    wanted = [n for n in names(mode) if n in ("tp", "tn", "recall", "npv", "mcc", "macro_mae")]
    exprs = [getattr(imb, name)("y", "p", weight="w", **mode) for name in wanted]
    windows = (df.lazy() if is_lazy else df).rolling("t", period="3i").agg(exprs).lazy().collect()
    expected = pl.concat(df[max(end - 3, 0) : end].select(exprs) for end in df["t"] + 1)
    assert_frame_equal(windows.drop("t"), expected, rel_tol=1e-9, abs_tol=1e-11)
    assert (windows["tp"] == 0).equals(expected["tp"] == 0)


@each_mode
@given(df=frames(), amounts=st.lists(st.sampled_from([0, 2.5, 1e3, -7]), min_size=14, max_size=14))
@settings(max_examples=15)
def test_amounts_equal_plain_loops(df, amounts, mode):
    df = fitting(df, mode).with_columns(a=pl.Series(amounts[: df.height], dtype=pl.Float64))
    rows = [(y, p, w * a) for y, p, w, a in df.select("y", "p", "w", "a").rows() if w]
    classes = {label for y, p, _ in rows for label in (y, p)} if "average" in mode else [1]
    sums = [sum(reference.quadrants(rows, label)[i] for label in classes) for i in range(4)]
    wanted = ["tp_amount", "fp_amount", "fn_amount", "tn_amount", "tp"]
    result = imb.summary(df, "y", "p", weight="w", amount="a", metrics=wanted, **mode)
    assert result.row(0)[1:5] == pytest.approx(sums, abs=1e-7)
    assert result["tp"].item() == approx(everything(df, mode, weight="w")["tp"].item())


@given(df=frames(min_size=2))
def test_agrees_with_scikit_learn_and_imbalanced_learn(df):
    # The peers' conventions differ where a class never occurs, so every class gets a row.
    hits = pl.DataFrame({"y": range(4), "p": range(4), "w": 1, "g": "a"}, schema=df.schema)
    df = pl.concat([df.filter(pl.col("w") > 0), hits])
    y, p, w = (df[name].to_numpy() for name in "ypw")
    scaled = w * len(w) / w.sum()  # imbalanced-learn takes true negatives from the row count
    for average in AVERAGES:
        ours = everything(df, {"average": average}, weight="w", zero_division=0, beta=2)
        kind = {"average": average, "sample_weight": scaled}
        with warnings.catch_warnings(action="ignore"):
            theirs = {
                "precision": sklearn.precision_score(y, p, **kind),
                "recall": sklearn.recall_score(y, p, **kind),
                "fbeta": sklearn.fbeta_score(y, p, beta=2, **kind),
                "jaccard": sklearn.jaccard_score(y, p, **kind),
                "specificity": imblearn.specificity_score(y, p, **kind),
                "gmean": imblearn.geometric_mean_score(y, p, sample_weight=w),
                "balanced_accuracy": sklearn.balanced_accuracy_score(y, p, sample_weight=w),
                "mcc": sklearn.matthews_corrcoef(y, p, sample_weight=w),
                "kappa": sklearn.cohen_kappa_score(y, p, sample_weight=w),
                "macro_mae": imblearn.macro_averaged_mean_absolute_error(y, p, sample_weight=w),
                "quadratic_kappa": sklearn.cohen_kappa_score(
                    y, p, labels=np.arange(4), weights="quadratic", sample_weight=w
                ),
            }
        assert ours.select(theirs.keys()).row(0, named=True) == pytest.approx(theirs, abs=1e-6)


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int8, pl.Float32])
def test_large_binary_frames_are_summed_to_the_same_counts(run, dtype):
    y, p = np.random.default_rng(0).integers(0, 2, (2, 150_000))
    df = pl.DataFrame({"y": [*y, None, 1], "p": [*p, 1, None]}).cast(dtype)
    result = run(imb.summary, df, "y", "p", metrics=["tn", "fp", "fn", "tp"], ignore_nulls=True)
    assert result.row(0) == (150_000, *sklearn.confusion_matrix(y, p).ravel(), 2)
    run.fails("'y' has null", imb.summary, df, "y", "p")


def test_a_large_frame_that_only_starts_binary_keeps_its_other_classes():
    df = pl.DataFrame({"y": [0] * 150_000 + [7, 7], "p": [1] * 150_000 + [7, 0]})
    assert imb.confusion(df, "y", "p").rows() == [(0, 1, 150_000), (7, 0, 1), (7, 7, 1)]


@pytest.mark.parametrize(
    "key",
    [
        pl.col("g"),
        pl.col("g").cast(pl.Int16),
        pl.col("g") * 2**50,
        pl.when(pl.col("g") > -500).then("g"),
    ],
    ids=["dense", "narrow", "too wide", "nulls"],
)
def test_counting_in_an_array_equals_a_group_by(key):
    rng = np.random.default_rng(0)
    g, y = rng.integers(-500, 500, 1_100_000), rng.integers(-2, 3, 1_100_000)
    df = pl.DataFrame({"g": g, "y": y, "p": y > rng.integers(-2, 3, len(y))}).with_columns(key)
    expected = df.group_by("g", y_true="y", y_pred="p").agg(count=pl.len().cast(pl.Int64))
    assert_frame_equal(
        imb.confusion(df, "y", "p", group_by="g"), expected.sort(pl.all(), nulls_last=True)
    )

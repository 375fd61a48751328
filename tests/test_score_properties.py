"""One checklist, run over every metric and table of scores, and every way to count them."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

import polars_imb as imb
from polars_imb._counts import anchors, batches
from polars_imb._formulas.metric import METRICS
from tests import reference
from tests.reference import approx

OF_ORDER = [name for name, metric in METRICS.items() if metric.kind == "curve"]
SYMMETRIC = [name for name in OF_ORDER if METRICS[name].is_symmetric]
OF_PROBABILITIES = [name for name, metric in METRICS.items() if metric.kind == "probability"]
each_way = pytest.mark.parametrize("way", [None, "batches"], indirect=True)
weights = st.sampled_from([None, "w", "f"])
rates = st.sampled_from([0, 0.25, 1 / 3, 0.5, 0.9, 1])
tops = st.sampled_from([1, 2, 5, 99, 0.1, 0.5, 1.0])
bins = st.sampled_from([1, 3, 4, [0, 0.25, 0.5, 0.625, 1]])
parameters = st.fixed_dictionaries(
    {"max_fpr": rates.filter(bool), "fpr": rates, "precision": rates, "recall": rates, "k": tops}
)


@st.composite
def frames(draw, probabilities=False, min_size=0):
    dtypes = [pl.Float64, pl.Float32, pl.Float16] + ([] if probabilities else [pl.Int16, pl.UInt64])
    dtype = draw(st.sampled_from(dtypes))
    scores = [0.0, 0.125, 0.25, 0.5, 0.75, 1.0] + ([] if probabilities else [-0.0, -math.inf, 9.0])
    score = st.sampled_from(scores) if dtype.is_float() else st.integers(0, 9)
    truth = st.sampled_from(draw(st.sampled_from([[0, 1], [0, 0, 0, 1], [1, 1, 1, 1, 0]])))
    row = st.tuples(truth, score, st.integers(0, 3), st.sampled_from(["a", "b", None]))
    schema = {"y": pl.Int8, "s": dtype, "w": pl.Int64, "g": pl.String}
    rows = draw(st.lists(row, min_size=min_size, max_size=18))
    return pl.DataFrame(rows, schema, orient="row").with_columns(f=pl.col("w") / 7)


def own(name, values):
    return {key: values[key] for key in METRICS[name].parameters if key in values}


def segments(df, weight):
    """The rows of each segment in order, and then of all together."""
    rows = df.select("g", "y", "s", w=weight or 1).filter(pl.col("w") > 0)
    parts = rows.sort("g", nulls_last=True).partition_by("g")
    return [part.drop("g").rows() for part in [*parts, rows]]


def check_metrics(df, weight, is_lazy, names, values, expected):
    frame = df.lazy() if is_lazy else df
    metrics = [imb.metric(name, **own(name, values)).alias(name) for name in names]
    result = imb.ranking(
        frame, "y", "s", group_by="g", overall=True, weight=weight, metrics=metrics
    )
    wanted = [{name: found.get(name) for name in names} for found in expected]
    assert result.lazy().collect().select(names).to_dicts() == approx(wanted)
    return frame, wanted


@each_way
@pytest.mark.parametrize("names", [OF_ORDER, SYMMETRIC], ids=["positives", "rarer class"])
@given(df=frames(), weight=weights, values=parameters, is_lazy=st.booleans())
def test_metrics_of_order_equal_plain_loops(df, weight, values, is_lazy, names, way):
    expected = [reference.of_order(rows, **values) for rows in segments(df, weight)]
    check_metrics(df, weight, is_lazy, names, values, expected)


@given(df=frames(probabilities=True), weight=weights, bins=bins, is_lazy=st.booleans())
def test_metrics_of_probabilities_equal_plain_loops(df, weight, bins, is_lazy):
    expected = [reference.of_probabilities(rows, bins=bins) for rows in segments(df, weight)]
    check_metrics(df, weight, is_lazy, OF_PROBABILITIES, {"bins": bins}, expected)


@pytest.mark.parametrize("way", ["bits"], indirect=True)
@given(df=frames(probabilities=True), is_lazy=st.booleans())
@settings(max_examples=15)
def test_probabilities_summed_by_bits_equal_plain_loops(df, is_lazy, way):
    names = [name for name in OF_PROBABILITIES if name != "ece"]
    expected = reference.of_probabilities(segments(df, None)[-1], bins=1)
    result = imb.ranking(df.lazy() if is_lazy else df, "y", "s", metrics=names).lazy().collect()
    assert result.row(0)[2:] == approx(tuple(map(expected.get, names)))


@given(
    df=frames(probabilities=True),
    weight=weights,
    values=parameters,
    bins=bins,
    is_lazy=st.booleans(),
)
@settings(max_examples=25)
def test_expressions_equal_plain_loops(df, weight, values, bins, is_lazy):
    names, frame = OF_ORDER + OF_PROBABILITIES, df.lazy() if is_lazy else df
    expected = [
        reference.of_order(rows, **values) | reference.of_probabilities(rows, bins=bins)
        for rows in segments(df, weight)
    ]
    values = {**values, "bins": bins}
    exprs = [getattr(imb, name)("y", "s", weight=weight, **own(name, values)) for name in names]
    grouped = frame.group_by("g").agg(
        *exprs, n=pl.col(weight or "s").filter(pl.col(weight or "y") > (0 if weight else -1)).len()
    )
    parts = [
        grouped.filter(pl.col("n") > 0).sort("g", nulls_last=True).select(names),
        frame.select(exprs),
    ]
    wanted = [{name: found.get(name) for name in names} for found in expected]
    assert pl.concat(parts).lazy().collect().to_dicts() == approx(wanted)


@pytest.mark.parametrize("way", ["batches"], indirect=True)
@given(df=frames(min_size=8), weight=weights, is_lazy=st.booleans())
def test_the_best_threshold_from_batches_equals_that_of_the_plain_sort(df, weight, is_lazy, way):
    df = df.with_columns(t=-pl.col("s").cast(pl.Float64).clip(-5), a=pl.col("w") * 2.5 - 1)
    arguments = {"group_by": "g", "overall": True, "weight": weight, "amount": "a"}
    frame, cap = df.lazy() if is_lazy else df, pl.col("flagged") <= 4
    best = imb.best_threshold(frame, "y", ["s", "t"], where=cap, **arguments)
    needs_every_score = cap & pl.col("threshold").is_not_null()
    expected = imb.best_threshold(df, "y", ["s", "t"], where=needs_every_score, **arguments)
    assert_frame_equal(best.lazy().collect(), expected, abs_tol=1e-9)


@pytest.mark.parametrize("way", [None, "numpy sort"], indirect=True)
@given(
    df=frames(),
    weight=weights,
    cuts=st.sampled_from([[1, 2, 7, 99], [0.1, 0.35, 1.0]]),
    has_amount=st.booleans(),
    is_lazy=st.booleans(),
)
def test_gains_equal_plain_loops(df, weight, cuts, has_amount, is_lazy, way):
    frame, amount = df.lazy() if is_lazy else df, pl.col("y") * 3 + 1 if has_amount else None
    result = imb.gains(
        frame, "y", "s", group_by="g", overall=True, weight=weight, top=cuts[::-1], amount=amount
    )
    expected = []
    for rows in segments(df, weight):
        before = (0, 0)
        for cut in cuts:
            (size, tp), p = reference.top(rows, cut), sum(w for y, _, w in rows if y)
            reached = [s for _, s, _ in rows if sum(w for _, t, w in rows if t > s) < size - 1e-9]
            band = reference.divide(tp - before[1], size - before[0])
            values = {
                "top": cut,
                "threshold": min(reached, default=None),
                "tp": tp,
                "fp": size - tp,
            }
            values |= {"fn": p - tp, "recall": reference.divide(tp, p), "band_precision": band}
            expected.append(
                values | ({"tp_amount": 4 * tp, "fp_amount": size - tp} if has_amount else {})
            )
            before = size, tp
    assert result.lazy().collect().select(expected[0].keys()).to_dicts() == approx(expected)


@given(df=frames(probabilities=True, min_size=1), weight=weights, bins=bins, is_lazy=st.booleans())
def test_calibration_equals_plain_loops(df, weight, bins, is_lazy):
    df = pl.concat([df, df[0].with_columns(w=pl.lit(2, pl.Int64), f=0.3)])
    arguments = {"weight": weight, "weight_kind": weight and "frequency", "bins": bins}
    result = imb.calibration(
        df.lazy() if is_lazy else df, "y", "s", group_by="g", overall=True, **arguments
    )
    expected = []
    for rows in segments(df, weight):
        edges, parts = reference.in_bins(rows, bins)
        for (start, end), part in zip(itertools.pairwise(edges), parts, strict=True):
            n, p, s = (
                sum(f(y, s) * w for y, s, w in part)
                for f in (lambda *_: 1, lambda y, _: y, lambda _, s: s)
            )
            expected.append((start, end, n, p, reference.divide(s, n), reference.divide(p, n)))
    assert result.lazy().collect().drop("g", "overall", "lower", "upper").rows() == approx(expected)


@pytest.mark.parametrize("prevalence", [0.02, 0.5, 0.98])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_large_inputs_equal_scikit_learn_and_scipy(run, prevalence, is_weighted, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 30_000)
    rng = np.random.default_rng(0)
    y = rng.random(150_000) < prevalence
    s = (1 / (1 + np.exp(1 - y - rng.normal(size=len(y))))).round(5)
    w = rng.lognormal(size=len(y)) if is_weighted else None
    data, weight = {"y": y, "s": s, "w": w}, "w" if is_weighted else None
    expected = {
        "roc_auc": sklearn.roc_auc_score(y, s, sample_weight=w),
        "partial_auc(max_fpr=0.1)": sklearn.roc_auc_score(y, s, sample_weight=w, max_fpr=0.1),
        "brier": sklearn.brier_score_loss(y, s, sample_weight=w),
        "log_loss": sklearn.log_loss(y, s, sample_weight=w),
    } | ({} if is_weighted else {"ks": stats.ks_2samp(s[y], s[~y]).statistic})
    precision = {"average_precision": sklearn.average_precision_score(y, s, sample_weight=w)}
    for values in (expected, precision):
        result = run(imb.ranking, data, "y", "s", weight=weight, metrics=list(values))
        assert result.select(values.keys()).row(0, named=True) == approx(values)


def test_calibration_equals_scikit_learn_and_scipy(run):
    rng = np.random.default_rng(0)
    s = rng.random(1000)
    data = {"y": rng.random(1000) < s**2, "s": s}
    for bins, strategy in [(np.linspace(0, 1, 11), "uniform"), (10, "quantile")]:
        result = run(imb.calibration, data, "y", "s", bins=bins, level=0.9)
        expected = calibration_curve(data["y"], s, n_bins=10, strategy=strategy)
        assert approx(np.array(expected)) == result.select("observed", "predicted").to_numpy().T
        for n, p, *bounds in result.select("count", "positives", "lower", "upper").rows():
            assert bounds == approx(list(stats.binomtest(p, n).proportion_ci(0.9, "wilson")))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_many_classes_equal_scikit_learn(run, is_weighted):
    rng = np.random.default_rng(0)
    y, w = rng.choice(3, 200, p=[0.7, 0.2, 0.1]), rng.integers(1, 4 if is_weighted else 2, 200)
    p = rng.dirichlet([1, 1, 1], 200) * 0.7 + 0.3 * np.eye(3)[y] * (rng.random((200, 1)) < 2)
    data = {
        "y": np.array(list("abc"))[y],
        "w": w,
        "g": rng.integers(0, 2, 200),
        **dict(zip("ABC", p.T, strict=True)),
    }
    names = ["roc_auc", "hand_till_auc", "multiclass_brier", "multiclass_log_loss"]
    arguments = {
        "metrics": names,
        "group_by": "g",
        "overall": True,
        "weight": "w" if is_weighted else None,
    }
    for average in ("macro", "weighted"):
        result = run(
            imb.ranking,
            data,
            "y",
            dict(zip("abc", "ABC", strict=True)),
            average=average,
            **arguments,
        )
        for row, is_in in zip(result.rows(), [data["g"] == 0, data["g"] == 1, w > 0], strict=True):
            truth, scores = y[is_in].repeat(w[is_in]), p[is_in].repeat(w[is_in], axis=0)
            expected = (
                len(truth),
                sklearn.roc_auc_score(truth, scores, multi_class="ovr", average=average),
                sklearn.roc_auc_score(truth, scores, multi_class="ovo"),
                sklearn.brier_score_loss(truth, scores),
                sklearn.log_loss(truth, scores),
            )
            assert row[2:] == approx(expected)


ROWS = pl.DataFrame({"y": [0, 0, 1, 0, 0, 0] * 4, "s": np.arange(24) / 24})


@pytest.mark.parametrize("way", ["batches"], indirect=True)
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("rare", [0, 1])
def test_only_the_rare_class_is_held(rare, is_sorted, way, monkeypatch):
    held, of = [], anchors.Anchors.of
    monkeypatch.setattr(
        anchors.Anchors, "of", lambda rows, *a: held.append(rows.height) or of(rows, *a)
    )
    rows = ROWS.with_columns(y=pl.col("y") == rare).sort("y" if is_sorted else "s")
    result = imb.ranking(rows.lazy(), "y", "s", metrics="roc_auc").collect()
    assert result["roc_auc"].item() == approx(sklearn.roc_auc_score(rows["y"], rows["s"]))
    assert max(held) == 4


def test_counts_of_scores_pass_two_to_the_32(run):
    data = {"y": [1, 0, 1, 0], "s": [4, 3, 2, 1], "w": [2**40] * 4}
    assert run(imb.ranking, data, "y", "s", weight="w").row(0)[:3] == (2**41, 2**41, 0.75)
    assert run(imb.best_threshold, data, "y", "s", weight="w").row(0)[:3] == (2, 2**41, 2**40)


@pytest.mark.parametrize("segments", [1, 3, 5000])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64, pl.UInt64])
def test_scores_that_differ_only_in_their_last_bits(segments, is_weighted, dtype):
    rng = np.random.default_rng(0)
    ranks = pl.Series(rng.integers(0, 9000, 30_000))
    # Three clumps of scores, each of which the leading bits alone cannot tell apart.
    clump, last = ranks // 3000, ranks % 3000
    score = (clump - 1) * 4 + last * 2.0**-50 if dtype == pl.Float64 else clump * 2**61 + last
    df = pl.DataFrame({"y": rng.random(30_000) < 0.6, "rank": ranks, "s": score.cast(dtype)})
    df = df.with_columns(g=rng.integers(0, segments, 30_000), w=rng.random(30_000))
    weight, keys = "w" if is_weighted else None, "g" if segments > 1 else None
    result = imb.ranking(df, "y", "s", group_by=keys, weight=weight).drop("positives", "negatives")
    exprs = [f("y", "rank", weight=weight) for f in (imb.roc_auc, imb.average_precision)]
    expected = df.group_by("g").agg(exprs).sort("g") if keys else df.select(exprs)
    assert_frame_equal(result, expected, rel_tol=1e-10, abs_tol=1e-12)

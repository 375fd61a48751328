"""Seeded simulations: intervals cover the truth, and tests keep their level.

Each trial is a segment. `pytest -s` prints the rates, which docs/uncertainty.md gives.
"""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_imb as imb

METRICS = ["precision", "recall", "f1", "gmean", "mcc"]
TRIALS = 1000
IS_ALARM = pl.col("p_value") < 0.05
SAMPLED = {"weight": "w", "weight_kind": "sampling"}
RARE = ([0.98, 0.02], [0.97, 0.7])
#: Class shares, recalls, rows, and the share of each kind of row that the sample keeps.
WORLDS = {
    "twenty positives": (*RARE, 1000, None),
    "twenty positives, nearly all found": ([0.98, 0.02], [0.995, 0.9], 1000, None),
    "larger": (*RARE, 50_000, None),
    "multiclass": ([0.8, 0.12, 0.06, 0.02], [0.92, 0.7, 0.6, 0.7], 1000, None),
    "down-sampled negatives": (*RARE, 5000, pl.when(y=0).then(0.1).otherwise(1.0)),
    "unflagged rows sampled": (*RARE, 10_000, pl.when(a=0).then(0.1).otherwise(1.0)),
}


def population(shares, recalls, other_recalls=None, agreement=0.5):
    """The probability of each truth with two models' predictions."""

    def chance(y, p, recalls):
        return recalls[y] if p == y else (1 - recalls[y]) / (len(shares) - 1)

    def follows(y, a, b):
        return agreement * (a == b) + (1 - agreement) * chance(y, b, other_recalls or recalls)

    rows = [
        (y, a, b, shares[y] * chance(y, a, recalls) * follows(y, a, b))
        for y, a, b in product(range(len(shares)), repeat=3)
    ]
    return pl.DataFrame(rows, ["y", "a", "b", "share"], orient="row")


def samples(cells, size, kept, trials=TRIALS):
    """Many samples, one per value of `trial`; and the arguments that describe them."""
    counts = np.random.default_rng(0).multinomial(size, cells["share"], trials)
    frame = pl.DataFrame({"trial": range(trials)}).join(
        cells, how="cross", maintain_order="left_right"
    )
    arguments = {"group_by": "trial", "weight": "w", "weight_kind": "frequency", "metrics": METRICS}
    if kept is None:
        return frame.with_columns(w=counts.ravel()), arguments
    frame = frame.with_columns(kept=kept)
    counts = np.random.default_rng(1).binomial(counts.ravel(), frame["kept"])
    rows = frame[np.arange(frame.height).repeat(counts)].with_columns(w=1 / pl.col("kept"))
    return rows, {**arguments, "weight_kind": "sampling"}


def rate(result, happened):
    events = result.with_columns(happened=happened.fill_null(False))
    rates = dict(events.group_by("metric", maintain_order=True).agg(pl.mean("happened")).rows())
    print({metric: round(value, 3) for metric, value in rates.items()})
    return rates


def coverage(result, truth):
    """Null bounds cover nothing."""
    true = pl.col("metric").replace_strict(truth, return_dtype=pl.Float64)
    return rate(result, true.is_between("lower", "upper"))


def in_trials(**columns):
    """A frame from arrays that have one trial along their first axis."""
    arrays = dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))
    first = next(iter(arrays.values()))
    trial = np.arange(len(first)).repeat(first[0].size)
    return pl.DataFrame({"trial": trial, **{name: a.ravel() for name, a in arrays.items()}})


@pytest.mark.parametrize("world", WORLDS)
def test_intervals_cover_the_true_value(world):
    shares, recalls, size, kept = WORLDS[world]
    cells, mode = population(shares, recalls), {"average": "macro"} if len(shares) > 2 else {}
    truth = imb.summary(cells, "y", "a", weight="share", metrics=METRICS, **mode)
    frame, arguments = samples(cells, size, kept)
    covered = coverage(
        imb.intervals(frame, "y", "a", **arguments, **mode), truth.row(0, named=True)
    )
    assert all(0.92 <= covered[metric] <= 0.99 for metric in METRICS), covered


@pytest.mark.parametrize("world", WORLDS)
def test_equally_good_models_are_rarely_called_different(world):
    shares, recalls, size, kept = WORLDS[world]
    trials = TRIALS if len(shares) == 2 else 300  # many classes have many joint cells
    frame, arguments = samples(population(shares, recalls), size, kept, trials)
    mode = {"average": "macro"} if len(shares) > 2 else {}
    alarms = rate(imb.compare(frame, "y", "a", "b", **arguments, **mode), IS_ALARM)
    assert max(alarms.values()) <= 0.07, alarms


def test_a_real_gap_is_found():
    frame, arguments = samples(population(*RARE, [0.95, 0.3]), 5000, None, trials=100)
    is_found = (pl.col("p_value") < 0.05) & (pl.col("lower") > 0)
    found = rate(imb.compare(frame, "y", "a", "b", **arguments), is_found)
    assert min(found.values()) >= 0.9, found


@pytest.mark.parametrize(
    ("classes", "size", "recall"), list(product([10, 30, 100], [5, 20], [0.7, 0.95]))
)
def test_averages_over_many_small_classes(classes, size, recall):
    rng, trials = np.random.default_rng(0), {10: 400, 30: 200, 100: 100}[classes]
    y = np.arange(classes).repeat(size)
    wrong = (y + rng.integers(1, classes, (trials, len(y)))) % classes
    df = in_trials(p=np.where(rng.random(wrong.shape) < recall, y, wrong), y=y)
    result = df.imb.intervals("y", "p", group_by="trial", metrics=["f1", "gmean"], average="macro")
    assert min(coverage(result, {"f1": recall, "gmean": recall}).values()) >= 0.9


@pytest.mark.parametrize("classes", [2, 10])
def test_the_baseline_of_equally_common_classes(classes):
    df = in_trials(y=np.random.default_rng(0).integers(0, classes, (500, 500)))
    result = df.imb.intervals("y", "y", group_by="trial", metrics="baseline_accuracy")
    assert coverage(result, {"baseline_accuracy": 1 / classes})["baseline_accuracy"] >= 0.92


@pytest.mark.parametrize("recall", [0.5, 0.8, 0.95])
@pytest.mark.parametrize("sigma", [1, 2])
def test_skewed_weights_and_amounts(sigma, recall):
    rng, y = np.random.default_rng(0), np.arange(100) < 50
    is_right = rng.random((TRIALS, 100)) < recall
    df = in_trials(p=is_right == y, y=y, w=rng.lognormal(0, sigma, is_right.shape))
    weighted = df.imb.intervals("y", "p", group_by="trial", metrics="recall", **SAMPLED)
    of_money = df.imb.intervals("y", "p", group_by="trial", metrics="amount_recall", amount="w")
    covered = coverage(pl.concat([weighted, of_money]), {"recall": recall, "amount_recall": recall})
    assert min(covered.values()) >= 0.92
    df = df.with_columns(q=((rng.random(is_right.shape) < recall) == y).ravel())
    paired = df.imb.compare("y", "p", "q", group_by="trial", metrics="amount_recall", amount="w")
    assert rate(paired, IS_ALARM)["amount_recall"] <= 0.07


#: The positives' scores as a mixture of (share, mean, spread), at a distance d from the negatives.
SHAPES = {
    "normal": lambda d: [(1, d, 1)],
    "wide": lambda d: [(1, 1.6 * d, 2)],
    "narrow": lambda d: [(1, 0.8 * d, 0.5)],
    "a tenth hidden": lambda d: [(0.9, 1.3 * d, 1), (0.1, 0, 1)],
}
#: For normal scores, AUCs of 0.7, 0.92 and 0.995.
DISTANCES = [0.75, 2, 3.65]
ORDER_METRICS = ["roc_auc", "average_precision"]
PARTIAL, AT_FPR = "partial_auc(max_fpr=0.1)", "recall_at_fpr(fpr=0.05)"
SCORE_METRICS = [*ORDER_METRICS, PARTIAL, AT_FPR, "brier", "log_loss"]


def scores(rng, mixture, positives, negatives, trials):
    shares, means, spreads = np.array(mixture).T
    part = rng.choice(len(shares), (trials, positives), p=shares)
    return np.hstack([rng.normal(means[part], spreads[part]), rng.normal(size=(trials, negatives))])


def true_values(mixture, prevalence, max_fpr=0.1, at_fpr=0.05):
    """Each metric of the population, by integration. Its probabilities are expit(2 x score - 5)."""
    cuts = np.linspace(16, -8, 24_001)
    recall, fpr = sum(s * stats.norm.sf(cuts, m, sd) for s, m, sd in mixture), stats.norm.sf(cuts)
    positives, negatives = np.gradient(recall) * prevalence, np.gradient(fpr) * (1 - prevalence)
    precision, p = recall / (recall + fpr * (1 / prevalence - 1)), stats.logistic.cdf(2 * cuts - 5)
    area, guessing = np.gradient(fpr.clip(0, max_fpr)) @ recall, max_fpr**2 / 2
    return {
        "roc_auc": np.gradient(fpr) @ recall,
        "average_precision": np.gradient(recall) @ precision,
        f"partial_auc(max_fpr={max_fpr})": (1 + (area - guessing) / (max_fpr - guessing)) / 2,
        f"recall_at_fpr(fpr={at_fpr})": np.interp(at_fpr, fpr, recall),
        "brier": positives @ (1 - p) ** 2 + negatives @ p**2,
        "log_loss": -positives @ np.log(p) - negatives @ np.log1p(-p),
    }


PROBABILITY = 1 / (1 + (5 - 2 * pl.col("s")).exp())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("positives", [5, 10, 20, 50])
def test_metrics_of_scores_with_few_positives(positives, distance, shape):
    mixture, y = SHAPES[shape](distance), np.arange(positives + 400) < positives
    df = in_trials(s=scores(np.random.default_rng(0), mixture, positives, 400, 400), y=y)
    metrics = {5: ["roc_auc"], 10: ORDER_METRICS}.get(positives, SCORE_METRICS)
    result = df.imb.intervals("y", PROBABILITY, group_by="trial", metrics=metrics)
    for metric, covered in coverage(result, true_values(mixture, y.mean())).items():
        assert covered >= (0.92 if metric in ORDER_METRICS else 0.9), metric


@pytest.mark.parametrize("distance", DISTANCES)
def test_metrics_of_scores_with_down_sampled_negatives(distance):
    mixture, y = SHAPES["normal"](distance), np.arange(450) < 50
    s = scores(np.random.default_rng(0), mixture, 50, 400, 400)
    df = in_trials(s=s, y=y, w=np.where(y, 1, 20))
    result = df.imb.intervals("y", PROBABILITY, group_by="trial", metrics=SCORE_METRICS, **SAMPLED)
    assert min(coverage(result, true_values(mixture, 50 / 8050)).values()) >= 0.92


@pytest.mark.parametrize("shape", SHAPES)
def test_metrics_that_move_with_the_number_of_positives(shape):
    rng, mixture = np.random.default_rng(0), SHAPES[shape](1)
    y = rng.random((400, 500)) < 0.04
    s = np.where(y, scores(rng, mixture, 500, 0, 400), rng.normal(size=y.shape))
    metrics = ["average_precision", "brier", "log_loss"]
    result = in_trials(s=s, y=y).imb.intervals("y", PROBABILITY, group_by="trial", metrics=metrics)
    assert min(coverage(result, true_values(mixture, 0.04)).values()) >= 0.92


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("limit", [0.0005, 0.005, 0.02])
def test_limits_that_admit_few_negatives(limit, shape):
    mixture, y = SHAPES[shape](2.5), np.arange(450) < 50
    df = in_trials(s=scores(np.random.default_rng(0), mixture, 50, 400, 300), y=y)
    metrics = [imb.metric("partial_auc", max_fpr=limit), imb.metric("recall_at_fpr", fpr=limit)]
    result = df.imb.intervals("y", "s", group_by="trial", metrics=metrics)
    assert min(coverage(result, true_values(mixture, y.mean(), limit, limit)).values()) >= 0.9


def widths(result):
    return result["upper"] - result["lower"]


@pytest.mark.parametrize("negatives", [1000, 10_000])
@pytest.mark.parametrize("area", [0.7, 0.9, 0.97])
def test_areas_are_no_wider_than_delongs(area, negatives):
    mixture = SHAPES["normal"](2**0.5 * stats.norm.ppf(area))
    s = scores(np.random.default_rng(0), mixture, 1000, negatives, 10)
    df = in_trials(s=s, y=np.arange(s.shape[1]) < 1000)
    ours, delongs = (
        widths(df.imb.intervals("y", "s", group_by="trial", metrics="roc_auc", method=method))
        for method in (None, "delong")
    )
    print((ours / delongs).mean())
    assert 0.95 < (ours / delongs).mean() < 1.1


@pytest.mark.parametrize(
    ("distance", "negatives"), [(1, 20_000), (2, 20_000), (2.9, 20_000), (1.2, 1000)]
)
def test_average_precision_is_no_wider_than_a_bootstraps(distance, negatives):
    rng = np.random.default_rng(0)
    [s] = scores(rng, SHAPES["normal"](distance), 1000, negatives, 1)
    y = np.arange(len(s)) < 1000
    ranked, draws = y[np.argsort(-s)], []
    for _ in range(500):
        weights = np.bincount(rng.integers(len(s), size=len(s)), minlength=len(s))
        found = weights * ranked
        draws.append(found @ (found.cumsum() / weights.cumsum().clip(1)) / found.sum())
    result = pl.DataFrame({"y": y, "s": s}).imb.intervals("y", "s", metrics="average_precision")
    ratio = widths(result).item() / np.ptp(np.quantile(draws, [0.025, 0.975]))
    print(result["estimate"].item(), ratio)
    assert 0.85 < ratio < 1.25


def two_models(positives, distances, trials, correlation=0.5, negatives=400):
    y = np.arange(positives + negatives) < positives
    shared, *own = np.random.default_rng(0).normal(size=(3, trials, len(y)))
    noises = (correlation**0.5 * shared + (1 - correlation) ** 0.5 * each for each in own)
    a, b = (
        stats.logistic.cdf(2 * (noise + d * y) - 5)
        for noise, d in zip(noises, distances, strict=True)
    )
    return in_trials(a=a, b=b, y=y)


@pytest.mark.parametrize("distance", [0.75, 2.5])
@pytest.mark.parametrize("positives", [2, 5, 20, 100])
def test_equally_good_scores_are_rarely_called_different(positives, distance):
    df = two_models(positives, (distance, distance), 600, negatives=250)
    result = df.imb.compare("y", "a", "b", group_by="trial", metrics=SCORE_METRICS)
    assert result["p_value"].null_count() == 0
    assert max(rate(result, IS_ALARM).values()) <= 0.07


@pytest.mark.parametrize("positives", [10, 20, 50])
def test_equal_areas_of_unlike_shapes_are_rarely_called_different(positives):
    rng, hidden = np.random.default_rng(0), SHAPES["a tenth hidden"](3)
    normal = SHAPES["normal"](2**0.5 * stats.norm.ppf(true_values(hidden, 0.1)["roc_auc"]))
    a, b = (scores(rng, mixture, positives, 250, 600) for mixture in (hidden, normal))
    df = in_trials(a=a, b=b, y=np.arange(positives + 250) < positives)
    result = df.imb.compare("y", "a", "b", group_by="trial", metrics="roc_auc")
    assert rate(result, IS_ALARM)["roc_auc"] <= 0.07


@pytest.mark.parametrize("distances", [(1.2, 1), (2.5, 2.25)])
def test_a_real_gap_in_area_is_found_as_often_as_by_delong(distances):
    df = two_models(200, distances, 300, negatives=1000)
    ours, delongs = (
        rate(
            df.imb.compare("y", "a", "b", group_by="trial", metrics="roc_auc", method=method),
            IS_ALARM,
        )["roc_auc"]
        for method in (None, "delong")
    )
    assert 0.3 < delongs < 0.9
    assert ours >= delongs - 0.05


def clustered(clusters, distance, trials, rows=20, correlation=0.7):
    """A cluster's positives share most of their noise, as do its negatives, in two models."""
    rng, y = np.random.default_rng(0), np.arange(rows) < rows // 2
    shared = rng.normal(size=(2, trials, clusters, 2))[..., y.astype(int)]
    a, b = (
        correlation**0.5 * shared
        + (1 - correlation) ** 0.5 * rng.normal(size=shared.shape)
        + distance * y
    )
    return in_trials(s=a, t=b, y=y, customer=np.arange(clusters)[:, None])


@pytest.mark.parametrize("distance", [1.5, 3])
@pytest.mark.parametrize("clusters", [5, 10, 50])
def test_clusters(clusters, distance):
    df, recall = clustered(clusters, distance, 500), stats.norm.cdf(distance / 2)
    truth = true_values(SHAPES["normal"](distance), 0.5)
    truth = {name: truth[name] for name in (*ORDER_METRICS, "brier")}
    truth |= {"recall": recall, "precision": recall, "f1": recall}
    threshold = stats.logistic.cdf(distance - 5)
    arguments = {"group_by": "trial", "metrics": list(truth), "threshold": threshold}
    result = df.imb.intervals("y", PROBABILITY, cluster="customer", **arguments)
    assert min(coverage(result, truth).values()) >= (0.92 if clusters >= 50 else 0.9)
    if clusters == 50:
        naive = coverage(df.imb.intervals("y", PROBABILITY, **arguments), truth)
        assert all(naive[metric] < 0.85 for metric in ("roc_auc", "brier", "recall", "f1"))
    arguments = {
        "group_by": "trial",
        "metrics": ["recall", "f1", "roc_auc"],
        "threshold": distance / 2,
    }
    alarms = rate(df.imb.compare("y", "s", "t", cluster="customer", **arguments), IS_ALARM)
    assert max(alarms.values()) <= 0.07


@pytest.mark.parametrize("kept", [1, 0.1])
@pytest.mark.parametrize("positives", [30, 200])
def test_a_floor_on_a_lower_bound_holds(positives, kept):
    y = np.arange(positives + 600) < positives
    s = scores(np.random.default_rng(0), SHAPES["normal"](3), positives, 600, 400)
    df = in_trials(s=s, y=y, w=np.where(y, 1, 1 / kept))
    for metric, other, floor in [("recall", "precision", 0.8), ("precision", "recall", 0.3)]:
        where = pl.col(f"{metric}_lower") >= floor
        best = df.imb.best_threshold(
            "y", "s", group_by="trial", maximize=other, where=where, **SAMPLED
        )
        cuts = best["threshold"].drop_nulls().to_numpy()
        tp, fp = positives * stats.norm.sf(cuts, 3), 600 / kept * stats.norm.sf(cuts)
        held = (tp / (positives if metric == "recall" else tp + fp) >= floor).mean()
        print(metric, len(cuts), held)
        assert len(cuts) >= 100
        assert held >= 0.95


def any_alarm(result):
    runs = result.group_by("trial", "metric").agg(pl.min("p_value")).sort("metric")
    return rate(runs, IS_ALARM)


@pytest.mark.parametrize("reference", [None, pl.col("week") < 8])
@pytest.mark.parametrize(("positives", "recall"), [(8, 0.5), (30, 0.99), (100, 0.945), (1000, 0.8)])
def test_no_gap_among_fifty_segments(positives, recall, reference):
    rng, shape = np.random.default_rng(0), (400, 50)
    tp, fp = rng.binomial(positives, recall, shape), rng.binomial(2000, 0.002, shape)
    n = np.stack([tp, positives - tp, fp, 2000 - fp], axis=-1)
    df = in_trials(
        n=n, y=np.array([1, 1, 0, 0]), p=np.array([1, 0, 1, 0]), week=np.arange(50)[:, None]
    )
    result = df.imb.gaps(
        "y",
        "p",
        by="week",
        reference=reference,
        group_by="trial",
        weight="n",
        weight_kind="frequency",
    )
    assert max(any_alarm(result).values()) <= 0.07


@pytest.mark.parametrize("distance", [1, 3])
def test_no_gap_in_metrics_of_scores(distance):
    s = scores(np.random.default_rng(0), SHAPES["normal"](distance), 15, 45, 100 * 50)
    df = in_trials(s=s.reshape(100, 50, 60), y=np.arange(60) < 15, week=np.arange(50)[:, None])
    result = df.imb.gaps(
        "y",
        PROBABILITY,
        by="week",
        reference=pl.col("week") < 8,
        group_by="trial",
        metrics=[*ORDER_METRICS, "brier", "f1"],
        threshold=0.1,
    )
    assert max(any_alarm(result).values()) <= 0.07


@pytest.mark.parametrize("distance", [1, 4])
def test_no_gap_among_clustered_segments(distance):
    df = clustered(50 * 12, distance, 100, rows=10).with_columns(week=pl.col("customer") % 50)
    arguments = {
        "by": "week",
        "reference": pl.col("week") < 8,
        "group_by": "trial",
        "metrics": ["recall", "precision"],
        "threshold": distance / 2,
    }
    assert max(any_alarm(df.imb.gaps("y", "s", cluster="customer", **arguments)).values()) <= 0.07
    assert min(any_alarm(df.imb.gaps("y", "s", **arguments)).values()) > 0.15


@pytest.mark.parametrize("cluster", [None, "customer"])
def test_a_failing_segment_is_found(cluster):
    df = clustered(10 * 60, 2, 40, rows=6).with_columns(week=pl.col("customer") % 10)
    score = pl.col("s") - 1.2 * (pl.col("y") & (pl.col("week") == 0))
    arguments = {"by": "week", "group_by": "trial", "metrics": "recall", "threshold": 1}
    result = df.imb.gaps("y", score, cluster=cluster, **arguments).filter(week=0)
    assert rate(result, IS_ALARM & (pl.col("upper") < 0))["recall"] >= 0.95

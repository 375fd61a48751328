"""Seeded simulations of samples as people draw them. Bounds must hold, and must be sharp.

Each trial is a segment. `pytest -s` prints the figures, which docs/uncertainty.md gives.
"""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats

from tests.test_coverage import (
    IS_ALARM,
    PROBABILITY,
    SAMPLED,
    SHAPES,
    coverage,
    in_trials,
    rate,
    scores,
    true_values,
    two_models,
)

BY_TRIAL = {"group_by": "trial"}


def sharpness(result, column="estimate"):
    """For each metric: the median width, over the width that the trials' own scatter calls for."""
    width = (pl.col("upper") - pl.col("lower")).median() / (2 * 1.96 * pl.col(column).std())
    ratios = dict(result.group_by("metric", maintain_order=True).agg(width).rows())
    print("width", {metric: round(value, 2) for metric, value in ratios.items()})
    return ratios


def audit(cuts, shares, distance, positives=400, negatives=30_000, trials=300):
    """The scores are cut into strata, and of each a share of the rows gets a label."""
    rng, parts = np.random.default_rng(7), []
    for y, size in ((True, positives), (False, negatives)):
        edges = stats.norm.cdf([-np.inf, *cuts, np.inf], distance * y)
        for (start, end), share in zip(pairwise(edges), shares, strict=True):
            sizes = rng.poisson(size * (end - start) * share, trials)
            s = stats.norm.ppf(rng.uniform(start, end, sizes.sum()), distance * y)
            trial = np.arange(trials).repeat(sizes)
            parts.append(pl.DataFrame({"trial": trial, "y": y, "w": 1 / share, "s": s}))
    return pl.concat(parts)


AUDITS = {
    "two strata": ([2.2], [0.02, 1], 3),
    "two strata, a strong model": ([2.8], [0.005, 1], 4.2),
    "three strata": ([1, 2.4], [0.005, 0.1, 1], 3),
    "four strata": ([0, 1.5, 2.6], [0.003, 0.01, 0.2, 1], 2.5),
    "the flagged rows are sampled too": ([1.5, 2.5], [0.01, 0.05, 0.4], 3.3),
}


@pytest.mark.parametrize("design", AUDITS)
def test_audit_samples(design):
    cuts, shares, distance = AUDITS[design]
    df, threshold = audit(cuts, shares, distance), cuts[-1] + 0.3
    tp, fp = 400 * stats.norm.sf(threshold, distance), 30_000 * stats.norm.sf(threshold)
    truth = true_values(SHAPES["normal"](distance), 400 / 30_400)
    truth = {name: truth[name] for name in ("roc_auc", "average_precision")}
    truth |= {"recall": tp / 400, "precision": tp / (tp + fp), "f1": 2 * tp / (tp + fp + 400)}
    truth |= {"prevalence": 400 / 30_400}
    result = df.imb.intervals(
        "y", "s", threshold=threshold, metrics=list(truth), **BY_TRIAL, **SAMPLED
    )
    assert min(coverage(result, truth).values()) >= 0.92
    assert sharpness(result)["precision"] <= 1.4  # it rests on the flagged rows alone
    floor = pl.col("recall_lower") >= 0.5
    best = df.imb.best_threshold("y", "s", maximize="precision", where=floor, **BY_TRIAL, **SAMPLED)
    assert (stats.norm.sf(best["threshold"], distance) < 0.5).mean() <= 0.05


@pytest.mark.parametrize(("cuts", "shares"), [([2.2], [0.15, 1]), ([1, 2.4], [0.1, 0.3, 1])])
def test_audit_samples_with_enough_labels_are_sharp(cuts, shares):
    df, metrics = audit(cuts, shares, 2.8, negatives=10_000), ["recall", "f1", "average_precision"]
    result = df.imb.intervals("y", "s", threshold=2.6, metrics=metrics, **BY_TRIAL, **SAMPLED)
    assert all(0.9 <= ratio <= 1.4 for ratio in sharpness(result).values())


def test_two_models_may_differ_most_where_an_audit_saw_no_positive():
    """The second model is the first, but that it finds the positives of the lowest stratum."""
    cuts, shares, distance = AUDITS["two strata, a strong model"]
    is_missed = pl.col("y") & (pl.col("s") < cuts[0])
    df = audit(cuts, shares, distance).with_columns(t=pl.col("s") + 9 * is_missed)
    missed = np.linspace(distance - 8, cuts[0], 10_000)
    gain = integrate.trapezoid(stats.norm.pdf(missed, distance) * stats.norm.sf(missed), missed)
    result = df.imb.compare("y", "t", "s", metrics="roc_auc", **BY_TRIAL, **SAMPLED)
    assert coverage(result, {"roc_auc": gain})["roc_auc"] >= 0.92


def test_a_higher_threshold_never_raises_the_lower_bound_of_recall():
    df = audit(*AUDITS["three strata"], trials=20)
    swept = df.imb.sweep("y", "s", metrics="recall_lower", **BY_TRIAL, **SAMPLED)
    assert swept.select(pl.col("recall_lower").diff().over("trial").min()).item() >= -1e-12


def test_a_thin_stratum_with_no_positive_widens_the_bounds():
    def recall_lower(labelled):
        rows = pl.DataFrame({"y": [1, 0, 0], "p": [1, 1, 0], "w": [1.0, 1.0, 20_000 / labelled]})
        df = rows[np.arange(3).repeat([100, 50, labelled])]
        return df.imb.intervals("y", "p", metrics="recall", **SAMPLED)["lower"].item()

    # As in Wilson's bound, a stratum may hide z^2 = 3.84 positives of its own weight.
    for labelled in (200, 2000, 20_000):
        assert recall_lower(labelled) == pytest.approx(
            100 / (100 + 3.84 * 20_000 / labelled), rel=1e-3
        )


@pytest.mark.parametrize("metric", ["recall", "roc_auc"])
def test_down_sampling_by_class_is_as_sharp_as_no_weights(metric):
    y = np.arange(660) < 60
    s = scores(np.random.default_rng(3), SHAPES["normal"](1.8), 60, 600, 50)
    df = in_trials(s=s, y=y, w=np.where(y, 1, 200))
    weighted, plain = (
        df.imb.intervals("y", "s", threshold=1, metrics=metric, **BY_TRIAL, **weights)
        for weights in (SAMPLED, {})
    )
    for side in ("lower", "upper"):
        assert weighted[side].to_list() == pytest.approx(plain[side].to_list(), abs=0.003)


@pytest.mark.parametrize(
    ("correlation", "positives"), [(0.95, 10), (0.995, 30), (0.97, 50), (0.98, 100)]
)
def test_a_model_and_its_next_version(correlation, positives):
    def compare(gain, metrics, method=None):
        df = two_models(positives, (1.7 + gain, 1.7), 400, correlation, negatives=300)
        return df.imb.compare("y", "a", "b", metrics=metrics, method=method, **BY_TRIAL)

    equal = compare(0, ["roc_auc", "average_precision", "brier"])
    assert max(rate(equal, IS_ALARM).values()) <= 0.07
    if positives >= 30:
        assert max(sharpness(equal, "difference").values()) <= 1.8
        gain = 5.5 * ((1 - correlation) / positives) ** 0.5
        ours, delongs = (rate(compare(gain, "roc_auc", m), IS_ALARM) for m in (None, "delong"))
        assert 0.3 < delongs["roc_auc"] < 0.95
        assert ours["roc_auc"] >= 0.75 * delongs["roc_auc"]


PLACES = (np.arange(100_000) + 0.5) / 100_000


def search_for_precision(risk, floor, rows, where="precision_lower"):
    """`risk` is the share of positives at each place, from 0 at the highest score to 1."""
    rng = np.random.default_rng(5)
    place = rng.random((500, rows))
    df = in_trials(y=rng.random(place.shape) < risk(place), s=1 - place)
    best = df.imb.best_threshold(
        "y", "s", maximize="recall", where=pl.col(where) >= floor, **BY_TRIAL
    )
    precision = risk(PLACES).cumsum() / np.arange(1, len(PLACES) + 1)
    is_broken = np.interp(1 - best["threshold"].to_numpy(), PLACES, precision) < floor
    print("broken", is_broken.mean(), "recall", best["recall"].fill_null(0).mean())
    return is_broken.mean(), best


@pytest.mark.parametrize(
    ("risk", "floor", "rows"),
    [
        (lambda place: 0.08 * np.exp(-place / 0.3) + 0.002, 0.1, 2000),
        (lambda place: np.where(place < 0.3, 0.7, 0.02), 0.72, 600),
        (lambda place: np.where(place < 0.1, 0.25, 0.01), 0.26, 3000),
    ],
)
def test_a_floor_on_precision_that_is_out_of_reach_rarely_passes_by_luck(risk, floor, rows):
    assert search_for_precision(risk, floor, rows)[0] <= 0.05


def test_a_floor_on_precision_that_is_in_reach_keeps_most_of_the_recall():
    def risk(place):
        return 0.95 * np.exp(-place / 0.1) + 0.003

    broken, best = search_for_precision(risk, 0.6, 3000)
    unguarded, plain = search_for_precision(risk, 0.6, 3000, where="precision")
    assert broken <= 0.05 < 0.3 <= unguarded
    assert best["recall"].mean() >= 0.75 * plain["recall"].mean()
    assert best["precision_lower"].min() >= 0.6  # the bound that was used is shown


def test_a_floor_on_recall_loses_nothing_to_the_search():
    df = two_models(80, (2, 2), 1)
    holds = pl.col("recall_lower") >= 0.7
    best = df.imb.best_threshold("y", "a", maximize="threshold", where=holds)
    swept = df.imb.sweep("y", "a", metrics="recall_lower").filter(holds)
    assert best["threshold"].item() == swept["threshold"].max()


def more_true_values(mixture, prevalence, rows):
    """As `true_values`, for metrics that also depend on a threshold or on the number of rows."""
    cuts = np.linspace(16, -8, 24_001)
    recall = sum(s * stats.norm.sf(cuts, m, sd) for s, m, sd in mixture)
    tp, fp = recall * prevalence, stats.norm.sf(cuts) * (1 - prevalence)
    p, values = stats.logistic.cdf(2 * cuts - 5), true_values(mixture, prevalence)
    mean_score, at = np.gradient(tp + fp) @ p, np.argmax(p < 0.2)
    best_precision = np.maximum.accumulate((tp / (tp + fp))[::-1])[::-1]
    return {
        "mean_score": mean_score,
        "observed_to_expected": prevalence / mean_score,
        "brier_skill": 1 - values["brier"] / (prevalence * (1 - prevalence)),
        "log_loss_skill": 1 - values["log_loss"] / stats.bernoulli(prevalence).entropy(),
        "net_benefit": tp[at] - fp[at] * 0.2 / 0.8,
        "precision_at_k(k=20)": np.interp(20 / rows, tp + fp, tp) / (20 / rows),
        "precision_at_k(k=0.1)": np.interp(0.1, tp + fp, tp) / 0.1,
        "recall_at_k(k=20)": np.interp(20 / rows, tp + fp, recall),
        "recall_at_k(k=0.1)": np.interp(0.1, tp + fp, recall),
        "precision_at_recall(recall=0.5)": np.interp(0.5, recall, best_precision),
        "precision_at_recall(recall=0.8)": np.interp(0.8, recall, best_precision),
    }


def more_intervals(mixture, positives, rows, trials):
    rng = np.random.default_rng(11)
    y = rng.random((trials, rows)) < positives / rows
    s = np.where(y, scores(rng, mixture, rows, 0, trials), rng.normal(size=y.shape))
    truth = more_true_values(mixture, positives / rows, rows)
    df = in_trials(s=s, y=y)
    return df.imb.intervals("y", PROBABILITY, threshold=0.2, metrics=list(truth), **BY_TRIAL), truth


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("distance", [1, 2.5])
def test_probabilities_and_the_top_of_the_list_from_twenty_positives(distance, shape):
    result, truth = more_intervals(SHAPES[shape](distance), 20, 500, 400)
    assert min(coverage(result, truth).values()) >= 0.92


def test_probabilities_and_the_top_of_the_list_are_sharp_with_many_positives():
    result, truth = more_intervals(SHAPES["normal"](1.5), 500, 5000, 200)
    assert min(coverage(result, truth).values()) >= 0.92
    assert all(0.85 <= ratio <= 1.5 for ratio in sharpness(result, "estimate").values())


def test_rare_errors_that_lie_far_off():
    grade, shares = np.arange(4), np.array([0.6, 0.25, 0.1, 0.05])
    apart = abs(grade[:, None] - grade)
    rates = np.exp(-3.5 * apart) + 0.04 * (grade == 0)
    rates /= rates.sum(1, keepdims=True)
    y, p = np.divmod(np.arange(16), 4)

    def intervals(rows):
        counts = np.random.default_rng(2).multinomial(rows, (shares[:, None] * rates).ravel(), 400)
        return in_trials(w=counts, y=y, p=p).imb.intervals(
            "y", "p", weight="w", weight_kind="frequency", metrics="macro_mse", **BY_TRIAL
        )

    truth = {"macro_mse": (rates * apart**2).sum(1).mean()}
    assert coverage(intervals(200), truth)["macro_mse"] >= 0.92
    assert 0.9 <= sharpness(intervals(20_000))["macro_mse"] <= 1.15


def test_rare_large_amounts():
    rng = np.random.default_rng(4)

    def draw(shape):
        amount = (1 + rng.pareto(1.3, shape)).clip(max=300)
        return amount, rng.random(shape) < np.where(amount > 8, 0.6, 0.9)

    amount, caught = draw(2_000_000)
    truth = {"amount_recall": amount[caught].sum() / amount.sum()}
    for frauds, widest in ((80, 2), (3000, 1.2)):
        amount, caught = draw((400, frauds))
        df = in_trials(a=amount, p=caught, y=True)
        result = df.imb.intervals("y", "p", amount="a", metrics="amount_recall", **BY_TRIAL)
        assert coverage(result, truth)["amount_recall"] >= 0.92
        assert sharpness(result)["amount_recall"] <= widest


@pytest.mark.parametrize("clusters", [15, 80])
def test_clusters_that_lie_on_both_sides_of_a_gap(clusters):
    rng, group, shape = np.random.default_rng(6), np.arange(8) % 2, (400, clusters, 8)

    def found(flags, metric):
        df = in_trials(p=flags, y=True, g=group, c=np.arange(clusters)[:, None])
        result = df.imb.gaps("y", "p", by="g", reference=0, cluster="c", metrics=metric, **BY_TRIAL)
        return rate(result, IS_ALARM)[metric]

    # Each cluster takes its best two, so one group's luck is the other's loss.
    score = rng.normal(size=shape) + rng.normal(size=(*shape[:2], 2))[..., group]
    assert found(score.argsort(2).argsort(2) >= 6, "flag_rate") <= 0.07
    score = 0.7**0.5 * rng.normal(size=(*shape[:2], 1)) + 0.3**0.5 * rng.normal(size=shape)
    assert found(score > -0.5, "recall") <= 0.07
    flags = score - 2.2 / clusters**0.5 * group > -0.5
    by_cluster = (flags[..., group == side].mean(2) for side in (0, 1))
    paired_t = (stats.ttest_rel(*by_cluster, axis=1).pvalue < 0.05).mean()
    print("paired t", paired_t)
    assert found(flags, "recall") >= (0.85 if clusters > 50 else 0.6) * paired_t


@pytest.mark.parametrize("metric", ["recall", "f1", "roc_auc"])
def test_one_gaps_bounds_and_p_value_agree(metric):
    rng, y = np.random.default_rng(8), np.arange(240) % 2 == 0
    is_small = np.arange(240) < 30
    df = in_trials(s=rng.normal(np.where(is_small, 1, 2) * y, size=(300, 240)), y=y, g=is_small)
    result = df.imb.gaps("y", "s", by="g", reference=False, threshold=1, metrics=metric, **BY_TRIAL)
    excludes_zero = (pl.col("lower") > 0) | (pl.col("upper") < 0)
    assert 0.2 < rate(result, IS_ALARM)[metric] < 0.8
    assert rate(result, excludes_zero == IS_ALARM)[metric] == 1


def test_a_gmean_of_zero_has_an_upper_bound_though_two_classes_were_never_found():
    df = pl.DataFrame({"y": [0] * 50 + [1] * 3 + [2] * 3, "p": 0})
    estimate, lower, upper = df.imb.intervals("y", "p", metrics="gmean", average="macro").row(0)[1:]
    # Recalls of 0.1 would give this sample more than half of the time.
    assert (estimate, lower) == (0, 0)
    assert 0.1 ** (2 / 3) < upper < 1

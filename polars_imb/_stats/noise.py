"""Noise: the cumulants of an estimate's error, from which its bounds and p-value follow.

The error is the sum of the rows' influences and of half an unseen row's. It is taken to have the
Gamma distribution with the same mean, variance and skew, by Wilson and Hilferty's cube root.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_imb._call.selection import Selection
from polars_imb._counts.packed_sort import Array
from polars_imb._formulas.metric import SCORE_KINDS
from polars_imb._polars import STREAMING_ROWS
from polars_imb._stats.clusters import Clusters
from polars_imb._stats.distributions import student_quantile
from polars_imb._stats.influence import Influence
from polars_imb._stats.sample import Sample, floats, squares
from polars_imb._stats.unseen_rows import highest


class Noise(NamedTuple):
    """Each array has a row for each segment, and a column for each entry."""

    estimate: Array
    bias: Array
    #: The sum of the squared influences, and that of their cubes over it.
    variance: Array
    skew: Array
    #: The furthest that one unseen row could move the estimate, either way: 0 or more.
    down: Array
    up: Array
    #: By how much clusters multiply the variance, or NaN if they are too few to tell.
    design_effect: Array
    #: For Student's t; infinite without clusters.
    freedom: Array
    #: The rows in a typical cluster.
    cluster_size: Array

    def _gamma(self, sign: Array | int) -> tuple[Array, Array, Array]:
        """The mean, deviation and skewness of the error in one direction, 1 or -1."""
        # Rows that move together act as fewer rows, each with a larger influence.
        effect = self.design_effect
        unseen = np.where(np.greater(sign, 0), self.up, self.down) * effect
        seen = np.sqrt(self.variance * effect)
        deviation = np.hypot(seen, unseen / 2**0.5)
        of_seen = 2 * sign * self.skew * effect / deviation * (seen / deviation) ** 2
        skewness = np.nan_to_num(of_seen + (unseen / deviation) ** 3)
        mean = unseen / 2 + (-sign * self.bias).clip(0)
        return mean, deviation, np.where(abs(skewness) < 1e-5, 1e-5, skewness)

    def bound(self, sign: int, z: float) -> Array:
        mean, deviation, skewness = self._gamma(sign)
        root = 1 + skewness * student_quantile(z, self.freedom) / 6 - skewness**2 / 36
        return self.estimate + sign * (mean + deviation * 2 / skewness * (root**3 - 1))  # type: ignore[no-any-return]

    def distance_from_zero(self) -> Array:
        """The value of Student's t at which the bound that faces 0 reaches it."""
        mean, deviation, skewness = self._gamma(np.where(self.estimate > 0, -1, 1))
        root = np.cbrt(1 + skewness * (abs(self.estimate) - mean) / deviation / 2)
        return ((root - 1 + skewness**2 / 36) * 6 / skewness).clip(0)  # type: ignore[no-any-return]

    @property
    def varies(self) -> Array:
        """Whether the estimate could be off by more than its rounding."""
        return np.sqrt(self.variance) + self.down + self.up > 1e-9 * abs(self.estimate)  # type: ignore[no-any-return]


class Analysis(NamedTuple):
    noise: Noise
    #: Each model's own estimates. For two, the noise is that of their difference.
    estimates: list[Array]
    #: The effective number of rows in each segment's rarer class.
    rarer_class: Array
    #: `segment`, `cluster`, and each entry's sum of influences under its number.
    by_cluster: pl.DataFrame | None


def analyse(sample: Sample, selection: Selection) -> Analysis:
    def influence_of(model: int) -> Influence:
        with np.errstate(all="ignore"):  # each thread has its own
            return Influence(sample, model, selection)

    if sample.units.height < STREAMING_ROWS:
        models = list(map(influence_of, sample.models))
    else:
        with ThreadPoolExecutor() as pool:
            models = list(pool.map(influence_of, sample.models))
    first, size, units = models[0], sample.height, sample.units
    owner, class_of = first.unseen.segment[:, 0], first.class_of_unit
    is_plain = sample.rows is not None and not sample.exact and sample.call.model.weight is None

    def by_class(values: Array | None) -> Array:
        return np.bincount(class_of, values, len(owner))

    count = by_class(None if is_plain else floats(units, "count"))
    squared = 1.0 if is_plain else squares(units)
    weight = squared / floats(units, "count") if sample.is_sampled else 1.0
    rows = count / by_class(np.asarray(squared)) * count if sample.is_sampled else count
    # Bessel's correction: a small class's rows lie closer to their own mean than to the truth.
    bessel = np.nan_to_num(rows / np.maximum(rows - 1, rows / 2))

    lowest, most = first.unseen_changes()
    estimate, bias = first.estimate, first.bias()
    if models[1:]:
        others_lowest, others_most = models[1].unseen_changes()
        lowest, most = lowest - others_most, most - others_lowest
        estimate, bias = estimate - models[1].estimate, bias - models[1].bias()
    clusters = Clusters(units, class_of, owner, size) if sample.call.model.cluster else None
    columns, totals = [], []
    for entry, name in enumerate(selection.entries):
        slopes, kinds = first.slopes(entry), selection.only([name]).kinds
        down, up = -lowest[:, entry], most[:, entry]
        if models[1:]:
            slopes -= models[1].slopes(entry)
        influence = slopes * weight if sample.is_sampled else slopes
        if models[1:] and kinds <= set(SCORE_KINDS):
            seen = highest(class_of, abs(influence), len(owner))
            down, up = (
                _as_alike_as_seen(each, seen, estimate[owner, entry], count, first, weight)
                for each in (down, up)
            )
        variances = slopes * slopes if is_plain else slopes * slopes * squared
        of_class = by_class(variances)
        variance = np.bincount(owner, of_class * bessel, size)
        largest = np.sqrt(variance.max(initial=0, where=variance > 0)) or 1  # keeps cubes in range
        cubes = np.bincount(owner, by_class(variances * (influence / largest)), size)
        skew = np.nan_to_num(cubes / variance) * largest
        down, up = (np.nan_to_num(highest(owner, each, size)).clip(0) for each in (down, up))
        of_clusters = np.ones(size), np.full(size, np.inf), np.ones(size)
        if clusters:
            # Of labels, a few errors cannot show whether they come in clusters.
            errors = variance / np.maximum(down, up) ** 2 if kinds.isdisjoint(SCORE_KINDS) else None
            *found, total = clusters.effect(slopes, of_class, errors)
            of_clusters = found[0], found[1], found[2]
            totals.append(total)
        columns.append((variance, skew, down, up, *of_clusters))
    noise = Noise(estimate, bias, *(np.stack(each, axis=1) for each in zip(*columns, strict=True)))
    if not models[1:]:
        noise = _with_winners_curse(noise, selection, count, owner)
    rarer = -highest(owner, -np.where(count > 0, rows, np.nan), size)
    by_cluster = clusters.table(totals) if clusters else None
    return Analysis(noise, [model.estimate for model in models], rarer, by_cluster)


def _as_alike_as_seen(
    change: Array, seen: Array, gap: Array, count: Array, first: Influence, weight: Array | float
) -> Array:
    """Two models' scores are taken to differ on an unseen row no more than on any real one.

    Were they to disagree in full, no gap between a model and its next version would be found.
    `seen` is the largest influence in each class. It is measured from the mean `gap`, and the
    unseen row may differ the other way round.
    """
    unseen = first.unseen.weight.max(axis=1)
    heaviest = highest(first.class_of_unit, weight, len(count)) if first.sample.is_sampled else 1.0  # type: ignore[arg-type]
    one_row = heaviest / count
    # Real rows tell nothing of a stratum that is heavier than any in which this class was seen.
    unexplained = np.maximum(
        1 - heaviest / unseen,
        heaviest / floats(first.sample.segments, "count")[first.unseen.segment[:, 0]],
    )
    return np.fmin(change, np.maximum(seen + 2 * abs(gap) * one_row, change * unexplained))


def _with_winners_curse(noise: Noise, selection: Selection, count: Array, owner: Array) -> Noise:
    """The largest of several close shares is too high, by what the luckiest of them gains."""
    bias = noise.bias.copy()
    shares = count / np.bincount(owner, count)[owner]
    for entry, name in enumerate(selection.entries):
        if (metric := selection.named(name)) and metric.is_largest_share:
            error = np.sqrt(noise.variance[:, entry] * noise.design_effect[:, entry])
            is_close = (noise.estimate[owner, entry] - shares < 5 * error[owner]) & (count > 0)
            close = np.bincount(owner, is_close, len(error))
            # Two-sided bounds allow for two of them already.
            bias[:, entry] += error * np.sqrt(2 * np.log(close / 2).clip(0))
    return noise._replace(bias=bias)

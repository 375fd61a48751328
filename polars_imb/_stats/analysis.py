"""From the influences of a sample's rows, seen and unseen, to the Noise of each entry."""

from operator import methodcaller
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_imb._call.selection import Selection
from polars_imb._counts.packed_sort import Array
from polars_imb._formulas.metric import SCORE_KINDS
from polars_imb._polars import STREAMING_ROWS
from polars_imb._stats.arrays import ends, highest, lowest, on_all_cores
from polars_imb._stats.clusters import Clusters
from polars_imb._stats.influence import Influence
from polars_imb._stats.noise import Noise
from polars_imb._stats.sample import Sample, floats, squares


class Analysis(NamedTuple):
    noise: Noise
    #: Each model's own estimates. For two, the noise is that of their difference.
    estimates: list[Array]
    #: The effective number of rows in each segment's rarer class.
    rarer_class: Array
    #: `segment`, `cluster`, and each entry's sum of influences under its number.
    by_cluster: pl.DataFrame | None


class _TrueClasses:
    """The true classes of all segments, and sums over the units in each."""

    def __init__(self, influence: Influence) -> None:
        sample, units = influence.sample, influence.sample.units
        self.of_unit, self.segment = influence.class_of_unit, influence.unseen.segment[:, 0]
        self._segments = sample.height
        is_one_row_each = sample.units_are == "rows" and not sample.call.model.weight
        #: Each unit's sum of squared weights, and what one of its rows weighs. None stands for 1.
        self._squares = None if is_one_row_each else squares(units)
        self._weight = (
            squares(units) / floats(units, "count") if sample.has_sampling_weights else None
        )
        self.count, squared = influence.class_sizes()
        #: The effective number of rows, by Kish's formula, and the weight of the heaviest.
        self.rows, self.heaviest = self.count, np.ones(len(self.count))
        if self._weight is not None:
            self.rows = self.count / squared * self.count
            self.heaviest = highest(self.of_unit, self._weight, len(self.count))

    def _sum(self, values: Array) -> Array:
        return np.bincount(self.of_unit, values, len(self.segment))

    def per_segment(self, values: Array) -> Array:
        return np.bincount(self.segment, values, self._segments)

    def highest_per_segment(self, values: Array) -> Array:
        return highest(self.segment, values, self._segments)

    def influences(self, slopes: Array) -> Array:
        """That of one row of each unit."""
        return slopes if self._weight is None else slopes * self._weight

    def moments(self, slopes: Array) -> tuple[Array, Array, Array]:
        """Each class's variance; then each segment's two sums of influences, as in `Noise`."""
        terms = slopes * slopes if self._squares is None else slopes * slopes * self._squares
        of_class = self._sum(terms)
        # Bessel's correction: a small class's rows lie closer to their own mean than to the truth.
        bessel = np.nan_to_num(self.rows / np.maximum(self.rows - 1, self.rows / 2))
        variance = self.per_segment(of_class * bessel)
        scale = np.sqrt(variance.max(initial=0, where=variance > 0)) or 1  # keeps cubes in range
        terms /= scale
        terms *= self.influences(slopes)
        cubes = self.per_segment(self._sum(terms)) if self._segments > 1 else terms.sum()
        return of_class, variance, np.nan_to_num(cubes / variance) * scale


def analyse(sample: Sample, selection: Selection) -> Analysis:
    # Threads pay only on many rows.
    each = on_all_cores if sample.units.height >= STREAMING_ROWS else map
    first, *second = models = list(each(lambda n: Influence(sample, n, selection), sample.models))
    classes = _TrueClasses(first)
    estimate, bias, (least, most) = first.estimate, first.bias(), first.unseen_changes()
    for other in second:  # on an unseen row, the two models may each do as they like
        others_least, others_most = other.unseen_changes()
        least, most = least - others_most, most - others_least
        estimate, bias = estimate - other.estimate, bias - other.bias()
    clusters = None
    if sample.call.model.cluster:
        clusters = Clusters(sample.units, classes.of_unit, classes.segment, sample.height)
    columns = []
    for entry, name in enumerate(selection.entries):
        slopes, *of_second = each(methodcaller("slopes", entry), models)
        kinds = selection.only([name]).kinds
        unseen = -least[:, entry], most[:, entry]
        if of_second:
            slopes -= of_second[0]
            if kinds <= set(SCORE_KINDS):
                unseen = _as_alike_as_seen(unseen, slopes, estimate[:, entry], classes, first)
        of_class, variance, third = classes.moments(slopes)
        down, up = (np.nan_to_num(classes.highest_per_segment(each)).clip(0) for each in unseen)
        of_clusters = np.ones_like(up), np.full_like(up, np.inf)
        if clusters:
            error_rows = None
            if kinds.isdisjoint(SCORE_KINDS):
                error_rows = variance / np.maximum(down, up) ** 2
            of_clusters = clusters.design_effect(slopes, of_class, error_rows)
        columns.append((variance, third, down, up, *of_clusters))
    noise = Noise(estimate, bias, *(np.stack(each, axis=1) for each in zip(*columns, strict=True)))
    return Analysis(
        noise if second else _with_winners_curse(noise, selection, classes),
        [model.estimate for model in models],
        lowest(classes.segment, np.where(classes.count > 0, classes.rows, np.nan), sample.height),
        clusters.totals if clusters else None,
    )


def _as_alike_as_seen(
    unseen: tuple[Array, Array], slopes: Array, gap: Array, classes: _TrueClasses, first: Influence
) -> tuple[Array, Array]:
    """Two models' scores are taken to differ on an unseen row no more than on any real one.

    Were they to disagree in full, no gap between a model and its next version would be found.
    The unseen row may differ either way round. It adds only the variance by which it goes beyond
    the real rows on that side, as theirs is counted already.
    """
    least, most = ends(classes.of_unit, classes.influences(slopes), len(classes.count))
    seen = (-least).clip(0), most.clip(0)
    # Influences are measured from the mean difference, so a row may differ by the sum of the two.
    largest = np.maximum(*seen) + abs(gap[classes.segment]) * classes.heaviest / classes.count
    # Real rows tell nothing of a stratum that is heavier than any in which their class was seen.
    # And even equal models may differ on one pair of rows.
    unexplained = np.maximum(
        1 - classes.heaviest / first.unseen.weight.max(axis=1),
        classes.heaviest / classes.per_segment(classes.count)[classes.segment],
    )
    down, up = (
        np.fmin(full, np.maximum(np.sqrt(largest**2 - own**2), full * unexplained))
        for full, own in zip(unseen, seen, strict=True)
    )
    return down, up


def _with_winners_curse(noise: Noise, selection: Selection, classes: _TrueClasses) -> Noise:
    """The largest of several close shares is too high, by what the luckiest of them gains."""
    bias, count, owner = noise.bias.copy(), classes.count, classes.segment
    shares = count / classes.per_segment(count)[owner]
    for entry, name in enumerate(selection.entries):
        if (metric := selection.named(name)) and metric.is_largest_share:
            error = np.sqrt(noise.variance[:, entry] * noise.design_effect[:, entry])
            is_close = (noise.estimate[owner, entry] - shares < 5 * error[owner]) & (count > 0)
            close = classes.per_segment(is_close)
            # Two-sided bounds allow for two of them already.
            bias[:, entry] += error * np.sqrt(2 * np.log(close / 2).clip(0))
    return noise._replace(bias=bias)

"""Metrics of scores, with those of their flags: count once for all, then derive each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

import polars as pl

from polars_imb._counts.by_batches import Request, curves_in_batches
from polars_imb._counts.classes import binary_counts
from polars_imb._counts.curve import Curve
from polars_imb._counts.sums import row_sums
from polars_imb._counts.tally import Recipe, Tally, height_of, tally_each
from polars_imb._formulas.metric import Metric
from polars_imb._formulas.selection import Selection, over_columns, sums_read
from polars_imb._inputs.columns import Frame
from polars_imb._inputs.models import Models, Reading
from polars_imb._inputs.query import Keys, Query, in_order, join_segments, per_segment
from polars_imb._inputs.task import SCORE_KINDS
from polars_imb._measures.deferred import Result, each_model
from polars_imb._measures.labels import with_ignored
from polars_imb._measures.probabilities import (
    bins_of,
    grid_for,
    in_bins_between,
    in_bins_of_equal_count,
    with_classes_apart,
)
from polars_imb._polars import collect


@dataclass(frozen=True, eq=False)
class ScoreCounts:
    """All that was counted of one model's scores."""

    tally: Tally
    #: The curve for each grouping's keys, if a metric reads one.
    curves: Mapping[tuple[str, ...], Curve] = field(default_factory=dict)
    #: The rows, if a metric needs them all in memory.
    held: Reading | None = None

    @property
    def height(self) -> int:
        return sum(curve.height or 0 for curve in self.curves.values()) + (
            self.tally.source.height or 0
        )

    def measure(self, metrics: Mapping[str, Metric], keys: Keys) -> pl.LazyFrame:
        """The keys and a column for each metric, in one row for each segment."""
        tally = self.tally.roll_up(keys)
        of_labels = (
            over_columns(m, name) for name, m in metrics.items() if m.kind not in SCORE_KINDS
        )
        parts = [binary_counts(tally).with_columns(of_labels)]
        if of_curve := {name: m for name, m in metrics.items() if m.kind == "curve"}:
            parts.append(self.curves[tuple(keys)].measure(of_curve))
        of_sums = {name: m for name, m in metrics.items() if m.kind == "probability"}
        for bins in dict.fromkeys(map(bins_of, of_sums.values())):
            alike = {name: m for name, m in of_sums.items() if bins_of(m) == bins}
            values = (over_columns(metric, name) for name, metric in alike.items())
            parts.append(per_segment(self._bins(tally, bins, alike.values()).cells, keys, *values))
        return reduce(partial(join_segments, keys=keys), parts)

    def _bins(
        self, tally: Tally, bins: int | tuple[float, ...] | None, metrics: Collection[Metric]
    ) -> Tally:
        if bins is None:
            return with_classes_apart(tally)
        if isinstance(bins, int):
            assert self.held is not None
            binned = in_bins_of_equal_count(self.held, tally.keys, bins, sums_read(metrics))
        else:
            binned = in_bins_between(tally, bins)
        return with_classes_apart(binned).roll_up(tally.keys, ["bin"])


def recipe_for(
    metrics: Collection[Metric], reading: Reading, *, keeps_ignored: bool = False
) -> Recipe:
    """The tally that some metrics read."""
    sums = row_sums(reading.rows, sums_read(metrics))
    return Recipe(reading, sums, grid=grid_for(reading, metrics), keeps_ignored=keeps_ignored)


def count_scores(
    reading: Reading, metrics: Collection[Metric], groupings: Sequence[Keys], *, hold: bool = False
) -> list[ScoreCounts]:
    """Count all models in the same batches, at once."""
    hold = hold or any(isinstance(bins_of(metric), int) for metric in metrics)
    if hold:
        reading.source.require_local("this metric needs every score", "compute it on one machine")
        reading = reading.holding(collect(reading.source.plan, reading.source.height))
    of_curve = [metric for metric in metrics if metric.kind == "curve"]
    groupings = groupings if of_curve else []
    request = Request(groupings, is_symmetric=all(metric.is_symmetric for metric in of_curve))
    recipe = partial(recipe_for, list(metrics), keeps_ignored=reading.rows.task.ignore_nulls)
    found = curves_in_batches(reading, recipe, request)
    return [
        ScoreCounts(
            tally,
            dict(zip(map(tuple, groupings), curves, strict=True)),
            reading.only(i) if hold else None,
        )
        for i, (tally, curves) in enumerate(found)
    ]


def judge_scores(query: Query[Frame], models: Models, selection: Selection) -> Frame:
    """The selected metrics, in one row for each segment and model."""
    selection.require_rowwise()
    metrics = selection.metrics

    def by_segment(counted: ScoreCounts, keys: Keys) -> pl.LazyFrame:
        values = selection.derive(counted.measure(metrics, keys), keys)
        return in_order(with_ignored(values, counted.tally.roll_up(keys)), keys)

    def tabulate(counted: ScoreCounts) -> Result:
        return Result(query.each_grouping(partial(by_segment, counted)), counted.height)

    def in_batches(reading: Reading) -> list[Result]:
        return list(map(tabulate, count_scores(reading, metrics.values(), query.groupings)))

    task = models.rows[0].task
    if task.scored or any(
        m.kind == "curve" or isinstance(bins_of(m), int) for m in metrics.values()
    ):
        return each_model(query, models, in_batches, reads_at_once=True)
    tallies = tally_each(
        models, partial(recipe_for, metrics.values(), keeps_ignored=task.ignore_nulls)
    )
    tables = [tabulate(ScoreCounts(tally)).plan for tally in tallies]
    return query.finish(query.stack(models.names, tables), height_of(tallies))

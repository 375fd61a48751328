"""The counts at each threshold, which `sweep` shows and `best_threshold` searches."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import polars as pl

from polars_imb._counts.bins import Grid, to_thresholds
from polars_imb._counts.by_batches import Request, curves_in_batches
from polars_imb._counts.by_sorting import checked_rows, sorted_curve
from polars_imb._counts.curve import Curve, curve_on_grid
from polars_imb._counts.sums import row_sums
from polars_imb._counts.tally import Recipe, Tally, height_of, tally_each
from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import Metrics, Selection, amount_metrics, sums_read
from polars_imb._inputs.columns import Column, Columns, Label
from polars_imb._inputs.models import Models, Reading
from polars_imb._inputs.query import Keys, Query
from polars_imb._inputs.task import BINARY_KINDS, Task

FIXED = ("threshold", "tp", "fp", "fn", "tn")
DEFAULT_METRICS = ("precision", "recall", "specificity", "f1")

#: One model's counts for some keys: `FIXED` and any other sums, with each segment going down.
CountsAt: TypeAlias = Callable[[Keys], pl.LazyFrame]


def select_metrics(
    query: Query[Any],
    metrics: Metrics | None,
    options: Options,
    weight: Column | None,
    amount: Column | None,
) -> Selection:
    query.reserve(FIXED)
    given = {"threshold": pl.Float64()}
    selection = Selection.of(
        query, options, BINARY_KINDS, given=given, weight=weight, amount=amount
    )
    default = [*DEFAULT_METRICS, *amount_metrics(amount)]
    return selection.with_metrics(default if metrics is None else metrics, fixed=FIXED)


def score_models(
    query: Query[Any],
    y_true: Column,
    y_score: Columns,
    positive: Label | None,
    labels: Iterable[Label] | None,
    ignore_nulls: bool,
    weight: Column | None,
    amount: Column | None,
) -> Models:
    task = Task.of(
        positive=positive, labels=labels, ignore_nulls=ignore_nulls, shows_thresholds=True
    )
    return Models.of(
        query, task, "y_score", {"y_score": y_score}, y_true=y_true, weight=weight, amount=amount
    )


def counts_at(
    models: Models, selection: Selection, thresholds: Iterable[float] | None
) -> tuple[list[CountsAt], int | None]:
    """At the given thresholds, or else at every score; and about how many rows that is."""
    sums = sums_read(selection.metrics.values())
    if thresholds is None:
        reading = checked_rows(models.read_together())
        each = reading.each()
        return [partial(_at_every_score, alone, sums) for alone in each], reading.source.height
    given = to_thresholds(thresholds)

    def recipe(reading: Reading) -> Recipe:
        return Recipe(
            reading, row_sums(reading.rows, sums), grid=Grid.of(reading.rows.score, given)
        )

    tallies = tally_each(models, recipe)
    return [partial(_on_grid, tally, given) for tally in tallies], height_of(tallies)


def counts_at_positives(
    reading: Reading, selection: Selection, groupings: Sequence[Keys]
) -> tuple[list[CountsAt], int | None]:
    """At `inf`, the highest score and the positives' scores. It reads the rows at once."""
    request = Request(groupings, sums_read(selection.metrics.values()), has_top=True)
    found = [curves for _, curves in curves_in_batches(reading, Recipe, request)]
    height = sum(curve.height or 0 for curves in found for curve in curves)
    return [partial(_at_known_points, curves) for curves in found], height


def _at_every_score(reading: Reading, sums: Sequence[str], keys: Keys) -> pl.LazyFrame:
    return sorted_curve(reading, keys, sums).counts()


def _on_grid(tally: Tally, thresholds: Sequence[float], keys: Keys) -> pl.LazyFrame:
    grid = Grid.of(tally.rows.score, thresholds)
    counts = curve_on_grid(tally.roll_up(keys), grid).counts()
    return counts.filter(pl.col("threshold").is_in(grid.given.implode()))


def _at_known_points(curves: Sequence[Curve], keys: Keys) -> pl.LazyFrame:
    [curve] = (curve for curve in curves if list(curve.keys) == list(keys))
    return curve.counts().drop_nulls("threshold")

"""Whether the probabilities come true, bin by bin."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from polars_imb._counts.bins import Grid
from polars_imb._counts.by_batches import tally_in_batches
from polars_imb._counts.classes import binary_counts
from polars_imb._counts.sums import row_sums
from polars_imb._counts.tally import Recipe, Tally, height_of, tally_each
from polars_imb._formulas.metric import METRICS
from polars_imb._formulas.parameters import Bins, Options, checked_bins
from polars_imb._formulas.selection import over_columns, sums_read
from polars_imb._inputs.columns import Column, Columns, Frame, Label
from polars_imb._inputs.models import Models, Reading
from polars_imb._inputs.query import Keys, Query, in_order, join_segments, per_segment, within
from polars_imb._inputs.task import Task
from polars_imb._inputs.weights import WeightKind, check_weight_kind
from polars_imb._measures.deferred import Result, each_model
from polars_imb._measures.probabilities import START, in_bins_between, in_bins_of_equal_count

#: A bin's share of positives is its prevalence, which has bounds as every proportion does.
_FROM_COUNTS = {
    "positives": "positives",
    "observed": "prevalence",
    "lower": "prevalence_lower",
    "upper": "prevalence_upper",
}
_COLUMNS = ("start", "end", "count", "positives", "predicted", "observed", "lower", "upper")


def calibration(
    frame: Frame,
    y_true: Column,
    y_score: Columns | Mapping[Label, Column],
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    overall: bool = False,
    weight: Column | None = None,
    weight_kind: WeightKind | None = None,
    ignore_nulls: bool = False,
    bins: Bins = None,
    level: float = 0.95,
    labels: Iterable[Label] | None = None,
) -> Frame:
    """Set the mean probability in each bin against the share of its rows that are positive.

    A bin holds the scores from `start` to below `end`, and the last holds its `end` too.

    Parameters
    ----------
    frame, y_true, y_score, positive, group_by, overall, weight, ignore_nulls, labels
        As in `ranking`. The scores must be probabilities, from 0 to 1.
    weight_kind
        Needed with `weight`, for the bounds: "frequency" or "sampling", as in `intervals`.
    bins
        The edges, rising from 0 to 1, which streams. Or a number of bins of equal count in each
        segment, which never splits a tie and holds the scores in memory. The default edges suit
        rare positives: 0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, then each tenth.
    level
        How often the bounds should hold a bin's true share.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `start`, `end`, `count`, `positives`, `predicted` (the mean score), `observed`
        (the share of positives), and its `lower` and `upper` bounds. An empty bin stays,
        with nulls.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 0, 0, 1, 1, 0], "p": [0.1, 0.1, 0.2, 0.2, 0.9, 0.5]})
    >>> df.imb.calibration("y", "p", bins=[0, 0.5, 1]).drop("lower", "upper")
    shape: (2, 6)
    ┌───────┬─────┬───────┬───────────┬───────────┬──────────┐
    │ start ┆ end ┆ count ┆ positives ┆ predicted ┆ observed │
    │ ---   ┆ --- ┆ ---   ┆ ---       ┆ ---       ┆ ---      │
    │ f64   ┆ f64 ┆ i64   ┆ i64       ┆ f64       ┆ f64      │
    ╞═══════╪═════╪═══════╪═══════════╪═══════════╪══════════╡
    │ 0.0   ┆ 0.5 ┆ 4     ┆ 1         ┆ 0.15      ┆ 0.25     │
    │ 0.5   ┆ 1.0 ┆ 2     ┆ 1         ┆ 0.7       ┆ 0.5      │
    └───────┴─────┴───────┴───────────┴───────────┴──────────┘
    """
    query, edges = Query.of(frame, group_by, overall), checked_bins(bins)
    check_weight_kind(weight, weight_kind, is_needed=True)
    options: Options = Options(level=level, weight_kind=weight_kind)
    sums = ["score", *sums_read(METRICS[name].given(options) for name in _FROM_COUNTS.values())]
    task = Task.of(["probability"], positive=positive, labels=labels, ignore_nulls=ignore_nulls)
    models = Models.of_scores(query, task, y_score, y_true=y_true, weight=weight)
    if isinstance(edges, int):

        def of_equal_count(reading: Reading) -> list[Result]:
            tables = (
                partial(_of_equal_count, one, edges, sums, options) for one in reading.held().each()
            )
            return [Result(query.each_grouping(table), 0) for table in tables]

        return each_model(query, models, of_equal_count)

    def recipe(reading: Reading) -> Recipe:
        rows = reading.rows
        return Recipe(reading, row_sums(rows, sums), grid=Grid.of_edges(rows.score, edges))

    def tabulate(tally: Tally) -> Result:
        return Result(
            query.each_grouping(partial(_between, tally, edges, options)), tally.source.height
        )

    if isinstance(y_score, Mapping):
        return each_model(query, models, lambda r: list(map(tabulate, tally_in_batches(r, recipe))))
    tallies = tally_each(models, recipe)
    tables = [tabulate(tally).plan for tally in tallies]
    return query.finish(query.stack(models.names, tables), height_of(tallies))


def _between(tally: Tally, edges: tuple[float, ...], options: Options, keys: Keys) -> pl.LazyFrame:
    table = _every_bin(in_bins_between(tally.roll_up(keys), edges), len(edges) - 1, options)
    edge = pl.lit(pl.Series(edges))
    ends = {"start": edge.gather("bin"), "end": edge.gather(pl.col("bin") + 1)}
    return table.with_columns(**ends).select(*keys, *_COLUMNS)


def _of_equal_count(
    reading: Reading, bins: int, sums: list[str], options: Options, keys: Keys
) -> pl.LazyFrame:
    table = _every_bin(in_bins_of_equal_count(reading, keys, bins, sums), bins, options)
    # A tie that spans several bins leaves all but the last of them empty, ending where they start.
    start = (
        pl.when(pl.col("bin") == 0)
        .then(0.0)
        .otherwise(pl.col(START).backward_fill().fill_null(1.0))
    )
    table = table.with_columns(start=within(start, keys))
    end = within(pl.col("start").shift(-1, fill_value=1.0), keys)
    return table.with_columns(end=end).select(*keys, *_COLUMNS)


def _every_bin(tally: Tally, bins: int, options: Options) -> pl.LazyFrame:
    """The keys, `bin` and the values of every bin, from a tally with a column `bin`."""
    keys, place = tally.keys, [*tally.keys, "bin"]
    facts = [pl.col(START).min()] if START in tally.sums else []
    predicted = METRICS["mean_score"].value(pl.col)
    sums = per_segment(tally.cells, place, pl.col("count").sum(), *facts, predicted=predicted)
    values = (
        over_columns(METRICS[metric].given(options), name) for name, metric in _FROM_COUNTS.items()
    )
    shares = binary_counts(replace(tally, keys=place)).select(*place, *values)
    every = pl.LazyFrame({"bin": range(bins)})
    if keys:
        segments = in_order(tally.cells.select(keys).unique(), keys)
        every = segments.join(every, how="cross", maintain_order="left_right")
    table = join_segments(join_segments(every, sums, place), shares, place)
    return table.with_columns(pl.col("count", "positives").fill_null(0))

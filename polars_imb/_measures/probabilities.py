"""The sums over bins of probabilities, which their metrics and `calibration` read."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from polars_imb._counts.bins import Grid, bin_between, bin_of_equal_count, edges_of_equal_count
from polars_imb._counts.sums import row_sums
from polars_imb._counts.tally import Recipe, Tally
from polars_imb._formulas.metric import Metric
from polars_imb._inputs.faults import among
from polars_imb._inputs.models import Reading
from polars_imb._inputs.query import Keys, within
from polars_imb._polars import bin_index, collect

#: The lowest score of a bin of equal count.
START = "lowest:start"


def bins_of(metric: Metric) -> int | tuple[float, ...] | None:
    bins: int | tuple[float, ...] | None = metric.parameters.get("bins")
    return bins


def grid_for(reading: Reading, metrics: Iterable[Metric]) -> Grid | None:
    """One grid with the edges of all the metrics that have any."""
    edges = {e for m in metrics if isinstance(bins := bins_of(m), tuple) for e in bins}
    return Grid.of_edges(reading.rows.score, edges) if edges else None


def in_bins_between(tally: Tally, edges: Sequence[float]) -> Tally:
    """A tally on a grid that has these edges, with a dimension `bin` for its scores."""
    return tally.with_cells(tally.cells.with_columns(bin=bin_between(tally.rows.score, edges)))


def in_bins_of_equal_count(reading: Reading, keys: Keys, bins: int, sums: Sequence[str]) -> Tally:
    """A tally with a dimension `bin`, and the fact `START`. It holds the scores in memory."""
    rows, source = reading.rows, reading.source
    source.require_local("bins of equal count need every score", "give their edges")
    start = pl.when(among(pl.lit(True), rows.counted)).then(rows.score.values.cast(pl.Float64))
    place = within(bin_of_equal_count(rows, bins), keys)
    if not keys and source.height is not None:  # edges that are known are searched far faster
        edges = collect(
            source.plan.select(edges_of_equal_count(rows, bins, in_groups=False)), 0
        ).to_series()
        reached = pl.concat(
            [pl.Series([0]), edges.rle().struct.field("len").cum_sum().cast(pl.Int64)]
        )
        place = pl.lit(reached).gather(
            bin_index(rows.score.values.cast(pl.Float64), edges.unique(maintain_order=True))
        )
    sums_of_rows = {**row_sums(rows, sums), START: start}
    return Recipe(replace(reading, keys=keys), sums_of_rows, {"bin": place}).tally()


def with_classes_apart(tally: Tally) -> Tally:
    """Add the sums `positives` and `negatives`, which outlast a roll-up over the truth."""
    count, is_positive = pl.col("count"), tally.rows.is_positive
    cells = tally.cells.with_columns(positives=count * is_positive, negatives=count * ~is_positive)
    return replace(tally.with_cells(cells), sums=[*tally.sums, "positives", "negatives"])

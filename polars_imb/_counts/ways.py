"""What to count for a call, and in which way. The data and the request choose, never an option."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.model import Model
from polars_imb._call.segments import OVERALL, within
from polars_imb._counts import few_rows
from polars_imb._counts.bins import Grid, bin_of_equal_count, edges_of_equal_count, to_thresholds
from polars_imb._counts.by_batches import CURVE_END, CURVE_START, with_curve
from polars_imb._counts.by_sorting import count_sorted
from polars_imb._counts.counts import Counts
from polars_imb._counts.curve import (
    extremes,
    in_key_order,
    points_on_grid,
    running,
    with_remainders,
    with_terms,
)
from polars_imb._counts.tally import Tally
from polars_imb._formulas.metric import Metric, sums_of, terms_of
from polars_imb._formulas.sums import COUNT, Sum, Term
from polars_imb._polars import STREAMING_ROWS, bin_index, collect


def is_native(call: Call) -> bool:
    """Whether the call's metrics can be counted with no Python that sees the rows."""
    metrics = call.selection.metrics.values()
    return not any(m.kind == "curve" or _holds_rows(m) for m in metrics)


def _holds_rows(metric: Metric) -> bool:
    return isinstance(metric.bins, int)


def count(call: Call, metrics: Iterable[Metric] | None = None) -> Counts:
    """All that some metrics read, by default those of the call."""
    metrics = list(call.selection.metrics.values() if metrics is None else metrics)
    if any(map(_holds_rows, metrics)):
        call.source.require_local("this metric needs every score", "compute it on one machine")
        call = call.on(call.source.held())
    if counts := few_rows.count_few(call, metrics):
        return counts
    edges = {edge for m in metrics if isinstance(m.bins, tuple) for edge in m.bins}
    tally = Tally(call, sums_of(terms_of(metrics)), grid=Grid.of_edges(edges) if edges else None)
    if of_curve := [metric for metric in metrics if metric.kind == "curve"]:
        # Among few rows, finding the rarer class costs more than holding the other.
        is_large = call.source.height is None or call.source.height >= STREAMING_ROWS
        return with_curve(tally, is_symmetric=is_large and all(m.is_symmetric for m in of_curve))
    return tally.counts()


def tally_on_grid(call: Call, terms: Sequence[Term], thresholds: Iterable[float]) -> Tally:
    grid = Grid(to_thresholds(thresholds), of_probabilities="probability" in call.task.kinds)
    return Tally(call, [*running(terms), *extremes(terms)], grid=grid)


def on_grid(counts: Counts, tally: Tally, terms: Sequence[Term]) -> Counts:
    """The same counts, with a point and its terms at each of the tally's thresholds."""
    assert tally.grid is not None
    points = points_on_grid(counts, tally.grid, running(terms))
    return replace(counts, points=with_terms(points, counts, terms))


def count_at_thresholds(
    call: Call, terms: Sequence[Term], thresholds: Iterable[float] | None
) -> Counts:
    """Points with some terms: at the given thresholds, or else at every score."""
    if thresholds is not None:
        tally = tally_on_grid(call, terms, thresholds)
        return on_grid(tally.counts(), tally, terms)
    counts = count_sorted(call, terms)
    return replace(counts, points=with_terms(in_key_order(counts.curve, call), counts, terms))


def count_at_positives(call: Call, terms: Sequence[Term]) -> Counts:
    """Points with some terms: at `inf`, the positives' scores, and the highest and the lowest."""
    sums = running(terms)
    counts = with_curve(Tally(call, [CURVE_START, CURVE_END, *extremes(terms)]), sums)
    points = with_remainders(counts.curve.drop_nulls("threshold"), call.keys, sums)
    if call.segment_keys and len(call.models) > 1:  # one may have no rows where the others have
        is_overall = pl.col(OVERALL) if call.overall else False
        points = points.filter((COUNT.term("all").from_quadrants > 0) | is_overall)
    return replace(counts, points=with_terms(points, counts, terms))


def count_in_equal_bins(call: Call, bins: int, sums: Sequence[Sum]) -> Counts:
    """Cells with a dimension `bin`, where each segment's bins hold equally many rows."""
    call.source.require_local("bins of equal count need every score", "give their edges")
    call = call.on(call.source.held())
    # All rows together have other edges than any segment, so their cells cannot be added up.
    cells = call.with_overall(lambda part: _in_equal_bins(part, bins, sums).cells)
    if call.overall and call.names is None:  # they have a result even if there are none
        nothing = pl.LazyFrame({"count": [0]}).with_columns(**call.overall_keys)
        cells = pl.concat([cells, nothing], how="diagonal_relaxed")
    return Counts(call, cells, sums, 0)


def _in_equal_bins(call: Call, bins: int, sums: Sequence[Sum]) -> Counts:
    def place(model: Model) -> dict[str, pl.Expr]:
        if call.segment_keys or edges is None:
            return {"bin": within(bin_of_equal_count(model, bins), call.segment_keys)}
        own = edges[str(model.score.column)].explode()
        reached = pl.Series([0]).append(own.rle().struct.field("len").cum_sum().cast(pl.Int64))
        index = bin_index(model.score.values.cast(pl.Float64), own.unique(maintain_order=True))
        return {"bin": pl.lit(reached).gather(index)}

    edges = None
    if not call.segment_keys and call.source.height is not None:
        # Edges that are known are searched far faster.
        each = (
            edges_of_equal_count(m, bins, in_groups=False).implode().alias(str(m.score.column))
            for m in call.models
        )
        edges = collect(call.source.plan.select(each), 0)
    return Tally(call, sums, dimensions=place).counts()

"""The selected metrics, in one row for each segment."""

from collections.abc import Mapping

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.segments import Keys, in_order, join_segments, per_segment
from polars_imb._counts.classes import class_table, term_sums
from polars_imb._counts.counts import Counts
from polars_imb._counts.curve import with_previous
from polars_imb._counts.ways import count_in_equal_bins
from polars_imb._evaluation.averages import Averager, averaged, with_class_values
from polars_imb._formulas.metric import Metric, curve_metrics, sums_of, terms_of

_IGNORED = pl.col("ignored").sum()


def evaluate(counts: Counts) -> pl.LazyFrame:
    call, selection = counts.call, counts.call.selection
    selection.require_rowwise()
    if call.is_one_class:
        table = one_class(counts, selection.metrics)
        last = ["ignored"] * call.shows_ignored
        return in_order(selection.per_row(table, call.keys, last=last), call.keys)
    classes = with_class_values(all_classes(counts), selection)
    table = averaged(classes, averager_of(call), selection, call.keys)
    if call.shows_ignored:
        table = join_segments(table, per_segment(counts.cells, call.keys, _IGNORED), call.keys)
    return in_order(table, call.keys)


def one_class(counts: Counts, metrics: Mapping[str, Metric]) -> pl.LazyFrame:
    """What `Selection.per_row` reads: terms, and the metrics that aggregate a curve or bins."""
    keys = counts.call.keys
    if (table := counts.quadrants) is None:
        terms = terms_of(metric for metric in metrics.values() if not metric.bins)
        table = term_sums(counts.cells, keys, terms, *[_IGNORED] * counts.call.shows_ignored)
    if of_curve := curve_metrics(metrics):
        table = _beside(table, over_curve(counts.curve, keys, of_curve), keys)
    for bins in dict.fromkeys(metric.bins for metric in metrics.values() if metric.bins):
        alike = {name: metric for name, metric in metrics.items() if metric.bins == bins}
        terms = terms_of(alike.values())
        if isinstance(bins, int):
            cells = count_in_equal_bins(counts.call, bins, sums_of(terms)).cells
        else:
            cells = in_bins_between(counts.cells, bins)
        values = (metric.expr.alias(name) for name, metric in alike.items())
        table = _beside(
            table, per_segment(term_sums(cells, [*keys, "bin"], terms), keys, *values), keys
        )
    return table


def _beside(left: pl.LazyFrame, right: pl.LazyFrame, keys: Keys) -> pl.LazyFrame:
    if keys:
        return join_segments(left, right, keys)
    return pl.concat([left, right], how="horizontal", parallel=False)


def over_curve(points: pl.LazyFrame, keys: Keys, metrics: Mapping[str, Metric]) -> pl.LazyFrame:
    values = (metric.expr.alias(name) for name, metric in metrics.items())
    return per_segment(with_previous(points, keys), keys, *values)


def in_bins_between(cells: pl.LazyFrame, edges: tuple[float, ...]) -> pl.LazyFrame:
    """Add `bin` to cells on a grid that has these edges."""
    inner = pl.lit(pl.Series(edges[1:-1], dtype=pl.Float64))
    return cells.with_columns(bin=inner.search_sorted(pl.col("y_score"), "right").cast(pl.Int64))


def all_classes(counts: Counts) -> pl.LazyFrame:
    """A row for each class of each segment, with the terms that the call's metrics read."""
    if counts.quadrants is not None:
        return counts.quadrants
    call, terms = counts.call, counts.call.selection.terms
    is_float = call.model.has_float_counts
    classes = class_table(counts.cells, call.keys, call.labelling, terms, has_float_counts=is_float)
    if not call.task.ordered:
        return classes
    return classes.with_columns(rank=call.by_label(lambda labelling, label: labelling.rank(label)))


def averager_of(call: Call) -> Averager:
    weight = call.model.weight
    has_null_class = call.shows_ignored or call.overall or call.names is not None
    return Averager(call.labelling, weight is not None and not weight.is_float, has_null_class)

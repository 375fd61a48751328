"""Metrics of predicted labels, from a Tally."""

import polars as pl

from polars_imb._counts.classes import binary_counts, class_table
from polars_imb._counts.tally import Tally
from polars_imb._formulas.selection import Selection
from polars_imb._inputs.query import join_segments, per_segment
from polars_imb._measures.averages import averaged, with_class_values


def measure_labels(tally: Tally, selection: Selection) -> pl.LazyFrame:
    """The keys and the selected metrics, in one row for each segment."""
    selection.require_rowwise()
    if tally.rows.is_binary:
        return selection.per_row(binary_counts(tally), tally.keys)
    classes = with_class_values(class_table(tally), selection)
    return averaged(classes, tally.rows, selection, tally.keys)


def with_ignored(result: pl.LazyFrame, tally: Tally) -> pl.LazyFrame:
    """End each row with its segment's `ignored`, if the tally kept that."""
    if "ignored" not in tally.sums:
        return result
    ignored = per_segment(tally.cells, tally.keys, pl.col("ignored").sum())
    return join_segments(result, ignored, tally.keys)

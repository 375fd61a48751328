"""Keys, which tell the segments of a table apart, and working on each segment by itself."""

from collections.abc import Sequence

import polars as pl

#: No keys make one segment of all rows.
type Keys = Sequence[str]

# Until a result is finished, its keys have names that no other column can have.
#: Whether a row is that of all the user's segments together.
OVERALL = "overall:"
#: The number of a model, or of a class that has a score column of its own.
MODEL = "model:"


def key_column(name: str) -> str:
    return f"key:{name}"


def per_segment(
    frame: pl.LazyFrame, keys: Keys, *aggregations: pl.Expr, **named: pl.Expr
) -> pl.LazyFrame:
    """Aggregate by the keys; without keys there is one row, even for an empty frame."""
    if keys:
        return frame.group_by(keys).agg(*aggregations, **named)
    return frame.select_seq(*aggregations, **named)


def join_segments(left: pl.LazyFrame, right: pl.LazyFrame, keys: Keys) -> pl.LazyFrame:
    """Add to each row of `left` the columns of its segment's one row in `right`."""
    if keys:
        return left.join(right, on=keys, how="left", nulls_equal=True, maintain_order="left")
    return left.join(right, how="cross", maintain_order="left")


def within(expr: pl.Expr, keys: Keys) -> pl.Expr:
    return expr.over(keys) if keys else expr


def in_order(table: pl.LazyFrame, keys: Keys, *then: str | pl.Expr) -> pl.LazyFrame:
    by = [*keys, *then]
    if not by:
        return table
    # One segment has few rows, for which waking the other threads takes longer than the sort.
    return table.sort(by, nulls_last=True, maintain_order=True, multithreaded=bool(keys))


def in_every_segment(table: pl.LazyFrame, keys: Keys, rows: pl.DataFrame) -> pl.LazyFrame:
    """The same rows for each segment of a table, in order."""
    if not keys:
        return rows.lazy()
    segments = in_order(table.select(keys).unique(), keys)
    return segments.join(rows.lazy(), how="cross", maintain_order="left_right")

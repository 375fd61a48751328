"""A fast way to tally Boolean or 0/1 labels with no segments: a sum of bits for each cell."""

from collections.abc import Mapping, Sequence
from itertools import product

import polars as pl

from polars_imb._inputs.columns import Input
from polars_imb._polars import STREAMING_ROWS, collect, count_true, struct

MIN_ROWS = STREAMING_ROWS
_FIRST_ROWS = 1000  # are tried first, to spare other labels a wasted pass


def count_bits(
    rows: pl.LazyFrame,
    labels: Sequence[Input],
    sums: Sequence[str],
    evidence: Mapping[str, pl.Expr],
    height: int | None,
    *,
    others_are_faults: bool,
) -> pl.LazyFrame | pl.DataFrame | None:
    """The cells of 0s and 1s; or None if other labels occur, or in a lazy plan might."""
    is_open = others_are_faults if height is None else height >= MIN_ROWS
    if not is_open:
        return None
    bits = {}
    for source in labels:
        values, is_boolean = source.values, source.dtype == pl.Boolean
        bits[f"{source.column}=0"] = ~values if is_boolean else values == 0
        bits[f"{source.column}=1"] = values if is_boolean else values == 1
    cells = []
    for values_of_cell in product((0, 1), repeat=len(labels)):
        pairs = list(zip(labels, values_of_cell, strict=True))
        is_in = pl.all_horizontal(f"{source.column}={value}" for source, value in pairs)
        cell = {str(source.column): pl.lit(value).cast(source.dtype) for source, value in pairs}
        # A DataFrame has too few rows to wrap the fastest sum.
        cell["count"] = count_true(is_in) if height is None else is_in.sum().cast(pl.Int64)
        cells.append(cell | {name: pl.col(name).filter(is_in).sum() for name in sums})
    if height is None:  # the checks need to see just one of the other rows
        is_bit = (pl.col(f"{i.column}=0") | pl.col(f"{i.column}=1") for i in labels)
        is_other = ~pl.all_horizontal(is_bit).fill_null(False)
        cell = {str(source.column): source.values.filter(is_other).first() for source in labels}
        cell["count"] = is_other.any().cast(pl.Int64)
        cells.append(cell | {name: pl.col(name).head(0).sum() for name in sums})

    def tallied(part: pl.LazyFrame) -> pl.LazyFrame:
        summed = part.with_columns(**bits).select(cell=pl.list(map(struct, cells)), **evidence)
        return summed.explode("cell").unnest("cell").filter(pl.col("count") > 0)

    if height is None:
        return tallied(rows)
    is_known = all(source.dtype == pl.Boolean for source in labels)
    for size in (height,) if is_known else (min(_FIRST_ROWS, height), height):
        table = collect(tallied(rows if size == height else rows.head(size)), size)
        if table["count"].sum() < size:
            return None
    return table

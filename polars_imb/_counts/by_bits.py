"""A fast way to tally Boolean or 0/1 labels with no segments: a sum over bits for each cell."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

import polars as pl

from polars_imb._inputs.columns import Input
from polars_imb._polars import STREAMING_ROWS, collect, count_true, struct

MIN_ROWS = STREAMING_ROWS
_FIRST_ROWS = 1000  # are tried first, to spare other labels a wasted pass


def count_bits(
    rows: pl.LazyFrame,
    labels: Sequence[Input],
    sums: Callable[[pl.Expr], dict[str, pl.Expr]],
    evidence: Mapping[str, pl.Expr],
    height: int | None,
    *,
    others_are_faults: bool,
) -> pl.LazyFrame | pl.DataFrame | None:
    """The cells of 0s and 1s; or None if other labels occur, or in a lazy plan might.

    `sums` aggregates the rows that a condition picks. Unless it has a `count`, each row is 1.
    """
    is_open = others_are_faults if height is None else height >= MIN_ROWS
    if not is_open:
        return None
    size_column = "rows" if "count" in sums(pl.lit(True)) else "count"
    bits = {}
    for source in labels:
        values, is_boolean = source.values, source.dtype == pl.Boolean
        bits[f"{source.column}=0"] = ~values if is_boolean else values == 0
        bits[f"{source.column}=1"] = values if is_boolean else values == 1

    def cell(values: Sequence[pl.Expr], is_in: pl.Expr, size: pl.Expr) -> pl.Expr:
        named = {str(source.column): value for source, value in zip(labels, values, strict=True)}
        return struct({**named, size_column: size, **sums(is_in)})

    cells = []
    for values_of_cell in product((0, 1), repeat=len(labels)):
        pairs = list(zip(labels, values_of_cell, strict=True))
        is_in = pl.all_horizontal(f"{source.column}={value}" for source, value in pairs)
        # A DataFrame has too few rows to wrap the fastest sum.
        size = count_true(is_in) if height is None else is_in.sum().cast(pl.Int64)
        cells.append(
            cell([pl.lit(value).cast(source.dtype) for source, value in pairs], is_in, size)
        )
    if height is None:  # the checks need to see just one of the other rows
        is_bit = (pl.col(f"{i.column}=0") | pl.col(f"{i.column}=1") for i in labels)
        is_other = ~pl.all_horizontal(is_bit).fill_null(False)
        first = [source.values.filter(is_other).first() for source in labels]
        cells.append(cell(first, is_other, is_other.any().cast(pl.Int64)))

    def tallied(part: pl.LazyFrame) -> pl.LazyFrame:
        summed = part.with_columns(**bits).select(cell=pl.list(cells), **evidence)
        return summed.explode("cell").unnest("cell").filter(pl.col(size_column) > 0)

    if height is None:
        return tallied(rows).drop("rows", strict=False)
    is_known = all(source.dtype == pl.Boolean for source in labels)
    for tried in (height,) if is_known else (min(_FIRST_ROWS, height), height):
        table = collect(tallied(rows if tried == height else rows.head(tried)), tried)
        if table[size_column].sum() < tried:
            return None
    return table.drop("rows", strict=False)

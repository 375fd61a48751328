"""Where a limit cuts the steps of a curve."""

import polars as pl

from polars_imb._formulas.parameters import Share
from polars_imb._formulas.views import Points

#: A rate that passes a limit by less than this only differs from it by rounding.
ROUNDING = 1e-12


def part_up_to(limit: pl.Expr | float, start: pl.Expr, end: pl.Expr) -> pl.Expr:
    """How much of a step lies before a running sum reaches a limit: 0 to 1."""
    # Measured from the step's end, a small limit would be lost beside a heavy row.
    inside = (limit - start) / (end - start)
    return pl.when(end > start).then(inside.clip(0, 1)).otherwise((limit >= start).cast(pl.Float64))


def top_size(top: pl.Expr, everyone: pl.Expr, *, is_share: bool) -> pl.Expr:
    """How many rows the top holds: so many, or such a share, but no more than there are."""
    everyone = everyone.cast(pl.Float64)
    size = everyone * top if is_share else top.cast(pl.Float64)
    # 0.07 of 100 rows is 7 rows, and must not reach into the eighth by rounding.
    is_whole = (size - size.round()).abs() <= ROUNDING * size
    is_all = size >= everyone * (1 - ROUNDING)
    return pl.when(is_all).then(everyone).when(is_whole).then(size.round()).otherwise(size)


def size_of_top(p: Points, k: float) -> pl.Expr:
    return top_size(pl.lit(k), (p.tp + p.fp).last(), is_share=isinstance(k, Share))


def part_within_rows(p: Points, size: pl.Expr) -> pl.Expr:
    """How much of each step lies among so many rows from the top."""
    return part_up_to(size, p.previous_tp + p.previous_fp, p.tp + p.fp)


def top_part(p: Points, k: float) -> pl.Expr:
    return part_within_rows(p, size_of_top(p, k))

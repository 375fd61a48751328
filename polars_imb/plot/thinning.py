"""Few enough points to draw, without changing the picture."""

from collections.abc import Sequence

import polars as pl

from polars_imb._call.segments import within
from polars_imb.plot.layout import MAX_LINES, MAX_ROWS, refuse_above

POINTS = 1000


def thin(
    curves: pl.DataFrame, values: Sequence[str], *, lines: int = 1, keep: pl.Expr | None = None
) -> pl.DataFrame:
    """Some rows of each `group`, evenly spaced along the way that it travels.

    The way runs through `values` and the logarithm of the flagged count, which holds on to the
    corner where few rows are flagged: with rare positives, that is where all happens. Each group
    will be drawn as so many `lines`, and all of them share Altair's limit of rows.
    """
    groups = max(curves["group"].n_unique(), 1)
    refuse_above(MAX_LINES, groups * lines, "lines")
    # Leave room for the few rows that are kept beyond `points`.
    points = min(POINTS, int(MAX_ROWS / (groups * lines) / 1.25))
    group = ["group"] if groups > 1 else []
    flagged = pl.col("tp") + pl.col("fp")
    numbers = (pl.col(name).cast(pl.Float64) for name in values)
    axes = [pl.when(axis.is_finite()).then(axis) for axis in (*numbers, flagged.log())]
    names = [f"axis:{index}" for index in range(len(axes))]
    moves = (
        (axis.diff().abs() / (axis.max() - axis.min())).fill_nan(0) for axis in map(pl.col, names)
    )
    way = pl.col("move").cum_sum()
    stretch, index = pl.col("stretch"), pl.int_range(pl.len())
    is_kept = (
        (stretch.diff() > 0)
        | (stretch.diff(-1) < -1)  # the start of a leap
        | (index < 2)
        | (index == pl.len() - 1)
        | (pl.len() <= points)
    )
    return (
        curves.lazy()
        .with_columns(axis.alias(name) for name, axis in zip(names, axes, strict=True))
        .with_columns(move=within(pl.sum_horizontal(moves), group))
        .with_columns(stretch=within((way * ((points - 4) / pl.col("move").sum())).floor(), group))
        .filter(within(is_kept, group) | (False if keep is None else keep))
        .select(curves.columns)
        .collect()
    )

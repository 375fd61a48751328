"""Few enough points to draw, without changing the picture."""

from collections.abc import Sequence

import polars as pl

from polars_imb._inputs.query import within


def thin(
    curves: pl.DataFrame, values: Sequence[str], points: int, *, keep: pl.Expr | None = None
) -> pl.DataFrame:
    """At most about `points` rows of each `group`, evenly spaced along the way that it travels.

    The way runs through `values` and the logarithm of the flagged count, which holds on to the
    corner where few rows are flagged: with rare positives, that is where all happens.
    """
    group = ["group"] if curves["group"].n_unique() > 1 else []
    flagged = pl.col("tp") + pl.col("fp")
    axes = [*map(pl.col, values), pl.when(flagged > 0).then(flagged).log()]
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
        .with_columns(
            axis.cast(pl.Float64).alias(name) for name, axis in zip(names, axes, strict=True)
        )
        .with_columns(move=within(pl.sum_horizontal(moves), group))
        .with_columns(stretch=within((way * ((points - 4) / pl.col("move").sum())).floor(), group))
        .filter(within(is_kept, group) | (False if keep is None else keep))
        .select(curves.columns)
        .collect()
    )

"""Bounds and p-values, as expressions over the columns of `spreads`."""

import math

import polars as pl

from polars_imb._formulas.wilson import Side

#: However skewed a metric is, its shorter margin is at least this much of the normal one.
SHORTEST_MARGIN = 0.85


def inflation(is_of_labels: pl.Expr) -> pl.Expr:
    """How many times clusters multiply the variance. It is null if they are too few.

    A few wrong labels cannot show whether errors come in clumps, so they are taken to, for as
    long as the pseudo-rows carry a sixth of the variance; and less and less after that.
    """
    doubt = (6 * pl.col("imagined") / pl.col("variance")).clip(0, 1) * is_of_labels
    largest = pl.max_horizontal("effect", doubt * pl.col("clump"), 1)
    return pl.when(pl.col("effect").is_not_null()).then(largest)


# Student's t and the normal deviate of the same tail, by Wallace's formula. With no `freedom`,
# they are the same.
def _wallace(freedom: pl.Expr) -> pl.Expr:
    return (8 * freedom + 1) / (8 * freedom + 3)


def student_t(z: float, freedom: pl.Expr) -> pl.Expr:
    return (freedom * (((z / _wallace(freedom)) ** 2 / freedom).exp() - 1)).sqrt().fill_null(z)


def p_value(t: pl.Expr, freedom: pl.Expr) -> pl.Expr:
    """Two-sided."""
    z = _wallace(freedom) * (freedom * (t**2 / freedom).log1p()).sqrt()
    return (z.fill_null(t) / math.sqrt(2)).erfc()


def skewed_bound(side: Side, z: pl.Expr, shortest: float) -> pl.Expr:
    """A bound that lies `z` of its own standard errors away, as Wilson's does.

    The variance at a distance d from the estimate is taken as variance + d x third / variance,
    which is exact for a Poisson count.
    """
    variance, sign = pl.col("variance"), -1 if side == "lower" else 1
    lean = sign * z**2 / 2 * pl.col("third") / variance
    margin = pl.max_horizontal(
        lean + (lean**2 + z**2 * variance).sqrt(), shortest * z * variance.sqrt()
    )
    outer = pl.min_horizontal if side == "lower" else pl.max_horizontal
    return outer("estimate", "centre") + sign * margin


def distance_from_zero() -> pl.Expr:
    """The `z` at which a `skewed_bound` with no shortened margin is 0."""
    estimate, centre, variance = (
        pl.col("estimate"),
        pl.col("centre").fill_null(pl.col("estimate")),
        pl.col("variance"),
    )
    distance = pl.min_horizontal(estimate.abs(), centre * estimate.sign()).clip(0)
    growth = (-estimate.sign() * pl.col("third") / variance).clip(0)
    return distance / (variance + growth * distance).sqrt()

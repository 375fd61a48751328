"""Bounds and p-values, as expressions over the columns of a spread."""

import math

import polars as pl

from polars_imb._formulas.wilson import Side

SIDES: tuple[Side, Side] = ("lower", "upper")
_ESTIMATE, _VARIANCE, _THIRD = pl.col("estimate"), pl.col("variance"), pl.col("third")
_CENTRE = pl.coalesce("centre", _ESTIMATE)


def varies(width: pl.Expr, size: pl.Expr) -> pl.Expr:
    """Whether a value of some size varies by more than its rounding."""
    return width > 1e-9 * size


def _wallace(freedom: pl.Expr) -> pl.Expr:
    """The factor in Wallace's formula, which turns Student's t into a normal deviate."""
    return (8 * freedom + 1) / (8 * freedom + 3)


def widened(z: float) -> pl.Expr:
    """How many standard errors of independent rows a bound reaches, given the clusters."""
    freedom = pl.col("freedom")
    t = (freedom * (((z / _wallace(freedom)) ** 2 / freedom).exp() - 1)).sqrt()
    return t.fill_null(z) * pl.col("inflation").sqrt()


def p_value(t: pl.Expr, freedom: pl.Expr) -> pl.Expr:
    """Two-sided, by Student's distribution; by the normal one where `freedom` is null."""
    z = _wallace(freedom) * (freedom * (t**2 / freedom).log1p()).sqrt()
    return (z.fill_null(t) / math.sqrt(2)).erfc()


def skewed_bound(side: Side, z: pl.Expr, shortest: float) -> pl.Expr:
    """A bound that lies `z` of its own standard errors away, as Wilson's does.

    The variance at a distance d from the estimate is taken as variance + d x third / variance,
    which is exact for a Poisson count. No margin is below `shortest` times the normal one.
    """
    sign, outer = (-1, pl.min_horizontal) if side == "lower" else (1, pl.max_horizontal)
    lean, normal = sign * z**2 / 2 * _THIRD / _VARIANCE, z * _VARIANCE.sqrt()
    margin = pl.max_horizontal(lean + (lean**2 + normal**2).sqrt(), shortest * normal)
    return outer(_ESTIMATE, _CENTRE) + sign * margin


def distance_from_zero() -> pl.Expr:
    """The `z` at which a `skewed_bound` with no shortened margin is 0."""
    distance = pl.min_horizontal(_ESTIMATE.abs(), _CENTRE * _ESTIMATE.sign()).clip(0)
    growth = (-_ESTIMATE.sign() * _THIRD / _VARIANCE).clip(0)
    return distance / (_VARIANCE + growth * distance).sqrt()

"""The gap between two independent estimates: its bounds, its ratio's, and its p-value.

The reference's columns are those of the segment, with a suffix.
"""

import polars as pl

from polars_imb._formulas.wilson import Trials
from polars_imb._inference import bounds
from polars_imb._inputs.query import Keys

REFERENCE = ":reference"


def _both(name: str) -> tuple[pl.Expr, pl.Expr]:
    return pl.col(name), pl.col(name + REFERENCE)


_OWN, _OTHER = _both("estimate")
_LOWER, _OTHER_LOWER = _both("lower")
_UPPER, _OTHER_UPPER = _both("upper")


def _difference_bounds() -> dict[str, pl.Expr]:
    """Each side's own margins add as squares (MOVER), as in Newcombe's interval."""
    below = ((_OWN - _LOWER) ** 2 + (_OTHER_UPPER - _OTHER) ** 2).sqrt()
    above = ((_UPPER - _OWN) ** 2 + (_OTHER - _OTHER_LOWER) ** 2).sqrt()
    return {"lower": _OWN - _OTHER - below, "upper": _OWN - _OTHER + above}


def _ratio_bounds() -> dict[str, pl.Expr]:
    """The ratios r at which a bound of own - r x other is 0, for values that are not negative."""

    def roots(own_bound: pl.Expr, other_bound: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        """Of a r^2 - 2 b r + c = 0, in forms that do not cancel."""
        a, c = other_bound * (2 * _OTHER - other_bound), own_bound * (2 * _OWN - own_bound)
        b = _OWN * _OTHER
        larger = b + (b**2 - a * c).clip(0).sqrt()
        return (c / larger).fill_nan(0), larger / a

    return {
        "ratio_lower": pl.when(_OTHER > 0, _LOWER >= 0).then(roots(_LOWER, _OTHER_UPPER)[0]),
        "ratio_upper": pl.when(_OTHER_LOWER > 0, _OWN >= 0).then(roots(_UPPER, _OTHER_LOWER)[1]),
    }


def _likelihood_ratio_z(table: pl.DataFrame) -> pl.Series:
    """For two proportions. Far out in the tail, where Holm's method looks, a normal test fails."""
    own, other = (Trials(*(pl.col(n + end) for n in Trials._fields)) for end in ("", REFERENCE))
    pooled = (own.hits + other.hits) / (own.total + other.total)
    # A segment that is lucky by chance has also missed the clumps that its reference shows.
    inflation, of_reference = _both("inflation")
    inflations = inflation.clip(of_reference.clip(1, pl.col("clump").fill_null(1))), of_reference
    # The effective size is the smaller of the two that `weighted_wilson` tries.
    sizes = (
        t.total
        / pl.max_horizontal(t.unit, (1 - pooled) * t.hit_unit + pooled * t.miss_unit)
        / inflation
        for t, inflation in zip((own, other), inflations, strict=True)
    )
    sides = table.select(**dict(zip("nm", sizes, strict=True)), p=own.share, q=other.share)
    n, m, p, q = sides.get_columns()
    share, excess = (p * n + q * m) / (n + m), (p - q) * n / (n + m) * m
    excess = excess.sign() * (excess.abs() - 0.5).clip(0)  # Yates's half a row, as counts are whole
    cells = [
        (n * share, excess),
        (m * share, -excess),
        (n * (1 - share), -excess),
        (m * (1 - share), excess),
    ]
    first, *terms = (((due + more) * (more / due).log1p()).fill_nan(0) for due, more in cells)
    return (2 * sum(terms, first)).clip(0).sqrt()


def _holm(p_value: pl.Expr) -> pl.Expr:
    """Each p-value times the number that are at least as large, and never below a smaller one's."""
    scaled = p_value * p_value.rank("max", descending=True)
    running = scaled.sort_by(p_value, nulls_last=True).cum_max()
    return running.gather(p_value.rank("ordinal") - 1).clip(0, 1)


def with_gaps(table: pl.DataFrame, groups: Keys) -> pl.DataFrame:
    """Add the columns of the result, with the p-values adjusted within each group and metric."""

    def combined(name: str, sign: int, power: int) -> pl.Expr:
        (own, other), (inflation, of_reference) = _both(name), _both("inflation")
        return own * inflation**power + sign * other * of_reference**power

    # The spread of the difference takes the place of the segment's own.
    spread = table.select(
        estimate=_OWN - _OTHER,
        centre=combined("centre", -1, 0),
        variance=combined("variance", 1, 1),
        third=combined("third", -1, 2),
    )
    of_spread = spread.select(bounds.distance_from_zero()).to_series()
    t = pl.when(pl.col("hits").is_not_null()).then(_likelihood_ratio_z(table)).otherwise(of_spread)
    table = table.with_columns(
        **_difference_bounds(),
        **_ratio_bounds(),
        reference=_OTHER,
        difference=_OWN - _OTHER,
        ratio=pl.when(_OTHER != 0).then(_OWN / _OTHER),
        p_value=bounds.p_value(t, pl.min_horizontal(_both("freedom"))),
    )
    table = table.with_columns(p_value=pl.when(pl.col("lower").is_not_null()).then("p_value"))
    return table.with_columns(_holm(pl.col("p_value")).over(*groups, "metric").alias("p_value"))

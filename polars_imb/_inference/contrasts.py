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


def _difference_bounds() -> dict[str, pl.Expr]:
    """Each side's own margins add as squares (MOVER), as in Newcombe's interval."""
    (own, other), (lower, other_lower), (upper, other_upper) = map(
        _both, ("estimate", "lower", "upper")
    )
    return {
        "lower": own - other - ((own - lower) ** 2 + (other_upper - other) ** 2).sqrt(),
        "upper": own - other + ((upper - own) ** 2 + (other - other_lower) ** 2).sqrt(),
    }


def _ratio_bounds() -> dict[str, pl.Expr]:
    """The ratios r at which a bound of own - r x other is 0, for values that are not negative."""
    (own, other), (lower, other_lower), (upper, other_upper) = map(
        _both, ("estimate", "lower", "upper")
    )

    def root(own_bound: pl.Expr, other_bound: pl.Expr) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
        first, last = own_bound * (2 * own - own_bound), other_bound * (2 * other - other_bound)
        return first, own * other + ((own * other) ** 2 - first * last).clip(0).sqrt(), last

    (first, falling, _), (_, rising, last) = root(lower, other_upper), root(upper, other_lower)
    return {
        "ratio_lower": pl.when(other > 0, lower >= 0).then((first / falling).fill_nan(0)),
        "ratio_upper": pl.when(other_lower > 0, own >= 0).then(rising / last),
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
    (own, other), inflations = _both("estimate"), _both("inflation")

    def combined(name: str, sign: int, power: int) -> pl.Expr:
        first, second = (
            v * inflation**power for v, inflation in zip(_both(name), inflations, strict=True)
        )
        return first + sign * second

    # The spread of the difference takes the place of the segment's own.
    spread = table.select(
        estimate=own - other,
        centre=combined("centre", -1, 0),
        variance=combined("variance", 1, 1),
        third=combined("third", -1, 2),
    )
    of_spread = spread.select(bounds.distance_from_zero()).to_series()
    t = pl.when(pl.col("hits").is_not_null()).then(_likelihood_ratio_z(table)).otherwise(of_spread)
    table = table.with_columns(
        **_difference_bounds(),
        **_ratio_bounds(),
        reference=other,
        difference=own - other,
        ratio=pl.when(other != 0).then(own / other),
        p_value=bounds.p_value(t, pl.min_horizontal(_both("freedom"))),
    )
    table = table.with_columns(p_value=pl.when(pl.col("lower").is_not_null()).then("p_value"))
    return table.with_columns(_holm(pl.col("p_value")).over(*groups, "metric").alias("p_value"))

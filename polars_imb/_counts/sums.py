"""What each row adds to the sums of a Tally or a Curve."""

from collections.abc import Iterable

import polars as pl

from polars_imb._formulas.probabilities import row_values
from polars_imb._inputs.rows import Rows


def row_sums(rows: Rows, names: Iterable[str]) -> dict[str, pl.Expr]:
    """Each row's part of some sums, times its weight.

    The names are `squares` (of the weights), `amount`, and those of `row_values`.
    """
    weight = rows.weight.as_count.cast(pl.Float64) if rows.weight else None
    sums = {}
    for name in names:
        if name == "squares":
            value = pl.lit(1.0) if weight is None else weight
        elif name == "amount":
            value = rows.inputs["amount"].cast(pl.Float64()).values
        else:
            value = row_values(rows.is_positive, rows.score.values)[name]
        sums[name] = value if weight is None else value * weight
    return sums


def quadrant_column(quadrant: str, sum_name: str) -> str:
    """`tp` for the count of true positives, `tp_amount` for their amounts, and so on."""
    return quadrant if sum_name == "count" else f"{quadrant}_{sum_name}"

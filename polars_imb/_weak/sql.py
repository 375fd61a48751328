"""Conditions as SQL that `pl.sql_expr` reads back exactly."""

from contextlib import suppress

import polars as pl

from polars_imb._call.columns import is_text
from polars_imb._polars import INT128, WIDE_INTEGERS

_DIGITS = {"ms": 3, "us": 6, "ns": 9}


def quoted(text: str, quote: str) -> str:
    """SQL doubles a quote, and gives a backslash no meaning."""
    return quote + text.replace(quote, quote * 2) + quote


def comparison(name: str, operator: str, value: pl.Series) -> str:
    """A column set against the one value of a Series of its dtype."""
    column = quoted(name, '"')
    if value.has_nulls():
        return f"{column} IS NULL"
    left, right = _readable(column, value)
    # Polars cannot read back every value, such as infinity or a date past the year 9999.
    with suppress(pl.exceptions.PolarsError):
        if value.to_frame(name).select(pl.sql_expr(f"{left} = {right}")).item():
            return f"{left} {operator} {right}"
    if value.dtype.is_temporal():
        return f"CAST({column} AS BIGINT) {operator} {value.to_physical().item()}"
    return f"{column} {operator} CAST('{value.cast(pl.Float64).cast(pl.String).item()}' AS DOUBLE)"


def _readable(column: str, value: pl.Series) -> tuple[str, str]:
    """The two sides of a comparison, as a person would write them."""
    dtype = value.dtype
    if isinstance(dtype, pl.Datetime):
        stamp = f"TIMESTAMP({_DIGITS[dtype.time_unit]})"
        if dtype.time_zone:  # a literal has no zone, so both sides are given in UTC
            column = f"CAST({column} AS {stamp})"
        text = value.cast(pl.Datetime(dtype.time_unit)).dt.to_string("%F %T%.f").item()
        # A plain literal stops at microseconds.
        is_fine = dtype.time_unit == "ns"
        return column, f"CAST('{text}' AS {stamp})" if is_fine else f"TIMESTAMP '{text}'"
    if dtype == pl.Date:
        return column, f"DATE '{value.cast(pl.String).item()}'"
    if dtype == pl.Time:
        return column, f"TIME '{value.dt.to_string('%T%.f').item()}'"
    if dtype == pl.Duration:
        return f"CAST({column} AS BIGINT)", str(value.to_physical().item())
    text = value.cast(pl.String).item()
    if dtype in WIDE_INTEGERS:  # a long literal is a Decimal, which cannot hold them all
        return column, f"CAST('{text}' AS {'HUGEINT' if dtype == INT128 else 'UHUGEINT'})"
    return column, quoted(text, "'") if is_text(dtype) else text

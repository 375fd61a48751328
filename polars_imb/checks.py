"""Data checks that run inside the query plan, with no Python callback."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_imb.inputs import Input


class Fault(NamedTuple):
    """A Boolean expression that finds bad data, and the sentence that reports it."""

    found: pl.Expr
    message: str | pl.Expr


def first_message(faults: Sequence[Fault]) -> pl.Expr:
    return pl.coalesce(
        pl.when(found).then(pl.lit(message) if isinstance(message, str) else message)
        for found, message in faults
    ).alias("polars_imb check")


def passes(faults: Sequence[Fault]) -> pl.Expr:
    """True, or else the query fails with the message of the first fault found."""
    # No text fits an Enum without categories, and the cast's error quotes the text.
    return first_message(faults).cast(pl.Enum([])).is_null()


def guarded(value: pl.Expr, faults: Sequence[Fault]) -> pl.Expr:
    return pl.when(passes(faults)).then(value) if faults else value


def guarded_scalar(value: pl.Expr, faults: Sequence[Fault]) -> pl.Expr:
    """A checked aggregation that is finished before it is spread over any rows.

    Without the last reduction, `with_columns` repeats its inner lists for every row.
    """
    return guarded(value, faults).first()


def raise_first(table: pl.DataFrame, faults: Sequence[Fault]) -> None:
    """Run the checks now, so that eager calls raise a plain ValueError."""
    if faults and table.select(pl.any_horizontal(fault.found for fault in faults)).item():
        raise ValueError(table.select(first_message(faults)).item())


def missing_fault(source: Input, found: pl.Expr | None = None) -> Fault:
    if found is None:
        found = source.missing.any() if source.dtype.is_float() else source.values.has_nulls()
    return Fault(
        found,
        f"{source} has null or NaN values; fill them, or pass ignore_nulls=True "
        "to leave those rows out",
    )


def quote(text: pl.Expr) -> pl.Expr:
    """Text for a message, which must stay on one line."""
    return pl.concat_str(pl.lit("'"), text.str.replace_all("\n", r"\n", literal=True), pl.lit("'"))


def quoted(labels: pl.Expr) -> pl.Expr:
    """The first few of some text values, for a message."""
    return quote(labels.head(4)).str.join(", ")

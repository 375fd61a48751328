"""Bad data, as expressions that find it. They run inside the query plan."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import polars as pl

from polars_imb._call.columns import Input
from polars_imb._polars import collect, fails_on


class Fault(NamedTuple):
    """A Boolean expression that finds bad data, and the sentence that reports it.

    A message that is null clears the data, so `found` may be a quick test that only suspects it.
    """

    found: pl.Expr
    message: str | pl.Expr


def first_message(faults: Sequence[Fault]) -> pl.Expr:
    return pl.coalesce(
        pl.when(found).then(pl.lit(message) if isinstance(message, str) else message)
        for found, message in faults
    )


def first_of(faults: Sequence[Fault]) -> Fault:
    return Fault(reduce(operator.or_, (fault.found for fault in faults)), first_message(faults))


def passes(faults: Sequence[Fault]) -> pl.Expr:
    """True, or else the query fails with the message of the first fault found."""
    return fails_on(first_message(faults))


def guarded(value: pl.Expr, faults: Sequence[Fault]) -> pl.Expr:
    return pl.when(passes(faults)).then(value) if faults else value


def raise_first(table: pl.DataFrame, faults: Sequence[Fault]) -> None:
    """Run the checks now, so that eager calls raise a plain ValueError."""
    each = [fault.found.alias(str(place)) for place, fault in enumerate(faults)]
    if each and any(collect(table.lazy().select_seq(each), 0).row(0)):
        message = table.select(first_message(faults)).item()
        if message is not None:
            raise ValueError(message)


def has_missing(source: Input) -> pl.Expr:
    return source.missing.any() if source.dtype.is_float() else source.values.has_nulls()


def missing_fault(source: Input, found: pl.Expr | None = None) -> Fault:
    return Fault(
        has_missing(source) if found is None else found,
        f"{source} has null or NaN values; fill them, or pass ignore_nulls=True "
        "to leave those rows out",
    )


def quote(text: pl.Expr) -> pl.Expr:
    """Text for a message, which must stay on one line."""
    return pl.concat_str(pl.lit("'"), text.str.replace_all("\n", r"\n", literal=True), pl.lit("'"))


def quoted(labels: pl.Expr) -> pl.Expr:
    """The first few of some text values, for a message."""
    return quote(labels.head(4)).str.join(", ")


def sentence(*parts: str | pl.Expr) -> pl.Expr:
    """A message that quotes values from the data."""
    return pl.concat_str(pl.lit(part) if isinstance(part, str) else part for part in parts)


def among(condition: pl.Expr, counted: pl.Expr | None) -> pl.Expr:
    """A condition, limited to the rows that count. None stands for all rows."""
    return condition if counted is None else condition & counted


def only(values: pl.Expr, counted: pl.Expr | None) -> pl.Expr:
    return values if counted is None else values.filter(counted)

"""What formulas read: one class's counts, or a table with many rows."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

import polars as pl

from polars_imb._formulas.parameters import Options
from polars_imb._polars import Getter

_OTHER_CLASS = {"tp": "tn", "fp": "fn", "fn": "fp", "tn": "tp"}


def product(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    return a.cast(pl.Float64) * b  # a product of counts overflows Int64


def quotient(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    """a / b, or null where b is 0."""
    return pl.when(b > 0).then(a / b)


@dataclass(frozen=True, eq=False)
class Counts:
    """One class against all others. `get` also reads sums such as `tp_amount`."""

    get: Getter
    options: Options
    #: Whether the values will enter an average over classes.
    averaged: bool = False

    @property
    def tp(self) -> pl.Expr:
        return self.get("tp")

    @property
    def fp(self) -> pl.Expr:
        return self.get("fp")

    @property
    def fn(self) -> pl.Expr:
        return self.get("fn")

    @property
    def tn(self) -> pl.Expr:
        return self.get("tn")

    def total(self, *quadrants: str) -> pl.Expr:
        return reduce(operator.add, map(self.get, quadrants))

    def ratio(self, part: pl.Expr, whole: pl.Expr, *, owed: pl.Expr | None = None) -> pl.Expr:
        """A ratio of counts, where 0/0 is null or `zero_division`.

        An average skips nulls, which would excuse a model for never trying. So if
        there were `owed` rows to get right, 0/0 enters an average as 0.
        """
        defined = pl.when(whole > 0).then(part / whole)
        if self.options.zero_division is not None:
            return defined.otherwise(float(self.options.zero_division))
        if self.averaged and owed is not None:
            return defined.when(owed > 0).then(0.0)
        return defined


Term: TypeAlias = Callable[[Counts], pl.Expr]


@dataclass(frozen=True, eq=False)
class Table:
    """One segment's rows, to aggregate: its classes, the points of its curve, or its bins.

    If `binary`, each row instead holds the counts of a positive class, which tell those of the
    other class too, and the result has a value for each row.
    """

    get: Getter
    options: Options
    binary: bool = False

    @property
    def counts(self) -> Counts:
        return Counts(self.get, self.options)

    def _both(self, term: Term) -> list[pl.Expr]:
        other = replace(self.counts, get=lambda name: self.get(_OTHER_CLASS[name[:2]] + name[2:]))
        return [term(self.counts), term(other)]

    def sum(self, term: Term) -> pl.Expr:
        return reduce(operator.add, self._both(term)) if self.binary else term(self.counts).sum()

    def max(self, term: Term) -> pl.Expr:
        return pl.max_horizontal(self._both(term)) if self.binary else term(self.counts).max()

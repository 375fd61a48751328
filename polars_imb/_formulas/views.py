"""What a formula is given: one class's quadrants, all the classes, or the points of a curve."""

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import reduce

import polars as pl

from polars_imb._formulas.parameters import Conventions
from polars_imb._formulas.sums import COUNT, TERMS, Subset, Sum
from polars_imb._polars import Getter


def product(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    return a.cast(pl.Float64) * b  # a product of counts overflows Int64


def quotient(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    """a / b, or null where b is 0."""
    return pl.when(b > 0).then(a / b)


@dataclass(frozen=True, eq=False)
class Quadrants:
    """One class against all others: its four counts, and any other sum over those rows."""

    get: Getter
    conventions: Conventions = Conventions()  # noqa: RUF009
    #: Whether the values will enter an average over classes.
    is_averaged: bool = False
    #: The proportions that the table has already, under their names.
    known: Collection[str] = ()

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

    def sum(self, of: Sum, *subsets: Subset) -> pl.Expr:
        """A sum over some subsets of the rows, or else over all rows."""
        return reduce(operator.add, (self.get(of.term(s).column) for s in subsets or ("all",)))

    def count(self, *subsets: Subset) -> pl.Expr:
        return self.sum(COUNT, *subsets)

    def mean(self, of: Sum) -> pl.Expr:
        return quotient(self.sum(of), self.count())

    def ratio(self, part: pl.Expr, whole: pl.Expr, *, missed: pl.Expr | None = None) -> pl.Expr:
        """A ratio of counts, where 0/0 is null or `zero_division`.

        An average skips nulls, which would excuse a model for never predicting a class. So if it
        `missed` any rows that way, 0/0 enters an average as 0.
        """
        defined = pl.when(whole > 0).then(part / whole)
        if self.conventions.zero_division is not None:
            return defined.otherwise(float(self.conventions.zero_division))
        if self.is_averaged and missed is not None:
            return defined.when(missed > 0).then(0.0)
        return defined


type OfClass = Callable[[Quadrants], pl.Expr]


@dataclass(frozen=True, eq=False)
class Classes:
    """All classes of a segment, each in a row, to aggregate.

    If `is_binary`, one row holds the quadrants of the positive class. They tell those of the
    other class too, and the result has a value for each row.
    """

    each: Quadrants
    is_binary: bool = False

    def _both(self, of_class: OfClass) -> list[pl.Expr]:
        get = self.each.get
        other = replace(self.each, get=lambda column: get(TERMS[column].of_other_class.column))
        return [of_class(self.each), of_class(other)]

    def sum(self, of_class: OfClass) -> pl.Expr:
        if self.is_binary:
            return reduce(operator.add, self._both(of_class))
        return of_class(self.each).sum()

    def max(self, of_class: OfClass) -> pl.Expr:
        if self.is_binary:
            return pl.max_horizontal(self._both(of_class))
        return of_class(self.each).max()


@dataclass(frozen=True, eq=False)
class Points:
    """A segment's curve, to aggregate: the running counts from nothing flagged to everything.

    A straight line, called a step, joins each point to the one before it.
    """

    tp: pl.Expr
    fp: pl.Expr
    previous_tp: pl.Expr
    previous_fp: pl.Expr

    @classmethod
    def of(cls, get: Getter) -> Points:
        return cls(*map(get, ("tp", "fp", "previous_tp", "previous_fp")))

    @property
    def positives(self) -> pl.Expr:
        """The positives in each step."""
        return self.tp - self.previous_tp

    @property
    def negatives(self) -> pl.Expr:
        return self.fp - self.previous_fp

    @property
    def quadrants(self) -> Quadrants:
        """The counts at each point."""
        tp, fp = self.tp, self.fp
        counts = {"tp": tp, "fp": fp, "fn": tp.last() - tp, "tn": fp.last() - fp}
        return Quadrants(counts.__getitem__)

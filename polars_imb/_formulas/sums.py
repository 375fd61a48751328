"""What formulas are made of: sums over rows, each declared by what one row adds to it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Literal, NamedTuple

import polars as pl

type Merge = Literal["sum", "min", "max"]
type Quadrant = Literal["tp", "fp", "fn", "tn"]
type Subset = Literal[Quadrant, "positives", "negatives", "all"]

QUADRANTS: tuple[Quadrant, ...] = ("tp", "fp", "fn", "tn")
#: The quadrants that make up each subset of the rows.
SUBSETS: dict[Subset, tuple[Quadrant, ...]] = {
    **{quadrant: (quadrant,) for quadrant in QUADRANTS},
    "positives": ("tp", "fn"),
    "negatives": ("fp", "tn"),
    "all": QUADRANTS,
}
_OF_OTHER_CLASS: dict[Subset, Subset] = {
    "tp": "tn",
    "tn": "tp",
    "fp": "fn",
    "fn": "fp",
    "positives": "negatives",
    "negatives": "positives",
    "all": "all",
}


class Row(NamedTuple):
    """What a sum may read of one row. All but `is_positive` are Float64."""

    is_positive: pl.Expr
    score: pl.Expr
    threshold: pl.Expr
    amount: pl.Expr
    weight: pl.Expr
    #: How many ranks lie between the true and the predicted class, if classes are ordered.
    rank_error: pl.Expr


@dataclass(frozen=True)
class Sum:
    """A value of each row, added up times the row's weight; or else its lowest or highest."""

    name: str
    of_row: Callable[[Row], pl.Expr] = field(compare=False, repr=False)
    #: If so, rounding is kept from taking the sum below 0.
    never_negative: bool = False
    merge: Merge = "sum"
    #: For an extreme that is read only for a segment, and so need not be split by cell.
    is_per_segment: bool = False

    def __post_init__(self) -> None:
        if self.term("all").column in TERMS:
            raise ValueError(f"there is a sum called {self.name!r} already; reuse or rename it")
        TERMS.update({term.column: term for term in map(self.term, SUBSETS)})

    @property
    def column(self) -> str:
        """Its column in a table of cells."""
        return "count" if self.name == "count" else f"sum:{self.name}"

    @cached_property
    def reads(self) -> frozenset[str]:
        """The fields of `Row` that it needs."""
        return frozenset(self.of_row(Row(*map(pl.col, Row._fields))).meta.root_names())

    def of(self, **row: pl.Expr) -> pl.Expr:
        """Its value for rows that have at least the fields that it reads."""
        return self.of_row(Row(*(row.get(name, pl.lit(None)) for name in Row._fields))).cast(
            pl.Float64
        )

    def term(self, subset: Subset) -> Term:
        return Term(self, subset)


class Term(NamedTuple):
    """A sum over one subset of the rows, such as the amount of the true positives."""

    sum: Sum
    subset: Subset

    @property
    def column(self) -> str:
        is_plain = self.sum.name == "count" and self.subset in QUADRANTS
        return self.subset if is_plain else f"{self.subset}_{self.sum.name}"

    @property
    def from_quadrants(self) -> pl.Expr:
        """In a table that has this sum's column for each quadrant."""
        return reduce(operator.add, (pl.col(self.sum.term(q).column) for q in SUBSETS[self.subset]))

    @property
    def of_other_class(self) -> Term:
        """Of two classes, one's true positives are the other's true negatives, and so on."""
        return Term(self.sum, _OF_OTHER_CLASS[self.subset])


#: Every term, by the name of its column.
TERMS: dict[str, Term] = {}


def terms_in(expr: pl.Expr) -> tuple[Term, ...]:
    """The terms that an expression reads."""
    return tuple(TERMS[name] for name in dict.fromkeys(expr.meta.root_names()) if name in TERMS)


def is_in[Flags](subset: Subset, is_positive: Flags, is_flagged: Flags) -> Flags:
    """Whether each row lies in a subset. It takes expressions or NumPy arrays."""
    positive, flagged = is_positive, is_flagged
    if subset == "all":
        return positive | ~positive  # type: ignore[operator, no-any-return]
    of_class = positive if subset in ("tp", "fn", "positives") else ~positive  # type: ignore[operator]
    if subset not in QUADRANTS:
        return of_class
    return of_class & (flagged if subset in ("tp", "fp") else ~flagged)  # type: ignore[operator, no-any-return]


def merged(values: pl.Expr, merge: Merge, among: pl.Expr | None = None) -> pl.Expr:
    """Some rows or cells, put together."""
    if merge == "sum":
        return (values if among is None else pl.when(among).then(values).otherwise(0)).sum()
    values = values if among is None else pl.when(among).then(values)
    return values.min() if merge == "min" else values.max()


COUNT = Sum("count", lambda row: pl.lit(1.0), never_negative=True)
#: The sum of the squared weights, which tells how many rows stand behind a weighted count.
SQUARES = Sum("squares", lambda row: row.weight, never_negative=True)
AMOUNT = Sum("amount", lambda row: row.amount)

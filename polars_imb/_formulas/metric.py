"""Metric: a formula, and every fact about it that other code needs."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_imb._formulas.parameters import Conventions, Parameter
from polars_imb._formulas.sums import TERMS, Quadrant, Sum, Term, terms_in
from polars_imb._formulas.views import Classes, Points, Quadrants
from polars_imb._polars import Getter, col

#: What a formula is given.
#: "count", "class": one class's `Quadrants`. Counts are summed over classes, and not averaged.
#: "table": the `Classes`. "ordered": the same, where each class has a rank.
#: "curve": the `Points` of the scores' order. "probability": `Quadrants` of scores from 0 to 1.
#: "multiclass": another metric's value for each class, where each has a score column of its own.
type Kind = Literal["count", "class", "table", "ordered", "curve", "probability", "multiclass"]
CLASS_KINDS: tuple[Kind, ...] = ("count", "class")
BINARY_KINDS: tuple[Kind, ...] = (*CLASS_KINDS, "table")
LABEL_KINDS: tuple[Kind, ...] = (*BINARY_KINDS, "ordered")
SCORE_KINDS: tuple[Kind, ...] = ("curve", "probability")

#: How a value moves: it never rises (-1), never changes (0) or never falls (1). None is unknown.
type Movement = Literal[-1, 0, 1] | None

UNBOUNDED = (0, math.inf)
SIGNED = (-1, 1)
ANY_NUMBER = (-math.inf, math.inf)


class Proportion(NamedTuple):
    """hits / (hits + misses). A metric of all classes adds up both over the classes."""

    hits: tuple[Quadrant, ...]
    misses: tuple[Quadrant, ...]


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Kind
    #: Takes what its kind says; then its parameters, by keyword.
    formula: Callable[..., pl.Expr] = field(repr=False)
    better: Literal["higher", "lower"] | None = None
    range: tuple[float, float] = ANY_NUMBER
    #: How it moves when one more negative row is flagged, short of the last one.
    with_false_positive: Movement = None
    proportion: Proportion | None = None
    #: The proportion of which it is a confidence bound.
    bound_of: Proportion | None = None
    #: Whether it tells of the true labels alone, and so goes with scores as well.
    is_truth_only: bool = False
    #: For a metric of the curve: whether the points at the negatives' scores would serve as well
    #: as those at the positives'.
    is_symmetric: bool = False
    #: A metric of the curve has bounds only if it has these, which take its parameters too.
    slopes: Callable[..., tuple[pl.Expr, pl.Expr]] | None = field(default=None, repr=False)
    #: For a multiclass metric: the metric of each class that it combines, and whether all classes
    #: are first given the same total weight.
    of_each_class: Metric | None = None
    balances_classes: bool = False
    #: Whether it is the share of the largest class, which luck makes too high if others are close.
    is_largest_share: bool = False
    #: What other libraries call it, to answer a user who asks for that.
    also_called: tuple[str, ...] = ()
    #: What one use of the metric was given, by `given`.
    conventions: Conventions = Conventions()  # noqa: RUF009
    own_parameters: tuple[tuple[str, Any], ...] = ()

    @property
    def per_class(self) -> bool:
        return self.kind in CLASS_KINDS

    @cached_property
    def declared(self) -> dict[str, tuple[Parameter, Any]]:
        """Each parameter of the formula, with its default."""
        _, *keywords = inspect.signature(self.formula).parameters.values()
        declared = {}
        for keyword in keywords:
            [parameter, *_] = getattr(keyword.annotation, "__metadata__", [None])
            if not isinstance(parameter, Parameter):
                raise TypeError(
                    f"{self.name} must declare {keyword.name} as Annotated[..., Parameter(...)]"
                )
            declared[keyword.name] = parameter, keyword.default
        return declared

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The value of each parameter: the metric's own, else the call's, else the default."""
        of_call = dict(self.conventions.arguments)
        values = {name: of_call.get(p, default) for name, (p, default) in self.declared.items()}
        return values | dict(self.own_parameters)

    def given(self, conventions: Conventions, **parameters: Any) -> Metric:
        """This metric, under a call's conventions and with parameters of its own."""
        if "zero_division" in parameters and self.kind not in SCORE_KINDS:
            own = Conventions.of({"zero_division": parameters.pop("zero_division")})
            conventions = conventions._replace(zero_division=own.zero_division)
        for name in parameters.keys() - self.declared.keys():
            takes = ", ".join(self.declared) or "none"
            raise TypeError(f"{self.name} has no parameter {name!r}; it takes {takes}")
        for name, (_, default) in self.declared.items():
            if default is inspect.Parameter.empty and name not in parameters:
                raise ValueError(
                    f"{self.name} needs its parameter; write imb.metric({self.name!r}, {name}=...)"
                )
        checked = ((name, self.declared[name][0].rule(name, v)) for name, v in parameters.items())
        return replace(self, conventions=conventions, own_parameters=tuple(checked))

    def value(
        self,
        get: Getter,
        *,
        is_binary: bool = False,
        is_averaged: bool = False,
        known: Collection[str] = (),
    ) -> pl.Expr:
        """The formula, over the columns or fields that `get` reads."""
        view: Any = Quadrants(get, self.conventions, is_averaged, known)
        if self.kind in ("table", "ordered"):
            view = Classes(view, is_binary)
        elif self.kind == "curve":
            view = Points.of(get)
        elif self.kind == "multiclass":
            view = get("value")
        return self.formula(view, **self.parameters)

    @cached_property
    def expr(self) -> pl.Expr:
        """The formula over a frame's columns. One of labels reads each row as two classes."""
        return self.value(pl.col, is_binary=self.kind == "table")

    @cached_property
    def in_average(self) -> pl.Expr | None:
        """A class's value as it enters an average, or None if that is `expr`."""
        if self.kind != "class":
            return None
        value = pl.lit(None, pl.Float64) if self.bound_of else self.value(pl.col, is_averaged=True)
        return None if value.meta.eq(self.expr) else value

    def column(self, name: str) -> pl.Expr:
        """Its value beside one class's terms. One of points or bins is there already."""
        return col(name) if self.kind == "curve" or self.bins else self.expr.alias(name)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The sums that the formula reads, each over its subset of the rows."""
        return terms_in(self.expr)

    @cached_property
    def reads(self) -> frozenset[str]:
        """The fields of `Row` that its sums need."""
        return frozenset(name for term in self.terms for name in term.sum.reads)

    @property
    def bins(self) -> int | tuple[float, ...] | None:
        """A formula with this parameter is given a row for each bin, to aggregate."""
        bins: int | tuple[float, ...] | None = self.parameters.get("bins")
        return bins

    @property
    def movement(self) -> Movement:
        """`with_false_positive`, as far as it holds under the call's conventions."""
        # One heavy negative can widen a bound by more than it moves the share.
        return None if TERMS["fp_squares"] in self.terms else self.with_false_positive


METRICS: dict[str, Metric] = {}


def register[Formula: Callable[..., pl.Expr]](
    kind: Kind, **facts: Any
) -> Callable[[Formula], Formula]:
    """Make a formula a metric, under its own name. `facts` are the fields of `Metric`."""

    def add(formula: Formula) -> Formula:
        METRICS[formula.__name__] = Metric(formula.__name__, kind, formula, **facts)
        return formula

    return add


def curve_metrics(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    return {name: metric for name, metric in metrics.items() if metric.kind == "curve"}


def terms_of(metrics: Iterable[Metric]) -> tuple[Term, ...]:
    return tuple({term: None for metric in metrics for term in metric.terms})


def sums_of(terms: Iterable[Term]) -> tuple[Sum, ...]:
    return tuple({term.sum: None for term in terms})

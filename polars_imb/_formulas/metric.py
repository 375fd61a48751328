"""Metric: a formula, and every fact about it that other code needs."""

import ast
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import polars as pl

from polars_imb._formulas.parameters import Options, checked_parameter
from polars_imb._formulas.tables import Counts, Table
from polars_imb._inputs.task import CLASS_KINDS, Kind
from polars_imb._polars import Getter

Formula = TypeVar("Formula", bound=Callable[..., pl.Expr])

#: How a value moves: it never rises (-1), never changes (0) or never falls (1). None is unknown.
Movement: TypeAlias = Literal[-1, 0, 1] | None


class Proportion(NamedTuple):
    """hits / (hits + misses), as names of quadrants. A whole-table one sums them over classes."""

    hits: tuple[str, ...]
    misses: tuple[str, ...]


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Kind
    #: Takes `Counts` if the metric is per class, else a `Table`; then its parameters, by keyword.
    formula: Callable[..., pl.Expr] = field(repr=False)
    better: Literal["higher", "lower"] | None = None
    range: tuple[float, float] = (0, 1)
    #: How it moves when one more negative row is flagged.
    with_false_positive: Movement = None
    proportion: Proportion | None = None
    #: Whether it is a confidence bound of another metric.
    is_bound: bool = False
    #: Whether it tells of the true labels alone, and so goes with scores as well.
    is_truth_only: bool = False
    #: For a metric of the curve: whether the points at the negatives' scores would serve as well
    #: as those at the positives'.
    is_symmetric: bool = False
    #: For a multiclass metric: the metric of each class that it combines, and whether all classes
    #: are first given the same total weight.
    of_each_class: "Metric | None" = None
    balances_classes: bool = False
    #: A metric of scores has bounds only with one of these two: its derivatives along the curve,
    #: which take its parameters; or the sum in `row_values` of which it is the mean.
    slopes: Callable[..., tuple[pl.Expr, pl.Expr]] | None = field(default=None, repr=False)
    loss: str | None = None
    #: The proportion that it is when each row weighs as much as its amount.
    by_amount: "Metric | None" = None
    #: Whether it is the largest of several shares, and so too high whenever they are close.
    has_corner: bool = False
    #: What other libraries call it, to answer a user who asks for that.
    also_called: tuple[str, ...] = ()
    #: The arguments of the call, and the parameters that this use of the metric has of its own.
    options: Options = field(default_factory=Options)
    own_parameters: tuple[tuple[str, Any], ...] = ()

    @property
    def per_class(self) -> bool:
        return self.kind in CLASS_KINDS

    @property
    def parameters(self) -> dict[str, Any]:
        """The value of each parameter: the metric's own, else the call's, else the default."""
        own = dict(self.own_parameters)
        return {
            name: own.get(name, getattr(self.options, name, default))
            for name, default in _defaults(self.formula).items()
        }

    def given(self, options: Options, **parameters: Any) -> "Metric":
        """This metric, under a call's options and with parameters of its own."""
        accepted = _defaults(self.formula)
        if "zero_division" in parameters and self.kind not in ("curve", "probability"):
            given = replace(options, zero_division=parameters.pop("zero_division")).zero_division
            options = replace(options, zero_division=None if given is None else int(given))
        for name in parameters.keys() - accepted.keys():
            takes = ", ".join(accepted) or "none"
            raise TypeError(f"{self.name} has no parameter {name!r}; it takes {takes}")
        for name, default in accepted.items():
            if default is inspect.Parameter.empty and name not in parameters:
                raise ValueError(
                    f"{self.name} needs its parameter; write imb.metric({self.name!r}, {name}=...)"
                )
        own = tuple((name, checked_parameter(name, value)) for name, value in parameters.items())
        return replace(self, options=options, own_parameters=own)

    def value(self, get: Getter, *, binary: bool = False, averaged: bool = False) -> pl.Expr:
        """The formula, over the columns or fields that `get` reads."""
        if self.per_class:
            return self.formula(Counts(get, self.options, averaged), **self.parameters)
        return self.formula(Table(get, self.options, binary), **self.parameters)

    @property
    def movement(self) -> Movement:
        """`with_false_positive`, as far as it holds under the call's options."""
        # One heavy negative can lower the effective size by more than it moves the share.
        return None if "fp_squares" in self.reads else self.with_false_positive

    @property
    def reads(self) -> frozenset[str]:
        """The counts and sums that the formula mentions."""
        return _reads(self)


@cache
def _defaults(formula: Callable[..., pl.Expr]) -> dict[str, Any]:
    _, *parameters = inspect.signature(formula).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}


@lru_cache(maxsize=1024)
def _reads(metric: Metric) -> frozenset[str]:
    is_binary = metric.kind == "table"
    return frozenset(metric.value(pl.col, binary=is_binary).meta.root_names())


METRICS: dict[str, Metric] = {}


def register(kind: Kind, **facts: Any) -> Callable[[Formula], Formula]:
    """Make a formula a metric, under its own name. `facts` are the fields of `Metric`."""

    def add(formula: Formula) -> Formula:
        METRICS[formula.__name__] = Metric(formula.__name__, kind, formula, **facts)
        return formula

    return add


def suggestion(name: str, known: Mapping[str, Metric]) -> str:
    """What a user who asked for an unknown metric may have meant."""
    spellings = {
        other: key for key, metric in known.items() for other in (key, *metric.also_called)
    }
    if close := get_close_matches(name.lower(), spellings, n=1):
        return f"did you mean {spellings[close[0]]!r}?"
    return f"choose from {', '.join(key for key, metric in known.items() if not metric.is_bound)}"


def call_name(name: str, parameters: Mapping[str, Any]) -> str:
    """The column of a metric with parameters of its own, such as `fbeta(beta=2)`."""
    shown = {key: list(v) if isinstance(v, tuple) else v for key, v in parameters.items()}
    arguments = ", ".join(f"{key}={value!r}" for key, value in shown.items())
    return f"{name}({arguments})" if parameters else name


def from_call_name(column: str) -> tuple[str, dict[str, Any]]:
    """The reverse of `call_name`. Any other text is a name with no parameters."""
    try:
        match ast.parse(column, mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
                return name, {str(word.arg): ast.literal_eval(word.value) for word in keywords}
    except (SyntaxError, ValueError):
        pass
    return column, {}


UNBOUNDED = (0, math.inf)
SIGNED = (-1, 1)

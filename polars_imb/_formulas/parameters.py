"""How a formula declares a parameter, the rules that it may choose from, and a call's conventions.

A parameter is a keyword argument, as in `beta: Annotated[float, Parameter(text, rule)] = 1`.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

MAX_LEVEL = 0.9999
MAX_BINS = 10_000
#: Edges that suit rare positives: finest where most of their probabilities lie.
DEFAULT_EDGES = (0.0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *(n / 10 for n in range(1, 11)))

#: The edges of the bins, or how many bins of equal count.
type Bins = int | Iterable[float] | None
type WeightKind = Literal["frequency", "sampling"]
#: Takes an argument's name and value. It gives the value in a plain type that hashes, or raises.
type Rule = Callable[[str, Any], Any]


class Parameter(NamedTuple):
    #: What `help` says of it.
    text: str
    rule: Rule


def number(allows: Callable[[float], bool], description: str) -> Rule:
    def rule(name: str, value: Any) -> float:
        if not (isinstance(value, Real) and allows(float(value))):
            raise ValueError(f"{name} must be {description}; got {value!r}")
        return int(value) if isinstance(value, Integral) else float(value)

    return rule


not_negative = number(lambda value: 0 <= value < math.inf, "a finite number, 0 or more")
rate = number(lambda value: 0 <= value <= 1, "a number from 0 to 1")


def boolean(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


class Share(float):
    """A share of the rows. It never equals the int of the same value, which is a number of rows."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and float(self) == float(other)

    __hash__ = float.__hash__


def rows_or_share(name: str, value: Any) -> int | Share:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1:
        return int(value)
    if isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= 1:
        return Share(value)
    raise ValueError(
        f"{name} takes an int, 1 or more, for rows, or a float above 0 and at most 1 for a "
        f"share of them; got {value!r}"
    )


def edges_or_count(name: str, bins: Any) -> int | tuple[float, ...]:
    if bins is None:
        return DEFAULT_EDGES
    if isinstance(bins, Integral) and not isinstance(bins, bool) and 1 <= int(bins) <= MAX_BINS:
        return int(bins)
    if isinstance(bins, Iterable):
        edges = list(bins)
        is_sized = 2 <= len(edges) <= MAX_BINS + 1 and all(isinstance(e, Real) for e in edges)
        if is_sized and (edges[0], edges[-1]) == (0, 1) and all(a < b for a, b in pairwise(edges)):
            return tuple(map(float, edges))
    raise ValueError(
        f"{name} must be a number of bins from 1 to {MAX_BINS:,}, or their edges, rising from 0 "
        f"to 1; got {bins!r}"
    )


ALPHA = Parameter("How much the gap between recall and specificity counts.", not_negative)
BETA = Parameter("How many times as much recall counts as precision.", not_negative)
CORRECTION = Parameter("What stands in for a recall of 0.", not_negative)
LEVEL = Parameter(
    "How often the bounds should hold the true value.",
    number(lambda value: 0 < value <= MAX_LEVEL, f"above 0 and at most {MAX_LEVEL}, such as 0.95"),
)
#: The arguments of frame functions that set a parameter. They reach only the formulas that
#: declare that very parameter, and never another one of the same name.
_ARGUMENTS = {"alpha": ALPHA, "beta": BETA, "correction": CORRECTION, "level": LEVEL}


class Conventions(NamedTuple):
    """What a call settles for all its formulas."""

    arguments: tuple[tuple[Parameter, float], ...] = ()
    zero_division: int | None = None
    weight_kind: WeightKind | None = None
    #: In a search, a ratio with nothing below the line is infinite. Everywhere else it is null.
    keeps_infinity: bool = False
    #: How many chances a search gives a bound to pass by luck.
    tries: int = 1

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Conventions:
        """From those of a function's arguments that bear on formulas."""
        zero_division = arguments.get("zero_division")
        if zero_division not in (None, 0, 1):
            raise ValueError(f"zero_division must be None, 0 or 1; got {zero_division!r}")
        given = ((p, p.rule(n, arguments[n])) for n, p in _ARGUMENTS.items() if n in arguments)
        zero_division = None if zero_division is None else int(zero_division)
        return cls(tuple(given), zero_division, arguments.get("weight_kind"))

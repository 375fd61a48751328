"""The parameters of formulas, and the values that each may take."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

from polars_imb._inputs.weights import WeightKind

MAX_LEVEL = 0.9999
MAX_BINS = 10_000
#: Edges that suit rare positives: finest where most of their probabilities lie.
DEFAULT_EDGES = (0.0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *(n / 10 for n in range(1, 11)))

#: The edges of the bins, or how many bins of equal count.
Bins: TypeAlias = int | Iterable[float] | None


class Share(float):
    """A share of the rows. It never equals the int of the same value, which is a number of rows."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and float(self) == float(other)

    __hash__ = float.__hash__


class _Rule(NamedTuple):
    allows: Callable[[float], bool]
    description: str


_NOT_NEGATIVE = _Rule(lambda value: 0 <= value < math.inf, "a finite number, 0 or more")
_RATE = _Rule(lambda value: 0 <= value <= 1, "a number from 0 to 1")
_RULES = {
    "alpha": _NOT_NEGATIVE,
    "beta": _NOT_NEGATIVE,
    "correction": _NOT_NEGATIVE,
    "fpr": _RATE,
    "precision": _RATE,
    "recall": _RATE,
    "max_fpr": _Rule(lambda value: 0 < value <= 1, "above 0 and at most 1"),
    "level": _Rule(
        lambda value: 0 < value <= MAX_LEVEL, f"above 0 and at most {MAX_LEVEL}, such as 0.95"
    ),
}


def checked_parameter(name: str, value: Any) -> Any:
    """The value in plain Python types that can be hashed, if the parameter allows it."""
    if name == "bins":
        return checked_bins(value)
    if name == "k":
        return checked_top(value, name)
    if name not in _RULES:
        if value not in (True, False):
            raise TypeError(f"{name} must be True or False; got {value!r}")
        return bool(value)
    if not (isinstance(value, Real) and _RULES[name].allows(float(value))):
        raise ValueError(f"{name} must be {_RULES[name].description}; got {value!r}")
    return int(value) if isinstance(value, Integral) else float(value)


def checked_top(value: Any, argument: str) -> int | Share:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1:
        return int(value)
    if isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= 1:
        return Share(value)
    raise ValueError(
        f"{argument} takes an int, 1 or more, for rows, or a float above 0 and at most 1 for a "
        f"share of them; got {value!r}"
    )


def checked_bins(bins: Any) -> int | tuple[float, ...]:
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
        f"bins must be a number of bins from 1 to {MAX_BINS:,}, or their edges, rising from 0 "
        f"to 1; got {bins!r}"
    )


@dataclass(frozen=True)
class Options:
    """The arguments of a call that all its formulas share."""

    alpha: float = 0.1
    beta: float = 1
    correction: float = 0
    zero_division: float | None = None
    level: float = 0.95
    weight_kind: WeightKind | None = None
    #: In a search, a ratio with nothing below the line is infinite. Everywhere else it is null.
    keeps_infinity: bool = False

    def __post_init__(self) -> None:
        for name in ("alpha", "beta", "correction", "level"):
            checked_parameter(name, getattr(self, name))
        if self.zero_division not in (None, 0, 1):
            raise ValueError(f"zero_division must be None, 0 or 1; got {self.zero_division!r}")

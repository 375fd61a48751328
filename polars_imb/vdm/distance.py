"""The definition of the distance, for Polars expressions and NumPy arrays alike."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

#: Features with few values are added up in advance, in groups of so many combinations.
_COMBINATIONS = 256


def add_up(terms: Iterable[Any]) -> Any:
    return reduce(operator.add, terms)


def feature_distance(a: Iterable[Any], b: Iterable[Any], k: float, r: float) -> Any:
    """delta^r between two values, from their probabilities class by class."""
    gaps = (abs(p - q) for p, q in zip(a, b, strict=True))
    delta = add_up(gaps if k == 1 else (gap**k for gap in gaps))
    return delta if r == 1 else delta**r


def feature_groups(sizes: Sequence[int]) -> list[list[int]]:
    """The order of addition. It follows from the table alone, so all methods round alike."""
    groups: list[list[int]] = []
    combinations = _COMBINATIONS + 1
    for feature in sorted(range(len(sizes)), key=sizes.__getitem__):
        combinations *= sizes[feature]
        if combinations > _COMBINATIONS:
            groups.append([])
            combinations = sizes[feature]
        groups[-1].append(feature)
    return groups

"""The definition of the distance, for Polars expressions and NumPy arrays alike."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

#: Features with few values are added up in advance, in groups of so many combinations.
_COMBINATIONS = 256


def add_up(terms: Iterable[Any]) -> Any:
    return reduce(operator.add, terms)


def feature_distance(
    a: Iterable[Any], b: Iterable[Any], k: float, r: float, add: Callable[[Any], Any] = add_up
) -> Any:
    """delta^r between two values, from their probabilities class by class."""
    gaps = (abs(p - q) for p, q in zip(a, b, strict=True))
    delta = add(gaps if k == 1 else (gap**k for gap in gaps))
    return delta if r == 1 else delta**r


def feature_groups(sizes: Sequence[int]) -> list[list[int]]:
    """Groups of features whose distances are added first, given each feature's number of values.

    They depend on the table alone, so a pair's distance rounds alike whatever rows come with it.
    """
    groups: list[list[int]] = []
    combinations = _COMBINATIONS + 1
    for feature in sorted(range(len(sizes)), key=sizes.__getitem__):
        combinations *= sizes[feature]
        if combinations > _COMBINATIONS:
            groups.append([])
            combinations = sizes[feature]
        groups[-1].append(feature)
    return groups

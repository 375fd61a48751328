"""Scores cut into bins, so that a group-by can count them and nothing is sorted."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import polars as pl

from polars_imb._call.columns import Input
from polars_imb._call.faults import only
from polars_imb._call.model import Model, as_threshold, threshold_dtype
from polars_imb._polars import bin_index

_ABOVE_ONE = math.nextafter(1, 2)


def to_thresholds(thresholds: Iterable[float]) -> list[float]:
    if isinstance(thresholds, str) or not isinstance(thresholds, Iterable):
        raise TypeError(f"thresholds must be a list of numbers, such as [0.5]; got {thresholds!r}")
    values: list[Any] = list(thresholds)
    if not values:
        raise ValueError("thresholds is empty; give at least one number")
    for value in values:
        if not isinstance(value, Real | Decimal) or math.isnan(value):
            raise ValueError(f"thresholds must be numbers, and not null or NaN; got {value!r}")
    return [float(value) for value in values]


class Grid:
    """Thresholds to which scores are rounded down, the same for models of any dtype."""

    def __init__(self, thresholds: Iterable[float], *, of_probabilities: bool = False) -> None:
        #: The given thresholds, going up.
        self.given = pl.Series("threshold", list(thresholds), pl.Float64).unique().sort()
        # With these too, the checks still see a score that is out of range. NaN sorts last.
        ends = [-math.inf, math.inf, math.nan, *([0.0, _ABOVE_ONE] if of_probabilities else [])]
        self.breaks = pl.concat([self.given, pl.Series(ends)]).unique().sort()

    @classmethod
    def of_edges(cls, edges: Iterable[float]) -> Grid:
        """For bins of probabilities, of which the last holds 1."""
        return cls((edge for edge in edges if edge < 1), of_probabilities=True)

    def _rounded(self, score: Input) -> pl.Series:
        """The breaks in the float type of the scores, in which some may fall together."""
        bits = 10 if score.dtype == pl.Float16 else 23 if score.dtype == pl.Float32 else 52
        breaks = [1 + 2.0**-bits if b == _ABOVE_ONE else b for b in self.breaks]
        return as_threshold(pl.Series(breaks), score).sort()

    def index(self, score: Input) -> pl.Expr:
        """How many of the breaks each score reaches."""
        rounded = self._rounded(score)
        distinct = rounded.unique(maintain_order=True)
        index = bin_index(score.values.cast(rounded.dtype), distinct)
        if len(distinct) == len(rounded):
            return index
        reached = rounded.search_sorted(distinct, "right")
        return index.replace_strict(range(1, len(distinct) + 1), reached, return_dtype=pl.UInt32)

    def threshold(self, index: pl.Expr) -> pl.Expr:
        return index.replace_strict(range(1, len(self.breaks) + 1), self.breaks)

    def shown(self, score: Input) -> pl.Series:
        """The given thresholds that still differ in the float type of the scores."""
        return self.given.filter(as_threshold(self.given, score).is_last_distinct())


def bin_between(score: Input, edges: Sequence[float]) -> pl.Expr:
    """Each probability's bin, from 0. The edges are rounded to the scores' float type."""
    dtype = threshold_dtype(score)
    inner = pl.lit(as_threshold(pl.Series(edges[1:-1], dtype=pl.Float64), score))
    return inner.search_sorted(score.values.cast(dtype), "right").cast(pl.Int64)


def edges_of_equal_count(model: Model, bins: int, *, in_groups: bool = True) -> pl.Expr:
    """The inner edges, going up. Each is a score, so that a tie is never split."""
    score = only(model.score.values.cast(pl.Float64), model.counted)
    # The small factor makes a bin that holds a whole number of rows end just after them.
    shares = [part / bins * (1 + 1e-13) for part in range(1, bins)]
    if bins == 1:
        return score.head(0)
    if model.weight is not None:
        weight = only(model.weight.as_count.cast(pl.Float64), model.counted)
        marks = pl.lit(pl.Series(shares)) * weight.sum()
        places = weight.sort_by(score).cum_sum().search_sorted(marks, "right")
    elif in_groups:
        places = (pl.lit(pl.Series(shares)) * score.len()).floor().cast(pl.Int64)
    else:  # this needs no sort, but Polars takes no list of quantiles in a group
        return score.quantile(shares, "equiprobable").explode().drop_nulls()
    return score.sort().gather(places, null_on_oob=True).drop_nulls()


def bin_of_equal_count(model: Model, bins: int) -> pl.Expr:
    """Each score's bin, from 0."""
    score = model.score.values.cast(pl.Float64)
    return edges_of_equal_count(model, bins).search_sorted(score, "right").cast(pl.Int64)

"""Scores cut into bins, so that a group-by can count them and nothing is sorted."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import polars as pl

from polars_imb._inputs.columns import Input
from polars_imb._inputs.faults import only
from polars_imb._inputs.rows import Rows, as_threshold, threshold_dtype
from polars_imb._polars import bin_index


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


@dataclass(frozen=True, eq=False)
class Grid:
    """Thresholds to which scores are rounded down."""

    #: The given thresholds going up, in the float type of the scores.
    given: pl.Series
    #: The same with both infinities and NaN, so that the checks still see such scores.
    breaks: pl.Series

    @classmethod
    def of(cls, score: Input, thresholds: Iterable[float]) -> "Grid":
        given = as_threshold(pl.Series("threshold", thresholds, pl.Float64), score).unique().sort()
        ends = pl.Series([-math.inf, math.inf, math.nan], dtype=given.dtype)  # NaN sorts last
        return cls(given, pl.concat([given, ends]).unique().sort())

    @classmethod
    def of_edges(cls, score: Input, edges: Iterable[float]) -> "Grid":
        """For probabilities. The last bin holds 1, and a score above 1 stays above it."""
        bits = 10 if score.dtype == pl.Float16 else 23 if score.dtype == pl.Float32 else 52
        above_one = 1 + 2.0**-bits
        return cls.of(score, [*(edge for edge in edges if edge < 1), above_one])

    def index(self, score: pl.Expr) -> pl.Expr:
        return bin_index(score.cast(self.given.dtype), self.breaks)

    def threshold(self, index: pl.Expr) -> pl.Expr:
        return index.replace_strict(range(1, len(self.breaks) + 1), self.breaks)


def bin_between(score: Input, edges: Sequence[float]) -> pl.Expr:
    """Each probability's bin, from 0. The edges are rounded to the scores' float type."""
    dtype = threshold_dtype(score)
    inner = pl.lit(as_threshold(pl.Series(edges[1:-1], dtype=pl.Float64), score))
    return inner.search_sorted(score.values.cast(dtype), "right").cast(pl.Int64)


def edges_of_equal_count(rows: Rows, bins: int, *, in_groups: bool = True) -> pl.Expr:
    """The inner edges, going up. Each is a score, so that a tie is never split."""
    score = only(rows.score.values.cast(pl.Float64), rows.counted)
    # The small factor makes a bin that holds a whole number of rows end just after them.
    shares = [part / bins * (1 + 1e-13) for part in range(1, bins)]
    if bins == 1:
        return score.head(0)
    if rows.weight is not None:
        weight = only(rows.weight.as_count.cast(pl.Float64), rows.counted)
        marks = pl.lit(pl.Series(shares)) * weight.sum()
        places = weight.sort_by(score).cum_sum().search_sorted(marks, "right")
    elif in_groups:
        places = (pl.lit(pl.Series(shares)) * score.len()).floor().cast(pl.Int64)
    else:  # this needs no sort, but Polars takes no list of quantiles in a group
        return score.quantile(shares, "equiprobable").explode().drop_nulls()
    return score.sort().gather(places, null_on_oob=True).drop_nulls()


def bin_of_equal_count(rows: Rows, bins: int) -> pl.Expr:
    """Each score's bin, from 0."""
    score = rows.score.values.cast(pl.Float64)
    return edges_of_equal_count(rows, bins).search_sorted(score, "right").cast(pl.Int64)

"""Counts at given thresholds: the scores are binned and counted, and never sorted."""

import math
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import polars as pl

from polars_imb.inputs import Column, Input, expressions, with_inputs
from polars_imb.query import Query, tally, within
from polars_imb.scores.columns import Scores, threshold_dtype, to_score
from polars_imb.weights import counted_cells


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


class _Bins:
    def __init__(self, score: Input, thresholds: list[float]) -> None:
        #: The thresholds as Polars would read them beside these scores, going up.
        given = pl.Series("threshold", thresholds)
        given = given.cast(score.dtype) if score.dtype.is_float() else given
        self.given = given.cast(threshold_dtype(score)).unique().sort()
        # NaN sorts above inf, so these breaks let both through for the checks to find.
        ends = pl.Series([-math.inf, math.inf, math.nan], dtype=self.given.dtype)
        self.breaks = pl.concat([self.given, ends]).unique().sort()

    def index(self, score: pl.Expr) -> pl.Expr:
        return score.cast(self.given.dtype).bin_intervals(self.breaks, labels=False)

    def threshold(self, index: pl.Expr) -> pl.Expr:
        return index.replace_strict(range(1, len(self.breaks) + 1), self.breaks)


def snap(y_score: Column, thresholds: Iterable[float]) -> pl.Expr:
    """Round each score down to the highest threshold that it reaches, else to `-inf`.

    Counts grouped by it add up, and sweep exactly at those thresholds. Null, NaN and `+inf`
    stay as they are, so that the sweep's checks still see them.

    Parameters
    ----------
    y_score
        The scores: a column name or an expression.
    thresholds
        The thresholds, in any order.

    Examples
    --------
    >>> df = pl.DataFrame({"score": [0.05, 0.1, 0.49, 0.93]})
    >>> df.select(imb.snap("score", [0.1, 0.5, 0.9]))["score"].to_list()
    [-inf, 0.1, 0.1, 0.9]
    """
    given = to_thresholds(thresholds)

    def build(inputs: dict[str, Input]) -> pl.Expr:
        score = to_score(inputs["y_score"])
        bins = _Bins(score, given)
        return bins.threshold(bins.index(score.values))

    return with_inputs(expressions(y_score=y_score), build)


def binned_counts(query: Query[Any], source: Scores, thresholds: list[float]) -> pl.LazyFrame:
    """The keys, `threshold`, tp, fp, fn and tn, at each given threshold going down."""
    keys, bins, score = query.keys, _Bins(source.score, thresholds), pl.col("y_score")
    scores = source.as_thresholds().in_columns()
    rows = query.rows(*source.inputs).with_columns(bins.index(score))
    cells = tally(rows, [*keys, "y_true", "y_score"], scores.weight)
    cells = cells.with_columns(bins.threshold(score))
    counted = counted_cells(
        [scores.truth, scores.score], scores.weight, ignore_nulls=scores.ignore_nulls
    )
    faults = [*scores.faults(counted, tallied=True), *scores.slips(counted)]
    cells = query.checked(cells, faults)
    if counted is not None:
        cells = cells.filter(counted)
    count = scores.weight.narrow(pl.col("count")) if scores.weight else pl.col("count")
    filled = cells.group_by(*keys, threshold=score).agg(
        tp=(count * scores.is_positive).sum(), fp=(count * ~scores.is_positive).sum()
    )
    grid = bins.breaks.drop_nans().reverse().to_frame().lazy()
    if keys:
        segments = query.sorted(cells.select(keys).unique())
        grid = segments.join(grid, how="cross", maintain_order="left_right")
    tp, fp = pl.col("tp"), pl.col("fp")
    return (
        grid.join(filled, [*keys, "threshold"], "left", nulls_equal=True, maintain_order="left")
        .with_columns(within(count.fill_null(0).cum_sum(), keys) for count in (tp, fp))
        .with_columns(fn=within(tp.last(), keys) - tp, tn=within(fp.last(), keys) - fp)
        .filter(pl.col("threshold").is_in(bins.given.implode()))
    )

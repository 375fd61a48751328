"""The derivatives of metrics of the scores' order, from which their bounds follow.

A step is what lies between two points of a curve. Each function tells how far its metric moves
for a unit of weight added to the `positives` of each step, and to its `negatives`. It reads one
segment's steps, which also have the running `tp` and `fp`, and `negatives_squares`.
"""

from typing import TypeAlias

import polars as pl

Slopes: TypeAlias = tuple[pl.Expr, pl.Expr]

_TP, _FP, _NEGATIVES = pl.col("tp"), pl.col("fp"), pl.col("negatives")
_RECALL, _FPR = _TP / _TP.last(), _FP / _FP.last()
_STEP_RECALL, _STEP_FPR = pl.col("positives") / _TP.last(), _NEGATIVES / _FP.last()


def _of_rates(by_positive: pl.Expr, by_negative: pl.Expr) -> Slopes:
    """For a metric of recall and fpr: more weight in one step is a smaller share for the rest."""
    return (
        (by_positive - (by_positive * _STEP_RECALL).sum()) / _TP.last(),
        (by_negative - (by_negative * _STEP_FPR).sum()) / _FP.last(),
    )


def _part_within(fpr: pl.Expr | float) -> pl.Expr:
    """How much of each step lies within a false positive rate: 0 to 1."""
    room = fpr * _FP.last() - (_FP - _NEGATIVES)
    return pl.when(_NEGATIVES > 0).then(room / _NEGATIVES).otherwise(room >= 0).clip(0, 1)


def _error_of(fpr: float) -> pl.Expr:
    """The standard error of a false positive rate; at least one row's worth."""
    one_row = pl.col("negatives_squares").sum() / _FP.last() / _FP.last()
    return (pl.max_horizontal(fpr * (1 - fpr), one_row) * one_row).sqrt()


def _recall_within(fpr: pl.Expr | float) -> pl.Expr:
    return (_STEP_RECALL * _part_within(fpr)).sum()


def roc_auc() -> Slopes:
    """A positive adds the share of negatives below it, and a negative that of positives above."""
    return _of_rates(1 - _FPR + _STEP_FPR / 2, _RECALL - _STEP_RECALL / 2)


def gini() -> Slopes:
    by_positive, by_negative = roc_auc()
    return 2 * by_positive, 2 * by_negative


def partial_auc(*, max_fpr: float, standardized: bool) -> Slopes:
    """A negative widens the area at its own height, and pushes as much out at the limit."""
    part = _part_within(max_fpr)
    scale = 1 / (2 * max_fpr - max_fpr**2) if standardized else 1
    width = max_fpr - _FPR + _STEP_FPR * (1 - part / 2)
    height = _RECALL - _STEP_RECALL * (1 - part / 2)
    # Few negatives leave the limit's place in doubt, and the curve may rise steeply just past it.
    at_limit = _recall_within(max_fpr + 2 * _error_of(max_fpr))
    return _of_rates(part * width * scale, part * (height - at_limit) * scale)


def recall_at_fpr(*, fpr: float) -> Slopes:
    """A negative above the cut moves it up, and so costs the positives that lie near it.

    The curve is a staircase, so its slope is taken over two standard errors of the rate, on the
    steeper side of the cut.
    """
    reach = 2 * _error_of(fpr)
    low, at, high = ((_STEP_RECALL * _FPR.le(fpr + side * reach)).sum() for side in (-1, 0, 1))
    slope = pl.max_horizontal(at - low, high - at) / reach
    is_above = _part_within(pl.max_horizontal(fpr, reach / 2))  # the highest negative always is
    return _of_rates(_FPR.le(fpr).cast(pl.Float64), -slope * is_above)


def average_precision() -> Slopes:
    """A row changes the precision of each positive from its own step down."""
    precision, stake = _TP / (_TP + _FP), _STEP_RECALL / (_TP + _FP)
    precision, stake = precision.fill_nan(1), stake.fill_nan(0)
    own = (precision - (precision * _STEP_RECALL).sum()) / _TP.last()
    gain, loss = ((stake * share).cum_sum(reverse=True) for share in (1 - precision, precision))
    return own + gain, -loss

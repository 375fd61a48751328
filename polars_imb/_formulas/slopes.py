"""The derivatives of metrics of the scores' order, from which their bounds follow.

Each function tells how far its metric moves for a unit of weight added to the positives of each
step of one segment's curve, and to its negatives.
"""

import polars as pl

from polars_imb._formulas.steps import part_up_to, part_within_rows, size_of_top, top_part
from polars_imb._formulas.views import Points

type Slopes = tuple[pl.Expr, pl.Expr]

_P = Points.of(pl.col)
_TP, _FP = _P.tp, _P.fp
_RECALL, _FPR = _TP / _TP.last(), _FP / _FP.last()
_STEP_RECALL, _STEP_FPR = _P.positives / _TP.last(), _P.negatives / _FP.last()
#: The share of its class that one row holds, by Kish's formula. The curve has these two columns.
_ONE_POSITIVE, _ONE_NEGATIVE = pl.col("one_positive").first(), pl.col("one_negative").first()


def _of_rates(by_positive: pl.Expr, by_negative: pl.Expr) -> Slopes:
    """For a metric of recall and fpr: more weight in one step is a smaller share for the rest."""
    return (
        (by_positive - (by_positive * _STEP_RECALL).sum()) / _TP.last(),
        (by_negative - (by_negative * _STEP_FPR).sum()) / _FP.last(),
    )


def _part_within(fpr: pl.Expr | float) -> pl.Expr:
    """How much of each step lies within a false positive rate: 0 to 1."""
    return part_up_to(fpr * _FP.last(), _P.previous_fp, _FP)


def _error_of(rate: float, one_row: pl.Expr) -> pl.Expr:
    """The standard error of a rate; at least one row's worth."""
    return (pl.max_horizontal(rate * (1 - rate), one_row) * one_row).sqrt()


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
    # Few negatives leave the limit's place unsure, and the curve may rise steeply just past it.
    at_limit = (_STEP_RECALL * _part_within(max_fpr + 2 * _error_of(max_fpr, _ONE_NEGATIVE))).sum()
    return _of_rates(part * width * scale, part * (height - at_limit) * scale)


def recall_at_fpr(*, fpr: float) -> Slopes:
    """A negative above the cut moves it up, and so costs the positives that lie near it.

    The curve is a staircase, so its slope is taken over two standard errors of the rate, on the
    steeper side of the cut.
    """
    reach = 2 * _error_of(fpr, _ONE_NEGATIVE)
    low, at, high = ((_STEP_RECALL * _FPR.le(fpr + side * reach)).sum() for side in (-1, 0, 1))
    slope = pl.max_horizontal(at - low, high - at) / reach
    is_above = _part_within(pl.max_horizontal(fpr, reach / 2))  # the highest negative always is
    return _of_rates(_FPR.le(fpr).cast(pl.Float64), -slope * is_above)


def average_precision() -> Slopes:
    """A row changes the precision of each positive from its own step down."""
    precision, share = _TP / (_TP + _FP), _STEP_RECALL / (_TP + _FP)
    precision, share = precision.fill_nan(1), share.fill_nan(0)
    own = (precision - (precision * _STEP_RECALL).sum()) / _TP.last()
    gain, loss = ((share * part).cum_sum(reverse=True) for part in (1 - precision, precision))
    return own + gain, -loss


def precision_at_recall(*, recall: float) -> Slopes:
    """A row above the cut enters the precision. Any positive also moves the cut along the curve.

    As in `recall_at_fpr`, the curve's slope is taken on the steeper side of the cut.
    """
    precision = (_TP / (_TP + _FP)).fill_nan(0)

    def best_from(floor: pl.Expr | float) -> pl.Expr:
        return (precision * (floor * (1 - 1e-12) <= _RECALL)).max()

    reach, at = 2 * _error_of(recall, _ONE_POSITIVE), best_from(recall)
    low, high = best_from(recall - reach), best_from((recall + reach).clip(0, 1))
    slope = pl.max_horizontal(low - at, at - high) / reach
    cut = (_TP + _FP).filter(recall * (1 - 1e-12) <= _RECALL, _TP > 0).first()
    is_above = (cut >= _TP + _FP).cast(pl.Float64)
    by_moving, _ = _of_rates(slope * is_above, is_above)
    return is_above * (1 - at) / cut + by_moving, -is_above * at / cut


def _found_in_top(k: float) -> Slopes:
    """For the positives in the top k. A row that enters it pushes out one that lay at the cut."""
    size, everyone = size_of_top(_P, k), (_TP + _FP).last()
    # The rows near the cut tell its precision. This window balances their noise and their bias.
    reach = size * (_ONE_POSITIVE * _TP.last() / size).cbrt().clip(0, 1)
    is_near = part_within_rows(_P, size + reach) - part_within_rows(_P, size - reach)
    at_cut = (is_near * _P.positives).sum() / (is_near * (_P.positives + _P.negatives)).sum()
    at_cut, part = at_cut * (size < everyone), top_part(_P, k)
    return part * (1 - at_cut), -part * at_cut


def precision_at_k(*, k: float) -> Slopes:
    by_positive, by_negative = _found_in_top(k)
    return by_positive / size_of_top(_P, k), by_negative / size_of_top(_P, k)


def recall_at_k(*, k: float) -> Slopes:
    by_positive, by_negative = _found_in_top(k)
    recall = (top_part(_P, k) * _STEP_RECALL).sum()
    return (by_positive - recall) / _TP.last(), by_negative / _TP.last()

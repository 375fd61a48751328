"""Metrics of the whole table of classes. `polars_imb.metrics` says what each one means."""

from typing import Annotated

import polars as pl

from polars_imb._formulas.metric import SIGNED, UNBOUNDED, register
from polars_imb._formulas.one_class import flagged, negatives, positives, recall
from polars_imb._formulas.parameters import CORRECTION
from polars_imb._formulas.proportions import proportion
from polars_imb._formulas.sums import Sum
from polars_imb._formulas.views import Classes, OfClass, Quadrants, product

RANK_ERROR = Sum("rank_error", lambda row: row.rank_error, never_negative=True)
SQUARED_RANK_ERROR = Sum("squared_rank_error", lambda row: row.rank_error**2, never_negative=True)


def _occurs(c: Quadrants) -> pl.Expr:
    return positives(c) > 0


def _mean(t: Classes, value: OfClass, among: OfClass = _occurs) -> pl.Expr:
    """The mean over the classes that truly occur, or over those that `among` picks."""
    total = t.sum(lambda c: pl.when(among(c)).then(value(c)).otherwise(0.0))
    classes = t.sum(lambda c: among(c).cast(pl.Int64))
    return pl.when(classes > 0).then(total / classes)


def _if_several_classes(t: Classes, value: pl.Expr) -> pl.Expr:
    return pl.when(t.sum(lambda c: _occurs(c).cast(pl.Int64)) > 1).then(value)


proportion("accuracy", ["tp"], ["fn"], kind="table", better="higher", with_false_positive=-1)
proportion("error_rate", ["fn"], ["tp"], kind="table", better="lower", with_false_positive=1)


@register("table", range=(0, 1), with_false_positive=0, is_truth_only=True, is_largest_share=True)
def baseline_accuracy(t: Classes) -> pl.Expr:
    return t.each.ratio(t.max(positives), t.sum(positives))


@register("table", better="higher", range=(0, 1), with_false_positive=-1)
def balanced_accuracy(t: Classes) -> pl.Expr:
    return _if_several_classes(t, _mean(t, recall))


def geometric_mean_recall(t: Classes, correction: float, among: OfClass = _occurs) -> pl.Expr:
    def log_recall(c: Quadrants) -> pl.Expr:
        return pl.when(c.tp > 0).then(recall(c)).otherwise(float(correction)).log()

    return _mean(t, log_recall, among).exp()  # the product of many recalls would underflow


@register(
    "table", better="higher", range=(0, 1), with_false_positive=-1, also_called=("geometric_mean",)
)
def gmean(t: Classes, *, correction: Annotated[float, CORRECTION] = 0) -> pl.Expr:
    return _if_several_classes(t, geometric_mean_recall(t, correction))


def _covariance(c: Quadrants) -> pl.Expr:
    return product(c.tp, c.tn) - product(c.fp, c.fn)


@register(
    "table",
    better="higher",
    range=SIGNED,
    with_false_positive=-1,
    also_called=("matthews_corrcoef",),
)
def mcc(t: Classes) -> pl.Expr:
    truth = t.sum(lambda c: product(positives(c), negatives(c)))
    prediction = t.sum(lambda c: product(flagged(c), c.fn + c.tn))
    # Dividing first avoids a product of four counts, which large weights would overflow.
    correlation = t.sum(_covariance) / truth * (truth / prediction).sqrt()
    value = pl.when(prediction > 0).then(correlation.clip(-1, 1)).otherwise(0.0)
    return pl.when(truth > 0).then(value)


@register("table", better="higher", range=SIGNED, also_called=("cohen_kappa",))
def kappa(t: Classes) -> pl.Expr:
    chance_errors = t.sum(lambda c: product(positives(c), c.fn + c.tn))
    return t.each.ratio(t.sum(_covariance), chance_errors)


@register("ordered", better="lower", range=UNBOUNDED)
def macro_mae(t: Classes) -> pl.Expr:
    return _mean(t, lambda c: c.sum(RANK_ERROR, "fn") / positives(c))


@register("ordered", better="lower", range=UNBOUNDED)
def macro_mse(t: Classes) -> pl.Expr:
    return _mean(t, lambda c: c.sum(SQUARED_RANK_ERROR, "fn") / positives(c))


@register("ordered", better="higher", range=SIGNED)
def quadratic_kappa(t: Classes) -> pl.Expr:
    size = t.sum(positives)
    # Count ranks from the largest class, so that large ones do not lose precision when squared.
    rank = t.each.get("rank") - t.each.get("rank").sort_by(positives(t.each)).last()
    cross = t.sum(lambda c: positives(c) * rank) * t.sum(lambda c: flagged(c) * rank) / size
    chance = t.sum(lambda c: (positives(c).cast(pl.Float64) + flagged(c)) * rank**2) - 2 * cross
    errors = t.sum(lambda c: c.sum(SQUARED_RANK_ERROR, "fn"))
    return t.each.ratio(chance - errors, chance.fill_nan(0))

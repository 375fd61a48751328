"""Metrics of one class against all others. `polars_imb.metrics` says what each one means."""

import math
from typing import Literal, TypeVar

import polars as pl

from polars_imb._formulas.metric import METRICS, SIGNED, UNBOUNDED, Metric, Movement, register
from polars_imb._formulas.proportions import proportion
from polars_imb._formulas.tables import Counts, Term, quotient

Value = TypeVar("Value", pl.Expr, float)
_ANY_NUMBER = (-math.inf, math.inf)


def _quadrant(name: str, better: Literal["higher", "lower"], with_false_positive: Movement) -> None:
    """Register a quadrant's count, and the sum of its amounts."""
    # An amount may be negative, so one more of them can move a sum either way.
    of_amount: Movement = 0 if with_false_positive == 0 else None
    for column, span, movement in (
        (name, UNBOUNDED, with_false_positive),
        (f"{name}_amount", _ANY_NUMBER, of_amount),
    ):
        METRICS[column] = Metric(column, "count", _read(column), better, span, movement)


def _read(column: str) -> Term:
    return lambda c: c.get(column)


_quadrant("tp", "higher", with_false_positive=0)
_quadrant("fp", "lower", with_false_positive=1)
_quadrant("fn", "lower", with_false_positive=0)
_quadrant("tn", "higher", with_false_positive=-1)


@register("count", range=UNBOUNDED, with_false_positive=0, is_truth_only=True)
def positives(c: Counts) -> pl.Expr:
    return c.tp + c.fn


@register("count", range=UNBOUNDED, with_false_positive=0, is_truth_only=True)
def negatives(c: Counts) -> pl.Expr:
    return c.fp + c.tn


@register("count", range=UNBOUNDED, with_false_positive=1, also_called=("alerts",))
def flagged(c: Counts) -> pl.Expr:
    return c.tp + c.fp


precision = proportion(
    "precision",
    "tp",
    "fp",
    owed="fn",
    better="higher",
    with_false_positive=-1,
    also_called=("ppv",),
)
recall = proportion(
    "recall", "tp", "fn", better="higher", with_false_positive=0, also_called=("tpr",)
)
sensitivity = proportion("sensitivity", "tp", "fn", better="higher", with_false_positive=0)
specificity = proportion(
    "specificity", "tn", "fp", better="higher", with_false_positive=-1, also_called=("tnr",)
)
npv = proportion("npv", "tn", "fn", owed="fp", better="higher", with_false_positive=-1)
fpr = proportion("fpr", "fp", "tn", better="lower", with_false_positive=1)
fnr = proportion("fnr", "fn", "tp", better="lower", with_false_positive=0)
jaccard = proportion(
    "jaccard", "tp", "fp + fn", better="higher", with_false_positive=-1, also_called=("iou",)
)
prevalence = proportion(
    "prevalence", "tp + fn", "fp + tn", with_false_positive=0, is_truth_only=True
)
flag_rate = proportion(
    "flag_rate", "tp + fp", "fn + tn", with_false_positive=1, also_called=("selection_rate",)
)


@register("class", better="higher", with_false_positive=-1)
def fbeta(c: Counts, *, beta: float = 1) -> pl.Expr:
    weight = float(beta) ** 2
    hits = (1 + weight) * c.tp
    return c.ratio(hits, hits + (c.fp + (c.fn if weight == 1 else weight * c.fn)), owed=c.fn)


@register("class", better="higher", with_false_positive=-1, also_called=("f1_score",))
def f1(c: Counts) -> pl.Expr:
    return fbeta(c, beta=1)


@register("class", better="higher", range=SIGNED, with_false_positive=-1)
def youden(c: Counts) -> pl.Expr:
    return recall(c) + specificity(c) - 1


# The next three take plain numbers too, which is how `polars_imb.arrays` calls them.
def geometric(recall: Value, specificity: Value) -> Value:
    root: Value = (recall * specificity) ** 0.5
    return root


def dominance_of(recall: Value, specificity: Value) -> Value:
    return recall - specificity


def index_balanced(value: Value, dominance: Value, *, alpha: float, squared: bool) -> Value:
    return (1 + alpha * dominance) * (value**2 if squared else value)


@register("class", better="higher", with_false_positive=-1)
def geo(c: Counts) -> pl.Expr:
    return geometric(recall(c), specificity(c))


def dominance(c: Counts) -> pl.Expr:
    return dominance_of(recall(c), specificity(c))


@register("class", better="higher", range=_ANY_NUMBER)
def iba(c: Counts, *, alpha: float = 0.1, squared: bool = True) -> pl.Expr:
    return index_balanced(geo(c), dominance(c), alpha=alpha, squared=squared)


@register("class", better="higher", range=UNBOUNDED, with_false_positive=-1)
def lift(c: Counts) -> pl.Expr:
    return quotient(precision(c), prevalence(c))


def _likelihood_ratio(c: Counts, of_positives: pl.Expr, of_negatives: pl.Expr) -> pl.Expr:
    if c.options.keeps_infinity:
        return (of_positives / of_negatives).fill_nan(None)
    return quotient(of_positives, of_negatives)


@register("class", better="higher", range=UNBOUNDED, with_false_positive=-1)
def lr_positive(c: Counts) -> pl.Expr:
    return _likelihood_ratio(c, recall(c), fpr(c))


@register("class", better="lower", range=UNBOUNDED, with_false_positive=1)
def lr_negative(c: Counts) -> pl.Expr:
    return _likelihood_ratio(c, fnr(c), specificity(c))


@register("class", better="higher", with_false_positive=0, by_amount=METRICS["recall"])
def amount_recall(c: Counts) -> pl.Expr:
    # Refunds can make the whole negative, and a share of that is still defined.
    found, whole = c.get("tp_amount"), c.total("tp_amount", "fn_amount")
    is_zero = whole.abs() <= 1e-12 * found.abs()  # they cancel, up to rounding
    return c.ratio(found * whole.sign(), whole.abs() * ~is_zero)


@register("class", better="higher", range=(-math.inf, 1))
def net_benefit(c: Counts) -> pl.Expr:
    threshold = c.get("threshold").cast(pl.Float64)
    value = quotient(c.tp - c.fp * threshold / (1 - threshold), positives(c) + negatives(c))
    return pl.when(threshold.is_between(0, 1, closed="left")).then(value)

"""Metrics of one class against all others. `polars_imb.metrics` says what each one means."""

import math
from typing import Annotated, Literal

import polars as pl

from polars_imb._formulas.metric import METRICS, SIGNED, UNBOUNDED, Metric, Movement, register
from polars_imb._formulas.parameters import ALPHA, BETA, Parameter, boolean
from polars_imb._formulas.proportions import proportion
from polars_imb._formulas.sums import AMOUNT, Quadrant, Sum
from polars_imb._formulas.views import Quadrants, quotient

_SQUARED = Parameter("Square the metric before scaling it.", boolean)
_RATE = {"better": "higher", "range": (0, 1)}


def _quadrant(name: Quadrant, better: Literal["higher", "lower"], movement: Movement) -> None:
    """Register a quadrant's count, and the sum of its amounts."""
    METRICS[name] = Metric(name, "count", lambda c: c.count(name), better, UNBOUNDED, movement)
    METRICS[f"{name}_amount"] = Metric(
        f"{name}_amount",
        "count",
        lambda c: c.sum(AMOUNT, name),
        better,
        # An amount may be negative, so one more of them can move a sum either way.
        with_false_positive=0 if movement == 0 else None,
    )


_quadrant("tp", "higher", movement=0)
_quadrant("fp", "lower", movement=1)
_quadrant("fn", "lower", movement=0)
_quadrant("tn", "higher", movement=-1)


@register("count", range=UNBOUNDED, with_false_positive=0, is_truth_only=True)
def positives(c: Quadrants) -> pl.Expr:
    return c.tp + c.fn


@register("count", range=UNBOUNDED, with_false_positive=0, is_truth_only=True)
def negatives(c: Quadrants) -> pl.Expr:
    return c.fp + c.tn


@register("count", range=UNBOUNDED, with_false_positive=1, also_called=("alerts",))
def flagged(c: Quadrants) -> pl.Expr:
    return c.tp + c.fp


precision = proportion(
    "precision",
    ["tp"],
    ["fp"],
    missed="fn",
    better="higher",
    with_false_positive=-1,
    also_called=("ppv",),
)
recall = proportion(
    "recall", ["tp"], ["fn"], better="higher", with_false_positive=0, also_called=("tpr",)
)
sensitivity = proportion("sensitivity", ["tp"], ["fn"], better="higher", with_false_positive=0)
specificity = proportion(
    "specificity", ["tn"], ["fp"], better="higher", with_false_positive=-1, also_called=("tnr",)
)
npv = proportion("npv", ["tn"], ["fn"], missed="fp", better="higher", with_false_positive=-1)
fpr = proportion("fpr", ["fp"], ["tn"], better="lower", with_false_positive=1)
fnr = proportion("fnr", ["fn"], ["tp"], better="lower", with_false_positive=0)
jaccard = proportion(
    "jaccard", ["tp"], ["fp", "fn"], better="higher", with_false_positive=-1, also_called=("iou",)
)
prevalence = proportion(
    "prevalence", ["tp", "fn"], ["fp", "tn"], with_false_positive=0, is_truth_only=True
)
flag_rate = proportion(
    "flag_rate", ["tp", "fp"], ["fn", "tn"], with_false_positive=1, also_called=("selection_rate",)
)


@register("class", **_RATE, with_false_positive=-1)
def fbeta(c: Quadrants, *, beta: Annotated[float, BETA] = 1) -> pl.Expr:
    weight = float(beta) ** 2
    hits = (1 + weight) * c.tp
    whole = hits + (c.fp + (c.fn if weight == 1 else weight * c.fn))
    # Only under beta=0 can a class have missed rows and still be 0/0.
    return c.ratio(hits, whole, missed=None if weight else c.fn)


@register("class", **_RATE, with_false_positive=-1, also_called=("f1_score",))
def f1(c: Quadrants) -> pl.Expr:
    return fbeta(c, beta=1)


@register("class", better="higher", range=SIGNED, with_false_positive=-1)
def youden(c: Quadrants) -> pl.Expr:
    return recall(c) + specificity(c) - 1


# The next three take plain numbers too, which is how `polars_imb.arrays` calls them.
def geometric[Value: (pl.Expr, float)](recall: Value, specificity: Value) -> Value:
    root: Value = (recall * specificity) ** 0.5
    return root


def dominance_of[Value: (pl.Expr, float)](recall: Value, specificity: Value) -> Value:
    return recall - specificity


def index_balanced[Value: (pl.Expr, float)](
    value: Value, dominance: Value, *, alpha: float, squared: bool
) -> Value:
    return (1 + alpha * dominance) * (value**2 if squared else value)


@register("class", **_RATE, with_false_positive=-1)
def geo(c: Quadrants) -> pl.Expr:
    return geometric(recall(c), specificity(c))


def dominance(c: Quadrants) -> pl.Expr:
    return dominance_of(recall(c), specificity(c))


@register("class", better="higher")
def iba(
    c: Quadrants, *, alpha: Annotated[float, ALPHA] = 0.1, squared: Annotated[bool, _SQUARED] = True
) -> pl.Expr:
    return index_balanced(geo(c), dominance(c), alpha=alpha, squared=squared)


@register("class", better="higher", range=UNBOUNDED, with_false_positive=-1)
def lift(c: Quadrants) -> pl.Expr:
    return quotient(precision(c), prevalence(c))


def _likelihood_ratio(c: Quadrants, of_positives: pl.Expr, of_negatives: pl.Expr) -> pl.Expr:
    if c.conventions.keeps_infinity:
        return (of_positives / of_negatives).fill_nan(None)
    return quotient(of_positives, of_negatives)


@register("class", better="higher", range=UNBOUNDED, with_false_positive=-1)
def lr_positive(c: Quadrants) -> pl.Expr:
    return _likelihood_ratio(c, recall(c), fpr(c))


@register("class", better="lower", range=UNBOUNDED, with_false_positive=1)
def lr_negative(c: Quadrants) -> pl.Expr:
    return _likelihood_ratio(c, fnr(c), specificity(c))


@register("class", **_RATE, with_false_positive=0)
def amount_recall(c: Quadrants) -> pl.Expr:
    # Refunds can make the whole negative, and a share of that is still defined.
    found, whole = c.sum(AMOUNT, "tp"), c.sum(AMOUNT, "tp", "fn")
    is_zero = whole.abs() <= 1e-12 * found.abs()  # they cancel, up to rounding
    return c.ratio(found * whole.sign(), whole.abs() * ~is_zero)


#: Whoever acts at a risk of t says that a false alarm costs t / (1 - t) of a find.
THRESHOLD_ODDS = Sum(
    "threshold_odds",
    lambda row: (
        pl.when(row.threshold.is_between(0, 1, closed="left"))
        .then(row.threshold / (1 - row.threshold))
        .otherwise(math.nan)
    ),
)


@register("class", better="higher", range=(-math.inf, 1))
def net_benefit(c: Quadrants) -> pl.Expr:
    # The other rows' cost enters only so that a threshold which is no risk always gives null.
    cost = c.sum(THRESHOLD_ODDS, "fp") + 0 * c.sum(THRESHOLD_ODDS, "tp", "fn", "tn")
    return quotient(c.tp - cost, positives(c) + negatives(c)).fill_nan(None)

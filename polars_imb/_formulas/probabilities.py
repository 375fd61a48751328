"""Metrics of probabilities. `polars_imb.metrics` says what each one means."""

import math
import sys
from typing import Annotated

import polars as pl

from polars_imb._formulas.metric import METRICS, UNBOUNDED, Metric, register
from polars_imb._formulas.parameters import DEFAULT_EDGES, Bins, Parameter, edges_or_count
from polars_imb._formulas.sums import Sum
from polars_imb._formulas.views import Quadrants, quotient

_EPSILON = sys.float_info.epsilon
_AT_MOST_ONE = (-math.inf, 1)
_BINS = Parameter(
    "The edges of the bins, or how many of equal count, as in `calibration`.", edges_or_count
)


def _surprise(probability: pl.Expr) -> pl.Expr:
    return -probability.clip(_EPSILON, 1 - _EPSILON).log()


SCORE = Sum("score", lambda row: row.score, never_negative=True)
SQUARED_ERROR = Sum(
    "squared_error", lambda row: (row.score - row.is_positive).pow(2), never_negative=True
)
SURPRISE = Sum(
    "surprise",
    lambda row: _surprise(pl.when(row.is_positive).then(row.score).otherwise(1 - row.score)),
    never_negative=True,
)


def _class_shares(c: Quadrants) -> tuple[pl.Expr, pl.Expr]:
    return quotient(c.count("positives"), c.count()), quotient(c.count("negatives"), c.count())


@register("probability", better="lower", range=(0, 1), also_called=("brier_score",))
def brier(c: Quadrants) -> pl.Expr:
    return c.mean(SQUARED_ERROR)


@register("probability", better="lower", range=UNBOUNDED, also_called=("cross_entropy",))
def log_loss(c: Quadrants) -> pl.Expr:
    return c.mean(SURPRISE)


@register("probability", better="higher", range=_AT_MOST_ONE)
def brier_skill(c: Quadrants) -> pl.Expr:
    positive, negative = _class_shares(c)
    return 1 - quotient(brier(c), positive * negative)


@register("probability", better="higher", range=_AT_MOST_ONE)
def log_loss_skill(c: Quadrants) -> pl.Expr:
    positive, negative = _class_shares(c)
    entropy = positive * _surprise(positive) + negative * _surprise(negative)
    return pl.when(positive > 0, negative > 0).then(1 - log_loss(c) / entropy)


@register("probability", range=(0, 1))
def mean_score(c: Quadrants) -> pl.Expr:
    return c.mean(SCORE)


@register("probability", range=UNBOUNDED)
def observed_to_expected(c: Quadrants) -> pl.Expr:
    return quotient(c.count("positives"), c.sum(SCORE))


@register("probability", better="lower", range=(0, 1), also_called=("calibration_error",))
def ece(c: Quadrants, *, bins: Annotated[Bins, _BINS] = DEFAULT_EDGES) -> pl.Expr:
    return quotient((c.sum(SCORE) - c.count("positives")).abs().sum(), c.count().sum())


def _over_classes(values: pl.Expr) -> pl.Expr:
    return pl.when(values.count() > 0).then(values.sum())


@register("multiclass", better="lower", range=(0, 2), of_each_class=METRICS["brier"])
def multiclass_brier(values: pl.Expr) -> pl.Expr:
    return _over_classes(values)


# Only the probability of a row's true class enters the loss, so each class adds its own rows'.
_OWN_LOSS = Metric(
    "log_loss", "probability", lambda c: quotient(c.sum(SURPRISE, "positives"), c.count())
)


@register("multiclass", better="lower", range=UNBOUNDED, of_each_class=_OWN_LOSS)
def multiclass_log_loss(values: pl.Expr) -> pl.Expr:
    return _over_classes(values)

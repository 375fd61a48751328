"""Metrics of probabilities. `polars_imb.metrics` says what each one means.

Each aggregates the sums of a segment's bins: `count`, `positives`, and those of `row_values`.
A metric with no parameter `bins` may get all rows in one bin.
"""

import math
import sys

import polars as pl

from polars_imb._formulas.metric import METRICS, UNBOUNDED, Metric, register
from polars_imb._formulas.parameters import DEFAULT_EDGES, Bins
from polars_imb._formulas.tables import Table, quotient

_EPSILON = sys.float_info.epsilon
_AT_MOST_ONE = (-math.inf, 1)


def _surprise(probability: pl.Expr) -> pl.Expr:
    return -probability.clip(_EPSILON, 1 - _EPSILON).log()


def row_values(is_positive: pl.Expr, score: pl.Expr) -> dict[str, pl.Expr]:
    """What each row adds to the sums, before its weight. None of them is negative."""
    score = score.cast(pl.Float64)
    return {
        "score": score,
        "squared_error": (score - is_positive).pow(2),
        "surprise": _surprise(pl.when(is_positive).then(score).otherwise(1 - score)),
        "positives_surprise": _surprise(score) * is_positive,
    }


def _mean(t: Table, name: str) -> pl.Expr:
    return quotient(t.get(name).sum(), t.get("count").sum())


@register("probability", better="lower", loss="squared_error", also_called=("brier_score",))
def brier(t: Table) -> pl.Expr:
    return _mean(t, "squared_error")


@register(
    "probability", better="lower", range=UNBOUNDED, loss="surprise", also_called=("cross_entropy",)
)
def log_loss(t: Table) -> pl.Expr:
    return _mean(t, "surprise")


@register("probability", better="higher", range=_AT_MOST_ONE)
def brier_skill(t: Table) -> pl.Expr:
    return 1 - quotient(brier(t), _mean(t, "positives") * _mean(t, "negatives"))


@register("probability", better="higher", range=_AT_MOST_ONE)
def log_loss_skill(t: Table) -> pl.Expr:
    shares = _mean(t, "positives"), _mean(t, "negatives")
    entropy = shares[0] * _surprise(shares[0]) + shares[1] * _surprise(shares[1])
    return pl.when((shares[0] > 0) & (shares[1] > 0)).then(1 - log_loss(t) / entropy)


@register("probability")
def mean_score(t: Table) -> pl.Expr:
    return _mean(t, "score")


@register("probability", range=UNBOUNDED)
def observed_to_expected(t: Table) -> pl.Expr:
    return quotient(t.get("positives").sum(), t.get("score").sum())


@register("probability", better="lower", also_called=("calibration_error",))
def ece(t: Table, *, bins: Bins = DEFAULT_EDGES) -> pl.Expr:
    return quotient((t.get("score") - t.get("positives")).abs().sum(), t.get("count").sum())


def _over_classes(t: Table) -> pl.Expr:
    return pl.when(t.get("value").count() > 0).then(t.get("value").sum())


@register("multiclass", better="lower", range=(0, 2), of_each_class=METRICS["brier"])
def multiclass_brier(t: Table) -> pl.Expr:
    return _over_classes(t)


# Only the probability of a row's true class enters the loss, so each class adds its own rows'.
_OWN_LOSS = Metric("log_loss", "probability", lambda t: _mean(t, "positives_surprise"))


@register("multiclass", better="lower", range=UNBOUNDED, of_each_class=_OWN_LOSS)
def multiclass_log_loss(t: Table) -> pl.Expr:
    return _over_classes(t)

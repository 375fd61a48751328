"""The influence of rows on metrics of the scores' order.

A step is what lies between two points of a curve. Each function in `INFLUENCES` is the
derivative of a formula, by the weight of the positives in each step, and by that of the negatives.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

import polars as pl

from polars_imb._counts.curve import Curve
from polars_imb._formulas import order
from polars_imb._formulas.metric import Metric
from polars_imb._formulas.order import gained
from polars_imb._inference.influence import COUNT, PSEUDO_ROWS, Influence, centres_of, unit

Pair: TypeAlias = tuple[pl.Expr, pl.Expr]

_TP, _FP = pl.col("tp"), pl.col("fp")
_POSITIVES, _NEGATIVES = pl.col("positives"), pl.col("negatives")
_CLASSES = {"tp": "positives", "fp": "negatives"}
_STEP_FPR, _STEP_RECALL = _NEGATIVES / _FP.last(), _POSITIVES / _TP.last()


def _of_rates(by_positive: pl.Expr, by_negative: pl.Expr) -> Pair:
    """For a metric of recall and fpr: more weight in one step is a smaller share for the rest."""
    return (
        (by_positive - (by_positive * _STEP_RECALL).sum()) / _TP.last(),
        (by_negative - (by_negative * _STEP_FPR).sum()) / _FP.last(),
    )


def _area(scale: float) -> Pair:
    """A positive adds the share of negatives below it, and a negative that of positives above."""
    below, above = _STEP_FPR / 2 - _FP / _FP.last(), _TP / _TP.last() - _STEP_RECALL / 2
    return _of_rates(below * scale, above * scale)


def _part_up_to(fpr: float) -> pl.Expr:
    """How much of each step lies within a false positive rate."""
    room = fpr * _FP.last() - (_FP - _NEGATIVES)
    return pl.when(_NEGATIVES > 0).then(room / _NEGATIVES).otherwise(room >= 0).clip(0, 1)


def _partial_area(*, max_fpr: float, standardized: bool) -> Pair:
    part, scale = _part_up_to(max_fpr), 1 / (2 * max_fpr - max_fpr**2) if standardized else 1
    width = max_fpr - _FP / _FP.last() + _STEP_FPR * (1 - part / 2)
    height = _TP / _TP.last() - _STEP_RECALL * (1 - part / 2)
    # A negative widens the area at its own height, and pushes as much out at the limit.
    lost = (_STEP_RECALL * part).sum()
    return _of_rates(part * width * scale, part * (height - lost) * scale)


def _recall_at_fpr(*, fpr: float) -> Pair:
    """A negative above the cut moves it up, and so costs the positives that lie near it.

    The curve is a staircase, so its slope is taken over the steeper side of the cut, as far as
    two standard errors of the rate.
    """
    size = _FP.last() / unit(_FP.last(), pl.col("negatives_squares").sum())
    reach = 2 * ((fpr * (1 - fpr) + 1 / size) / size).sqrt()
    low, at, high = (
        (_STEP_RECALL * (_FP / _FP.last() <= fpr + side * reach)).sum() for side in (-1, 0, 1)
    )
    slope = pl.max_horizontal(at - low, high - at) / reach
    return _of_rates((_FP / _FP.last() <= fpr).cast(pl.Float64), -slope * _part_up_to(fpr))


def _average_precision() -> Pair:
    """A row changes the precision of each positive from its own step down."""
    flagged = _TP + _FP
    precision, stake = (_TP / flagged).fill_nan(1), (_STEP_RECALL / flagged).fill_nan(0)
    own = (precision - (precision * _STEP_RECALL).sum()) / _TP.last()
    gain, loss = ((stake * share).cum_sum(reverse=True) for share in (1 - precision, precision))
    return own + gain, -loss


INFLUENCES: dict[Callable[..., pl.Expr], Callable[..., Pair]] = {
    order.roc_auc: partial(_area, 1),
    order.gini: partial(_area, 2),
    order.partial_auc: _partial_area,
    order.recall_at_fpr: _recall_at_fpr,
    order.average_precision: _average_precision,
}


def _steps(curve: Curve) -> pl.DataFrame:
    """Each step that has rows: its `threshold`, the `next` one, and each class's sums."""
    sums: dict[str, pl.Expr] = {}
    for running, name in _CLASSES.items():
        squares = f"{running}_squares" if "squares" in curve.sums else running
        sums |= {name: gained(pl.col(running)), f"{name}_squares": gained(pl.col(squares))}
    columns = {name: value.cast(pl.Float64).over("segment") for name, value in sums.items()}
    threshold = pl.col("threshold").cast(pl.Float64)
    steps = curve.points.select(
        "segment", threshold, next=threshold.shift(-1).over("segment"), is_real=True, **columns
    )
    return steps.filter(_POSITIVES + _NEGATIVES > 0).collect(engine="in-memory")


def _with_pseudo_rows(steps: pl.DataFrame) -> pl.DataFrame:
    """Give each class a pseudo-row above all scores, and one below."""
    units = steps.group_by("segment").agg(
        unit(pl.col(name).sum(), pl.col(f"{name}_squares").sum()).alias(name)
        for name in _CLASSES.values()
    )
    positive, negative = (
        units.select(
            "segment",
            pl.col(name) * PSEUDO_ROWS,
            (PSEUDO_ROWS * pl.col(name) ** 2).alias(f"{name}_squares"),
            is_real=False,
        )
        for name in _CLASSES.values()
    )
    steps = pl.concat([positive, negative, steps, negative, positive], how="diagonal")
    return steps.with_columns(pl.col("^(positives|negatives).*$").fill_null(0))


def influence_of_curve(
    curve: Curve, metrics: Mapping[str, Metric], score: str | None, *, is_smoothed: bool
) -> Influence:
    """`curve` has the one key `segment`. `score` is the cells' column of scores, if any."""
    steps = _with_pseudo_rows(_steps(curve)) if is_smoothed else _steps(curve)
    steps = steps.with_columns(
        pl.col(name).cum_sum().over("segment").alias(running) for running, name in _CLASSES.items()
    )
    pairs = {name: INFLUENCES[m.formula](**m.parameters) for name, m in metrics.items()}
    by_class = pl.concat(
        steps.lazy()
        .select(
            "segment",
            "is_real",
            *(["threshold", "next"] if score else []),
            y_true=side == 0,
            count=own,
            squares=f"{own}_squares",
            **{name: pair[side].over("segment").fill_nan(None) for name, pair in pairs.items()},
        )
        .filter(COUNT > 0)
        for side, own in enumerate(_CLASSES.values())
    ).collect(engine="in-memory")
    real, pseudo = by_class.filter("is_real").drop("is_real"), by_class.filter(~pl.col("is_real"))
    smoothed = Curve(steps.lazy(), ["segment"], ["count"], steps.height).measure(metrics)
    pulls = pseudo.select("segment", pl.col(list(metrics)) * COUNT)
    estimates = curve.measure(metrics).collect(engine="in-memory")
    centres = centres_of(smoothed.collect(engine="in-memory"), pulls) if is_smoothed else estimates
    if score is not None:
        return Influence(estimates, centres, pseudo, partial(_traced, real, score))
    # The steps stand in for the cells, whose own influence on these metrics stays null.
    return Influence(
        estimates, centres, pseudo, lambda c: pl.concat([c, real.lazy()], how="diagonal")
    )


def _traced(steps: pl.DataFrame, score: str, rows: pl.LazyFrame) -> pl.LazyFrame:
    """Give each row the influence of its step."""
    import numpy as np

    # A step with no threshold of its own holds the scores above that of the next step.
    above_next = pl.Series(np.nextafter(steps["next"].to_numpy(), math.inf), nan_to_null=True)
    steps = steps.with_columns(lowest=pl.coalesce("threshold", above_next, -math.inf))
    found = (
        rows.with_columns(lowest=pl.col(score).cast(pl.Float64))
        .sort("lowest")
        .join_asof(
            steps.drop("threshold", "next", "count", "squares").lazy().sort("lowest"),
            on="lowest",
            by=["segment", "y_true"],
            check_sortedness=False,
        )
    )
    return found.drop("lowest")

"""DeLong's variance of the ROC AUC, and of the gap between two, from one sort per model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_imb.inputs import Column, Label
from polars_imb.query import Query, collect, per_segment, within
from polars_imb.scores.columns import Scores
from polars_imb.scores.ranked import ends_tie
from polars_imb.uncertainty.study import Study
from polars_imb.uncertainty.wilson import wilson
from polars_imb.weights import counted_rows

_IS_POSITIVE, _WEIGHT = pl.col("is_positive"), pl.col("weight")


def _with_placements(rows: pl.LazyFrame, model: str, keys: Sequence[str]) -> pl.LazyFrame:
    """Replace each score by the weight of the other class above it; a tie counts as half."""
    score = pl.col(model)
    classes = {"tp": _WEIGHT * _IS_POSITIVE, "fp": _WEIGHT * ~_IS_POSITIVE}

    def above(name: str) -> pl.Expr:
        before = pl.when(score.ne_missing(score.shift())).then(pl.col(name).shift(fill_value=0))
        through = pl.when(ends_tie(score)).then(name)
        return (before.forward_fill() + through.backward_fill()) / 2

    placement = pl.when(_IS_POSITIVE).then(above("fp")).otherwise(above("tp"))
    return (
        rows.sort(model, descending=True)
        .with_columns(**{name: within(own.cum_sum(), keys) for name, own in classes.items()})
        .with_columns(within(placement, keys).alias(model))
        .drop(*classes)
    )


def _class_sums(
    rows: pl.LazyFrame, keys: Sequence[str], models: Sequence[str], study: Study
) -> pl.LazyFrame:
    """For each class of each segment: its weight, its mean placements, and their noise."""
    by = [*keys, "is_positive"]
    means = rows.group_by(by).agg(
        _WEIGHT.sum().alias("total"),
        *(
            ((pl.col(model) * _WEIGHT).sum() / _WEIGHT.sum()).alias(f"mean:{model}")
            for model in models
        ),
    )
    first, *others = (pl.col(model) - pl.col(f"mean:{model}") for model in models)
    gap = first - others[0] if others else first
    spread = _WEIGHT * _WEIGHT if study.is_sampled else _WEIGHT
    return (
        rows.join(means, on=by, nulls_equal=True)
        .group_by(by)
        .agg(
            pl.col("total", "^mean:.*$").first(),
            spread=spread.sum(),
            squares=(spread * gap * gap).sum(),
        )
    )


def _areas(
    query: Query[Any],
    y_true: Column,
    models: Mapping[str, Column],
    positive: Label | None,
    study: Study,
) -> pl.LazyFrame:
    """Per segment: `auc:{model}`, the standard `error`, and the size of the `smaller` class."""
    inputs = query.inputs(y_true=y_true, **models)
    sources = [
        Scores.of({**inputs, "y_score": inputs[name]}, positive, ignore_nulls=query.ignore_nulls)
        for name in models
    ]
    read = [source.in_columns() for source in sources]
    faults = [fault for model in read for fault in model.faults(model.rows, tallied=False)]
    first = read[0]
    rows = query.rows(*sources[0].inputs, *(source.score for source in sources[1:]))
    rows = query.checked(rows, faults + first.slips(first.rows))
    present = [first.truth, *(model.score for model in read)]
    if (
        counted := counted_rows(present, first.weight, ignore_nulls=query.ignore_nulls)
    ) is not None:
        rows = rows.filter(counted)
    weight = first.weight.as_count.cast(pl.Float64) if first.weight else pl.lit(1.0)
    rows = rows.select(*query.keys, *models, is_positive=first.is_positive, weight=weight)
    for model in models:
        rows = _with_placements(rows, model, query.keys)
    classes = _class_sums(collect(rows, None).lazy(), query.keys, list(models), study)

    total, size = pl.col("total"), pl.col("total") ** 2 / pl.col("spread")
    other = total.reverse()  # the other class's weight, as a segment has at most two rows
    variance = (pl.col("squares") / (total * other) ** 2 * size / (size - 1)).sum()
    has_both = pl.len() == 2
    # The AUC is the share of positives above a negative, on average.
    areas = {
        f"auc:{model}": pl.when(has_both).then(
            (pl.col(f"mean:{model}") / other).filter(~_IS_POSITIVE).first().clip(0, 1)
        )
        for model in models
    }
    return per_segment(
        collect(classes, None).lazy(),
        query.keys,
        **areas,
        metric=pl.lit("roc_auc"),
        error=pl.when(has_both & (size.min() > 1 + 1e-9)).then(variance.sqrt()),
        smaller=size.min(),
    )


_HAS_SPREAD = pl.col("error") > 1e-12


def auc_intervals(
    query: Query[Any], y_true: Column, y_score: Column, positive: Label | None, study: Study
) -> pl.LazyFrame:
    estimate, margin = pl.col("auc:y_pred"), study.z * pl.col("error")
    normal = {"lower": (estimate - margin).clip(0, 1), "upper": (estimate + margin).clip(0, 1)}
    # A perfect ranking has no DeLong variance. But no AUC varies more than a proportion of as
    # many trials as the smaller class has rows (Birnbaum and Klose).
    widest = wilson(estimate, pl.col("smaller"), study.z)
    return _areas(query, y_true, {"y_pred": y_score}, positive, study).with_columns(
        estimate=estimate,
        **{n: pl.when(_HAS_SPREAD).then(normal[n]).otherwise(widest[n]) for n in normal},
    )


def auc_comparison(
    query: Query[Any], y_true: Column, a: Column, b: Column, positive: Label | None, study: Study
) -> pl.LazyFrame:
    difference = pl.col("auc:a") - pl.col("auc:b")
    error = pl.when(_HAS_SPREAD).then("error")
    return _areas(query, y_true, {"a": a, "b": b}, positive, study).with_columns(
        a="auc:a",
        b="auc:b",
        difference=difference,
        lower=(difference - study.z * error).clip(-1, 1),
        upper=(difference + study.z * error).clip(-1, 1),
        p_value=pl.when(difference.abs() < 1e-14)
        .then(1.0)
        .otherwise((difference.abs() / error / math.sqrt(2)).erfc()),
    )

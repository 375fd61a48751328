"""DeLong's variance of the ROC AUC, and of the gap between two, from one sort per model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_imb.formulas import METRICS, Options, Table
from polars_imb.inputs import Column, Label
from polars_imb.query import Query, collect, per_segment, within
from polars_imb.scores.columns import Scores
from polars_imb.uncertainty.study import Study
from polars_imb.uncertainty.wilson import wilson
from polars_imb.weights import counted_rows

_IS_POSITIVE, _WEIGHT = pl.col("is_positive"), pl.col("weight")
_CLASSES = {"tp": _IS_POSITIVE, "fp": ~_IS_POSITIVE}


def _with_placements(rows: pl.LazyFrame, model: str, keys: Sequence[str]) -> pl.LazyFrame:
    """Replace each score by its placement: the share of the other class that it ranks rightly."""
    score = pl.col(model)
    sums = {
        name: pl.lit(0.0).append((_WEIGHT * is_in).cum_sum()) for name, is_in in _CLASSES.items()
    }
    tie = {side: score.search_sorted(score, side, descending=True) for side in ("left", "right")}
    rows = rows.sort(model, descending=True).with_columns(
        **{side: within(place, keys) for side, place in tie.items()}
    )
    ends = {
        name: within(pl.struct(above=total.gather("left"), reached=total.gather("right")), keys)
        for name, total in sums.items()
    }
    curve = {
        "tp": pl.col("tp").struct.field("reached"),
        "tp_above": pl.col("tp").struct.field("above"),
        "fp": pl.col("fp").struct.field("reached"),
        "fp_above": pl.col("fp").struct.field("above"),
    }
    share = {
        name: (pl.col(name) + pl.col(f"{name}_above")) / (2 * within(pl.col(name).last(), keys))
        for name in _CLASSES
    }
    area = METRICS["roc_auc"](Table(pl.col, Options(), binary=False))
    return (
        rows.with_columns(**ends)
        .with_columns(**curve)
        .with_columns(
            pl.when(_IS_POSITIVE).then(1 - share["fp"]).otherwise(share["tp"]).alias(model),
            within(area, keys).alias(f"auc:{model}"),
        )
        .drop(*curve, *tie)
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
        rows = query.shared(_with_placements(rows, model, query.keys))

    a, *others = map(pl.col, models)
    gap = (a - others[0] if others else a) - pl.col("mean")
    mean = pl.col(f"auc:{next(iter(models))}")
    if others:
        mean -= pl.col(f"auc:{list(models)[1]}")
    spread = _WEIGHT**2 if study.is_sampled else _WEIGHT
    sums = {}
    for name, is_in in _CLASSES.items():
        sums[name] = (_WEIGHT * is_in).sum()
        sums[f"{name}_spread"] = (spread * is_in).sum()
        sums[f"{name}_squares"] = (spread * gap**2 * is_in).sum()
    areas = (pl.col(f"auc:{model}").first() for model in models)
    totals = per_segment(rows.with_columns(mean=mean), query.keys, *areas, **sums)
    sizes = {name: pl.col(name) ** 2 / pl.col(f"{name}_spread") for name in _CLASSES}
    variance = sum(
        pl.col(f"{name}_squares") / pl.col(name) ** 2 * size / (size - 1)
        for name, size in sizes.items()
    )
    smaller = pl.min_horizontal(size.fill_nan(0) for size in sizes.values())
    totals = totals.with_columns(
        metric=pl.lit("roc_auc"),
        error=pl.when(smaller > 1 + 1e-9).then(variance).sqrt(),
        smaller=smaller,
    )
    return collect(totals, None).lazy()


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

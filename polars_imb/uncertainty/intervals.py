"""Confidence intervals."""

from collections.abc import Iterable

import polars as pl

from polars_imb.formulas import Options
from polars_imb.inputs import Column, Columns, Label, to_lazy
from polars_imb.labels.task import Average, Task
from polars_imb.query import Query
from polars_imb.selection import Metrics
from polars_imb.uncertainty.counts import intervals_of_counts
from polars_imb.uncertainty.delong import auc_intervals
from polars_imb.uncertainty.sample import take_sample
from polars_imb.uncertainty.study import Study, WeightKind, select_metrics

_COLUMNS = ("metric", "estimate", "lower", "upper")


def intervals(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_pred: Columns,
    *,
    group_by: Columns | None = None,
    weight: Column | None = None,
    weight_kind: WeightKind | None = None,
    ignore_nulls: bool = False,
    metrics: Metrics | None = None,
    positive: Label | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    alpha: float = 0.1,
    beta: float = 1,
    correction: float = 0,
    order: Iterable[Label] | None = None,
    zero_division: float | None = None,
    level: float = 0.95,
    seed: int = 0,
    draws: int | None = None,
) -> pl.DataFrame:
    """Give each metric of `summary` a confidence interval, treating rows as independent.

    Plain proportions get Wilson's interval, `roc_auc` gets DeLong's, and every other metric,
    your own expressions too, a smoothed resampling of the counts. The frame is read at once.

    Parameters
    ----------
    frame, y_true, y_pred, group_by, weight, ignore_nulls, metrics
        As in `summary`. With `metrics=["roc_auc"]`, `y_pred` holds scores.
    weight_kind
        Needed with `weight`: "frequency" for counts of rows, or "sampling" for survey or
        down-sampling weights on raw rows.
    positive, average, labels, alpha, beta, correction, order, zero_division
        As in `summary`.
    level
        How often the interval should hold the true value. At most 0.9999.
    seed
        Fixes the resampling, whatever the order of the rows.
    draws
        How many tables to resample. The default is 2,000, and more at levels above 0.95.

    Returns
    -------
    DataFrame
        The keys, `metric`, `estimate`, `lower` and `upper`. Bounds that cannot be estimated
        are null.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0, 0], "pred": [1, 1, 1, 0, 0]})
    >>> df.imb.intervals("y", "pred", metrics=["recall", "precision"])
    shape: (2, 4)
    ┌───────────┬──────────┬─────────┬──────────┐
    │ metric    ┆ estimate ┆ lower   ┆ upper    │
    │ ---       ┆ ---      ┆ ---     ┆ ---      │
    │ str       ┆ f64      ┆ f64     ┆ f64      │
    ╞═══════════╪══════════╪═════════╪══════════╡
    │ recall    ┆ 1.0      ┆ 0.34238 ┆ 1.0      │
    │ precision ┆ 0.666667 ┆ 0.20766 ┆ 0.938508 │
    └───────────┴──────────┴─────────┴──────────┘
    """
    query = Query(to_lazy(frame), group_by, weight, ignore_nulls, at_once=True)
    query.reserve(_COLUMNS)
    study = Study.of(level, seed, draws, weight, weight_kind)
    selection = select_metrics(query, metrics, Options(alpha, beta, correction, zero_division))
    task = Task.of(selection.kinds, positive=positive, average=average, labels=labels, order=order)

    def evaluate(model: Column) -> pl.LazyFrame:
        if "score" in task.kinds:
            result = auc_intervals(query, y_true, model, task.positive, study)
        else:
            sample = take_sample(
                query, task, y_true, {"y_pred": model}, is_sampled=study.is_sampled
            )
            result = intervals_of_counts(sample, selection, study).lazy()
        return query.sorted(result.select(*query.keys, *_COLUMNS))

    return query.finish(query.each_model(y_pred, "y_pred", evaluate)).collect()

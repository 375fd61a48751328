"""Paired comparison of two models."""

from collections.abc import Iterable

import polars as pl

from polars_imb.formulas import Options
from polars_imb.inputs import Column, Columns, Label, to_lazy
from polars_imb.labels.task import Average, Task
from polars_imb.query import Query
from polars_imb.selection import Metrics
from polars_imb.uncertainty.counts import comparison_of_counts
from polars_imb.uncertainty.delong import auc_comparison
from polars_imb.uncertainty.sample import take_sample
from polars_imb.uncertainty.study import Study, WeightKind, select_metrics

_COLUMNS = ("metric", "a", "b", "difference", "lower", "upper", "p_value")


def compare(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    a: Column,
    b: Column,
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
    """Test whether two models differ, on the same rows.

    The test is paired, so it finds gaps that two overlapping intervals would hide. `roc_auc`
    gets DeLong's test, and every other metric a smoothed resampling of the joint counts. The
    frame is read at once.

    Parameters
    ----------
    frame, y_true
        As in `summary`.
    a, b
        The two models' predicted labels; or their scores, with `metrics=["roc_auc"]`.
    group_by, weight, weight_kind, metrics, positive, average, labels
        As in `intervals`.
    ignore_nulls
        Leave out, for both models, the rows in which any value is missing.
    alpha, beta, correction, order, zero_division, level, seed, draws
        As in `intervals`.

    Returns
    -------
    DataFrame
        The keys, `metric`, `a`, `b`, their `difference` (a - b) with its `lower` and `upper`
        bounds, and a two-sided `p_value`. A resampled one is never below 2 / (`draws` + 1).

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0] * 20, "new": [1, 0] * 20, "old": [1, 0, 0, 0] * 10})
    >>> result = df.imb.compare("y", "new", "old", metrics=["recall"])
    >>> result.select("a", "b", "difference", is_real=pl.col("p_value") < 0.05)
    shape: (1, 4)
    ┌─────┬─────┬────────────┬─────────┐
    │ a   ┆ b   ┆ difference ┆ is_real │
    │ --- ┆ --- ┆ ---        ┆ ---     │
    │ f64 ┆ f64 ┆ f64        ┆ bool    │
    ╞═════╪═════╪════════════╪═════════╡
    │ 1.0 ┆ 0.5 ┆ 0.5        ┆ true    │
    └─────┴─────┴────────────┴─────────┘
    """
    query = Query(to_lazy(frame), group_by, weight, ignore_nulls, at_once=True)
    query.reserve(_COLUMNS)
    study = Study.of(level, seed, draws, weight, weight_kind)
    selection = select_metrics(query, metrics, Options(alpha, beta, correction, zero_division))
    task = Task.of(selection.kinds, positive=positive, average=average, labels=labels, order=order)
    if "score" in task.kinds:
        result = auc_comparison(query, y_true, a, b, task.positive, study)
    else:
        sample = take_sample(query, task, y_true, {"a": a, "b": b}, is_sampled=study.is_sampled)
        result = comparison_of_counts(sample, selection, study).lazy()
    return query.finish(query.sorted(result.select(*query.keys, *_COLUMNS))).collect()

"""Paired comparison of two models."""

from collections.abc import Iterable

import polars as pl

from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import Metrics, Selection, amount_metrics
from polars_imb._inference.estimates import estimate, tabulate
from polars_imb._inference.sample import take_paired_sample
from polars_imb._inference.study import KINDS, Method, Study
from polars_imb._inputs.columns import Column, Columns, Label, to_expr
from polars_imb._inputs.query import Keys, Query
from polars_imb._inputs.task import Average
from polars_imb._inputs.thresholds import ThresholdLike
from polars_imb._inputs.weights import WeightKind
from polars_imb._measures.models import models_for
from polars_imb._tables.summary import DEFAULT_METRICS

_COLUMNS = ("a", "b", "difference", "lower", "upper", "p_value")


def compare(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    a: Column,
    b: Column,
    *,
    group_by: Columns | None = None,
    overall: bool = False,
    threshold: ThresholdLike | None = None,
    weight: Column | None = None,
    weight_kind: WeightKind | None = None,
    amount: Column | None = None,
    cluster: Column | None = None,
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
    method: Method | None = None,
    seed: int = 0,
    draws: int | None = None,
) -> pl.DataFrame:
    """Test whether two models differ, on the same rows.

    The test is paired, so it finds gaps that two overlapping intervals would hide. The frame is
    read at once, and for metrics of scores its columns are held in memory.

    Parameters
    ----------
    frame, y_true
        As in `summary`.
    a, b
        The two models' predicted labels. With `threshold`, or with only metrics of scores, their
        scores.
    group_by, overall, threshold, weight, weight_kind, amount, cluster, metrics
        As in `intervals`.
    ignore_nulls
        Leave out, for both models, the rows in which any value is missing.
    positive, average, labels, alpha, beta, correction, order, zero_division
        As in `summary`.
    level, method, seed, draws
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
    query = Query.at_once(frame, group_by, overall)
    query.reserve(("metric", *_COLUMNS))
    options = Options(alpha, beta, correction, zero_division, level, weight_kind)
    selection = Selection.of(query, options, KINDS, weight=weight, amount=amount).with_metrics(
        [*DEFAULT_METRICS, *amount_metrics(amount)] if metrics is None else metrics
    )
    study = Study.of(selection, average, cluster=cluster, method=method, seed=seed, draws=draws)
    models = models_for(
        selection,
        query,
        {"a": to_expr(a, "a"), "b": to_expr(b, "b")},
        y_true=y_true,
        threshold=threshold,
        weight=weight,
        amount=amount,
        cluster=cluster,
        positive=positive,
        average=average,
        labels=labels,
        order=order,
        ignore_nulls=ignore_nulls,
    )
    sample = take_paired_sample(models, study)

    def compared(keys: Keys) -> pl.LazyFrame:
        found = estimate(sample, keys, study).rename({"estimate": "difference"})
        return tabulate(sample, keys, study, found, *_COLUMNS)

    return query.finish(query.each_grouping(compared), 0)

"""Confidence intervals."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import Metrics, Selection, amount_metrics
from polars_imb._inference.estimates import estimate, tabulate
from polars_imb._inference.sample import Sample, take_samples
from polars_imb._inference.study import KINDS, Method, Study
from polars_imb._inputs.columns import Column, Columns, Label
from polars_imb._inputs.query import Keys, Query
from polars_imb._inputs.task import Average
from polars_imb._inputs.thresholds import ThresholdLike
from polars_imb._inputs.weights import WeightKind
from polars_imb._measures.models import models_for
from polars_imb._tables.summary import DEFAULT_METRICS

_COLUMNS = ("estimate", "lower", "upper")


def intervals(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_pred: Columns,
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
    """Give each metric of `summary` a confidence interval.

    The bounds keep their level with few positives. The frame is read at once.

    Parameters
    ----------
    frame, y_true, y_pred, group_by, overall, threshold, weight, amount, ignore_nulls
        As in `summary`.
    weight_kind
        Needed with `weight`: "frequency" for counts of rows, or "sampling" for survey or
        down-sampling weights on raw rows.
    cluster
        Rows with the same value here, such as a customer's, are not independent. It widens the
        bounds, and leaves the estimates as they are.
    metrics
        Any mix of metrics of labels, `amount_recall`, `roc_auc`, `gini`, `average_precision`,
        `partial_auc`, `recall_at_fpr`, `brier`, `log_loss`, and expressions over them.
    positive, average, labels, alpha, beta, correction, order, zero_division
        As in `summary`.
    level
        How often the interval should hold the true value. At most 0.9999.
    method
        "delong" gives `roc_auc` the bounds of R's pROC, which are too narrow for few positives.
    seed, draws
        For the metrics that are resampled: the seed, and how many tables to draw. The default
        is 2,000, and more at levels above 0.95.

    Returns
    -------
    DataFrame
        The keys, `metric`, `estimate`, `lower` and `upper`; then `ignored`, under `ignore_nulls`.
        Bounds that cannot be estimated are null.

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
        {"y_pred": y_pred},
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

    def bounded(sample: Sample, keys: Keys) -> pl.LazyFrame:
        return tabulate(sample, keys, study, estimate(sample, keys, study), *_COLUMNS)

    samples = take_samples(models, study, query.groupings)
    tables = [query.each_grouping(partial(bounded, sample)) for sample in samples]
    return query.finish(query.stack(models.names, tables), 0)

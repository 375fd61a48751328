"""Confidence intervals."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import Column, Columns, Label
from polars_imb._call.driver import finish
from polars_imb._call.remembered import remembered
from polars_imb._call.selection import Metrics, Selection
from polars_imb._call.task import Average
from polars_imb._call.thresholds import ThresholdLike
from polars_imb._formulas.parameters import WeightKind
from polars_imb._polars import collect
from polars_imb._stats.method import KINDS, Method, MethodName, with_bounds
from polars_imb._tables.summary import DEFAULT_METRICS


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
    method: MethodName | None = None,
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
        Needed with `weight`: "frequency" for counts of rows, or "sampling" for the weights of a
        survey, an audit sample or down-sampling, on raw rows.
    cluster
        Rows with the same value here, such as a customer's, are not independent. It widens the
        bounds, and leaves the estimates as they are.
    metrics
        Any mix of the metrics of `summary`, and expressions over them. Only `ks`,
        `recall_at_precision` and `ece` have no bounds.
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
    return bounds_table(locals(), ["y_pred"], ("estimate", "lower", "upper"))


def call_and_method(
    arguments: Mapping[str, Any],
    models: Sequence[str],
    default: Sequence[str],
    columns: Sequence[str],
) -> tuple[Call, Method]:
    """For a function that takes the arguments of `intervals`, and gives these columns."""
    call = remembered(_call, {**arguments, "models": models, "default": default, "shown": columns})
    return call, Method.of(arguments, call.selection)


def _call(arguments: Mapping[str, Any]) -> Call:
    def select(empty: Selection) -> Selection:
        selection = empty.allowing(KINDS).with_metrics(arguments["metrics"], arguments["default"])
        return with_bounds(selection)

    models, reserves = arguments["models"], ("metric", *arguments["shown"])
    return Call.of(arguments, models, select, shows=["ignored"], reserves=reserves, at_once=True)


def finished(call: Call, table: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    shown = table.lazy().select_seq(
        *call.keys, "metric", *columns, *["ignored"] * call.shows_ignored
    )
    return collect(finish(call, shown), 0)


def bounds_table(
    arguments: Mapping[str, Any], models: Sequence[str], columns: Sequence[str]
) -> pl.DataFrame:
    """The result of `intervals`, or for two models that of `compare`."""
    from polars_imb._stats.estimates import estimate, tabulate  # NumPy loads only when it is needed
    from polars_imb._stats.sample import take_sample

    call, method = call_and_method(arguments, models, DEFAULT_METRICS, columns)
    sample = take_sample(call, is_delong=method.is_delong)
    found = estimate(sample, method)
    values = {"estimate": found.estimate, "lower": found.lower, "upper": found.upper}
    if len(models) > 1:
        a, b = found.values
        values |= {"a": a, "b": b, "difference": found.estimate, "p_value": found.p_value}
    return finished(call, tabulate(sample.segments, call.selection, **values), columns)

"""The per-class report."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import Column, Columns, Frame, Label
from polars_imb._call.driver import run
from polars_imb._call.remembered import remembered
from polars_imb._call.segments import in_order
from polars_imb._call.selection import Metrics, Selection
from polars_imb._counts.counts import Counts
from polars_imb._counts.ways import count
from polars_imb._evaluation.averages import averaged, with_class_values
from polars_imb._evaluation.values import all_classes, averager_of
from polars_imb._formulas.metric import CLASS_KINDS
from polars_imb._formulas.parameters import WeightKind
from polars_imb._polars import col, collect

DEFAULT_METRICS = ("precision", "recall", "specificity", "f1", "geo", "iba")
TOTAL = "avg / total"


def report(
    frame: Frame,
    y_true: Column,
    y_pred: Columns,
    *,
    group_by: Columns | None = None,
    overall: bool = False,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    metrics: Metrics | None = None,
    labels: Iterable[Label] | None = None,
    alpha: float = 0.1,
    beta: float = 1,
    zero_division: float | None = None,
    total: bool = True,
    weight_kind: WeightKind | None = None,
    level: float = 0.95,
) -> Frame:
    """Judge each class against all others.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame. The result is of the same kind.
    y_true, y_pred
        The true and predicted labels. A list for `y_pred` compares several models.
    group_by
        Columns, expressions or selectors that define the segments.
    overall
        Add the result for all segments together, last, with null keys and `overall` true.
    weight
        How many rows each row stands for.
    ignore_nulls
        Leave out rows with a missing label or weight, instead of failing.
    metrics
        Names of per-class metrics, or aliased expressions over them. The default is
        precision, recall, specificity, f1, geo and iba.
    labels
        The classes to show in every segment, in order. Counts still come from all rows.
    alpha, beta
        The parameters of `iba` and `fbeta`.
    zero_division
        0 or 1, to stand in for 0/0. By default it is null.
    total
        End each segment with `avg / total`, the support-weighted average of its rows.
        `label` is then text; otherwise it keeps the labels' dtype.
    weight_kind, level
        For bounds such as `recall_lower`, as in `intervals`.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `label`, the metrics and `support`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 0, 0, 0, 1, 1], "pred": [0, 0, 0, 1, 1, 0]})
    >>> df.imb.report("y", "pred", metrics=["precision", "recall", "iba"])
    shape: (3, 5)
    ┌─────────────┬───────────┬──────────┬──────────┬─────────┐
    │ label       ┆ precision ┆ recall   ┆ iba      ┆ support │
    │ ---         ┆ ---       ┆ ---      ┆ ---      ┆ ---     │
    │ str         ┆ f64       ┆ f64      ┆ f64      ┆ i64     │
    ╞═════════════╪═══════════╪══════════╪══════════╪═════════╡
    │ 0           ┆ 0.75      ┆ 0.75     ┆ 0.384375 ┆ 4       │
    │ 1           ┆ 0.5       ┆ 0.5      ┆ 0.365625 ┆ 2       │
    │ avg / total ┆ 0.666667  ┆ 0.666667 ┆ 0.378125 ┆ 6       │
    └─────────────┴───────────┴──────────┴──────────┴─────────┘
    """
    call = remembered(_call, locals())
    return run(frame, call, count, partial(_by_class, has_total=total))


def _call(arguments: Mapping[str, Any]) -> Call:
    def select(empty: Selection) -> Selection:
        selection = empty.allowing(CLASS_KINDS).with_metrics(
            arguments["metrics"], DEFAULT_METRICS, fixed=("label", "support")
        )
        return selection.with_entry("support", "support", "metrics")

    return Call.of(
        {**arguments, "average": "weighted"},
        ["y_pred"],
        select,
        role="y_pred",
        shows=["classes"] if arguments["labels"] is None else [],
    )


def _by_class(counts: Counts, *, has_total: bool) -> pl.LazyFrame:
    call, label, classes = counts.call, pl.col("label"), all_classes(counts)
    keys, selection, averager = call.keys, call.selection, averager_of(call)
    if call.task.labels:
        classes = classes.filter(label.is_in(call.labelling.series(call.task.labels).implode()))
    elif averager.has_null_class:
        classes = classes.filter(label.is_not_null())
    classes = with_class_values(in_order(classes, keys, *call.label_order()), selection)
    if not has_total:
        return selection.derive(classes, keys, label)
    held = None if call.source.is_lazy else collect(classes, counts.height)
    classes = classes.cache() if held is None else held.lazy()
    totals = averaged(classes, replace(averager, has_null_class=False), selection, keys)
    if not (keys or call.task.labels) and (held is None or held.is_empty()):
        totals = totals.filter(pl.col("support") > 0)  # an empty frame has no rows to average
    text = call.by_label(lambda own, label: own.truth.cast(own.dtype).at(label).text)
    parts = [
        selection.derive(classes, keys, text.alias("label")),
        totals.select_seq(*keys, pl.lit(TOTAL).alias("label"), *map(col, selection.entries)),
    ]
    return in_order(pl.concat(parts, how="vertical_relaxed", parallel=False), keys)

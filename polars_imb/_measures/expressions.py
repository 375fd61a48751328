"""Any metric as an aggregation of rows, for `select`, `agg`, `over` and windows."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

import polars as pl

from polars_imb._counts.by_sorting import point_list
from polars_imb._counts.in_groups import bin_list, class_list, quadrant_list
from polars_imb._formulas.metric import Metric
from polars_imb._formulas.order import with_steps
from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import sums_read
from polars_imb._inputs.columns import (
    Column,
    Input,
    Label,
    aggregate_inputs,
    expressions,
    is_number,
)
from polars_imb._inputs.faults import guarded
from polars_imb._inputs.rows import Rows
from polars_imb._inputs.slips import check_group, class_slips
from polars_imb._inputs.task import Average, Task
from polars_imb._measures.averages import Averager
from polars_imb._measures.probabilities import bins_of
from polars_imb._polars import element, scalar


class ScoreOptions(TypedDict, total=False):
    """The keyword arguments of `of_scores`, for type checkers."""

    positive: Label | None
    labels: Iterable[Label] | None
    weight: Column | None
    ignore_nulls: bool


class LabelOptions(ScoreOptions, total=False):
    """The keyword arguments of `of_labels`."""

    average: Average | None
    order: Iterable[Label] | None
    zero_division: float | None


def of_labels(
    metric: Metric,
    y_true: Column,
    y_pred: Column,
    parameters: Mapping[str, Any] | None = None,
    /,
    *,
    positive: Label | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    order: Iterable[Label] | None = None,
    weight: Column | None = None,
    zero_division: float | None = None,
    ignore_nulls: bool = False,
) -> pl.Expr:
    metric = metric.given(Options(zero_division=zero_division), **parameters or {})
    task = Task.of(
        [metric.kind],
        positive=positive,
        average=average,
        labels=labels,
        order=order,
        ignore_nulls=ignore_nulls,
    )
    return _aggregation(metric, task, expressions(y_true=y_true, y_pred=y_pred, weight=weight))


def of_scores(
    metric: Metric,
    y_true: Column,
    y_score: Column,
    parameters: Mapping[str, Any] | None = None,
    /,
    *,
    positive: Label | None = None,
    labels: Iterable[Label] | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
) -> pl.Expr:
    metric = metric.given(Options(), **parameters or {})
    task = Task.of([metric.kind], positive=positive, labels=labels, ignore_nulls=ignore_nulls)
    return _aggregation(metric, task, expressions(y_true=y_true, y_score=y_score, weight=weight))


def _aggregation(metric: Metric, task: Task, arguments: Mapping[str, pl.Expr]) -> pl.Expr:
    def build(inputs: dict[str, Input]) -> pl.Expr:
        rows = Rows.of(task, inputs)
        faults = rows.faults(rows.counted)
        value, is_sum = _value(metric, rows)
        value = value if is_sum else scalar(value)
        is_checked = not rows.can_slip or _checks_its_classes(rows)
        lacks_positive = None if is_checked else check_group(rows.labelling, rows.counted)
        if lacks_positive is not None:
            # A group cannot tell a misspelt `positive` from one that it happens to lack, so
            # its metrics are null. Its counts hold either way.
            is_known = lacks_positive.is_not_null() if metric.kind == "count" else ~lacks_positive
            value = pl.when(is_known if is_sum else scalar(is_known)).then(value)
        # Without a last reduction, `with_columns` would repeat the inner lists for every row.
        # Plain sums do without it, so that a group-by round them still streams.
        return guarded(value, faults) if is_sum else scalar(guarded(value, faults))

    return aggregate_inputs(arguments, build).alias(metric.name)


def _value(metric: Metric, rows: Rows) -> tuple[pl.Expr, bool]:
    """The metric of a group, and whether plain sums are all that it takes."""
    if metric.kind == "curve":
        return point_list(rows).list.agg(metric.value(with_steps(element))), False
    if metric.kind == "probability":
        bins = bins_of(metric)
        return bin_list(rows, sums_read([metric]), bins).list.agg(
            metric.value(element)
        ), bins is None
    if rows.is_binary:
        counts = quadrant_list(rows, metric.reads)
        return counts.list.eval(metric.value(element, binary=True)).list.first(), True
    value = Averager(rows, element)(metric)
    if _checks_its_classes(rows):
        sizes = (
            element("whole_positives") if rows.has_float_counts else element("tp") + element("fn")
        )
        value = guarded(value, class_slips(rows.labelling, element, sizes.sum()))
    return class_list(rows).list.agg(value), False


def _checks_its_classes(rows: Rows) -> bool:
    """Whether a list of the classes tells all that the checks need, which saves a pass."""
    return not rows.is_binary and is_number(rows.labelling.dtype)

"""Any metric as an aggregation of rows, for `select`, `agg`, `over` and windows."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, TypedDict

import polars as pl

from polars_imb._call.columns import Column, Input, Label, aggregate_inputs, expressions, is_number
from polars_imb._call.faults import guarded
from polars_imb._call.mismatches import check_group, class_mismatches
from polars_imb._call.model import Model
from polars_imb._call.task import Average, Task
from polars_imb._counts.by_sorting import point_list
from polars_imb._counts.in_groups import bin_list, class_list, term_list
from polars_imb._evaluation.averages import Averager
from polars_imb._formulas.metric import Metric
from polars_imb._formulas.parameters import Conventions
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
    return _aggregation(metric, parameters, locals(), y_true=y_true, y_pred=y_pred, weight=weight)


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
    return _aggregation(metric, parameters, locals(), y_true=y_true, y_score=y_score, weight=weight)


@lru_cache(maxsize=256)  # a Metric keeps its expression, which takes longer to build than to run
def _given(metric: Metric, conventions: Conventions) -> Metric:
    return metric.given(conventions)


def _aggregation(
    metric: Metric,
    parameters: Mapping[str, Any] | None,
    arguments: Mapping[str, Any],
    **columns: Column | None,
) -> pl.Expr:
    conventions = Conventions.of(arguments)
    metric = metric.given(conventions, **parameters) if parameters else _given(metric, conventions)
    task = Task.of(arguments, [metric.kind])

    def build(inputs: dict[str, Input]) -> pl.Expr:
        model = Model.of(task, inputs)
        faults = model.faults(model.counted)
        value, is_sum = _value(metric, model)
        value = value if is_sum else scalar(value)
        is_checked = not model.can_mismatch or _checks_its_classes(model)
        lacks_positive = None if is_checked else check_group(model.labelling, model.counted)
        if lacks_positive is not None:
            # A group cannot tell a misspelt `positive` from one that it happens to lack, so
            # its metrics are null. Its counts hold either way.
            is_known = lacks_positive.is_not_null() if metric.kind == "count" else ~lacks_positive
            value = pl.when(is_known if is_sum else scalar(is_known)).then(value)
        # Without a last reduction, `with_columns` would repeat the inner lists for every row.
        # Plain sums do without it, so that a group-by round them still streams.
        return guarded(value, faults) if is_sum else scalar(guarded(value, faults))

    return aggregate_inputs(expressions(**columns), build).alias(metric.name)


def _value(metric: Metric, model: Model) -> tuple[pl.Expr, bool]:
    """The metric of a group, and whether plain sums are all that it takes."""
    if metric.kind == "curve":
        return point_list(model).list.agg(metric.value(_of_points)), False
    if metric.bins:
        return bin_list(model, metric.terms, metric.bins).list.agg(metric.value(element)), False
    if model.is_one_class:
        terms = term_list(model, metric.terms)
        return terms.list.eval(metric.value(element, is_binary=True)).list.first(), True
    has_integer_weights = model.weight is not None and not model.has_float_counts
    value = Averager(model.labelling, has_integer_weights, get=element)(metric)
    if _checks_its_classes(model):
        sizes = (
            element("whole_positives") if model.has_float_counts else element("tp") + element("fn")
        )
        value = guarded(value, class_mismatches(model.labelling, element, sizes.sum()))
    return class_list(model, metric.terms).list.agg(value), False


def _of_points(column: str) -> pl.Expr:
    """What `Points` reads, in a list of one curve's `tp` and `fp`."""
    points = {"tp": element("tp"), "fp": element("fp")}
    before = {f"previous_{name}": each.shift(fill_value=0) for name, each in points.items()}
    return (points | before)[column]


def _checks_its_classes(model: Model) -> bool:
    """Whether a list of the classes tells all that the checks need, which saves a pass."""
    return not model.is_one_class and is_number(model.labelling.dtype)

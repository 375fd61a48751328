"""Any formula as an aggregation of rows, for `select`, `agg`, `over` and windows."""

import polars as pl

from polars_imb.checks import guarded, guarded_scalar
from polars_imb.formulas import Metric, Options, Table
from polars_imb.inputs import (
    Column,
    Input,
    broadcast,
    count_true,
    element,
    expressions,
    struct,
    with_inputs,
)
from polars_imb.labels.averages import Averager
from polars_imb.labels.cell_list import cell_list
from polars_imb.labels.classes import class_list
from polars_imb.labels.task import Predictions, Task
from polars_imb.weights import among, counted_rows


def _binary(
    metric: Metric, options: Options, columns: Predictions, rows: pl.Expr | None
) -> pl.Expr:
    def count(condition: pl.Expr) -> pl.Expr:
        if weight := columns.weight:
            return weight.narrow((weight.wide * among(condition, rows)).sum())
        return count_true(among(condition, rows))

    # Inside a list each count is taken once, however often the formula mentions it, and the
    # streaming engine still sees plain sums.
    read = metric(Table(pl.col, options, binary=True)).meta.root_names()
    counts = struct(
        {name: count(is_in) for name, is_in in columns.quadrants().items() if name in read}
    )
    return pl.list(counts).list.eval(metric(Table(element, options, binary=True))).list.first()


def aggregation(
    metric: Metric,
    options: Options,
    task: Task,
    y_true: Column,
    y_pred: Column,
    weight: Column | None,
    ignore_nulls: bool,
) -> pl.Expr:
    def build(inputs: dict[str, Input]) -> pl.Expr:
        columns = Predictions.of(task, inputs, ignore_nulls=ignore_nulls)
        rows = counted_rows(
            [columns.truth, columns.prediction], columns.weight, ignore_nulls=ignore_nulls
        )
        faults = columns.faults(rows, tallied=False)
        if columns.is_binary:  # with no reduction round it, so that a group-by still streams
            return guarded(_binary(metric, options, columns, rows), faults)
        classes = class_list(cell_list(columns, rows), columns)
        return guarded_scalar(classes.list.agg(Averager(columns, element, options)(metric)), faults)

    return with_inputs(broadcast(expressions(y_true=y_true, y_pred=y_pred, weight=weight)), build)

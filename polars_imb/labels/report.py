"""The per-class report."""

from collections.abc import Iterable

import polars as pl

from polars_imb.formulas import Options
from polars_imb.inputs import Column, Columns, Frame, Input, Label, col
from polars_imb.labels.averages import averaged, with_class_values
from polars_imb.labels.cells import count_cells
from polars_imb.labels.classes import class_table
from polars_imb.labels.task import Predictions, Task
from polars_imb.query import Query
from polars_imb.selection import Metrics, Selection

DEFAULT_METRICS = ("precision", "recall", "specificity", "f1", "geo", "iba")
TOTAL = "avg / total"


def report(
    frame: Frame,
    y_true: Column,
    y_pred: Columns,
    *,
    group_by: Columns | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    metrics: Metrics | None = None,
    labels: Iterable[Label] | None = None,
    alpha: float = 0.1,
    beta: float = 1,
    zero_division: float | None = None,
    total: bool = True,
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
    query = Query(frame, group_by, weight, ignore_nulls)
    options = Options(alpha=alpha, beta=beta, zero_division=zero_division)
    selection = (
        Selection(options, ("count", "class"), query.key_columns)
        .with_metrics(DEFAULT_METRICS if metrics is None else metrics, fixed=("label", "support"))
        .with_entry("support", "support", "metrics")
    )
    task = Task.of(average="weighted", labels=labels)
    label = pl.col("label")

    def evaluate(model: Column) -> pl.LazyFrame:
        inputs = query.inputs(y_true=y_true, y_pred=model)
        cells, columns = count_cells(query, Predictions.of(task, inputs, ignore_nulls=ignore_nulls))
        labelling = columns.labelling
        classes = class_table(cells, columns, query.keys)
        if task.labels:
            classes = classes.filter(label.is_in(labelling.series(task.labels).implode()))
        classes = with_class_values(query.sorted(classes, *labelling.sort_keys(label)), selection)
        if not total:
            return selection.derive(classes, query.keys, label)
        classes = query.shared(classes)
        text = Input("label", "label", labelling.dtype, label).text
        totals = averaged(classes, columns, selection, query.keys)
        if not (query.keys or task.labels):
            totals = totals.filter(pl.col("support") > 0)  # an empty frame has no rows to average
        rows = [
            selection.derive(classes, query.keys, text.alias("label")),
            totals.select(*query.keys, pl.lit(TOTAL).alias("label"), *map(col, selection.entries)),
        ]
        return query.sorted(pl.concat(rows, how="vertical_relaxed", parallel=False))

    return query.finish(query.each_model(y_pred, "y_pred", evaluate))

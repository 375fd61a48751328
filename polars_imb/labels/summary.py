"""One row of metrics per segment."""

from collections.abc import Iterable, Sequence

import polars as pl

from polars_imb.formulas import Kind, Options
from polars_imb.inputs import Column, Columns, Frame, Label
from polars_imb.labels.averages import averaged, with_class_values
from polars_imb.labels.cells import count_cells
from polars_imb.labels.classes import class_table
from polars_imb.labels.task import Average, Predictions, Task
from polars_imb.query import Query, join_segments, per_segment
from polars_imb.selection import Metrics, Selection

DEFAULT_METRICS = (
    "accuracy",
    "baseline_accuracy",
    "precision",
    "recall",
    "specificity",
    "f1",
    "gmean",
)
LABEL_KINDS: tuple[Kind, ...] = ("count", "class", "table", "ordered")


def binary_counts(cells: pl.LazyFrame, columns: Predictions, keys: Sequence[str]) -> pl.LazyFrame:
    """The keys, tp, fp, fn and tn of each segment."""
    sums = {name: (pl.col("count") * is_in).sum() for name, is_in in columns.quadrants().items()}
    return per_segment(cells, keys, **sums)


def summarize(
    cells: pl.LazyFrame, columns: Predictions, selection: Selection, keys: Sequence[str]
) -> pl.LazyFrame:
    """The keys and the selected metrics, from each segment's cells."""
    if columns.is_binary:
        return selection.per_row(binary_counts(cells, columns, keys), keys)
    classes = with_class_values(class_table(cells, columns, keys), selection)
    return averaged(classes, columns, selection, keys)


def summary(
    frame: Frame,
    y_true: Column,
    y_pred: Columns,
    *,
    group_by: Columns | None = None,
    weight: Column | None = None,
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
) -> Frame:
    """Judge a model in one row per segment.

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
        Leave out rows with a missing label or weight, and count them in `ignored`.
    metrics
        Names of metrics, or aliased expressions over them. The default is positives,
        accuracy, baseline_accuracy, precision, recall, specificity, f1 and gmean.
    positive
        The class to set against all others. Boolean and 0/1 labels need none.
    average
        "macro", "weighted" or "micro": average per-class metrics over classes instead.
    labels
        The classes to average over.
    alpha, beta, correction
        The parameters of `iba`, `fbeta` and `gmean`.
    order
        The classes from lowest to highest, for metrics of ordered classes.
    zero_division
        0 or 1, to stand in for 0/0. By default it is null.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `count` and the metrics.

    Examples
    --------
    >>> df = pl.DataFrame({"site": list("aaabbb"), "y": [0, 1, 1, 0, 0, 0], "pred": [0, 1, 0] * 2})
    >>> cost = (5 * pl.col("fn") + pl.col("fp")).alias("cost")
    >>> df.imb.summary("y", "pred", group_by="site", metrics=["recall", "specificity", cost])
    shape: (2, 5)
    ┌──────┬───────┬────────┬─────────────┬──────┐
    │ site ┆ count ┆ recall ┆ specificity ┆ cost │
    │ ---  ┆ ---   ┆ ---    ┆ ---         ┆ ---  │
    │ str  ┆ i64   ┆ f64    ┆ f64         ┆ i64  │
    ╞══════╪═══════╪════════╪═════════════╪══════╡
    │ a    ┆ 3     ┆ 0.5    ┆ 1.0         ┆ 5    │
    │ b    ┆ 3     ┆ null   ┆ 0.666667    ┆ 1    │
    └──────┴───────┴────────┴─────────────┴──────┘
    """
    query = Query(frame, group_by, weight, ignore_nulls)
    if metrics is None:
        metrics = DEFAULT_METRICS if average else ("positives", *DEFAULT_METRICS)
    options = Options(alpha, beta, correction, zero_division)
    selection = Selection(options, LABEL_KINDS, query.key_columns, {"count": None}).with_metrics(
        metrics, fixed=("count", "ignored") if ignore_nulls else ("count",)
    )
    task = Task.of(selection.kinds, positive=positive, average=average, labels=labels, order=order)

    def evaluate(model: Column) -> pl.LazyFrame:
        inputs = query.inputs(y_true=y_true, y_pred=model)
        source = Predictions.of(task, inputs, ignore_nulls=ignore_nulls)
        cells, columns = count_cells(query, source, keep_ignored=ignore_nulls)
        result = summarize(cells, columns, selection, query.keys)
        if ignore_nulls:
            ignored = per_segment(cells, query.keys, pl.col("ignored").sum())
            result = join_segments(result, ignored, query.keys)
        return query.sorted(result)

    return query.finish(query.each_model(y_pred, "y_pred", evaluate))

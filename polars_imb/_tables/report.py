"""The per-class report."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from polars_imb._counts.classes import class_table
from polars_imb._counts.tally import Tally, height_of, tally_each
from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import Metrics, Selection
from polars_imb._inputs.columns import Column, Columns, Frame, Label
from polars_imb._inputs.models import Models
from polars_imb._inputs.query import Keys, Query, in_order
from polars_imb._inputs.task import CLASS_KINDS, Task
from polars_imb._inputs.weights import WeightKind
from polars_imb._measures.averages import averaged, with_class_values
from polars_imb._measures.scores import recipe_for
from polars_imb._polars import col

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
    query = Query.of(frame, group_by, overall)
    options = Options(
        alpha, beta, zero_division=zero_division, level=level, weight_kind=weight_kind
    )
    selection = (
        Selection.of(query, options, CLASS_KINDS, weight=weight)
        .with_metrics(DEFAULT_METRICS if metrics is None else metrics, fixed=("label", "support"))
        .with_entry("support", "support", "metrics")
    )
    task = Task.of(
        average="weighted", labels=labels, ignore_nulls=ignore_nulls, shows_classes=labels is None
    )
    models = Models.of(query, task, "y_pred", {"y_pred": y_pred}, y_true=y_true, weight=weight)
    tallies = tally_each(models, partial(recipe_for, selection.metrics.values()))
    tables = [query.each_grouping(partial(_by_class, tally, selection, total)) for tally in tallies]
    return query.finish(query.stack(models.names, tables), height_of(tallies))


def _by_class(tally: Tally, selection: Selection, has_total: bool, keys: Keys) -> pl.LazyFrame:
    rows, labelling, label = tally.rows, tally.rows.labelling, pl.col("label")
    classes = class_table(tally.roll_up(keys))
    if rows.task.labels:
        classes = classes.filter(label.is_in(labelling.series(rows.task.labels).implode()))
    classes = with_class_values(in_order(classes, keys, *labelling.sort_keys(label)), selection)
    if not has_total:
        return selection.derive(classes, keys, label)
    classes = tally.source.shared(classes).plan
    totals = averaged(classes, rows, selection, keys)
    if not (keys or rows.task.labels):
        totals = totals.filter(pl.col("support") > 0)  # an empty frame has no rows to average
    text = rows.truth.cast(labelling.dtype).at(label).text
    parts = [
        selection.derive(classes, keys, text.alias("label")),
        totals.select(*keys, pl.lit(TOTAL).alias("label"), *map(col, selection.entries)),
    ]
    return in_order(pl.concat(parts, how="vertical_relaxed", parallel=False), keys)

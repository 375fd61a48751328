"""Metrics of scores, with no threshold."""

from collections.abc import Iterable, Mapping
from typing import Literal

import polars as pl

from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import Metrics, Selection
from polars_imb._inputs.columns import Column, Columns, Frame, Label
from polars_imb._inputs.models import Models
from polars_imb._inputs.query import Query
from polars_imb._inputs.task import SCORE_KINDS, Kind, Task
from polars_imb._measures.multiclass import judge_classes_together
from polars_imb._measures.scores import judge_scores

DEFAULT_METRICS = ("roc_auc", "average_precision")


def ranking(
    frame: Frame,
    y_true: Column,
    y_score: Columns | Mapping[Label, Column],
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    overall: bool = False,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    metrics: Metrics | None = None,
    average: Literal["macro", "weighted"] | None = None,
    labels: Iterable[Label] | None = None,
) -> Frame:
    """Judge the scores themselves, with no threshold: their order, or as probabilities.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame. The result is of the same kind.
    y_true, y_score
        The true labels and the scores. A list for `y_score` compares several models; a
        mapping from each class to its score column gives a row per class.
    positive
        The class that high scores point to. Boolean and 0/1 labels need none.
    group_by
        Columns, expressions or selectors that define the segments.
    overall
        Add the result for all segments together, last, with null keys and `overall` true.
    weight
        How many rows each row stands for.
    ignore_nulls
        Leave out rows with a missing label, score or weight, and count them in `ignored`.
    metrics
        Metrics of scores, by name or from `imb.metric`, or aliased expressions over them.
        The default is roc_auc and average_precision.
    average
        With a mapping, "macro" or "weighted": average over the classes.
    labels
        Labels to take as meant, such as a `positive` that these rows happen to lack. An
        average runs over these classes.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `positives`, `negatives` and the metrics, in one row per segment. An average
        or a metric of all classes has `count` in place of those two sizes.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["ok", "fraud", "ok", "fraud"], "score": [0.1, 0.4, 0.6, 0.7]})
    >>> df.imb.ranking("y", "score", positive="fraud")
    shape: (1, 4)
    ┌───────────┬───────────┬─────────┬───────────────────┐
    │ positives ┆ negatives ┆ roc_auc ┆ average_precision │
    │ ---       ┆ ---       ┆ ---     ┆ ---               │
    │ i64       ┆ i64       ┆ f64     ┆ f64               │
    ╞═══════════╪═══════════╪═════════╪═══════════════════╡
    │ 2         ┆ 2         ┆ 0.75    ┆ 0.833333          │
    └───────────┴───────────┴─────────┴───────────────────┘
    """
    query = Query.of(frame, group_by, overall)
    is_mapping = isinstance(y_score, Mapping)
    if average not in (None, "macro", "weighted"):
        raise ValueError(f"average must be 'macro' or 'weighted'; got {average!r}")
    if average and not is_mapping:
        raise ValueError("average needs a mapping from each class to its score column as y_score")
    allowed: tuple[Kind, ...] = (*SCORE_KINDS, "multiclass") if is_mapping else SCORE_KINDS
    metrics = DEFAULT_METRICS if metrics is None else metrics
    metrics = [metrics] if isinstance(metrics, str | pl.Expr) else list(metrics)
    nothing = Selection.of(query, Options(), allowed, weight=weight)
    is_together = average is not None or "multiclass" in nothing.with_metrics(metrics).kinds
    sizes: list[str] = ["count"] if is_together else ["positives", "negatives"]
    fixed = [*sizes, "ignored"] if ignore_nulls else sizes
    selection = nothing.with_metrics(sizes).with_metrics(metrics, fixed=fixed)
    kinds = selection.kinds | {
        m.of_each_class.kind for m in selection.metrics.values() if m.of_each_class
    }
    kinds |= {"multiclass"} if is_together else set()
    task = Task.of(kinds, positive=positive, labels=labels, ignore_nulls=ignore_nulls)
    models = Models.of_scores(query, task, y_score, y_true=y_true, weight=weight)
    if is_together:
        return judge_classes_together(query, models, selection, average)
    return judge_scores(query, models, selection)

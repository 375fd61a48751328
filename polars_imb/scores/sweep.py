"""The trade-off between precision and recall, threshold by threshold."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from polars_imb.formulas import Options
from polars_imb.inputs import Column, Columns, Frame, Label
from polars_imb.query import Query
from polars_imb.scores.binned import binned_counts, to_thresholds
from polars_imb.scores.columns import Scores
from polars_imb.scores.ranked import exact_counts
from polars_imb.selection import Metrics, Selection

FIXED = ("threshold", "tp", "fp", "fn", "tn")
DEFAULT_METRICS = ("precision", "recall", "specificity", "f1")


def select_metrics(query: Query[Any], metrics: Metrics | None, options: Options) -> Selection:
    query.reserve(FIXED)
    given = {**query.key_columns, "threshold": "threshold"}
    selection = Selection(options, ("count", "class", "table"), given)
    return selection.with_metrics(DEFAULT_METRICS if metrics is None else metrics, fixed=FIXED)


def threshold_counts(
    query: Query[Any],
    y_true: Column,
    y_score: Column,
    positive: Label | None,
    thresholds: list[float] | None,
    *,
    steps_only: bool = False,
) -> pl.LazyFrame:
    inputs = query.inputs(y_true=y_true, y_score=y_score)
    scores = Scores.of(inputs, positive, ignore_nulls=query.ignore_nulls)
    if thresholds is None:
        return exact_counts(query, scores, "steps" if steps_only else "all")
    return binned_counts(query, scores, thresholds)


def sweep(
    frame: Frame,
    y_true: Column,
    y_score: Columns,
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    thresholds: Iterable[float] | None = None,
    metrics: Metrics | None = None,
    alpha: float = 0.1,
    beta: float = 1,
    zero_division: float | None = None,
) -> Frame:
    """Judge every threshold. A row is flagged when its score is at least the threshold.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame. The result is of the same kind.
    y_true, y_score
        The true labels and the scores. A list for `y_score` compares several models.
    positive
        The class that high scores point to. Boolean and 0/1 labels need none.
    group_by
        Columns, expressions or selectors that define the segments.
    weight
        How many rows each row stands for.
    ignore_nulls
        Leave out rows with a missing label, score or weight, instead of failing.
    thresholds
        Judge only these, in a streaming count. The default is `inf`, which flags nothing,
        and then every distinct score; that holds the scores in memory.
    metrics
        Names of metrics, or aliased expressions over them. The default is precision,
        recall, specificity and f1.
    alpha, beta
        The parameters of `iba` and `fbeta`.
    zero_division
        0 or 1, to stand in for 0/0. By default it is null.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `threshold` (highest first), `tp`, `fp`, `fn`, `tn` and the metrics.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.4, 0.7]})
    >>> df.imb.sweep("y", "score", metrics=["precision", "recall"])
    shape: (4, 7)
    ┌───────────┬─────┬─────┬─────┬─────┬───────────┬────────┐
    │ threshold ┆ tp  ┆ fp  ┆ fn  ┆ tn  ┆ precision ┆ recall │
    │ ---       ┆ --- ┆ --- ┆ --- ┆ --- ┆ ---       ┆ ---    │
    │ f64       ┆ i64 ┆ i64 ┆ i64 ┆ i64 ┆ f64       ┆ f64    │
    ╞═══════════╪═════╪═════╪═════╪═════╪═══════════╪════════╡
    │ inf       ┆ 0   ┆ 0   ┆ 2   ┆ 2   ┆ null      ┆ 0.0    │
    │ 0.7       ┆ 1   ┆ 0   ┆ 1   ┆ 2   ┆ 1.0       ┆ 0.5    │
    │ 0.4       ┆ 2   ┆ 1   ┆ 0   ┆ 1   ┆ 0.666667  ┆ 1.0    │
    │ 0.1       ┆ 2   ┆ 2   ┆ 0   ┆ 0   ┆ 0.5       ┆ 1.0    │
    └───────────┴─────┴─────┴─────┴─────┴───────────┴────────┘
    """
    query = Query(frame, group_by, weight, ignore_nulls)
    options = Options(alpha=alpha, beta=beta, zero_division=zero_division)
    selection = select_metrics(query, metrics, options)
    given = None if thresholds is None else to_thresholds(thresholds)

    def evaluate(model: Column) -> pl.LazyFrame:
        counts = threshold_counts(query, y_true, model, positive, given)
        return selection.per_row(counts, query.keys, *FIXED)

    return query.finish(query.each_model(y_score, "y_score", evaluate))

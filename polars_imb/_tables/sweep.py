"""The trade-off between precision and recall, threshold by threshold."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import Metrics, Selection
from polars_imb._inputs.columns import Column, Columns, Frame, Label
from polars_imb._inputs.query import Keys, Query
from polars_imb._inputs.weights import WeightKind
from polars_imb._measures.thresholds import FIXED, CountsAt, counts_at, score_models, select_metrics


def sweep(
    frame: Frame,
    y_true: Column,
    y_score: Columns,
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    overall: bool = False,
    weight: Column | None = None,
    amount: Column | None = None,
    ignore_nulls: bool = False,
    thresholds: Iterable[float] | None = None,
    metrics: Metrics | None = None,
    alpha: float = 0.1,
    beta: float = 1,
    zero_division: float | None = None,
    labels: Iterable[Label] | None = None,
    weight_kind: WeightKind | None = None,
    level: float = 0.95,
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
    overall
        Add the result for all segments together, last, with null keys and `overall` true.
    weight
        How many rows each row stands for.
    amount
        A number for each row, as in `summary`.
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
    labels
        Labels to take as meant, such as a `positive` that these rows happen to lack.
    weight_kind, level
        For bounds such as `recall_lower`, as in `intervals`.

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
    query = Query.of(frame, group_by, overall)
    options = Options(
        alpha, beta, zero_division=zero_division, level=level, weight_kind=weight_kind
    )
    selection = select_metrics(query, metrics, options, weight, amount)
    models = score_models(query, y_true, y_score, positive, labels, ignore_nulls, weight, amount)
    counts, height = counts_at(models, selection, thresholds)
    tables = [query.each_grouping(partial(_swept, each, selection)) for each in counts]
    return query.finish(query.stack(models.names, tables), height)


def _swept(counts: CountsAt, selection: Selection, keys: Keys) -> pl.LazyFrame:
    return selection.per_row(counts(keys), keys, *FIXED)

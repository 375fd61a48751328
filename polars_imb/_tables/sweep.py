"""The trade-off between precision and recall, threshold by threshold."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import Column, Columns, Frame, Label
from polars_imb._call.driver import run
from polars_imb._call.remembered import remembered
from polars_imb._call.selection import Metrics, Selection
from polars_imb._counts.counts import Counts
from polars_imb._counts.ways import count_at_thresholds
from polars_imb._evaluation.search import FIXED
from polars_imb._formulas.metric import BINARY_KINDS
from polars_imb._formulas.parameters import WeightKind

DEFAULT_METRICS = ("precision", "recall", "specificity", "f1")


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
    call = remembered(sweeping, locals())
    at_thresholds = partial(count_at_thresholds, terms=call.selection.terms, thresholds=thresholds)
    return run(frame, call, at_thresholds, swept)


def sweeping(arguments: Mapping[str, Any], *, at_once: bool = False) -> Call:
    """The Call of a function that takes the arguments of `sweep`."""

    def select(empty: Selection) -> Selection:
        empty = empty.allowing(BINARY_KINDS, threshold=pl.Float64())
        return empty.with_metrics(arguments["metrics"], DEFAULT_METRICS, fixed=FIXED)

    return Call.of(
        arguments,
        ["y_score"],
        select,
        role="y_score",
        shows=["thresholds"],
        reserves=FIXED,
        at_once=at_once,
    )


def swept(counts: Counts) -> pl.LazyFrame:
    return counts.call.selection.per_row(counts.curve, counts.call.keys, *FIXED)

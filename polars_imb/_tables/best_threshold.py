"""The best threshold of each segment."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from polars_imb._call.columns import Column, Columns, Frame, Label
from polars_imb._call.driver import run
from polars_imb._call.remembered import remembered
from polars_imb._call.selection import Metrics
from polars_imb._counts.bins import to_thresholds
from polars_imb._counts.ways import count_at_positives, count_at_thresholds
from polars_imb._evaluation.search import Search
from polars_imb._formulas.parameters import WeightKind
from polars_imb._tables.sweep import sweeping


def best_threshold(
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
    maximize: str | pl.Expr | None = None,
    minimize: str | pl.Expr | None = None,
    where: pl.Expr | None = None,
    thresholds: Iterable[float] | None = None,
    metrics: Metrics | None = None,
    alpha: float = 0.1,
    beta: float = 1,
    zero_division: float | None = None,
    labels: Iterable[Label] | None = None,
    weight_kind: WeightKind | None = None,
    level: float = 0.95,
) -> Frame:
    """Find each segment's best row of the `sweep`, exactly.

    Of equal values the highest threshold wins. A segment that lacks one of the two classes,
    or in which no threshold meets `where`, gets nulls.

    Parameters
    ----------
    frame, y_true, y_score, positive, group_by, overall, weight, amount, ignore_nulls
        As in `sweep`.
    maximize, minimize
        One of the two: a metric's name, or an expression over counts, metrics and group keys.
        The default is to maximize f1. An infinite value wins, although it shows as null.
    where
        A condition over the same, such as a recall floor or an alert budget. A bound that
        could pass by luck at some threshold, such as `precision_lower`, is made stricter, and
        joins the result.
    thresholds, metrics, alpha, beta, zero_division, labels, weight_kind, level
        As in `sweep`.

    Returns
    -------
    DataFrame or LazyFrame
        The columns of `sweep`, and the objective, in one row per segment.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 1, 0, 0], "score": [0.9, 0.8, 0.7, 0.6, 0.5, 0.4]})
    >>> floor = pl.col("recall") >= 0.6
    >>> df.imb.best_threshold("y", "score", maximize="precision", where=floor, metrics="recall")
    shape: (1, 7)
    ┌───────────┬─────┬─────┬─────┬─────┬────────┬───────────┐
    │ threshold ┆ tp  ┆ fp  ┆ fn  ┆ tn  ┆ recall ┆ precision │
    │ ---       ┆ --- ┆ --- ┆ --- ┆ --- ┆ ---    ┆ ---       │
    │ f64       ┆ i64 ┆ i64 ┆ i64 ┆ i64 ┆ f64    ┆ f64       │
    ╞═══════════╪═════╪═════╪═════╪═════╪════════╪═══════════╡
    │ 0.6       ┆ 3   ┆ 1   ┆ 0   ┆ 2   ┆ 1.0    ┆ 0.75      │
    └───────────┴─────┴─────┴─────┴─────┴────────┴───────────┘
    """
    thresholds = None if thresholds is None else to_thresholds(thresholds)
    arguments = locals()
    call = remembered(sweeping, arguments)
    search = Search.of(call, arguments)
    if thresholds is None and search.is_at_a_positive:
        at_positives = partial(count_at_positives, terms=search.terms)
        return run(frame, call, at_positives, search.best_rows, is_native=False)
    at_thresholds = partial(count_at_thresholds, terms=search.terms, thresholds=thresholds)
    return run(frame, call, at_thresholds, search.best_rows)

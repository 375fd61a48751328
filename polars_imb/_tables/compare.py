"""Paired comparison of two models."""

from collections.abc import Iterable

import polars as pl

from polars_imb._call.columns import Column, Columns, Label
from polars_imb._call.selection import Metrics
from polars_imb._call.task import Average
from polars_imb._call.thresholds import ThresholdLike
from polars_imb._formulas.parameters import WeightKind
from polars_imb._stats.method import MethodName
from polars_imb._tables.intervals import bounds_table


def compare(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    a: Column,
    b: Column,
    *,
    group_by: Columns | None = None,
    overall: bool = False,
    threshold: ThresholdLike | None = None,
    weight: Column | None = None,
    weight_kind: WeightKind | None = None,
    amount: Column | None = None,
    cluster: Column | None = None,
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
    level: float = 0.95,
    method: MethodName | None = None,
    seed: int = 0,
    draws: int | None = None,
) -> pl.DataFrame:
    """Test whether two models differ, on the same rows.

    The test is paired, so it finds gaps that two overlapping intervals would hide. The frame is
    read at once, and for metrics of scores its columns are held in memory.

    Parameters
    ----------
    frame, y_true
        As in `summary`.
    a, b
        The two models' predicted labels. With `threshold`, or with only metrics of scores, their
        scores.
    group_by, overall, threshold, weight, weight_kind, amount, cluster, metrics
        As in `intervals`.
    ignore_nulls
        Leave out, for both models, the rows in which any value is missing.
    positive, average, labels, alpha, beta, correction, order, zero_division
        As in `summary`.
    level, method, seed, draws
        As in `intervals`.

    Returns
    -------
    DataFrame
        The keys, `metric`, `a`, `b`, their `difference` (a - b) with its `lower` and `upper`
        bounds, and a two-sided `p_value`. A resampled one is never below 2 / (`draws` + 1).

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0] * 20, "new": [1, 0] * 20, "old": [1, 0, 0, 0] * 10})
    >>> result = df.imb.compare("y", "new", "old", metrics=["recall"])
    >>> result.select("a", "b", "difference", is_real=pl.col("p_value") < 0.05)
    shape: (1, 4)
    ┌─────┬─────┬────────────┬─────────┐
    │ a   ┆ b   ┆ difference ┆ is_real │
    │ --- ┆ --- ┆ ---        ┆ ---     │
    │ f64 ┆ f64 ┆ f64        ┆ bool    │
    ╞═════╪═════╪════════════╪═════════╡
    │ 1.0 ┆ 0.5 ┆ 0.5        ┆ true    │
    └─────┴─────┴────────────┴─────────┘
    """
    arguments = dict(locals())
    if isinstance(a, list | tuple) or isinstance(b, list | tuple):
        raise TypeError(
            "compare takes one model as a and one as b; call it for each pair, or give intervals "
            "the list of models"
        )
    return bounds_table(
        arguments, ["a", "b"], ("a", "b", "difference", "lower", "upper", "p_value")
    )

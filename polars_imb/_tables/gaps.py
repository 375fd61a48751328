"""Each segment against a reference."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from polars_imb._call.columns import Column, Columns, Label
from polars_imb._call.selection import Metrics
from polars_imb._call.task import Average
from polars_imb._call.thresholds import ThresholdLike
from polars_imb._formulas.parameters import WeightKind
from polars_imb._stats.method import MethodName
from polars_imb._tables.intervals import call_and_method, finished

_DEFAULT_METRICS = ("flag_rate", "recall", "fpr", "precision")
_COLUMNS = (
    "count",
    "estimate",
    "reference",
    "difference",
    "lower",
    "upper",
    "ratio",
    "ratio_lower",
    "ratio_upper",
    "p_value",
)


def gaps(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_pred: Columns,
    *,
    by: Columns,
    reference: Any = None,
    group_by: Columns | None = None,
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
    """Set each segment against a reference, and test whether they really differ.

    It serves a fairness audit (`by="sex"`) and monitoring (`by="week"`). The frame is read at
    once. For metrics of the scores' order, its columns are held in memory.

    Parameters
    ----------
    frame, y_true, y_pred
        As in `summary`.
    by
        Columns, expressions or selectors that define the segments to compare.
    reference
        None for all other rows; a value of a single `by` column; or a Boolean expression over
        the `by` columns, whose segments are pooled. Reference segments get no row.
    group_by
        Compare within each of these groups, against that group's own reference.
    metrics
        As in `intervals`. The default is flag_rate, recall, fpr and precision.
    threshold, weight, weight_kind, amount, cluster, ignore_nulls, level, method, seed, draws
        As in `intervals`.
    positive, average, labels, alpha, beta, correction, order, zero_division
        As in `summary`.

    Returns
    -------
    DataFrame
        The keys, the `by` columns, `metric`, the segment's `count` and `estimate`, and the
        `reference`'s estimate. Then their `difference` with `lower` and `upper`, and their
        `ratio` with `ratio_lower` and `ratio_upper`; these bounds hold for each segment by itself.
        `p_value` is two-sided, and Holm-adjusted over the segments compared for that metric.

    Examples
    --------
    >>> df = pl.DataFrame({"site": ["a", "b"] * 40, "y": 1, "pred": [1, 1, 1, 0] * 20})
    >>> result = df.imb.gaps("y", "pred", by="site", reference="a", metrics=["recall"])
    >>> result.select("site", "estimate", "reference", "ratio", is_real=pl.col("p_value") < 0.05)
    shape: (1, 5)
    ┌──────┬──────────┬───────────┬───────┬─────────┐
    │ site ┆ estimate ┆ reference ┆ ratio ┆ is_real │
    │ ---  ┆ ---      ┆ ---       ┆ ---   ┆ ---     │
    │ str  ┆ f64      ┆ f64       ┆ f64   ┆ bool    │
    ╞══════╪══════════╪═══════════╪═══════╪═════════╡
    │ b    ┆ 0.5      ┆ 1.0       ┆ 0.5   ┆ true    │
    └──────┴──────────┴───────────┴───────┴─────────┘
    """
    call, how = call_and_method(locals(), ["y_pred"], _DEFAULT_METRICS, _COLUMNS)
    # Expressions in `metrics` read the keys of `group_by`, which come first.
    by_keys = call.segment_keys[len(call.selection.key_schema) :]
    if not by_keys:
        raise ValueError("by is empty; name the columns whose segments are to be compared")
    from polars_imb._stats.gaps import gap_table  # NumPy loads only when it is needed
    from polars_imb._stats.sample import take_sample

    sample = take_sample(call, is_delong=how.is_delong, holds_scores=True)
    return finished(call, gap_table(sample, how, by_keys, reference), _COLUMNS)

"""The best threshold of each segment."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from polars_imb.formulas import METRICS, Options
from polars_imb.inputs import Column, Columns, Frame, Label, col, is_rowwise, name_of
from polars_imb.query import Query, per_segment, within
from polars_imb.scores.binned import to_thresholds
from polars_imb.scores.sweep import FIXED, select_metrics, threshold_counts
from polars_imb.selection import Metrics, Selection, is_aliased

#: Objectives that one more false positive never improves.
HURT_BY_FP = frozenset(
    {"precision", "recall", "sensitivity", "specificity", "npv", "f1", "fbeta", "jaccard"}
    | {"youden", "geo", "lift", "accuracy", "balanced_accuracy", "gmean", "mcc"}
)
#: Values that one more false positive never changes.
BLIND_TO_FP = frozenset(
    {"tp", "fn", "recall", "sensitivity", "fnr", "positives", "negatives", "prevalence", "count"}
)
#: Objectives this close, relative to their size, differ only by rounding.
ROUNDING = 1e-12
_ALLOWED = "where:"


def _with_objective(selection: Selection, maximize: str | pl.Expr) -> tuple[Selection, str]:
    """Add what is maximized to the output, unless it is there already, and give its name."""
    if isinstance(maximize, pl.Expr) and maximize.meta.is_column():
        maximize = name_of(maximize) if name_of(maximize) in (*METRICS, *FIXED) else maximize
    if isinstance(maximize, pl.Expr):
        name = name_of(maximize) if is_aliased(maximize) else "objective"
        present = selection.custom.get(name)
        is_present = present is not None and present.meta.eq(maximize)
    else:
        name, is_present = maximize, maximize in (*FIXED, *selection.entries)
    if is_present:
        return selection, name
    extended = selection.with_entry(name, maximize, "maximize")
    if name in (*FIXED, *selection.entries):
        raise ValueError(f"maximize repeats the output column {name!r}; give it another alias")
    return extended, name


def _steps_suffice(selection: Selection, objective: str) -> bool:
    """Whether a threshold that adds only negatives can never win over the one above it."""
    where = selection.custom.get(_ALLOWED)
    read = set() if where is None else set(where.meta.root_names())
    return (
        objective in HURT_BY_FP
        and objective not in selection.custom
        and read <= BLIND_TO_FP | selection.given.keys() - {"threshold"}
        and all(map(is_rowwise, selection.custom.values()))
    )


def _best_rows(
    rows: pl.LazyFrame, selection: Selection, objective: str, keys: Sequence[str]
) -> pl.LazyFrame:
    schema = rows.collect_schema()
    if not schema[objective].is_numeric():
        raise TypeError(f"maximize must be a number, not {schema[objective]}")
    allowed = (pl.col("tp") + pl.col("fn") > 0) & (pl.col("fp") + pl.col("tn") > 0)
    if _ALLOWED in schema:
        if schema[_ALLOWED] != pl.Boolean:
            raise TypeError(f"where must be Boolean, not {schema[_ALLOWED]}")
        allowed &= pl.col(_ALLOWED)
    value = pl.col("value:")
    bar = value.max()
    if schema[objective].is_float() and objective != "threshold":
        is_ratio = objective not in (*selection.custom, *FIXED)
        # Near 0 the rounding comes from the terms, which for a ratio are about 1.
        terms = pl.lit(1.0) if is_ratio else col(objective).abs().max().clip(0, 1)
        bar -= ROUNDING * pl.max_horizontal(bar.abs(), terms)
    is_best = pl.col("best:")
    is_first = pl.col("threshold") == pl.col("threshold").first()  # keeps a segment with no best
    rows = (
        rows.with_columns(pl.when(allowed).then(col(objective)).alias("value:"))
        .with_columns((value >= within(bar, keys)).alias("best:"))
        .filter(is_best | is_first)
    )
    outputs = [name for name in schema if name not in (*keys, _ALLOWED)]
    return per_segment(rows, keys, *(col(name).filter(is_best).first() for name in outputs))


def best_threshold(
    frame: Frame,
    y_true: Column,
    y_score: Columns,
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    maximize: str | pl.Expr = "f1",
    where: pl.Expr | None = None,
    thresholds: Iterable[float] | None = None,
    metrics: Metrics | None = None,
    alpha: float = 0.1,
    beta: float = 1,
    zero_division: float | None = None,
) -> Frame:
    """Find each segment's best row of the `sweep`, exactly.

    Of equal values the highest threshold wins. A segment that lacks one of the two classes,
    or in which no threshold meets `where`, gets nulls.

    Parameters
    ----------
    frame, y_true, y_score, positive, group_by, weight, ignore_nulls
        As in `sweep`.
    maximize
        A metric's name, or an expression over counts, metrics and group keys. To minimize
        a cost, negate it.
    where
        A condition over the same, such as a recall floor or an alert budget.
    thresholds, metrics, alpha, beta, zero_division
        As in `sweep`.

    Returns
    -------
    DataFrame or LazyFrame
        The columns of `sweep`, and what was maximized, in one row per segment.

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
    query = Query(frame, group_by, weight, ignore_nulls)
    options = Options(alpha=alpha, beta=beta, zero_division=zero_division)
    selection = select_metrics(query, metrics, options)
    if not isinstance(y_score, str | pl.Expr):
        selection = replace(selection, given={**selection.given, "model": "model"})
    selection, objective = _with_objective(selection, maximize)
    if where is not None:
        if not isinstance(where, pl.Expr):
            raise TypeError(f"where must be an expression, like pl.col('recall') >= 0.9: {where!r}")
        selection = selection.with_entry(_ALLOWED, where, "where")
    given = None if thresholds is None else to_thresholds(thresholds)
    steps_only = _steps_suffice(selection, objective)

    def evaluate(model: Column) -> pl.LazyFrame:
        counts = threshold_counts(query, y_true, model, positive, given, steps_only=steps_only)
        if isinstance(model, pl.Expr):
            counts = counts.with_columns(model=pl.lit(name_of(model)))
        rows = selection.per_row(counts, query.keys, *FIXED)
        return query.sorted(_best_rows(rows, selection, objective, query.keys))

    return query.finish(query.each_model(y_score, "y_score", evaluate))

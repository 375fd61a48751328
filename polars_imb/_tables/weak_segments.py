"""Where a model fails."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from polars_imb._formulas.parameters import Options
from polars_imb._inference.weak.arguments import check_size, to_features, to_proportion
from polars_imb._inputs.columns import Column, Columns, Label
from polars_imb._inputs.models import Models
from polars_imb._inputs.query import Query
from polars_imb._inputs.task import Task
from polars_imb._inputs.thresholds import ThresholdLike
from polars_imb._inputs.weights import WeightKind, check_weight_kind


def weak_segments(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_pred: Column,
    features: Columns,
    *,
    metric: str | pl.Expr = "recall",
    depth: int = 2,
    top: int = 10,
    group_by: Columns | None = None,
    threshold: ThresholdLike | None = None,
    weight: Column | None = None,
    weight_kind: WeightKind | None = None,
    cluster: Column | None = None,
    ignore_nulls: bool = False,
    positive: Label | None = None,
    labels: Iterable[Label] | None = None,
    level: float = 0.95,
) -> pl.DataFrame:
    """Search for the segments in which a model does worse than in all other rows.

    A segment is listed only if chance cannot explain it, allowing for all that were tried, and
    neither can the segments listed above it. The frame is read at once.

    Parameters
    ----------
    frame, y_true, y_pred, threshold, weight, ignore_nulls, positive, labels
        As in `summary`, for one model.
    features
        Names of columns, or a selector, which leaves out the columns that other arguments read.
        Text and Booleans give their values, null too. So does a number or date with at most
        20 values; any other is cut at its deciles, into "below" and "from".
    metric
        A proportion with a better direction, such as "recall", "precision", "fpr" or "accuracy".
    depth
        The most features that one segment may name.
    top
        The most segments to list, for each `group_by` segment.
    group_by
        Search within each of these segments.
    weight_kind, cluster
        As in `intervals`.
    level
        How often the whole result should be empty if the model has no weak segment.

    Returns
    -------
    DataFrame
        The keys, then with the strongest evidence first: `segment` (SQL for `pl.sql_expr`),
        `count` (all its rows), `estimate`, `reference` (the metric in all other rows), `excess`
        (errors beyond the reference's rate) and `p_value` (one-sided, and adjusted).

    Examples
    --------
    >>> row = pl.int_range(600)
    >>> df = pl.select(y=row % 2, shop=row % 3, app=row % 5 == 0)
    >>> df = df.with_columns(pred=(pl.col("y") == 1) & ~(pl.col("app") & (pl.col("shop") == 2)))
    >>> df.imb.weak_segments("y", "pred", ["shop", "app"]).drop("p_value")
    shape: (1, 5)
    ┌─────────────────────────────┬───────┬──────────┬───────────┬────────┐
    │ segment                     ┆ count ┆ estimate ┆ reference ┆ excess │
    │ ---                         ┆ ---   ┆ ---      ┆ ---       ┆ ---    │
    │ str                         ┆ i64   ┆ f64      ┆ f64       ┆ f64    │
    ╞═════════════════════════════╪═══════╪══════════╪═══════════╪════════╡
    │ "shop" = 2 AND "app" = true ┆ 40    ┆ 0.0      ┆ 1.0       ┆ 20.0   │
    └─────────────────────────────┴───────┴──────────┴───────────┴────────┘
    """
    from polars_imb._inference.weak.result import COLUMNS, tabulate  # loads NumPy
    from polars_imb._inference.weak.sample import Sample
    from polars_imb._inference.weak.search import search

    query = Query.at_once(frame, group_by)
    query.reserve(COLUMNS)
    if not isinstance(y_pred, str | pl.Expr):
        raise TypeError("weak_segments judges one model, so y_pred must be one name or expression")
    check_weight_kind(weight, weight_kind, is_needed=True)
    judge = to_proportion(query, metric, Options(level=level))
    models = Models.of(
        query,
        Task.of([judge.kind], positive=positive, labels=labels, ignore_nulls=ignore_nulls),
        "y_pred" if threshold is None else "y_score",
        {"y_pred": y_pred},
        threshold=threshold,
        y_true=y_true,
        weight=weight,
        cluster=cluster,
    )
    roles = {f"feature:{place}": i for place, i in enumerate(to_features(models, features))}
    check_size(len(roles), depth, top)
    reading = replace(models, rows=[models.rows[0].with_roles(**roles)]).read_together()
    sample = Sample(reading, list(roles), judge, weight_kind)
    return query.finish(tabulate(search(sample, depth, top, level), sample, judge), 0)

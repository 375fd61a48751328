"""Where a model fails."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import Column, Columns, Label
from polars_imb._call.driver import finish
from polars_imb._call.thresholds import ThresholdLike
from polars_imb._formulas.parameters import WeightKind
from polars_imb._polars import collect
from polars_imb._weak.arguments import check_size, to_features, to_proportion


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
    arguments = dict(locals())
    from polars_imb._weak.judged import JudgedRows  # NumPy loads only when it is needed
    from polars_imb._weak.result import COLUMNS, tabulate
    from polars_imb._weak.search import search

    if not isinstance(y_pred, str | pl.Expr):
        raise TypeError("weak_segments judges one model, so y_pred must be one name or expression")
    select, finder = partial(to_proportion, metric), partial(to_features, features)
    call = Call.of(arguments, ["y_pred"], select, reserves=COLUMNS, features=finder, at_once=True)
    check_size(len(call.features), depth, top)
    with ExitStack() as stack:
        judged = JudgedRows(call, stack)
        return collect(finish(call, tabulate(search(judged, depth, top, level), judged)), 0)

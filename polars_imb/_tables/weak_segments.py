"""Where a model fails."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral

import polars as pl

from polars_imb._formulas.metric import METRICS, Metric
from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import Selection
from polars_imb._inputs.columns import (
    Column,
    Columns,
    Input,
    Label,
    columns_read,
    is_number,
    is_text,
    listed,
    resolve,
    to_expr,
)
from polars_imb._inputs.models import Models
from polars_imb._inputs.query import Query, join_segments
from polars_imb._inputs.task import LABEL_KINDS, SCORE_KINDS, Task
from polars_imb._inputs.thresholds import ThresholdLike
from polars_imb._inputs.weights import WeightKind, check_weight_kind
from polars_imb._polars import col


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
    from polars_imb._inference.weak.sample import Sample  # loads NumPy
    from polars_imb._inference.weak.search import refuse_many_features, search

    query = Query.at_once(frame, group_by)
    query.reserve(["segment", "count", "estimate", "reference", "excess", "p_value"])
    for name, value in {"depth": depth, "top": top}.items():
        if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
            raise ValueError(f"{name} must be a whole number, 1 or more; got {value!r}")
    if not isinstance(y_pred, str | pl.Expr):
        raise TypeError("weak_segments judges one model, so y_pred must be one name or expression")
    check_weight_kind(weight, weight_kind, is_needed=True)
    judge = _proportion(query, metric, Options(level=level))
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
    roles = {f"feature:{place}": i for place, i in enumerate(_features(models, features))}
    refuse_many_features(len(roles), depth)
    reading = replace(models, rows=[models.rows[0].with_roles(**roles)]).read_together()
    sample = Sample(reading, list(roles), judge, weight_kind)
    findings = search(sample, depth, top, level)
    sizes = sample.sizes({group: [f.segment for f in found] for group, found in findings.items()})

    hit = 0 if judge.better == "higher" else 1  # the counts are of right rows, then of errors
    records = [
        (
            group,
            " AND ".join(feature.sql(condition) for feature, condition in segment.items()),
            size,
            inside[hit] / inside.sum(),
            outside[hit] / outside.sum(),
            inside[1] - inside.sum() * outside[1] / outside.sum(),
            p_value,
        )
        for group in sorted(findings)
        for (segment, inside, outside, p_value), size in zip(
            findings[group], sizes[group], strict=True
        )
    ]
    schema = {
        "group": pl.UInt32,
        "segment": pl.String,
        "count": pl.Float64 if reading.rows.has_float_counts else pl.Int64,
        **dict.fromkeys(["estimate", "reference", "excess", "p_value"], pl.Float64),
    }
    table = pl.LazyFrame(records, schema, orient="row")
    table = join_segments(table, sample.groups.lazy(), ["group"])
    return query.finish(table.select(*query.keys, *list(schema)[1:]), 0)


def _proportion(query: Query[pl.DataFrame], metric: str | pl.Expr, options: Options) -> Metric:
    def fits(found: Metric) -> bool:
        return found.proportion is not None and found.better is not None

    selection = Selection.of(query, options, LABEL_KINDS + SCORE_KINDS)
    name = selection.by_name(metric)
    if isinstance(name, str):
        found = selection.with_entry(name, name, "metric").metrics[name]
        if fits(found):
            return found
    choices = ", ".join(name for name, found in METRICS.items() if fits(found))
    raise ValueError(
        f"metric must be one proportion with a better direction, not {name!s}; "
        f"choose from {choices}"
    )


def _features(models: Models, features: Columns) -> list[Input]:
    plan = models.query.source.plan
    arguments = [*models.query.key_exprs, *(i.values for i in models.rows[0].inputs.values())]
    taken = {name for expr in arguments for name in columns_read(plan, expr)}
    names = []
    for feature in listed(features):
        expr = to_expr(feature, "features")
        if not expr.meta.is_column_selection():
            raise TypeError(
                "features must be plain columns, as a segment's SQL names them; "
                f"add {expr} to the frame with with_columns"
            )
        is_named = isinstance(feature, str) or expr.meta.is_column()
        names += [n for n in plan.select(expr).collect_schema() if is_named or n not in taken]
    if not names:
        raise ValueError("features selects no column that is not another argument's; name some")
    found = [resolve(plan, {"feature": col(name)})["feature"] for name in dict.fromkeys(names)]
    for source in found:
        dtype = source.dtype
        if not (is_text(dtype) or is_number(dtype) or dtype.is_temporal() or dtype == pl.Null):
            raise TypeError(
                f"{source} has dtype {dtype}; features must be text, Boolean, numbers or dates, "
                "so leave it out, or compute such a column from it"
            )
    return [source.cast(pl.Boolean()) if source.dtype == pl.Null else source for source in found]

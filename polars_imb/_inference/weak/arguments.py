"""The arguments that only `weak_segments` has, checked before any row is read."""

import math
from numbers import Integral

import polars as pl

from polars_imb._formulas.metric import METRICS, Metric
from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import Selection
from polars_imb._inputs.columns import (
    Columns,
    Input,
    columns_read,
    is_number,
    is_text,
    listed,
    resolve,
    to_expr,
)
from polars_imb._inputs.models import Models
from polars_imb._inputs.query import Query
from polars_imb._inputs.task import LABEL_KINDS, SCORE_KINDS
from polars_imb._polars import col

MAX_CROSSES = 25_000


def check_size(features: int, depth: int, top: int) -> None:
    for name, value in {"depth": depth, "top": top}.items():
        if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
            raise ValueError(f"{name} must be a whole number, 1 or more; got {value!r}")
    crosses = sum(math.comb(features, size) for size in range(1, min(depth, features) + 1))
    if crosses > MAX_CROSSES:
        raise ValueError(
            f"{features:,} features at depth={depth} make {crosses:,} combinations of features, "
            f"and the limit is {MAX_CROSSES:,}; lower depth, or pass fewer features"
        )


def to_proportion(query: Query[pl.DataFrame], metric: str | pl.Expr, options: Options) -> Metric:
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


def to_features(models: Models, features: Columns) -> list[Input]:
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

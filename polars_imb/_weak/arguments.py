"""The arguments that only `weak_segments` has, checked before any row is read."""

import math
from numbers import Integral

import polars as pl

from polars_imb._call.columns import (
    Columns,
    Input,
    columns_read,
    is_number,
    is_text,
    listed,
    resolve,
    to_expr,
)
from polars_imb._call.selection import Selection
from polars_imb._formulas.metric import LABEL_KINDS, METRICS, SCORE_KINDS, Metric
from polars_imb._polars import col, is_pattern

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


def to_proportion(metric: str | pl.Expr, empty: Selection) -> Selection:
    def fits(found: Metric) -> bool:
        return found.proportion is not None and found.better is not None

    empty.require_weight_kind()
    name = empty.by_name(metric)
    if isinstance(name, str):
        selection = empty.allowing(LABEL_KINDS + SCORE_KINDS).with_entry(name, name, "metric")
        if fits(selection.metrics[name]):
            return selection
    choices = ", ".join(name for name, found in METRICS.items() if fits(found))
    raise ValueError(
        f"metric must be one proportion with a better direction, not {name!s}; "
        f"choose from {choices}"
    )


def to_features(features: Columns, plan: pl.LazyFrame, others: list[pl.Expr]) -> list[Input]:
    taken = {name for expr in others for name in columns_read(plan, expr)}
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
        if is_pattern(source.name) and source.name != "*":
            raise ValueError(
                f"{source} would be taken for a pattern in a segment's SQL; rename it first"
            )
        if not (is_text(dtype) or is_number(dtype) or dtype.is_temporal() or dtype == pl.Null):
            raise TypeError(
                f"{source} has dtype {dtype}; features must be text, Boolean, numbers or dates, "
                "so leave it out, or compute such a column from it"
            )
    return [source.cast(pl.Boolean()) if source.dtype == pl.Null else source for source in found]

"""Feature columns, and their values as text: the one form in which they are matched."""

import polars as pl

from polars_imb._call.columns import (
    Column,
    Columns,
    Input,
    columns_read,
    expressions,
    is_number,
    is_text,
    listed,
    resolve,
    to_exprs,
)
from polars_imb._polars import col


def to_feature(source: Input) -> Input:
    feature = source.plain(pl.String())
    if not (is_text(feature.dtype) or is_number(feature.dtype)):
        raise TypeError(
            f"{feature} has dtype {feature.dtype}, which is not categorical; "
            "cast it to String, or bin it"
        )
    return feature.cast(pl.UInt8()) if feature.dtype == pl.Boolean else feature


def value_text(feature: Input) -> pl.Expr:
    """True, 1 and 1.0 are all "1". NaN is null, as pandas and NumPy turn null into NaN."""
    if feature.dtype.is_float():
        feature = feature.at(feature.values.fill_nan(None))
    return feature.text


def continuous_message(feature: Input) -> str:
    return (
        f"{feature} has fractional values, but VDM needs categories; bin it first, "
        "for example with .bin_intervals(...)"
    )


def select_features(frame: pl.LazyFrame, features: Columns, **others: Column | None) -> list[Input]:
    """The feature columns, by name. `others` are the target, weight and fold columns."""
    sources = resolve(frame, expressions(**others)).values()
    taken = {source.name for source in sources}
    left_out = taken.union(*(columns_read(frame, source.values) for source in sources))
    names = []
    for given, expr in zip(listed(features), to_exprs(features, "features"), strict=True):
        if not expr.meta.is_column_selection():
            raise TypeError(
                f"features takes column names and selectors, not {expr}; "
                "add it to the frame with with_columns, so that new rows can have it too"
            )
        selected = frame.select(expr).collect_schema().names()
        if isinstance(given, str) and given in taken:
            raise ValueError(f"feature {given!r} is also the target, weight or fold; drop it")
        is_named = isinstance(given, str) or expr.meta.is_column()
        names += [name for name in selected if name not in (taken if is_named else left_out)]
    if not names:
        raise ValueError("features selects no column; name at least one")
    schema = frame.collect_schema()
    return [to_feature(Input("feature", n, schema[n], col(n))) for n in sorted(set(names))]

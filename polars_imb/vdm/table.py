"""The table of p(class | feature value)."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import polars as pl

from polars_imb._counts.tally import Recipe, counted_cells
from polars_imb._inputs.columns import Column, Columns, Frame, Input, expressions, resolve
from polars_imb._inputs.faults import (
    SOURCE_CHANGED,
    Fault,
    among,
    only,
    passes,
    raise_first,
)
from polars_imb._inputs.models import Models
from polars_imb._inputs.query import Query
from polars_imb._inputs.rows import Rows
from polars_imb._inputs.source import Source
from polars_imb._inputs.task import Task
from polars_imb.vdm.values import continuous_message, select_features, value_text

#: A table has a row for every value and class, so an ID column as target would exhaust memory.
MAX_CLASSES = 1000
_FIRST_ROWS = 20_000
_VALUE = ("feature", "value")


def check_smoothing(smoothing: float) -> None:
    if not (isinstance(smoothing, Real) and 0 <= smoothing < math.inf):
        raise ValueError(f"smoothing must be a finite number, 0 or more; got {smoothing!r}")


def probability(count: pl.Expr, total: pl.Expr, prior: pl.Expr, smoothing: float) -> pl.Expr:
    """A class's share of a value's rows, after adding `smoothing` rows shared as `prior` is."""
    rows = total + float(smoothing)
    return pl.when(rows > 0).then((count + smoothing * prior) / rows).otherwise(prior)


def too_many_classes(target: object) -> str:
    return (
        f"{target} has more than {MAX_CLASSES:,} classes, which is the limit for VDM; "
        "check that it is not an ID, or merge its rare classes"
    )


def _class_limit(label: Input, counted: pl.Expr | None) -> Fault:
    return Fault(only(label.values, counted).n_unique() > MAX_CLASSES, too_many_classes(label))


def count_values(
    query: Query[Any],
    features: Sequence[Input],
    target: Column,
    weight: Column | None,
    ignore_nulls: bool,
) -> tuple[Source, Input]:
    """Checked counts by the keys, `feature`, `value` and `label`; and the label column.

    Rows that do not count remain, with count 0.
    """
    inputs = resolve(query.source.plan, expressions(target=target, weight=weight))
    inputs["y_true"] = inputs.pop("target")
    task = Task.of(ignore_nulls=ignore_nulls, shows_classes=True)
    each = [Rows.of(task, {**inputs, "feature": feature.bounded}) for feature in features]
    readings = Models(query, each).read_apart()
    recipes = [Recipe(reading, dimensions={"feature": pl.col("feature")}) for reading in readings]
    source, rows = readings[0].source, readings[0].rows
    counted = counted_cells(rows)
    faults = [_class_limit(rows.truth, counted), *recipes[0].faults]
    if not source.is_lazy and (source.height is None or source.height > _FIRST_ROWS):
        # The first rows expose an ID before it is counted against every feature.
        first = source.plan.head(_FIRST_ROWS).with_columns(
            rows.truth.bounded.values.alias("y_true")
        )
        raise_first(first.collect(), [_class_limit(rows.truth, rows.counted)])
    if "witness" in rows.inputs:
        reads = recipes[0].fingerprints.sum().over("feature")
        has_empty_read = pl.col("feature").n_unique().is_between(1, len(features) - 1)
        faults.append(Fault((reads.n_unique() > 1) | has_empty_read, SOURCE_CHANGED))

    parts = []
    for feature, recipe in zip(features, recipes, strict=True):
        value, is_float = feature.stored("feature"), feature.dtype.is_float()
        cells = recipe.count(recipe.reading.source).lazy()
        parts.append(
            cells.with_columns(
                feature=pl.lit(feature.name),
                value=value_text(value),
                fractional=value.fractional if is_float else False,
            )
        )
        if is_float:
            found = (pl.col("feature") == feature.name) & pl.col("fractional")
            faults.append(Fault(among(found, counted).any(), continuous_message(feature)))
    if source.is_lazy and len(parts) > 1:  # an ID fails here, before it meets the other features
        parts[0] = parts[0].filter(passes(faults[:1]).all())
    count = rows.weight.narrow(pl.col("count")) if rows.weight else pl.col("count")
    if counted is not None:
        count = pl.when(counted).then(count).otherwise(0)
    table = source.checked(pl.concat(parts, how="diagonal"), faults)
    table = table.then(
        lambda cells: cells.select(*query.keys, *_VALUE, label="y_true", count=count)
    )
    return table, rows.truth.stored("label")


def vdm_table(
    frame: Frame,
    features: Columns,
    target: Column,
    *,
    smoothing: float = 0,
    weight: Column | None = None,
    ignore_nulls: bool = False,
) -> Frame:
    """Tabulate p(class | value) for every value of every feature.

    The table is a plain frame that holds all that is learnt: save it, inspect it, and pass
    it to `vdm_join` or `VDM`.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame. The result is of the same kind.
    features
        Names or a selector of categorical columns. A selector leaves out every column that
        the target or weight reads. Null is a value like any other, and NaN counts as null.
    target
        The class labels: at most 1,000 classes.
    smoothing
        Add this many rows' worth of the overall class shares to each value.
    weight
        How many rows each row stands for.
    ignore_nulls
        Leave out rows with a missing target or weight, instead of failing.

    Returns
    -------
    DataFrame or LazyFrame
        `feature`, `value`, `label`, `count` and `probability`, sorted, with every class for
        every value.

    Examples
    --------
    >>> df = pl.DataFrame({"colour": ["red", "red", "red", "blue"], "apple": [1, 1, 0, 0]})
    >>> df.imb.vdm_table(["colour"], "apple")
    shape: (4, 5)
    ┌─────────┬───────┬───────┬───────┬─────────────┐
    │ feature ┆ value ┆ label ┆ count ┆ probability │
    │ ---     ┆ ---   ┆ ---   ┆ ---   ┆ ---         │
    │ str     ┆ str   ┆ i64   ┆ i64   ┆ f64         │
    ╞═════════╪═══════╪═══════╪═══════╪═════════════╡
    │ colour  ┆ blue  ┆ 0     ┆ 1     ┆ 1.0         │
    │ colour  ┆ blue  ┆ 1     ┆ 0     ┆ 0.0         │
    │ colour  ┆ red   ┆ 0     ┆ 1     ┆ 0.333333    │
    │ colour  ┆ red   ┆ 1     ┆ 2     ┆ 0.666667    │
    └─────────┴───────┴───────┴───────┴─────────────┘
    """
    check_smoothing(smoothing)
    query = Query.of(frame)
    selected = select_features(frame.lazy(), features, target=target, weight=weight)
    source, _ = count_values(query, selected, target, weight, ignore_nulls)
    count = pl.col("count")
    cells = source.shared(
        source.plan.filter(count > 0).group_by(*_VALUE, "label").agg(count.sum())
    ).plan
    values = cells.group_by(_VALUE).agg(total=count.sum()).sort(_VALUE, nulls_last=True)
    classes = (
        cells.group_by("label")
        .agg(prior=count.cast(pl.Float64).sum())
        .with_columns(pl.col("prior") / pl.col("prior").sum())
        .sort("label")
    )
    table = (
        values.join(classes, how="cross", maintain_order="left_right")
        .join(cells, [*_VALUE, "label"], "left", nulls_equal=True, maintain_order="left")
        .with_columns(count.fill_null(0))
    )
    share = probability(count, pl.col("total"), pl.col("prior"), smoothing)
    return query.finish(table.select(*_VALUE, "label", count, probability=share), source.height)

"""The table of p(class | feature value)."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import polars as pl

from polars_imb.checks import Fault, missing_fault
from polars_imb.inputs import Column, Columns, Frame, Input, expressions, resolve
from polars_imb.labelling import Labelling
from polars_imb.query import Query, tally
from polars_imb.vdm.values import continuous_message, select_features, value_text
from polars_imb.weights import Weight, among, counted_cells

_VALUE = ("feature", "value")


def check_smoothing(smoothing: float) -> None:
    if not (isinstance(smoothing, Real) and 0 <= smoothing < math.inf):
        raise ValueError(f"smoothing must be a finite number, 0 or more; got {smoothing!r}")


def probability(count: pl.Expr, total: pl.Expr, prior: pl.Expr, smoothing: float) -> pl.Expr:
    """A class's share of a value's rows, after adding `smoothing` rows shared as `prior` is."""
    rows = total + float(smoothing)
    return pl.when(rows > 0).then((count + smoothing * prior) / rows).otherwise(prior)


def count_values(
    query: Query[Any], features: Sequence[Input], target: Column
) -> tuple[pl.LazyFrame, Input]:
    """Checked counts by the keys, `feature`, `value` and `label`; and the label column.

    Rows that do not count remain, with count 0.
    """
    inputs = resolve(query.source, expressions(target=target, weight=query.weight))
    source, weighted = inputs["target"].plain(pl.Int64()), Weight.of(inputs)
    label = source.at(pl.col("target"))
    labelling = Labelling.of(label)
    weight = weighted and Weight(weighted.source.at(pl.col("weight")))
    counted = counted_cells([label], weight, ignore_nulls=query.ignore_nulls)
    faults = [] if query.ignore_nulls else [missing_fault(label)]
    if weight:
        faults += weight.faults(tallied=True, ignore_nulls=query.ignore_nulls)
    faults += labelling.faults(counted) + labelling.slips(counted)

    query.scan_separately()
    parts = []
    for feature in features:
        rows = query.rows(feature.bounded, source.bounded, *([weighted.source] if weighted else []))
        value = feature.at(pl.col("feature"))
        is_float = feature.dtype.is_float()
        parts.append(
            tally(rows, [*query.keys, "feature", "target"], weight).with_columns(
                feature=pl.lit(feature.name),
                value=value_text(value),
                fractional=value.fractional if is_float else False,
            )
        )
        if is_float:
            found = (pl.col("feature") == feature.name) & pl.col("fractional")
            faults.append(Fault(among(found, counted).any(), continuous_message(feature)))
    count = weight.narrow(pl.col("count")) if weight else pl.col("count")
    if counted is not None:
        count = pl.when(counted).then(count).otherwise(0)
    cells = query.checked(pl.concat(parts), faults)
    return (
        cells.select(*query.keys, "feature", "value", label="target", count=count),
        label.at(pl.col("label")),
    )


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
        Names or a selector of categorical columns. A selector leaves out the target and the
        weight. Null is a value like any other, and NaN counts as null.
    target
        The class labels.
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
    query = Query(frame, None, weight, ignore_nulls)
    selected = select_features(frame.lazy(), features, target=target, weight=weight)
    cells, _ = count_values(query, selected, target)
    count = pl.col("count")
    cells = query.shared(cells.filter(count > 0).group_by(*_VALUE, "label").agg(count.sum()))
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
    return query.finish(table.select(*_VALUE, "label", count, probability=share))

"""The table of p(class | feature value)."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import Column, Columns, Frame, Input, to_lazy
from polars_imb._call.driver import run
from polars_imb._call.faults import Fault, among, only, raise_first
from polars_imb._counts.batches import Batches
from polars_imb._counts.checks import counted_cells
from polars_imb._counts.tally import Tally
from polars_imb._polars import collect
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


class ValueCounts(NamedTuple):
    """Checked counts by the keys, `feature`, `value` and `label`.

    Rows that do not count remain, with count 0.
    """

    cells: pl.DataFrame
    label: Input

    @property
    def height(self) -> int:
        return self.cells.height


def counting(arguments: Mapping[str, Any], features: list[Input], *, at_once: bool = False) -> Call:
    """The Call for `count_values`, from `frame`, `target`, `weight` and `ignore_nulls`."""
    return Call.of(
        arguments,
        [],
        role="y_pred",
        truth="target",
        shows=["classes"],
        features=lambda *_: features,
        at_once=at_once,
    )


def count_values(call: Call) -> ValueCounts:
    """It reads the rows at once, and counts each feature in each batch of them."""
    model, count = call.model, pl.col("count")
    tallies = [Tally(call, dimensions=partial(_value_of, feature)) for feature in call.features]

    def count_batch(batch: pl.DataFrame) -> list[pl.DataFrame]:
        if batch.height > _FIRST_ROWS:  # expose an ID before it is counted against every feature
            first = batch.head(_FIRST_ROWS).with_columns(y_true=model.truth.bounded.values)
            raise_first(first, [_class_limit(model.truth, model.counted)])
        return [tally.count_batch(batch) for tally in tallies]

    def add(parts: Sequence[list[pl.DataFrame]]) -> list[pl.DataFrame]:
        return [tally.add(each) for tally, *each in zip(tallies, *parts, strict=True)]

    found, counted, parts = Batches(call.source).fold(count_batch, add), counted_cells(model), []
    raise_first(found[0], [_class_limit(model.truth, counted), *tallies[0].faults])
    size = model.weight.narrow(count) if model.weight else count
    size = size if counted is None else pl.when(counted).then(size).otherwise(0)
    for feature, cells in zip(call.features, found, strict=True):
        value = feature.stored("value")
        if feature.dtype.is_float():
            is_continuous = among(value.fractional, counted).any()
            raise_first(cells, [Fault(is_continuous, continuous_message(feature))])
        columns = {"feature": pl.lit(feature.name), "value": value_text(value)}
        parts.append(cells.lazy().select(*call.keys, **columns, label="y_true", count=size))
    return ValueCounts(collect(pl.concat(parts), 0), model.truth.stored("label"))


def _value_of(feature: Input, _: object) -> dict[str, pl.Expr]:
    return {"value": feature.bounded.values}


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
    arguments = dict(locals())
    check_smoothing(smoothing)
    selected = select_features(to_lazy(frame), features, target=target, weight=weight)
    tabulate = partial(_with_probabilities, smoothing=smoothing)
    return run(frame, counting(arguments, selected), count_values, tabulate, is_native=False)


def _with_probabilities(counts: ValueCounts, *, smoothing: float) -> pl.LazyFrame:
    count = pl.col("count")
    summed = counts.cells.lazy().filter(count > 0).group_by(*_VALUE, "label").agg(count.sum())
    cells = collect(summed, counts.height).lazy()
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
    return table.select(*_VALUE, "label", count, probability=share)

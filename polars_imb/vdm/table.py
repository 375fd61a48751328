"""The table of p(class | feature value)."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import polars as pl

from polars_imb.checks import Fault, missing_fault, passes, raise_first
from polars_imb.inputs import Column, Columns, Frame, Input, count_true, expressions, resolve
from polars_imb.labelling import Labelling
from polars_imb.query import Query, tally
from polars_imb.vdm.values import continuous_message, select_features, value_text
from polars_imb.weights import Weight, among, counted_cells, counted_rows, only

#: A table has a row for every value and class, so an ID column as target would exhaust memory.
MAX_CLASSES = 1000
_GLANCE = 20_000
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


def _reads_differ(features: int, weight: Weight | None, counted: pl.Expr | None) -> Fault:
    """Each feature is counted in a read of its own, and all must find the same class totals."""

    def uneven(column: str, tolerance: float = 0) -> pl.Expr:
        own = pl.col(column).sum().over("feature", "target")
        mean = pl.col(column).sum().over("target") / features
        return (own - mean).abs() > tolerance * mean

    # A plan that computes float weights may round them differently each time, even as Float32.
    found = uneven("size") | uneven("count", 1e-6) if weight else uneven("count")
    return Fault(
        among(found, counted).any(),
        "the source changed between reads, so its features were counted on different rows; "
        "collect it first, or sink it to Parquet and scan that",
    )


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
    weights = [weighted.source] if weighted else []
    counted = counted_cells([label], weight, ignore_nulls=query.ignore_nulls)
    faults = [] if query.ignore_nulls else [missing_fault(label)]
    if weight:
        faults += weight.faults(tallied=True, ignore_nulls=query.ignore_nulls)
    faults += [*labelling.faults(counted), _class_limit(label, counted)]
    faults += labelling.slips(counted)
    if not query.is_lazy and (query.height is None or query.height > _GLANCE):
        # The first rows expose an ID before it is counted against every feature.
        first = query.rows(source.bounded, *weights).head(_GLANCE).collect()
        kept = counted_rows([label], weight, ignore_nulls=True)
        raise_first(first, [_class_limit(label, kept)])
    is_stored = query.height is not None and all(i.values.meta.is_column() for i in inputs.values())
    if len(features) > 1 and not is_stored:
        faults.append(_reads_differ(len(features), weight, counted))

    query.scan_separately()
    parts = []
    for feature in features:
        rows = query.rows(feature.bounded, source.bounded, *weights)
        value = feature.at(pl.col("feature"))
        is_float = feature.dtype.is_float()
        size = count_true(pl.col("weight") > 0)
        parts.append(
            tally(rows, [*query.keys, "feature", "target"], weight, size=size).with_columns(
                feature=pl.lit(feature.name),
                value=value_text(value),
                fractional=value.fractional if is_float else False,
            )
        )
        if is_float:
            found = (pl.col("feature") == feature.name) & pl.col("fractional")
            faults.append(Fault(among(found, counted).any(), continuous_message(feature)))
    if query.is_lazy and len(parts) > 1:  # an ID fails here, before it meets the other features
        parts[0] = parts[0].filter(passes([_class_limit(label, counted)]).all())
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

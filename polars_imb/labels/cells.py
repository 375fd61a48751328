"""Counting: the only step that touches the rows. A cell is a pair of labels with its count."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import Any

import polars as pl

from polars_imb.checks import Fault
from polars_imb.inputs import Input, element, is_number
from polars_imb.labels.task import Predictions
from polars_imb.query import STREAMING_ROWS, Query, tally
from polars_imb.weights import Weight, counted_cells, only

LABELS = ("y_true", "y_pred")


def _cell(truth: pl.Expr, prediction: pl.Expr, count: pl.Expr) -> pl.Expr:
    return pl.struct(y_true=truth, y_pred=prediction, count=count)


def _binary_cells(
    truth: Input, prediction: Input, count: Callable[[pl.Expr], pl.Expr]
) -> tuple[pl.Expr, pl.Expr]:
    """A list of the four cells of 0/1 labels, by sums of bits; and which rows are in none."""

    def equals(source: Input, label: int) -> pl.Expr:
        if source.dtype == pl.Boolean:
            return source.values if label else ~source.values
        return source.values == label

    cells = pl.list(
        _cell(
            pl.lit(a).cast(truth.dtype),
            pl.lit(b).cast(prediction.dtype),
            count(equals(truth, a) & equals(prediction, b)),
        )
        for a, b in product((0, 1), repeat=2)
    )
    inside = (equals(truth, 0) | equals(truth, 1)) & (equals(prediction, 0) | equals(prediction, 1))
    return cells, ~inside.fill_null(False)


def count_bits(condition: pl.Expr) -> pl.Expr:
    """Ten times as fast as casting first, but wraps at 2^32 rows."""
    return condition.sum().cast(pl.Int64)


def _counted_pairs(truth: pl.Expr, prediction: pl.Expr, rows: pl.Expr) -> pl.Expr:
    pairs = pl.struct(y_true=truth, y_pred=prediction).filter(rows).alias("pair")
    cell = element("pair").struct.with_fields(count=element("count").cast(pl.Int64))
    return pairs.value_counts().implode().list.eval(cell)


def cell_list(columns: Predictions, rows: pl.Expr | None) -> pl.Expr:
    """An aggregation: the cells of the rows that count, as one list."""
    dtype = columns.labelling.dtype
    truth, prediction = columns.truth.cast(dtype), columns.prediction.cast(dtype)
    if weight := columns.weight:
        weighted = only(_cell(truth.values, prediction.values, weight.source.values), rows)
        inside = Weight(weight.source.at(element("count")))
        total = inside.narrow(inside.wide.sum())
        cell = _cell(element("y_true").first(), element("y_pred").first(), total)
        return weighted.implode().list.eval(
            cell.over(*map(element, LABELS), mapping_strategy="explode")
        )
    # Hashing pairs is slow, so it is left to the rows that no quicker way can count.
    lists, rest = [], ~truth.missing & ~prediction.missing
    if is_number(dtype):
        binary, outside = _binary_cells(truth, prediction, count_bits)
        lists.append(binary.list.filter(element("count") > 0))
        rest &= outside
    if dtype != pl.Boolean:
        hit = truth.values == prediction.values
        hits = truth.values.filter(rest & hit).alias("label").value_counts().implode()
        diagonal = _cell(element("label"), element("label"), element("count").cast(pl.Int64))
        lists += [
            hits.list.eval(diagonal),
            _counted_pairs(truth.values, prediction.values, rest & ~hit),
        ]
    return pl.concat_list(lists)


def _is_worth_summing(query: Query[Any], rows: pl.LazyFrame, columns: Predictions) -> bool:
    """Whether the labels are likely to be 0/1. Only the speed depends on the guess."""
    if query.keys or columns.weight or not is_number(columns.labelling.dtype):
        return False
    if isinstance(query.frame, pl.LazyFrame):
        is_assumed = columns.task.needs_positive and columns.task.positive is None
        return is_assumed or columns.labelling.dtype == pl.Boolean
    if query.frame.height < STREAMING_ROWS:
        return False
    is_binary = pl.all_horizontal(pl.col(LABELS).cast(pl.Float64).is_between(0, 1).all())
    return bool(rows.head(1000).select(is_binary).collect(engine="in-memory").item())


def tally_cells(query: Query[Any], rows: pl.LazyFrame, columns: Predictions) -> pl.LazyFrame:
    if not _is_worth_summing(query, rows, columns):
        return tally(rows, [*query.keys, *LABELS], columns.weight)
    is_lazy = isinstance(query.frame, pl.LazyFrame)
    count = (lambda bits: bits.cast(pl.Int64).sum()) if is_lazy else count_bits
    binary, outside = _binary_cells(columns.truth, columns.prediction, count)
    others = _counted_pairs(columns.truth.values, columns.prediction.values, outside)
    cells = rows.select(cell=pl.concat_list(binary, others)).explode("cell").unnest("cell")
    return cells.filter(pl.col("count") > 0)


@lru_cache(maxsize=256)
def cell_faults(columns: Predictions) -> list[Fault]:
    labels = [columns.truth, columns.prediction]
    rows = counted_cells(labels, columns.weight, ignore_nulls=columns.ignore_nulls)
    return [*columns.faults(rows, tallied=True), *columns.labelling.slips(rows)]


def count_cells(
    query: Query[Any], source: Predictions, *, keep_ignored: bool = False
) -> tuple[pl.LazyFrame, Predictions]:
    """The checked cells of each segment: keys, `y_true`, `y_pred` and `count`.

    With `keep_ignored`, rows that were left out remain, as cells with null labels,
    count 0, and their size in a column `ignored`.
    """
    columns = source.in_columns()
    rows = query.rows(*source.countable)
    cells = query.checked(tally_cells(query, rows, columns), cell_faults(columns))
    count, labels = pl.col("count"), [pl.col(name) for name in LABELS]
    weight = columns.weight
    if not (weight or columns.ignore_nulls):
        return cells, columns
    if weight:
        cells = cells.with_columns(weight.narrow(count))
    missing = columns.truth.missing | columns.prediction.missing
    counted = ~missing & (count > 0)
    if not keep_ignored:
        return cells.filter(counted).select(*query.keys, *labels, count), columns
    ignored = pl.when(missing).then(count).otherwise(0) + (pl.col("unweighed") if weight else 0)
    cells = cells.select(
        *query.keys,
        *(pl.when(counted).then(label) for label in labels),
        pl.when(counted).then(count).otherwise(0),
        ignored=ignored,
    )
    return cells.filter((count > 0) | (pl.col("ignored") > 0)), columns

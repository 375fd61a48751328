"""Counting: the only step that touches the rows. A cell is a pair of labels with its count."""

from functools import lru_cache
from itertools import product
from typing import Any

import polars as pl

from polars_imb.checks import Fault
from polars_imb.dense import dense_tally
from polars_imb.inputs import count_true, is_number
from polars_imb.labels.task import Predictions
from polars_imb.query import STREAMING_ROWS, Query, collect, tally
from polars_imb.weights import counted_cells

LABELS = ("y_true", "y_pred")
_GLANCE = 1000  # rows that are tried first, to spare other labels a wasted pass


def cell(truth: pl.Expr, prediction: pl.Expr, count: pl.Expr) -> pl.Expr:
    return pl.struct(y_true=truth, y_pred=prediction, count=count)


@lru_cache(maxsize=64)
def _bit_steps(columns: Predictions, *, is_lazy: bool) -> tuple[dict[str, pl.Expr], pl.Expr]:
    """Whether each label is 0 and whether it is 1; and from those bits, a list of four cells."""
    bits, sources = {}, (columns.truth, columns.prediction)
    for name, source in zip(LABELS, sources, strict=True):
        values, is_boolean = source.values, source.dtype == pl.Boolean
        bits[f"{name}=0"] = ~values if is_boolean else values == 0
        bits[f"{name}=1"] = values if is_boolean else values == 1
    cells = []
    for a, b in product((0, 1), repeat=2):
        is_in = pl.col(f"y_true={a}") & pl.col(f"y_pred={b}")
        # A DataFrame has too few rows to wrap the fastest sum.
        count = count_true(is_in) if is_lazy else is_in.sum().cast(pl.Int64)
        cells.append(
            cell(pl.lit(a).cast(sources[0].dtype), pl.lit(b).cast(sources[1].dtype), count)
        )
    if is_lazy:
        is_inside = pl.all_horizontal(pl.col(f"{name}=0") | pl.col(f"{name}=1") for name in LABELS)
        is_outside = ~is_inside.fill_null(False)
        truth, prediction = (pl.col(name).filter(is_outside).first() for name in LABELS)
        cells.append(cell(truth, prediction, is_outside.any().cast(pl.Int64)))
    return bits, pl.list(cells)


def _summed_lazily(rows: pl.LazyFrame, columns: Predictions) -> pl.LazyFrame | None:
    """If every row outside the four cells is a fault, the checks need to see just one of them."""
    is_assumed = columns.task.needs_positive and columns.task.positive is None
    is_boolean = columns.truth.dtype == columns.prediction.dtype == pl.Boolean
    if columns.ignore_nulls or not (is_assumed or is_boolean):
        return None
    bits, cells = _bit_steps(columns, is_lazy=True)
    table = rows.with_columns(**bits).select(cell=cells).explode("cell").unnest("cell")
    return table.filter(pl.col("count") > 0)


def _summed_now(rows: pl.LazyFrame, columns: Predictions, height: int) -> pl.DataFrame | None:
    """The four cells, if they hold every row."""
    bits, cells = _bit_steps(columns, is_lazy=False)
    for size in (_GLANCE, height):
        part = rows if size == height else rows.head(size)
        table: pl.DataFrame = (
            collect(part.with_columns(**bits).select(cells), size).item().struct.unnest()
        )
        if table["count"].sum() < size:
            return None
    return table.filter(table["count"] > 0)


def tally_cells(
    query: Query[Any], rows: pl.LazyFrame, columns: Predictions
) -> pl.LazyFrame | pl.DataFrame:
    """The cells of each segment, by the fastest way that is open."""
    by = [*query.keys, *LABELS]
    cells: pl.LazyFrame | pl.DataFrame | None = None
    if not columns.weight and is_number(columns.labelling.dtype):
        if query.height is None:
            cells = None if query.keys else _summed_lazily(rows, columns)
        elif query.height >= STREAMING_ROWS:
            summed = None if query.keys else _summed_now(rows, columns, query.height)
            cells = dense_tally(rows, by, query.height) if summed is None else summed
    return tally(rows, by, columns.weight) if cells is None else cells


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

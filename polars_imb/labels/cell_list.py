"""Counting inside an expression: a group's rows become one short list of cells."""

import polars as pl

from polars_imb.inputs import count_true, element, is_number
from polars_imb.labels.cells import LABELS, cell
from polars_imb.labels.task import Predictions
from polars_imb.weights import Weight, among, only


def _weighted(truth: pl.Expr, prediction: pl.Expr, weight: Weight, rows: pl.Expr | None) -> pl.Expr:
    inside = Weight(weight.source.at(element("count")))
    total = inside.narrow(inside.wide.sum())
    summed = cell(element("y_true").first(), element("y_pred").first(), total)
    weighted = cell(
        only(truth, rows), only(prediction, rows), only(weight.source.values, rows)
    ).implode()
    return weighted.list.eval(summed.over(*map(element, LABELS), mapping_strategy="explode"))


def _counted(values: pl.Expr, to_cell: pl.Expr) -> pl.Expr:
    return values.value_counts().implode().list.eval(to_cell)


def cell_list(columns: Predictions, rows: pl.Expr | None) -> pl.Expr:
    """An aggregation: the cells of the rows that count."""
    dtype = columns.labelling.dtype
    truth, prediction = columns.truth.cast(dtype).values, columns.prediction.cast(dtype).values
    if columns.weight:
        return _weighted(truth, prediction, columns.weight, rows)
    # Hashing pairs is slow, so only the misses pay for it. Hits need one label; and (0, 0),
    # which is most rows of imbalanced data, needs only a sum of bits.
    count, is_hit = element("count").cast(pl.Int64), truth == prediction
    is_miss = among(~is_hit, rows)  # columns filter four times as fast as their struct does
    misses = pl.struct(y_true=truth.filter(is_miss), y_pred=prediction.filter(is_miss)).alias(
        "pair"
    )
    lists = [_counted(misses, element("pair").struct.with_fields(count=count))]
    if is_number(dtype):
        zero, is_zero = pl.lit(0).cast(dtype), ~truth if dtype == pl.Boolean else truth == 0
        zeros = pl.list(cell(zero, zero, count_true(is_hit & is_zero)))
        lists.append(zeros.list.filter(element("count") > 0))
        is_hit &= ~is_zero
    hits = truth.filter(among(is_hit, rows)).alias("label")
    return pl.concat_list(*lists, _counted(hits, cell(element("label"), element("label"), count)))

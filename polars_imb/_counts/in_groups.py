"""Counting inside an expression: a group's rows become one short list.

Plain sums are used wherever they can be. They stream, and slide along overlapping windows,
whereas anything that is hashed is copied for each window.
"""

from collections.abc import Collection

import polars as pl

from polars_imb._counts.bins import bin_between, bin_of_equal_count
from polars_imb._counts.classes import needs_whole_counts, parts_of_cell, rank_errors, rest_of_class
from polars_imb._counts.sums import row_sums
from polars_imb._inputs.columns import Label, is_number
from polars_imb._inputs.faults import among, only
from polars_imb._inputs.rows import Rows, quadrants
from polars_imb._polars import count_true, element, float_sum, struct

#: With more declared classes, three sums for each would take longer than hashing the labels.
MAX_SUMMED_CLASSES = 32
_SUMS = ("count",)


def _count(rows: Rows, condition: pl.Expr) -> pl.Expr:
    picked = among(condition, rows.counted)
    return rows.weight.sum(picked) if rows.weight else count_true(picked)


def _sum(rows: Rows, values: pl.Expr) -> pl.Expr:
    """The sum over the rows that count of floats that are 0 or more."""
    is_above_zero = among(values > 0, rows.counted)
    return float_sum(
        values if rows.counted is None else pl.when(is_above_zero).then(values), is_above_zero
    )


def quadrant_list(rows: Rows, wanted: Collection[str]) -> pl.Expr:
    """A list of one struct, with those of tp, fp, fn and tn that are wanted.

    Inside a list each count is taken once, however often a formula mentions it.
    """
    cells = quadrants(rows.is_positive, rows.is_flagged)
    return pl.list(struct({name: _count(rows, cells[name]) for name in cells if name in wanted}))


def bin_list(rows: Rows, sums: Collection[str], bins: int | tuple[float, ...] | None) -> pl.Expr:
    """A list of each bin's `count`, `positives`, `negatives` and sums. None is one bin."""
    values = row_sums(rows, sums)
    sizes = {
        "count": rows.is_positive.is_not_null(),
        "positives": rows.is_positive,
        "negatives": ~rows.is_positive,
    }
    if bins is None:
        totals = {name: _count(rows, is_in) for name, is_in in sizes.items()}
        return pl.list(struct(totals | {name: _sum(rows, value) for name, value in values.items()}))
    weight = rows.weight.as_count if rows.weight else pl.lit(1, pl.Int64)
    values |= {name: weight * is_in for name, is_in in sizes.items()}
    place = (
        bin_of_equal_count(rows, bins) if isinstance(bins, int) else bin_between(rows.score, bins)
    )
    each_row = only(struct({"bin": place, **values}), rows.counted).implode()
    totals = {name: element(name).sum() for name in values}
    return each_row.list.eval(struct(totals).over(element("bin"), mapping_strategy="explode"))


def class_list(rows: Rows) -> pl.Expr:
    """A list with the rows of `class_table`."""
    labelling = rows.labelling
    is_closed = isinstance(labelling.dtype, pl.Enum) or labelling.dtype == pl.Boolean
    known: list[Label] = [0, 1] if is_number(labelling.dtype) else []
    if labelling.dtype != pl.Boolean and labelling.declared:
        is_few = len(labelling.declared) <= MAX_SUMMED_CLASSES
        known, is_closed = labelling.declared if is_few else known, is_closed and is_few
    summed = labelling.series(known).drop_nulls().unique(maintain_order=True)
    truth, prediction = (i.cast(labelling.dtype).values for i in (rows.truth, rows.prediction))
    lists = [_summed_classes(rows, truth, prediction, summed)] if len(summed) else []
    if not (is_closed and lists):
        lists.append(_hashed_classes(rows, truth, prediction, summed))
    rest = rest_of_class(rows, element, _SUMS, ())
    return pl.concat_list(lists).list.eval(pl.element().struct.with_fields(**rest))


def _summed_classes(rows: Rows, truth: pl.Expr, prediction: pl.Expr, labels: pl.Series) -> pl.Expr:
    """Those of some known classes that occur or are listed, by plain sums."""
    classes = []
    for label in labels:
        value = pl.lit(label).cast(labels.dtype)
        is_true, is_predicted = truth == value, prediction == value
        cells = quadrants(is_true, is_predicted)
        fields = {
            "label": value,
            **{name: _count(rows, cells[name]) for name in ("tp", "fp", "fn")},
        }
        if needs_whole_counts(rows, _SUMS):
            fields["whole_positives"] = count_true(among(is_true, rows.counted))
            fields["whole_fp"] = count_true(among(cells["fp"], rows.counted))
        if rows.task.ordered:
            weight = rows.weight.as_count if rows.weight else 1
            errors = rank_errors(rows, truth, prediction).items()
            fields |= {name: _sum(rows, error * weight * is_true) for name, error in errors}
        classes.append(struct(fields))
    occurs = element("tp") + element("fp") + element("fn") > 0
    is_listed = element("label").is_in(rows.labelling.series(rows.task.labels or ()).implode())
    return pl.list(classes).list.filter(occurs | is_listed)


def _hashed_classes(rows: Rows, truth: pl.Expr, prediction: pl.Expr, known: pl.Series) -> pl.Expr:
    """All other classes, from the cells of the rows that have one of them."""
    picked = rows.counted
    if len(known):
        is_known = [
            pl.any_horizontal(v == pl.lit(k).cast(known.dtype) for k in known)
            for v in (truth, prediction)
        ]
        picked = among(~(is_known[0] & is_known[1]), picked)
    cells = (
        _weighted_cells(rows, truth, prediction, picked)
        if rows.weight
        else _cells(truth, prediction, picked)
    )
    if rows.task.labels:
        labels = rows.labelling.series(rows.task.labels)
        zero = pl.lit(0, pl.Float64 if rows.has_float_counts else pl.Int64)
        pairs = pl.DataFrame({"y_true": labels, "y_pred": labels}).with_columns(count=zero)
        empty = pairs.with_columns(whole=pl.lit(0, pl.Int64)) if rows.weight else pairs
        cells = cells.list.concat(pl.lit(empty.to_struct()).implode())
    parts = parts_of_cell(rows, element, _SUMS)
    sums = {name: element(name).sum() for name in parts[0] if name != "label"}
    summed = struct({"label": element("label").first(), **sums})
    classes = cells.list.eval(pl.list(map(struct, parts)).explode()).list.eval(
        summed.over(element("label"), mapping_strategy="explode")
    )
    return classes.list.filter(~element("label").is_in(known.implode())) if len(known) else classes


def _cells(truth: pl.Expr, prediction: pl.Expr, picked: pl.Expr | None) -> pl.Expr:
    # Hashing pairs is slow, so only the misses pay for it: a hit needs just one label.
    count, is_hit = element("count").cast(pl.Int64), truth == prediction
    is_miss = among(~is_hit, picked)  # columns filter four times as fast as their struct does
    misses = pl.struct(y_true=truth.filter(is_miss), y_pred=prediction.filter(is_miss)).alias(
        "pair"
    )
    hits = truth.filter(among(is_hit, picked)).alias("label")
    as_cells = (
        (misses, element("pair").struct.with_fields(count=count)),
        (hits, pl.struct(y_true=element("label"), y_pred=element("label"), count=count)),
    )
    return pl.concat_list(
        found.value_counts().implode().list.eval(cell) for found, cell in as_cells
    )


def _weighted_cells(
    rows: Rows, truth: pl.Expr, prediction: pl.Expr, picked: pl.Expr | None
) -> pl.Expr:
    assert rows.weight is not None
    columns = {"y_true": truth, "y_pred": prediction, "count": rows.weight.as_count}
    each_row = struct({name: only(values, picked) for name, values in columns.items()}).implode()
    cell = pl.struct(
        element("y_true").first(),
        element("y_pred").first(),
        element("count").sum(),
        whole=pl.element().len().cast(pl.Int64),
    )
    return each_row.list.eval(
        cell.over(element("y_true"), element("y_pred"), mapping_strategy="explode")
    )

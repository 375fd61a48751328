"""Counting inside an expression: a group's rows become one short list.

Plain sums are used wherever they can be. They stream, and slide along overlapping windows,
whereas anything that is hashed is copied for each window.
"""

from collections.abc import Collection

import polars as pl

from polars_imb._counts.bins import bin_between, bin_of_equal_count
from polars_imb._counts.classes import rank_errors, rest_of_class
from polars_imb._counts.sums import row_sums
from polars_imb._inputs.columns import Label, is_number
from polars_imb._inputs.faults import among, only
from polars_imb._inputs.rows import Rows, quadrants
from polars_imb._polars import count_true, element, float_sum, scalar, struct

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
    labelling, dtype = rows.labelling, rows.labelling.dtype
    known: list[Label] = [0, 1] if is_number(dtype) else []
    if dtype != pl.Boolean and 0 < len(labelling.declared) <= MAX_SUMMED_CLASSES:
        known = labelling.declared
    summed = labelling.series(known).drop_nulls().unique(maintain_order=True)
    is_all = len(summed) > 0 and (dtype == pl.Boolean or isinstance(dtype, pl.Enum))
    lists = [_summed_classes(rows, summed, can_stream=is_all)] if len(summed) else []
    if not is_all:
        lists.append(_hashed_classes(rows, summed))
    occurs = element("tp") + element("fp") + element("fn") > 0
    is_listed = element("label").is_in(labelling.series(rows.task.labels or ()).implode())
    rest = rest_of_class(rows, element, _SUMS, ())
    classes = pl.concat_list(lists).list.filter(occurs | is_listed)
    return classes.list.eval(pl.element().struct.with_fields(**rest))


def _labels(rows: Rows) -> tuple[pl.Expr, pl.Expr]:
    dtype = rows.labelling.dtype
    return rows.truth.cast(dtype).values, rows.prediction.cast(dtype).values


def _errors(rows: Rows) -> dict[str, pl.Expr]:
    """Each row's errors in rank, times its weight, if the task has ordered classes."""
    weight = rows.weight.as_count if rows.weight else 1
    errors = rank_errors(rows, *_labels(rows)) if rows.task.ordered else {}
    return {name: error * weight for name, error in errors.items()}


def _summed_classes(rows: Rows, known: pl.Series, *, can_stream: bool) -> pl.Expr:
    """Some known classes, by plain sums."""

    def size(condition: pl.Expr) -> pl.Expr:
        picked = among(condition, rows.counted)
        # Rows that are held in memory are too few to wrap the fastest sum.
        return count_true(picked) if can_stream else picked.sum().cast(pl.Int64)

    classes = []
    for label in known:
        value = pl.lit(label).cast(known.dtype)
        is_true, is_predicted = (labels == value for labels in _labels(rows))
        cells = quadrants(is_true, is_predicted)
        fields = {
            n: _count(rows, cells[n]) if rows.weight else size(cells[n]) for n in ("tp", "fp", "fn")
        }
        if rows.has_float_counts:
            fields["whole_positives"] = size(is_true)
            fields["whole_fp"] = size(cells["fp"])
        fields |= {name: _sum(rows, error * is_true) for name, error in _errors(rows).items()}
        classes.append(struct({"label": value, **fields}))
    return pl.list(classes)


def _hashed_classes(rows: Rows, known: pl.Series) -> pl.Expr:
    """All other classes. Each quadrant is counted by one label, which is faster than by a pair."""
    truth, prediction = _labels(rows)
    is_hit, errors = truth == prediction, _errors(rows)
    zero = pl.lit(0, pl.Float64 if rows.has_float_counts else pl.Int64)
    nothing = dict.fromkeys(("tp", "fp", "fn"), zero)
    if rows.has_float_counts:
        nothing |= dict.fromkeys(("whole_positives", "whole_fp"), pl.lit(0, pl.Int64))
    nothing |= dict.fromkeys(errors, pl.lit(0.0))

    def by_label(sums: dict[str, pl.Expr]) -> pl.Expr:
        fields = {name: sums.get(name, nothing[name]) for name in nothing}
        summed = struct({"label": element("label").first(), **fields})
        return summed.over(element("label"), mapping_strategy="explode")

    lists = []
    size = pl.element().len().cast(pl.Int64)
    for quadrant, label, is_in in (
        ("tp", truth, is_hit),
        ("fp", prediction, ~is_hit),
        ("fn", truth, ~is_hit),
    ):
        is_other = (label != pl.lit(value).cast(known.dtype) for value in known)
        picked = among(pl.all_horizontal(is_in, *is_other), rows.counted)
        values = {quadrant: rows.weight.as_count} if rows.weight else {}
        values |= errors if quadrant == "fn" else {}
        sums = {quadrant: size, "whole_fp" if quadrant == "fp" else "whole_positives": size}
        sums |= {name: element(name).sum() for name in values}
        # Columns filter four times as fast as their struct does.
        picked_rows = struct({n: v.filter(picked) for n, v in {"label": label, **values}.items()})
        lists.append(picked_rows.implode().list.eval(by_label(sums)))
    if listed := [label for label in rows.task.labels or () if label not in known.to_list()]:
        empty = rows.labelling.series(listed).to_frame("label").with_columns(**nothing)
        lists.append(pl.lit(empty.to_struct()).implode())
    summed = by_label({name: element(name).sum() for name in nothing})
    return scalar(pl.concat_list(map(scalar, lists)).list.eval(summed))

"""Counting inside an expression: a group's rows become one short list.

Plain sums are used wherever they can be. They stream, and slide along overlapping windows,
whereas anything that is hashed is copied for each window.
"""

from collections.abc import Sequence

import polars as pl

from polars_imb._call.columns import Label, is_number
from polars_imb._call.faults import among, only
from polars_imb._call.model import Model
from polars_imb._counts.bins import bin_between, bin_of_equal_count
from polars_imb._counts.classes import rest_of_class
from polars_imb._formulas.metric import sums_of
from polars_imb._formulas.sums import COUNT, QUADRANTS, SUBSETS, Sum, Term, is_in, merged
from polars_imb._polars import count_true, element, float_sum, scalar, struct

#: With more declared classes, three sums for each would take longer than hashing the labels.
MAX_SUMMED_CLASSES = 32


def _sum(model: Model, of: Sum, condition: pl.Expr | None) -> pl.Expr:
    """A sum over those rows that count and meet a condition."""
    picked = model.counted if condition is None else among(condition, model.counted)
    if of == COUNT:
        picked = model.truth.values.is_not_null() if picked is None else picked
        return model.weight.sum(picked) if model.weight else count_true(picked)
    values = model.part_of(of)
    if of.merge != "sum":
        return merged(values, of.merge, picked)
    is_not_zero = among(values != 0, picked)
    total = float_sum(values if picked is None else pl.when(is_not_zero).then(values), is_not_zero)
    return total.clip(0) if of.never_negative else total


def _condition(model: Model, term: Term) -> pl.Expr | None:
    return None if term.subset == "all" else is_in(term.subset, model.is_positive, model.is_flagged)


def term_list(model: Model, terms: Sequence[Term]) -> pl.Expr:
    """A list of one struct, with some terms of the positive class.

    Inside a list each is taken once, however often a formula mentions it.
    """
    return pl.list(struct({t.column: _sum(model, t.sum, _condition(model, t)) for t in terms}))


def bin_list(model: Model, terms: Sequence[Term], bins: int | tuple[float, ...]) -> pl.Expr:
    """A list of some terms in each bin."""
    count = model.weight.as_count if model.weight else pl.lit(1, pl.Int64)
    values = {
        term.column: pl.when(is_in(term.subset, model.is_positive, model.is_flagged)).then(
            count if term.sum == COUNT else model.part_of(term.sum)
        )
        for term in terms
    }
    if isinstance(bins, int):
        place = bin_of_equal_count(model, bins)
    else:
        place = bin_between(model.score, bins)
    each_row = only(struct({"bin": place, **values}), model.counted).implode()
    totals = {term.column: merged(element(term.column), term.sum.merge) for term in terms}
    return each_row.list.eval(struct(totals).over(element("bin"), mapping_strategy="explode"))


def class_list(model: Model, terms: Sequence[Term]) -> pl.Expr:
    """A list with the rows of `class_table`."""
    labelling, dtype = model.labelling, model.labelling.dtype
    known: list[Label] = [0, 1] if is_number(dtype) else []
    if dtype != pl.Boolean and 0 < len(labelling.declared) <= MAX_SUMMED_CLASSES:
        known = labelling.declared
    summed = labelling.series(known).drop_nulls().unique(maintain_order=True)
    is_all = len(summed) > 0 and (dtype == pl.Boolean or isinstance(dtype, pl.Enum))
    # Beside the count, a class has only the sums of its missed rows, such as their errors in rank.
    sums = [each for each in sums_of(terms) if each != COUNT]
    lists = [_summed_classes(model, summed, sums, can_stream=is_all)] if len(summed) else []
    if not is_all:
        lists.append(_hashed_classes(model, summed, sums))
    occurs = element("tp") + element("fp") + element("fn") > 0
    is_listed = element("label").is_in(labelling.series(model.task.labels or ()).implode())
    rest = rest_of_class(element, [COUNT], (), has_float_counts=model.has_float_counts)
    if model.task.ordered:
        rest["rank"] = labelling.rank(element("label"))
    classes = pl.concat_list(lists).list.filter(occurs | is_listed)
    classes = classes.list.eval(pl.element().struct.with_fields(**rest))
    subsets = {
        term.column: pl.sum_horizontal(map(element, SUBSETS[term.subset]))
        for term in terms
        if term.sum == COUNT and term.subset not in QUADRANTS
    }
    return classes.list.eval(pl.element().struct.with_fields(**subsets)) if subsets else classes


def _labels(model: Model) -> tuple[pl.Expr, pl.Expr]:
    dtype = model.labelling.dtype
    return model.truth.cast(dtype).values, model.prediction.cast(dtype).values


def _summed_classes(
    model: Model, known: pl.Series, sums: Sequence[Sum], *, can_stream: bool
) -> pl.Expr:
    """Some known classes, by plain sums."""

    def size(condition: pl.Expr) -> pl.Expr:
        picked = among(condition, model.counted)
        # Rows that are held in memory are too few to wrap the fastest sum.
        return count_true(picked) if can_stream else picked.sum().cast(pl.Int64)

    classes = []
    for label in known:
        value = pl.lit(label).cast(known.dtype)
        is_true, is_predicted = (labels == value for labels in _labels(model))
        cells = {name: is_in(name, is_true, is_predicted) for name in QUADRANTS[:3]}
        fields = {
            str(n): _sum(model, COUNT, cell) if model.weight else size(cell)
            for n, cell in cells.items()
        }
        if model.has_float_counts:
            fields["whole_positives"] = size(is_true)
            fields["whole_fp"] = size(cells["fp"])
        fields |= {each.term("fn").column: _sum(model, each, cells["fn"]) for each in sums}
        classes.append(struct({"label": value, **fields}))
    return pl.list(classes)


def _hashed_classes(model: Model, known: pl.Series, more: Sequence[Sum]) -> pl.Expr:
    """All other classes. Each quadrant is counted by one label, which is faster than by a pair."""
    truth, prediction = _labels(model)
    is_hit, errors = (
        truth == prediction,
        {each.term("fn").column: model.part_of(each) for each in more},
    )
    zero = pl.lit(0, pl.Float64 if model.has_float_counts else pl.Int64)
    nothing = dict.fromkeys(("tp", "fp", "fn"), zero)
    if model.has_float_counts:
        nothing |= dict.fromkeys(("whole_positives", "whole_fp"), pl.lit(0, pl.Int64))
    nothing |= dict.fromkeys(errors, pl.lit(0.0))

    def by_label(sums: dict[str, pl.Expr]) -> pl.Expr:
        fields = {name: sums.get(name, nothing[name]) for name in nothing}
        summed = struct({"label": element("label").first(), **fields})
        return summed.over(element("label"), mapping_strategy="explode")

    lists = []
    size = pl.element().len().cast(pl.Int64)
    for quadrant, label, is_wanted in (
        ("tp", truth, is_hit),
        ("fp", prediction, ~is_hit),
        ("fn", truth, ~is_hit),
    ):
        is_other = (label != pl.lit(value).cast(known.dtype) for value in known)
        picked = among(pl.all_horizontal(is_wanted, *is_other), model.counted)
        values = {quadrant: model.weight.as_count} if model.weight else {}
        values |= errors if quadrant == "fn" else {}
        sums = {quadrant: size, "whole_fp" if quadrant == "fp" else "whole_positives": size}
        sums |= {name: element(name).sum() for name in values}
        # Columns filter four times as fast as their struct does.
        picked_rows = struct({n: v.filter(picked) for n, v in {"label": label, **values}.items()})
        lists.append(picked_rows.implode().list.eval(by_label(sums)))
    if listed := [label for label in model.task.labels or () if label not in known.to_list()]:
        empty = model.labelling.series(listed).to_frame("label").with_columns(**nothing)
        lists.append(pl.lit(empty.to_struct()).implode())
    summed = by_label({name: element(name).sum() for name in nothing})
    return scalar(pl.concat_list(map(scalar, lists)).list.eval(summed))

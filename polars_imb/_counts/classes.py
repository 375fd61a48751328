"""From cells to the terms of the positive class, or of every class."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce

import polars as pl

from polars_imb._call.labelling import Labelling
from polars_imb._call.segments import Keys, in_every_segment, per_segment, within
from polars_imb._formulas.metric import sums_of
from polars_imb._formulas.sums import COUNT, SUBSETS, Merge, Sum, Term, is_in, merged
from polars_imb._polars import Getter


@lru_cache(maxsize=1024)  # building an expression takes longer than running it on few cells
def _term_sum(term: Term) -> pl.Expr:
    among = is_in(term.subset, pl.col("is_positive"), pl.col("is_flagged"))
    return merged(pl.col(term.sum.column), term.sum.merge, among).alias(term.column)


def term_sums(
    cells: pl.LazyFrame, keys: Keys, terms: Iterable[Term], *more: pl.Expr
) -> pl.LazyFrame:
    """The keys and some terms of the positive class, in one row for each segment."""
    return per_segment(cells, keys, *map(_term_sum, terms), *more)


def of_others(values: pl.Expr, merge: Merge) -> pl.Expr:
    """For each value, the lowest or highest of all the others."""
    ranked = values.sort(descending=merge == "max", nulls_last=True)
    return (
        pl.when(values == ranked.first()).then(ranked.slice(1, 1).first()).otherwise(ranked.first())
    )


def rest_of_class(
    get: Getter, sums: Sequence[Sum], keys: Keys, *, has_float_counts: bool
) -> dict[str, pl.Expr]:
    """Each sum's `tn`, which follows from a class's other quadrants and the rest of its segment.

    Subtracting floats cannot tell whether a `tn` is 0. So a class with sums of floats also has
    `whole_positives` and `whole_fp`: the same counted in whole rows, or whole cells.
    """
    columns = {}
    for each in sums:
        tp, fp, fn = (get(each.term(quadrant).column) for quadrant in ("tp", "fp", "fn"))
        positives = tp + fn
        if each == COUNT and not has_float_counts:
            columns["tn"] = within(positives.sum(), keys) - positives - fp
            continue
        # Subtracting a class that holds most of the sum would round the small rest away, so
        # for that class the rest is added up instead.
        is_most = positives.abs() > positives.abs().sum() / 2
        rest = pl.when(is_most & (is_most.sum() == 1)).then((positives * ~is_most).sum())
        tn = rest.otherwise(positives.sum() - positives) - fp
        has_tn = get("whole_positives").sum() > get("whole_positives") + get("whole_fp")
        tn = tn.clip(0) if each.never_negative else tn
        columns[each.term("tn").column] = within(tn * has_tn, keys)
    return columns


def with_empty_cells(cells: pl.LazyFrame, keys: Keys, pairs: pl.DataFrame) -> pl.LazyFrame:
    """The cells, and in every segment one more that counts nothing for each pair of labels."""
    empty = in_every_segment(cells, keys, pairs).with_columns(count=0)
    common = cells.with_columns(pl.col("y_true", "y_pred").cast(pairs.dtypes[0]))
    return pl.concat([common, empty], how="diagonal_relaxed")


def class_table(
    cells: pl.LazyFrame,
    keys: Keys,
    labelling: Labelling,
    terms: Sequence[Term] = (),
    *,
    has_float_counts: bool,
) -> pl.LazyFrame:
    """The keys, `label` and terms of each class that occurs in a segment or in `labels`."""
    if labelling.task.labels:
        labels = labelling.series(labelling.task.labels)
        cells = with_empty_cells(cells, keys, pl.DataFrame({"y_true": labels, "y_pred": labels}))
    parts, summed, steps = _steps(labelling.dtype, tuple(keys), tuple(terms), has_float_counts)
    both = pl.concat([cells.select_seq(*keys, *part) for part in parts], parallel=False)
    # Floats are added in a fixed order, so that the same counts round the same way.
    classes = both.group_by(*keys, "label", maintain_order=has_float_counts).agg(summed)
    return reduce(pl.LazyFrame.with_columns_seq, steps, classes)


@lru_cache(maxsize=256)  # building the expressions takes longer than running them on few cells
def _steps(
    dtype: pl.DataType, keys: tuple[str, ...], terms: tuple[Term, ...], has_float_counts: bool
) -> tuple[list[list[pl.Expr]], list[pl.Expr], list[list[pl.Expr]]]:
    """What a cell adds to the class of its truth and to that of its prediction; then the rest."""
    sums = [each for each in sums_of([COUNT.term("tp"), *terms]) if each.merge == "sum"]
    truth, prediction = (pl.col(name).cast(dtype) for name in ("y_true", "y_pred"))
    is_hit, count = truth.eq_missing(prediction), pl.col("count")
    as_truth, as_prediction = {"label": truth}, {"label": prediction}
    for each in sums:
        tp, fp, fn = (each.term(quadrant).column for quadrant in ("tp", "fp", "fn"))
        values = pl.col(each.column)
        as_truth |= {tp: values * is_hit, fp: values * 0, fn: values * ~is_hit}
        as_prediction |= {tp: values * 0, fp: values * ~is_hit, fn: values * 0}
    if has_float_counts or len(sums) > 1:
        whole = (count > 0).cast(pl.Int64)
        as_truth |= {"whole_positives": whole, "whole_fp": whole * 0}
        as_prediction |= {"whole_positives": whole * 0, "whole_fp": whole * ~is_hit}
    summed = [pl.col(name).sum() for name in as_truth if name != "label"]
    rest, subsets = rest_of_class(pl.col, sums, keys, has_float_counts=has_float_counts), {}
    for each in (each for each in sums_of(terms) if each.merge != "sum"):
        own = each.term("positives").column
        as_truth[own], as_prediction[own] = pl.col(each.column), pl.lit(None, pl.Float64)
        summed.append(merged(pl.col(own), each.merge))
        rest[each.term("negatives").column] = within(of_others(pl.col(own), each.merge), keys)
    for term in terms:
        if term.sum.merge == "sum" and len(SUBSETS[term.subset]) > 1:
            subsets[term.column] = term.from_quadrants

    def named(columns: dict[str, pl.Expr]) -> list[pl.Expr]:
        return [values.alias(name) for name, values in columns.items()]

    return [named(as_truth), named(as_prediction)], summed, [named(s) for s in (rest, subsets) if s]

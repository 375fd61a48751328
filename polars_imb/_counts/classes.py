"""From cells to the tp, fp, fn and tn of the positive class, or of every class."""

from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from polars_imb._counts.sums import quadrant_column
from polars_imb._counts.tally import Tally
from polars_imb._inputs.query import Keys, per_segment, within
from polars_imb._inputs.rows import Rows, quadrants
from polars_imb._polars import Getter


def _split_sums(tally: Tally) -> tuple[str, ...]:
    """The sums that each quadrant has its part of."""
    return tuple(name for name in tally.sums if name in ("count", "amount", "squares"))


def binary_counts(tally: Tally) -> pl.LazyFrame:
    """The keys, and tp, fp, fn and tn with their sums, in one row for each segment."""
    cells = quadrants(tally.rows.is_positive, tally.rows.is_flagged)
    sums = {
        quadrant_column(quadrant, name): (pl.col(name) * is_in).sum()
        for name in _split_sums(tally)
        for quadrant, is_in in cells.items()
    }
    return per_segment(tally.cells, tally.keys, **sums)


def _parts_of_cell(rows: Rows, sums: Sequence[str]) -> list[dict[str, pl.Expr]]:
    """What a cell adds to the class of its truth, and to the class of its prediction."""
    truth, prediction = (pl.col(name).cast(rows.labelling.dtype) for name in ("y_true", "y_pred"))
    is_hit, count = truth.eq_missing(prediction), pl.col("count")
    as_truth, as_prediction = {"label": truth}, {"label": prediction}
    for name in sums:
        tp, fp, fn = (quadrant_column(quadrant, name) for quadrant in ("tp", "fp", "fn"))
        wrong, nothing = pl.col(name) * ~is_hit, pl.col(name) * 0
        as_truth |= {tp: pl.col(name) * is_hit, fp: nothing, fn: wrong}
        as_prediction |= {tp: nothing, fp: wrong, fn: nothing}
    if rows.has_float_counts or len(sums) > 1:
        whole = (count > 0).cast(pl.Int64)
        as_truth |= {"whole_positives": whole, "whole_fp": whole * 0}
        as_prediction |= {"whole_positives": whole * 0, "whole_fp": whole * ~is_hit}
    if rows.task.ordered:
        errors = rank_errors(rows, truth, prediction)
        as_truth |= {name: count * error for name, error in errors.items()}
        as_prediction |= dict.fromkeys(errors, count * 0.0)
    return [as_truth, as_prediction]


def rank_errors(rows: Rows, truth: pl.Expr, prediction: pl.Expr) -> dict[str, pl.Expr]:
    error = (rows.labelling.rank(truth) - rows.labelling.rank(prediction)).abs()
    return {"rank_error": error, "squared_rank_error": error**2}


def rest_of_class(rows: Rows, get: Getter, sums: Sequence[str], keys: Keys) -> dict[str, pl.Expr]:
    """The columns that follow from a class's sums and those of the rest of its segment.

    Subtracting floats cannot tell whether a `tn` is 0. So a class with sums of floats also has
    `whole_positives` and `whole_fp`: the same counted in whole rows, or whole cells.
    """
    columns = {"rank": rows.labelling.rank(get("label"))} if rows.task.ordered else {}
    for name in sums:
        tp, fp, fn = (get(quadrant_column(quadrant, name)) for quadrant in ("tp", "fp", "fn"))
        positives = tp + fn
        if name == "count" and not rows.has_float_counts:
            columns["tn"] = within(positives.sum(), keys) - positives - fp
            continue
        # Subtracting a class that holds most of the sum would round the small rest away, so
        # for that class the rest is added up instead.
        is_most = positives.abs() > positives.abs().sum() / 2
        rest = pl.when(is_most & (is_most.sum() == 1)).then((positives * ~is_most).sum())
        tn = rest.otherwise(positives.sum() - positives) - fp
        has_tn = get("whole_positives").sum() > get("whole_positives") + get("whole_fp")
        tn = tn if name == "amount" else tn.clip(0)
        columns[quadrant_column("tn", name)] = within(tn * has_tn, keys)
    return columns


@lru_cache(maxsize=256)  # building the expressions takes longer than running them on few cells
def _steps(
    rows: Rows, sums: tuple[str, ...], keys: tuple[str, ...]
) -> tuple[list[dict[str, pl.Expr]], list[pl.Expr], dict[str, pl.Expr]]:
    parts = _parts_of_cell(rows, sums)
    summed = [pl.col(name).sum() for name in parts[0] if name != "label"]
    return parts, summed, rest_of_class(rows, pl.col, sums, keys)


def with_empty_cells(tally: Tally, pairs: pl.DataFrame) -> pl.LazyFrame:
    """The cells, and in every segment one more with sums of 0 for each pair of labels."""
    empty = pairs.lazy().with_columns(**dict.fromkeys(tally.sums, 0))
    if tally.keys:
        empty = tally.cells.select(tally.keys).unique().join(empty, how="cross")
    common = tally.cells.with_columns(pl.col("y_true", "y_pred").cast(pairs.dtypes[0]))
    return pl.concat([common, empty], how="diagonal_relaxed")


def class_table(tally: Tally) -> pl.LazyFrame:
    """A row for each class that occurs in a segment, or that `labels` lists."""
    rows, keys, cells = tally.rows, tally.keys, tally.cells
    if rows.task.labels:
        labels = rows.labelling.series(rows.task.labels)
        cells = with_empty_cells(tally, pl.DataFrame({"y_true": labels, "y_pred": labels}))
    parts, summed, rest = _steps(rows, _split_sums(tally), tuple(keys))
    both = pl.concat([cells.select(*keys, **part) for part in parts], parallel=False)
    # Floats are added in a fixed order, so that the same counts round the same way.
    classes = both.group_by(*keys, "label", maintain_order=rows.has_float_counts).agg(summed)
    return classes.with_columns(**rest)

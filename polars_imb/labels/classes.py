"""From cells to a row per class, with its tp, fp, fn and tn: in a frame, or inside a list."""

from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from polars_imb.inputs import Getter, element, struct
from polars_imb.labels.task import Predictions
from polars_imb.query import within


def _shares(columns: Predictions, get: Getter) -> list[dict[str, pl.Expr]]:
    """What a cell adds to the class of its truth, and to the class of its prediction."""
    labelling, count = columns.labelling, get("count")
    truth, prediction = (get(name).cast(labelling.dtype) for name in ("y_true", "y_pred"))
    hit, nothing = truth.eq_missing(prediction), count * 0
    wrong = count * ~hit
    as_truth = {"label": truth, "tp": count * hit, "fp": nothing, "fn": wrong}
    as_prediction = {"label": prediction, "tp": nothing, "fp": wrong, "fn": nothing}
    if columns.has_float_counts:
        cells = (count > 0).cast(pl.Int64)
        as_truth |= {"own_cells": cells, "cells": cells}
        as_prediction |= {"own_cells": cells * 0, "cells": cells * ~hit}
    if columns.task.ordered:
        error = (labelling.rank(truth) - labelling.rank(prediction)).abs()
        errors = {"absolute_error": count * error, "squared_error": count * error**2}
        as_truth |= errors
        as_prediction |= dict.fromkeys(errors, nothing.cast(pl.Float64))
    return [as_truth, as_prediction]


def _completed(columns: Predictions, get: Getter, keys: Sequence[str]) -> dict[str, pl.Expr]:
    """The columns that follow from a class's sums and those of the rest of its segment."""
    positives = get("tp") + get("fn")
    everything = positives.sum()
    if columns.has_float_counts:
        # Subtraction leaves a residue: keep it away from the largest class, and from zeros.
        is_most = positives > everything / 2
        rest = (positives * ~is_most).sum()
        negatives = pl.when(is_most & (is_most.sum() == 1)).then(rest)
        tn = (negatives.otherwise(everything - positives) - get("fp")).clip(0)
        tn = within(tn * (get("own_cells").sum() > get("cells")), keys)
    else:
        tn = within(everything, keys) - positives - get("fp")
    rank = {"rank": columns.labelling.rank(get("label"))} if columns.task.ordered else {}
    return {"tn": tn, **rank}


@lru_cache(maxsize=256)
def _steps(
    columns: Predictions, keys: tuple[str, ...]
) -> tuple[list[dict[str, pl.Expr]], list[pl.Expr], dict[str, pl.Expr]]:
    shares = _shares(columns, pl.col)
    sums = [pl.col(name).sum() for name in shares[0] if name != "label"]
    return shares, sums, _completed(columns, pl.col, keys)


def with_empty_cells(cells: pl.LazyFrame, keys: Sequence[str], pairs: pl.DataFrame) -> pl.LazyFrame:
    """Give every segment a cell of count 0 for each pair, whether it has one or not."""
    empty = pairs.lazy().with_columns(count=0)
    if keys:
        empty = cells.select(keys).unique().join(empty, how="cross")
    common = cells.with_columns(pl.col("y_true", "y_pred").cast(pairs.dtypes[0]))
    return pl.concat([common, empty], how="diagonal_relaxed")


def _listed_pairs(columns: Predictions) -> pl.DataFrame:
    labels = columns.labelling.series(columns.task.labels or ())
    return pl.DataFrame({"y_true": labels, "y_pred": labels})


def class_table(cells: pl.LazyFrame, columns: Predictions, keys: Sequence[str]) -> pl.LazyFrame:
    """A row for each class that occurs in a segment, or that `labels` lists."""
    if columns.task.labels:
        cells = with_empty_cells(cells, keys, _listed_pairs(columns))
    shares, sums, completed = _steps(columns, tuple(keys))
    both = pl.concat([cells.select(*keys, **share) for share in shares], parallel=False)
    # Floats are added in a fixed order, so that the same counts round the same way.
    return (
        both.group_by(*keys, "label", maintain_order=columns.has_float_counts)
        .agg(sums)
        .with_columns(**completed)
    )


def class_list(cells: pl.Expr, columns: Predictions) -> pl.Expr:
    """`class_table` for a list of cells."""
    if columns.task.labels:
        zero = pl.lit(0, pl.Float64 if columns.has_float_counts else pl.Int64)
        empty = _listed_pairs(columns).with_columns(count=zero).to_struct()
        cells = cells.list.concat(pl.lit(empty).implode())
    shares = _shares(columns, element)
    sums = {name: element(name).sum() for name in shares[0] if name != "label"}
    summed = struct({"label": element("label").first(), **sums})
    return (
        cells.list.eval(pl.list(map(struct, shares)).explode(empty_as_null=False))
        .list.eval(summed.over(element("label"), mapping_strategy="explode"))
        .list.eval(pl.element().struct.with_fields(**_completed(columns, element, ())))
    )

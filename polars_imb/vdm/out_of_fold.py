"""One feature's class probabilities for each fold, from the counts of the other folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_imb.vdm.blocks import Floats
from polars_imb.vdm.table import probability


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Probabilities with a column per class, and a row per pair of fold and value that occurs."""

    values: pl.Enum
    #: The row of every possible pair: fold by fold, each value and then null.
    rows: pl.Series
    probabilities: pl.DataFrame

    def row(self, fold: pl.Expr, text: pl.Expr) -> pl.Expr:
        start = fold.cast(pl.UInt32) * (len(self.values.categories) + 1)
        return pl.lit(self.rows).gather(start + _place(text, self.values))


def _place(text: pl.Expr, values: pl.Enum) -> pl.Expr:
    """Each value's position, with null last. The cast fails on a value that was never counted."""
    return text.cast(values).to_physical().cast(pl.UInt32).fill_null(len(values.categories))


def _rescaled(counts: Floats, totals: Floats) -> Floats:
    """Counts by class and value, scaled so that the classes add up to `totals`.

    Dealing cannot split 21 positives, or unequal weights, evenly. Without this, the fold that got
    more of a class would find less of it in the others, and its rows' probabilities would say so.
    """
    # A class that these rows lack is spread over the values as all rows are.
    counts = np.where(counts.any(axis=1, keepdims=True), counts, counts.sum(axis=0))
    scaled: Floats = counts / counts.sum(axis=1, keepdims=True) * totals[:, None]
    return scaled


def out_of_fold(
    cells: pl.DataFrame, labels: list[str], smoothing: float, *, rescale: bool
) -> OutOfFold:
    """From a feature's `count` by `fold`, `value` and `label`."""
    values = pl.Enum(cells["value"].drop_nulls().unique().sort())
    # Only a cell of count 0 can have a label that is no class, so any number will do for it.
    number = pl.col("label").cast(pl.Enum(labels), strict=False).to_physical().fill_null(0)
    numbered = cells.select("fold", _place(pl.col("value"), values), number)
    fold, value, label = numbered.to_numpy().astype(np.int64).T
    count = cells["count"].cast(pl.Float64).to_numpy()
    folds, width = fold.max() + 1, len(values.categories) + 1
    occurs = np.zeros((folds, width), dtype=bool)
    occurs[fold, value] = True
    even_totals = np.bincount(label, count) * (1 - 1 / folds)

    def from_others(own: int) -> Floats:
        """A class's count, its value's total and its prior, for each class and value of a fold."""
        weights = np.where(fold == own, 0.0, count)
        sums: Any = np.bincount(label * width + value, weights, len(labels) * width)
        others = sums.reshape(-1, width)
        totals = even_totals if rescale else others.sum(axis=1)
        counts = (_rescaled(others, totals) if rescale else others)[:, occurs[own]]
        priors = totals[:, None] / totals.sum()
        return np.array(np.broadcast_arrays(counts, counts.sum(axis=0), priors))

    parts = np.concatenate([from_others(own) for own in range(folds)], axis=2)
    counts, totals, priors = (pl.lit(pl.Series(part.ravel())) for part in parts)
    shares = pl.select(probability(counts, totals, priors, smoothing)).to_series()
    height = len(shares) // len(labels)
    by_class = {name: shares.slice(i * height, height) for i, name in enumerate(labels)}
    # A pair that was never counted points past the end, so that looking it up fails.
    rows = np.where(occurs.ravel(), occurs.cumsum() - 1, height).astype(np.uint32)
    return OutOfFold(values, pl.Series(rows), pl.DataFrame(by_class))

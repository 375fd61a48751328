"""Counts: what is left of the rows once they are counted. All else is derived from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_imb._call.call import Call
from polars_imb._formulas.sums import Sum


@dataclass(frozen=True, eq=False)
class Counts:
    """Both tables have the call's keys, so one evaluation serves all segments and models."""

    call: Call
    #: A row, called a cell, for each combination of labels and other dimensions that occurs. It
    #: has `y_true`, perhaps `y_pred`, `count` and a column for each of `sums`. If one class is
    #: judged it also has `is_positive` and `is_flagged`. A cell with a null truth counts nothing:
    #: it keeps its segment in the result, and may hold the size of the `ignored` rows.
    cells: pl.LazyFrame
    sums: Sequence[Sum]
    #: About how many rows both have, or None if that is not known yet.
    height: int | None
    #: Each segment's curve in turn, from nothing flagged to everything. A point has `threshold`,
    #: and the `tp` and `fp` of the rows whose score is at least that, with their other terms.
    #: `threshold` is null at a point whose lowest score is not known. Unless the thresholds were
    #: given, a step between two points is one tie, or rows of one class. Beside `quadrants`, the
    #: points have only `tp` and `fp`.
    points: pl.LazyFrame | None = None
    #: In place of cells, if few rows were counted straight into them: the quadrants of the positive
    #: class, or those of each class with its `label`.
    quadrants: pl.LazyFrame | None = None

    @property
    def curve(self) -> pl.LazyFrame:
        assert self.points is not None
        return self.points

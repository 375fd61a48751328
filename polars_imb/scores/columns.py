"""The columns of a call about scores, and their checks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from polars_imb.checks import Fault, missing_fault
from polars_imb.inputs import Input, Label, in_columns, is_number
from polars_imb.labelling import Labelling, to_label
from polars_imb.weights import Weight, counted_rows


def to_score(source: Input) -> Input:
    score = source.plain(pl.Float64())
    if not is_number(score.dtype):
        raise TypeError(f"{score} has dtype {score.dtype}; scores must be numbers, so cast it")
    return score.cast(pl.UInt8()) if score.dtype == pl.Boolean else score


def threshold_dtype(score: Input) -> pl.DataType:
    """Float32 0.7 reaches the threshold 0.7, but not once it is widened."""
    return pl.Float32() if score.dtype == pl.Float32 else pl.Float64()


@dataclass(frozen=True)
class Scores:
    labelling: Labelling
    score: Input
    weight: Weight | None
    ignore_nulls: bool
    #: Whether `positive` is known to be a class, so that it may be absent.
    is_declared: bool = False

    @classmethod
    def of(
        cls, inputs: Mapping[str, Input], positive: Label | None, *, ignore_nulls: bool
    ) -> "Scores":
        positive = None if positive is None else to_label(positive, "positive")
        untyped = pl.String() if isinstance(positive, str) else pl.Int64()
        labelling = Labelling.of(inputs["y_true"].plain(untyped), positive=positive)
        return cls(labelling, to_score(inputs["y_score"]), Weight.of(inputs), ignore_nulls)

    @property
    def truth(self) -> Input:
        return self.labelling.truth

    @property
    def inputs(self) -> list[Input]:
        return [self.truth, self.score, *([self.weight.source] if self.weight else [])]

    def in_columns(self) -> "Scores":
        """The same, read from columns named after the arguments."""
        inputs = in_columns(("y_true", "y_score", "weight"), self.inputs)
        moved = self.of(inputs, self.labelling.positive, ignore_nulls=self.ignore_nulls)
        return replace(moved, is_declared=self.is_declared)

    def as_thresholds(self) -> "Scores":
        return replace(self, score=self.score.cast(threshold_dtype(self.score)))

    @property
    def is_positive(self) -> pl.Expr:
        return self.labelling.is_positive(self.truth)

    @property
    def rows(self) -> pl.Expr | None:
        return counted_rows([self.truth, self.score], self.weight, ignore_nulls=self.ignore_nulls)

    def faults(self, rows: pl.Expr | None, *, tallied: bool) -> list[Fault]:
        """Checks on the rows, or on their tallied cells. `rows` are those that count."""
        faults = [] if self.ignore_nulls else [*map(missing_fault, (self.truth, self.score))]
        if self.weight:
            faults += self.weight.faults(tallied=tallied, ignore_nulls=self.ignore_nulls)
        if self.score.dtype.is_float():
            message = f"{self.score} has +inf, the threshold that flags nothing; clip the scores"
            faults.append(Fault(self.score.values.max() == math.inf, message))
        faults += self.labelling.faults(rows)
        return faults + self.labelling.binary_faults(rows, remedy="pass positive=label")

    def slips(self, rows: pl.Expr | None) -> list[Fault]:
        return self.labelling.slips(rows, positive_declared=self.is_declared)

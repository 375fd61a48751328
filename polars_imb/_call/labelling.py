"""What the labels of a call mean: their dtype, their order and the positive class."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from polars_imb._call.columns import Input, Label, is_number, is_text
from polars_imb._call.faults import Fault, among
from polars_imb._call.task import Task


def common_dtype(a: pl.DataType, b: pl.DataType) -> pl.DataType:
    """The dtype in which two label columns of one family are compared."""
    if a == b:
        return a
    if is_text(a):
        return pl.String()
    both = pl.coalesce(pl.lit(None, a), pl.lit(None, b))
    return pl.LazyFrame().select(both).collect_schema().dtypes()[0]


@dataclass(frozen=True)
class Labelling:
    """The columns that hold class labels, and what the caller said about their classes."""

    task: Task
    #: The truth, then the prediction, unless that only flags the positive class.
    sources: tuple[Input, ...]
    #: The dtype in which they are compared.
    dtype: pl.DataType

    @classmethod
    def of(cls, task: Task, *sources: Input) -> Labelling:
        for source in sources:
            if not (is_text(source.dtype) or is_number(source.dtype)):
                raise TypeError(
                    f"{source} has dtype {source.dtype}; labels must be Boolean, integer, "
                    "whole floats, String, Categorical or Enum"
                )
        truth, last = sources[0], sources[-1]
        if is_text(truth.dtype) != is_text(last.dtype):
            raise TypeError(
                f"{truth} is {truth.dtype} but {last} is {last.dtype}, and text cannot be "
                "compared with numbers; cast one of them, or if a Boolean prediction flags one "
                "class, use summary with positive="
            )
        self = cls(task, sources, common_dtype(truth.dtype, last.dtype))
        if task.positive is not None:
            self.validate("positive", (task.positive,))
        self.validate("labels", task.labels or ())
        self.validate("order", task.order or (), must_fit=False)
        return self

    @property
    def truth(self) -> Input:
        return self.sources[0]

    def validate(self, argument: str, labels: tuple[Label, ...], *, must_fit: bool = True) -> None:
        for label in labels:
            if isinstance(label, str) != is_text(self.dtype):
                raise TypeError(
                    f"{argument} has {label!r}, but {self.truth} is {self.truth.dtype}; "
                    "give labels of the column's own type"
                )
        if not (labels and must_fit):
            return
        for label, held in zip(labels, self.series(labels), strict=True):
            if held != label and not self.dtype.is_float():
                raise ValueError(
                    f"{argument} has {label!r}, which {self.truth} cannot hold as {self.dtype}; "
                    "check its spelling, or cast the column"
                )

    def series(self, labels: Iterable[Label]) -> pl.Series:
        """Labels in the common dtype; null for one that it cannot hold."""
        return pl.Series(list(labels), strict=False).cast(self.dtype, strict=False)

    def _enums(self) -> list[list[str]]:
        dtypes = (source.dtype for source in self.sources)
        return [dtype.categories.to_list() for dtype in dtypes if isinstance(dtype, pl.Enum)]

    @property
    def declared(self) -> list[Label]:
        """The labels that `labels`, `order` or an Enum lists, and that are so taken as meant."""
        lists = (self.task.labels or (), self.task.order or (), *self._enums())
        return list(dict.fromkeys(label for labels in lists for label in labels))

    def is_positive(self, source: Input) -> pl.Expr:
        """Whether each label of a column is the positive class."""
        positive = 1 if self.task.positive is None else self.task.positive
        if source.dtype != pl.Boolean:
            return source.values == (int(positive) if isinstance(positive, bool) else positive)
        if positive not in (0, 1):
            return source.values.cast(pl.UInt8) == positive
        return source.values if positive else ~source.values

    def position(self, label: pl.Expr, labels: Iterable[Label]) -> pl.Expr:
        """Where each label stands in a list, or null."""
        listed = list(labels)
        held = self.series(listed)
        places = [
            place
            for place, (given, kept) in enumerate(zip(listed, held, strict=True))
            if given == kept or self.dtype.is_float()
        ]
        return label.replace_strict(
            held.gather(places), places, default=None, return_dtype=pl.Int64
        )

    def sort_keys(self, label: pl.Expr) -> list[pl.Expr]:
        """Classes come in the order of `labels`, then of an Enum, then sorted."""
        enums = self._enums() if self.dtype == pl.String else []
        lists = [labels for labels in (self.task.labels, *enums) if labels]
        return [*(self.position(label, labels) for labels in lists), label]

    @property
    def scale(self) -> tuple[Label, ...] | None:
        """The classes from lowest to highest, if `order` or an Enum says."""
        return self.task.order or next(map(tuple, self._enums()), None)

    def rank(self, label: pl.Expr) -> pl.Expr:
        """Each label's place on the scale of ordered classes; null if it has none."""
        if order := self.scale:
            return self.position(label, order).cast(pl.Float64)
        if is_text(self.dtype):
            raise ValueError(
                f"{self.truth} is text, which has no order of its own; "
                "pass order=[...] from lowest to highest, or cast it to an Enum"
            )
        return label.cast(pl.Float64)

    def faults(self, counted: pl.Expr | None) -> list[Fault]:
        """Values that cannot be labels, among the rows (or cells) that count."""
        faults, order = self.rounding_faults(self.dtype, counted), self.task.order
        for source in self.sources:
            label = source.cast(self.dtype).values
            if source.dtype.is_float():
                stray = source.fractional
                if order:
                    stray &= self.position(label, order).is_null()
                message = (
                    f"{source} has fractional values, which are not labels; judge scores with "
                    "metrics such as roc_auc, or pass threshold= if the function takes it, or "
                    f"choose one with sweep and pass pl.col({source.name!r}) >= threshold"
                )
                faults.append(Fault(among(stray, counted).any(), message))
            if self.task.ordered and (order or is_text(self.dtype)):
                unranked = self.rank(label).is_null() & ~source.missing
                message = f"{source} has a label with no rank; list every label in order=[...]"
                faults.append(Fault(among(unranked, counted).any(), message))
        return faults

    def rounding_faults(self, dtype: pl.DataType, counted: pl.Expr | None) -> list[Fault]:
        """Integer labels that would fall together if they were compared in this dtype."""
        return [
            Fault(
                among(source.values.cast(dtype).abs() >= 2**53, counted).any(),
                f"{source} has integers too large to compare with floats; cast the floats",
            )
            for source in self.sources
            if dtype.is_float() and source.dtype.is_integer()
        ]

    def binary_faults(self, counted: pl.Expr | None, *, remedy: str) -> list[Fault]:
        """Without `positive`, only Boolean and 0/1 labels say which class is positive."""
        faults = []
        for source in self.sources if self.task.positive is None else ():
            message = f"{source} is not Boolean or 0/1, so the positive class is unclear; {remedy}"
            if is_text(source.dtype):
                raise ValueError(message)
            if source.dtype != pl.Boolean:
                is_other = (source.values < 0) | (source.values > 1)
                faults.append(Fault(among(is_other, counted).any(), message))
        return faults

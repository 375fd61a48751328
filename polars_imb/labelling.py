"""What the labels of a call mean: their dtype, order, positive class, and likely slips."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_imb.checks import Fault, quoted
from polars_imb.inputs import Input, Label, is_number, is_text
from polars_imb.weights import among, only


def to_label(value: Any, argument: str) -> Label:
    label = value.item() if hasattr(value, "item") else value  # NumPy scalars
    if not isinstance(label, Label) or label != label:
        raise TypeError(f"{argument} takes Boolean, numeric or text labels, not {value!r}")
    return label


def to_labels(values: Iterable[Label] | None, argument: str) -> tuple[Label, ...] | None:
    if values is None:
        return None
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise TypeError(f"{argument} must be a list of labels, not {values!r}")
    labels = tuple(to_label(value, argument) for value in values)
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"{argument} must list at least one label, each once; got {list(labels)}")
    return labels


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
    """The label columns of a call, and what the caller said about their classes."""

    truth: Input
    #: Columns that hold class labels: the truth, and a prediction unless it is a flag.
    sources: tuple[Input, ...]
    dtype: pl.DataType
    positive: Label | None
    labels: tuple[Label, ...] | None
    order: tuple[Label, ...] | None

    @classmethod
    def of(
        cls,
        truth: Input,
        prediction: Input | None = None,
        *,
        positive: Label | None = None,
        labels: tuple[Label, ...] | None = None,
        order: tuple[Label, ...] | None = None,
    ) -> "Labelling":
        is_flag = prediction and prediction.dtype == pl.Boolean and positive not in (None, 0)
        sources = (truth,) if prediction is None or is_flag else (truth, prediction)
        for source in sources:
            if not (is_text(source.dtype) or is_number(source.dtype)):
                raise TypeError(
                    f"{source} has dtype {source.dtype}; labels must be Boolean, integer, "
                    "whole floats, String, Categorical or Enum"
                )
        if is_text(truth.dtype) != is_text(sources[-1].dtype):
            raise TypeError(
                f"{truth} is {truth.dtype} but {prediction} is {sources[-1].dtype}, and text "
                "cannot be compared with numbers; cast one of them, or if a Boolean prediction "
                "flags one class, use summary with positive="
            )
        dtype = common_dtype(truth.dtype, sources[-1].dtype)
        self = cls(truth, sources, dtype, positive, labels, order)
        self.validate("positive", () if positive is None else (positive,))
        self.validate("labels", labels or ())
        self.validate("order", order or (), must_fit=False)
        return self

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

    def is_positive(self, source: Input) -> pl.Expr:
        """Whether each value of the truth or the prediction is the positive class."""
        positive = 1 if self.positive is None else self.positive
        if source.dtype != pl.Boolean:
            return source.values == (int(positive) if isinstance(positive, bool) else positive)
        if positive not in (0, 1) and source.argument == self.truth.argument:
            return source.values.cast(pl.UInt8) == positive  # only a prediction can be a flag
        return source.values if positive != 0 else ~source.values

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
        lists = [labels for labels in (self.labels, *enums) if labels]
        return [*(self.position(label, labels) for labels in lists), label]

    @property
    def scale(self) -> tuple[Label, ...] | None:
        """The classes from lowest to highest, if `order` or an Enum says."""
        return self.order or next(map(tuple, self._enums()), None)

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

    def faults(self, rows: pl.Expr | None, *, ordered: bool = False) -> list[Fault]:
        """Values that cannot be labels, among the rows (or cells) that count."""
        faults = []
        for source in self.sources:
            label = source.cast(self.dtype).values
            if source.dtype.is_float():
                stray = source.fractional
                if self.order:
                    stray &= self.position(label, self.order).is_null()
                message = (
                    f"{source} has fractional values, which are not labels; pass scores to "
                    f"sweep, or turn them into labels with pl.col({source.name!r}) >= threshold"
                )
                faults.append(Fault(among(stray, rows).any(), message))
            elif self.dtype.is_float() and source.dtype.is_integer():
                is_rounded = among(label.abs() >= 2**53, rows).any()
                message = f"{source} has integers too large to compare with floats; cast the floats"
                faults.append(Fault(is_rounded, message))
            if ordered and (self.order or is_text(self.dtype)):
                unranked = self.rank(label).is_null() & ~source.missing
                message = f"{source} has a label with no rank; list every label in order=[...]"
                faults.append(Fault(among(unranked, rows).any(), message))
        return faults

    def binary_faults(self, rows: pl.Expr | None, *, remedy: str) -> list[Fault]:
        """Without `positive`, only Boolean and 0/1 labels say which class is positive."""
        faults = []
        for source in self.sources if self.positive is None else ():
            message = f"{source} is not Boolean or 0/1, so the positive class is unclear; {remedy}"
            if is_text(source.dtype):
                raise ValueError(message)
            if source.dtype != pl.Boolean:
                is_other = (source.values < 0) | (source.values > 1)
                faults.append(Fault(among(is_other, rows).any(), message))
        return faults

    def slips(self, rows: pl.Expr | None, *, positive_declared: bool = False) -> list[Fault]:
        """Labels that are valid but probably not what was meant."""
        if self.dtype == pl.Boolean or all(isinstance(s.dtype, pl.Enum) for s in self.sources):
            return []
        seen = [
            only(source.values, rows).unique().drop_nulls().cast(self.dtype)
            for source in self.sources
        ]
        declared = [*(self.labels or ()), *(label for enum in self._enums() for label in enum)]
        slips = self._text_slips(seen, declared) if is_text(self.dtype) else []
        if self.positive is not None and self.positive not in declared and not positive_declared:
            classes = self.truth.cast(self.dtype).at(pl.concat(seen).unique().sort())
            absent = ~self.is_positive(classes).any() & (classes.values.len() > 1)
            message = pl.concat_str(
                pl.lit(f"positive={self.positive!r} occurs nowhere in {self.truth}, which has "),
                quoted(classes.text),
                pl.lit("; check its spelling, or declare it in an Enum if it is rightly absent"),
            )
            slips.insert(0, Fault(absent, message))
        return slips

    def _text_slips(self, seen: list[pl.Expr], declared: list[Label]) -> list[Fault]:
        seen = [labels.cast(pl.String) for labels in seen]
        named = [] if self.positive is None else [pl.lit(self.positive)]
        classes = pl.concat([*seen, *named]).unique().sort()
        undeclared = ~classes.is_in(pl.Series(declared, dtype=pl.String).implode())
        folded = classes.str.strip_chars().str.to_lowercase()
        suspects = folded.filter(folded.is_duplicated() & undeclared)
        columns = " and ".join(map(str, self.sources))
        slips = [
            Fault(
                suspects.len() > 0,
                pl.concat_str(
                    pl.lit("labels "),
                    quoted(classes.filter(folded == suspects.first())),
                    pl.lit(
                        f" for {columns} differ only in letter case or surrounding spaces; clean "
                        "them with .str.strip_chars().str.to_lowercase(), or declare them in an "
                        "Enum if they are different classes"
                    ),
                ),
            )
        ]
        if len(seen) == 2:
            truth, prediction = seen
            apart = (pl.min_horizontal(truth.len(), prediction.len()) > 1) & ~(
                truth.is_in(prediction.implode()).any()
            )
            message = (
                f"{columns} have no label in common; map both to the same names, "
                "or declare the labels in an Enum or labels= if that is meant"
            )
            slips.append(Fault(apart & undeclared.any(), message))
        return slips

"""What a call asks about predicted labels, whether of a frame or in an expression."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_imb.checks import Fault, missing_fault
from polars_imb.formulas import Kind
from polars_imb.inputs import Input, Label, in_columns
from polars_imb.labelling import Labelling, to_label, to_labels
from polars_imb.weights import Weight

Average: TypeAlias = Literal["macro", "weighted", "micro"]


@dataclass(frozen=True)
class Task:
    """The arguments that say which classes to judge, and the kinds of metric wanted."""

    kinds: frozenset[Kind]
    positive: Label | None
    average: Average | None
    labels: tuple[Label, ...] | None
    order: tuple[Label, ...] | None

    @classmethod
    def of(
        cls,
        kinds: Collection[Kind] = (),
        *,
        positive: Label | None = None,
        average: Average | None = None,
        labels: Iterable[Label] | None = None,
        order: Iterable[Label] | None = None,
    ) -> "Task":
        if average not in (None, *get_args(Average)):
            raise ValueError(f"average must be 'macro', 'weighted' or 'micro'; got {average!r}")
        if positive is not None:
            positive = to_label(positive, "positive")
            if average is not None:
                raise ValueError(
                    "positive and average cannot both be given; pass positive to judge one "
                    "class against the rest, or average to judge all classes"
                )
            if "ordered" in kinds:
                raise ValueError("metrics of ordered classes judge all classes; drop positive")
        if "score" in kinds and average is not None:
            raise ValueError(
                "roc_auc judges one class against the rest; pass positive, not average"
            )
        listed, ranked = to_labels(labels, "labels"), to_labels(order, "order")
        return cls(frozenset(kinds), positive, average, listed, ranked)

    @property
    def ordered(self) -> bool:
        return "ordered" in self.kinds

    @property
    def needs_positive(self) -> bool:
        """Whether some metric is about one class: the given one, or else True or 1."""
        per_class = not self.kinds.isdisjoint({"count", "class"})
        return self.positive is not None or (per_class and self.average is None)


@dataclass(frozen=True)
class Predictions:
    """A task, with the columns that it is about."""

    task: Task
    truth: Input
    prediction: Input
    weight: Weight | None
    labelling: Labelling
    ignore_nulls: bool

    @classmethod
    def of(cls, task: Task, inputs: Mapping[str, Input], *, ignore_nulls: bool) -> "Predictions":
        truth, prediction = inputs["y_true"], inputs["y_pred"]
        truth = truth.plain(pl.Boolean() if prediction.dtype == pl.Null else prediction.dtype)
        prediction = prediction.plain(truth.dtype)
        labelling = Labelling.of(
            truth, prediction, positive=task.positive, labels=task.labels, order=task.order
        )
        return cls(task, truth, prediction, Weight.of(inputs), labelling, ignore_nulls)

    @property
    def inputs(self) -> list[Input]:
        return [self.truth, self.prediction, *([self.weight.source] if self.weight else [])]

    @property
    def countable(self) -> list[Input]:
        """The inputs, without fractions that could only fill memory before they are refused."""
        truth, prediction, *weight = self.inputs
        return self.inputs if self.task.order else [truth.bounded, prediction.bounded, *weight]

    def in_columns(self) -> "Predictions":
        """The same, read from columns named after the arguments."""
        inputs = in_columns(("y_true", "y_pred", "weight"), self.inputs)
        return self.of(self.task, inputs, ignore_nulls=self.ignore_nulls)

    @property
    def is_binary(self) -> bool:
        """Whether four counts answer the task."""
        if self.task.ordered:
            return False
        is_boolean = self.labelling.dtype == pl.Boolean and self.task.average is None
        return self.task.needs_positive or is_boolean

    @property
    def has_float_counts(self) -> bool:
        return self.weight is not None and self.weight.is_float

    def faults(self, rows: pl.Expr | None, *, tallied: bool) -> list[Fault]:
        """Checks on the rows, or on their tallied cells. `rows` are those that count."""
        faults = [] if self.ignore_nulls else [*map(missing_fault, (self.truth, self.prediction))]
        if self.weight:
            faults += self.weight.faults(tallied=tallied, ignore_nulls=self.ignore_nulls)
        faults += self.labelling.faults(rows, ordered=self.task.ordered)
        if self.task.needs_positive:
            remedy = "pass positive=label for one class, or average='macro' for all"
            faults += self.labelling.binary_faults(rows, remedy=remedy)
        return faults

    def quadrants(self) -> dict[str, pl.Expr]:
        """Whether each row, or cell, is a tp, fp, fn or tn."""
        actual = self.labelling.is_positive(self.truth)
        flagged = self.labelling.is_positive(self.prediction)
        return {
            "tp": actual & flagged,
            "fp": ~actual & flagged,
            "fn": actual & ~flagged,
            "tn": ~actual & ~flagged,
        }

"""What a call asks about the classes, before any column is known."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from polars_imb._inputs.columns import Label

Average: TypeAlias = Literal["macro", "weighted", "micro"]

#: What a metric's formula reads.
#: "count", "class": one class's tp, fp, fn and tn. Counts are summed over classes, not averaged.
#: "table": those counts for all classes. "ordered": the same, with errors in rank.
#: "curve": the order of the scores. "probability": sums over scores from 0 to 1.
#: "multiclass": one score column for each class.
Kind: TypeAlias = Literal[
    "count", "class", "table", "ordered", "curve", "probability", "multiclass"
]
CLASS_KINDS: tuple[Kind, ...] = ("count", "class")
BINARY_KINDS: tuple[Kind, ...] = (*CLASS_KINDS, "table")
LABEL_KINDS: tuple[Kind, ...] = (*BINARY_KINDS, "ordered")
SCORE_KINDS: tuple[Kind, ...] = ("curve", "probability")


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


@dataclass(frozen=True)
class Task:
    """The kinds of metric wanted, and the arguments that say which classes to judge."""

    kinds: frozenset[Kind] = frozenset()
    positive: Label | None = None
    average: Average | None = None
    labels: tuple[Label, ...] | None = None
    order: tuple[Label, ...] | None = None
    ignore_nulls: bool = False
    #: Whether the result names every class that occurs, so that the user sees an odd one.
    shows_classes: bool = False
    #: Whether the result has thresholds, among which `inf` flags nothing.
    shows_thresholds: bool = False
    #: The classes that have a score column each, if `y_score` is a mapping.
    scored: tuple[Label, ...] = ()

    @classmethod
    def of(
        cls,
        kinds: Collection[Kind] = (),
        *,
        positive: Label | None = None,
        average: Average | None = None,
        labels: Iterable[Label] | None = None,
        order: Iterable[Label] | None = None,
        ignore_nulls: bool = False,
        shows_classes: bool = False,
        shows_thresholds: bool = False,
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
        return cls(
            frozenset(kinds),
            positive,
            average,
            to_labels(labels, "labels"),
            to_labels(order, "order"),
            ignore_nulls,
            shows_classes,
            shows_thresholds,
        )

    @property
    def ordered(self) -> bool:
        return "ordered" in self.kinds

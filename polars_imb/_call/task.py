"""What a call asks about the classes, before any column is known."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from polars_imb._call.columns import Label
from polars_imb._formulas.metric import Kind

type Average = Literal["macro", "weighted", "micro"]


def to_label(value: Any, argument: str) -> Label:
    label = value.item() if hasattr(value, "item") else value  # NumPy scalars
    if not isinstance(label, bool | int | float | str) or label != label:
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
    classes_with_scores: tuple[Label, ...] = ()
    #: Python takes 1, 1.0 and True for equal. This keeps a cache from taking their tasks for equal.
    label_types: tuple[type, ...] = ()

    @classmethod
    def of(
        cls,
        arguments: Mapping[str, Any],
        kinds: Collection[Kind] = (),
        shows: Collection[str] = (),
    ) -> Task:
        """From those of a function's arguments that are about classes."""
        positive, average = arguments.get("positive"), arguments.get("average")
        if average not in (None, *get_args(Average.__value__)):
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
        labels, order = (to_labels(arguments.get(name), name) for name in ("labels", "order"))
        return cls(
            frozenset(kinds),
            positive,
            average,
            labels,
            order,
            arguments.get("ignore_nulls", False),
            "classes" in shows,
            "thresholds" in shows,
            label_types=tuple(map(type, (positive, *(labels or ()), *(order or ())))),
        )

    @property
    def ordered(self) -> bool:
        return "ordered" in self.kinds

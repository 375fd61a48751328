"""The index of balanced accuracy, around any metric function."""

import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from inspect import signature
from numbers import Real
from typing import Any

from polars_imb._formulas import one_class
from polars_imb.arrays.classes import ClassCounts
from polars_imb.arrays.scores import rates

#: Parameters which show that a function does not take predicted labels.
_NOT_PREDICTIONS = {"y_score", "y_prob", "y_proba", "pred_decision", "y2"}


class _IndexBalanced:
    """A class and not a closure, so that it pickles."""

    def __init__(self, function: Callable[..., Any], *, alpha: float, squared: bool) -> None:
        self.__name__ = self.__qualname__ = type(function).__name__  # a partial has no name
        update_wrapper(self, function, updated=())
        self.function, self.alpha, self.squared = function, alpha, squared

    def __reduce__(self) -> str | tuple[Any, ...]:
        if getattr(sys.modules.get(self.__module__), self.__qualname__, None) is self:
            return str(self.__qualname__)  # as a decorator, it has taken the function's name
        return partial(_IndexBalanced, alpha=self.alpha, squared=self.squared), (self.function,)

    def _average(self, classes: ClassCounts, arguments: dict[str, Any]) -> Any:
        """How sensitivity and specificity are averaged for their difference."""
        average, labels = arguments.get("average"), arguments.get("labels")
        is_binary = len(classes.present) == 2
        if average == "multiclass":
            # Averaged over two classes, the two rates are equal and alpha would do nothing.
            is_all = labels is None or set(classes.listed(labels)) == set(classes.present)
            has_positive = arguments.get("pos_label", 1) in classes.present
            return "binary" if is_binary and is_all and has_positive else "macro"
        if self.__name__ == "accuracy_score":
            return "binary"
        return (
            "binary" if self.__name__ == "jaccard_score" and len(classes.present) < 3 else average
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        declared = signature(self.function)
        if _NOT_PREDICTIONS & declared.parameters.keys():
            raise AttributeError(
                f"{self.__name__} does not take y_true and y_pred; "
                "the index of balanced accuracy needs a metric of predicted labels"
            )
        bound = declared.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {**bound.arguments, **kwargs}
        y_true, y_pred, *_ = bound.args
        score = self.function(*args, **kwargs)
        classes = ClassCounts(y_true, y_pred, arguments.get("sample_weight"))
        sensitivity, specificity, _ = rates(
            classes,
            arguments.get("labels"),
            arguments.get("pos_label", 1),
            self._average(classes, arguments),
            warn_for=("sensitivity", "specificity"),
        )
        dominance = one_class.dominance_of(sensitivity, specificity)
        return one_class.index_balanced(score, dominance, alpha=self.alpha, squared=self.squared)


def make_index_balanced_accuracy(
    *, alpha: float = 0.1, squared: bool = True
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a decorator that scales a metric by 1 + alpha (sensitivity - specificity).

    The two rates follow the metric's own `labels`, `pos_label`, `average` and `sample_weight`.
    For the default G-mean on two classes, they are those of `pos_label`, if it names one.

    Parameters
    ----------
    alpha
        How much the gap between the two rates counts.
    squared
        Square the metric before scaling it.

    Examples
    --------
    >>> from polars_imb.arrays import geometric_mean_score
    >>> iba = make_index_balanced_accuracy()(geometric_mean_score)
    >>> round(float(iba([0, 0, 1, 1], [0, 0, 1, 0])), 3)
    0.475
    """
    if not isinstance(alpha, Real) or squared not in (True, False):
        raise ValueError(
            f"alpha must be a number and squared a Boolean; got {alpha!r}, {squared!r}"
        )
    return partial(_IndexBalanced, alpha=alpha, squared=squared)

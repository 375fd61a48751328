"""What a fitted model says of some rows, and which class each of its columns is for."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin, is_outlier_detector
from sklearn.pipeline import Pipeline

from polars_imb.arrays.conversion import ArrayLike

#: Where searches, stacks and other wrappers keep the fitted model that answers for them.
_WRAPPED = ("best_estimator_", "final_estimator_", "estimator_")


def _layers(model: Any) -> Iterator[Any]:
    """A model, the one that answers for it, and so on."""
    yield model
    if isinstance(model, Pipeline):
        yield from _layers(model[-1])
    elif name := next((name for name in _WRAPPED if hasattr(model, name)), None):
        yield from _layers(getattr(model, name))


def classes_of(model: Any, y_true: ArrayLike) -> list[Any] | None:
    """A model's classes, in the order of its columns. None if it has none, as a regressor."""
    if hasattr(model, "classes_"):
        return list(np.asarray(model.classes_).tolist())
    if not is_outlier_detector(model):
        return None
    is_signed = any(isinstance(layer, OutlierMixin) for layer in _layers(model))
    if is_signed and not np.isin(y_true, [-1, 1]).all():
        raise ValueError(
            "an outlier detector calls outliers -1 and all other rows 1, but y has other labels; "
            "label y in that way, and pass positive=-1"
        )
    return [-1, 1]


def response_of(
    model: Any, X: ArrayLike, methods: Sequence[str], classes: list[Any] | None
) -> ArrayLike:
    """The result of the first method that a model has: labels, or a column for each class."""
    method = next((name for name in methods if hasattr(model, name)), None)
    if method is None:
        raise AttributeError(
            f"{type(model).__name__} has no {' or '.join(methods)}, which this metric judges; "
            "take a metric of labels, or wrap the model in CalibratedClassifierCV"
        )
    response = getattr(model, method)(X)
    if method == "predict" or classes is None:
        return response
    scores, is_decision = np.asarray(response), method == "decision_function"
    if is_decision and len(classes) < 2:
        raise ValueError(
            "the model has one class, so its scores rank nothing; fit it on two or more"
        )
    if scores.ndim == 1:  # of two classes, only the second's
        return np.column_stack([-scores if is_decision else 1 - scores, scores])
    shapes = (getattr(layer, "decision_function_shape", None) for layer in _layers(model))
    if is_decision and "ovo" in shapes:
        raise ValueError(
            "with decision_function_shape='ovo' the model scores pairs of classes, not classes; "
            "set it to 'ovr'"
        )
    return scores

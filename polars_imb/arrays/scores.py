"""The metric functions."""

import warnings
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from polars_imb._formulas import all_classes, one_class
from polars_imb._formulas.metric import METRICS
from polars_imb._formulas.parameters import CORRECTION, Conventions
from polars_imb._formulas.views import Classes, Quadrants
from polars_imb._polars import collect
from polars_imb.arrays.classes import ClassCounts, warn_undefined
from polars_imb.arrays.conversion import ArrayLike

_RATES = ("sensitivity", "specificity")
_ZERO = Conventions(zero_division=0)


def rates(
    classes: ClassCounts,
    labels: ArrayLike | None,
    pos_label: Any,
    average: Any,
    warn_for: Collection[str],
) -> tuple[Any, Any, Any]:
    """`sensitivity_specificity_support`, from counts."""
    if average not in (None, "binary", "micro", "macro", "weighted"):
        raise ValueError(
            f"average must be None, 'binary', 'micro', 'macro' or 'weighted'; got {average!r}"
        )
    warned = [name for name in reversed(_RATES) if name in warn_for]
    if average == "binary":
        if len(classes.present) > 2:
            raise ValueError(
                "Target is multiclass but average='binary'; "
                "choose None, 'micro', 'macro' or 'weighted'"
            )
        occurs = pos_label in classes.present
        if not occurs and len(classes.present) == 2:
            raise ValueError(
                f"pos_label={pos_label!r} is not a valid label; choose from {classes.present}"
            )
        values = classes.measure([pos_label], _RATES, _ZERO, warn_for=warned if occurs else ())
        sensitivity, specificity = (values[name].to_numpy()[0] for name in _RATES)
        return sensitivity, specificity, None if occurs else 0
    if pos_label not in (None, 1):
        warnings.warn(
            f"Note that pos_label (set to {pos_label!r}) is ignored when average is {average!r}; "
            "use labels=[pos_label] to specify a single positive class.",
            UserWarning,
            stacklevel=3,
        )
    names = _RATES if average else (*_RATES, "positives")
    values = classes.measure(classes.listed(labels), names, _ZERO, average=average, warn_for=warned)
    if average is None:
        sensitivity, specificity, support = (values[name].to_numpy(writable=True) for name in names)
        return sensitivity, specificity, support
    sensitivity, specificity = (values[f"average:{name}"].to_numpy()[0] for name in names)
    return sensitivity, specificity, None


def sensitivity_specificity_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = ("sensitivity", "specificity"),
    sample_weight: ArrayLike | None = None,
) -> tuple[Any, Any, Any]:
    """Each class's sensitivity, specificity and support; or their averages, and None.

    Parameters
    ----------
    y_true, y_pred
        The true and predicted labels: lists, or NumPy, pandas, Arrow or Polars arrays.
    labels
        The classes to judge, in order. The default is all that occur, sorted.
    pos_label
        The class to judge under `average="binary"`.
    average
        None, "binary", "micro", "macro" or "weighted".
    warn_for
        The metrics that warn when they are undefined. They are then 0.
    sample_weight
        How many rows each row stands for.

    Examples
    --------
    >>> sensitivity_specificity_support([0, 0, 1, 1], [0, 1, 1, 1])
    (array([0.5, 1. ]), array([1. , 0.5]), array([2, 2]))
    """
    return rates(ClassCounts(y_true, y_pred, sample_weight), labels, pos_label, average, warn_for)


def sensitivity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
) -> Any:
    """tp / (tp + fn), with the arguments of `sensitivity_specificity_support`.

    Examples
    --------
    >>> float(sensitivity_score([0, 0, 1, 1], [0, 0, 0, 1]))
    0.5
    """
    classes = ClassCounts(y_true, y_pred, sample_weight)
    return rates(classes, labels, pos_label, average, ["sensitivity"])[0]


def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
) -> Any:
    """tn / (tn + fp), with the arguments of `sensitivity_specificity_support`.

    Examples
    --------
    >>> float(specificity_score([0, 0, 1, 1], [0, 1, 1, 1]))
    0.5
    """
    classes = ClassCounts(y_true, y_pred, sample_weight)
    return rates(classes, labels, pos_label, average, ["specificity"])[1]


@lru_cache(maxsize=16)
def _gmean_of_all(correction: float) -> list[pl.Expr]:
    table = Classes(Quadrants(pl.col))
    gmean = all_classes.geometric_mean_recall(
        table, correction, among=lambda counts: counts.tp.is_not_null()
    )
    return [gmean.alias("gmean"), one_class.recall(table.each).has_nulls().alias("undefined")]


def geometric_mean_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "multiclass",
    sample_weight: ArrayLike | None = None,
    correction: float = 0.0,
) -> Any:
    """The G-mean, with the arguments of `sensitivity_specificity_support`.

    Under `average="multiclass"` it is the geometric mean of the recalls of all classes, where
    `correction` stands in for 0. Otherwise it is the root of sensitivity x specificity, each
    averaged first.

    Examples
    --------
    >>> round(float(geometric_mean_score([0, 0, 1, 1], [0, 1, 1, 1])), 4)
    0.7071
    """
    correction = CORRECTION.rule("correction", correction)
    classes = ClassCounts(y_true, y_pred, sample_weight)
    if average != "multiclass":
        sensitivity, specificity, _ = rates(classes, labels, pos_label, average, ["specificity"])
        return one_class.geometric(np.float64(sensitivity), specificity)
    rows = classes.table if labels is None else classes.rows(classes.listed(labels))
    gmean, is_undefined = collect(
        rows.lazy().select_seq(_gmean_of_all(correction)), rows.height
    ).row(0)
    if is_undefined:
        warn_undefined("recall", is_single=rows.height == 1)
    return np.float64(gmean)


_MACRO_MAE = METRICS["macro_mae"]


def macro_averaged_mean_absolute_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> np.float64:
    """The mean over the true classes of each one's mean absolute error, for numeric labels.

    Examples
    --------
    >>> float(macro_averaged_mean_absolute_error([1, 1, 3, 3], [1, 2, 3, 3]))
    0.25
    """
    table = ClassCounts(y_true, y_pred, sample_weight, ordered=_MACRO_MAE).table
    error: float = collect(table.lazy().select_seq(_MACRO_MAE.expr), table.height).item()
    return np.float64(error)

"""Any metric, as a scikit-learn scorer."""

import inspect
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple, Self, get_args

import numpy as np
import polars as pl
from sklearn.metrics import make_scorer

from polars_imb._call.metric_names import metric as with_parameters
from polars_imb._call.selection import Selection
from polars_imb._call.task import Task
from polars_imb._formulas.metric import METRICS, Kind
from polars_imb._polars import col
from polars_imb._tables.ranking import ranking
from polars_imb._tables.summary import summary
from polars_imb._tables.sweep import sweep
from polars_imb.arrays.conversion import ArrayLike, to_label_column, to_weight_column
from polars_imb.sklearn.responses import classes_of, response_of

#: The options that are arguments of `summary`. Any other is a parameter of the metric.
_OF_CLASSES = ("positive", "average", "labels", "order")
_OF_FORMULAS = ("alpha", "beta", "correction", "zero_division", "level", "weight_kind")
_VALUE = "value"
#: The methods of a model that give its labels, its probabilities, and at least an order.
_LABELS = ("predict",)
_PROBABILITIES = ("predict_proba",)
_ORDER = ("predict_proba", "decision_function")


def scorer(
    metric: str | pl.Expr,
    *,
    greater_is_better: bool | None = None,
    threshold: float | None = None,
    **options: Any,
) -> Any:
    """Make a metric a scikit-learn scorer, for `scoring=`. It can be pickled, for `n_jobs`.

    A metric of labels judges `predict`, and one of scores `predict_proba`. Without that method,
    a metric of the scores' order judges `decision_function`. The model's `classes_` tell which
    column is whose. A metric for which lower is better is negated, as scikit-learn always
    maximizes. An undefined value is NaN, and never wins when a threshold is tuned.

    Parameters
    ----------
    metric
        A metric's name, `imb.metric(...)`, or an expression over metrics, such as a cost.
    greater_is_better
        Needed for an expression of your own. A named metric knows its direction.
    threshold
        Flag the probabilities that are at least this, instead of calling `predict`.
    **options
        The metric's parameters, such as `fpr=0.01`; and `positive`, `average`, `labels`, `order`,
        `zero_division` and `weight_kind`, as in `summary`.

    Returns
    -------
    callable
        `scorer(estimator, X, y, sample_weight=None)`. It also takes `amount`, through
        scikit-learn's metadata routing.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0]] * 4, ["ok", "ok", "ok", "fraud"]
    >>> model = DummyClassifier().fit(X, y)
    >>> scorer("recall", positive="fraud")(model, X, y)
    0.0
    >>> scorer("brier", positive="fraud")(model, X, y)
    -0.1875
    """
    # A search turns an error in scoring into NaN and a warning, so check all that we can now.
    of_classes = {name: options.pop(name) for name in _OF_CLASSES if name in options}
    of_formulas = {name: options.pop(name) for name in _OF_FORMULAS if name in options}
    if isinstance(metric, str) and metric in METRICS:
        metric, options = with_parameters(metric, **options), {}
    needs = _needs(metric, threshold, of_formulas)
    if options:
        raise TypeError(
            f"scorer has no option {next(iter(options))!r}; give the parameters of the metrics in "
            "an expression to imb.metric(...)"
        )
    of_classes = _checked_classes(metric, of_classes)
    if threshold is not None and (of_classes.get("average") or needs.all_classes):
        raise ValueError("threshold flags one class, so it cannot go with a metric of all classes")
    if greater_is_better is None:
        greater_is_better = needs.greater_is_better
    if greater_is_better is None:
        raise ValueError(
            "scorer cannot tell the direction of an expression; pass greater_is_better=False "
            "for a cost, or True for a gain"
        )
    # Under this name, scikit-learn too learns which class a tuned threshold flags.
    arguments = {"metric": metric, "pos_label": of_classes.pop("positive", None)}
    arguments |= of_classes | of_formulas | ({} if threshold is None else {"threshold": threshold})
    return Scorer(needs.methods, greater_is_better, arguments)


class Scorer:
    """Asks the model itself for its classes and scores.

    A `make_scorer` never sees the model, and in a dict of scorers gets the column of whichever
    class was asked for first. We keep one only for what scikit-learn looks for in its own scorers:
    the requests for metadata, and the function with which to tune a threshold.
    """

    def __init__(
        self, methods: Sequence[str], greater_is_better: bool, arguments: dict[str, Any]
    ) -> None:
        self._methods, self._arguments = methods, arguments
        self._direction = 1 if greater_is_better else -1
        self._tuner = make_scorer(_score_flags, direction=self._direction, **arguments)

    def __call__(
        self,
        estimator: Any,
        X: ArrayLike,
        y_true: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        amount: ArrayLike | None = None,
    ) -> float:
        classes = classes_of(estimator, y_true)
        response = response_of(estimator, X, self._methods, classes)
        arguments = self._arguments.copy()
        arguments |= {"sample_weight": sample_weight, "amount": amount}
        return self._direction * _score(y_true, response, classes=classes, **arguments)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Ask scikit-learn's metadata routing for `sample_weight` or `amount`."""
        self._tuner.set_score_request(**requests)
        return self

    def __getattr__(self, name: str) -> Any:
        if name == "_tuner":  # not there yet while a pickle loads
            raise AttributeError(name)
        return getattr(self._tuner, name)

    def __repr__(self) -> str:
        given = {**self._arguments, "greater_is_better": self._direction > 0}
        metric, given["positive"] = given.pop("metric"), given.pop("pos_label")
        options = (f"{name}={value!r}" for name, value in given.items() if value is not None)
        return f"scorer({metric}, {', '.join(options)})"


class _Needs(NamedTuple):
    """What a metric asks of a model."""

    #: The methods whose result it can judge, the best first.
    methods: tuple[str, ...]
    #: Whether it reads every class's scores, and whether the threshold itself.
    all_classes: bool
    threshold: bool
    #: None for an expression, which has no direction of its own.
    greater_is_better: bool | None


def _select(metric: str | pl.Expr, options: dict[str, Any]) -> Selection:
    nothing = Selection.of({**options, "amount": "amount"}, {})
    nothing = nothing.allowing(get_args(Kind.__value__), threshold=pl.Float64())
    return nothing.with_entry(_VALUE, _expression(metric), "metric")


def _needs(metric: str | pl.Expr, threshold: float | None, options: dict[str, Any]) -> _Needs:
    """Also refuses metrics that do not go together, or with these options."""
    if threshold is not None and not isinstance(threshold, Real):
        raise TypeError(f"threshold must be a number, not {threshold!r}")
    selection = _select(metric, options)
    selection.reads_scores(has_threshold=threshold is not None)
    roots = selection.custom[_VALUE].meta.root_names()
    reads_threshold = "threshold" in roots or selection.reads_threshold
    if reads_threshold and threshold is None:
        raise ValueError("metric depends on the threshold; pass one as threshold=")
    methods: tuple[str, ...] = _LABELS
    if threshold is not None or selection.kinds & {"probability", "multiclass"}:
        methods = _PROBABILITIES
    elif "curve" in selection.kinds:
        methods = _ORDER
    named = selection.named(_VALUE)
    direction = None if named is None else named.better != "lower"
    return _Needs(methods, "multiclass" in selection.kinds, reads_threshold, direction)


def _checked_classes(metric: str | pl.Expr, options: dict[str, Any]) -> dict[str, Any]:
    """The options about classes, as plain values that can be pickled and read again."""
    selection = _select(metric, {})
    task = Task.of(options, selection.kinds)
    selection.refuse_averaged_bounds(task.average)
    return {name: getattr(task, name) for name in options}


def _expression(metric: str | pl.Expr) -> pl.Expr:
    return col(metric) if isinstance(metric, str) else metric


def _score_flags(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    direction: int,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    amount: ArrayLike | None = None,
    **arguments: Any,
) -> float:
    """How good the labels at one threshold are, for `TunedThresholdClassifierCV`."""
    classes = [] if pos_label is None else [pos_label]
    if _needs(arguments["metric"], arguments.get("threshold"), {}).methods != _LABELS:
        # To a metric of scores, a predicted label is a probability of 1.
        classes = sorted({*classes, *np.union1d(y_true, y_pred).tolist()})
        y_pred = np.column_stack([y_pred == label for label in classes]).astype(float)
    arguments |= {"pos_label": pos_label, "sample_weight": sample_weight, "amount": amount}
    value = _score(y_true, y_pred, classes=classes, **arguments)
    # It would take a NaN for the best value. An infinity turns into one in its mean over folds.
    return direction * value if math.isfinite(value) else -math.inf


def _score(
    y_true: ArrayLike,
    response: ArrayLike,
    *,
    metric: str | pl.Expr,
    classes: list[Any] | None = None,
    pos_label: Any = None,
    threshold: float | None = None,
    sample_weight: ArrayLike | None = None,
    amount: ArrayLike | None = None,
    **arguments: Any,
) -> float:
    """The metric of a model's response: its labels, one class's scores, or those of `classes`.

    Searches pickled with 0.2.0 call this by name, with no `classes`.
    """
    needs, truth = _needs(metric, threshold, {}), to_label_column(y_true, "y_true")
    arguments |= {"metrics": _expression(metric).alias(_VALUE), "positive": pos_label}
    rows = truth.to_frame("y_true")
    if sample_weight is not None:
        rows, arguments["weight"] = rows.with_columns(to_weight_column(sample_weight)), "weight"
    if amount is not None:
        rows, arguments["amount"] = rows.with_columns(amount=np.asarray(amount)), "amount"
    labels = arguments.get("labels") or ()
    if not labels and pos_label in (classes or ()):  # meant, even if these rows lack it
        arguments["labels"] = [pos_label]
    if needs.methods == _LABELS:
        rows = rows.with_columns(y_pred=to_label_column(response, "y_pred"))
        result = summary(rows, "y_true", "y_pred", **arguments)
    elif needs.all_classes or arguments.get("average"):
        scores = np.asarray(response)
        if scores.ndim == 1:  # of two classes, only the second's
            scores = np.column_stack([-scores if needs.methods == _ORDER else 1 - scores, scores])
        result = _of_all_classes(rows, _by_class(scores, classes, truth, labels), arguments)
    else:
        scores = np.asarray(response)
        if scores.ndim > 1:
            scores = _of_positive(_by_class(scores, classes, truth, labels), pos_label)
        rows = rows.with_columns(y_score=scores)
        if threshold is not None and needs.threshold:
            result = sweep(rows, "y_true", "y_score", thresholds=[threshold], **arguments)
        else:
            result = summary(rows, "y_true", "y_score", threshold=threshold, **arguments)
    value = result[_VALUE].item()
    return math.nan if value is None else float(value)


def _by_class(
    scores: ArrayLike, classes: list[Any] | None, truth: pl.Series, labels: Sequence[Any]
) -> dict[Any, ArrayLike]:
    """Each class's column. One that the model never learnt has 0 in every row."""
    present = truth.unique().sort().to_list()
    classes = classes or sorted(labels or present)
    if len(classes) != scores.shape[1]:
        raise ValueError(
            f"the model scores {scores.shape[1]} classes, which cannot be matched to {classes}; "
            "give it `classes_`, or list all of its classes in labels="
        )
    if isinstance(classes[0], str) != isinstance(present[0], str):
        raise ValueError(
            f"the model has classes such as {classes[0]!r}, but y has {present[0]!r}; "
            "give y the labels that the model was fitted on"
        )
    zeros = dict.fromkeys([*present, *labels], np.zeros(len(scores)))
    return zeros | dict(zip(classes, scores.T, strict=True))


def _of_positive(by_class: dict[Any, ArrayLike], positive: Any) -> ArrayLike:
    if positive is None and by_class.keys() <= {0, 1}:
        return by_class.get(1, np.zeros_like(next(iter(by_class.values()))))
    if positive not in by_class:
        raise ValueError(
            f"the classes are {list(by_class)}; pass one of them as positive, or pass average"
        )
    return by_class[positive]


def _of_all_classes(
    rows: pl.DataFrame, by_class: dict[Any, ArrayLike], arguments: dict[str, Any]
) -> pl.DataFrame:
    columns = {label: pl.Series(f"score of {label}", by_class[label]) for label in by_class}
    names = {label: column.name for label, column in columns.items()}
    accepted = inspect.signature(ranking).parameters
    given = {name: value for name, value in arguments.items() if name in accepted}
    return ranking(rows.with_columns(columns.values()), "y_true", names, **given)

"""Any metric, as a scikit-learn scorer."""

import inspect
import math
from numbers import Real
from typing import Any, get_args

import numpy as np
import polars as pl
from sklearn.metrics import make_scorer

from polars_imb._formulas.metric import METRICS
from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import Selection
from polars_imb._formulas.selection import metric as with_parameters
from polars_imb._inputs.columns import Label
from polars_imb._inputs.query import Query
from polars_imb._inputs.task import Kind, Task
from polars_imb._polars import col
from polars_imb._tables.ranking import ranking
from polars_imb._tables.summary import summary
from polars_imb._tables.sweep import sweep
from polars_imb.arrays.conversion import ArrayLike, to_label_column, to_weight_column

#: The options that are arguments of `summary`. Any other is a parameter of the metric.
_OF_CLASSES = ("positive", "average", "labels", "order")
_OF_FORMULAS = ("alpha", "beta", "correction", "zero_division", "level", "weight_kind")
_VALUE = "value"


def scorer(
    metric: str | pl.Expr,
    *,
    greater_is_better: bool | None = None,
    threshold: float | None = None,
    **options: Any,
) -> Any:
    """Make a metric a scikit-learn scorer, for `scoring=`. It can be pickled, for `n_jobs`.

    A metric of labels judges `predict`, and one of scores `predict_proba`. Without that method,
    a metric of the scores' order judges `decision_function`. A metric for which lower is better
    is negated, as scikit-learn always maximizes. An undefined value is NaN.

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
    selection = _select(metric, Options(**of_formulas), threshold)
    if options:
        raise TypeError(
            f"scorer has no option {next(iter(options))!r}; give the parameters of the metrics in "
            "an expression to imb.metric(...)"
        )
    task = Task.of(selection.kinds, **of_classes)
    selection.refuse_averaged_bounds(task.average)
    if threshold is not None and (task.average or "multiclass" in selection.kinds):
        raise ValueError("threshold flags one class, so it cannot go with a metric of all classes")
    if greater_is_better is None:
        if (named := selection.named(_VALUE)) is None:
            raise ValueError(
                "scorer cannot tell the direction of an expression; pass greater_is_better=False "
                "for a cost, or True for a gain"
            )
        greater_is_better = named.better != "lower"
    method: str | tuple[str, ...] = "predict"
    if threshold is not None or selection.kinds & {"probability", "multiclass"}:
        method = "predict_proba"
    elif "curve" in selection.kinds:
        method = ("predict_proba", "decision_function")
    given = {name: getattr(task, name) for name in of_classes if name != "positive"} | of_formulas
    given |= {} if threshold is None else {"threshold": threshold}
    return make_scorer(
        _score,
        response_method=method,
        greater_is_better=greater_is_better,
        # Under this name, scikit-learn too learns which class's scores and threshold are meant.
        pos_label=task.positive,
        metric=metric,
        **given,
    )


def _select(metric: str | pl.Expr, options: Options, threshold: float | None) -> Selection:
    """The metrics that a scorer reads, if they go together."""
    if threshold is not None and not isinstance(threshold, Real):
        raise TypeError(f"threshold must be a number, not {threshold!r}")
    query, given = Query.of(pl.DataFrame()), {"threshold": pl.Float64()}
    nothing = Selection.of(query, options, get_args(Kind), given=given, amount="amount")
    entry = col(metric) if isinstance(metric, str) else metric
    selection = nothing.with_entry(_VALUE, entry, "metric")
    selection.reads_scores(has_threshold=threshold is not None)
    if threshold is None and _reads_threshold(selection):
        raise ValueError("metric depends on the threshold; pass one as threshold=")
    return selection


def _reads_threshold(selection: Selection) -> bool:
    roots = selection.custom[_VALUE].meta.root_names()
    return "threshold" in roots or any("threshold" in m.reads for m in selection.metrics.values())


def _score(
    y_true: ArrayLike,
    response: ArrayLike,
    *,
    metric: str | pl.Expr,
    pos_label: Label | None = None,
    threshold: float | None = None,
    sample_weight: ArrayLike | None = None,
    amount: ArrayLike | None = None,
    **arguments: Any,
) -> float:
    """The metric of a model's response: its labels, one class's scores, or those of all."""
    selection = _select(metric, Options(), threshold)
    arguments |= {"metrics": selection.custom[_VALUE].alias(_VALUE), "positive": pos_label}
    columns = {"y_true": to_label_column(y_true, "y_true")}
    if sample_weight is not None:
        columns["weight"], arguments["weight"] = to_weight_column(sample_weight), "weight"
    if amount is not None:
        columns["amount"], arguments["amount"] = pl.Series(np.asarray(amount)), "amount"
    rows = pl.DataFrame(columns)
    is_scored = selection.reads_scores(has_threshold=threshold is not None)
    if "multiclass" in selection.kinds or (is_scored and arguments.get("average")):
        result = _of_all_classes(rows, response, arguments, is_order=selection.kinds == {"curve"})
    elif is_scored:
        rows = rows.with_columns(y_score=_of_positive(rows, response, arguments))
        if threshold is not None and _reads_threshold(selection):
            result = sweep(rows, "y_true", "y_score", thresholds=[threshold], **arguments)
        else:
            result = summary(rows, "y_true", "y_score", threshold=threshold, **arguments)
    else:
        rows = rows.with_columns(y_pred=to_label_column(response, "y_pred"))
        result = summary(rows, "y_true", "y_pred", **arguments)
    value = result[_VALUE].item()
    return math.nan if value is None else float(value)


def _of_positive(rows: pl.DataFrame, response: ArrayLike, arguments: dict[str, Any]) -> pl.Series:
    """The positive class's scores. Of two classes, scikit-learn has picked them already."""
    scores = np.asarray(response)
    if scores.ndim == 1:
        return pl.Series(scores)
    by_class = _by_class(rows, scores, arguments)
    if arguments["positive"] not in by_class:
        raise ValueError(
            f"the model has the classes {list(by_class)}; pass one of them as positive, or pass "
            "average"
        )
    return by_class[arguments["positive"]]


def _of_all_classes(
    rows: pl.DataFrame, response: ArrayLike, arguments: dict[str, Any], *, is_order: bool
) -> pl.DataFrame:
    scores = np.asarray(response)
    if scores.ndim == 1:  # of two classes, scikit-learn gives only the second's
        scores = np.column_stack([-scores if is_order else 1 - scores, scores])
    by_class = _by_class(rows, scores, arguments)
    names = {label: column.name for label, column in by_class.items()}
    accepted = inspect.signature(ranking).parameters
    given = {name: value for name, value in arguments.items() if name in accepted}
    return ranking(rows.with_columns(by_class.values()), "y_true", names, **given)


def _by_class(
    rows: pl.DataFrame, scores: ArrayLike, arguments: dict[str, Any]
) -> dict[Any, pl.Series]:
    """Each class's column. scikit-learn gives them unnamed, in the sorted order of the classes."""
    classes = sorted(arguments.get("labels") or rows["y_true"].unique())
    if len(classes) != scores.shape[1]:
        raise ValueError(
            f"the model scores {scores.shape[1]} classes, which cannot be matched to {classes}; "
            "list all of the model's classes in labels="
        )
    columns = zip(classes, scores.T, strict=True)
    return {label: pl.Series(f"score of {label}", column) for label, column in columns}

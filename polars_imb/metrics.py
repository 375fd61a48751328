"""The public expression function of each formula."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

import polars as pl

from polars_imb import formulas
from polars_imb.formulas import METRICS, Metric, Options
from polars_imb.inputs import Column, Label
from polars_imb.labels.expressions import aggregation
from polars_imb.labels.task import Average, Task
from polars_imb.scores import ranking

Function = TypeVar("Function", bound=Callable[..., pl.Expr])

_PARAMETERS = {
    "y_true": "The true labels: a column name or an expression.",
    "y_pred": "The predicted labels.",
    "y_score": "The scores: any numbers, higher for the positive class.",
    "positive": "The class to set against all others. Boolean and 0/1 labels need none.",
    "average": '"macro", "weighted" or "micro": average a per-class metric over classes.',
    "labels": "The classes to average over.",
    "order": "The classes from lowest to highest. Numbers and Enums need none.",
    "alpha": "How much the gap between recall and specificity counts.",
    "metric": "An expression to scale instead of geo, such as `imb.precision(...)`.",
    "squared": "Square the metric before scaling it.",
    "beta": "How many times as much recall counts as precision.",
    "correction": "What stands in for a recall of 0.",
    "weight": "How many rows each row stands for.",
    "zero_division": "0 or 1, to stand in for 0/0. By default it is null.",
    "ignore_nulls": "Leave out rows with a missing value, instead of failing.",
}

_DOCSTRING = """{text}

The expression gives one value, in `select`, `group_by().agg`, `over` and time windows.

Parameters
----------
{parameters}

Examples
--------
>>> df = pl.DataFrame({{"y": [1] * 4 + [0] * 6, "pred": [1, 1, 1, 0, 1, 1, 0, 0, 0, 0]}})
>>> df.select(imb.{name}("y", "pred").round(3)).to_dicts()
[{{'{name}': {example}}}]
"""


def _documented(
    formula: Callable[[Any], pl.Expr], *, example: float
) -> Callable[[Function], Function]:
    """Give a function the name and text of its formula, and its value on the example."""

    def document(function: Function) -> Function:
        parameters = inspect.signature(function).parameters
        function.__name__ = function.__qualname__ = formula.__name__
        function.__doc__ = _DOCSTRING.format(
            name=formula.__name__,
            text=inspect.getdoc(formula),
            parameters="\n".join(f"{name}\n    {_PARAMETERS[name]}" for name in parameters),
            example=example,
        )
        return function

    return document


class LabelMetric(Protocol):
    def __call__(
        self,
        y_true: Column,
        y_pred: Column,
        *,
        positive: Label | None = None,
        average: Average | None = None,
        labels: Iterable[Label] | None = None,
        order: Iterable[Label] | None = None,
        weight: Column | None = None,
        zero_division: float | None = None,
        ignore_nulls: bool = False,
    ) -> pl.Expr: ...


def _export(formula: Callable[[Any], pl.Expr], *, example: float) -> LabelMetric:
    """The expression function of a formula that has no parameter of its own."""

    @_documented(formula, example=example)
    def function(
        y_true: Column,
        y_pred: Column,
        *,
        positive: Label | None = None,
        average: Average | None = None,
        labels: Iterable[Label] | None = None,
        order: Iterable[Label] | None = None,
        weight: Column | None = None,
        zero_division: float | None = None,
        ignore_nulls: bool = False,
    ) -> pl.Expr:
        task = Task.of(
            [METRICS[name].kind], positive=positive, average=average, labels=labels, order=order
        )
        options = Options(zero_division=zero_division)
        value = aggregation(METRICS[name], options, task, y_true, y_pred, weight, ignore_nulls)
        return value.alias(name)

    name = formula.__name__
    return function


tp = _export(formulas.tp, example=3)
fp = _export(formulas.fp, example=2)
fn = _export(formulas.fn, example=1)
tn = _export(formulas.tn, example=4)
positives = _export(formulas.positives, example=4)
negatives = _export(formulas.negatives, example=6)
flagged = _export(formulas.flagged, example=5)
precision = _export(formulas.precision, example=0.6)
recall = _export(formulas.recall, example=0.75)
sensitivity = _export(formulas.sensitivity, example=0.75)
specificity = _export(formulas.specificity, example=0.667)
npv = _export(formulas.npv, example=0.8)
fpr = _export(formulas.fpr, example=0.333)
fnr = _export(formulas.fnr, example=0.25)
f1 = _export(formulas.f1, example=0.667)
jaccard = _export(formulas.jaccard, example=0.5)
youden = _export(formulas.youden, example=0.417)
geo = _export(formulas.geo, example=0.707)
prevalence = _export(formulas.prevalence, example=0.4)
flag_rate = _export(formulas.flag_rate, example=0.5)
lift = _export(formulas.lift, example=1.5)
lr_positive = _export(formulas.lr_positive, example=2.25)
lr_negative = _export(formulas.lr_negative, example=0.375)
accuracy = _export(formulas.accuracy, example=0.7)
error_rate = _export(formulas.error_rate, example=0.3)
baseline_accuracy = _export(formulas.baseline_accuracy, example=0.6)
balanced_accuracy = _export(formulas.balanced_accuracy, example=0.708)
mcc = _export(formulas.mcc, example=0.408)
kappa = _export(formulas.kappa, example=0.4)
macro_mae = _export(formulas.macro_mae, example=0.292)
macro_mse = _export(formulas.macro_mse, example=0.292)
quadratic_kappa = _export(formulas.quadratic_kappa, example=0.4)


@_documented(formulas.fbeta, example=0.667)
def fbeta(
    y_true: Column,
    y_pred: Column,
    *,
    beta: float = 1,
    positive: Label | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: Column | None = None,
    zero_division: float | None = None,
    ignore_nulls: bool = False,
) -> pl.Expr:
    task = Task.of(["class"], positive=positive, average=average, labels=labels)
    options = Options(beta=beta, zero_division=zero_division)
    value = aggregation(METRICS["fbeta"], options, task, y_true, y_pred, weight, ignore_nulls)
    return value.alias("fbeta")


@_documented(formulas.gmean, example=0.707)
def gmean(
    y_true: Column,
    y_pred: Column,
    *,
    correction: float = 0,
    positive: Label | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: Column | None = None,
    zero_division: float | None = None,
    ignore_nulls: bool = False,
) -> pl.Expr:
    task = Task.of(["table"], positive=positive, average=average, labels=labels)
    options = Options(correction=correction, zero_division=zero_division)
    value = aggregation(METRICS["gmean"], options, task, y_true, y_pred, weight, ignore_nulls)
    return value.alias("gmean")


@_documented(formulas.iba, example=0.504)
def iba(
    y_true: Column,
    y_pred: Column,
    *,
    alpha: float = 0.1,
    metric: pl.Expr | None = None,
    squared: bool = True,
    positive: Label | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    weight: Column | None = None,
    zero_division: float | None = None,
    ignore_nulls: bool = False,
) -> pl.Expr:
    if not (metric is None or isinstance(metric, pl.Expr)):
        raise TypeError(f"metric must be an expression, like imb.f1('y', 'pred'); got {metric!r}")
    task = Task.of(["class"], positive=positive, average=average, labels=labels)
    options = Options(alpha=alpha, squared=squared, zero_division=zero_division)
    own = METRICS["iba"] if metric is None else Metric("class", formulas.dominance)
    value = aggregation(own, options, task, y_true, y_pred, weight, ignore_nulls)
    if metric is not None:
        value = formulas.index_balanced(
            metric.cast(pl.Float64), value, alpha=alpha, squared=squared
        )
    return value.alias("iba")


@_documented(formulas.roc_auc, example=0.708)
def roc_auc(
    y_true: Column,
    y_score: Column,
    *,
    positive: Label | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
) -> pl.Expr:
    return ranking.aggregation("roc_auc", y_true, y_score, positive, weight, ignore_nulls)


@_documented(formulas.average_precision, example=0.55)
def average_precision(
    y_true: Column,
    y_score: Column,
    *,
    positive: Label | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
) -> pl.Expr:
    return ranking.aggregation("average_precision", y_true, y_score, positive, weight, ignore_nulls)

"""The expression of each metric of predicted labels."""

from typing import Unpack

import polars as pl

from polars_imb._call.columns import Column
from polars_imb._evaluation.expressions import LabelOptions, of_labels
from polars_imb._formulas import one_class
from polars_imb._formulas.metric import METRICS, Metric
from polars_imb._formulas.parameters import ALPHA
from polars_imb.metrics._docstrings import documented


@documented(example=3)
def tp(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """True positives: rows of the class that were flagged."""
    return of_labels(METRICS["tp"], y_true, y_pred, **options)


@documented(example=2)
def fp(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """False positives: rows of other classes that were flagged."""
    return of_labels(METRICS["fp"], y_true, y_pred, **options)


@documented(example=1)
def fn(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """False negatives: rows of the class that were missed."""
    return of_labels(METRICS["fn"], y_true, y_pred, **options)


@documented(example=4)
def tn(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """True negatives: rows of other classes that were not flagged."""
    return of_labels(METRICS["tn"], y_true, y_pred, **options)


@documented(example=4)
def positives(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Rows of the class: tp + fn."""
    return of_labels(METRICS["positives"], y_true, y_pred, **options)


@documented(example=6)
def negatives(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Rows of other classes: fp + tn."""
    return of_labels(METRICS["negatives"], y_true, y_pred, **options)


@documented(example=5)
def flagged(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Rows predicted to be of the class: tp + fp."""
    return of_labels(METRICS["flagged"], y_true, y_pred, **options)


@documented(example=0.6)
def precision(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Share of flagged rows that are positive: tp / (tp + fp). 0 to 1, higher is better."""
    return of_labels(METRICS["precision"], y_true, y_pred, **options)


@documented(example=0.75)
def recall(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Share of positives that are flagged: tp / (tp + fn). 0 to 1, higher is better."""
    return of_labels(METRICS["recall"], y_true, y_pred, **options)


@documented(example=0.75)
def sensitivity(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Another name for recall: tp / (tp + fn). 0 to 1, higher is better."""
    return of_labels(METRICS["sensitivity"], y_true, y_pred, **options)


@documented(example=0.667)
def specificity(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Share of negatives left unflagged: tn / (tn + fp). 0 to 1, higher is better."""
    return of_labels(METRICS["specificity"], y_true, y_pred, **options)


@documented(example=0.8)
def npv(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Negative predictive value: tn / (tn + fn). 0 to 1, higher is better."""
    return of_labels(METRICS["npv"], y_true, y_pred, **options)


@documented(example=0.333)
def fpr(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """False positive rate: fp / (fp + tn). 0 to 1, lower is better."""
    return of_labels(METRICS["fpr"], y_true, y_pred, **options)


@documented(example=0.25)
def fnr(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """False negative rate: fn / (fn + tp). 0 to 1, lower is better."""
    return of_labels(METRICS["fnr"], y_true, y_pred, **options)


@documented(example=0.667)
def fbeta(
    y_true: Column, y_pred: Column, *, beta: float = 1, **options: Unpack[LabelOptions]
) -> pl.Expr:
    """F-score that weighs recall `beta` times as much as precision.

    (1 + beta^2) tp / ((1 + beta^2) tp + beta^2 fn + fp). 0 to 1, higher is better.
    """
    return of_labels(METRICS["fbeta"], y_true, y_pred, {"beta": beta}, **options)


@documented(example=0.667)
def f1(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Harmonic mean of precision and recall: 2 tp / (2 tp + fp + fn). 0 to 1, higher is better."""
    return of_labels(METRICS["f1"], y_true, y_pred, **options)


@documented(example=0.5)
def jaccard(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Overlap of positives and flagged rows: tp / (tp + fp + fn). 0 to 1, higher is better."""
    return of_labels(METRICS["jaccard"], y_true, y_pred, **options)


@documented(example=0.417)
def youden(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Youden's J: recall + specificity - 1. -1 to 1, higher is better."""
    return of_labels(METRICS["youden"], y_true, y_pred, **options)


@documented(example=0.707)
def geo(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Root of one class's recall x specificity. 0 to 1, higher is better."""
    return of_labels(METRICS["geo"], y_true, y_pred, **options)


@documented(example=0.504)
def iba(
    y_true: Column,
    y_pred: Column,
    *,
    alpha: float = 0.1,
    metric: pl.Expr | None = None,
    squared: bool = True,
    **options: Unpack[LabelOptions],
) -> pl.Expr:
    """Index of balanced accuracy: (1 + alpha (recall - specificity)) x geo^2.

    It favours the model that finds more positives. 0 to 1 for `alpha` up to 0.5, higher is better.
    """
    parameters = {"alpha": alpha, "squared": squared}
    if metric is None:
        return of_labels(METRICS["iba"], y_true, y_pred, parameters, **options)
    if not isinstance(metric, pl.Expr):
        raise TypeError(f"metric must be an expression, like imb.f1('y', 'pred'); got {metric!r}")
    ALPHA.rule("alpha", alpha)
    gap = of_labels(Metric("iba", "class", one_class.dominance), y_true, y_pred, **options)
    value = one_class.index_balanced(metric.cast(pl.Float64), gap, alpha=alpha, squared=squared)
    return value.alias("iba")


@documented(example=0.4)
def prevalence(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Share of rows that are positive: (tp + fn) / all. 0 to 1."""
    return of_labels(METRICS["prevalence"], y_true, y_pred, **options)


@documented(example=0.5)
def flag_rate(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Share of rows that are flagged: (tp + fp) / all. 0 to 1."""
    return of_labels(METRICS["flag_rate"], y_true, y_pred, **options)


@documented(example=1.5)
def lift(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Gain over flagging at random: precision / prevalence. 0 or more, higher is better."""
    return of_labels(METRICS["lift"], y_true, y_pred, **options)


@documented(example=2.25)
def lr_positive(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Positive likelihood ratio: recall / fpr. 0 or more, higher is better."""
    return of_labels(METRICS["lr_positive"], y_true, y_pred, **options)


@documented(example=0.375)
def lr_negative(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Negative likelihood ratio: fnr / specificity. 0 or more, lower is better."""
    return of_labels(METRICS["lr_negative"], y_true, y_pred, **options)


@documented(example=0.7)
def accuracy(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Share of rows predicted correctly. 0 to 1, higher is better."""
    return of_labels(METRICS["accuracy"], y_true, y_pred, **options)


@documented(example=0.3)
def error_rate(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Share of rows predicted wrongly. 0 to 1, lower is better."""
    return of_labels(METRICS["error_rate"], y_true, y_pred, **options)


@documented(example=0.6)
def baseline_accuracy(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Accuracy of always predicting the largest class. 0 to 1."""
    return of_labels(METRICS["baseline_accuracy"], y_true, y_pred, **options)


@documented(example=0.708)
def balanced_accuracy(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Mean recall of the classes that occur. 0 to 1, higher is better."""
    return of_labels(METRICS["balanced_accuracy"], y_true, y_pred, **options)


@documented(example=0.707)
def gmean(
    y_true: Column, y_pred: Column, *, correction: float = 0, **options: Unpack[LabelOptions]
) -> pl.Expr:
    """Geometric mean of the recalls of the classes that occur. 0 to 1, higher is better."""
    return of_labels(METRICS["gmean"], y_true, y_pred, {"correction": correction}, **options)


@documented(example=0.408)
def mcc(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Matthews correlation of truth and prediction. -1 to 1, higher is better."""
    return of_labels(METRICS["mcc"], y_true, y_pred, **options)


@documented(example=0.4)
def kappa(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Cohen's kappa: accuracy beyond chance agreement. -1 to 1, higher is better."""
    return of_labels(METRICS["kappa"], y_true, y_pred, **options)


@documented(example=0.292)
def macro_mae(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Mean over true classes of the mean absolute error in rank. 0 or more, lower is better."""
    return of_labels(METRICS["macro_mae"], y_true, y_pred, **options)


@documented(example=0.292)
def macro_mse(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Mean over true classes of the mean squared error in rank. 0 or more, lower is better."""
    return of_labels(METRICS["macro_mse"], y_true, y_pred, **options)


@documented(example=0.4)
def quadratic_kappa(y_true: Column, y_pred: Column, **options: Unpack[LabelOptions]) -> pl.Expr:
    """Cohen's kappa with errors weighed by their squared distance. -1 to 1, higher is better."""
    return of_labels(METRICS["quadratic_kappa"], y_true, y_pred, **options)

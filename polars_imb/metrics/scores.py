"""The expression of each metric of scores."""

from typing import Unpack

import polars as pl

from polars_imb._call.columns import Column
from polars_imb._evaluation.expressions import ScoreOptions, of_scores
from polars_imb._formulas.metric import METRICS
from polars_imb._formulas.parameters import Bins
from polars_imb.metrics._docstrings import documented


@documented(example=0.833)
def roc_auc(y_true: Column, y_score: Column, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """Chance that a positive scores above a negative; a tie is half. 0 to 1, higher is better."""
    return of_scores(METRICS["roc_auc"], y_true, y_score, **options)


@documented(example=0.83)
def average_precision(y_true: Column, y_score: Column, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """Mean precision at the positives' scores, not interpolated. 0 to 1, higher is better."""
    return of_scores(METRICS["average_precision"], y_true, y_score, **options)


@documented(example=0.667)
def gini(y_true: Column, y_score: Column, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """The Gini coefficient of credit scoring: 2 roc_auc - 1. -1 to 1, higher is better."""
    return of_scores(METRICS["gini"], y_true, y_score, **options)


@documented(example=0.583)
def ks(y_true: Column, y_score: Column, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """Kolmogorov-Smirnov: the largest gap, either way, between recall and fpr. 0 to 1."""
    return of_scores(METRICS["ks"], y_true, y_score, **options)


@documented(example=0.762, max_fpr=0.25)
def partial_auc(
    y_true: Column,
    y_score: Column,
    *,
    max_fpr: float,
    standardized: bool = True,
    **options: Unpack[ScoreOptions],
) -> pl.Expr:
    """The area under the ROC curve up to a false positive rate, interpolated there.

    Standardized, guessing has 0.5 and a perfect model 1. Higher is better.
    """
    return of_scores(
        METRICS["partial_auc"],
        y_true,
        y_score,
        {"max_fpr": max_fpr, "standardized": standardized},
        **options,
    )


@documented(example=0.75, fpr=0.2)
def recall_at_fpr(
    y_true: Column, y_score: Column, *, fpr: float, **options: Unpack[ScoreOptions]
) -> pl.Expr:
    """The best recall of any threshold whose fpr is at most this. 0 to 1, higher is better."""
    return of_scores(METRICS["recall_at_fpr"], y_true, y_score, {"fpr": fpr}, **options)


@documented(example=0.75, precision=0.7)
def recall_at_precision(
    y_true: Column, y_score: Column, *, precision: float, **options: Unpack[ScoreOptions]
) -> pl.Expr:
    """The best recall of any threshold with at least this precision, or 0. Higher is better."""
    return of_scores(
        METRICS["recall_at_precision"], y_true, y_score, {"precision": precision}, **options
    )


@documented(example=0.75, recall=0.7)
def precision_at_recall(
    y_true: Column, y_score: Column, *, recall: float, **options: Unpack[ScoreOptions]
) -> pl.Expr:
    """The best precision of any threshold with at least this recall. 0 to 1, higher is better."""
    return of_scores(METRICS["precision_at_recall"], y_true, y_score, {"recall": recall}, **options)


@documented(example=0.667, k=3)
def precision_at_k(
    y_true: Column, y_score: Column, *, k: float, **options: Unpack[ScoreOptions]
) -> pl.Expr:
    """Share of the top k rows that are positive; a tie enters in proportion. Higher is better."""
    return of_scores(METRICS["precision_at_k"], y_true, y_score, {"k": k}, **options)


@documented(example=0.5, k=3)
def recall_at_k(
    y_true: Column, y_score: Column, *, k: float, **options: Unpack[ScoreOptions]
) -> pl.Expr:
    """Share of positives in the top k rows; a tie enters in proportion. Higher is better."""
    return of_scores(METRICS["recall_at_k"], y_true, y_score, {"k": k}, **options)


@documented(example=0.166)
def brier(y_true: Column, y_score: Column, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """Mean squared error of the probabilities. 0 to 1, lower is better."""
    return of_scores(METRICS["brier"], y_true, y_score, **options)


@documented(example=0.489)
def log_loss(y_true: Column, y_score: Column, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """Mean of -ln(the probability of what happened), clipped at 2.2e-16. Lower is better."""
    return of_scores(METRICS["log_loss"], y_true, y_score, **options)


@documented(example=0.308)
def brier_skill(y_true: Column, y_score: Column, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """1 - brier / the brier of always saying the prevalence. At most 1, higher is better."""
    return of_scores(METRICS["brier_skill"], y_true, y_score, **options)


@documented(example=0.274)
def log_loss_skill(y_true: Column, y_score: Column, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """1 - log_loss / that of always saying the prevalence. At most 1, higher is better."""
    return of_scores(METRICS["log_loss_skill"], y_true, y_score, **options)


@documented(example=0.46)
def mean_score(y_true: Column, y_score: Column, **options: Unpack[ScoreOptions]) -> pl.Expr:
    """The mean probability, which should be close to the prevalence. 0 to 1."""
    return of_scores(METRICS["mean_score"], y_true, y_score, **options)


@documented(example=0.87)
def observed_to_expected(
    y_true: Column, y_score: Column, **options: Unpack[ScoreOptions]
) -> pl.Expr:
    """Positives over the sum of the probabilities. 1 is right, and less means too high."""
    return of_scores(METRICS["observed_to_expected"], y_true, y_score, **options)


@documented(example=0.06, bins=2)
def ece(
    y_true: Column, y_score: Column, *, bins: Bins = None, **options: Unpack[ScoreOptions]
) -> pl.Expr:
    """Expected calibration error: the mean gap between predicted and observed in `calibration`.

    Each bin is weighted by its count. 0 to 1, lower is better.
    """
    return of_scores(METRICS["ece"], y_true, y_score, {"bins": bins}, **options)

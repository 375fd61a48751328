"""Expressions that turn scores into other scores, row by row."""

from collections.abc import Iterable
from numbers import Real

import polars as pl

from polars_imb._call.columns import Column, Input, expressions, with_inputs
from polars_imb._call.faults import Fault, guarded
from polars_imb._call.model import PROBABILITY, as_threshold, to_score
from polars_imb._counts.bins import Grid, to_thresholds


def snap(y_score: Column, thresholds: Iterable[float]) -> pl.Expr:
    """Round each score down to the highest threshold that it reaches, else to `-inf`.

    Counts grouped by it add up, and sweep exactly at those thresholds. Null, NaN and `+inf`
    stay as they are, so that the sweep's checks still see them.

    Parameters
    ----------
    y_score
        The scores: a column name or an expression.
    thresholds
        The thresholds, in any order.

    Examples
    --------
    >>> df = pl.DataFrame({"score": [0.05, 0.1, 0.49, 0.93]})
    >>> df.select(imb.snap("score", [0.1, 0.5, 0.9]))["score"].to_list()
    [-inf, 0.1, 0.1, 0.9]
    """
    grid = Grid(to_thresholds(thresholds))

    def build(inputs: dict[str, Input]) -> pl.Expr:
        score = to_score(inputs["y_score"])
        return as_threshold(grid.threshold(grid.index(score)), score)

    return with_inputs(expressions(y_score=y_score), build)


def adjust_prior(y_score: Column, *, trained: float | Column, actual: float | Column) -> pl.Expr:
    """Move probabilities from the prevalence that a model was trained at to the actual one.

    This undoes down-sampling or over-sampling, by scaling the odds. It keeps the order of the
    scores, and null or NaN stay as they are.

    Parameters
    ----------
    y_score
        The probabilities: a column name or an expression.
    trained, actual
        The share of positives in the training rows, and where the model is used. Each is a
        number or a column, above 0 and below 1.

    Examples
    --------
    >>> df = pl.DataFrame({"p": [0.0, 0.5, 0.9, 1.0]})
    >>> df.select(imb.adjust_prior("p", trained=0.5, actual=0.01).round(3))["p"].to_list()
    [0.0, 0.01, 0.083, 1.0]
    """
    priors: dict[str, Column] = {}
    for argument, prior in {"trained": trained, "actual": actual}.items():
        if isinstance(prior, str | pl.Expr):
            priors[argument] = prior
        elif isinstance(prior, Real) and 0 < prior < 1:
            priors[argument] = pl.lit(float(prior))
        else:
            raise ValueError(f"{argument} must be above 0 and below 1, or a column; got {prior!r}")

    def build(inputs: dict[str, Input]) -> pl.Expr:
        score = to_score(inputs.pop("y_score")).cast(pl.Float64())
        p = score.values
        faults = [Fault(~p.is_between(0, 1) & p.is_not_nan(), f"{score} {PROBABILITY.complaint}")]
        odds = {}
        for argument, source in inputs.items():
            share = source.numeric(pl.Float64(), what="prevalences").cast(pl.Float64()).values
            is_outside = ~share.is_between(0, 1, closed="none") & share.is_not_nan()
            faults.append(
                Fault(is_outside, f"{source} has values that are not above 0 and below 1")
            )
            odds[argument] = share / (1 - share)
        scaled = p * (odds["actual"] / odds["trained"])
        return guarded(scaled / (scaled + (1 - p)), faults)

    return with_inputs(expressions(y_score=y_score, **priors), build)

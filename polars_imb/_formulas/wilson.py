"""Wilson's score interval, which every proportion has as two more metrics."""

from statistics import NormalDist
from typing import Literal, TypeAlias

import polars as pl

from polars_imb._formulas.metric import Proportion
from polars_imb._formulas.tables import Counts, Table

Side: TypeAlias = Literal["lower", "upper"]


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval of this level reaches."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def wilson(share: pl.Expr, trials: pl.Expr, level: float) -> dict[Side, pl.Expr]:
    """The bounds of a share of so many trials, which are null without trials."""
    pull = pl.when(trials > 0).then(normal_quantile(level) ** 2 / trials)
    centre = (share + pull / 2) / (1 + pull)
    margin = (pull * (share * (1 - share) + pull / 4)).sqrt() / (1 + pull)
    # The clips only remove rounding, so that a share of 0 or 1 is its own bound.
    return {"lower": (centre - margin).clip(0, share), "upper": (centre + margin).clip(share, 1)}


def proportion_bound(
    counts: Counts | Table, proportion: Proportion, side: Side, level: float
) -> pl.Expr:
    """One bound of a proportion. Sampling weights also need each quadrant's squared weights."""

    def total(quadrants: tuple[str, ...], suffix: str = "") -> pl.Expr:
        names = [quadrant + suffix for quadrant in quadrants]
        if isinstance(counts, Table):
            return counts.sum(lambda one_class: one_class.total(*names))
        return counts.total(*names)

    judged = proportion.hits + proportion.misses
    size = total(judged)
    trials = size
    if counts.options.weight_kind == "sampling":
        trials = pl.when(size > 0).then(size / total(judged, "_squares") * size)
    return wilson(total(proportion.hits) / size, trials, level)[side]

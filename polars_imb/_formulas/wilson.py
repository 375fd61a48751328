"""Wilson's score interval, which every proportion has as two more metrics."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from polars_imb._formulas.metric import Proportion
from polars_imb._formulas.tables import Counts, Table

Side: TypeAlias = Literal["lower", "upper"]

#: Each quadrant's neighbours: that of the same truth, that of the same prediction, and the last.
_NEIGHBOURS = {
    "tp": ("fn", "fp", "tn"),
    "fp": ("tn", "tp", "fn"),
    "fn": ("tp", "tn", "fp"),
    "tn": ("fp", "fn", "tp"),
}


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval of this level reaches."""
    return -NormalDist().inv_cdf((1 - level) / 2)


class Trials(NamedTuple):
    """The weight of a proportion's hits and misses, and the unit of each: what one row weighs."""

    hits: pl.Expr
    misses: pl.Expr
    hit_unit: pl.Expr
    miss_unit: pl.Expr

    @property
    def total(self) -> pl.Expr:
        return self.hits + self.misses

    @property
    def share(self) -> pl.Expr:
        return self.hits / self.total

    @property
    def unit(self) -> pl.Expr:
        """The unit of all rows together. The total over it is Kish's effective size."""
        return self.share * self.hit_unit + self.misses / self.total * self.miss_unit


def wilson(share: pl.Expr, size: pl.Expr, side: Side, z: pl.Expr | float) -> pl.Expr:
    """One bound of a share of so many rows, which is null without rows."""
    pull = pl.when(size > 0).then(z**2 / size)
    margin = (pull * (share * (1 - share) + pull / 4)).sqrt()
    # The clips only remove rounding, so that a share of 0 or 1 is its own bound.
    if side == "lower":
        return ((share + pull / 2 - margin) / (1 + pull)).clip(0, share)
    return ((share + pull / 2 + margin) / (1 + pull)).clip(share, 1)


def weighted_wilson(trials: Trials, side: Side, z: pl.Expr | float) -> pl.Expr:
    """The wider of two bounds, which are both Wilson's if all rows weigh the same.

    Kish's size suits weights that have nothing to do with hitting. If misses weigh more than
    hits, or less, it is the share of the sampled rows that is binomial. That share is bounded,
    and then weighed.
    """
    # The fields of a struct are computed once, however often the next step mentions them.
    t, sampled = Trials(*map(pl.field, Trials._fields)), pl.field("sampled")
    hits, misses = t.hits / t.hit_unit, t.misses / t.miss_unit
    both = pl.struct(**trials._asdict()).struct.with_fields(
        pooled=wilson(t.share, t.total / t.unit, side, z),
        sampled=wilson(hits / (hits + misses), hits + misses, side, z),
    )
    weighed = sampled / (sampled + (1 - sampled) * (t.miss_unit / t.hit_unit))
    wider = (pl.min_horizontal if side == "lower" else pl.max_horizontal)(
        pl.field("pooled"), weighed
    )
    return both.struct.with_fields(bound=pl.when(t.total > 0).then(wider)).struct.field("bound")


def _unseen_unit(counts: Counts, quadrant: str) -> pl.Expr:
    """What a row of an empty quadrant would weigh; 0 for a quadrant that has rows.

    Rows are sampled by their truth or by their prediction, and the other three quadrants tell
    which. If one of them is empty too, the heavier guess is the safe one.
    """
    by_truth, by_prediction, opposite = (
        pl.when(counts.get(name) > 0).then(counts.get(f"{name}_squares") / counts.get(name))
        for name in _NEIGHBOURS[quadrant]
    )
    heavier = pl.max_horizontal(by_truth, by_prediction)
    guess = pl.min_horizontal(by_truth / opposite * by_prediction, heavier).fill_null(opposite)
    return pl.when(counts.get(quadrant) > 0).then(0.0).otherwise(guess)


def trials_of(counts: Counts | Table, proportion: Proportion) -> Trials:
    """Sampling weights also need each quadrant's sum of squared weights."""

    def total(quadrants: tuple[str, ...], term: Callable[[Counts, str], pl.Expr]) -> pl.Expr:
        def of_class(one: Counts) -> pl.Expr:
            first, *others = (term(one, quadrant) for quadrant in quadrants)
            return sum(others, first)

        return counts.sum(of_class) if isinstance(counts, Table) else of_class(counts)

    def unit(quadrants: tuple[str, ...]) -> pl.Expr:
        if counts.options.weight_kind != "sampling":
            return pl.lit(1.0)
        squares = total(quadrants, lambda c, q: c.get(f"{q}_squares") + _unseen_unit(c, q) ** 2)
        return squares / total(quadrants, lambda c, q: c.get(q) + _unseen_unit(c, q))

    hits, misses = (total(quadrants, lambda c, q: c.get(q)) for quadrants in proportion)
    return Trials(hits, misses, *map(unit, proportion))


def proportion_bound(
    counts: Counts | Table, proportion: Proportion, side: Side, level: float
) -> pl.Expr:
    trials, z = trials_of(counts, proportion), normal_quantile(level)
    if counts.options.weight_kind == "sampling":
        return weighted_wilson(trials, side, z)
    return wilson(trials.share, trials.total, side, z)

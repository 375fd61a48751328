"""The bounds of a proportion: Wilson's, on the number of rows that its weights are worth."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_imb._formulas.metric import Proportion
from polars_imb._formulas.sums import SQUARES, Quadrant
from polars_imb._formulas.unseen import unseen_weight
from polars_imb._formulas.views import Classes, Quadrants
from polars_imb._polars import struct

type Side = Literal["lower", "upper"]
SIDES: tuple[Side, Side] = ("lower", "upper")


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval of this level reaches."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def wilson(hits: pl.Expr, misses: pl.Expr, side: Side, z: pl.Expr | float) -> pl.Expr:
    """One end of Wilson's score interval, which is null without rows."""
    size = hits + misses
    share, prior = hits / size, pl.when(size > 0).then(z**2 / size)
    margin = (prior * (share * (1 - share) + prior / 4)).sqrt()
    # The clips only remove rounding, so that a share of 0 or 1 is its own bound.
    if side == "lower":
        return ((share + prior / 2 - margin) / (1 + prior)).clip(0, share)
    return ((share + prior / 2 + margin) / (1 + prior)).clip(share, 1)


def clopper_pearson(hits: pl.Expr, misses: pl.Expr, side: Side, z: pl.Expr | float) -> pl.Expr:
    """One end of the exact binomial interval, by Camp and Paulson's cube-root formula."""
    if side == "upper":
        return 1 - clopper_pearson(misses, hits, "lower", z)
    a, b = 1 / (9 * hits), 1 / (9 * (misses + 1))
    reach = z * (a * (1 - b) ** 2 + b * (1 - a) ** 2 - z**2 * a * b).clip(0).sqrt()
    root = ((1 - a) ** 2 - z**2 * a) / ((1 - a) * (1 - b) + reach)
    odds = pl.when(a < 1).then(root.clip(0) ** 3 * b / a).otherwise(0.0)
    return pl.when(hits + misses > 0).then(odds / (1 + odds))


def after_search(
    hits: pl.Expr, misses: pl.Expr, side: Side, z: pl.Expr | float, *, level: float, tries: int
) -> pl.Expr:
    """A bound that still holds if it was tried at every threshold: an exact one, on a smaller tail.

    Going down the scores, a bound that has failed gets a new chance only after a row that counts
    against it. The k-th chance spends 6 / (pi k)^2 of the risk, as those shares add up to 1. Later
    chances are much alike, so none gets less than one in `tries` of the usual tail.
    """
    risk, chances = 1 - level, range(1, tries + 1)
    tails = (max(risk * 6 / (math.pi * k) ** 2, risk / 2 / tries) for k in chances)
    chance = (1 + (misses if side == "lower" else hits).round()).clip(1, tries)
    reach = [normal_quantile(1 - 2 * tail) for tail in tails]
    stricter = chance.cast(pl.Int64, strict=False).replace_strict(chances, reach, default=None)
    outer = pl.min_horizontal if side == "lower" else pl.max_horizontal
    return outer(clopper_pearson(hits, misses, side, stricter), wilson(hits, misses, side, z))


class Trials(NamedTuple):
    """A proportion's hits and misses."""

    hits: pl.Expr
    misses: pl.Expr
    #: Under sampling weights: for each of the two, its sum of squared weights, and the weight of
    #: a row that the sample may have missed. Otherwise it is empty.
    weights: dict[str, pl.Expr]

    @classmethod
    def of(cls, view: Quadrants | Classes, proportion: Proportion) -> Trials:
        def total(of_class: Callable[[Quadrants], pl.Expr]) -> pl.Expr:
            return view.sum(of_class) if isinstance(view, Classes) else of_class(view)

        def weights(name: str, quadrants: tuple[Quadrant, ...]) -> dict[str, pl.Expr]:
            def heaviest(c: Quadrants) -> pl.Expr:
                return pl.max_horizontal(unseen_weight(c, quadrant) for quadrant in quadrants)

            unseen = view.max(heaviest) if isinstance(view, Classes) else heaviest(view)
            squares = total(lambda c: c.sum(SQUARES, *quadrants))
            return {f"{name}_squares": squares, f"{name}_unseen": unseen}

        hits, misses = proportion
        counts = total(lambda c: c.count(*hits)), total(lambda c: c.count(*misses))
        if (view.each if isinstance(view, Classes) else view).conventions.weight_kind != "sampling":
            return cls(*counts, {})
        return cls(*counts, weights("hits", hits) | weights("misses", misses))

    def bound(
        self, side: Side, z: pl.Expr | float, binomial: Callable[..., pl.Expr] = wilson
    ) -> pl.Expr:
        """One bound of the proportion.

        Under sampling weights, only the share among the sampled rows is binomial. So hits and
        misses are each counted in rows, by Kish's formula. That share is bounded, and then weighed
        again. At the bound, one of the two is larger than it was seen to be; the rows that it
        lacks are taken to be as heavy as they could be.
        """
        if not self.weights:
            return binomial(self.hits, self.misses, side, z)
        # The fields of a struct are computed once, however often the next step mentions them.
        reach = z if isinstance(z, pl.Expr) else pl.lit(z)
        fields = struct({"hits": self.hits, "misses": self.misses, "z": reach, **self.weights})
        hits, misses, z = map(pl.field, ("hits", "misses", "z"))
        grows, shrinks = ("misses", "hits") if side == "lower" else ("hits", "misses")
        fields = fields.struct.with_fields(
            _row_weight(shrinks).alias(f"{shrinks}_weight"),
            _row_weight_at_bound(grows, z).alias(f"{grows}_weight"),
        )
        of_hit, of_miss, share = map(pl.field, ("hits_weight", "misses_weight", "share"))
        fields = fields.struct.with_fields(share=binomial(hits / of_hit, misses / of_miss, side, z))
        weighed = share / (share + (1 - share) * (of_miss / of_hit))
        bound = pl.when(hits + misses > 0).then(weighed)
        return fields.struct.with_fields(bound=bound).struct.field("bound")


def poisson_margin(squares: Any, unseen: Any, z: Any) -> Any:
    """How much more a sum of weights could be, if the rows that it lacks weigh `unseen` each.

    This is the score bound of a Poisson sum. It takes expressions or NumPy arrays.
    """
    return z**2 * unseen / 2 + z * ((z * unseen / 2) ** 2 + squares) ** 0.5


def _row_weight(name: str) -> pl.Expr:
    total, squares, unseen = (pl.field(name + end) for end in ("", "_squares", "_unseen"))
    return pl.when(total > 0, squares > 0).then(squares / total).otherwise(unseen)


def _row_weight_at_bound(name: str, z: pl.Expr) -> pl.Expr:
    total, squares = pl.field(name), pl.field(f"{name}_squares").clip(0)
    unseen = pl.max_horizontal(pl.field(f"{name}_unseen"), _row_weight(name))
    lacking = poisson_margin(squares, unseen, z)
    return (squares + lacking * unseen) / (total + lacking)  # type: ignore[no-any-return]

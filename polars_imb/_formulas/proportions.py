"""A proportion is declared by its hits and misses, from which its value and bounds follow."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import polars as pl

from polars_imb._formulas.binomial import SIDES, Side, Trials, after_search, normal_quantile, wilson
from polars_imb._formulas.metric import METRICS, Metric, Proportion
from polars_imb._formulas.parameters import LEVEL
from polars_imb._formulas.sums import Quadrant
from polars_imb._formulas.views import Classes, Quadrants


def proportion(
    name: str,
    hits: list[Quadrant],
    misses: list[Quadrant],
    *,
    kind: Literal["class", "table"] = "class",
    missed: Quadrant | None = None,
    **facts: Any,
) -> Callable[[Quadrants | Classes], pl.Expr]:
    """Register hits / (hits + misses), and `{name}_lower` and `{name}_upper`.

    `missed` is as in `Quadrants.ratio`.
    """

    def formula(view: Quadrants | Classes) -> pl.Expr:
        if isinstance(view, Classes):
            whole = view.sum(lambda c: c.count(*hits, *misses))
            return view.each.ratio(view.sum(lambda c: c.count(*hits)), whole)
        if name in view.known:
            return view.get(name)
        unmet = None if missed is None else view.count(missed)
        return view.ratio(view.count(*hits), view.count(*hits, *misses), missed=unmet)

    parts = Proportion(tuple(hits), tuple(misses))
    METRICS[name] = metric = Metric(name, kind, formula, range=(0, 1), proportion=parts, **facts)
    for side in SIDES:
        METRICS[f"{name}_{side}"] = _bound(metric, parts, side)
    return formula


def _bound(metric: Metric, parts: Proportion, side: Side) -> Metric:
    def formula(view: Quadrants | Classes, *, level: Annotated[float, LEVEL] = 0.95) -> pl.Expr:
        tries = (view.each if isinstance(view, Classes) else view).conventions.tries
        binomial = partial(after_search, level=level, tries=tries) if tries > 1 else wilson
        return Trials.of(view, parts).bound(side, normal_quantile(level), binomial)

    name = f"{metric.name}_{side}"
    return replace(
        metric, name=name, formula=formula, proportion=None, bound_of=parts, also_called=()
    )

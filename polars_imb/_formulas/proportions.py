"""A proportion is declared by its hits and misses, from which its value and bounds follow."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, get_args

import polars as pl

from polars_imb._formulas.metric import METRICS, Metric, Proportion
from polars_imb._formulas.tables import Counts, Table
from polars_imb._formulas.wilson import Side, proportion_bound


def proportion(
    name: str,
    hits: str,
    misses: str,
    *,
    kind: Literal["class", "table"] = "class",
    owed: str | None = None,
    **facts: Any,
) -> Callable[[Counts | Table], pl.Expr]:
    """Register hits / (hits + misses), and `{name}_lower` and `{name}_upper`.

    `hits` and `misses` are sums of quadrants, such as "tp + fn". `owed` is as in `Counts.ratio`.
    """
    parts = Proportion(tuple(hits.split(" + ")), tuple(misses.split(" + ")))

    def formula(counts: Counts | Table) -> pl.Expr:
        part, whole = parts.hits, parts.hits + parts.misses
        if isinstance(counts, Table):
            sums = counts.sum(lambda c: c.total(*part)), counts.sum(lambda c: c.total(*whole))
            return counts.counts.ratio(*sums)
        unmet = None if owed is None else counts.get(owed)
        return counts.ratio(counts.total(*part), counts.total(*whole), owed=unmet)

    METRICS[name] = metric = Metric(name, kind, formula, proportion=parts, **facts)
    for side in get_args(Side):
        METRICS[f"{name}_{side}"] = _bound(metric, parts, side)
    return formula


def _bound(metric: Metric, parts: Proportion, side: Side) -> Metric:
    def formula(counts: Counts | Table, *, level: float = 0.95) -> pl.Expr:
        return proportion_bound(counts, parts, side, level)

    name = f"{metric.name}_{side}"
    return replace(
        metric, name=name, formula=formula, proportion=None, is_bound=True, also_called=()
    )

"""The arguments that `intervals`, `compare` and `gaps` share."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_imb._call.columns import is_number
from polars_imb._call.selection import Selection
from polars_imb._formulas import curves
from polars_imb._formulas.binomial import normal_quantile
from polars_imb._formulas.metric import LABEL_KINDS, METRICS, SCORE_KINDS, Metric

type MethodName = Literal["delong"]
KINDS = LABEL_KINDS + SCORE_KINDS


class Method(NamedTuple):
    """How sure the bounds must be, and how they are computed."""

    level: float
    seed: int
    draws: int
    is_delong: bool

    @classmethod
    def of(cls, arguments: Mapping[str, Any], selection: Selection) -> Method:
        level, seed, draws, method = (arguments[n] for n in ("level", "seed", "draws", "method"))
        if not (isinstance(seed, Integral) and int(seed) >= 0):
            raise ValueError(f"seed must be a whole number, 0 or more; got {seed!r}")
        enough = math.ceil(round(100 / (1 - level), 6))  # 50 beyond each bound
        if not (draws is None or (isinstance(draws, Integral) and int(draws) >= enough)):
            raise ValueError(f"draws must be {enough} or more at this level; got {draws!r}")
        if arguments["average"] not in ("macro", "weighted"):
            selection.require_rowwise()
        if method is not None:
            _check_delong(method, selection, arguments["cluster"] is not None)
        return cls(level, int(seed), int(draws or max(enough, 2000)), method is not None)

    @property
    def z(self) -> float:
        return normal_quantile(self.level)


def _has_bounds(metric: Metric) -> bool:
    return bool(metric.slopes) if metric.kind == "curve" else not metric.bins


def with_bounds(selection: Selection) -> Selection:
    """The same selection, if all its entries can be given bounds."""
    selection.require_weight_kind()
    if not selection.entries:
        raise ValueError("metrics is empty; name at least one")
    if selection.custom:
        schema = {**dict.fromkeys(selection.metrics, pl.Float64()), **selection.key_schema}
        entries = pl.LazyFrame(schema=schema).select(selection.custom.values())
        for name, dtype in entries.collect_schema().items():
            if not is_number(dtype):
                raise TypeError(f"metric {name!r} is {dtype}, but only a number has bounds")
    for name, metric in selection.metrics.items():
        if metric.bound_of:
            raise ValueError(f"metrics has {name!r}, which is itself a bound; ask for its metric")
        if not _has_bounds(metric):
            known = (n for n, m in METRICS.items() if m.kind in SCORE_KINDS and _has_bounds(m))
            raise ValueError(
                f"metrics has {name!r}, for which bounds are not implemented; the metrics of "
                f"scores that have bounds are {', '.join(known)}"
            )
    return selection


def _check_delong(method: str, selection: Selection, is_clustered: bool) -> None:
    if method != "delong":
        raise ValueError(f"method must be None or 'delong'; got {method!r}")
    if is_clustered:
        raise ValueError("method='delong' takes the rows as independent; drop method or cluster")
    for name in selection.entries:
        metric = selection.named(name)
        if metric is None or metric.formula is not curves.roc_auc:
            raise ValueError(f"method='delong' is for roc_auc alone, but metrics has {name!r}")

"""The arguments that `intervals`, `compare` and `gaps` share."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, TypeAlias

import polars as pl

from polars_imb._formulas import order
from polars_imb._formulas.metric import METRICS, Metric
from polars_imb._formulas.selection import Selection
from polars_imb._formulas.wilson import normal_quantile
from polars_imb._inputs.columns import Column, is_number
from polars_imb._inputs.task import LABEL_KINDS, SCORE_KINDS, Average
from polars_imb._inputs.weights import check_weight_kind

Method: TypeAlias = Literal["delong"]
KINDS = LABEL_KINDS + SCORE_KINDS


@dataclass(frozen=True, eq=False)
class Study:
    """What to bound, how the rows were sampled, and how sure the bounds must be."""

    selection: Selection
    seed: int
    draws: int
    is_clustered: bool
    is_delong: bool

    @classmethod
    def of(
        cls,
        selection: Selection,
        average: Average | None,
        *,
        cluster: Column | None,
        method: Method | None,
        seed: int,
        draws: int | None,
    ) -> "Study":
        check_weight_kind(selection.weight, selection.options.weight_kind, is_needed=True)
        if not (isinstance(seed, Integral) and seed >= 0):
            raise ValueError(f"seed must be a whole number, 0 or more; got {seed!r}")
        enough = math.ceil(round(100 / (1 - selection.options.level), 6))  # 50 beyond each bound
        if not (draws is None or (isinstance(draws, Integral) and draws >= enough)):
            raise ValueError(f"draws must be {enough} or more at this level; got {draws!r}")
        _check_metrics(selection)
        if average not in ("macro", "weighted"):
            selection.require_rowwise()
        if method is not None:
            _check_method(method, selection, cluster)
        draws = draws or max(enough, 2000)
        return cls(selection, int(seed), draws, cluster is not None, method is not None)

    @property
    def level(self) -> float:
        return self.selection.options.level

    @property
    def z(self) -> float:
        return normal_quantile(self.level)

    @property
    def is_sampled(self) -> bool:
        return self.selection.options.weight_kind == "sampling"


def _has_bounds(metric: Metric) -> bool:
    if metric.kind in LABEL_KINDS:
        return not metric.is_bound
    return bool(metric.slopes or metric.loss)


def _check_metrics(selection: Selection) -> None:
    if not selection.entries:
        raise ValueError("metrics is empty; name at least one")
    read = pl.LazyFrame(
        schema=dict.fromkeys(selection.metrics, pl.Float64()) | {**selection.key_schema}
    )
    for name, dtype in read.select(selection.custom.values()).collect_schema().items():
        if not is_number(dtype):
            raise TypeError(f"metric {name!r} is {dtype}, but only a number has bounds")
    for name, metric in selection.metrics.items():
        if metric.is_bound:
            raise ValueError(f"metrics has {name!r}, which is itself a bound; ask for its metric")
        if not _has_bounds(metric):
            known = (m for m in METRICS.values() if m.kind not in LABEL_KINDS and _has_bounds(m))
            raise ValueError(
                f"metrics has {name!r}, for which no method is known to keep its level; the "
                f"metrics of scores that have bounds are {', '.join(m.name for m in known)}"
            )


def _check_method(method: Method, selection: Selection, cluster: Column | None) -> None:
    if method != "delong":
        raise ValueError(f"method must be None or 'delong'; got {method!r}")
    if cluster is not None:
        raise ValueError("method='delong' takes the rows as independent; drop method or cluster")
    for name in selection.entries:
        metric = selection.named(name)
        if metric is None or metric.formula is not order.roc_auc:
            raise ValueError(f"method='delong' is for roc_auc alone, but metrics has {name!r}")

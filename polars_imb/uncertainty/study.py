"""The arguments that `intervals` and `compare` share."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any, Literal, TypeAlias, get_args

from polars_imb.formulas import Options
from polars_imb.inputs import Column
from polars_imb.labels.summary import DEFAULT_METRICS, LABEL_KINDS
from polars_imb.query import Query
from polars_imb.selection import Metrics, Selection

WeightKind: TypeAlias = Literal["frequency", "sampling"]
MAX_LEVEL = 0.9999


@dataclass(frozen=True)
class Study:
    """How the rows were sampled, and how sure the bounds must be."""

    level: float
    seed: int
    draws: int
    is_sampled: bool

    @classmethod
    def of(
        cls,
        level: float,
        seed: int,
        draws: int | None,
        weight: Column | None,
        weight_kind: WeightKind | None,
    ) -> "Study":
        if not (isinstance(level, Real) and 0 < level <= MAX_LEVEL):
            raise ValueError(
                f"level must be above 0 and at most {MAX_LEVEL}, such as 0.95; got {level!r}"
            )
        if not (isinstance(seed, Integral) and seed >= 0):
            raise ValueError(f"seed must be a whole number, 0 or more; got {seed!r}")
        enough = math.ceil(round(100 / (1 - level), 6))  # 50 draws beyond each bound
        if not (draws is None or (isinstance(draws, Integral) and draws >= enough)):
            raise ValueError(f"draws must be {enough} or more at this level; got {draws!r}")
        if weight is None and weight_kind is not None:
            raise ValueError("weight_kind describes a weight, but none was given; pass weight too")
        if weight is not None and weight_kind not in get_args(WeightKind):
            raise ValueError(
                "weight needs weight_kind='frequency' if it holds counts of rows, or "
                f"weight_kind='sampling' for survey or down-sampling weights; got {weight_kind!r}"
            )
        return cls(level, int(seed), draws or max(enough, 2000), weight_kind == "sampling")

    @property
    def tail(self) -> float:
        return (1 - self.level) / 2

    @property
    def z(self) -> float:
        return -NormalDist().inv_cdf(self.tail)


def select_metrics(query: Query[Any], metrics: Metrics | None, options: Options) -> Selection:
    """Metrics of labels, or else `roc_auc` alone."""
    selection = Selection(options, (*LABEL_KINDS, "score"), query.key_columns).with_metrics(
        DEFAULT_METRICS if metrics is None else metrics, fixed=()
    )
    if not selection.entries:
        raise ValueError("metrics is empty; name at least one")
    if "score" in selection.kinds and (selection.custom or list(selection.entries) != ["roc_auc"]):
        raise ValueError(
            f"metrics has {list(selection.entries)}, but the only sound method for scores is "
            "DeLong's, for metrics=['roc_auc'] alone; for other metrics, apply a threshold"
        )
    return selection

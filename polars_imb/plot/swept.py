"""A sweep, made ready to draw."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_imb._extras import require
from polars_imb._measures.thresholds import FIXED
from polars_imb._polars import col
from polars_imb._tables.sweep import sweep
from polars_imb.plot.layout import (
    MAX_ROWS,
    group_id,
    group_name,
    keys_before,
)
from polars_imb.plot.thinning import thin

if TYPE_CHECKING:
    import altair as alt

POINTS = 1000
MAX_LINES = 100
SIZE = (480, 380)
GREY = "#6b6b6b"


@dataclass(frozen=True)
class Sweep:
    """A sweep under column names of our own: the metrics are `metric_0`, `metric_1` and so on."""

    rows: pl.DataFrame
    keys: list[str]
    metrics: dict[str, str]

    @classmethod
    def of(cls, frame: pl.DataFrame | pl.LazyFrame, *columns: Any, **arguments: Any) -> Sweep:
        require("altair", extra="plot")
        table = sweep(frame, *columns, **arguments).lazy().collect()  # type: ignore[type-var]
        keys = keys_before(table, "threshold")
        names = table.columns[len(keys) + len(FIXED) :]
        metrics = {name: f"metric_{index}" for index, name in enumerate(names)}
        rows = table.select(
            *FIXED[1:],
            *(col(name).alias(column) for name, column in metrics.items()),
            *(col(key).alias(f"key:{key}") for key in keys),
            threshold=pl.when(pl.col("threshold").is_finite()).then("threshold"),
            group=group_id(keys),
        )
        return cls(rows, keys, metrics)

    def name(self, keys: Iterable[str]) -> pl.Expr:
        return group_name([f"key:{key}" for key in keys])

    def thinned(
        self, along: list[str], *, lines: int = 1, keep: pl.Expr | None = None
    ) -> pl.DataFrame:
        lines *= max(self.rows["group"].n_unique(), 1)
        if lines > MAX_LINES:
            raise ValueError(
                f"the chart would have {lines:,} lines, and at most {MAX_LINES} can be read; "
                "filter to fewer segments"
            )
        # With room for the few rows that thinning keeps beyond `points`.
        points = min(POINTS, int(MAX_ROWS / lines / 1.25))
        return thin(self.rows, along, points, keep=keep).with_row_index("order")


def tooltips() -> list[alt.Tooltip]:
    import altair as alt

    counts = (alt.Tooltip(f"{name}:Q", format=",") for name in FIXED[1:])
    return [alt.Tooltip("threshold:Q", format=".6~g"), *counts]

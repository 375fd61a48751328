"""The chart of metrics against the threshold."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import polars as pl

from polars_imb._formulas.selection import Metrics
from polars_imb._inputs.columns import Column, Columns, Label, to_lazy
from polars_imb._measures.thresholds import FIXED
from polars_imb._tables.best_threshold import best_threshold
from polars_imb.plot.layout import (
    Chart,
    finish,
    in_order_of,
)
from polars_imb.plot.swept import GREY, SIZE, Sweep, tooltips


def thresholds(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_score: Columns,
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    thresholds: Iterable[float] | None = None,
    metrics: Metrics = ("precision", "recall", "f1"),
    maximize: str | pl.Expr = "f1",
    where: pl.Expr | None = None,
    alpha: float = 0.1,
    beta: float = 1,
    zero_division: float | None = None,
) -> Chart:
    """Draw metrics against the threshold, and mark the best one.

    The arguments are those of `best_threshold`. Each segment and model gets a panel.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.7]})
    >>> chart = df.imb.plot.thresholds("y", "score", metrics=["f1"])
    >>> chart.data.filter("is_best").select("threshold", "value").row(0)
    (0.4, 0.8)
    """
    arguments: dict[str, Any] = {
        "positive": positive,
        "group_by": group_by,
        "weight": weight,
        "ignore_nulls": ignore_nulls,
        "thresholds": None if thresholds is None else list(thresholds),
        "alpha": alpha,
        "beta": beta,
        "zero_division": zero_division,
    }
    swept = Sweep.of(frame, y_true, y_score, metrics=metrics, **arguments)
    if not swept.metrics:
        raise ValueError("metrics has nothing to draw; name a metric that is not a count")
    import altair as alt

    lazy = to_lazy(frame)
    best = best_threshold(lazy, y_true, y_score, maximize=maximize, where=where, **arguments)
    chosen = best.collect()["threshold"]
    is_best = (pl.col("threshold") == pl.lit(chosen).gather(pl.col("group"))).fill_null(False)
    along = ["threshold", *swept.metrics.values()]
    rows = swept.thinned(along, lines=len(swept.metrics), keep=is_best).drop_nulls("threshold")
    data = pl.concat(
        rows.select(
            *FIXED,
            "group",
            panel=swept.name(swept.keys),
            metric=pl.lit(name),
            position=position,
            value=pl.col(column).cast(pl.Float64),
            is_best=is_best,
        )
        for position, (name, column) in enumerate(swept.metrics.items())
    )
    x = alt.X(
        "threshold:Q", title="Threshold", axis=alt.Axis(tickCount=5), scale=alt.Scale(zero=False)
    )
    curve = alt.Chart().encode(
        x,
        alt.Y("value:Q", title=None, axis=alt.Axis(tickCount=5)),
        alt.Color(
            "metric:N", title=None, sort=in_order_of("position"), legend=alt.Legend(symbolOpacity=1)
        ),
    )
    points = curve.mark_circle(size=90).encode(
        opacity=alt.condition(alt.datum.is_best, alt.value(1), alt.value(0)),
        tooltip=["metric:N", alt.Tooltip("value:Q", format=".4~f"), *tooltips()],
    )
    mark = alt.Chart().transform_filter(alt.datum.is_best & (alt.datum.position == 0)).encode(x)
    layers = [
        mark.mark_rule(strokeDash=[5, 4], color=GREY),
        mark.mark_text(baseline="bottom", dy=-4, fontSize=13, color=GREY).encode(
            y=alt.value(0), text=alt.Text("threshold:Q", format=".3~g")
        ),
        curve.mark_line(strokeWidth=2.5, interpolate="step-before").encode(detail="group:N"),
        points,
    ]
    goal = f"best {maximize}" if isinstance(maximize, str) else "best"
    return finish(layers, data, f"Metrics by threshold (dashed: {goal})", swept.keys, SIZE)

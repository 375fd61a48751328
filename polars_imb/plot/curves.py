"""Charts of a sweep."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_imb.extras import require
from polars_imb.inputs import Column, Columns, Label, col, to_lazy
from polars_imb.plot.layout import (
    MAX_ROWS,
    Chart,
    finish,
    group_id,
    group_name,
    in_order_of,
    keys_before,
)
from polars_imb.plot.thinning import thin
from polars_imb.scores.best import best_threshold
from polars_imb.scores.sweep import FIXED, sweep
from polars_imb.selection import Metrics

if TYPE_CHECKING:
    import altair as alt

POINTS = 1000
MAX_LINES = 100
_SIZE = (480, 380)
_GREY = "#6b6b6b"


@dataclass(frozen=True)
class _Sweep:
    """A sweep under column names of our own: the metrics are `metric:0`, `metric:1` and so on."""

    rows: pl.DataFrame
    keys: list[str]
    metrics: dict[str, str]

    @classmethod
    def of(cls, frame: pl.DataFrame | pl.LazyFrame, *columns: Any, **arguments: Any) -> _Sweep:
        require("altair", extra="plot")
        to_lazy(frame)
        table = sweep(frame, *columns, **arguments).lazy().collect()  # type: ignore[type-var]
        keys = keys_before(table, "threshold")
        names = table.columns[len(keys) + len(FIXED) :]
        metrics = {name: f"metric:{index}" for index, name in enumerate(names)}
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
        # A leap keeps two points, so the rows may exceed `points`, but never by half.
        points = min(POINTS, int(MAX_ROWS / lines / 1.25))
        return thin(self.rows, along, points, keep=keep).with_row_index("order")


def _tooltips() -> list[alt.Tooltip]:
    import altair as alt

    counts = (alt.Tooltip(f"{name}:Q", format=",") for name in FIXED[1:])
    return [alt.Tooltip("threshold:Q", format=".6~g"), *counts]


def _trade_off(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_score: Columns,
    axes: dict[str, str],
    arguments: dict[str, Any],
) -> Chart:
    """One metric against another, coloured by model, or else by segment."""
    x, y = axes
    is_pr = y == "precision"
    swept = _Sweep.of(frame, y_true, y_score, metrics=[x, y, "prevalence"], **arguments)
    import altair as alt

    has_models = not isinstance(y_score, str | pl.Expr)
    colours = swept.keys[-1:] if has_models else swept.keys
    panels = swept.keys[:-1] if has_models else []
    data = swept.thinned([swept.metrics[x], swept.metrics[y]]).select(
        *FIXED,
        "group",
        "order",
        **{name: pl.col(column) for name, column in swept.metrics.items()},
        colour=swept.name(colours),
        panel=swept.name(panels),
        is_first=pl.col("group").is_first_distinct(),
    )
    unit = alt.Scale(domain=[0, 1])
    legend = alt.Legend(symbolType="stroke", symbolOpacity=1) if colours else None
    colour = alt.Color(
        "colour:N", title=", ".join(colours), sort=in_order_of("group"), legend=legend
    )
    curve = alt.Chart().encode(
        alt.X(f"{x}:Q", title=axes[x], scale=unit, axis=alt.Axis(tickCount=5)),
        alt.Y(f"{y}:Q", title=axes[y], scale=unit, axis=alt.Axis(tickCount=5)),
        colour,
    )
    # Precision is not linear between thresholds; steps enclose the average precision.
    line = curve.mark_line(strokeWidth=2.5, interpolate="step-before" if is_pr else "linear")
    rates = [alt.Tooltip(f"{name}:Q", format=".4f") for name in axes]
    points = curve.mark_circle(size=90, opacity=0).encode(tooltip=[*_tooltips(), *rates])
    chance = (
        alt.Chart().transform_filter(alt.datum.is_first).mark_rule(strokeDash=[5, 4], color=_GREY)
    )
    if is_pr:
        chance = chance.encode(y="prevalence:Q", tooltip=alt.Tooltip("prevalence:Q", format=".4f"))
        chance = chance if has_models or not colours else chance.encode(colour)
    else:
        chance = chance.encode(x=alt.datum(0), y=alt.datum(0), x2=alt.datum(1), y2=alt.datum(1))
    title = "Precision and recall (dashed: prevalence)" if is_pr else "ROC curve (dashed: chance)"
    layers = [chance, line.encode(order="order:Q", detail="group:N"), points]
    return finish(layers, data, title, panels, _SIZE)


def pr(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_score: Columns,
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    thresholds: Iterable[float] | None = None,
    zero_division: float | None = None,
) -> Chart:
    """Draw precision against recall, over the prevalence that guessing would reach.

    The arguments are those of `sweep`. Segments get a colour each; with several models, the
    models get the colours and each segment a panel.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.7]})
    >>> df.imb.plot.pr("y", "score").data["recall"].to_list()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    arguments = {
        "positive": positive,
        "group_by": group_by,
        "weight": weight,
        "ignore_nulls": ignore_nulls,
        "thresholds": thresholds,
        "zero_division": zero_division,
    }
    return _trade_off(
        frame, y_true, y_score, {"recall": "Recall", "precision": "Precision"}, arguments
    )


def roc(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_score: Columns,
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    thresholds: Iterable[float] | None = None,
    zero_division: float | None = None,
) -> Chart:
    """Draw recall against the false positive rate, with the arguments and layout of `pr`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.7]})
    >>> df.imb.plot.roc("y", "score").data["fpr"].to_list()
    [0.0, 0.0, 0.5, 0.5, 1.0]
    """
    arguments = {
        "positive": positive,
        "group_by": group_by,
        "weight": weight,
        "ignore_nulls": ignore_nulls,
        "thresholds": thresholds,
        "zero_division": zero_division,
    }
    return _trade_off(
        frame, y_true, y_score, {"fpr": "False positive rate", "recall": "Recall"}, arguments
    )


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
    swept = _Sweep.of(frame, y_true, y_score, metrics=metrics, **arguments)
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
        tooltip=["metric:N", alt.Tooltip("value:Q", format=".4~f"), *_tooltips()],
    )
    mark = alt.Chart().transform_filter(alt.datum.is_best & (alt.datum.position == 0)).encode(x)
    layers = [
        mark.mark_rule(strokeDash=[5, 4], color=_GREY),
        mark.mark_text(baseline="bottom", dy=-4, fontSize=13, color=_GREY).encode(
            y=alt.value(0), text=alt.Text("threshold:Q", format=".3~g")
        ),
        curve.mark_line(strokeWidth=2.5, interpolate="step-before").encode(detail="group:N"),
        points,
    ]
    goal = f"best {maximize}" if isinstance(maximize, str) else "best"
    return finish(layers, data, f"Metrics by threshold (dashed: {goal})", swept.keys, _SIZE)

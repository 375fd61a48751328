"""Charts of one rate against another."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import polars as pl

from polars_imb._formulas.selection import Metrics
from polars_imb._inputs.columns import Column, Columns, Label, listed
from polars_imb._measures.thresholds import FIXED
from polars_imb.plot.layout import (
    Chart,
    finish,
    in_order_of,
)
from polars_imb.plot.swept import GREY, SIZE, Sweep, tooltips


def _trade_off(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_score: Columns,
    axes: dict[str, str],
    metrics: Metrics,
    arguments: dict[str, Any],
) -> Chart:
    """One metric against another, coloured by model, or else by segment."""
    x, y = axes
    is_pr = y == "precision"
    drawn = [x, y, "prevalence"]
    further = [
        entry for entry in listed(metrics) if isinstance(entry, pl.Expr) or entry not in drawn
    ]
    swept = Sweep.of(frame, y_true, y_score, metrics=[*drawn, *further], **arguments)
    shown = {name: column for name, column in swept.metrics.items() if name not in drawn}
    import altair as alt

    has_models = not isinstance(y_score, str | pl.Expr)
    colours = swept.keys[-1:] if has_models else swept.keys
    panels = swept.keys[:-1] if has_models else []
    data = swept.thinned([swept.metrics[x], swept.metrics[y]]).select(
        *FIXED,
        "group",
        "order",
        *shown.values(),
        **{name: pl.col(swept.metrics[name]) for name in drawn},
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
    rates += [
        alt.Tooltip(f"{column}:Q", title=name, format=".4~f") for name, column in shown.items()
    ]
    points = curve.mark_circle(size=90, opacity=0).encode(tooltip=[*tooltips(), *rates])
    chance = (
        alt.Chart().transform_filter(alt.datum.is_first).mark_rule(strokeDash=[5, 4], color=GREY)
    )
    if is_pr:
        chance = chance.encode(y="prevalence:Q", tooltip=alt.Tooltip("prevalence:Q", format=".4f"))
        chance = chance if has_models or not colours else chance.encode(colour)
    else:
        chance = chance.encode(x=alt.datum(0), y=alt.datum(0), x2=alt.datum(1), y2=alt.datum(1))
    title = "Precision and recall (dashed: prevalence)" if is_pr else "ROC curve (dashed: chance)"
    layers = [chance, line.encode(order="order:Q", detail="group:N"), points]
    return finish(layers, data, title, panels, SIZE)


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
    metrics: Metrics = (),
    alpha: float = 0.1,
    beta: float = 1,
    zero_division: float | None = None,
) -> Chart:
    """Draw precision against recall, over the prevalence that guessing would reach.

    The arguments are those of `sweep`, whose `metrics` go in the tooltips. Segments get a colour
    each; with several models, the models get the colours and each segment a panel.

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
        "alpha": alpha,
        "beta": beta,
        "zero_division": zero_division,
    }
    return _trade_off(
        frame, y_true, y_score, {"recall": "Recall", "precision": "Precision"}, metrics, arguments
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
    metrics: Metrics = (),
    alpha: float = 0.1,
    beta: float = 1,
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
        "alpha": alpha,
        "beta": beta,
        "zero_division": zero_division,
    }
    return _trade_off(
        frame,
        y_true,
        y_score,
        {"fpr": "False positive rate", "recall": "Recall"},
        metrics,
        arguments,
    )

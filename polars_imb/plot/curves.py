"""Charts of one rate against another."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_imb._call.columns import listed
from polars_imb._call.driver import finish as finish_table
from polars_imb._call.segments import in_order
from polars_imb._counts.by_batches import with_curve
from polars_imb._counts.ways import count_at_thresholds, on_grid, tally_on_grid
from polars_imb._evaluation.search import FIXED
from polars_imb._evaluation.values import over_curve
from polars_imb._formulas.metric import METRICS
from polars_imb._polars import collect
from polars_imb._tables.sweep import sweep, sweeping, swept
from polars_imb.plot.arguments import compares_models, with_arguments_of
from polars_imb.plot.drawing import Drawing
from polars_imb.plot.layout import (
    Chart,
    colour_by,
    count_tooltips,
    diagonal,
    finish,
    guide_line,
)
from polars_imb.plot.thinning import thin

if TYPE_CHECKING:
    import altair as alt


def _swept(arguments: dict[str, Any], area: str) -> tuple[pl.DataFrame, list[float | None]]:
    """The sweep, and the exact area of each of its curves in turn, from one read."""
    call, metric, thresholds = (
        sweeping(arguments, at_once=True),
        METRICS[area],
        arguments["thresholds"],
    )
    terms = call.selection.terms
    if thresholds is None:
        counts = count_at_thresholds(call, terms, None)
        exact = counts = replace(counts, points=collect(counts.curve, counts.height).lazy())
    else:  # points on given thresholds cannot tell the area
        tally = tally_on_grid(call, terms, thresholds)
        exact = with_curve(tally, is_symmetric=metric.is_symmetric)
        counts = on_grid(exact, tally, terms)
    areas = in_order(over_curve(exact.curve, call.keys, {area: metric}), call.keys)
    table = collect(finish_table(call, swept(counts)), counts.height)
    return table, collect(areas, exact.height)[area].to_list()


def _curves(
    arguments: dict[str, Any], axes: dict[str, str], area: str, area_label: str, **line: Any
) -> tuple[list[alt.Chart], pl.DataFrame, list[str]]:
    """The marks, data and panels of one metric against another. `axes` has their titles."""
    import altair as alt

    x, y = axes
    drawn = [x, y, "prevalence"]
    given = [] if arguments["metrics"] is None else listed(arguments["metrics"])
    further = [entry for entry in given if isinstance(entry, pl.Expr) or entry not in drawn]
    table, areas = _swept({**arguments, "metrics": [*drawn, *further]}, area)
    drawing = Drawing.of(table, FIXED)
    shown = {name: column for name, column in drawing.metrics.items() if name not in drawn}
    colours, panels = drawing.colours_and_panels(compares_models=compares_models(arguments))
    rows = thin(drawing.rows, [drawing.metrics[x], drawing.metrics[y]])
    texts = [
        f"{area_label} {'undefined' if value is None else format(value, '.3f')}" for value in areas
    ]
    text = pl.lit(pl.Series(texts, dtype=pl.String)).gather(pl.col("group"))
    data = (
        rows.rename({drawing.metrics[name]: name for name in drawn})
        .with_row_index("order")
        .with_columns(
            colour=pl.format("{} ({})", drawing.name(colours), text) if colours else text,
            panel=drawing.name(panels),
        )
    )
    unit, ticks = alt.Scale(domain=[0, 1]), alt.Axis(tickCount=5)
    curve = alt.Chart().encode(
        alt.X(f"{x}:Q", title=axes[x], scale=unit, axis=ticks),
        alt.Y(f"{y}:Q", title=axes[y], scale=unit, axis=ticks),
        colour_by(colours, always_listed=True),
    )
    rates = [alt.Tooltip(f"{name}:Q", format=".4f") for name in axes]
    rates += [
        alt.Tooltip(f"{column}:Q", title=name, format=".4~f") for name, column in shown.items()
    ]
    marks = [
        curve.mark_line(**line).encode(order="order:Q", detail="group:N"),
        curve.mark_circle(size=90, opacity=0).encode(tooltip=[*count_tooltips(), *rates]),
    ]
    return marks, data, panels


@with_arguments_of(sweep)
def pr(**arguments: Any) -> Chart:
    """Draw precision against recall, over the prevalence that guessing would reach.

    The arguments are those of `sweep`, whose `metrics` go in the tooltips. Segments get a colour
    each; with several models, the models get the colours and each segment a panel. The legend
    gives each curve's average precision, exactly, even on given `thresholds`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.7]})
    >>> df.imb.plot.pr("y", "score").data["recall"].to_list()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    import altair as alt

    axes = {"recall": "Recall", "precision": "Precision"}
    # Precision is not linear between thresholds; steps enclose the average precision.
    marks, data, panels = _curves(
        arguments, axes, "average_precision", "AP", interpolate="step-before"
    )
    guess = (
        guide_line()
        .transform_aggregate(groupby=["prevalence", "colour", "group"], rows="count()")
        .encode(y="prevalence:Q", tooltip=alt.Tooltip("prevalence:Q", format=".4f"))
    )
    if data.select("panel", "prevalence").n_unique() > data["panel"].n_unique():
        guess = guess.encode(marks[0].encoding.color)  # each curve has its own prevalence
    note = "AP: average precision. Dashed: prevalence"
    layers = [guess, *marks]
    return finish(
        layers, data, "Precision and recall", note, panels, each_panel_has_its_own=["color"]
    )


@with_arguments_of(sweep)
def roc(**arguments: Any) -> Chart:
    """Draw recall against the false positive rate, with the arguments and layout of `pr`.

    The legend gives each curve's exact AUC.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.7]})
    >>> df.imb.plot.roc("y", "score").data["fpr"].to_list()
    [0.0, 0.0, 0.5, 0.5, 1.0]
    """

    axes = {"fpr": "False positive rate", "recall": "Recall"}
    marks, data, panels = _curves(arguments, axes, "roc_auc", "AUC")
    note = "AUC: area under the curve. Dashed: guessing"
    layers = [diagonal(1), *marks]
    return finish(layers, data, "ROC curve", note, panels, each_panel_has_its_own=["color"])

"""The chart of metrics against the threshold."""

from dataclasses import replace
from typing import Any

import polars as pl

from polars_imb._call.columns import name_of
from polars_imb._call.driver import finish as finish_table
from polars_imb._call.segments import join_segments
from polars_imb._call.selection import is_aliased
from polars_imb._counts.ways import count_at_thresholds
from polars_imb._evaluation.search import FIXED, Search
from polars_imb._polars import collect
from polars_imb._tables.best_threshold import best_threshold
from polars_imb._tables.sweep import sweeping
from polars_imb.plot.arguments import amount_shares, with_arguments_of
from polars_imb.plot.drawing import Drawing
from polars_imb.plot.layout import (
    DASHES,
    GREY,
    Chart,
    count_tooltips,
    finish,
    in_order_of,
    legend,
)
from polars_imb.plot.thinning import thin

DEFAULT_METRICS = ("precision", "recall", "f1")
#: The colon keeps it apart from users' names.
_BEST = "best:"


def _searched(arguments: dict[str, Any]) -> tuple[pl.DataFrame, Search]:
    """The sweep, with each segment's best threshold in a column after the counts."""
    metrics = arguments["metrics"]
    if metrics is None:
        metrics = [*DEFAULT_METRICS, *amount_shares(arguments)]
    call = sweeping({**arguments, "metrics": metrics}, at_once=True)
    search = Search.of(call, arguments)
    counts = count_at_thresholds(call, search.terms, arguments["thresholds"])
    # It is swept once, to search and to draw.
    counts = replace(counts, points=collect(counts.curve, counts.height).lazy())
    best = search.best_rows(counts).select(*call.keys, pl.col("threshold").alias(_BEST))
    points = join_segments(search.points(counts), best, call.keys)
    table = finish_table(call, search.shown.per_row(points, call.keys, *FIXED, _BEST))
    return collect(table, counts.height), search


def _points(drawing: Drawing, goal: str) -> pl.DataFrame:
    """The points of every line. Rates share a `subject`, and so a panel; others have their own."""
    if goal in FIXED[1:]:  # a count is in every table, but is only drawn if it is the objective
        rows = drawing.rows.with_columns(goal=goal)
        drawing = replace(drawing, rows=rows, metrics={**drawing.metrics, goal: "goal"})
    is_best = pl.col("threshold").eq_missing(pl.col(_BEST))
    along = ["threshold", *drawing.metrics.values()]
    rows = thin(drawing.rows, along, lines=len(drawing.metrics) or 1, keep=is_best)
    # An infinite threshold has no place on the axis, so only its label tells that it is the best.
    flags_nothing = pl.col(_BEST) == float("inf")
    rows = rows.filter(pl.col("threshold").is_finite()).with_columns(
        is_best=is_best,
        panel=drawing.name(drawing.keys),
        verdict=pl.when(pl.col(_BEST).is_null())
        .then(pl.lit("no threshold qualifies"))
        .when(flags_nothing)
        .then(pl.lit("best: flag nothing"))
        .when(pl.col(_BEST).is_infinite())
        .then(pl.lit("best: flag everything")),
    )
    metric = pl.col("metric")
    is_rate = (pl.col("value").abs().max().over("position") <= 1).fill_null(True)
    data = drawing.long(rows.drop(_BEST)).with_columns(is_rate=is_rate)
    rates = ", ".join(data.filter("is_rate")["metric"].unique(maintain_order=True))
    return data.with_columns(subject=pl.when("is_rate").then(pl.lit(rates)).otherwise(metric))


@with_arguments_of(best_threshold)
def thresholds(**arguments: Any) -> Chart:
    """Draw metrics against the threshold, and mark the best one.

    The arguments are those of `best_threshold`. It draws `metrics`, by default precision, recall
    and f1, and whatever it maximizes or minimizes. Lines that leave the range of a rate, such as
    a cost, get a panel of their own, as does each segment and model.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.7]})
    >>> chart = df.imb.plot.thresholds("y", "score", metrics=["f1"])
    >>> chart.data.filter("is_best").select("threshold", "value").row(0)
    (0.4, 0.8)
    """
    import altair as alt

    table, search = _searched(arguments)
    drawing = Drawing.of(table, (*FIXED, _BEST))
    objective = search.criteria.custom["objective"]
    goal = name_of(objective) if is_aliased(objective) else "objective"
    data = _points(drawing, goal)
    ticks = alt.Axis(tickCount=5)
    x = alt.X("threshold:Q", title="Threshold", axis=ticks, scale=alt.Scale(zero=False))
    curve = alt.Chart().encode(
        x,
        alt.Y("value:Q", title=None, axis=ticks),
        alt.Color("metric:N", title=None, sort=in_order_of("position"), legend=legend()),
    )
    best = (
        alt.Chart()
        .transform_filter("datum.is_best")
        .transform_aggregate(groupby=["threshold"], n="count()")
    )
    verdict = (
        alt.Chart()
        .transform_filter("datum.verdict")
        .transform_aggregate(groupby=["verdict"], n="count()")
    )
    above: dict[str, Any] = {"baseline": "bottom", "y": -6, "color": GREY}
    marks = [
        best.mark_rule(strokeDash=DASHES, color=GREY).encode(x),
        best.mark_text(**above).encode(x, text=alt.Text("threshold:Q", format=".3~r")),
        verdict.mark_text(**above).encode(text="verdict:N"),
        curve.mark_line(interpolate="step-before").encode(detail="group:N"),
        curve.mark_circle(size=70).encode(
            opacity=alt.condition(alt.datum.is_best, alt.value(1), alt.value(0)),
            tooltip=["metric:N", alt.Tooltip("value:Q", format=",.4~f"), *count_tooltips()],
        ),
    ]
    extreme = "highest" if search.argument == "maximize" else "lowest"
    condition = "" if arguments["where"] is None else " that meets the condition"
    return finish(
        marks,
        data,
        "Metrics by threshold",
        f"Dashed: the {extreme} {goal}{condition}",
        drawing.keys,
        subjects=pl.col("subject"),
        each_panel_has_its_own=["y"] if data["subject"].n_unique() > 1 else [],
    )

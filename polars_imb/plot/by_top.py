"""The chart of what the top rows hold."""

from typing import Any

import polars as pl

from polars_imb._evaluation.search import FIXED
from polars_imb._formulas.metric import METRICS
from polars_imb._tables.gains import gains as gains_table
from polars_imb.plot.arguments import amount_shares, call, compares_models, with_arguments_of
from polars_imb.plot.drawing import Drawing
from polars_imb.plot.layout import DASHES, GREY, Chart, colour_by, count_tooltips, finish


@with_arguments_of(gains_table)
def gains(**arguments: Any) -> Chart:
    """Draw the share of the positives that the top rows hold, over what guessing would find.

    The arguments are those of `polars_imb.gains`. Each of `metrics` gets a panel: by default
    recall, and with `amount` also amount_recall. Colours are as in `pr`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0, 1, 0], "score": [0.9, 0.8, 0.7, 0.4, 0.3, 0.1]})
    >>> df.imb.plot.gains("y", "score", top=[2, 5], metrics="precision").data["value"].to_list()
    [1.0, 0.6]
    """
    import altair as alt

    shares_found = ["recall", *amount_shares(arguments)]
    metrics = shares_found if arguments["metrics"] is None else arguments["metrics"]
    drawing = Drawing.of(call(gains_table, arguments, metrics=metrics), ("top", *FIXED))
    names = list(drawing.metrics)
    colours, panels = drawing.colours_and_panels(compares_models=compares_models(arguments))
    # Rows picked at random hold the same share of the positives as they are of all rows.
    guess = METRICS["flag_rate"].expr
    cuts = drawing.long(drawing.rows).with_columns(
        guess=pl.when(pl.col("metric").is_in(shares_found)).then(guess),
        colour=drawing.name(colours),
        panel=drawing.name(panels),
    )
    # A share that is found starts from nothing, which no row of the table shows.
    origins = (
        cuts.drop_nulls(["guess", "value"])
        .unique(["group", "position"], maintain_order=True)
        .with_columns(pl.col("top", "value", "guess") * 0)
        .drop(FIXED)
    )
    data = pl.concat([origins, cuts], how="diagonal").sort("group", "position", "top")

    is_share = data["top"].dtype.is_float()
    x = alt.X("top:Q", title=f"Top {'share' if is_share else 'number'} of rows").axis(
        tickCount=5, format="~%" if is_share else ",~f"
    )
    y = alt.Y("value:Q", title=names[0] if len(names) == 1 else None).axis(tickCount=5)
    curve = alt.Chart().encode(x, y, colour_by(colours), detail="group:N")
    tooltip = [alt.Tooltip("top:Q", format=",~f"), alt.Tooltip("value:Q", format=",.4~f")]
    guessing = alt.Chart().mark_line(strokeDash=DASHES, strokeWidth=1, color=GREY)
    marks = [
        guessing.encode(x, y="guess:Q", detail="group:N"),
        curve.mark_line(),
        curve.transform_filter("datum.top > 0")
        .mark_circle(size=36, opacity=1)
        .encode(tooltip=[*tooltip, *count_tooltips()]),
    ]
    return finish(
        marks,
        data,
        "What the top rows hold",
        "" if origins.is_empty() else "Dashed: guessing",
        panels,
        subjects=pl.col("metric"),
        each_panel_has_its_own=["y"] if len(names) > 1 else [],
    )

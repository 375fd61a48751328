"""The chart of whether probabilities come true."""

import math
from typing import Any

import polars as pl

from polars_imb._tables.calibration import calibration as calibration_table
from polars_imb.plot.arguments import call, compares_models, with_arguments_of
from polars_imb.plot.drawing import Drawing
from polars_imb.plot.layout import Chart, colour_by, diagonal, finish

#: If most rows have a probability below this, a linear axis would crowd them into its corner.
_SMALL = 0.1
_MAX_DECADES = 5
#: A bin whose bounds lie further apart than this says little, and would make the line zigzag.
_VAGUE = 0.3


def _axes(bins: pl.DataFrame) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of the scale and of the axis, which x and y share."""
    predicted = pl.col("predicted")
    is_small, lowest, highest = bins.select(
        is_small=pl.col("count").filter(predicted < _SMALL).sum() > pl.col("count").sum() / 2,
        lowest=predicted.filter(predicted > 0).min(),
        highest=pl.max_horizontal(predicted, "upper").max(),
    ).row(0)
    if not is_small or lowest is None:
        return {"domain": [0, 1]}, {"tickCount": 5}
    last = math.ceil(math.log10(highest))
    first = min(max(math.floor(math.log10(lowest)), last - _MAX_DECADES), last - 1)
    ticks = [0, *(10.0**power for power in range(first, last + 1))]
    # Unlike a log scale, this one has room for the 0 of a bin with no positives.
    scale = {"type": "symlog", "constant": ticks[1] / 5, "domain": [0, ticks[-1]]}
    return scale, {"values": ticks}


@with_arguments_of(calibration_table)
def calibration(**arguments: Any) -> Chart:
    """Draw each bin's share of positives, with its bounds, against its mean probability.

    The arguments are those of `polars_imb.calibration`. The axes are logarithmic if most
    probabilities are below 10%. Colours and panels are as in `pr`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 0, 0, 1, 1, 0], "p": [0.1, 0.1, 0.2, 0.2, 0.9, 0.5]})
    >>> df.imb.plot.calibration("y", "p", bins=[0, 0.5, 1]).data["observed"].to_list()
    [0.25, 0.5]
    """
    import altair as alt

    table = call(calibration_table, arguments)
    columns = table.columns[table.get_column_index("start") :]
    drawing = Drawing.of(table, columns)
    colours, panels = drawing.colours_and_panels(compares_models=compares_models(arguments))
    data = drawing.rows.drop_nulls("observed").with_columns(
        colour=drawing.name(colours),
        panel=drawing.name(panels),
        is_vague=pl.col("upper") - pl.col("lower") > _VAGUE,
    )
    scale, ticks = _axes(data)
    shared: dict[str, Any] = {"scale": scale, "axis": alt.Axis(format=".10~%", **ticks)}
    y_title = "Observed share of positives"
    bins = alt.Chart().encode(
        alt.X("predicted:Q", title="Predicted probability", **shared),
        alt.Y("observed:Q", title=y_title, **shared),
        colour_by(colours),
        detail="group:N",
        tooltip=[alt.Tooltip(f"{name}:Q", format=",.6~f") for name in columns],
    )

    def faded(opacity: float) -> Any:
        return alt.condition(alt.datum.is_vague, alt.value(opacity * 0.35), alt.value(opacity))

    marks = [
        diagonal(scale["domain"][1]),
        bins.mark_rule(strokeWidth=1.5).encode(
            alt.Y("lower:Q", title=y_title, **shared), y2="upper:Q", opacity=faded(0.7)
        ),
        bins.transform_filter("!datum.is_vague").mark_line(strokeWidth=1.5),
        bins.mark_circle(size=36).encode(opacity=faded(1)),
    ]
    note = f"Bars: {arguments['level'] * 100:g}% bounds. Dashed: calibrated"
    note += ". Faint: few rows" if data["is_vague"].any() else ""
    return finish(marks, data, "Calibration", note, panels)

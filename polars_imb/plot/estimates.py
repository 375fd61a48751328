"""The chart of estimates or differences, with their bounds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import polars as pl

from polars_imb._call.columns import to_lazy
from polars_imb._extras import require
from polars_imb.plot.drawing import Drawing
from polars_imb.plot.layout import Chart, colour_by, finish, guide_line, in_order_of

if TYPE_CHECKING:
    import altair as alt

#: The columns that the tooltips show, if the result has them.
_NUMBERS = ("count", "estimate", "reference", "a", "b", "difference", "lower", "upper", "p_value")


def bounds(result: pl.DataFrame | pl.LazyFrame) -> Chart:
    """Draw a result of `intervals`, `compare` or `gaps`, with a panel for each metric.

    Each segment gets a dot and a bar, in a colour for each model. If a key is a date, it gives a
    line in a band instead, in a colour for each value of the other keys. For `compare` and `gaps`
    it draws the differences, beside a dashed line at 0.

    Parameters
    ----------
    result
        The table, which may be filtered or sorted first. Segments are drawn in its order.

    Examples
    --------
    >>> df = pl.DataFrame({"site": list("aabb"), "y": [1, 1, 1, 1], "pred": [1, 0, 1, 1]})
    >>> result = df.imb.intervals("y", "pred", group_by="site", metrics="recall")
    >>> imb.plot.bounds(result).data.select("segment", "estimate").rows()
    [('a', 0.5), ('b', 1.0)]
    """
    require("altair", extra="plot")
    import altair as alt

    table = to_lazy(result).collect()
    columns = table.columns[table.get_column_index("metric") :] if "metric" in table else []
    value = "difference" if "difference" in columns else "estimate"
    if not {value, "lower", "upper"} <= set(columns):
        raise ValueError(
            "bounds draws a result of intervals, compare or gaps, which has the columns metric, "
            f"estimate or difference, lower and upper; this table has {table.columns}"
        )
    numbers = [name for name in _NUMBERS if name in columns]
    drawing = Drawing.of(table, columns)
    keys = drawing.keys
    dates = [key for key in keys if table.schema[key] in (pl.Date, pl.Datetime)]
    data = drawing.rows.select("group", pl.col("metric").cast(pl.String), *numbers)
    tooltip: list[Any] = ["segment:N", "metric:N"]
    tooltip += [alt.Tooltip(f"{name}:Q", format=",.4~f") for name in numbers]
    if dates:
        marks, data = _over_time(drawing, data, dates[-1], value, tooltip)
    else:
        marks, data = _by_segment(drawing, data, value, tooltip)
    axis = "y" if dates else "x"
    note = f"{'Bands' if dates else 'Bars'}: confidence bounds"
    if dates and data["is_overall"].any():
        note += ". Dotted: overall"
    if value == "difference":
        zero = guide_line().transform_aggregate(rows="count()").encode(**{axis: alt.datum(0)})
        marks, note = [zero, *marks], f"{note}. Dashed: no difference"
    title = "Estimates" if value == "estimate" else "Differences"
    title = "Gaps from the reference" if "reference" in columns else title
    if data["metric"].n_unique() == 1:  # there are no panels to name it
        title = f"{title}: {data['metric'][0]}"
    subjects = pl.col("metric") if keys else None
    return finish(marks, data, title, note, [], subjects=subjects, each_panel_has_its_own=[axis])


def _value_axis(title: str) -> dict[str, Any]:
    return {"title": title, "scale": {"zero": False, "padding": 8}, "axis": {"tickCount": 5}}


def _by_segment(
    drawing: Drawing, data: pl.DataFrame, value: str, tooltip: list[Any]
) -> tuple[list[alt.Chart], pl.DataFrame]:
    """Dots and bars, in a row for each segment, or without segments for each metric."""
    import altair as alt

    has_colours = "model" in drawing.keys and len(drawing.keys) > 1
    colours = ["model"] if has_colours else []
    rows = [key for key in drawing.keys if key not in colours]
    data = data.with_row_index("order").with_columns(
        segment=drawing.name(rows) if rows else pl.col("metric"), colour=drawing.name(colours)
    )
    x = _value_axis(value)
    y = alt.Y("segment:N", title=", ".join(rows) or None, sort=in_order_of("order"))
    row = alt.Chart().encode(
        y.axis(labelLimit=300, ticks=False, labelPadding=6, grid=has_colours, tickBand="extent"),
        colour_by(colours),
        tooltip=tooltip,
    )
    if colours:
        row = row.encode(alt.YOffset("colour:N", sort=in_order_of("group")))
    marks = [
        row.mark_rule(strokeWidth=2).encode(alt.X("lower:Q", **x), x2="upper:Q"),
        row.mark_circle(size=60, opacity=1).encode(alt.X(f"{value}:Q", **x)),
        # An empty row could be taken for one that is fine.
        row.transform_filter(f"!isValid(datum.{value})").mark_text(
            text="undefined", fontStyle="italic", align="left", x=6
        ),
    ]
    return marks, data


def _over_time(
    drawing: Drawing, data: pl.DataFrame, date: str, value: str, tooltip: list[Any]
) -> tuple[list[alt.Chart], pl.DataFrame]:
    """A line in a band. The overall estimate, which has no date, is a dotted line across."""
    import altair as alt

    colours = [key for key in drawing.keys if key != date]
    times, has_times = drawing.key(date), drawing.groups.schema[date] == pl.Datetime
    data = data.with_columns(
        # Without its zone, a time shows the same in every reader's browser.
        date=times.dt.replace_time_zone(None) if has_times else times.cast(pl.Datetime),
        segment=drawing.name(drawing.keys),
        colour=drawing.name(colours),
        is_overall=drawing.is_overall,
    )
    y = _value_axis(value)
    estimate = alt.Chart().encode(alt.Y(f"{value}:Q", **y), colour_by(colours))
    dated = estimate.transform_filter("isValid(datum.date)").encode(
        alt.X("date:T", title=date).axis(tickCount=5)
    )
    marks = [
        dated.mark_area(opacity=0.2).encode(alt.Y("lower:Q", **y), y2="upper:Q"),
        estimate.transform_filter("datum.is_overall")
        .mark_rule(strokeDash=[2, 2])
        .encode(tooltip=tooltip),
        dated.mark_line(),
        dated.mark_circle(size=30, opacity=1).encode(tooltip=tooltip),
    ]
    return marks, data

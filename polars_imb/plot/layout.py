"""What all charts share. Colours, fonts and sizes are left to the user's Altair theme."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_imb._evaluation.search import FIXED

if TYPE_CHECKING:
    import altair as alt

type Chart = alt.LayerChart | alt.VConcatChart

#: Altair refuses more rows than this, by default.
MAX_ROWS = 5000
MAX_LINES = 100
#: For guide lines and notes. It can be read on light and dark backgrounds alike.
GREY = "#858585"
DASHES = [5, 4]


def refuse_above(limit: int, size: int, what: str) -> None:
    if size > limit:
        raise ValueError(
            f"the chart would have {size:,} {what}, and at most {limit:,} can be read; "
            "filter to fewer segments or classes"
        )


def in_order_of(field: str) -> Any:
    """Sort by a column of positions: a list of labels would be pasted into an expression."""
    import altair as alt

    return alt.EncodingSortField(field, op="min")


def legend() -> alt.Legend:
    """A legend of lines that cuts no name short, and leaves no line out."""
    import altair as alt

    lines: dict[str, Any] = {"symbolType": "stroke", "symbolStrokeWidth": 3, "symbolOpacity": 1}
    return alt.Legend(labelLimit=400, titleLimit=400, symbolLimit=MAX_LINES, **lines)


def colour_by(keys: Sequence[str], *, always_listed: bool = False) -> alt.Color:
    """A colour for each value of the column `colour`, which names these keys."""
    import altair as alt

    return alt.Color(
        "colour:N",
        title=", ".join(keys) or None,
        sort=in_order_of("group"),
        legend=legend() if keys or always_listed else None,
    )


def guide_line() -> alt.Chart:
    """A dashed rule, to compare with."""
    import altair as alt

    rule: alt.Chart = alt.Chart().mark_rule(strokeDash=DASHES, color=GREY)
    return rule


def diagonal(end: float) -> alt.Chart:
    """The guide line on which x equals y, once in each panel."""
    once = guide_line().transform_aggregate(rows="count()")
    ends = once.transform_calculate(low="0", high=str(end))
    return ends.encode(x="low:Q", y="low:Q", x2="high:Q", y2="high:Q")


def count_tooltips() -> list[alt.Tooltip]:
    import altair as alt

    counts = (alt.Tooltip(f"{name}:Q", format=",.12~r") for name in FIXED[1:])
    return [alt.Tooltip("threshold:Q", format=".6~g"), *counts]


def finish(
    marks: Sequence[alt.Chart],
    data: pl.DataFrame,
    title: str,
    note: str,
    panels: Sequence[str],
    *,
    subjects: pl.Expr | None = None,
    each_panel_has_its_own: Sequence[str] = (),
) -> Chart:
    """Lay the marks over one table, with a panel for each value of its column `panel`.

    `panels` are the keys that this column names. If the rows have different `subjects`, such as
    metrics, those get panels too, side by side. The panels share their scales, except for the
    channels in `each_panel_has_its_own`.
    """
    import altair as alt

    refuse_above(MAX_ROWS, data.height, "points")
    # JSON has no infinity, which is the threshold that flags nothing.
    floats = pl.col(pl.Float32, pl.Float64)
    data = data.with_columns(pl.when(floats.is_finite()).then(floats))
    heading = alt.Title(title, subtitle=note, subtitleColor=GREY, anchor="start", offset=10)
    chart: Any = alt.layer(*marks)
    across = 1 if subjects is None else data.select(subjects).n_unique()
    if across > 1:
        parts = [pl.col("panel"), subjects] if panels else [subjects]
        data = data.with_columns(panel=pl.concat_str(parts, separator=": "))
    if panels or across > 1:
        header = alt.Header(labelFontSize=12, labelFontWeight="bold", labelLimit=300)
        facet = alt.Facet("panel:N", title=", ".join(panels) or None, header=header)
        facet = facet.sort(in_order_of("panel_order"))
        data = data.with_row_index("panel_order")
        is_even = across in (2, 4) or data["panel"].n_unique() == 4
        columns = 2 if is_even else 3
        faceted = chart.facet(facet, data=data, columns=columns)
        own: dict[str, Any] = dict.fromkeys(each_panel_has_its_own, "independent")
        chart = alt.vconcat(faceted.resolve_scale(**own), title=heading)
    else:
        chart = alt.layer(chart, data=data, title=heading)
    # Charts that are joined with | or & would share their legends, but for this outer wrapper.
    apart: Chart = chart.resolve_scale(
        color="independent", opacity="independent", yOffset="independent"
    )
    return apart

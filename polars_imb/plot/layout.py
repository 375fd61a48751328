"""What all charts share. Users' names and labels only ever appear as data or as titles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from polars_imb._inputs.columns import Input, with_inputs
from polars_imb._polars import col

if TYPE_CHECKING:
    import altair as alt

Chart: TypeAlias = "alt.LayerChart | alt.FacetChart"

#: Altair refuses more rows than this, by default.
MAX_ROWS = 5000


def keys_before(table: pl.DataFrame, first_output: str) -> list[str]:
    return table.columns[: table.get_column_index(first_output)]


def group_id(keys: Sequence[str]) -> pl.Expr:
    """A number for each run of rows with the same keys."""
    return pl.struct(map(col, keys)).rle_id() if keys else pl.lit(0, pl.UInt32)


def _key_text(inputs: dict[str, Input]) -> pl.Expr:
    key = inputs["key"]
    if key.dtype.is_nested():
        raise TypeError(f"{key} has dtype {key.dtype}, which a chart cannot name; cast it to text")
    return key.values.dt.to_string("polars") if key.dtype == pl.Duration else key.text


def group_name(keys: Sequence[str]) -> pl.Expr:
    names = [with_inputs({"key": col(key)}, _key_text).fill_null("(null)") for key in keys]
    return pl.concat_str(names, separator=", ") if keys else pl.lit("")


def in_order_of(field: str) -> Any:
    """Sort by a column of positions: a list of labels would be pasted into an expression."""
    import altair as alt

    return alt.EncodingSortField(field, op="min")


def finish(
    layers: Sequence[alt.Chart],
    data: pl.DataFrame,
    title: str,
    panels: Sequence[str],
    size: tuple[int, int],
) -> Chart:
    """Lay the marks over one table, with a panel for each value of its column `panel`."""
    import altair as alt

    shrink = 0.62 if panels else 1
    chart: Any = alt.layer(*layers, data=data, width=size[0] * shrink, height=size[1] * shrink)
    if panels:
        facet = alt.Facet("panel:N", title=", ".join(panels), sort=in_order_of("group"))
        chart = chart.facet(facet, columns=3)
    styled: Chart = (
        chart.properties(title=title)
        .configure_title(anchor="start", fontSize=18, offset=12)
        .configure_axis(labelFontSize=13, titleFontSize=14, titlePadding=8, gridColor="#ececec")
        .configure_legend(
            labelFontSize=13, titleFontSize=14, symbolStrokeWidth=3, labelLimit=400, titleLimit=400
        )
        .configure_header(labelFontSize=14, titleFontSize=14, titleFontWeight="normal")
        .configure_view(stroke=None)
    )
    return styled

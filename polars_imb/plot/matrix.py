"""The chart of confusion counts."""

from typing import Any

import polars as pl

from polars_imb._call.columns import Input
from polars_imb._call.labelling import common_dtype
from polars_imb._tables.confusion import confusion as confusion_table
from polars_imb.plot.arguments import call, with_arguments_of
from polars_imb.plot.drawing import Drawing
from polars_imb.plot.layout import MAX_ROWS, Chart, finish, in_order_of, refuse_above

_SHARE_OF = {"true": "its true class", "pred": "its predicted class", "all": "all rows"}


def _grid(drawing: Drawing, *, is_listed: bool) -> pl.DataFrame:
    """Every pair of classes in every group, as text with its position."""
    dtype = common_dtype(drawing.rows.schema["y_true"], drawing.rows.schema["y_pred"])
    cells = drawing.rows.with_columns(pl.col("y_true", "y_pred").cast(dtype))
    seen = pl.concat([cells["y_true"], cells["y_pred"]])
    classes = seen.unique(maintain_order=True) if is_listed else seen.unique().sort()
    groups = cells.select("group").unique(maintain_order=True)
    refuse_above(MAX_ROWS, groups.height * len(classes) ** 2, "cells")
    truth = classes.to_frame("y_true").with_row_index("row")
    prediction = classes.to_frame("y_pred").with_row_index("column")
    return (
        groups.join(truth, how="cross")
        .join(prediction, how="cross")
        .join(cells, on=["group", "y_true", "y_pred"], how="left")
        .with_columns(
            pl.col("count", "share").fill_null(0),
            *(Input(n, n, dtype, pl.col(n)).text.alias(n) for n in ("y_true", "y_pred")),
            panel=drawing.name(drawing.keys),
        )
        .sort("group", "row", "column")
    )


@with_arguments_of(confusion_table)
def confusion(**arguments: Any) -> Chart:
    """Draw the confusion counts, shaded by each true class's share so that a rare one shows.

    The arguments are those of `polars_imb.confusion`. Each segment and model gets a panel.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 0, 0, 0, 1], "pred": [0, 0, 0, 1, 1]})
    >>> df.imb.plot.confusion("y", "pred").data["share"].to_list()
    [0.75, 0.25, 0.0, 1.0]
    """
    import altair as alt

    normalize = arguments["normalize"] or "true"
    counts = call(confusion_table, arguments, normalize=normalize)
    drawing = Drawing.of(counts, ("y_true", "y_pred", "count", "share"))
    data = _grid(drawing, is_listed=arguments["labels"] is not None)
    classes = max(data["row"].n_unique(), 1)
    side = max(52 * classes, 200 if drawing.keys else 300)
    digits = ",.0f" if (data["count"] == data["count"].round()).all() else ",.4~r"
    bare: dict[str, Any] = {"ticks": False, "domain": False, "grid": False, "labelPadding": 6}
    cells = alt.Chart(width=side, height=side).encode(
        alt.X("y_pred:N", title="Predicted", sort=in_order_of("column")).axis(
            labelAngle=0 if classes < 5 else -40, **bare
        ),
        alt.Y("y_true:N", title="Actual", sort=in_order_of("row")).axis(**bare),
        tooltip=[
            alt.Tooltip("y_true:N", title="actual"),
            alt.Tooltip("y_pred:N", title="predicted"),
            alt.Tooltip("count:Q", format=digits),
            alt.Tooltip("share:Q", format=".2%"),
        ],
    )
    # The theme's colour, thinned over white, so that black text can be read under any theme.
    shade = alt.Opacity("share:Q", legend=None).scale(domain=[0, 1], range=[0.04, 0.7])
    marks = [
        cells.mark_rect(color="white"),
        cells.mark_rect().encode(shade),
        cells.mark_text(color="black", dy=-7, fontSize=14, fontWeight="bold").encode(
            alt.Text("count:Q", format=digits)
        ),
        cells.mark_text(color="black", dy=9).encode(alt.Text("share:Q", format=".1%")),
    ]
    note = f"Shaded by each count's share of {_SHARE_OF[normalize]}"
    return finish(marks, data, "Confusion counts", note, drawing.keys)

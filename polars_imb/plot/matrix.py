"""The chart of confusion counts."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from polars_imb._extras import require
from polars_imb._inputs.columns import Column, Columns, Input, Label
from polars_imb._inputs.labelling import common_dtype
from polars_imb._tables import confusion as counting
from polars_imb.plot.layout import (
    MAX_ROWS,
    Chart,
    finish,
    group_id,
    group_name,
    in_order_of,
    keys_before,
)

_SHARE_OF = {"true": "true class", "pred": "predicted class", "all": "all rows"}


def _grid(counts: pl.DataFrame, keys: list[str], *, is_listed: bool) -> pl.DataFrame:
    """Every pair of classes in every group, as text with its position."""
    dtype = common_dtype(counts.schema["y_true"], counts.schema["y_pred"])
    cells = counts.select(
        pl.col("y_true", "y_pred").cast(dtype),
        "count",
        "share",
        group=group_id(keys),
        panel=group_name(keys),
    )
    seen = pl.concat([cells["y_true"], cells["y_pred"]])
    classes = seen.unique(maintain_order=True) if is_listed else seen.unique().sort()
    groups = cells.select("group", "panel").unique(maintain_order=True)
    if (size := groups.height * len(classes) ** 2) > MAX_ROWS:
        raise ValueError(
            f"the chart would have {size:,} cells, and at most {MAX_ROWS:,} can be read; "
            "filter to fewer classes or segments"
        )
    truth = classes.to_frame("y_true").with_row_index("row")
    prediction = classes.to_frame("y_pred").with_row_index("column")
    return (
        groups.join(truth, how="cross")
        .join(prediction, how="cross")
        .join(cells.drop("panel"), on=["group", "y_true", "y_pred"], how="left")
        .with_columns(
            pl.col("count", "share").fill_null(0),
            *(Input(n, n, dtype, pl.col(n)).text.alias(n) for n in ("y_true", "y_pred")),
        )
        .sort("group", "row", "column")
    )


def confusion(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_pred: Columns,
    *,
    group_by: Columns | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    labels: Iterable[Label] | None = None,
    normalize: Literal["true", "pred", "all"] = "true",
) -> Chart:
    """Draw the confusion counts, shaded by each true class's share so that a rare one shows.

    The arguments are those of `polars_imb.confusion`. Each segment and model gets a panel.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 0, 0, 0, 1], "pred": [0, 0, 0, 1, 1]})
    >>> df.imb.plot.confusion("y", "pred").data["share"].to_list()
    [0.75, 0.25, 0.0, 1.0]
    """
    require("altair", extra="plot")
    import altair as alt

    listed = [] if labels is None else list(labels)
    counts = (
        counting.confusion(
            frame,  # type: ignore[type-var]
            y_true,
            y_pred,
            group_by=group_by,
            weight=weight,
            ignore_nulls=ignore_nulls,
            labels=listed or None,
            normalize=normalize or "true",
        )
        .lazy()
        .collect()
    )
    keys = keys_before(counts, "y_true")
    data = _grid(counts, keys, is_listed=bool(listed))
    classes = max(data["row"].n_unique(), 1)
    digits = ",.0f" if (data["count"] == data["count"].round()).all() else ",.4~r"
    cells = alt.Chart().encode(
        alt.X("y_pred:N", title="Predicted", sort=in_order_of("column")).axis(
            labelAngle=0 if classes < 5 else -40, ticks=False, domain=False, labelPadding=6
        ),
        alt.Y("y_true:N", title="Actual", sort=in_order_of("row")).axis(
            ticks=False, domain=False, labelPadding=6
        ),
        tooltip=[
            alt.Tooltip("y_true:N", title="actual"),
            alt.Tooltip("y_pred:N", title="predicted"),
            alt.Tooltip("count:Q", format=digits),
            alt.Tooltip("share:Q", format=".2%"),
        ],
    )
    shade = alt.Color("share:Q", title=["Share of", _SHARE_OF[normalize or "true"]])
    layers = [
        cells.mark_rect(stroke="white", strokeWidth=2).encode(
            shade.scale(domain=[0, 1], range=["#f4f8fc", "#0b4a8f"], interpolate="rgb").legend(
                format="%"
            )
        ),
        cells.mark_text(fontSize=15 if classes < 7 else 11).encode(
            text=alt.Text("count:Q", format=digits),
            color=alt.condition(alt.datum.share > 0.55, alt.value("white"), alt.value("black")),
        ),
    ]
    side = max(340, 64 * classes if keys else 48 * classes)
    return finish(layers, data, "Confusion counts", keys, (side, side))

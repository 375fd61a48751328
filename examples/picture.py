"""Draw the README's picture: `python examples/picture.py docs/pr.png`. Needs vl-convert-python."""

import sys

import altair as alt
from review import MODELS, simulate

import polars_imb as imb

payments = simulate()
by_region = imb.intervals(
    payments, "fraud", MODELS, group_by="region", overall=True, metrics="average_precision"
)
by_region_title = alt.Title(
    "Average precision",
    subtitle="Bars: 95% bounds",
    subtitleColor="grey",
    anchor="start",
    offset=10,
)
chart = (
    imb.plot.pr(payments, "fraud", MODELS)
    | imb.plot.calibration(payments, "fraud", MODELS)
    | imb.plot.bounds(by_region).properties(height=240, title=by_region_title)
)
styled = (
    chart.configure_view(continuousWidth=240, continuousHeight=240, stroke=None)
    .configure_axis(labelFontSize=12, titleFontSize=13, gridColor="#ececec")
    .configure_legend(orient="bottom", labelFontSize=13)
    .configure_title(fontSize=16)
    .configure_concat(spacing=36)
)
styled.save(sys.argv[1], scale_factor=1.5)

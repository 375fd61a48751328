"""Draw the README's picture: `python examples/picture.py docs/pr.png`. Needs vl-convert-python."""

import sys

from quickstart import simulate

import polars_imb as imb

chart = imb.plot.pr(simulate(), "cancer", "score", group_by="site")
chart.save(sys.argv[1], scale_factor=1.5)

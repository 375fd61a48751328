"""Curve: running counts, going down each segment's scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_imb._counts.bins import Grid
from polars_imb._counts.sums import quadrant_column, row_sums
from polars_imb._counts.tally import Tally
from polars_imb._formulas.metric import Metric
from polars_imb._formulas.order import gained, with_remainders
from polars_imb._formulas.selection import over_columns
from polars_imb._inputs.query import Keys, in_order, per_segment, within
from polars_imb._inputs.rows import Rows


@dataclass(frozen=True, eq=False)
class Curve:
    """Each segment's points in turn, from nothing flagged to everything.

    A point has the keys, `threshold`, and the `tp` and `fp` of the rows whose score is at least
    that, with their other sums, such as `tp_amount`. `threshold` is null at a point whose lowest
    score is not known. Unless the thresholds were given, what lies between two points is one tie
    or rows of one class, so that a straight line joins them.
    """

    points: pl.LazyFrame
    keys: Keys
    #: `count`, and the other sums.
    sums: Sequence[str]
    #: About how many points there are, or None if that is not known yet.
    height: int | None

    @property
    def running(self) -> list[str]:
        """The columns of running sums."""
        return [quadrant_column(quadrant, name) for name in self.sums for quadrant in ("tp", "fp")]

    def counts(self) -> pl.LazyFrame:
        """The points, with `fn`, `tn` and their sums too."""
        below = [quadrant_column(quadrant, name) for name in self.sums for quadrant in ("fn", "tn")]
        get = with_remainders(pl.col)
        return self.points.with_columns(**{name: within(get(name), self.keys) for name in below})

    def measure(self, metrics: Mapping[str, Metric]) -> pl.LazyFrame:
        """The keys and some metrics of the scores' order, in one row for each segment."""
        values = (over_columns(metric, name) for name, metric in metrics.items())
        return per_segment(self.points.with_columns(**self.steps("tp", "fp")), self.keys, *values)

    def steps(self, *columns: str) -> dict[str, pl.Expr]:
        """What each point adds to some running sums, as `step:{column}`."""
        # Shifting the whole table is far faster than shifting each of many segments.
        goes_on = pl.all_horizontal(
            True, *(pl.col(k).eq_missing(pl.col(k).shift()) for k in self.keys)
        )
        return {
            f"step:{name}": pl.when(goes_on).then(gained(pl.col(name))).otherwise(name)
            if self.keys
            else gained(pl.col(name))
            for name in columns
        }


def row_parts(rows: Rows, sums: Sequence[str]) -> dict[str, pl.Expr]:
    """What each row adds to a curve's sums. If it is empty, each row adds 1 to the count."""
    if rows.weight is None and not sums:
        return {}
    count = rows.weight.as_count if rows.weight else pl.lit(1, pl.Int64)
    return {"count": count, **row_sums(rows, sums)}


def curve_on_grid(tally: Tally, grid: Grid) -> Curve:
    """The curve of a tally whose scores are rounded down to a grid: a point for each break."""
    keys, is_positive = tally.keys, tally.rows.is_positive
    steps = {
        quadrant_column(quadrant, name): (pl.col(name) * is_in).sum()
        for name in tally.sums
        for quadrant, is_in in (("tp", is_positive), ("fp", ~is_positive))
    }
    filled = tally.cells.group_by(*keys, threshold="y_score").agg(**steps)
    places = grid.breaks.drop_nans().reverse().to_frame().lazy()
    if keys:
        segments = in_order(tally.cells.select(keys).unique(), keys)
        places = segments.join(places, how="cross", maintain_order="left_right")
    points = places.join(
        filled, [*keys, "threshold"], "left", nulls_equal=True, maintain_order="left"
    ).with_columns(within(pl.col(name).fill_null(0).cum_sum(), keys) for name in steps)
    return Curve(points, keys, tally.sums, tally.source.height)

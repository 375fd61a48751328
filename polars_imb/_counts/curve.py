"""The points of a curve: the running sums that a way of counting gives, and what follows."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.model import Model, as_threshold
from polars_imb._call.segments import MODEL, Keys, in_every_segment, join_segments, within
from polars_imb._counts.bins import Grid
from polars_imb._counts.classes import term_sums
from polars_imb._counts.counts import Counts
from polars_imb._formulas.metric import sums_of
from polars_imb._formulas.sums import COUNT, QUADRANTS, Sum, Term, merged


def running(terms: Iterable[Term]) -> list[Sum]:
    """The sums beyond the count that a curve must add up, for some terms."""
    sums = {term.sum: None for term in terms if term.sum != COUNT}
    return [each for each in sums if each.merge == "sum" and each.reads != {"threshold"}]


def extremes(terms: Iterable[Term]) -> list[Sum]:
    """The lowest and highest values that some terms read, which only cells can tell."""
    return [each for each in sums_of(terms) if each.merge != "sum"]


def row_parts(model: Model, sums: Sequence[Sum]) -> dict[str, pl.Expr]:
    """What each row adds to a curve's sums. If it is empty, each row adds 1 to the count."""
    if model.weight is None and not sums:
        return {}
    count = model.weight.as_count if model.weight else pl.lit(1, pl.Int64)
    return {"count": count, **{each.column: model.part_of(each) for each in sums}}


def previous(column: str, keys: Keys) -> pl.Expr:
    """A running sum at the point before, or 0 at a segment's first."""
    before = pl.col(column).shift(fill_value=0)
    if not keys:
        return before
    # Shifting the whole table is far faster than shifting each of many segments.
    goes_on = pl.all_horizontal(pl.col(key).eq_missing(pl.col(key).shift()) for key in keys)
    return pl.when(goes_on).then(before).otherwise(0)


def with_previous(points: pl.LazyFrame, keys: Keys) -> pl.LazyFrame:
    """Add the other columns that `Points` reads."""
    return points.with_columns_seq(_previous_counts(tuple(keys)))


@lru_cache(maxsize=256)  # building these takes longer than running them on a short curve
def _previous_counts(keys: Keys) -> list[pl.Expr]:
    return [previous(name, keys).alias(f"previous_{name}") for name in ("tp", "fp")]


def with_remainders(points: pl.LazyFrame, keys: Keys, sums: Sequence[Sum]) -> pl.LazyFrame:
    """Add `fn` and `tn` with their sums: what lies below each point."""
    below = {}
    for each in (COUNT, *sums):
        for flagged, rest in (each.term("tp"), each.term("fn")), (each.term("fp"), each.term("tn")):
            above = pl.col(flagged.column)
            below[rest.column] = within(above.last(), keys) - above
    return points.with_columns_seq(**below)


def with_terms(points: pl.LazyFrame, counts: Counts, terms: Sequence[Term]) -> pl.LazyFrame:
    """Add any other terms to points that have the four quadrants of each running sum."""
    keys, threshold = counts.call.keys, pl.col("threshold").cast(pl.Float64)
    if of_cells := [term for term in terms if term.sum.merge != "sum"]:
        if any(term.subset in QUADRANTS for term in of_cells):
            raise ValueError("a metric reads an extreme of the flagged rows; use summary")
        points = join_segments(points, term_sums(counts.cells, keys, of_cells), keys)
    columns = {}
    for term in terms:
        if term.sum.reads == {"threshold"}:  # at one threshold, every row adds the same
            rows = COUNT.term(term.subset).from_quadrants
            columns[term.column] = rows * term.sum.of(threshold=threshold)
        elif term.sum.merge == "sum" and term.subset not in QUADRANTS:
            columns[term.column] = term.from_quadrants
    return points.with_columns_seq(**columns) if columns else points


def points_on_grid(counts: Counts, grid: Grid, sums: Sequence[Sum]) -> pl.LazyFrame:
    """From cells whose scores are rounded down to a grid: a point for each given threshold."""
    call, keys, is_positive = counts.call, counts.call.keys, pl.col("is_positive")
    steps = {
        each.term(quadrant).column: merged(pl.col(each.column), "sum", is_in)
        for each in (COUNT, *sums)
        for quadrant, is_in in zip(QUADRANTS, (is_positive, ~is_positive), strict=False)
    }
    filled = counts.cells.group_by(*keys, threshold="y_score").agg(**steps)
    places = in_every_segment(counts.cells, keys, grid.breaks.drop_nans().reverse().to_frame())
    points = join_segments(places, filled, [*keys, "threshold"]).with_columns_seq(
        within(pl.col(name).fill_null(0).cum_sum(), keys) for name in steps
    )
    threshold = pl.col("threshold")
    is_given = call.by_model(lambda n: threshold.is_in(grid.shown(call.models[n].score).implode()))
    rounded = call.by_model(lambda n: as_threshold(threshold, call.models[n].score))
    return with_remainders(points, keys, sums).filter(is_given).with_columns_seq(threshold=rounded)


def in_key_order(points: pl.LazyFrame, call: Call) -> pl.LazyFrame:
    """Curves are counted model by model, but a result goes segment by segment."""
    if not (call.segment_keys and MODEL in call.keys):
        return points
    return points.sort(call.keys, nulls_last=True, maintain_order=True)

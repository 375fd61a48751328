"""The plain way to get a Curve: sort each segment's scores, in a native plan that holds them.

With weights or amounts, the curve is running sums over the sorted rows. Without, bare scores
will do, and they sort twice as fast as rows: sort all `scores`, and apart from them the
positives' scores, `hits`. A threshold's places in these two lists are its `flagged` and its `tp`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

from polars_imb._counts.curve import Curve, row_parts
from polars_imb._counts.sums import quadrant_column
from polars_imb._inputs.faults import only
from polars_imb._inputs.models import Reading
from polars_imb._inputs.query import Keys, in_order, per_segment
from polars_imb._inputs.rows import Rows, threshold_dtype
from polars_imb._inputs.slips import frame_slips
from polars_imb._polars import STREAMING_ROWS, Getter, collect, element, struct

MIN_NUMPY_ROWS = STREAMING_ROWS

#: Picks from a segment's scores, which are sorted going down, those that need a point.
Pick: TypeAlias = Callable[[pl.Expr], pl.Expr]


def _ends_tie(values: pl.Expr) -> pl.Expr:
    return values.ne_missing(values.shift(-1))


def _distinct(lists: pl.Expr) -> pl.Expr:
    """Sorted lists without their repeats."""
    return lists.list.eval(pl.element().filter(_ends_tie(pl.element())))


def _sorted_lists(score: pl.Expr, is_positive: pl.Expr) -> dict[str, pl.Expr]:
    lists = {"scores": score, "hits": score.filter(is_positive)}
    return {name: values.sort(descending=True).implode() for name, values in lists.items()}


def _sorted_by_numpy(rows: pl.DataFrame) -> pl.LazyFrame:
    """`_sorted_lists` of rows in memory. NumPy sorts them in less than half of Polars' time."""
    from polars_imb._counts.ordering import sorted_values  # NumPy loads only when it is needed

    def going_down(scores: pl.Series) -> pl.Series:
        return pl.Series(sorted_values(scores)[::-1]).implode()

    with ThreadPoolExecutor(2) as pool:
        scores, hits = pool.map(
            going_down, (rows["score"], rows["score"].filter(rows["is_positive"]))
        )
    return pl.LazyFrame({"scores": scores, "hits": hits})


def _at_every_score(get: Getter) -> dict[str, pl.Expr]:
    """A point for each row of the sorted lists. Those inside a tie have a false `is_end`."""
    scores, hits = get("scores").explode(), get("hits").explode()
    tp = hits.search_sorted(scores, "right", descending=True).cast(pl.Int64)
    return {"threshold": scores, "tp": tp, "is_end": _ends_tie(scores)}


def _around_scores(get: Getter) -> dict[str, pl.Expr]:
    """A point just above each score in `picked`, one through it, and a last one for all rows."""
    picked = get("picked").explode()

    def places(name: str) -> pl.Expr:
        values = get(name).explode()
        above = values.search_sorted(picked, "left", descending=True)
        through = values.search_sorted(picked, "right", descending=True)
        return pl.list([above, through]).explode().append(get(name).list.len()).cast(pl.Int64)

    thresholds = pl.list([pl.when(False).then(picked), picked]).explode().extend_constant(None, 1)
    return {"threshold": thresholds, "tp": places("hits"), "flagged": places("scores")}


def _running_sums(get: Getter, sums: Sequence[str]) -> dict[str, pl.Expr]:
    """A point for each of the sorted rows. Those inside a tie have a false `is_end`."""
    is_positive = get("is_positive")
    running = {
        quadrant_column(quadrant, name): (get(name) * is_in).cum_sum()
        for name in sums
        for quadrant, is_in in (("tp", is_positive), ("fp", ~is_positive))
    }
    return {"threshold": get("score"), **running, "is_end": _ends_tie(get("score"))}


def point_list(rows: Rows) -> pl.Expr:
    """An aggregation of rows: a list of the curve's points, after the one that flags nothing.

    It is one list, because each mention of a sort in an expression would run it again.
    """
    columns = {"score": rows.score.values, "is_positive": rows.is_positive, **row_parts(rows, ())}
    columns = {name: only(values, rows.counted) for name, values in columns.items()}
    if rows.weight is None:
        points = _around_scores(element)
        picked = pl.element().struct.with_fields(picked=_distinct(element("hits")))
        lists = pl.list(struct(_sorted_lists(**columns))).list.eval(picked)
        packed = lists.list.eval(pl.struct(tp=points["tp"], fp=points["flagged"]))
        return packed.list.eval(pl.element().struct.with_fields(fp=pl.field("fp") - pl.field("tp")))
    points = _running_sums(element, ["count"])
    by_score = struct(columns).sort_by(columns["score"], descending=True).implode()
    return by_score.list.eval(pl.struct(tp=points["tp"], fp=points["fp"]).filter(points["is_end"]))


def checked_rows(reading: Reading) -> Reading:
    """The rows of all models, held in memory and checked."""
    faults = []
    for rows in reading.models:
        faults += rows.faults(rows.counted)
        faults += frame_slips(rows.labelling, rows.counted, pl.len()) if rows.can_slip else []
    source = reading.source
    source.require_local("an exact answer here needs every score", "pass thresholds=[...]")
    return Reading(source.checked(source.plan, faults), reading.keys, reading.models)


def sorted_curve(
    reading: Reading, keys: Keys, sums: Sequence[str], pick: Pick | None = None
) -> Curve:
    """The curve of checked rows, at every distinct score, or at least at those of `pick`."""
    rows, plan = reading.rows, reading.source.plan
    if rows.counted is not None:
        plan = plan.filter(rows.counted)
    parts, score = row_parts(rows, sums), rows.score
    plan = plan.select(*keys, score=score.values, is_positive=rows.is_positive, **parts)
    if parts:  # a frame sorts much faster than a list does
        table, points = plan.sort("score", descending=True), _running_sums(pl.col, list(parts))
        if not reading.source.is_lazy:  # in one plan with the sort, the sums take twice as long
            table = reading.source.shared(table).plan
    else:
        table = per_segment(plan, keys, **_sorted_lists(pl.col("score"), pl.col("is_positive")))
        if not keys and (reading.source.height or 0) >= MIN_NUMPY_ROWS and score.dtype != pl.Int128:
            table = _sorted_by_numpy(collect(plan, 0))
        points = _at_every_score(pl.col)
        if pick is not None:
            table = table.with_columns(
                picked=_distinct(pl.col("scores").list.eval(pick(pl.element())))
            )
            points = _around_scores(pl.col)
    dtype = threshold_dtype(score)
    points["threshold"] = points["threshold"].cast(dtype)
    origin = {name: pl.lit(0, pl.Int64) for name in points}
    origin |= {"threshold": pl.lit(math.inf, dtype), "is_end": pl.lit(True)}
    is_numbered = not parts and pick is None  # then a point's number is its `flagged`
    table = _after_origin(table, keys, {n: (origin[n], points[n]) for n in points}, is_numbered)
    if "is_end" in points:
        table = table.filter("is_end").drop("is_end")
    if not parts:
        table = table.with_columns(fp=pl.col("flagged") - pl.col("tp")).drop("flagged")
    return Curve(table, keys, ["count", *sums], reading.source.height)


def _after_origin(
    table: pl.LazyFrame,
    keys: Keys,
    columns: Mapping[str, tuple[pl.Expr, pl.Expr]],
    is_numbered: bool,
) -> pl.LazyFrame:
    """Each segment's points in turn. `columns` has each one's first value, and all the others."""
    origin, points = ({name: pair[side] for name, pair in columns.items()} for side in (0, 1))
    if not keys:
        parts = [pl.LazyFrame().select(**origin), table.select(**points)]
        both = pl.concat(parts, how="vertical_relaxed")
        number = pl.col("flagged").cast(pl.Int64)
        return both.with_row_index("flagged").with_columns(number) if is_numbered else both
    lists = table.group_by(keys).agg(**points)
    lists = lists.with_columns(**{name: pl.concat_list(origin[name], name) for name in points})
    if is_numbered:
        lists = lists.with_columns(flagged=pl.int_ranges(pl.col("tp").list.len()))
    return in_order(lists, keys).explode(~cs.by_name(keys))

"""The plain way to get a curve: sort each segment's scores, in a native plan that holds them.

With weights or amounts, the curve is running sums over the sorted rows. Without, bare scores
will do, and they sort twice as fast as rows: sort all `scores`, and apart from them the
positives' scores, `hits`. A threshold's places in these two lists are its `flagged` and its `tp`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl
import polars.selectors as cs

from polars_imb._call.call import Call
from polars_imb._call.faults import only
from polars_imb._call.model import Model, threshold_dtype
from polars_imb._call.segments import Keys, in_order, per_segment
from polars_imb._counts.checks import with_checked_rows
from polars_imb._counts.counts import Counts
from polars_imb._counts.curve import extremes, row_parts, running, with_remainders
from polars_imb._counts.tally import Tally
from polars_imb._formulas.sums import COUNT, QUADRANTS, Sum, Term
from polars_imb._polars import STREAMING_ROWS, WIDE_INTEGERS, Getter, collect, element, struct

MIN_NUMPY_ROWS = STREAMING_ROWS

#: Picks from a segment's scores, which are sorted going down, those that need a point.
type Pick = Callable[[pl.Expr], pl.Expr]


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
    from polars_imb._counts.packed_sort import sorted_values  # NumPy loads only when it is needed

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


def _running_sums(get: Getter, sums: Sequence[Sum]) -> dict[str, pl.Expr]:
    """A point for each of the sorted rows. Those inside a tie have a false `is_end`."""
    is_positive = get("is_positive")
    sums_so_far = {
        each.term(quadrant).column: (get(each.column) * is_in).cum_sum()
        for each in (COUNT, *sums)
        for quadrant, is_in in zip(QUADRANTS, (is_positive, ~is_positive), strict=False)
    }
    return {"threshold": get("score"), **sums_so_far, "is_end": _ends_tie(get("score"))}


def point_list(model: Model) -> pl.Expr:
    """An aggregation of rows: a list of the curve's points, after the one that flags nothing.

    It is one list, because each mention of a sort in an expression would run it again.
    """
    columns = {
        "score": model.score.values,
        "is_positive": model.is_positive,
        **row_parts(model, ()),
    }
    columns = {name: only(values, model.counted) for name, values in columns.items()}
    if model.weight is None:
        points = _around_scores(element)
        picked = pl.element().struct.with_fields(picked=_distinct(element("hits")))
        lists = pl.list(struct(_sorted_lists(**columns))).list.eval(picked)
        packed = lists.list.eval(pl.struct(tp=points["tp"], fp=points["flagged"]))
        return packed.list.eval(pl.element().struct.with_fields(fp=pl.field("fp") - pl.field("tp")))
    points = _running_sums(element, ())
    by_score = struct(columns).sort_by(columns["score"], descending=True).implode()
    return by_score.list.eval(pl.struct(tp=points["tp"], fp=points["fp"]).filter(points["is_end"]))


def count_sorted(call: Call, terms: Sequence[Term], pick: Pick | None = None) -> Counts:
    """Counts with a point at every distinct score, or at least at those of `pick`."""
    call.source.require_local("an exact answer here needs every score", "pass thresholds=[...]")
    call, sums = with_checked_rows(call), running(terms)
    points = call.stacked(
        lambda number, keys: with_remainders(
            _sorted_points(call, call.models[number], keys, sums, pick), keys, sums
        )
    )
    is_short = pick is not None and not row_parts(call.model, sums)
    height = 0 if is_short else call.source.height
    if of_cells := extremes(terms):
        return replace(Tally(call, of_cells).counts(), points=points, height=height)
    return Counts(call, pl.LazyFrame(), (), height, points)


def _sorted_points(
    call: Call, model: Model, keys: Keys, sums: Sequence[Sum], pick: Pick | None
) -> pl.LazyFrame:
    source = call.source
    plan = source.plan
    if model.counted is not None:
        plan = plan.filter(model.counted)
    parts, score = row_parts(model, sums), model.score
    plan = plan.select(*keys, score=score.values, is_positive=model.is_positive, **parts)
    if parts:  # a frame sorts much faster than a list does
        table, points = plan.sort("score", descending=True), _running_sums(pl.col, sums)
        if not source.is_lazy:  # in one plan with the sort, the sums take twice as long
            table = collect(table, source.height).lazy()
    else:
        table = per_segment(plan, keys, **_sorted_lists(pl.col("score"), pl.col("is_positive")))
        if not keys and (source.height or 0) >= MIN_NUMPY_ROWS and score.dtype not in WIDE_INTEGERS:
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
    return table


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

"""Exact counts at thresholds, from each segment's sorted scores.

A curve is a struct of `threshold`, `tp` and `fp`, going down the scores, whose last row flags
everything. With weights it is the running sums of the sorted rows. Without, there is a faster
way, as bare scores sort twice as fast as rows: sort all `scores`, and apart from them the
positives' scores, `hits`. A threshold's places in the two lists are its counts.
"""

import math
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_imb.inputs import Getter, element, struct
from polars_imb.query import Query, per_segment
from polars_imb.scores.columns import Scores
from polars_imb.weights import only

#: "all": every distinct score. "steps": at least the top and bottom scores and those of
#: positives, maybe repeated. "area": steps with `fp_above`, which leaves out the step's ties.
Detail: TypeAlias = Literal["all", "steps", "area"]


def _ends_tie(values: pl.Expr) -> pl.Expr:
    return values.ne_missing(values.shift(-1))


def _bare_lists(score: pl.Expr, is_positive: pl.Expr) -> dict[str, pl.Expr]:
    # Polars sorts upwards faster, even counting the reversal when the lists are read.
    return {"scores": score.sort().implode(), "hits": score.filter(is_positive).sort().implode()}


def _bare_curve(get: Getter, detail: Detail) -> pl.Expr:
    scores, hits = (get(name).explode(empty_as_null=False) for name in ("scores", "hits"))
    visited = scores if detail == "all" else pl.concat([scores.head(1), hits, scores.tail(1)])

    threshold = visited.reverse()

    def reaching(values: pl.Expr, side: Literal["left", "right"]) -> pl.Expr:
        return values.len().cast(pl.Int64) - values.search_sorted(threshold, side)

    flagged = pl.int_range(1, scores.len() + 1) if detail == "all" else reaching(scores, "left")
    fields = {"threshold": threshold, "tp": reaching(hits, "left"), "fp": flagged}
    if detail == "area":
        fields["fp_above"] = reaching(scores, "right") - reaching(hits, "right")
    curve = struct(fields)
    if detail == "all":
        curve = curve.filter(_ends_tie(threshold))
    return curve.struct.with_fields(fp=pl.field("fp") - pl.field("tp"))


def _weighted_curve(get: Getter, detail: Detail) -> pl.Expr:
    score, is_positive, weight = get("score"), get("is_positive"), get("weight")
    curve = pl.struct(
        threshold=score, tp=(weight * is_positive).cum_sum(), fp=(weight * ~is_positive).cum_sum()
    ).filter(_ends_tie(score))
    if detail == "area":
        return curve.struct.with_fields(fp_above=pl.field("fp").shift(fill_value=0))
    return curve


def _columns(scores: Scores) -> dict[str, pl.Expr]:
    columns = {"score": scores.score.values, "is_positive": scores.is_positive}
    return {**columns, "weight": scores.weight.as_count} if scores.weight else columns


def curve_list(scores: Scores, detail: Detail) -> pl.Expr:
    """An aggregation: the curve as one list, because each mention of a sort would run it again."""
    columns = {name: only(values, scores.rows) for name, values in _columns(scores).items()}
    if scores.weight is None:
        return pl.list(struct(_bare_lists(**columns))).list.eval(_bare_curve(element, detail))
    by_score = struct(columns).sort_by(columns["score"], descending=True)
    return by_score.implode().list.eval(_weighted_curve(element, detail))


def checked_rows(query: Query[Any], source: Scores) -> tuple[pl.LazyFrame, Scores]:
    scores = source.in_columns()
    faults = scores.faults(scores.rows, tallied=False) + scores.slips(scores.rows)
    return query.checked(query.rows(*source.inputs), faults), scores


def curves(query: Query[Any], rows: pl.LazyFrame, scores: Scores, detail: Detail) -> pl.LazyFrame:
    """A column `curve`: with keys, a list per segment; without, the curve's own rows."""
    if scores.rows is not None:
        rows = rows.filter(scores.rows)
    rows = rows.select(*query.keys, **_columns(scores))
    if scores.weight:
        rows = rows.sort("score", descending=True)  # much faster than a sort in a list
        return per_segment(rows, query.keys, curve=_weighted_curve(pl.col, detail))
    lists = per_segment(rows, query.keys, **_bare_lists(pl.col("score"), pl.col("is_positive")))
    return per_segment(lists, query.keys, curve=_bare_curve(pl.col, detail))


def exact_counts(query: Query[Any], source: Scores, detail: Detail) -> pl.LazyFrame:
    """The keys, `threshold`, tp, fp, fn and tn: at `inf`, then going down the scores."""
    rows, scores = checked_rows(query, source.as_thresholds())
    table, curve = curves(query, rows, scores, detail), pl.col("curve")
    zero = pl.lit(0, pl.Float64 if scores.weight and scores.weight.is_float else pl.Int64)
    start = pl.struct(threshold=pl.lit(math.inf, scores.score.dtype), tp=zero, fp=zero)
    if query.keys:
        table = query.sorted(table).select(
            *query.keys,
            curve=pl.concat_list(start, curve),
            **{f"all_{name}": curve.list.last().struct.field(name) for name in ("tp", "fp")},
        )
        table = table.explode("curve").unnest("curve")
        positives, negatives = pl.col("all_tp"), pl.col("all_fp")
    else:
        table = table.select(curve=start.append(curve)).unnest("curve")
        positives, negatives = pl.col("tp").last(), pl.col("fp").last()
    tp, fp = pl.col("tp"), pl.col("fp")
    return table.select(*query.keys, "threshold", tp, fp, fn=positives - tp, tn=negatives - fp)

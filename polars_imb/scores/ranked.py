"""Exact counts at thresholds, from each segment's sorted scores.

A curve is `threshold`, `tp` and `fp` going down the scores; its last row flags everything.
With weights, these are running sums over the sorted rows. Without, there is a faster way, as
bare scores sort twice as fast as rows: sort all `scores`, and apart from them the positives'
scores, `hits`. A threshold's places in these two lists are its `flagged` and its `tp`.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import polars as pl
import polars.selectors as cs

from polars_imb.inputs import Getter, element, struct
from polars_imb.query import Query, per_segment
from polars_imb.scores.columns import Scores
from polars_imb.weights import only

#: "all": every distinct score. "steps": at least the top and bottom scores and those of
#: positives, maybe repeated. "area": steps with `fp_above`, which leaves out the step's ties.
Detail: TypeAlias = Literal["all", "steps", "area"]


def ends_tie(values: pl.Expr) -> pl.Expr:
    return values.ne_missing(values.shift(-1))


def _bare_lists(score: pl.Expr, is_positive: pl.Expr) -> dict[str, pl.Expr]:
    lists = {"scores": score, "hits": score.filter(is_positive)}
    return {name: values.sort(descending=True).implode() for name, values in lists.items()}


def _bare_curve(get: Getter, detail: Detail) -> dict[str, pl.Expr]:
    scores, hits = (get(name).explode(empty_as_null=False) for name in ("scores", "hits"))
    ends = get("scores").list
    steps = pl.concat_list(ends.head(1), get("hits"), ends.tail(1)).explode(empty_as_null=False)
    threshold = scores if detail == "all" else steps

    def place(values: pl.Expr, side: Literal["left", "right"]) -> pl.Expr:
        return values.search_sorted(threshold, side, descending=True).cast(pl.Int64)

    curve = {"threshold": threshold, "tp": place(hits, "right")}
    if detail == "all":  # each row's number is its `flagged`, which `exact_counts` adds
        return {**curve, "is_end": ends_tie(scores)}
    curve["flagged"] = place(scores, "right")
    if detail == "area":
        curve["fp_above"] = place(scores, "left") - place(hits, "left")
    return curve


def _weighted_curve(get: Getter, detail: Detail) -> dict[str, pl.Expr]:
    score, is_positive, weight = get("score"), get("is_positive"), get("weight")
    tp, fp = ((weight * is_in).cum_sum() for is_in in (is_positive, ~is_positive))
    is_end = ends_tie(score)
    if detail == "steps":  # a lone negative is no step, unless it is the first or the last row
        is_plain = ~is_positive & (score != score.shift(1)) & score.shift(-1).is_not_null()
        is_end &= ~is_plain.fill_null(False)
    return {"threshold": score, "tp": tp, "fp": fp, "is_end": is_end}


@dataclass(frozen=True)
class Curve:
    """How to build a curve, and to read it. Rows with a false `is_end` are inside a tie."""

    scores: Scores
    detail: Detail

    @property
    def _columns(self) -> dict[str, pl.Expr]:
        scores = self.scores
        columns = {"score": scores.score.values, "is_positive": scores.is_positive}
        return {**columns, "weight": scores.weight.as_count} if scores.weight else columns

    def reader(self, get: Getter) -> Getter:
        """Adds the columns that follow from the stored ones."""
        if self.scores.weight:
            return lambda name: get("fp").shift(fill_value=0) if name == "fp_above" else get(name)
        return lambda name: get("flagged") - get("tp") if name == "fp" else get(name)

    def as_list(self) -> pl.Expr:
        """An aggregation of rows: one list, because each mention of a sort would run it again."""
        columns = {name: only(values, self.scores.rows) for name, values in self._columns.items()}
        if self.scores.weight is None:
            lists = pl.list(struct(_bare_lists(**columns)))
            return lists.list.eval(packed(_bare_curve(element, self.detail)))
        by_score = struct(columns).sort_by(columns["score"], descending=True)
        return by_score.implode().list.eval(packed(_weighted_curve(element, self.detail)))

    def from_rows(
        self, query: Query[Any], rows: pl.LazyFrame
    ) -> tuple[pl.LazyFrame, dict[str, pl.Expr]]:
        """A frame, and the expressions that give the curve of each of its segments."""
        if self.scores.rows is not None:
            rows = rows.filter(self.scores.rows)
        rows = rows.select(*query.keys, **self._columns)
        if self.scores.weight:  # a frame sorts much faster than a list does
            return rows.sort("score", descending=True), _weighted_curve(pl.col, self.detail)
        lists = per_segment(rows, query.keys, **_bare_lists(pl.col("score"), pl.col("is_positive")))
        return lists, _bare_curve(pl.col, self.detail)


def packed(curve: dict[str, pl.Expr]) -> pl.Expr:
    """A curve as one struct, without the rows inside ties."""
    ends = curve.get("is_end")
    return struct({name: only(values, ends) for name, values in curve.items() if name != "is_end"})


def without_ties(table: pl.LazyFrame, curve: dict[str, pl.Expr]) -> pl.LazyFrame:
    return table.filter("is_end") if "is_end" in curve else table


def checked_rows(query: Query[Any], source: Scores) -> tuple[pl.LazyFrame, Scores]:
    scores = source.in_columns()
    faults = scores.faults(scores.rows, tallied=False) + scores.slips(scores.rows)
    return query.checked(query.rows(*source.inputs), faults), scores


def exact_counts(query: Query[Any], source: Scores, detail: Detail) -> pl.LazyFrame:
    """The keys, `threshold`, tp, fp, fn and tn: at `inf`, then going down the scores."""
    rows, scores = checked_rows(query, source.as_thresholds())
    curve = Curve(scores, detail)
    table, columns = curve.from_rows(query, rows)
    zero = pl.lit(0, pl.Float64 if scores.weight and scores.weight.is_float else pl.Int64)
    start = {"threshold": pl.lit(math.inf, scores.score.dtype), "is_end": pl.lit(True)}
    start = {name: start.get(name, zero) for name in columns}
    is_numbered = detail == "all" and not scores.weight
    if query.keys:
        lists = table.group_by(query.keys).agg(**columns)
        lists = lists.with_columns(**{name: pl.concat_list(start[name], name) for name in columns})
        if is_numbered:
            lists = lists.with_columns(flagged=pl.int_ranges(pl.col("tp").list.len()))
        each = ~cs.by_name(query.keys)
        last = each.as_expr().list.last().name.prefix("last:")
        table = query.sorted(lists).with_columns(last).explode(each - cs.starts_with("last:"))
    else:
        table = pl.concat([pl.LazyFrame().select(**start), table.select(**columns)])
        if is_numbered:
            table = table.with_row_index("flagged")
    get = curve.reader(pl.col)
    total = curve.reader(lambda name: pl.col(f"last:{name}") if query.keys else pl.col(name).last())
    return (
        without_ties(table, columns)
        .with_columns(fp=get("fp"))
        .select(
            *query.keys,
            "threshold",
            "tp",
            "fp",
            fn=total("tp") - pl.col("tp"),
            tn=total("fp") - pl.col("fp"),
        )
    )

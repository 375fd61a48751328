"""The `threshold=` argument, which turns scores into flags."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import polars as pl

from polars_imb._inputs.columns import Column, Input, is_number, is_text, resolve
from polars_imb._inputs.faults import Fault, among, quote, sentence
from polars_imb._inputs.query import Query, join_segments, key_column
from polars_imb._inputs.rows import Rows, as_threshold, threshold_dtype
from polars_imb._inputs.source import Source
from polars_imb._polars import col

ThresholdLike: TypeAlias = float | Column | pl.DataFrame | pl.LazyFrame


@dataclass(frozen=True, eq=False)
class Threshold:
    """A number, a column, or the result of `best_threshold`."""

    #: The columns to read from the frame: the threshold, or the keys to look it up by.
    inputs: dict[str, Input] = field(default_factory=dict)
    number: float | None = None
    #: `threshold`, `overall`, perhaps `model`, and the keys under the names of their columns.
    table: pl.LazyFrame | None = None
    keys: dict[str, Input] = field(default_factory=dict)

    @classmethod
    def of(cls, query: Query[Any], threshold: ThresholdLike, models: Sequence[str]) -> "Threshold":
        if isinstance(threshold, pl.DataFrame | pl.LazyFrame):
            return cls._of_table(query, threshold.lazy(), models)
        if isinstance(threshold, str | pl.Expr):
            return cls(query.inputs(threshold=threshold))
        if not isinstance(threshold, Real | Decimal) or math.isnan(threshold):
            raise TypeError(
                "threshold must be a number, a column or the result of best_threshold; "
                f"got {threshold!r}"
            )
        return cls(number=float(threshold))

    @classmethod
    def _of_table(
        cls, query: Query[Any], table: pl.LazyFrame, models: Sequence[str]
    ) -> "Threshold":
        schema, columns = table.collect_schema(), query.source.plan.collect_schema()
        if "threshold" not in schema or not is_number(schema["threshold"]):
            raise ValueError(
                "threshold is a frame with no numeric column 'threshold'; "
                "pass the result of best_threshold"
            )
        names = _key_names(schema, {*columns, *query.key_schema})
        has_overall = schema.get("overall") == pl.Boolean and "overall" in names
        own = ["overall"] if has_overall else []
        if "model" in names:
            # The frame may have a column `model` of its own. Then only the values can tell.
            is_named = pl.col("model").cast(pl.String).is_in(list(models)).any()
            could_be_key = "model" in columns or "model" in query.key_schema
            own += ["model"] if not could_be_key or table.select(is_named).collect().item() else []
        overall = pl.col("overall") if has_overall else pl.lit(False)
        inputs, keys, matched, fits = {}, {}, [], []
        for name in (name for name in names if name not in own):
            if name in query.key_schema:
                column = key_column(name)
                key = Input("key", name, query.key_schema[name], pl.col(column))
            elif name in columns:
                column = f"match:{name}"
                key = inputs[column] = resolve(query.source.plan, {"key": col(name)})["key"]
            else:
                raise ValueError(
                    f"threshold has the key {name!r}, which is neither a column of the frame nor "
                    "a group_by key; add it with with_columns"
                )
            if _family(schema[name]) not in (_family(key.dtype), None):
                raise TypeError(
                    f"threshold's key {name!r} is {schema[name]}, but the frame's is {key.dtype}; "
                    "cast one of them, or if the key was computed, pass the same group_by"
                )
            keys[column] = key.stored(column)
            given = col(name).cast(pl.String) if is_text(schema[name]) else col(name)
            held = given.cast(key.dtype, strict=False)
            matched.append(held.alias(column))
            # A key that the frame's dtype cannot hold must match nothing, not even a null.
            back = pl.String if is_text(schema[name]) else schema[name]
            fits.append(held.cast(back, strict=False).eq_missing(given))
        model = [pl.col("model").cast(pl.String)] if "model" in own else []
        entries = table.filter(pl.all_horizontal(True, *fits)).select(
            *matched, *model, "threshold", overall=overall
        )
        is_repeated = pl.struct(pl.exclude("threshold")).is_duplicated().any()
        message = "threshold has several rows for one segment; pass the result of best_threshold"
        small = Source(entries, 0, query.source.is_lazy)
        return cls(inputs, None, small.checked(entries, [Fault(is_repeated, message)]).plan, keys)

    def flagged_rows(self, rows: Rows, suffix: str) -> Rows:
        """A model's rows, with the columns that `flag` adds."""
        flag = Input("y_pred", rows.score.name, pl.Boolean(), pl.lit(None))
        roles = {"y_pred": flag.stored(f"y_pred{suffix}")}
        if self.table is not None:
            message = Input("threshold", "", pl.String(), pl.lit(None))
            roles["unmatched"] = message.stored(f"unmatched{suffix}")
        return rows.with_roles(**roles)

    def flag(self, plan: pl.LazyFrame, rows: Rows, suffix: str) -> pl.LazyFrame:
        """Add whether each score of a model reaches its threshold."""
        if self.table is not None:
            plan = self._looked_up(plan, self.table, rows, suffix)
        threshold = pl.col("threshold") if self.number is None else pl.lit(self.number, pl.Float64)
        dtype = threshold_dtype(rows.score)
        is_flagged = rows.score.cast(dtype).values >= as_threshold(threshold, rows.score)
        plan = plan.with_columns(is_flagged.alias(f"y_pred{suffix}"))
        return plan if self.table is None else plan.drop("threshold")

    def _looked_up(
        self, plan: pl.LazyFrame, table: pl.LazyFrame, rows: Rows, suffix: str
    ) -> pl.LazyFrame:
        """Add each row's `threshold`, and for a row that has none, a message that says so."""
        value, model = pl.col("threshold").fill_nan(None), rows.score.name
        place: list[str | pl.Expr] = []
        if "model" in table.collect_schema():
            table = table.filter(pl.col("model") == pl.lit(model))
            place.append(f" model={model!r}")
        own = table.filter(~pl.col("overall"))
        own = own.select(*self.keys, value) if self.keys else own.select(value.first())
        fallback = table.select(fallback=value.filter("overall").first())
        plan = join_segments(join_segments(plan, own, list(self.keys)), fallback, [])
        threshold = pl.coalesce("threshold", "fallback")
        is_unmatched = among(threshold.is_null(), rows.counted)
        for key in self.keys.values():
            shown = quote(key.at(pl.when(is_unmatched).then(key.values)).text).fill_null("null")
            place += [f" {key.name}=", shown]
        message = sentence(
            pl.when(is_unmatched).then(pl.lit("threshold has no value for the segment")),
            *(place or [" of all rows"]),
            "; fill it in, or add an overall row for its model, as best_threshold does with "
            "overall=True",
        )
        return plan.with_columns(
            message.alias(f"unmatched{suffix}"), threshold=threshold.fill_null(math.inf)
        ).drop("fallback")


def _key_names(schema: pl.Schema, columns: set[str]) -> list[str]:
    """A result of `best_threshold` has its keys first, but a table made by hand may not."""
    names = schema.names()
    place = names.index("threshold")
    later = [] if "tp" in names else names[place + 1 :]
    return names[:place] + [name for name in later if name in {*columns, "model", "overall"}]


def _family(dtype: pl.DataType) -> object:
    """Keys of one family can be matched. Null, which is all that is known of some, fits any."""
    if dtype == pl.Null:
        return None
    return "text" if is_text(dtype) else "number" if dtype.is_numeric() else type(dtype)

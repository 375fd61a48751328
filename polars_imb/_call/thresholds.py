"""The `threshold=` argument, which turns scores into flags."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real

import polars as pl
import polars.selectors as cs

from polars_imb._call.arguments import input_of
from polars_imb._call.columns import Column, Input, is_number, is_text
from polars_imb._call.faults import Fault, among, quote, sentence
from polars_imb._call.model import Model, as_threshold, threshold_dtype
from polars_imb._call.segments import key_column
from polars_imb._call.source import Source
from polars_imb._polars import col, join_unordered

type ThresholdLike = float | Column | pl.DataFrame | pl.LazyFrame


@dataclass(frozen=True, eq=False)
class Threshold:
    """A number, a column, or the result of `best_threshold`."""

    #: What to read from the frame: the column of thresholds, or the keys to look them up by.
    columns: dict[str, pl.Expr] = field(default_factory=dict)
    #: The number or the column.
    given: Input | None = None
    #: `threshold`, `overall`, perhaps `model`, and the keys under the names of their columns.
    table: pl.LazyFrame | None = None
    keys: dict[str, Input] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        threshold: ThresholdLike,
        source: Source,
        segment_by: Sequence[pl.Expr],
        key_schema: Mapping[str, pl.DataType],
        models: Sequence[Model],
    ) -> Threshold:
        if isinstance(threshold, pl.DataFrame | pl.LazyFrame):
            names = [model.score.name for model in models]
            return cls._of_table(threshold.lazy(), source, key_schema, names)
        if isinstance(threshold, str | pl.Expr):
            given = input_of(source, segment_by, "threshold", threshold)
            given = given.numeric(pl.Float64(), what="thresholds")
            return cls({"threshold": given.values}, given.stored("threshold"))
        if not isinstance(threshold, Real | Decimal) or math.isnan(threshold):
            raise TypeError(
                "threshold must be a number, a column or the result of best_threshold; "
                f"got {threshold!r}"
            )
        return cls(given=Input("threshold", "", pl.Float64(), pl.lit(float(threshold), pl.Float64)))

    @classmethod
    def _of_table(
        cls,
        table: pl.LazyFrame,
        source: Source,
        key_schema: Mapping[str, pl.DataType],
        models: Sequence[str],
    ) -> Threshold:
        schema, frame_schema = table.collect_schema(), source.plan.collect_schema()
        if "threshold" not in schema or not is_number(schema["threshold"]):
            raise ValueError(
                "threshold is a frame with no numeric column 'threshold'; "
                "pass the result of best_threshold"
            )
        names = _key_names(schema, {*frame_schema, *key_schema})
        has_overall = schema.get("overall") == pl.Boolean and "overall" in names
        has_models = "model" in names
        if has_models and ("model" in frame_schema or "model" in key_schema):
            # The frame has a column `model` of its own. Then only the values can tell.
            held = table.collect()
            table, has_models = held.lazy(), held["model"].cast(pl.String).is_in(models).any()
        own = [*["overall"] * has_overall, *["model"] * has_models]
        columns, keys, matched, fits = {}, {}, [], []
        for name in (name for name in names if name not in own):
            if name in key_schema:
                column, dtype = key_column(name), key_schema[name]
            elif name in frame_schema:
                column, dtype = f"match:{name}", frame_schema[name]
                columns[column] = col(name)
            else:
                raise ValueError(
                    f"threshold has the key {name!r}, which is neither a column of the frame nor "
                    "a group_by key; add it with with_columns"
                )
            if _family(schema[name]) not in (_family(dtype), None):
                raise TypeError(
                    f"threshold's key {name!r} is {schema[name]}, but the frame's is {dtype}; "
                    "cast one of them, or if the key was computed, pass the same group_by"
                )
            keys[column] = Input("key", name, dtype, pl.col(column))
            given = col(name).cast(pl.String) if is_text(schema[name]) else col(name)
            fitted = given.cast(dtype, strict=False)
            matched.append(fitted.alias(column))
            # A key that the frame's dtype cannot hold must match nothing, not even a null.
            back = pl.String if is_text(schema[name]) else schema[name]
            fits.append(fitted.cast(back, strict=False).eq_missing(given))
        model = [pl.col("model").cast(pl.String)] if has_models else []
        entries = table.filter(pl.all_horizontal(True, *fits)).select(
            *matched, *model, "threshold", overall=pl.col("overall") if has_overall else False
        )
        is_repeated = pl.struct(pl.exclude("threshold")).is_duplicated().any()
        message = "threshold has several rows for one segment; pass the result of best_threshold"
        checked = Source(entries, 0, source.is_lazy).checked(entries, [Fault(is_repeated, message)])
        return cls(columns, None, checked.plan, keys)

    def applied(
        self, source: Source, models: Sequence[Model], is_read: bool
    ) -> tuple[Source, list[Model]]:
        """The rows and the models with their flags; and their thresholds, if a sum reads those."""
        if self.table is not None:
            source = source.then(lambda rows: self._looked_up(rows, models))
        columns, flagged = {}, []
        for number, model in enumerate(models):
            score, inputs = model.score, dict(model.inputs)
            value = self.given.values if self.given else pl.col(f"found:{number}")
            added = {}
            if self.table is not None:
                message = self._unmatched(among(value.is_null(), model.counted), score.name)
                added["unmatched"] = Input("threshold", "", pl.String(), message)
                value = value.fill_null(math.inf)
            is_flagged = score.cast(threshold_dtype(score)).values >= as_threshold(value, score)
            added["y_pred"] = Input("y_pred", score.name, pl.Boolean(), is_flagged)
            if self.given and self.columns:
                inputs["threshold"] = self.given
            elif is_read:
                added["threshold"] = Input("threshold", "", pl.Float64(), value.cast(pl.Float64))
            for role, made in added.items():
                columns[f"{role}:{number}"] = made.values
                inputs[role] = made.stored(f"{role}:{number}")
            flagged.append(model.with_inputs(inputs))
        spent = cs.starts_with("found:", "match:")
        return source.then(lambda rows: rows.with_columns(**columns).drop(spent)), flagged

    def _looked_up(self, rows: pl.LazyFrame, models: Sequence[Model]) -> pl.LazyFrame:
        """Add each model's threshold, as `found:{number}`: its segment's, or the overall one."""
        assert self.table is not None
        value = pl.col("threshold").fill_nan(None)
        has_models = "model" in self.table.collect_schema()

        def each(prefix: str, is_wanted: pl.Expr) -> list[pl.Expr]:
            found = []
            for number, model in enumerate(models):
                is_own = [pl.col("model") == pl.lit(model.score.name)] * has_models
                found.append(value.filter(is_wanted, *is_own).first().alias(f"{prefix}:{number}"))
            return found

        own, fallbacks = each("found", ~pl.col("overall")), each("found:all", pl.col("overall"))
        if self.keys:
            rows = join_unordered(rows, self.table.group_by(*self.keys).agg(own), list(self.keys))
        rows = join_unordered(rows, self.table.select(fallbacks + ([] if self.keys else own)), [])
        numbers = range(len(models))
        return rows.with_columns(pl.coalesce(f"found:{n}", f"found:all:{n}") for n in numbers)

    def _unmatched(self, is_unmatched: pl.Expr, model: str) -> pl.Expr:
        """For a row that has no threshold, a message that says so."""
        assert self.table is not None
        place: list[str | pl.Expr] = []
        if "model" in self.table.collect_schema():
            place.append(f" model={model!r}")
        for key in self.keys.values():
            shown = quote(key.at(pl.when(is_unmatched).then(key.values)).text).fill_null("null")
            place += [f" {key.name}=", shown]
        start = pl.when(is_unmatched).then(pl.lit("threshold has no value for the segment"))
        return sentence(start, *(place or [" of all rows"]))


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

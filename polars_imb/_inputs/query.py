"""What all frame functions share: the segments, and the shape and kind of the result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeAlias, cast

import polars as pl
import polars.selectors as cs

from polars_imb._inputs.columns import (
    Column,
    Columns,
    Frame,
    Input,
    expressions,
    is_text,
    reads_rows,
    resolve,
    to_exprs,
    to_lazy,
)
from polars_imb._inputs.source import Source
from polars_imb._polars import col, collect

#: The columns that tell segments apart. No keys make one segment of all rows.
Keys: TypeAlias = Sequence[str]


def key_column(name: str) -> str:
    """A key's name until the result is finished, which cannot clash with a column of ours."""
    return f"key:{name}"


def per_segment(
    frame: pl.LazyFrame, keys: Keys, *aggregations: pl.Expr, **named: pl.Expr
) -> pl.LazyFrame:
    """Aggregate by the keys; without keys there is one row, even for an empty frame."""
    if keys:
        return frame.group_by(keys).agg(*aggregations, **named)
    return frame.select(*aggregations, **named)


def join_segments(left: pl.LazyFrame, right: pl.LazyFrame, keys: Keys) -> pl.LazyFrame:
    """Add to each row of `left` the columns of its segment's one row in `right`."""
    if keys:
        return left.join(right, on=keys, how="left", nulls_equal=True, maintain_order="left")
    return left.join(right, how="cross", maintain_order="left")


def within(expr: pl.Expr, keys: Keys) -> pl.Expr:
    return expr.over(keys) if keys else expr


def in_order(table: pl.LazyFrame, keys: Keys, *then: str | pl.Expr) -> pl.LazyFrame:
    by = [*keys, *then]
    return table.sort(by, nulls_last=True, maintain_order=True) if by else table


@dataclass(frozen=True, eq=False)
class Query(Generic[Frame]):
    """A frame and its segments."""

    source: Source
    key_exprs: tuple[pl.Expr, ...]
    #: The keys, under the names that the user knows.
    key_schema: dict[str, pl.DataType]
    overall: bool

    @classmethod
    def of(
        cls, frame: Frame, group_by: Columns | None = None, overall: bool = False
    ) -> "Query[Frame]":
        """The Dask functions pass a `Source` as the frame, and get a DataFrame."""
        source: Source
        if isinstance(frame, Source):
            source = frame
        elif isinstance(frame, pl.DataFrame):
            source = Source.holding(frame)
        else:
            source = Source(to_lazy(frame), None, is_lazy=True)
        keys = tuple(to_exprs(group_by, "group_by"))
        found = [item for key in keys for item in source.plan.select(key).collect_schema().items()]
        if len(dict(found)) < len(found):
            names = [name for name, _ in found]
            raise ValueError(
                f"two keys of one name in {names} cannot be grouped by; use .alias(...)"
            )
        if overall and not found:
            raise ValueError("overall=True adds up the segments, so it needs group_by")
        query = cls(source, keys, dict(found), overall)
        query.reserve(["overall"] if overall else [])
        for key in keys if source.spread else ():
            source.is_rowwise(key, "group_by")
        return query

    @staticmethod
    def at_once(
        frame: pl.DataFrame | pl.LazyFrame, group_by: Columns | None = None, overall: bool = False
    ) -> "Query[pl.DataFrame]":
        """A query that counts and checks a LazyFrame at the call, and gives a DataFrame."""
        height = frame.height if isinstance(frame, pl.DataFrame) else None
        source = Source(to_lazy(frame), height, is_lazy=False)
        return Query.of(cast("pl.DataFrame", source), group_by, overall)

    @property
    def keys(self) -> list[str]:
        return list(map(key_column, self.key_schema))

    @property
    def groupings(self) -> list[Keys]:
        """The keys of each part of the result: the segments, then perhaps all rows together."""
        return [self.keys, []] if self.overall else [self.keys]

    def inputs(self, **arguments: Column | None) -> dict[str, Input]:
        """The column arguments that were given. One that aggregates sees only its segment."""
        inputs = resolve(self.source.plan, expressions(**arguments))
        for argument, source in inputs.items():
            if (
                not self.source.is_rowwise(source.values, argument)
                and self.keys
                and reads_rows(source.values)
            ):
                inputs[argument] = source.at(source.values.over(self.key_exprs))
        return inputs

    def select(self, **columns: pl.Expr) -> Callable[[pl.LazyFrame], pl.LazyFrame]:
        """The step from the frame to its keys and these columns."""
        keys, names = [key.name.prefix(key_column("")) for key in self.key_exprs], self.keys
        # Unlike `select`, `with_columns` gives constants a value per row even if all are constant.
        return lambda plan: plan.with_columns(*keys, **columns).select(*names, *columns)

    def reserve(self, outputs: Iterable[str]) -> None:
        for name in outputs:
            if name in self.key_schema:
                raise ValueError(
                    f"group_by key {name!r} has the name of an output column; "
                    f"rename it with pl.col({name!r}).alias(...)"
                )

    def each_grouping(self, tabulate: Callable[[Keys], pl.LazyFrame]) -> pl.LazyFrame:
        """The segments' results in order, then under `overall` that of all rows together."""
        segments = tabulate(self.keys)
        if not self.overall:
            return segments
        _refuse_repeated("overall", segments)
        nulls = [pl.lit(None, dtype).alias(key_column(n)) for n, dtype in self.key_schema.items()]
        parts = [
            segments.with_columns(overall=False),
            tabulate([]).with_columns(*nulls, overall=True),
        ]
        front = [*self.keys, "overall"]
        ordered = (part.select(*front, ~cs.by_name(front)) for part in parts)
        return self._unprunable(pl.concat(ordered, how="vertical_relaxed"), "overall")

    def stack(self, names: pl.Series | None, results: Sequence[pl.LazyFrame]) -> pl.LazyFrame:
        """Put several models' results together, with their `names` as a last key."""
        if names is None:
            return results[0]
        key, front = names.name, [*self.keys, *(["overall"] if self.overall else [])]
        self.reserve([key])
        _refuse_repeated(key, results[0])
        schemas = [result.collect_schema() for result in results]
        mixed_text = [
            col(name).cast(pl.String)
            for name, dtype in schemas[0].items()
            if is_text(dtype) and any(schema[name] != dtype for schema in schemas)
        ]
        parts = [
            result.with_columns(mixed_text).select(
                *front, pl.lit(name, names.dtype).alias(key), ~cs.by_name(front)
            )
            for name, result in zip(names, results, strict=True)
        ]
        stacked = self._unprunable(pl.concat(parts, how="vertical_relaxed"), key)
        return in_order(stacked, ["overall", *self.keys] if self.overall else self.keys)

    def _unprunable(self, parts: pl.LazyFrame, marker: str) -> pl.LazyFrame:
        """Keep a later filter on `marker` from pruning a branch, and its checks with it."""
        return parts.filter(pl.col(marker).is_not_null().all()) if self.source.is_lazy else parts

    def finish(self, result: pl.LazyFrame, height: int | None) -> Frame:
        """Give the keys their names back, and the result the kind of the input.

        `height` is about how many rows the plan starts from, which chooses the engine.
        """
        if self.keys:
            self.reserve(result.collect_schema())
            result = result.rename(dict(zip(self.keys, self.key_schema, strict=True)))
        return cast("Frame", result if self.source.is_lazy else collect(result, height))


def _refuse_repeated(key: str, result: pl.LazyFrame) -> None:
    if key in result.collect_schema():
        raise ValueError(f"metrics repeats the output column {key!r}; rename it")

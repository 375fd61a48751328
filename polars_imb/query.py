"""What all frame functions share: segments, models, checks, and eager or lazy results."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic

import polars as pl
import polars.selectors as cs

from polars_imb.checks import Fault, passes, raise_first
from polars_imb.inputs import (
    Column,
    Columns,
    Frame,
    Input,
    col,
    expressions,
    is_rowwise,
    is_text,
    name_of,
    resolve,
    to_exprs,
    to_lazy,
)
from polars_imb.weights import Weight

#: Keys carry this prefix until the end, so that they cannot clash with our own columns.
_KEY = "key:"
#: Below this many rows, starting the streaming engine costs more than it saves.
STREAMING_ROWS = 100_000
_QUICK_TO_PLAN = pl.QueryOptFlags.none(simplify_expression=True)
_NO_SHARED_ROWS = pl.QueryOptFlags(comm_subplan_elim=False)


def per_segment(
    frame: pl.LazyFrame, keys: Sequence[str], *aggregations: pl.Expr, **named: pl.Expr
) -> pl.LazyFrame:
    """Aggregate by the keys; without keys there is one row, even for an empty frame."""
    if keys:
        return frame.group_by(keys).agg(*aggregations, **named)
    return frame.select(*aggregations, **named)


def join_segments(left: pl.LazyFrame, right: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Add to each row of `left` the columns of its segment's one row in `right`."""
    if keys:
        return left.join(right, on=keys, how="left", nulls_equal=True)
    return left.join(right, how="cross")


def within(expr: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    return expr.over(keys) if keys else expr


def tally(
    rows: pl.LazyFrame, by: Sequence[str], weight: Weight | None, **more: pl.Expr
) -> pl.LazyFrame:
    """The `count` of each combination; with weights, also what their checks need."""
    if weight:
        return rows.group_by(by).agg(**weight.tally(), **more)
    ones = rows.with_columns(count=pl.lit(1, pl.Int64))  # `pl.len()` stops at 2^32
    return ones.group_by(by).agg(pl.col("count").sum())


def own_scan(frame: pl.LazyFrame, column: pl.Expr, branch: int) -> pl.LazyFrame:
    """The same rows, as a plan that differs from that of every other branch.

    Where branches start alike, Polars holds their common rows in memory.
    """
    return frame.filter(column.is_null() != branch + 2)  # always true


def collect(plan: pl.LazyFrame | pl.DataFrame, rows: int | None) -> pl.DataFrame:
    """Run a plan over so many rows (None if unknown), on the engine that is faster at that size."""
    if isinstance(plan, pl.DataFrame):
        return plan
    if rows is None or rows >= STREAMING_ROWS:
        return plan.collect(engine="streaming", optimizations=_NO_SHARED_ROWS)
    return plan.collect(engine="in-memory", optimizations=_QUICK_TO_PLAN)


class Query(Generic[Frame]):
    """The frame and the arguments that every frame function takes."""

    def __init__(
        self,
        frame: Frame,
        group_by: Columns | None = None,
        weight: Column | None = None,
        ignore_nulls: bool = False,
        *,
        at_once: bool = False,
    ) -> None:
        """With `at_once`, a LazyFrame too is counted and checked at the call."""
        self.source = to_lazy(frame)
        self.frame: Frame = frame
        self.is_lazy = isinstance(frame, pl.LazyFrame) and not at_once
        self.height = frame.height if isinstance(frame, pl.DataFrame) else None
        self.weight = weight
        self.ignore_nulls = ignore_nulls
        keys = to_exprs(group_by, "group_by")
        names = [name for key in keys for name in self.source.select(key).collect_schema()]
        if len(set(names)) < len(names):
            raise ValueError(
                f"two keys of one name in {names} cannot be grouped by; use .alias(...)"
            )
        #: The internal column of each key.
        self.key_columns = {name: _KEY + name for name in names}
        self.keys = list(self.key_columns.values())
        self._key_exprs = [key.name.prefix(_KEY) for key in keys]
        self._branch: int | None = None
        self._largest = 0

    def inputs(self, **arguments: Column | None) -> dict[str, Input]:
        """The column arguments and the weight. One that aggregates sees only its segment."""
        exprs = expressions(**arguments, weight=self.weight)
        for argument, expr in exprs.items():
            if self.keys and expr.meta.root_names() and not is_rowwise(expr):
                exprs[argument] = expr.over(self._key_exprs)
        return resolve(self.source, exprs)

    def rows(self, *inputs: Input) -> pl.LazyFrame:
        """The keys, and each input under the name of its argument."""
        source = self.source
        if self._branch is not None and self.is_lazy:
            source = own_scan(source, inputs[0].values, self._branch)
            self._branch += 1
        columns = {i.argument: i.values for i in inputs}
        # Unlike `select`, `with_columns` gives constants a value per row even if all are constant.
        return source.with_columns(*self._key_exprs, **columns).select(*self.keys, *columns)

    def scan_separately(self) -> None:
        """Make each call of `rows` from now on stream the source by itself."""
        self._branch = self._branch or 0

    def checked(self, counts: pl.LazyFrame | pl.DataFrame, faults: Sequence[Fault]) -> pl.LazyFrame:
        """Counts that passed the checks, and can feed several branches from one scan."""
        if self.is_lazy:
            return (counts.lazy().filter(passes(faults).all()) if faults else counts.lazy()).cache()
        table = collect(counts, self.height)
        raise_first(table, faults)
        self._largest = max(self._largest, table.height)
        return table.lazy()

    def shared(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """A table derived from the counts, computed once for all its branches."""
        if self.is_lazy:
            return table.cache()
        return collect(table, self._largest).lazy()

    def reserve(self, outputs: Iterable[str]) -> None:
        for name in outputs:
            if name in self.key_columns:
                raise ValueError(
                    f"group_by key {name!r} has the name of an output column; "
                    f"rename it with pl.col({name!r}).alias(...)"
                )

    def each_model(
        self, models: Columns, argument: str, evaluate: Callable[[Column], pl.LazyFrame]
    ) -> pl.LazyFrame:
        """Evaluate one model, or stack a list of them under a last key, `model`."""
        if isinstance(models, str | pl.Expr):
            return evaluate(models)
        exprs = to_exprs(models, argument)
        names = [name_of(expr) for expr in exprs]
        if not names or len(set(names)) < len(names):
            raise ValueError(
                f"{argument} must list at least one model, each with its own name, but has "
                f"{names}; name expressions with .alias(...)"
            )
        by_name = dict(zip(names, exprs, strict=True))
        return self.stack(pl.Series("model", sorted(names)), lambda name: evaluate(by_name[name]))

    def stack(self, values: pl.Series, evaluate: Callable[[Any], pl.LazyFrame]) -> pl.LazyFrame:
        """Put the result for each value under the last, with the values as a last key."""
        key = values.name
        self.reserve([key])
        self.scan_separately()
        results = [evaluate(value) for value in values]
        schemas = [result.collect_schema() for result in results]
        if key in schemas[0]:
            raise ValueError(f"metrics repeats the output column {key!r}; rename it")
        mixed_text = [
            col(name).cast(pl.String)
            for name, dtype in schemas[0].items()
            if is_text(dtype) and any(schema[name] != dtype for schema in schemas)
        ]
        rest = ~cs.by_name(self.keys)
        parts = [
            result.with_columns(mixed_text).select(
                *self.keys, pl.lit(value, values.dtype).alias(key), rest
            )
            for value, result in zip(values, results, strict=True)
        ]
        stacked = pl.concat(parts, how="vertical_relaxed")
        if self.is_lazy:
            # A later filter on the key must not prune a branch, and its checks with it.
            stacked = stacked.filter(pl.col(key).is_not_null().all())
        return self.sorted(stacked)

    def sorted(self, result: pl.LazyFrame, *then: str | pl.Expr) -> pl.LazyFrame:
        by = [*self.keys, *then]
        return result.sort(by, nulls_last=True, maintain_order=True) if by else result

    def finish(self, result: pl.LazyFrame) -> Frame:
        """Give the keys their names back, and the result the kind of the input."""
        if self.keys:
            self.reserve(result.collect_schema())
            result = result.rename({column: name for name, column in self.key_columns.items()})
        if isinstance(self.frame, pl.LazyFrame):
            return result
        return collect(result, self._largest)

"""Every unstable Polars call and every trick that Polars demands, each with its reason."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

#: Reads a named value: a column of a frame, or a field of a struct.
Getter: TypeAlias = Callable[[str], pl.Expr]

#: Below this many rows, starting the streaming engine costs more than it saves.
STREAMING_ROWS = 100_000


def col(name: str) -> pl.Expr:
    """Like `pl.col`, but a name is never taken for a pattern."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return cs.by_name(name).as_expr() if is_pattern else pl.col(name)


def element(name: str) -> pl.Expr:
    """A field of the structs in a list, for `list.eval` and `list.agg`."""
    return pl.element().struct.field(name)


def struct(fields: Mapping[str, pl.Expr]) -> pl.Expr:
    return pl.struct(field.alias(name) for name, field in fields.items())


def scalar(aggregation: pl.Expr) -> pl.Expr:
    """The same value. Unless an imploded list is marked so, Polars combines it group by group."""
    return aggregation.first()


def count_true(condition: pl.Expr) -> pl.Expr:
    """A Boolean sum wraps at 2^32, and a cast to Int64 costs five times as much as this."""
    return pl.when(condition).then(pl.lit(1, pl.Int8)).otherwise(0).sum()


def float_sum(values: pl.Expr, is_above_zero: pl.Expr) -> pl.Expr:
    """The sum of floats that are 0 or more, given which of them are above 0.

    Polars slides a sum along overlapping windows by adding and subtracting, which leaves a
    residue where the sum should be 0. So whole counts decide whether it is.
    """
    return pl.when(count_true(is_above_zero) > 0).then(values.sum().clip(0)).otherwise(0.0)


def fails_on(message: pl.Expr) -> pl.Expr:
    """True where the message is null. Any text fails the query, with an error that quotes it."""
    # No text fits an Enum without categories. This is how a plan raises with no Python callback.
    return message.cast(pl.Enum([])).is_null()


def with_dtypes(
    exprs: Sequence[pl.Expr], build: Callable[[list[tuple[pl.Expr, pl.DataType]]], pl.Expr]
) -> pl.Expr:
    """Build an expression only when Polars plans the query, and knows the dtypes of `exprs`."""
    return pl.pipe_with_dtype(exprs, build)


def bin_index(values: pl.Expr, breaks: pl.Series) -> pl.Expr:
    """How many of the ascending breaks each value reaches. Unlike `search_sorted`, it streams."""
    return values.bin_intervals(breaks, labels=False)


def own_scan(frame: pl.LazyFrame, column: pl.Expr, branch: int) -> pl.LazyFrame:
    """The same rows, as a plan that differs from that of every other branch.

    Where branches start alike, Polars holds their common rows in memory.
    """
    # A Boolean is 0 or 1, and so never equals a number from 2 up: the filter keeps every row.
    return frame.filter(column.is_null() != branch + 2)


def collect(plan: pl.LazyFrame | pl.DataFrame, height: int | None) -> pl.DataFrame:
    """Run a plan over so many rows (None if unknown), on the engine that is faster at that size."""
    if isinstance(plan, pl.DataFrame):
        return plan
    if height is None or height >= STREAMING_ROWS:
        # Sharing the common start of two branches would hold its rows in memory.
        flags = pl.QueryOptFlags(comm_subplan_elim=False)
        return plan.collect(engine="streaming", optimizations=flags)
    # On few rows, optimizing a plan takes longer than running it.
    flags = pl.QueryOptFlags.none(simplify_expression=True)
    return plan.collect(engine="in-memory", optimizations=flags)


def stream(plan: pl.LazyFrame, height: int) -> Iterator[pl.DataFrame]:
    """The rows of a plan, about so many at a time and in any order."""
    # Polars reads several chunks ahead, so it is asked for short ones, which are put together here.
    chunks = plan.collect_batches(chunk_size=min(height, 2**16), maintain_order=False)
    while parts := list(islice(chunks, math.ceil(height / 2**16))):
        yield pl.concat(parts)


class DataError(pl.exceptions.InvalidOperationError, ValueError):
    """Bad data in a deferred call, raised as Polars raises it in a native plan."""


def defer(compute: Callable[[], pl.DataFrame], schema: pl.Schema) -> pl.LazyFrame:
    """A LazyFrame that calls `compute` when it is collected."""

    def run() -> pl.DataFrame:
        try:
            return compute()
        except ValueError as error:
            raise DataError(*error.args) from error

    return pl.defer(run, schema=schema)

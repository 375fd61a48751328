"""Every unstable Polars call and every trick that Polars demands, each with its reason."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import polars as pl
import polars.selectors as cs

#: Reads a named value: a column of a frame, or a field of a struct.
type Getter = Callable[[str], pl.Expr]

#: Below this many rows, starting the streaming engine costs more than it saves.
STREAMING_ROWS = 100_000

#: Sums of weights need the first, so that they cannot wrap. NumPy has neither.
INT128 = pl.Int128()
WIDE_INTEGERS = (INT128, pl.UInt128())


#: On few rows, optimizing a plan takes longer than running it.
_FEW_OPTIMIZATIONS = pl.QueryOptFlags.none(simplify_expression=True)


def is_pattern(name: str) -> bool:
    """Whether Polars would take a column's name for a pattern."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def col(name: str) -> pl.Expr:
    """Like `pl.col`, but a name is never taken for a pattern."""
    return cs.by_name(name).as_expr() if is_pattern(name) else pl.col(name)


def is_scalar(expr: pl.Expr, schema: Mapping[str, pl.DataType]) -> bool:
    return expr.meta.is_scalar(schema=schema)


def is_rowwise(expr: pl.Expr, schema: Mapping[str, pl.DataType]) -> bool:
    """Whether each row gets one value, which depends on that row alone. A constant does."""
    meta = expr.meta
    return meta.is_column() or (
        meta.is_row_separable(schema=schema)
        and (meta.is_length_preserving(schema=schema) or is_scalar(expr, schema))
    )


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


def float_sum(values: pl.Expr, is_not_zero: pl.Expr) -> pl.Expr:
    """The sum of some floats, given which of them are not 0.

    Polars slides a sum along overlapping windows by adding and subtracting, which leaves a
    residue where the sum should be 0. So whole counts decide whether it is.
    """
    return pl.when(count_true(is_not_zero) > 0).then(values.sum()).otherwise(0.0)


def zero_like(values: pl.Expr) -> pl.Expr:
    """A 0 of the same dtype, which unlike a plain one can be compared with a Boolean."""
    return pl.lit(0).cast(pl.dtype_of(values))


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


def group_sum(values: pl.Expr, height: int | None) -> pl.Expr:
    """A sum, for a group-by of so many rows (None if unknown)."""
    # From 1,000 rows Polars starts its streaming engine for a group-by, which takes five times as
    # long as the counting. It does not if an aggregation cannot stream, and `implode` cannot.
    is_few = height is not None and height < STREAMING_ROWS
    return values.implode().list.sum() if is_few else values.sum()


def join_unordered(rows: pl.LazyFrame, small: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Add the columns of a small table to many rows. Without keys, it has one row."""
    # Polars would hold the rows if it had to keep their order, or could choose the side to hold.
    if not keys:
        return rows.join(small, how="cross", build_side="force_right")
    return rows.join(small, on=keys, how="left", nulls_equal=True, build_side="force_right")


def collect(plan: pl.LazyFrame | pl.DataFrame, height: int | None) -> pl.DataFrame:
    """Run a plan over so many rows (None if unknown), on the engine that is faster at that size."""
    if isinstance(plan, pl.DataFrame):
        return plan
    if height is None or height >= STREAMING_ROWS:
        # Sharing the common start of two branches would hold its rows in memory.
        flags = pl.QueryOptFlags(comm_subplan_elim=False)
        return plan.collect(engine="streaming", optimizations=flags)
    return plan.collect(engine="in-memory", optimizations=_FEW_OPTIMIZATIONS)


def stream(plan: pl.LazyFrame, height: int) -> Iterator[pl.DataFrame]:
    """The rows of a plan, at most so many at a time and in any order."""
    # Polars reads several chunks ahead, so it is asked for short ones.
    # It would follow the user's engine affinity, and hold the source, unless it is told to stream.
    size = min(height, 2**16)
    chunks = plan.collect_batches(chunk_size=size, maintain_order=False, engine="streaming")
    return iter(chunks)


def read_through(plan: pl.LazyFrame) -> None:
    """Read every row and column of a plan and keep none, to see whether that fails."""
    plan.sink_batches(lambda _: None)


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

"""The one way in: column arguments become expressions whose dtype is known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar, cast

import polars as pl
import polars.selectors as cs

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
Column: TypeAlias = str | pl.Expr
Columns: TypeAlias = Column | Sequence[Column]
Label: TypeAlias = bool | int | float | str

#: Reads a named value: a column of a frame, or a field of a struct.
Getter: TypeAlias = Callable[[str], pl.Expr]


def col(name: str) -> pl.Expr:
    """Like `pl.col`, but a name is never taken for a pattern."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return cs.by_name(name).as_expr() if is_pattern else pl.col(name)


def element(name: str) -> pl.Expr:
    """A field of the structs in a list, for `list.eval` and `list.agg`."""
    return pl.element().struct.field(name)


def struct(fields: Mapping[str, pl.Expr]) -> pl.Expr:
    return pl.struct(field.alias(name) for name, field in fields.items())


def count_true(condition: pl.Expr) -> pl.Expr:
    """A Boolean sum wraps at 2^32, and a cast to Int64 costs five times as much as this."""
    return pl.when(condition).then(pl.lit(1, pl.Int8)).otherwise(0).sum()


def listed(values: Columns) -> Sequence[Column]:
    return values if isinstance(values, list | tuple) else [cast("Column", values)]


def to_lazy(frame: pl.DataFrame | pl.LazyFrame) -> pl.LazyFrame:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise TypeError(
            f"expected a Polars DataFrame or LazyFrame, not {type(frame).__name__}; "
            "convert it with pl.DataFrame(...)"
        )
    return frame.lazy()


def to_expr(value: Column, argument: str) -> pl.Expr:
    if isinstance(value, str):
        return col(value)
    if isinstance(value, pl.Expr):
        return value.as_expr() if isinstance(value, cs.Selector) else value
    raise TypeError(
        f"{argument} must be a column name or an expression, not {type(value).__name__}; "
        "put the values in a column of the frame"
    )


def to_exprs(values: Columns | None, argument: str) -> list[pl.Expr]:
    if values is None:
        return []
    return [to_expr(value, argument) for value in listed(values)]


def name_of(expr: pl.Expr) -> str:
    return expr.meta.output_name(raise_if_undetermined=False) or ""


def is_rowwise(expr: pl.Expr) -> bool:
    """Whether each value depends on its own row alone."""
    try:
        return expr.meta.is_row_separable()
    except pl.exceptions.PolarsError:  # it waits for a schema, as `snap` and selectors do
        return all(map(is_rowwise, expr.meta.pop()))


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


@dataclass(frozen=True)
class Input:
    """A column argument, with what is needed to read it and to name it in an error."""

    argument: str
    name: str
    dtype: pl.DataType
    values: pl.Expr = field(compare=False)

    def __str__(self) -> str:
        return f"{self.argument} column {self.name!r}"

    def at(self, values: pl.Expr) -> "Input":
        """The same argument, read from somewhere else."""
        return Input(self.argument, self.name, self.dtype, values)

    def cast(self, dtype: pl.DataType) -> "Input":
        if dtype == self.dtype:
            return self
        return Input(self.argument, self.name, dtype, self.values.cast(dtype))

    def plain(self, untyped: pl.DataType) -> "Input":
        """Replace the dtypes that only stand in for a plainer one."""
        if isinstance(self.dtype, pl.Decimal):
            return self.cast(pl.Float64() if self.dtype.scale else pl.Int128())
        return self.cast(untyped) if self.dtype == pl.Null else self

    @property
    def missing(self) -> pl.Expr:
        """Null and NaN are both missing."""
        if self.dtype.is_float():
            return self.values.is_nan().fill_null(True)
        return self.values.is_null()

    @property
    def fractional(self) -> pl.Expr:
        """For floats: present, but not a whole number."""
        return (self.values != self.values.floor()) & self.values.is_not_nan() | (
            self.values.is_infinite()
        )

    @property
    def bounded(self) -> "Input":
        """With one value for all fractions, so that counting scores by mistake fails quickly."""
        if not self.dtype.is_float():
            return self
        return self.at(pl.when(self.fractional).then(0.5).otherwise(self.values).cast(self.dtype))

    @property
    def text(self) -> pl.Expr:
        """The values as text, with a whole float printed as an integer."""
        if not self.dtype.is_float():
            return self.values.cast(pl.String)
        whole = pl.when(~self.fractional).then(self.values.cast(pl.Int128, strict=False))
        return pl.coalesce(whole.cast(pl.String), self.values.cast(pl.String))


def in_columns(roles: Sequence[str], inputs: Sequence[Input]) -> dict[str, Input]:
    """The inputs as they are read from a frame that has each under the name of its argument."""
    moved = (source.at(pl.col(source.argument)) for source in inputs)
    return dict(zip(roles, moved, strict=False))  # the last role, the weight, is optional


def expressions(**arguments: Column | None) -> dict[str, pl.Expr]:
    """The column arguments that were given, as expressions."""
    return {name: to_expr(value, name) for name, value in arguments.items() if value is not None}


def resolve(frame: pl.LazyFrame, arguments: Mapping[str, pl.Expr]) -> dict[str, Input]:
    """Look up the dtypes of a frame function's column arguments, reading no row."""
    inputs = {}
    for argument, expr in arguments.items():
        schema = frame.select(expr).collect_schema()
        if len(schema) != 1:
            raise ValueError(f"{argument} must be one column, but it selects {schema.names()}")
        [(name, dtype)] = schema.items()
        inputs[argument] = Input(argument, name, dtype, expr)
    return inputs


def with_inputs(
    arguments: Mapping[str, pl.Expr], build: Callable[[dict[str, Input]], pl.Expr]
) -> pl.Expr:
    """Build an expression when Polars plans the query, and the dtypes are known."""

    def resolved(typed: Sequence[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        return build(
            {
                argument: Input(argument, name_of(expr), dtype, expr)
                for argument, (expr, dtype) in zip(arguments, typed, strict=True)
            }
        )

    return pl.pipe_with_dtype(list(arguments.values()), resolved)


def broadcast(arguments: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
    """Give a constant, such as `pl.lit(True)`, one value per row."""
    return {
        argument: pl.repeat(expr, pl.len()).alias(name_of(expr))
        if expr.meta.is_literal(allow_aliasing=True) and expr.meta.is_scalar()
        else expr
        for argument, expr in arguments.items()
    }

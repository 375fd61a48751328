"""Column arguments, as expressions whose dtype is known."""

from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Self, TypeVar, cast

import polars as pl
import polars.selectors as cs

from polars_imb._polars import INT128, col, element, is_rowwise, is_scalar, struct, with_dtypes

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
type Column = str | pl.Expr
type Columns = Column | Sequence[Column]
type Label = bool | int | float | str


def listed(values: Columns) -> Sequence[Column]:
    return values if isinstance(values, list | tuple) else [cast("Column", values)]


def to_lazy(frame: pl.DataFrame | pl.LazyFrame) -> pl.LazyFrame:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        kind = type(frame)
        library = kind.__module__.partition(".")[0]
        name = kind.__name__ if library == "builtins" else f"a {library} {kind.__name__}"
        converter = "pl.from_pandas" if library == "pandas" else "pl.DataFrame"
        raise TypeError(
            f"expected a Polars DataFrame or LazyFrame, not {name}; "
            f"convert it with {converter}(...)"
        )
    return frame.lazy()


def to_expr(value: Column, argument: str) -> pl.Expr:
    if isinstance(value, str):
        return col(value)
    if isinstance(value, pl.Expr):
        return value.as_expr() if isinstance(value, cs.Selector) else value
    is_of_names = isinstance(value, Mapping | Set)
    advice = "give several in a list" if is_of_names else "put the values in a column of the frame"
    raise TypeError(
        f"{argument} must be a column name or an expression, not {type(value).__name__}; {advice}"
    )


def to_exprs(values: Columns | None, argument: str) -> list[pl.Expr]:
    if values is None:
        return []
    return [to_expr(value, argument) for value in listed(values)]


def expressions(**arguments: Column | None) -> dict[str, pl.Expr]:
    """The column arguments that were given, as expressions."""
    return {name: to_expr(value, name) for name, value in arguments.items() if value is not None}


def name_of(expr: pl.Expr) -> str:
    return expr.meta.output_name(raise_if_undetermined=False) or ""


def reads_rows(expr: pl.Expr) -> bool:
    """Whether the frame has any bearing on it, as it has on `pl.len()` but not on a Series."""
    inputs = expr.meta.pop()
    return any(map(reads_rows, inputs)) if inputs else not expr.meta.is_literal()


def columns_read(frame: pl.LazyFrame, expr: pl.Expr) -> set[str]:
    """The columns that an expression reads. `root_names` would miss selectors and `pl.nth`."""
    if parts := expr.meta.pop():
        return {name for part in parts for name in columns_read(frame, part)}
    return set(frame.select(expr).collect_schema()) if expr.meta.is_column_selection() else set()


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
    #: The column that `values` reads, if it is a plain one of ours. Any other input is equal to
    #: itself alone, so that a cache can never mistake one expression for another.
    column: Hashable = field(default_factory=object)

    def __str__(self) -> str:
        return f"{self.argument} column {self.name!r}"

    def at(self, values: pl.Expr) -> Self:
        """The same argument, read from somewhere else."""
        return type(self)(self.argument, self.name, self.dtype, values)

    def stored(self, column: str) -> Self:
        """The same argument, read from a column of ours."""
        return type(self)(self.argument, self.name, self.dtype, pl.col(column), column)

    def cast(self, dtype: pl.DataType) -> Input:
        if dtype == self.dtype:
            return self
        return Input(self.argument, self.name, dtype, self.values.cast(dtype))

    def plain(self, untyped: pl.DataType) -> Input:
        """With a Decimal as a float or an integer, and a column of the dtype Null as `untyped`."""
        if isinstance(self.dtype, pl.Decimal):
            return self.cast(pl.Float64() if self.dtype.scale else INT128)
        return self.cast(untyped) if self.dtype == pl.Null else self

    def numeric(self, untyped: pl.DataType, *, what: str) -> Input:
        """As `plain`, for an argument that must hold numbers."""
        source = self.plain(untyped)
        if is_number(source.dtype):
            return source
        column = f"pl.col({self.name!r})"
        if isinstance(source.dtype, pl.Enum):
            advice = f"use {column}.to_physical() for the order of its categories"
        elif isinstance(source.dtype, pl.List | pl.Array):
            namespace = "list" if isinstance(source.dtype, pl.List) else "arr"
            advice = f"pick one element, as in {column}.{namespace}.get(1)"
        elif is_text(source.dtype):
            advice = f"use {column}.cast(pl.String).cast(pl.Float64)"
        else:
            advice = "compute a number from it"
        raise TypeError(f"{source} has dtype {source.dtype}; {what} must be numbers, so {advice}")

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
    def bounded(self) -> Input:
        """With one value for all fractions, so that counting scores by mistake fails quickly."""
        if not self.dtype.is_float():
            return self
        return self.at(pl.when(self.fractional).then(0.5).otherwise(self.values).cast(self.dtype))

    @property
    def text(self) -> pl.Expr:
        """The values as text, with a whole float printed as an integer."""
        if not self.dtype.is_float():
            return self.values.cast(pl.String)
        whole = pl.when(~self.fractional).then(self.values.cast(INT128, strict=False))
        return pl.coalesce(whole.cast(pl.String), self.values.cast(pl.String))


def resolve(frame: pl.LazyFrame, arguments: Mapping[str, pl.Expr]) -> dict[str, Input]:
    """Look up the dtypes of a frame function's column arguments, reading no row."""
    inputs = {}
    for argument, expr in arguments.items():
        schema = frame.select(expr).collect_schema()
        if len(schema) != 1:
            raise ValueError(
                f"{argument} must be one column, but it selects {schema.names()}; "
                "give several models in a list"
            )
        [(name, dtype)] = schema.items()
        inputs[argument] = Input(argument, name, dtype, expr)
    return inputs


type Build = Callable[[dict[str, Input]], pl.Expr]


def with_inputs(arguments: Mapping[str, pl.Expr], build: Build) -> pl.Expr:
    """Build an expression when Polars plans the query, and the arguments' dtypes are known."""

    def resolved(typed: Sequence[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        pairs = zip(arguments, typed, strict=True)
        return build({name: Input(name, name_of(e), dtype, e) for name, (e, dtype) in pairs})

    return with_dtypes(list(arguments.values()), resolved)


def aggregate_inputs(arguments: Mapping[str, pl.Expr], build: Build) -> pl.Expr:
    """As `with_inputs`, for an aggregation: each input has one fixed value for each row."""

    def with_schema(inputs: dict[str, Input]) -> pl.Expr:
        if all(source.values.meta.is_column() for source in inputs.values()):
            return build(inputs)
        roots = {root: None for i in inputs.values() for root in i.values.meta.root_names()}
        if not roots:
            return per_row(inputs, {})
        return with_dtypes(
            list(map(col, roots)), lambda typed: per_row(inputs, {name_of(e): d for e, d in typed})
        )

    def per_row(inputs: dict[str, Input], schema: dict[str, pl.DataType]) -> pl.Expr:
        columns = {
            name: pl.repeat(i.values, pl.len()) if is_scalar(i.values, schema) else i.values
            for name, i in inputs.items()
        }
        if all(is_rowwise(source.values, schema) for source in inputs.values()):
            return build({name: inputs[name].at(values) for name, values in columns.items()})
        # An aggregation mentions each input several times, and a shuffle would differ each time.
        # Packing the inputs into a list evaluates them once.
        packed = struct(columns).implode()
        return packed.list.agg(build({name: inputs[name].at(element(name)) for name in inputs}))

    return with_inputs(arguments, with_schema)

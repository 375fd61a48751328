"""The one way from a Call to its result: count, evaluate, finish."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, cast

import polars as pl

from polars_imb._call.call import Call, refuse_keys
from polars_imb._call.segments import MODEL, OVERALL, key_column
from polars_imb._polars import col, collect, defer


class _Sized(Protocol):
    @property
    def height(self) -> int | None:
        """About how many rows were counted out, if known. It chooses Polars' engine."""


def run[Frame: (pl.DataFrame, pl.LazyFrame), Counted: _Sized](
    frame: Frame,
    call: Call,
    count: Callable[[Call], Counted],
    evaluate: Callable[[Counted], pl.LazyFrame],
    *,
    is_native: bool = True,
) -> Frame:
    """The result, of the same kind as the frame. `evaluate` gives the keys in order.

    A lazy call is one native plan if `is_native`. Otherwise `count` runs Python on the rows, and
    is deferred until the result is collected. So is any call with a score column for each class.
    """
    if call.source.is_lazy and (not is_native or call.task.classes_with_scores):
        # A run on no rows gives the schema, and raises the errors that the arguments alone cause.
        empty = call.emptied()
        schema = finish(empty, evaluate(count(empty))).collect_schema()
        at_once = call.on(replace(call.source, is_lazy=False))
        return defer(lambda: run(pl.DataFrame(), at_once, count, evaluate), schema)  # type: ignore[return-value]
    counts = count(call)
    result = finish(call, evaluate(counts))
    return cast("Frame", result if call.source.is_lazy else collect(result, counts.height))


def finish(call: Call, table: pl.LazyFrame) -> pl.LazyFrame:
    """Put the keys first, as users know them."""
    if not call.keys:
        return table
    schema = table.collect_schema()
    outputs = [name for name in schema if name not in call.keys]
    keys = {name: pl.col(key_column(name)) for name in call.key_schema}
    added = {"overall": pl.col(OVERALL)} if call.overall else {}
    if call.names is not None and MODEL in schema:  # unless it was averaged over
        added[call.names.name] = name_of_model(call.names)
    refuse_keys(call.key_schema, [*outputs, *added])
    for name in added.keys() & outputs:
        raise ValueError(f"metrics repeats the output column {name!r}; rename it")
    return table.select_seq(
        *(key.alias(name) for name, key in (keys | added).items()), *map(col, outputs)
    )


def name_of_model(names: pl.Series) -> pl.Expr:
    return pl.lit(names).gather(pl.col(MODEL))

"""Results that read their rows at once: in a lazy call, only when the result is collected."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from polars_imb._inputs.columns import Frame
from polars_imb._inputs.models import Models, Reading
from polars_imb._inputs.query import Query
from polars_imb._polars import collect, defer


class Result(NamedTuple):
    """A table that is yet to be finished, and about how many rows its plan starts from."""

    plan: pl.LazyFrame
    height: int | None


def when_collected(
    query: Query[Frame], reading: Reading, compute: Callable[[Reading], Result]
) -> Frame:
    """Finish the result of `compute`, which is free to read the rows when it is called."""
    if not query.source.is_lazy:
        return query.finish(*compute(reading))
    # Computing on no rows gives the schema, and raises the errors that the arguments alone cause.
    empty = reading.holding(pl.DataFrame(schema=reading.source.plan.collect_schema()))
    schema = compute(empty).plan.collect_schema()
    at_once = replace(reading, source=replace(reading.source, is_lazy=False))
    return query.finish(defer(lambda: collect(*compute(at_once)), schema), None)


def in_turn(results: Sequence[Result]) -> list[pl.LazyFrame]:
    """Compute the tables one by one. Streaming many branches at once takes quadratic time."""
    return [collect(*result).lazy() for result in results]


def each_model(
    query: Query[Frame],
    models: Models,
    tabulate: Callable[[Reading], list[Result]],
    *,
    reads_at_once: bool = False,
) -> Frame:
    """Finish the tables that `tabulate` makes of all models, read together.

    A mapping may have hundreds of classes, which are too many branches for a native plan.
    """
    is_deferred = reads_at_once or bool(models.rows[0].task.scored)

    def compute(reading: Reading) -> Result:
        results = tabulate(reading)
        if is_deferred and len(results) > 1:
            return Result(query.stack(models.names, in_turn(results)), 0)
        return Result(query.stack(models.names, [r.plan for r in results]), results[0].height)

    reading = models.read_together()
    return (
        when_collected(query, reading, compute) if is_deferred else query.finish(*compute(reading))
    )

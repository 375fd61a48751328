"""Where the rows are: in memory, behind a lazy plan, or shared out over a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import polars as pl

from polars_imb._inputs.columns import is_rowwise
from polars_imb._inputs.faults import Fault, passes, raise_first
from polars_imb._polars import collect

Part = TypeVar("Part")


class Spread(Protocol):
    """Runs `work` on each share of the rows, wherever that is, and adds up the results."""

    def __call__(
        self, work: Callable[[pl.LazyFrame], Part], add: Callable[[Sequence[Part]], Part]
    ) -> Part: ...


@dataclass(frozen=True, eq=False)
class Source:
    plan: pl.LazyFrame
    #: How many rows there are, if they are in memory.
    height: int | None
    #: Whether counting and checking wait until the result is collected.
    is_lazy: bool
    #: Set if the rows are on a cluster. `plan` then only tells their schema.
    spread: Spread | None = None

    @classmethod
    def holding(cls, rows: pl.DataFrame) -> "Source":
        return cls(rows.lazy(), rows.height, is_lazy=False)

    def then(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> "Source":
        """The rows after a step of the plan, which on a cluster each share takes by itself."""
        before = self.spread
        if before is None:
            return replace(self, plan=step(self.plan))

        def spread(
            work: Callable[[pl.LazyFrame], Part], add: Callable[[Sequence[Part]], Part]
        ) -> Part:
            return before(lambda share: work(step(share)), add)

        return replace(self, plan=step(self.plan), spread=spread)

    def require_local(self, what: str, remedy: str) -> None:
        if self.spread is not None:
            raise ValueError(f"{what}, but each worker sees only a share of the rows; {remedy}")

    def is_rowwise(self, expr: pl.Expr, argument: str) -> bool:
        """Whether an argument looks at one row at a time, which on a cluster it must."""
        if expr.meta.is_column() or is_rowwise(expr, self.plan.collect_schema()):
            return True
        self.require_local(
            f"{argument} looks beyond its own row",
            "compute that value first, and pass it as a literal",
        )
        return False

    def shared(self, plan: pl.LazyFrame | pl.DataFrame) -> "Source":
        """A table made from these rows, computed once however many branches read it."""
        if self.is_lazy:
            return Source(plan.lazy().cache(), None, is_lazy=True)
        return Source.holding(collect(plan, self.height))

    def checked(self, plan: pl.LazyFrame | pl.DataFrame, faults: Sequence[Fault]) -> "Source":
        """As `shared`, for a table that must pass some checks."""
        if self.is_lazy:
            # A filter on whole-column reductions is one that no later step can move or drop.
            return self.shared(plan.lazy().filter(passes(faults).all()) if faults else plan)
        table = collect(plan, self.height)
        raise_first(table, faults)
        return Source.holding(table)

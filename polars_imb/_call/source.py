"""Where the rows are: in memory, behind a lazy plan, or shared out among Dask's workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol

import polars as pl

from polars_imb._call.columns import to_lazy
from polars_imb._call.faults import Fault, passes, raise_first
from polars_imb._polars import collect, is_rowwise

type Step = Callable[[pl.LazyFrame], pl.LazyFrame]


class Workers(Protocol):
    """Machines that each have some shares of the rows, at first as LazyFrames."""

    def reduce[Part](
        self, work: Callable[[Any], Part], add: Callable[[Sequence[Part]], Part]
    ) -> Part:
        """Call `work` on each share, and add up the results."""

    def keep(self, work: Callable[[Any], object]) -> Workers:
        """Call `work` on each share once. Its results stay there, as the new shares."""


@dataclass(frozen=True, eq=False)
class Source:
    plan: pl.LazyFrame
    #: How many rows there are, if they are in memory.
    height: int | None
    #: Whether counting and checking wait until the result is collected.
    is_lazy: bool = False
    #: Set if they have the rows. `plan` then only tells the schema.
    workers: Workers | None = None
    #: What `plan` does to the user's frame, so that the same can be done to other rows.
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, frame: pl.DataFrame | pl.LazyFrame | Source, *, at_once: bool) -> Source:
        """With `at_once`, a LazyFrame too is read at the call. Dask's functions pass a Source."""
        if isinstance(frame, Source):
            return frame
        if isinstance(frame, pl.DataFrame):
            return cls.holding(frame)
        return cls(to_lazy(frame), None, is_lazy=not at_once)

    @classmethod
    def holding(cls, rows: pl.DataFrame) -> Source:
        return cls(rows.lazy(), rows.height)

    def then(self, step: Step) -> Source:
        return Source(step(self.plan), self.height, self.is_lazy, self.workers, (*self.steps, step))

    def with_rows(self, frame: pl.DataFrame) -> Source:
        """The same steps, on another frame with the same columns."""
        return reduce(Source.then, self.steps, Source.holding(frame))

    def on_share[Part](
        self, work: Callable[[pl.LazyFrame], Part]
    ) -> Callable[[pl.LazyFrame], Part]:
        """`work` after the steps, to send to a worker."""
        steps = self.steps
        return lambda share: work(reduce(lambda rows, step: step(rows), steps, share))

    def require_local(self, what: str, remedy: str) -> None:
        if self.workers is not None:
            raise ValueError(f"{what}, but each worker sees only a share of the rows; {remedy}")

    def is_rowwise(self, expr: pl.Expr, argument: str) -> bool:
        """Whether an argument looks at one row at a time, which on a worker it must."""
        if expr.meta.is_column() or is_rowwise(expr, self.plan.collect_schema()):
            return True
        self.require_local(
            f"{argument} looks beyond its own row",
            "compute that value first, and pass it as a literal",
        )
        return False

    def held(self) -> Source:
        """The same rows, read once however many branches of a plan use them."""
        if self.is_lazy:
            return replace(self, plan=self.plan.cache())
        # Streaming would cut rows that are in memory into chunks, which NumPy must join again.
        return Source.holding(collect(self.plan, None if self.height is None else 0))

    def checked(self, table: pl.LazyFrame | pl.DataFrame, faults: Sequence[Fault]) -> Source:
        """A table made from these rows, held once it has passed some checks."""
        if self.is_lazy:
            # A filter on a whole-column reduction is one that no later step can move or drop. So
            # no fault is hidden, and no branch can take a read of its own.
            is_sound = passes(faults) if faults else pl.len() >= 0
            return replace(self, plan=table.lazy().filter(is_sound.all()).cache())
        found = collect(table, self.height)
        raise_first(found, faults)
        return Source.holding(found)

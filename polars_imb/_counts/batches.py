"""Reading a source in batches, more than once, on all cores or on a cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic

import polars as pl

from polars_imb._inputs.faults import SOURCE_CHANGED
from polars_imb._inputs.models import fingerprint
from polars_imb._inputs.source import Part, Source
from polars_imb._polars import collect, stream

BATCH_ROWS = 2**20
_MAX_THREADS = 8  # each holds a batch


class Reader:
    """Reads a source as often as asked, and fails if two reads saw different rows.

    A source that fits one batch is read only once, and kept.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        # A wide source gets shorter batches, so that they take about the same memory.
        width = len(source.plan.collect_schema()) if source.height is None else 0
        self._batch_rows = max(BATCH_ROWS // min(max(width // 3, 1), 8), 1)
        self._rows = None if source.height is None else collect(source.plan, source.height)
        self._fingerprint: int | None = None

    def read(
        self,
        count: Callable[[pl.DataFrame], Part],
        add: Callable[[Sequence[Part]], Part],
        height: int | None = None,
    ) -> Part:
        """Count batches of at least `height` rows, and add up the results.

        With no `height`, rows in memory are one batch, as Polars shares them out by itself.
        """
        size = max(self._batch_rows, height or 0)
        if self._rows is not None:
            if height is None or self._rows.height <= size:
                return count(self._rows)
            return _fold(count, add, self._rows.iter_slices(size))
        job = _Job(count, add, size)
        if self._source.spread is not None:
            found, total = self._source.spread(job.count_plan, job.add_parts)
        else:
            batches = _batches(self._source.plan, size)
            start = list(islice(batches, 2))
            if len(start) == 1 and self._fingerprint is None:
                self._rows = start[0]
                return count(self._rows)
            found, total = _fold(job.count_batch, job.add_parts, chain(_drained(start), batches))
        if self._fingerprint not in (None, found):
            raise ValueError(SOURCE_CHANGED)
        self._fingerprint = found
        return total


@dataclass(frozen=True)
class _Job(Generic[Part]):
    """A count, with the fingerprint of the rows that it saw."""

    count: Callable[[pl.DataFrame], Part]
    add: Callable[[Sequence[Part]], Part]
    height: int

    def count_batch(self, batch: pl.DataFrame) -> tuple[int, Part]:
        hashes = fingerprint((pl.nth(index), dtype) for index, dtype in enumerate(batch.dtypes))
        return collect(batch.lazy().select(hashes.sum()), 0).item(), self.count(batch)

    def add_parts(self, parts: Sequence[tuple[int, Part]]) -> tuple[int, Part]:
        return sum(found for found, _ in parts) % 2**64, self.add([part for _, part in parts])

    def count_plan(self, plan: pl.LazyFrame) -> tuple[int, Part]:
        return _fold(self.count_batch, self.add_parts, _batches(plan, self.height))


def _batches(plan: pl.LazyFrame, height: int) -> Iterator[pl.DataFrame]:
    """At least one batch, so that a source with no rows is counted like any other."""
    batches = stream(plan, height)
    yield next(batches, pl.DataFrame(schema=plan.collect_schema()))
    yield from batches


def _drained(batches: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Give the batches away, so that their memory is freed once they are used."""
    while batches:
        yield batches.pop()


def _fold(
    count: Callable[[pl.DataFrame], Part],
    add: Callable[[Sequence[Part]], Part],
    batches: Iterator[pl.DataFrame],
) -> Part:
    """Count the batches on all cores, holding only those that are being counted."""
    threads = min(pl.thread_pool_size(), _MAX_THREADS)
    running: deque[Future[Part]] = deque()
    total: list[Part] = []
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            running.append(pool.submit(count, batch))
            del batch  # or it would outlive its count
            if len(running) == threads:
                total = [add([*total, running.popleft().result()])]
        return add([*total, *(future.result() for future in running)])

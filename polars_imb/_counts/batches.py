"""Reading a source once, in batches, and going through those as often as a count needs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import Self

import polars as pl

from polars_imb._call.source import Part, Source
from polars_imb._counts.kept import Kept
from polars_imb._polars import collect, stream

BATCH_ROWS = 2**20
_MAX_THREADS = 8  # each holds a batch


class Batches:
    """The first `fold` reads the source. Inside `with`, it keeps the rows for further ones."""

    def __init__(self, source: Source) -> None:
        self._source = source
        # A wide source gets shorter batches, so that they take about the same memory.
        width = len(source.plan.collect_schema()) if source.height is None else 0
        self._batch_rows = max(BATCH_ROWS // min(max(width // 3, 1), 8), 1)
        self._rows = None if source.height is None else collect(source.plan, source.height)
        self._is_read, self._workers = False, source.workers
        self._kept: Kept | None = None

    def __enter__(self) -> Self:
        self._kept = Kept()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._kept is not None
        self._kept.close()

    def fold(
        self,
        count: Callable[[pl.DataFrame], Part],
        add: Callable[[Sequence[Part]], Part],
        height: int | None = None,
    ) -> Part:
        """Count batches of at least `height` rows, and add up the results.

        With no `height`, rows in memory are one batch, as Polars shares them out by itself.
        """
        size, is_first = max(self._batch_rows, height or 0), not self._is_read
        self._is_read = True
        if self._rows is not None:
            if height is None or self._rows.height <= size:
                return count(self._rows)
            return _fold(count, add, self._rows.iter_slices(size))
        if self._workers is not None:
            if is_first:
                packing = partial(_packed, height=self._batch_rows)
                self._workers = self._workers.keep(self._source.on_share(packing))
            return self._workers.reduce(partial(_fold_packed, count, add, size), add)
        if not is_first:
            assert self._kept is not None
            return _fold(count, add, _regrouped(self._kept, size))
        batches = _read(self._source.plan, size)
        start = deque(islice(batches, 2))
        if len(start) == 1:
            self._rows = start[0]
            return count(self._rows)
        batches = chain((start.popleft() for _ in range(2)), batches)

        def keep_and_count(batch: pl.DataFrame) -> Part:
            if self._kept is not None:
                self._kept.add(batch)
            return count(batch)

        return _fold(keep_and_count, add, batches)


def _read(plan: pl.LazyFrame, height: int) -> Iterator[pl.DataFrame]:
    """At least one batch, so that a source with no rows is counted like any other."""
    batches = _regrouped(stream(plan, height), height)
    yield next(batches, pl.DataFrame(schema=plan.collect_schema()))
    yield from batches


def _regrouped(batches: Iterable[pl.DataFrame], height: int) -> Iterator[pl.DataFrame]:
    """The same rows, at least so many at a time, but for the last."""
    parts: list[pl.DataFrame] = []
    for batch in batches:
        parts.append(batch)
        del batch
        if sum(map(len, parts)) >= height:
            yield pl.concat(parts.pop() for _ in range(len(parts)))
    if parts:
        yield pl.concat(parts)


def _packed(plan: pl.LazyFrame, height: int) -> list[bytes]:
    """A share's batches as bytes, whose size Dask knows, and which it can move to its disk."""
    return [batch.write_ipc(None).getvalue() for batch in _read(plan, height)]


def _fold_packed(
    count: Callable[[pl.DataFrame], Part],
    add: Callable[[Sequence[Part]], Part],
    height: int,
    packed: Sequence[bytes],
) -> Part:
    return _fold(count, add, _regrouped(map(pl.read_ipc, packed), height))


def _fold(
    count: Callable[[pl.DataFrame], Part],
    add: Callable[[Sequence[Part]], Part],
    batches: Iterable[pl.DataFrame],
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

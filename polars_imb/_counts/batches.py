"""Reading a source once, in batches, and going through those as often as a count needs."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from typing import IO, Self

import polars as pl

from polars_imb._call.source import Part, Source
from polars_imb._polars import collect, stream

BATCH_ROWS = 2**20
#: Batches beyond this many bytes wait in a temporary file.
MEMORY_BYTES = 2**27
_MAX_THREADS = 8  # each holds a batch


class Batches:
    """The first `fold` reads the source. Inside `with`, it keeps the rows for further ones."""

    def __init__(self, source: Source) -> None:
        self._source = source
        # A wide source gets shorter batches, so that they take about the same memory.
        width = len(source.plan.collect_schema()) if source.height is None else 0
        self._batch_rows = max(BATCH_ROWS // min(max(width // 3, 1), 8), 1)
        self._rows = None if source.height is None else collect(source.plan, source.height)
        self._keeps = self._is_read = False
        self._workers = source.workers
        self._held: list[pl.DataFrame] = []
        self._file: IO[bytes] | None = None
        self._ends = [0]  # of the batches in the file
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._keeps = True
        return self

    def __exit__(self, *_: object) -> None:
        self._held.clear()
        self._cleanup.close()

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
        assert is_first or self._keeps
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
            return _fold(count, add, _regrouped(self._kept(), size))
        batches = _read(self._source.plan, size)
        start = deque(islice(batches, 2))
        if len(start) == 1:
            self._rows = start[0]
            return count(self._rows)
        batches = chain((start.popleft() for _ in range(2)), batches)
        return _fold(count, add, map(self._keep, batches) if self._keeps else batches)

    def _keep(self, batch: pl.DataFrame) -> pl.DataFrame:
        size = sum(each.estimated_size() for each in (*self._held, batch))
        if self._file is None and size <= MEMORY_BYTES:
            self._held.append(batch)
            return batch
        try:
            if self._file is None:
                # It has no name, so no one else can open it, and it is gone however we end.
                self._file = self._cleanup.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            # The memory is better spent on the counting that follows.
            for each in (*self._held, batch):
                each.write_ipc(self._file)
                self._ends.append(self._file.tell())
        except OSError as error:
            raise OSError(
                f"the rows do not fit the temporary folder {tempfile.gettempdir()!r}: {error}; "
                "free some space, or set the environment variable TMPDIR to another folder"
            ) from error
        self._held.clear()
        return batch

    def _kept(self) -> Iterator[pl.DataFrame]:
        yield from self._held
        for start, end in zip(self._ends, self._ends[1:], strict=False):
            assert self._file is not None
            self._file.seek(start)
            yield pl.read_ipc(self._file.read(end - start))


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

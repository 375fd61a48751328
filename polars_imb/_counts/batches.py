"""Reading a source once, in batches, and going through those as often as a count needs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import Protocol, Self

import polars as pl

from polars_imb._call.source import Source
from polars_imb._counts.kept import Kept
from polars_imb._polars import collect, stream

BATCH_ROWS = 2**20
_MAX_THREADS = 8  # each holds a batch
_RARE_SHARE = 1 / 8


class _Rows(Protocol):
    @property
    def height(self) -> int: ...


class Batches:
    """The first `fold` reads the source. Inside `with`, it keeps the rows for further ones."""

    def __init__(self, source: Source, rare: pl.Expr | None = None) -> None:
        """`rare` picks some rows, for a later fold that needs no others."""
        self._source, self._rare = source, rare
        # A wide source gets shorter batches, so that they take about the same memory.
        width = len(source.plan.collect_schema()) if source.height is None else 0
        self._batch_rows = max(BATCH_ROWS // min(max(width // 3, 1), 8), 1)
        self._rows = None if source.height is None else collect(source.plan, source.height)
        self._is_read, self._workers = False, source.workers
        self._kept: Kept | None = None
        self._kept_rare = Kept(share=_RARE_SHARE)

    def __enter__(self) -> Self:
        self._kept = Kept()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._kept is not None
        self._kept.close()
        self._kept_rare.close()

    def fold[Part](
        self,
        count: Callable[[pl.DataFrame], Part],
        add: Callable[[Sequence[Part]], Part],
        height: int | None = None,
        *,
        only_rare: bool = False,
    ) -> Part:
        """Count batches of at least `height` rows, and add up the results.

        With no `height`, rows in memory are one batch, as Polars shares them out by itself. With
        `only_rare`, the batches may lack all other rows.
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
            kept = self._kept_rare if only_rare and self._rare is not None else self._kept
            # Each thread loads its own batch, so that the one that waits its turn takes no memory.
            return _fold(lambda group: count(kept.load(group)), add, _groups(kept, size))
        batches = _read(self._source.plan, size)
        start = deque(islice(batches, 2))
        if len(start) == 1:
            self._rows = start[0]
            return count(self._rows)
        batches = chain((start.popleft() for _ in range(2)), batches)
        return _fold(lambda batch: count(self._keep(batch)), add, batches)

    def _keep(self, batch: pl.DataFrame) -> pl.DataFrame:
        if self._kept is not None:
            self._kept.add(batch)
        if (rare := self._rare) is not None:
            # A second copy of a few rows spares a pass through all. Of many, it would not pay.
            is_rare = collect(batch.lazy().select(rare), 0).to_series()
            if is_rare.sum() > _RARE_SHARE * batch.height:
                self._rare = None  # give up on the copy
            else:
                self._kept_rare.add(pl.DataFrame([column.filter(is_rare) for column in batch]))
        return batch


def _read(plan: pl.LazyFrame, height: int) -> Iterator[pl.DataFrame]:
    """At least one batch, so that a source with no rows is counted like any other."""
    batches = map(pl.concat, _groups(stream(plan, height), height))
    yield next(batches, pl.DataFrame(schema=plan.collect_schema()))
    yield from batches


def _groups[Rows: _Rows](batches: Iterable[Rows], height: int) -> Iterator[list[Rows]]:
    """The batches in lists of at least so many rows, but for the last."""
    group: list[Rows] = []
    for batch in batches:
        group.append(batch)
        del batch
        if sum(each.height for each in group) >= height:
            yield [group.pop() for _ in range(len(group))]  # or they would outlive their count
    if group:
        yield group


def _packed(plan: pl.LazyFrame, height: int) -> list[bytes]:
    """A share's batches as bytes, whose size Dask knows, and which it can move to its disk."""
    return [batch.write_ipc(None).getvalue() for batch in _read(plan, height)]


def _fold_packed[Part](
    count: Callable[[pl.DataFrame], Part],
    add: Callable[[Sequence[Part]], Part],
    height: int,
    packed: Sequence[bytes],
) -> Part:
    return _fold(count, add, map(pl.concat, _groups(map(pl.read_ipc, packed), height)))


def _fold[Batch, Part](
    count: Callable[[Batch], Part],
    add: Callable[[Sequence[Part]], Part],
    batches: Iterable[Batch],
) -> Part:
    """Count the batches on all cores, holding only those that are being counted, and the next."""
    threads = min(pl.thread_pool_size(), _MAX_THREADS)
    running: deque[Future[Part]] = deque()
    total: list[Part] = []
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            running.append(pool.submit(count, batch))
            del batch  # or it would outlive its count
            if len(running) > threads:
                total = [add([*total, running.popleft().result()])]
        return add([*total, *(future.result() for future in running)])

"""Run a function on each share of some Parquet files on a cluster, and add up the results."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast
from uuid import UUID, uuid4

import polars as pl

from polars_imb._call.columns import Column, columns_read, to_expr
from polars_imb._call.source import Source
from polars_imb._extras import require
from polars_imb._polars import read_through
from polars_imb.dask.files import (
    READ_ERRORS,
    File,
    Paths,
    Reader,
    check_stamps,
    failing_as,
    list_files,
)

if TYPE_CHECKING:
    from distributed import Client


_SHARES_PER_WORKER = 4
_MAX_ROWS = 25_000_000  # in one share, so that a worker can keep it, and a lost task is soon redone
_MAX_FILES = 500
_FAN_IN = 8  # results that one task adds
RETRIES = 3  # of a task that raised, as a read from a network may
_TASK = {"pure": False, "retries": RETRIES}


@dataclass(frozen=True)
class Piece:
    """Some rows of one file."""

    file: File
    offset: int
    rows: int


def cut(files: Sequence[File], count: int) -> Iterator[list[Piece]]:
    """About `count` shares of equal size: a large file gives several, small files go together."""
    target = min(math.ceil(sum(file.rows for file in files) / count), _MAX_ROWS)
    share: list[Piece] = []
    held = 0
    for file in files:
        step = math.ceil(file.rows / math.ceil(file.rows / target))
        for offset in range(0, file.rows, step):
            rows = min(step, file.rows - offset)
            if share and (held + rows / 2 > target or len(share) == _MAX_FILES):
                yield share
                share, held = [], 0
            share.append(Piece(file, offset, rows))
            held += rows
    yield share  # even an empty one, so that a source without rows has a result


def _scan(reader: Reader, share: Sequence[Piece]) -> pl.LazyFrame:
    scans = []
    for (keys, is_whole), pieces in groupby(share, lambda p: (p.file.keys, p.rows == p.file.rows)):
        if is_whole:
            scans.append(reader.scan([piece.file.path for piece in pieces], keys))
        else:
            scans += [reader.scan([p.file.path], keys).slice(p.offset, p.rows) for p in pieces]
    return pl.concat(scans) if scans else pl.LazyFrame(schema=reader.schema)


def _check_piece(reader: Reader, piece: Piece) -> None:
    """Read a piece with none of the caller's expressions, so that only the file can fail."""
    with failing_as(piece.file.path):
        reader.check_rows([piece.file])
        read_through(_scan(reader, [piece]))


def _run_share[Part](
    work: Callable[[pl.LazyFrame], Part],
    reader: Reader,
    where: list[pl.Expr],
    share: Sequence[Piece],
) -> Part:
    def run(pieces: Sequence[Piece]) -> Part:
        rows = _scan(reader, pieces)
        result = work(rows.filter(where) if where else rows)
        reader.check_rows([piece.file for piece in pieces])
        return result

    try:
        return run(share)
    except READ_ERRORS:
        for piece in share:  # to name the file at fault, if it is a file's fault
            try:
                run([piece])
            except READ_ERRORS:
                _check_piece(reader, piece)
                break
        raise


class ReadAgainError(RuntimeError):
    """A worker was lost with a share that it kept. Read again, that may not be the same rows."""


def _stamped[Part](work: Callable[[Any], Part], share: Any) -> tuple[frozenset[UUID], Part]:
    """The result of one read, with a mark that no other read has."""
    return frozenset([uuid4()]), work(share)


def _on_kept[Part](work: Callable[[Any], Part], kept: tuple[Any, Any]) -> tuple[Any, Part]:
    return kept[0], work(kept[1])


def _add_stamped[Part](
    add: Callable[[Sequence[Part]], Part], parts: Sequence[tuple[frozenset[UUID], Part]]
) -> tuple[frozenset[UUID], Part]:
    return frozenset().union(*(reads for reads, _ in parts)), add([part for _, part in parts])


class Shares:
    """The rows of a source that meet `where`, cut into shares for a cluster's workers.

    The files are listed once, so every call of `reduce` works on the same shares. It fails if
    a file has changed since.
    """

    def __init__(
        self,
        client: Client,
        source: Paths,
        where: Column | None,
        options: dict[str, Any],
        *,
        progress: bool = False,
    ) -> None:
        require("distributed", extra="dask")
        self._client = cast(Any, client)  # its methods have no annotations
        self._progress = progress
        #: The futures of `keep`, and the reads that they came from.
        self._kept: list[Any] | None = None
        self._reads: frozenset[UUID] | None = None
        files, self._reader = list_files(source, options)
        #: The source's columns without its rows, to try a plan on before the workers get it.
        self.empty = pl.LazyFrame(schema=self._reader.schema)
        self._where = [] if where is None else [to_expr(where, "where")]
        for condition in self._where:
            self.source().is_rowwise(condition, "where")
        workers = max(len(self._client.nthreads()), 1)
        self._files = self._wanted(files)
        self._shares = list(cut(self._files, _SHARES_PER_WORKER * workers))

    def _wanted(self, files: list[File]) -> list[File]:
        """Leave out the files whose hive keys alone show that no row meets `where`."""
        for condition in self._where if files else ():
            read = columns_read(self.empty, condition)
            if read and read <= files[0].keys.keys():
                keys = self._reader.keys(files)
                is_met = keys.select(pl.all_horizontal(condition)).to_series()
                files = [file for file, met in zip(files, is_met, strict=True) if met]
        return files

    def source(self) -> Source:
        """The rows, as the frame functions take them."""
        return Source(self.empty, None, workers=self)

    def _map[Part](self, work: Callable[[Any], Part]) -> list[Any]:
        if self._kept is not None:
            return list(self._client.map(partial(_on_kept, work), self._kept, **_TASK))
        read = partial(_run_share, work, self._reader, self._where)
        return list(self._client.map(partial(_stamped, read), self._shares, **_TASK))

    def keep(self, work: Callable[[Any], object]) -> Shares:
        """Call `work` on each share once. Its results stay on the workers, as the new shares."""
        kept = copy(self)
        kept._kept = self._map(work)
        return kept

    def reduce[Part](
        self, work: Callable[[Any], Part], add: Callable[[Sequence[Part]], Part]
    ) -> Part:
        """Call `work` on each share, then `add(results)` in a tree, keeping their order.

        Both run on the workers, so they must pickle, and may run more than once.
        """
        import distributed

        parts, add_all = self._map(work), partial(_add_stamped, add)
        while len(parts) > 1:
            starts = range(0, len(parts), _FAN_IN)
            parts = [self._client.submit(add_all, parts[i : i + _FAN_IN], **_TASK) for i in starts]
        if self._progress:
            distributed.progress(parts)  # type: ignore[no-untyped-call]
        reads, result = parts[0].result()
        check_stamps(self._files)
        if self._kept is not None:
            if self._reads not in (None, reads):
                raise ReadAgainError(
                    "workers were lost again and again; call again when they stay up"
                )
            self._reads = reads
        return cast("Part", result)

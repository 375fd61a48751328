"""Run a function on each share of some Parquet files on a cluster, and add up the results."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from polars_imb._extras import require
from polars_imb._inputs.columns import Column, columns_read, to_expr
from polars_imb._inputs.source import Part, Source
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
_MAX_ROWS = 100_000_000  # in one share, so that a lost task is soon redone
_MAX_FILES = 500
_FAN_IN = 8  # results that one task adds
_RETRIES = 3  # of a task that raised, as a read from a network may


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


def _read_through(reader: Reader, piece: Piece) -> None:
    """Read a piece with none of the caller's expressions, so that only the file can fail."""
    with failing_as(piece.file.path):
        reader.check_rows([piece.file])
        _scan(reader, [piece]).sink_batches(lambda _: None)


def _run_share(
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
                _read_through(reader, piece)
                break
        raise


class Shares:
    """The rows of a source that meet `where`, cut into shares for a cluster's workers.

    The files are listed once, so every call of `reduce` works on the same shares. It fails if
    a file has changed since.
    """

    def __init__(
        self, client: Client, source: Paths, where: Column | None, options: dict[str, Any]
    ) -> None:
        require("distributed", extra="dask")
        self._client = cast(Any, client)  # its methods have no annotations
        files, self._reader = list_files(source, options)
        #: The source's columns without its rows, to try a plan on before the workers get it.
        self.empty = pl.LazyFrame(schema=self._reader.schema)
        self._where = [] if where is None else [to_expr(where, "where")]
        for condition in self._where:
            self.source(progress=False).is_rowwise(condition, "where")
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

    def source(self, *, progress: bool) -> Source:
        """The rows, as the frame functions take them."""
        return Source(
            self.empty, None, is_lazy=False, spread=partial(self.reduce, progress=progress)
        )

    def reduce(
        self,
        work: Callable[[pl.LazyFrame], Part],
        add: Callable[[Sequence[Part]], Part],
        *,
        progress: bool = False,
    ) -> Part:
        """Call `work` on each share's rows, then `add(results)` in a tree, keeping their order.

        Both run on the workers, so they must pickle, and may run more than once.
        """
        import distributed

        options = {"pure": False, "retries": _RETRIES}
        task = partial(_run_share, work, self._reader, self._where)
        parts = self._client.map(task, self._shares, **options)
        while len(parts) > 1:
            starts = range(0, len(parts), _FAN_IN)
            parts = [self._client.submit(add, parts[i : i + _FAN_IN], **options) for i in starts]
        if progress:
            distributed.progress(parts)  # type: ignore[no-untyped-call]
        result: Part = parts[0].result()
        check_stamps(self._files)
        return result

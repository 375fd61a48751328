"""Batches that are kept for a second look: in memory, and past a budget in temporary files."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import polars as pl

MEMORY_BYTES = 100_000_000


class _Written(NamedTuple):
    file: IO[bytes]
    start: int
    end: int
    height: int


class Kept:
    """Several threads may `add` at once; and after that, `load` at once."""

    def __init__(self, share: float = 1) -> None:
        """It may use this share of the budget."""
        self._budget = share * MEMORY_BYTES
        self._lock, self._size = threading.Lock(), 0
        self._in_memory: list[pl.DataFrame] = []
        # Writes to one file would wait for each other, so each thread has its own.
        self._files: dict[int, IO[bytes]] = {}
        self._written: list[_Written] = []

    def add(self, batch: pl.DataFrame) -> None:
        with self._lock:
            self._size += int(batch.estimated_size())
            self._in_memory.append(batch)
            if self._size <= self._budget:
                return
            # Once some must be written, all are: the counting that follows needs the memory.
            batches, self._in_memory = self._in_memory, []
        try:
            while batches:
                self._write(batches.pop())
        except OSError as error:
            raise OSError(
                f"the rows do not fit the temporary folder {tempfile.gettempdir()!r}: {error}; "
                "free some space, or set the environment variable TMPDIR to another folder"
            ) from error

    def _write(self, batch: pl.DataFrame) -> None:
        if (thread := threading.get_ident()) not in self._files:
            # It has no name, so no one else can open it, and it is gone however we end.
            self._files[thread] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        file = self._files[thread]
        start = file.tell()
        batch.write_ipc(file)
        self._written.append(_Written(file, start, file.tell(), batch.height))

    def __iter__(self) -> Iterator[pl.DataFrame | _Written]:
        """Each batch, or where it is. Both have a `height`."""
        yield from self._in_memory
        yield from self._written

    def load(self, batches: Iterable[pl.DataFrame | _Written]) -> pl.DataFrame:
        return pl.concat(self._read(b) if isinstance(b, _Written) else b for b in batches)

    def _read(self, batch: _Written) -> pl.DataFrame:
        with self._lock:
            batch.file.seek(batch.start)
            data = batch.file.read(batch.end - batch.start)
        return pl.read_ipc(data)

    def close(self) -> None:
        self._in_memory.clear()
        for file in self._files.values():
            file.close()

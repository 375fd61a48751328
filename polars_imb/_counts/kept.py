"""Batches that are kept for a second look: in memory, and past a budget in temporary files."""

import tempfile
import threading
from collections.abc import Iterator
from typing import IO

import polars as pl

MEMORY_BYTES = 2**27


class Kept:
    """Several threads may `add` at once."""

    def __init__(self, share: float = 1) -> None:
        """It may use this share of the budget."""
        self._budget = share * MEMORY_BYTES
        self._lock, self._size = threading.Lock(), 0
        self._in_memory: list[pl.DataFrame] = []
        # Writes to one file would wait for each other, so each thread has its own.
        self._files: dict[int, IO[bytes]] = {}
        #: The file, start and end of each batch that was written.
        self._places: list[tuple[IO[bytes], int, int]] = []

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
        self._places.append((file, start, file.tell()))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        yield from self._in_memory
        for file, start, end in self._places:
            file.seek(start)
            yield pl.read_ipc(file.read(end - start))

    def close(self) -> None:
        self._in_memory.clear()
        for file in self._files.values():
            file.close()

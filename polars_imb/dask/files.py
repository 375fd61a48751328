"""The files of a source and their hive keys, exactly as `pl.scan_parquet` finds them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl
import polars.selectors as cs

from polars_imb._polars import col

type Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

READ_ERRORS = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
_PATH = "polars_imb:path"
_NO_KEYS: dict[str, Any] = {"hive_partitioning": False, "hive_schema": None}
#: With these options a scan has only the columns that come from the paths.
_NO_STORED_COLUMNS: dict[str, Any] = {"schema": {}, "extra_columns": "ignore"}


@dataclass(frozen=True)
class File:
    path: str
    rows: int
    #: The value of each column that comes from the path, such as a hive key. Dates and times are
    #: Polars' integers, as Python's own lack nanoseconds and distant years.
    keys: dict[str, Any]
    #: Its size and time of writing when it was listed, if it is on a disk.
    stamp: tuple[int, int] | None


class FileChangedError(OSError):
    """A file is no longer the one that was listed."""

    @classmethod
    def of(cls, file: File, how: str) -> Self:
        return cls(
            f"{file.path!r} changed after it was listed ({how}), so nothing was counted; "
            "call again when nothing writes to it"
        )


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = Path(path.removeprefix("file://")).stat()
    except OSError:  # a URL, or a file that is gone
        return None
    return status.st_size, status.st_mtime_ns


def check_stamps(files: Iterable[File]) -> None:
    """Find a file that was replaced, even by one of as many rows.

    Only the machine that listed the files can tell: a worker's copy may have another time.
    """
    for file in files:
        if file.stamp is not None and _stamp(file.path) != file.stamp:
            raise FileChangedError.of(file, "it was written again or removed")


@dataclass(frozen=True, eq=False)
class Reader:
    """Scans any of a source's files with the columns that they have in the whole source.

    Given only some paths, Polars would infer other dtypes, and read hive keys from folders above
    the source. So the keys are added as constants.
    """

    schema: pl.Schema
    options: dict[str, Any]

    def scan(self, paths: list[str], keys: dict[str, Any]) -> pl.LazyFrame:
        stored = {name: dtype for name, dtype in self.schema.items() if name not in keys}
        options = {**self.options, **_NO_KEYS, "glob": False, "include_file_paths": None}
        # A file may store a key too. Any other extra column has failed the listing already.
        options |= {"schema": stored, "extra_columns": "ignore"}
        constants = (
            pl.lit(value, self._plain(name)).cast(self.schema[name]).alias(name)
            for name, value in keys.items()
        )
        return (
            pl.scan_parquet(paths, **options).with_columns(constants).select(map(col, self.schema))
        )

    def _plain(self, key: str) -> pl.DataType:
        """The dtype of a key's values in `File.keys`."""
        return pl.Int64() if self.schema[key].is_temporal() else self.schema[key]

    def keys(self, files: Sequence[File]) -> pl.DataFrame:
        """A row for each file, in the source's schema. The stored columns are null."""
        plain = {**self.schema, **{name: self._plain(name) for name in files[0].keys}}
        rows = pl.DataFrame([file.keys for file in files], plain)
        return rows.select(col(name).cast(dtype) for name, dtype in self.schema.items())

    def check_rows(self, files: Sequence[File]) -> None:
        """The shares were cut by the files' lengths, so those must still hold."""
        lengths = (self.scan([file.path], file.keys).select(pl.len()) for file in files)
        for file, length in zip(files, pl.collect_all(lengths), strict=True):
            if length.item() != file.rows:
                raise FileChangedError.of(file, f"from {file.rows:,} rows to {length.item():,}")


def _scan(source: Any, options: dict[str, Any], **overrides: Any) -> pl.LazyFrame:
    return pl.scan_parquet(source, **{**options, "include_file_paths": _PATH, **overrides})


def _runs(scan: pl.LazyFrame, keys: Sequence[str] = ()) -> pl.LazyFrame:
    """Each file's path and keys (`value`) and its rows (`len`). Polars reads only the footers."""
    return scan.select(run=pl.struct(_PATH, *map(col, keys)).rle()).unnest("run")


def _paths(entry: str, options: dict[str, Any]) -> list[str]:
    """The files that a path, folder or glob names, even those that cannot be opened."""
    paths: list[str] = []

    def note_and_skip(batch: pl.Series) -> pl.Series:
        paths.extend(batch.unique(maintain_order=True))
        return batch.is_null()

    # Polars tests a condition on the path before it opens the file.
    skip = pl.col(_PATH).map_batches(note_and_skip, pl.Boolean, is_elementwise=True)
    _scan(entry, options, **_NO_KEYS, **_NO_STORED_COLUMNS).filter(skip).collect()
    return paths


@contextmanager
def failing_as(path: object) -> Iterator[None]:
    """Polars' errors seldom say which file they are about, so this adds it."""
    try:
        yield
    except FileChangedError:
        raise
    except READ_ERRORS as error:
        raise OSError(f"cannot count {path!r}, so nothing was counted: {error}") from error


def _try_each_file(entries: list[str], options: dict[str, Any]) -> None:
    """After a failed listing, raise an error that names the path at fault, if there is one."""
    first_schema = None
    for entry in entries:
        with failing_as(entry):
            paths = _paths(entry, options)
        if not paths:
            raise FileNotFoundError(f"source {entry!r} matches no Parquet file")
        for path in paths:
            with failing_as(path):
                schema = options.get("schema") or first_schema
                scan = _scan(path, options, **_NO_KEYS, glob=False, schema=schema)
                _runs(scan).collect()
                first_schema = first_schema or scan.drop(_PATH).collect_schema()


def _absolute(path: str) -> str:
    """Workers may have another working directory."""
    return path if "://" in path else str(Path(path).absolute())


def _list(source: str | list[str], options: dict[str, Any]) -> tuple[list[File], Reader]:
    schema, scan = pl.scan_parquet(source, **options).collect_schema(), _scan(source, options)
    keys = _scan(source, options, **_NO_STORED_COLUMNS).drop(_PATH).collect_schema().names()
    if path_column := options.get("include_file_paths"):
        scan, keys = scan.with_columns(pl.col(_PATH).alias(path_column)), [*keys, path_column]
    runs = _runs(scan, keys).collect()
    plain = runs["value"].struct.unnest().with_columns(cs.temporal().to_physical())
    keys_of = {found.pop(_PATH): found for found in plain.iter_rows(named=True)}
    if isinstance(source, list):
        # A file that is listed twice in a row makes one long run, so each entry is sized by itself.
        sized = (_runs(_scan(entry, options, **_NO_KEYS)) for entry in source)
        runs = pl.concat(pl.collect_all(sized))
    sizes = runs.select(pl.col("value").struct.field(_PATH), "len").iter_rows()
    files = [File(_absolute(path), rows, keys_of[path], _stamp(path)) for path, rows in sizes]
    return files, Reader(schema, options)


def list_files(source: Paths, options: dict[str, Any]) -> tuple[list[File], Reader]:
    """The files that have rows, and how to read them."""
    if not isinstance(source, str | os.PathLike | Sequence):
        raise TypeError(f"source must be a path or a list of paths, not {type(source).__name__}")
    for option in ("n_rows", "row_index_name"):
        if options.get(option) is not None:
            raise ValueError(f"{option} cannot apply to a scan that is shared out; drop it")
    is_single = isinstance(source, str | os.PathLike)
    entries = [str(source)] if isinstance(source, str | os.PathLike) else list(map(str, source))
    if not entries:
        raise ValueError("source is empty; give a path, a glob or a list of them")
    try:
        return _list(entries[0] if is_single else entries, options)
    except READ_ERRORS:
        _try_each_file(entries, options)
        raise

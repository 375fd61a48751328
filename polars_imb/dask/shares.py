"""Parquet files, cut into shares of about equal size."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

Source: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_MAX_ROWS = 100_000_000  # in one share, so that a lost task is soon redone
_MAX_FILES = 500
_REMOTE_ROWS = 5_000_000  # the unit in which a remote file is cut


@dataclass(frozen=True)
class Piece:
    """Some rows of one file."""

    path: str
    offset: int
    rows: int
    is_whole: bool


@dataclass(frozen=True)
class Dataset:
    """Files with the sizes of their row groups, and the options that scan any of them alike."""

    files: list[tuple[str, list[int]]]
    options: dict[str, Any]

    def shares(self, tasks: int) -> Iterator[list[Piece]]:
        """Runs of row groups: a large file gives several, and small files go together."""
        total = sum(sum(groups) for _, groups in self.files)
        target = min(total / tasks, _MAX_ROWS)
        share: list[Piece] = []
        held = 0
        for path, groups in self.files:
            start = end = 0
            for index, rows in enumerate(groups or [0], start=1):
                end, held = end + rows, held + rows
                is_last = index >= len(groups)
                is_full = held >= target or len(share) + 1 >= _MAX_FILES
                if is_full or is_last:
                    share.append(Piece(path, start, end - start, start == 0 and is_last))
                    start = end
                if is_full:
                    yield share
                    share, held = [], 0
        if share:
            yield share


def scans(share: Sequence[Piece], options: dict[str, Any]) -> Iterator[pl.LazyFrame]:
    for is_whole, pieces in groupby(share, lambda piece: piece.is_whole):
        if is_whole:
            yield pl.scan_parquet([piece.path for piece in pieces], **options)
        else:
            yield from (pl.scan_parquet(p.path, **options).slice(p.offset, p.rows) for p in pieces)


def unreadable(path: str, error: BaseException) -> OSError:
    return OSError(f"cannot count {path!r}, so nothing was counted: {error}")


def _local_paths(source: str, *, is_glob: bool) -> list[str]:
    path = Path(source).expanduser().absolute()
    if path.is_dir():
        found = (
            file
            for file in path.rglob("*")
            if not any(
                part.startswith((".", "_")) and "=" not in part
                for part in file.relative_to(path).parts
            )
        )
    elif is_glob and not path.exists():
        found = (Path(name) for name in glob.glob(str(path), recursive=True))
    else:
        found = (file for file in [path])
    return sorted(str(file) for file in found if file.is_file())


def _local_files(source: str, options: dict[str, Any]) -> Iterator[tuple[str, list[int]]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for path in _local_paths(source, is_glob=options.get("glob", True)):
        try:
            footer = pq.read_metadata(path)
        except (OSError, pa.ArrowException) as error:
            raise unreadable(path, error) from error
        yield path, [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]


def _remote_files(source: str, options: dict[str, Any]) -> Iterator[tuple[str, list[int]]]:
    """Only Polars understands its storage options, so it lists the files and their sizes."""
    scan = pl.scan_parquet(source, **{**options, "include_file_paths": "polars_imb:path"})
    sizes = scan.group_by("polars_imb:path").len().sort("polars_imb:path").collect()
    for path, rows in sizes.iter_rows():
        yield path, [min(_REMOTE_ROWS, rows - start) for start in range(0, rows, _REMOTE_ROWS)]


def find(source: Source, options: dict[str, Any]) -> Dataset:
    if not isinstance(source, str | os.PathLike | Sequence):
        raise TypeError(f"source must be a path or a list of paths, not {type(source).__name__}")
    for option in ("n_rows", "row_index_name"):
        if options.get(option) is not None:
            raise ValueError(f"{option} cannot apply to a scan that is shared out; drop it")
    sources = [str(s) for s in ([source] if isinstance(source, str | os.PathLike) else source)]
    files = []
    for entry in sources:
        found = list((_remote_files if "://" in entry else _local_files)(entry, options))
        if not found:
            raise FileNotFoundError(f"source {entry!r} matches no Parquet file")
        files += found
    if not files:
        raise ValueError("source is empty; give a path, a glob or a list of them")
    paths = [path for path, _ in files]
    options = {**options, "glob": False}
    if options.get("hive_partitioning") is None:  # Polars' default: on for one folder
        is_folder = len(sources) == 1 and sources[0] not in paths and "*" not in sources[0]
        is_folder &= "://" in sources[0] or Path(sources[0]).expanduser().is_dir()
        options["hive_partitioning"] = is_folder or options.get("hive_schema") is not None
    # Left to itself, each share would infer its own dtypes from its own first file and paths.
    stored: dict[str, Any] = {
        **options,
        "hive_partitioning": False,
        "hive_schema": None,
        "include_file_paths": None,
    }
    schema = pl.scan_parquet(paths[0], **stored).collect_schema()
    if options["hive_partitioning"]:
        whole = pl.scan_parquet(paths, **options).collect_schema()
        keys = [part.partition("=")[0] for part in Path(paths[0]).parent.parts if "=" in part]
        options["hive_schema"] = {key: whole[key] for key in keys if key in whole} or None
    return Dataset(files, {**options, "schema": schema})

"""Distances between many rows, in blocks that stay in the processor's cache."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from tqdm import tqdm

from polars_imb.vdm.distance import add_up, feature_distance, feature_groups

type Floats = NDArray[np.float64]
#: For each feature and row, the row of its value in the feature's probabilities.
type Codes = NDArray[np.integer[Any]]

WIDTH = 4096  # reference rows at a time
_BLOCK = 65_536  # distances at a time
_TABLE_ROWS = 2048  # rows of look-up tables that one thread holds, each WIDTH long
_TASK_ROWS = 2048


class Space:
    """The features' probabilities as arrays, with a row per class and a column per value."""

    def __init__(self, probabilities: Sequence[Floats], k: float, r: float) -> None:
        self.probabilities = probabilities
        self.k, self.r = k, r
        self.groups = feature_groups([values.shape[1] for values in probabilities])

    def _feature_table(self, feature: int, query: Codes, reference: Codes) -> Floats:
        """One feature's part of the distances, computed once per pair of values present."""
        vectors = self.probabilities[feature]
        ours, rows = np.unique(query, return_inverse=True)
        theirs, columns = np.unique(reference, return_inverse=True)
        a, b = vectors.take(ours, axis=1)[:, :, None], vectors.take(theirs, axis=1)
        step = max(1, _BLOCK // 2 // len(theirs))
        parts = [
            feature_distance(a[:, start : start + step], b, self.k, self.r)
            for start in range(0, len(ours), step)
        ]
        table: Floats = np.concatenate(parts).take(columns, axis=1).take(rows, axis=0)
        return table

    def _combinations(self, group: list[int], query: Codes) -> tuple[Codes, Codes]:
        """A query row with each combination of a group's values, and which one each row has."""
        sizes = [self.probabilities[feature].shape[1] for feature in group]
        keys = np.ravel_multi_index(tuple(query[group]), sizes)
        _, examples, which = np.unique(keys, return_index=True, return_inverse=True)
        return examples, which

    def blocks(
        self, query: Codes, reference: Codes, width: int = WIDTH
    ) -> Iterator[tuple[slice, slice, Floats]]:
        """Query rows, reference rows and their distances, which the next block overwrites."""
        combinations = [self._combinations(group, query) for group in self.groups]
        for first in range(0, reference.shape[1], width):
            part = reference[:, first : first + width]
            columns = slice(first, first + part.shape[1])
            tables = [
                add_up(self._feature_table(f, query[f, examples], part[f]) for f in group)
                for group, (examples, _) in zip(self.groups, combinations, strict=True)
            ]
            height = max(1, _BLOCK // part.shape[1])
            sums, terms = np.empty((2, height, part.shape[1]))
            for start in range(0, query.shape[1], height):
                rows = slice(start, min(start + height, query.shape[1]))
                block, term = sums[: rows.stop - start], terms[: rows.stop - start]
                for index, (table, (_, which)) in enumerate(zip(tables, combinations, strict=True)):
                    # With the default mode, `take` copies through a buffer of its own.
                    table.take(which[rows], axis=0, out=term if index else block, mode="clip")
                    if index:
                        block += term
                yield rows, columns, block

    def in_parallel(self, query: Codes, work: Callable[[slice], None], *, title: str) -> None:
        """Share the query's rows out to all cores, so few at once that their tables stay small."""
        threads, size = pl.thread_pool_size(), query.shape[1]
        tasks = threads * math.ceil(size / threads / _TASK_ROWS)
        height = max(math.ceil(size / max(tasks, 1)), 64)
        present = [len(self._combinations(group, query)[0]) for group in self.groups]
        while height > 1 and sum(min(height, count) for count in present) > _TABLE_ROWS:
            height //= 2
        shares = [slice(start, min(start + height, size)) for start in range(0, size, height)]
        progress = tqdm(total=size, desc=title, unit="row", delay=2, disable=None, leave=False)
        with ThreadPoolExecutor(threads) as pool, progress:
            for rows, _ in zip(shares, pool.map(work, shares), strict=True):
                progress.update(rows.stop - rows.start)

    def pairwise(self, query: Codes, reference: Codes) -> Floats:
        matrix = np.empty((query.shape[1], reference.shape[1]))

        def fill(share: slice) -> None:
            for rows, columns, block in self.blocks(query[:, share], reference):
                matrix[share][rows, columns] = block

        self.in_parallel(query, fill, title="distances")
        return matrix

"""Nearest neighbours: a search among kinds of rows, then a draw among the rows that tie.

Rows that no distance can tell apart are one kind, so they need one search between them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from polars_imb.vdm.blocks import WIDTH, Codes, Floats, Space

_MAX_PAIRS = 500_000  # of kinds, that one thread holds
_DRAWS = 32_768  # neighbours at a time


@dataclass(frozen=True)
class _Kinds:
    """Some rows, sorted by kind."""

    #: The codes of one row of each kind.
    codes: Codes
    #: The rows' positions, and where each kind starts among them. The last start is their end.
    rows: Codes
    starts: Codes

    @classmethod
    def of(cls, space: Space, codes: Codes, random: np.random.Generator) -> Self:
        alike = [
            pl.DataFrame(vectors.T).to_struct().rank("dense").gather(rows).alias(str(feature))
            for feature, (vectors, rows) in enumerate(zip(space.probabilities, codes, strict=True))
        ]
        ranks = pl.DataFrame(alike).to_struct().rank("dense").to_numpy() - 1
        # In a random order, the first kinds soon rule out most of the later ones.
        kinds = random.permutation(int(ranks.max()) + 1)[ranks]
        rows = np.argsort(kinds, kind="stable")
        starts = np.append(0, np.bincount(kinds).cumsum())
        return cls(codes[:, rows[starts[:-1]]], rows, starts)

    def sizes(self, kinds: Codes) -> Codes:
        return self.starts[kinds + 1] - self.starts[kinds]


@dataclass(frozen=True)
class _Pairs:
    """Pairs of a query kind and a reference kind."""

    owners: Codes
    kinds: Codes
    distances: Floats

    def take(self, index: Codes) -> _Pairs:
        return _Pairs(self.owners[index], self.kinds[index], self.distances[index])


def _closest(parts: list[_Pairs], pool: _Kinds, wanted: int) -> tuple[_Pairs, Floats]:
    """The sorted pairs that hold each owner's nearest rows and their ties, and how far they go."""
    pairs = _Pairs(
        np.concatenate([part.owners for part in parts]),
        np.concatenate([part.kinds for part in parts]),
        np.concatenate([part.distances for part in parts]),
    )
    pairs = pairs.take(np.lexsort((pairs.distances, pairs.owners)))
    starts = np.append(0, pool.sizes(pairs.kinds).cumsum())
    firsts = np.flatnonzero(np.diff(pairs.owners, prepend=-1))
    reach = pairs.distances[np.searchsorted(starts, starts[firsts] + wanted) - 1]
    return pairs.take(np.flatnonzero(pairs.distances <= reach[pairs.owners])), reach


def _search(space: Space, query: Codes, pool: _Kinds, wanted: int) -> _Pairs | None:
    """The closest pairs of some query kinds, or None if too many tie to be held at once."""
    height = query.shape[1]
    reach, held = np.empty(height), 0
    parts: list[_Pairs] = []
    for rows, columns, block in space.blocks(query, pool.codes, max(WIDTH, wanted)):
        if columns.start == 0:
            last = min(wanted, block.shape[1]) - 1
            reach[rows] = np.partition(block, last, axis=1)[:, last]
        owners, kinds = np.divmod(np.flatnonzero(block <= reach[rows, None]), block.shape[1])
        parts.append(_Pairs(owners + rows.start, kinds + columns.start, block[owners, kinds]))
        held += len(owners)
        if held > _MAX_PAIRS and height > 1:
            return None
        if rows.stop == height:
            pairs, reach = _closest(parts, pool, wanted)
            parts, held = [pairs], len(pairs.owners)
    return parts[0]


def _shuffled(places: Codes, ends: Codes, chances: Floats) -> Codes:
    """What each row's places hold once each has swapped with a random one from there to its end.

    These are the first steps of a Fisher-Yates shuffle, on only the places that they touch.
    """
    others = places + (chances * (ends - places)).astype(np.int64)
    apart = np.arange(len(places))[:, None] * ends.max()  # each row has a shuffle of its own
    held, index = np.unique(np.hstack([places, others]) + apart, return_inverse=True)
    here, there = np.split(index.reshape(len(places), -1).T, 2)
    for a, b in zip(here, there, strict=True):
        held[a], held[b] = held[b], held[a]
    drawn: Codes = held[here.T] - apart
    return drawn


class _Queue:
    """The reference rows of sorted pairs, in one line. Each owner's nearest come first."""

    def __init__(self, pairs: _Pairs, pool: _Kinds, wanted: int) -> None:
        self.pairs, self.pool = pairs, pool
        self.starts = np.append(0, pool.sizes(pairs.kinds).cumsum())
        is_first = np.diff(pairs.owners, prepend=-1) > 0
        is_farther = np.append(True, pairs.distances[1:] > pairs.distances[:-1])
        ties = self.starts[np.append(is_first | is_farther, True)]
        #: For each owner, its first places in the line, and where the rows that tie with each end.
        self.places = self.starts[:-1][is_first, None] + np.arange(wanted)
        self.ends = ties[np.searchsorted(ties, self.places, side="right")]

    def draw(self, owners: Codes, chances: Floats) -> tuple[Codes, Floats]:
        """Positions and distances for query rows, with the ties in a random order for each."""
        places = _shuffled(self.places[owners], self.ends[owners], chances)
        pair = np.searchsorted(self.starts, places, side="right") - 1
        index = self.pool.starts[self.pairs.kinds[pair]] + places - self.starts[pair]
        return self.pool.rows[index], self.pairs.distances[pair]


def _nearest(
    space: Space, query: Codes, reference: Codes | None, wanted: int, seed: int
) -> tuple[Codes, Floats]:
    random = np.random.default_rng(seed)
    asking = _Kinds.of(space, query, random)
    pool = asking if reference is None else _Kinds.of(space, reference, random)
    # Drawn beforehand, so that the result does not depend on how the threads share the rows.
    chances = random.random((query.shape[1], wanted))
    positions, distances = np.empty(chances.shape, dtype=np.int64), np.empty(chances.shape)

    def fill(share: slice) -> None:
        pairs = _search(space, asking.codes[:, share], pool, wanted)
        if pairs is None:
            middle = (share.start + share.stop) // 2
            fill(slice(share.start, middle))
            fill(slice(middle, share.stop))
            return
        queue, starts = _Queue(pairs, pool, wanted), asking.starts[share.start : share.stop + 1]
        step = max(_DRAWS // wanted, 64)
        for first in range(starts[0], starts[-1], step):
            index = np.arange(first, min(first + step, starts[-1]))
            rows, owners = asking.rows[index], np.searchsorted(starts, index, side="right") - 1
            positions[rows], distances[rows] = queue.draw(owners, chances[index])

    space.in_parallel(asking.codes, fill, title="neighbors")
    return positions, distances


def nearest(
    space: Space, query: Codes, reference: Codes | None, count: int, seed: int
) -> pl.DataFrame:
    """Each query row's nearest rows in the reference, or else among the other query rows."""
    rows = np.arange(query.shape[1], dtype=np.int64)
    if not len(rows):
        return pl.DataFrame(schema={"row": pl.Int64, "neighbor": pl.Int64, "distance": pl.Float64})
    positions, distances = _nearest(space, query, reference, count + (reference is None), seed)
    if reference is None:
        is_other = positions != rows[:, None]
        is_other[is_other.all(axis=1), -1] = False
        distances, positions = distances[is_other], positions[is_other]
    return pl.DataFrame(
        {"row": rows.repeat(count), "neighbor": positions.ravel(), "distance": distances.ravel()}
    )

"""Nearest neighbours, keeping only each row's best so far."""

import numpy as np
import polars as pl

from polars_imb.vdm.blocks import WIDTH, Codes, Floats, Space


def _merge(distances: Floats, positions: Codes, block: Floats, first: int) -> None:
    """Let a block of later reference rows displace some of the best so far, in place."""
    height, wanted = distances.shape
    if first == 0:
        is_near = block <= np.partition(block, wanted - 1, axis=1)[:, wanted - 1, None]
    else:
        is_near = block < distances[:, -1:]
    rows, columns = np.divmod(np.flatnonzero(is_near), block.shape[1])
    if not len(rows):
        return
    candidates = np.concatenate([distances.ravel(), block[rows, columns]])
    owners = np.concatenate([np.arange(height).repeat(wanted), rows])
    order = np.lexsort((candidates, owners))  # stable, so ties go to the lower position
    best = order[np.searchsorted(owners[order], np.arange(height))[:, None] + np.arange(wanted)]
    positions[:] = np.concatenate([positions.ravel(), columns + first])[best]
    distances[:] = candidates[best]


def _search(space: Space, query: Codes, reference: Codes, wanted: int) -> tuple[Floats, Codes]:
    distances = np.full((query.shape[1], wanted), np.nan)  # NaN sorts last
    positions = np.zeros(distances.shape, dtype=np.int64)

    def search(share: slice) -> None:
        for rows, columns, block in space.blocks(query[:, share], reference, max(WIDTH, wanted)):
            _merge(distances[share][rows], positions[share][rows], block, columns.start)

    space.in_parallel(query, search, title="neighbors")
    return distances, positions


def _kinds(space: Space, codes: Codes) -> pl.Series:
    """A number for each row, shared by the rows that no distance can tell apart."""
    alike = [
        pl.DataFrame(vectors.T).to_struct().rank("dense").gather(rows).alias(str(feature))
        for feature, (vectors, rows) in enumerate(zip(space.probabilities, codes, strict=True))
    ]
    return pl.DataFrame(alike).to_struct("kind").rank("dense")


def nearest(space: Space, query: Codes, reference: Codes | None, count: int) -> pl.DataFrame:
    """Each query row's nearest rows in the reference, or else among the other query rows."""
    kinds = _kinds(space, query)
    pool, pool_kinds = (
        (query, kinds) if reference is None else (reference, _kinds(space, reference))
    )
    wanted = count + (reference is None)
    # Equal query rows need one search, and only the first few equal reference rows can win.
    _, examples, which = np.unique(kinds.to_numpy(), return_index=True, return_inverse=True)
    is_early = pl.int_range(pl.len()).over("kind") < wanted
    kept = pool_kinds.to_frame().select(is_early.arg_true().cast(pl.Int64)).to_series().to_numpy()
    distances, positions = _search(space, query[:, examples], pool[:, kept], wanted)
    distances, positions, rows = distances[which], kept[positions][which], np.arange(len(which))
    if reference is None:
        is_other = positions != rows[:, None]
        is_other[is_other.all(axis=1), -1] = False
        distances, positions = distances[is_other], positions[is_other]
    return pl.DataFrame(
        {"row": rows.repeat(count), "neighbor": positions.ravel(), "distance": distances.ravel()}
    )

"""Counting in an array with a slot per combination, for integer columns that are in memory.

Polars' group-by slows down once its groups outgrow the processor's cache. If the columns'
ranges multiply to a modest number, this is two to three times as fast.
"""

import math
from collections.abc import Sequence

import polars as pl

_GLANCE = 20_000  # rows that show whether there are enough groups to slow the group-by
_FEW_GROUPS = 4096
_MAX_SLOTS = 2**22
_CHUNK = 2**20
_DTYPES = (pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)


def dense_tally(rows: pl.LazyFrame, by: Sequence[str], height: int) -> pl.DataFrame | None:
    """The `count` of each combination that occurs, or None if a group-by would do better."""
    if height < _CHUNK:
        return None
    schema = rows.collect_schema()
    if not all(schema[name] in _DTYPES for name in by):
        return None
    if rows.head(_GLANCE).select(by).collect().n_unique() < _FEW_GROUPS:
        return None
    table = rows.select(by).collect()
    if any(column.has_nulls() for column in table):
        return None
    wide = pl.all().cast(pl.Int64)
    ends = table.lazy().select(low=pl.struct(wide.min()), high=pl.struct(wide.max()))
    low, high = ends.collect().row(0)
    sizes = [high[name] - low[name] + 1 for name in by]
    if (slots := math.prod(sizes)) > min(_MAX_SLOTS, height):
        return None

    import numpy as np

    strides = [math.prod(sizes[index + 1 :]) for index in range(len(by))]
    slot = sum((pl.col(n).cast(pl.Int64) - low[n]) * s for n, s in zip(by, strides, strict=True))
    counts = np.zeros(slots, dtype=np.int64)
    for chunk in table.lazy().select(slot).collect().iter_slices(max(_CHUNK, slots)):
        counts += np.bincount(chunk.to_series().to_numpy(), minlength=slots)
    found = np.flatnonzero(counts)
    values = zip(by, np.unravel_index(found, sizes), strict=True)
    return pl.DataFrame(
        [
            *(pl.Series(name, index + low[name]).cast(schema[name]) for name, index in values),
            pl.Series("count", counts[found]),
        ]
    )

"""A fast way to tally a DataFrame of integers: in an array with a slot for each combination.

Polars' group-by slows down once its groups outgrow the processor's cache. If the columns'
ranges multiply to a modest number, this is two to three times as fast.
"""

import math
from collections.abc import Sequence

import polars as pl

MIN_ROWS = 2**20
MIN_CELLS = 4096
_FIRST_ROWS = 20_000  # enough to show whether there are that many cells
_MAX_SLOTS = 2**22
_DTYPES = (pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)


def count_in_array(rows: pl.LazyFrame, by: Sequence[str], height: int) -> pl.DataFrame | None:
    """The `count` of each combination that occurs, or None if a group-by would do better."""
    if height < MIN_ROWS:
        return None
    schema = rows.collect_schema()
    if not all(schema[name] in _DTYPES for name in by):
        return None
    if rows.head(_FIRST_ROWS).select(by).collect().n_unique() < MIN_CELLS:
        return None
    table = rows.select(by).collect()
    if any(column.has_nulls() for column in table):
        return None
    wide = pl.all().cast(pl.Int64)
    ends = table.lazy().select(low=pl.struct(wide.min()), high=pl.struct(wide.max()))
    low, high = ends.collect().row(0)
    sizes = [high[name] - low[name] + 1 for name in by]
    if (slots := math.prod(sizes)) > _MAX_SLOTS:
        return None

    import numpy as np

    strides = [math.prod(sizes[index + 1 :]) for index in range(len(by))]
    slot = sum((pl.col(n).cast(pl.Int64) - low[n]) * s for n, s in zip(by, strides, strict=True))
    counts = np.zeros(slots, dtype=np.int64)
    for chunk in table.lazy().select(slot).collect().iter_slices(max(2**20, slots)):
        counts += np.bincount(chunk.to_series().to_numpy(), minlength=slots)
    found = np.flatnonzero(counts)
    values = zip(by, np.unravel_index(found, sizes), strict=True)
    return pl.DataFrame(
        [
            *(pl.Series(name, index + low[name]).cast(schema[name]) for name, index in values),
            pl.Series("count", counts[found]),
        ]
    )

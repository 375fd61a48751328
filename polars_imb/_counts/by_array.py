"""A fast way to count a large DataFrame of integers: in an array, with `numpy.bincount`.

Polars' group-by slows down once its groups outgrow the processor's cache. An array is then two to
three times as fast.
"""

import math

import polars as pl

from polars_imb._counts.by_groups import Job
from polars_imb._polars import collect

MIN_ROWS = 2**20
MIN_CELLS = 4096
_FIRST_ROWS = 20_000  # enough to show whether there are that many cells
_MAX_SLOTS = 2**22
_DTYPES = (pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)


def count_in_array(job: Job) -> pl.LazyFrame | None:
    """The `count` of each combination that occurs, or None if a group-by would do better."""
    if (job.source.height or 0) < MIN_ROWS:
        return None
    # Each model's column for each key and dimension.
    places = [
        {**{key: key for key in job.keys}, **{name: f"{number}:{name}" for name in model}}
        for number, model in enumerate(job.models)
    ]
    columns = {f"{n}:{name}": e for n, model in enumerate(job.models) for name, e in model.items()}
    rows = job.source.plan.with_columns(**columns).select(*job.keys, *columns)
    schema = rows.collect_schema()
    if not all(dtype in _DTYPES for dtype in schema.values()):
        return None
    if rows.head(_FIRST_ROWS).select(places[0].values()).collect().n_unique() < MIN_CELLS:
        return None
    table = rows.collect()
    if any(column.has_nulls() for column in table):
        return None
    wide = pl.all().cast(pl.Int64)
    ends = table.lazy().select(low=pl.struct(wide.min()), high=pl.struct(wide.max()))
    low, high = ends.collect().row(0)
    shapes = [[high[name] - low[name] + 1 for name in own.values()] for own in places]
    if max(map(math.prod, shapes)) > _MAX_SLOTS:
        return None

    import numpy as np

    def slot(names: list[str], shape: list[int]) -> pl.Expr:
        strides = (math.prod(shape[index + 1 :]) for index in range(len(shape)))
        offsets = (pl.col(name).cast(pl.Int64) - low[name] for name in names)
        return pl.sum_horizontal(a * b for a, b in zip(offsets, strides, strict=True))

    slots = table.lazy().select(
        slot(list(own.values()), shape).cast(pl.UInt32).alias(str(number))
        for number, (own, shape) in enumerate(zip(places, shapes, strict=True))
    )
    parts = []
    for number, (own, shape, found) in enumerate(
        zip(places, shapes, collect(slots, table.height), strict=True)
    ):
        size, step = math.prod(shape), max(2**20, math.prod(shape))
        counts = np.zeros(size, dtype=np.int64)
        for start in range(0, len(found), step):
            counts += np.bincount(found.slice(start, step).to_numpy(), minlength=size)
        filled = np.flatnonzero(counts)
        values = zip(own.items(), np.unravel_index(filled, shape), strict=True)
        cells = [pl.Series(name, i + low[place]).cast(schema[place]) for (name, place), i in values]
        part = pl.LazyFrame([*cells, pl.Series("count", counts[filled])])
        parts.append(part.with_columns(**job.model_key(number)))
    return pl.concat(parts)

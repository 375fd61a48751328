"""A fast way to count Boolean or 0/1 labels with no segments: a sum over bits for each cell."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product

import polars as pl

from polars_imb._counts.by_groups import Job
from polars_imb._formulas.sums import merged
from polars_imb._polars import STREAMING_ROWS, collect, count_true, struct

MIN_ROWS = STREAMING_ROWS
_FIRST_ROWS = 1000  # are tried first, to spare other labels a wasted pass


def count_bits(
    job: Job,
    labels: Mapping[str, pl.DataType],
    unsplit: Collection[str],
    *,
    others_are_faults: bool,
) -> pl.LazyFrame | pl.DataFrame | None:
    """The cells of 0s and 1s; or None if other labels occur, or in a lazy plan might.

    The extremes among the columns in `unsplit` are taken over all the rows, which is faster.
    """
    rows, height = job.source.plan, job.source.height
    if not (others_are_faults if height is None else height >= MIN_ROWS):
        return None
    columns: dict[str, pl.Expr] = {}
    cells = []
    for number, model in enumerate(job.models):
        own = {name: f"{number}:{name}" for name in model}
        columns |= {own[name]: values for name, values in model.items()}
        cells += _cells(job, number, own, labels, unsplit)

    def counted(part: pl.LazyFrame) -> pl.LazyFrame:
        bits = {
            f"{number}:{name}={value}": _is(value, pl.col(f"{number}:{name}"), dtype)
            for number, (name, dtype), value in product(
                range(len(job.models)), labels.items(), (0, 1)
            )
        }
        summed = part.with_columns(**columns).with_columns(**bits).select(cell=pl.list(cells))
        return summed.explode("cell").unnest("cell").filter(pl.col("rows") > 0)

    def finished(table: pl.LazyFrame) -> pl.LazyFrame:
        return table.drop("rows") if "count" in job.models[0] else table.rename({"rows": "count"})

    if height is None:
        return finished(counted(rows))
    is_known = all(dtype == pl.Boolean for dtype in labels.values())
    for tried in (height,) if is_known else (min(_FIRST_ROWS, height), height):
        table = collect(counted(rows if tried == height else rows.head(tried)), tried)
        if table["rows"].sum() < tried * len(job.models):
            return None
    return collect(finished(table.lazy()), 0)


def _is(value: int, labels: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Boolean:
        return labels if value else ~labels
    return labels == value


def _cells(
    job: Job,
    number: int,
    own: Mapping[str, str],
    labels: Mapping[str, pl.DataType],
    unsplit: Collection[str],
) -> list[pl.Expr]:
    """One model's cells, as structs. `own` has its columns among those of all models."""

    def cell(values: Sequence[pl.Expr], is_in: pl.Expr, size: pl.Expr) -> pl.Expr:
        fields = {**job.model_key(number), **dict(zip(labels, values, strict=True)), "rows": size}
        for name, merge in job.merges.items():
            if name in own:
                is_unsplit = name in unsplit and merge != "sum"
                fields[name] = merged(pl.col(own[name]), merge, None if is_unsplit else is_in)
        return struct(fields)

    cells = []
    for values in product((0, 1), repeat=len(labels)):
        pairs = list(zip(labels, values, strict=True))
        is_in = pl.all_horizontal(f"{own[name]}={value}" for name, value in pairs)
        # A DataFrame has too few rows to wrap the fastest sum.
        size = count_true(is_in) if job.source.height is None else is_in.sum().cast(pl.Int64)
        cells.append(cell([pl.lit(value).cast(labels[name]) for name, value in pairs], is_in, size))
    if job.source.height is None:  # the checks need to see just one of the other rows
        is_bit = (pl.col(f"{own[name]}=0") | pl.col(f"{own[name]}=1") for name in labels)
        is_other = ~pl.all_horizontal(is_bit).fill_null(False)
        first = [pl.col(own[name]).filter(is_other).first() for name in labels]
        cells.append(cell(first, is_other, is_other.any().cast(pl.Int64)))
    return cells

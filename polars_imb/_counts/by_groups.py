"""The plain way to count cells: a group-by, which streams."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_imb._call.segments import MODEL, Keys
from polars_imb._call.source import Source
from polars_imb._formulas.sums import Merge, merged
from polars_imb._polars import STREAMING_ROWS, collect, group_sum

_ONE = {"count": pl.lit(1, pl.Int64)}  # `pl.len()` would stop at 2^32


class Job(NamedTuple):
    """What any way of counting is given."""

    source: Source
    keys: Keys
    dimensions: Sequence[str]
    #: How the other columns of the cells are merged.
    merges: Mapping[str, Merge]
    #: For each model, what a row gives to each column. With no `count`, it gives that 1.
    models: Sequence[Mapping[str, pl.Expr]]
    has_model_key: bool

    def model_key(self, number: int) -> dict[str, pl.Expr]:
        return {MODEL: pl.lit(number, pl.UInt32)} if self.has_model_key else {}


def count_groups(job: Job) -> pl.LazyFrame | pl.DataFrame:
    rows, height, models = job.source.plan, job.source.height, job.models

    def grouped(columns: pl.LazyFrame, keys: Keys, names: Sequence[str]) -> pl.LazyFrame:
        by = [*keys, *(name for name in job.dimensions if name in names)]
        others = (
            merged(pl.col(n), m) for n, m in job.merges.items() if n in names and n != "count"
        )
        count = group_sum(pl.col("count"), height and height * len(models))
        return columns.group_by(by).agg(count, *others)

    if len(models) > 1 and (height is None or height < STREAMING_ROWS // 10):
        names = list({name: None for columns in models for name in columns})
        return grouped(_one_row_per_model(rows, job, names, _ONE), [*job.keys, MODEL], names)
    # Rows that are in memory can be counted for each model in turn, with no copies.
    parts = []
    for number, columns in enumerate(models):
        cells = grouped(rows.with_columns_seq(**_ONE | dict(columns)), job.keys, list(columns))
        parts.append(cells.with_columns(**job.model_key(number)) if job.has_model_key else cells)
    if len(parts) == 1:
        return parts[0]
    return collect(pl.concat(parts, how="diagonal_relaxed", parallel=False), 0)


def _one_row_per_model(
    rows: pl.LazyFrame, job: Job, names: Sequence[str], constants: Mapping[str, pl.Expr]
) -> pl.LazyFrame:
    """With no branch in the plan, Polars can neither read the rows twice nor hold them."""
    shared, own = dict(constants), {}
    for name in names:
        first, *others = values = [columns.get(name, pl.lit(None)) for columns in job.models]
        if all(first.meta.eq(other) for other in others):
            shared[name] = first
        else:
            own[name] = pl.list(values)
    own[MODEL] = pl.lit(list(range(len(job.models))), pl.List(pl.UInt32))
    kept = rows.with_columns(**shared, **own).select(*job.keys, *shared, *own)
    return kept.explode(list(own))

"""Counting each combination of some columns, share by share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_imb.dask.files import Source
from polars_imb.dask.shares import Shares
from polars_imb.inputs import Column, Columns, to_exprs
from polars_imb.query import Query, tally
from polars_imb.weights import Weight

if TYPE_CHECKING:
    from distributed import Client


def _add(*parts: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(parts).group_by(pl.exclude("count")).agg(pl.col("count").sum())


@dataclass(frozen=True, eq=False)
class _Job:
    columns: Columns
    weight: Column | None

    def query(self, rows: pl.LazyFrame) -> Query[pl.LazyFrame]:
        return Query(rows, self.columns, self.weight)

    def plan(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        query = self.query(rows)
        if (weight := Weight.of(query.inputs())) is None:
            return tally(query.rows(), query.keys, None)
        values = Weight(weight.source.at(pl.col("weight"))).wide
        # Missing and negative weights are counted apart, or a sum would hide them.
        rows = query.rows(weight.source).with_columns(is_negative=values < 0)
        return rows.group_by(*query.keys, "is_negative").agg(count=values.sum())

    def count(self, rows: pl.LazyFrame) -> pl.DataFrame:
        return self.plan(rows).collect()


def count(
    client: Client,
    source: Source,
    columns: Columns,
    *,
    weight: Column | None = None,
    where: pl.Expr | None = None,
    progress: bool = False,
    **scan_options: Any,
) -> pl.DataFrame:
    """Count each combination of some columns, over Parquet files, on a Dask cluster.

    Only the counts leave the workers. An unreadable file fails the job, so the result is
    never partial. Missing values are counted too, for the usual checks to find.

    Parameters
    ----------
    client
        A `distributed.Client`, whose workers have polars_imb and can read the files.
    source
        A path, folder, glob or URL, or a list of them, as `pl.scan_parquet` reads it.
    columns
        Names, or expressions that look at one row at a time, such as `imb.snap(...)`.
    weight
        How many rows each row stands for.
    where
        Count only the rows that meet this condition.
    progress
        Show Dask's progress bar.
    **scan_options
        Arguments of `pl.scan_parquet`, such as `hive_partitioning` and `storage_options`.

    Returns
    -------
    DataFrame
        The columns, sorted, and `count`: input for any frame function with `weight="count"`.

    Examples
    --------
    >>> from distributed import Client
    >>> pl.DataFrame({"y": [0, 0, 1], "pred": [0, 0, 1]}).write_parquet("predictions.parquet")
    >>> with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
    ...     imb.dask.count(client, "predictions.parquet", ["y", "pred"]).rows()
    [(0, 0, 2), (1, 1, 1)]
    """
    shares = Shares(client, source, where, scan_options)
    job = _Job(to_exprs(columns, "columns"), weight)
    query = job.query(shares.empty)
    if not query.keys:
        raise ValueError("columns selects no column; name at least one")
    if "count" in query.key_columns:
        raise ValueError("columns has 'count', the name of an output column; rename it")
    shares.check_rowwise(*to_exprs(columns, "columns"), *to_exprs(weight, "weight"))
    job.plan(shares.empty).collect_schema()  # wrong dtypes fail here, not on the workers

    counts = shares.reduce(job.count, _add, progress=progress)
    if weight is not None:
        total = pl.when(pl.col("is_negative").is_not_null()).then("count")
        dtype = pl.Float64 if counts.schema["count"].is_float() else pl.Int64
        counts = counts.sort("is_negative").select(*query.keys, count=total.cast(dtype))
    return query.finish(query.sorted(counts.lazy())).collect()

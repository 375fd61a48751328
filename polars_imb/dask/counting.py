"""Each worker counts a share of the files, and the small results are merged in a tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_imb.dask.shares import Piece, Source, find, scans, unreadable
from polars_imb.extras import require
from polars_imb.inputs import Column, Columns, is_rowwise, to_exprs
from polars_imb.query import Query, tally
from polars_imb.weights import Weight

if TYPE_CHECKING:
    from distributed import Client

_FAN_IN = 8
_TASKS_PER_WORKER = 4


def _merge(*parts: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(parts).group_by(pl.exclude("count")).agg(pl.col("count").sum())


@dataclass(frozen=True, eq=False)
class _Job:
    columns: Columns
    weight: Column | None
    where: pl.Expr | None
    options: dict[str, Any]

    def query(self, scan: pl.LazyFrame) -> Query[pl.LazyFrame]:
        return Query(
            scan if self.where is None else scan.filter(self.where), self.columns, self.weight
        )

    def plan(self, scan: pl.LazyFrame) -> pl.LazyFrame:
        query = self.query(scan)
        if (weight := Weight.of(query.inputs())) is None:
            return tally(query.rows(), query.keys, None)
        values = Weight(weight.source.at(pl.col("weight"))).wide
        # Missing and negative weights are counted apart, or a sum would hide them.
        rows = query.rows(weight.source).with_columns(is_negative=values < 0)
        return rows.group_by(*query.keys, "is_negative").agg(count=values.sum())

    def _count(self, share: Sequence[Piece]) -> pl.DataFrame:
        return _merge(*(self.plan(scan).collect() for scan in scans(share, self.options)))

    def count_share(self, share: Sequence[Piece]) -> pl.DataFrame:
        try:
            return self._count(share)
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            if len(share) == 1:
                raise unreadable(share[0].path, error) from error
        return _merge(*(self.count_share([piece]) for piece in share))  # to find which one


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
        A path, folder, glob or URL, or a list of them.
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
    require("distributed", extra="dask")
    import distributed

    exprs = to_exprs(columns, "columns")
    for expr in [*exprs, *to_exprs(weight, "weight"), *to_exprs(where, "where")]:
        if not is_rowwise(expr):
            raise ValueError(
                f"{expr} looks beyond its own row, but each worker sees only a share of the rows; "
                "compute that value first, and pass it as a literal"
            )
    dataset = find(source, scan_options)
    job = _Job(exprs, weight, where, dataset.options)
    first = pl.scan_parquet(dataset.files[0][0], **dataset.options)
    query = job.query(first)
    if not query.keys:
        raise ValueError("columns selects no column; name at least one")
    if "count" in query.key_columns:
        raise ValueError("columns has 'count', the name of an output column; rename it")
    job.plan(first).collect_schema()  # wrong names and dtypes fail here, not on the workers

    dask: Any = client  # its methods have no annotations
    shares = list(dataset.shares(_TASKS_PER_WORKER * max(len(dask.nthreads()), 1)))
    parts = dask.map(job.count_share, shares, pure=False)
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = [dask.submit(_merge, *parts[i : i + _FAN_IN], pure=False) for i in starts]
    if progress:
        distributed.progress(parts)  # type: ignore[no-untyped-call]
    counts: pl.DataFrame = parts[0].result()
    if weight is not None:
        total = pl.when(pl.col("is_negative").is_not_null()).then("count")
        dtype = pl.Float64 if counts.schema["count"].is_float() else pl.Int64
        counts = counts.sort("is_negative").select(*query.keys, count=total.cast(dtype))
    return query.finish(query.sorted(counts.lazy())).collect()

"""Counting each combination of some columns, share by share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_imb._call.arguments import group_keys, input_of
from polars_imb._call.columns import Column, Columns, to_exprs
from polars_imb._call.segments import in_order, key_column
from polars_imb._call.weights import Weight
from polars_imb.dask.files import Paths
from polars_imb.dask.shares import Shares

if TYPE_CHECKING:
    from distributed import Client


def _add(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts).group_by(pl.exclude("count")).agg(pl.col("count").sum())


def count(
    client: Client,
    source: Paths,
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
    shares = Shares(client, source, where, scan_options, progress=progress)
    exprs, count = to_exprs(columns, "columns"), pl.col("count")
    names = list(group_keys(shares.source(), exprs))
    if not names:
        raise ValueError("columns selects no column; name at least one")
    if "count" in names:
        raise ValueError("columns has 'count', the name of an output column; rename it")
    given = None if weight is None else input_of(shares.source(), (), "weight", weight)
    values = Weight.of(given).wide if given else pl.lit(1, pl.Int64)
    # Missing and negative weights are counted apart, or a sum would hide them from the checks.
    apart, keys = {"is_negative": values < 0} if given else {}, list(map(key_column, names))

    def count_share(share: pl.LazyFrame) -> pl.DataFrame:
        rows = share.with_columns(
            *(e.name.prefix(key_column("")) for e in exprs), count=values, **apart
        )
        return rows.group_by(*keys, *apart).agg(count.sum()).collect()

    counts = shares.reduce(count_share, _add)
    if given:
        total = pl.when(pl.col("is_negative").is_not_null()).then(count)
        dtype = pl.Float64 if counts.schema["count"].is_float() else pl.Int64
        counts = counts.sort("is_negative").select(*keys, count=total.cast(dtype))
    return in_order(counts.lazy(), keys).rename(dict(zip(keys, names, strict=True))).collect()

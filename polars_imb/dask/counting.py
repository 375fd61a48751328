"""Counting each combination of some columns, share by share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from polars_imb._inputs.columns import Column, Columns
from polars_imb._inputs.query import Query, in_order
from polars_imb._inputs.weights import Weight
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
    rows = Shares(client, source, where, scan_options).source(progress=progress)
    query = Query.of(cast("pl.DataFrame", rows), columns)
    keys, count = query.keys, pl.col("count")
    if not keys:
        raise ValueError("columns selects no column; name at least one")
    if "count" in query.key_schema:
        raise ValueError("columns has 'count', the name of an output column; rename it")
    given = query.inputs(weight=weight).get("weight")
    values = Weight.of(given).wide if given else pl.lit(1, pl.Int64)
    # Missing and negative weights are counted apart, or a sum would hide them from the checks.
    apart = {"is_negative": values < 0} if given else {}
    cells = rows.then(query.select(count=values, **apart))
    cells = cells.then(lambda share: share.group_by(*keys, *apart).agg(count.sum()))
    assert cells.spread is not None
    counts = cells.spread(pl.LazyFrame.collect, _add)
    if given:
        total = pl.when(pl.col("is_negative").is_not_null()).then(count)
        dtype = pl.Float64 if counts.schema["count"].is_float() else pl.Int64
        counts = counts.sort("is_negative").select(*keys, count=total.cast(dtype))
    return query.finish(in_order(counts.lazy(), keys), counts.height)

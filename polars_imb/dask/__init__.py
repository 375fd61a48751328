"""Judging Parquet files on a Dask cluster. It needs the extra `dask`."""

from polars_imb.dask.counting import count
from polars_imb.dask.scores import best_threshold, ranking

__all__ = ["best_threshold", "count", "ranking"]

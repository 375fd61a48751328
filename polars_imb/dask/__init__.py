"""Counting Parquet files on a Dask cluster. It needs the extra `dask`."""

from polars_imb.dask.counting import count

__all__ = ["count"]

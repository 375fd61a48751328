"""Files that change, keys that Python cannot hold, and whose fault a failure is."""

from dataclasses import replace

import polars as pl
import pytest
from distributed import Client
from polars.testing import assert_frame_equal

import polars_imb as imb
from polars_imb.dask.shares import Shares

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 1, "threads_per_worker": 1, "silence_logs": 50}
    with Client(host="127.0.0.1", dashboard_address=None, **options) as client:
        yield client


def write(path, values):
    pl.LazyFrame({"y": values}, {"y": pl.Int64}).sink_parquet(path, mkdir=True)


def read(shares):
    return shares.reduce(lambda share: share.collect(), pl.concat)


@pytest.mark.parametrize("prefix", ["", "file://"])
@pytest.mark.parametrize("neighbours", [0, 12], ids=["split", "whole"])
@pytest.mark.parametrize(
    "values", [range(150), range(50), [], range(100, 200)], ids=["more", "fewer", "none", "other"]
)
def test_a_file_that_changes_after_the_listing_fails_by_name(
    client, tmp_path, prefix, neighbours, values
):
    for name in ["moving", *range(neighbours)]:
        write(tmp_path / f"{name}.parquet", range(100))
    shares = Shares(client, f"{prefix}{tmp_path}/*.parquet", None, {})
    assert read(shares).height == 100 * (1 + neighbours)
    write(tmp_path / "moving.parquet", values)
    with pytest.raises(OSError, match=r"^'[^']*moving.parquet' changed after it was listed"):
        read(shares)


def test_a_file_with_no_time_of_writing_is_checked_by_its_rows(client, tmp_path):
    write(tmp_path / "a.parquet", range(100))
    shares = Shares(client, tmp_path, None, {})
    shares._files = [replace(file, stamp=None) for file in shares._files]  # as in a bucket
    write(tmp_path / "a.parquet", range(150))
    with pytest.raises(OSError, match="from 100 rows to 150"):
        read(shares)


def test_a_file_that_is_skipped_may_change(client, tmp_path):
    for day in [1, 2]:
        write(tmp_path / f"day={day}" / "a.parquet", [day])
    shares = Shares(client, tmp_path, pl.col("day") == 1, {})
    write(tmp_path / "day=2" / "a.parquet", [2, 2])
    assert read(shares).rows() == [(1, 1)]


NANOSECONDS = ["2024-10-27 00:30:00.000000001", "2024-10-27 00:30:00.000000002"]


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        (pl.Datetime("ns"), NANOSECONDS),
        (pl.Datetime("ns", "Europe/Paris"), NANOSECONDS),
        (pl.Datetime("ms"), ["0000-01-01 00:00:00", "2024-01-01 00:00:00"]),
        (pl.Time, ["01:02:03.000000001", "01:02:03.000000002"]),
        (pl.Date, ["0000-01-01", "2024-01-01"]),
        (pl.Decimal(38, 2), ["9" * 36 + ".01", "9" * 36 + ".02"]),
        (pl.Int128, [2**100, 2**100 + 1]),
        (pl.UInt64, [2**64 - 2, 2**64 - 1]),
        (pl.Float32, ["0.1", "inf"]),
        (pl.Categorical, ["a", "b"]),
        (pl.Enum(["b", "a"]), ["a", "b"]),
    ],
    ids=str,
)
def test_hive_keys_are_those_that_polars_scans(client, tmp_path, dtype, values):
    for y, value in enumerate([*values, "__HIVE_DEFAULT_PARTITION__"]):
        write(tmp_path / f"k={value}".replace(":", "%3A") / "a.parquet", [y])
    options = {"hive_schema": {"k": dtype}}
    rows = pl.scan_parquet(tmp_path, **options).collect().sort("y")
    assert rows["k"].n_unique() == 3
    counts = imb.dask.count(client, tmp_path, ["y", "k"], **options)
    assert_frame_equal(counts.drop("count"), rows, check_exact=True)
    key = pl.col("k").cast(pl.Int64 if dtype.is_temporal() else pl.String)
    is_second = key == rows.select(key).item(1, 0)
    assert imb.dask.count(client, tmp_path, "y", where=is_second, **options).rows() == [(1, 1)]


NUMBER = pl.col("text").cast(pl.Int64)


@pytest.mark.parametrize(
    "call",
    [
        lambda *source: imb.dask.count(*source, NUMBER),
        lambda *source: imb.dask.count(*source, "y", weight=NUMBER),
        lambda *source: imb.dask.count(*source, "y", where=NUMBER > 0),
        lambda *source: imb.dask.ranking(*source, "y", NUMBER),
    ],
    ids=["columns", "weight", "where", "y_score"],
)
def test_a_failing_cast_gives_polars_own_error(client, tmp_path, call):
    pl.DataFrame({"y": [0, 1], "text": ["1", "x"]}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(pl.exceptions.InvalidOperationError, match="conversion from `str`"):
        call(client, tmp_path)

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from distributed import Client, Event, LocalCluster
from polars.testing import assert_frame_equal

import polars_imb as imb
from polars_imb.dask.shares import find

GRID = [0.2, 0.5, 0.8]
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": 50}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    y, p, colour, day = rng.integers(0, 3, (4, 6000))
    df = pl.DataFrame({"y": y, "p": p, "colour": colour, "s": rng.random(6000), "w": day + 0.5})
    return df.with_columns(pl.col("colour").cast(pl.String).cast(pl.Categorical), day=day)


@pytest.fixture(scope="module")
def folder(rows, tmp_path_factory):
    """Hive partitions: a large file of many row groups, and many small files."""
    folder = tmp_path_factory.mktemp("parquet")
    for (day,), part in rows.partition_by("day", as_dict=True, include_key=False).items():
        (folder / f"day={day}").mkdir()
        for i, piece in enumerate(part.iter_slices(5000 if day == 0 else 100)):
            piece.write_parquet(folder / f"day={day}" / f"{i}.parquet", row_group_size=150)
    (folder / "_SUCCESS").touch()
    return folder


def assert_equals_local(counts, rows):
    assert_frame_equal(
        counts.imb.report("y", "p", group_by="day", weight="count"),
        rows.imb.report("y", "p", group_by="day"),
    )
    assert_frame_equal(
        counts.imb.sweep("y", "s", positive=2, thresholds=GRID, weight="count"),
        rows.imb.sweep("y", "s", positive=2, thresholds=GRID),
    )
    assert_frame_equal(
        counts.imb.vdm_table(["colour"], "y", weight="count"), rows.imb.vdm_table(["colour"], "y")
    )


COLUMNS = ["day", "y", "p", "colour", imb.snap("s", GRID)]


def test_results_from_the_counts_equal_local_ones(client, folder, rows):
    assert_equals_local(imb.dask.count(client, folder, COLUMNS), rows)


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_globs_weights_and_filters(client, folder, rows, prefix):
    where = (pl.col("day") > 0) & (pl.col("s") > 0.5)
    source = f"{prefix}{folder}/*/*.parquet"
    counts = imb.dask.count(client, source, "y", weight="w", where=where, hive_partitioning=True)
    assert_frame_equal(counts, rows.filter(where).group_by("y").agg(count=pl.sum("w")).sort("y"))


def test_constants_count_every_row(client, folder, rows):
    assert imb.dask.count(client, folder, pl.lit(1)).rows() == [(1, rows.height)]


def test_large_files_are_split_and_small_ones_batched(folder, rows):
    shares = list(find(folder, {}).shares(8))
    assert 6 <= len(shares) <= 9
    assert sum(piece.rows for share in shares for piece in share) == rows.height
    assert sum(not share[0].is_whole for share in shares) >= 2
    assert max(map(len, shares)) > 4


def test_partitions_get_one_dtype(client, tmp_path):
    for key in ["1", "x"]:
        (tmp_path / f"k={key}").mkdir()
        pl.DataFrame({"y": [1]}).write_parquet(tmp_path / f"k={key}" / "a.parquet")
    assert imb.dask.count(client, tmp_path, "k").rows() == [("1", 1), ("x", 1)]


@pytest.mark.parametrize(
    ("y", "w", "sentence"),
    [
        ([1, None], [1, 1], "'y' has null"),
        ([1, 1], [1, None], "has null"),
        ([1, 1], [5, -1], "negative"),
    ],
)
def test_faults_reach_the_usual_checks(client, tmp_path, y, w, sentence):
    pl.DataFrame({"y": y, "w": w}).write_parquet(tmp_path / "a.parquet")
    counts = imb.dask.count(client, tmp_path, "y", weight="w")
    with pytest.raises(ValueError, match=sentence):
        counts.imb.report("y", "y", weight="count")


@pytest.mark.parametrize("damage", ["empty", "footer", "pages", "schema"])
def test_an_unreadable_file_fails_the_job_by_name(client, tmp_path, rows, damage):
    for i in range(20):
        rows.select("s").write_parquet(tmp_path / f"{i:02}.parquet")
    bad = tmp_path / "07.parquet"
    data = bad.read_bytes()
    if damage == "schema":
        rows.select(s="colour").write_parquet(bad)
    else:
        bad.write_bytes(
            {"empty": b"", "footer": data[:-20], "pages": data[:4] + bytes(300) + data[304:]}[
                damage
            ]
        )
    with pytest.raises(OSError, match=r"cannot count .*07\.parquet"):
        imb.dask.count(client, tmp_path, imb.snap("s", GRID))


def test_refusals(client, folder):
    with pytest.raises(FileNotFoundError, match="matches no Parquet file"):
        imb.dask.count(client, [folder, folder / "*.pq"], "y")
    with pytest.raises(ValueError, match="looks beyond its own row"):
        imb.dask.count(client, folder, imb.snap(pl.col("s").rank(), GRID))
    with pytest.raises(ValueError, match="n_rows cannot apply"):
        imb.dask.count(client, folder, "y", n_rows=5)
    with pytest.raises(ValueError, match="name of an output column"):
        imb.dask.count(client, folder, pl.col("y").alias("count"))
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="nope"):
        imb.dask.count(client, folder, "nope")


def test_a_worker_killed_mid_run_loses_no_row(client, folder, rows):
    def stall_second_share():
        from polars_imb.dask.counting import _Job

        count, done = _Job._count, []

        def stalling(job, share):
            if done:
                Event("stalled").set()
                Event("never").wait(60)
            done.append(share)
            return count(job, share)

        _Job._count = stalling
        return os.getpid()

    victim = min(client.nthreads())
    pid = client.run(stall_second_share, workers=[victim])[victim]
    with ThreadPoolExecutor(1) as pool:
        counts = pool.submit(imb.dask.count, client, folder, COLUMNS)
        assert Event("stalled", client).wait(60)
        os.kill(pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        assert_equals_local(counts.result(120), rows)

import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from distributed import Client, Event, LocalCluster
from polars.testing import assert_frame_equal

import polars_imb as imb
from polars_imb.dask.files import list_files
from polars_imb.dask.shares import Shares, cut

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
    shares = list(cut(list_files(folder, {})[0], 8))
    assert 6 <= len(shares) <= 10
    assert sum(piece.rows for share in shares for piece in share) == rows.height
    assert sum(share[0].rows < share[0].file.rows for share in shares) >= 2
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


@pytest.mark.parametrize("damage", ["footer", "pages", "schema", "extra column", "broken link"])
def test_an_unreadable_file_fails_the_job_by_name(client, tmp_path, rows, damage):
    for i in range(20):
        rows.select("s").write_parquet(tmp_path / f"{i:02}.parquet")
    bad = tmp_path / "07.parquet"
    data = bad.read_bytes()
    if damage == "schema":
        rows.select(s="colour").write_parquet(bad)
    elif damage == "extra column":
        rows.select("s", "y").write_parquet(bad)
    elif damage == "broken link":
        bad.unlink()
        bad.symlink_to(tmp_path / "gone")
    else:
        bad.write_bytes(data[:-20] if damage == "footer" else data[:4] + bytes(300) + data[304:])
    # For a broken link Polars cannot even list the folder.
    culprit = tmp_path.name if damage == "broken link" else "07.parquet"
    with pytest.raises(OSError, match=f"cannot count .*{culprit}"):
        imb.dask.count(client, tmp_path, imb.snap("s", GRID))


@pytest.fixture
def odd_files(tmp_path, monkeypatch):
    """A working directory, which the workers do not share, with files in unusual places."""
    monkeypatch.chdir(tmp_path)

    def write(path, **columns):
        pl.DataFrame(columns).lazy().sink_parquet(path, mkdir=True)

    write("linked/k=1/a.parquet", y=[1, 1])
    write("elsewhere/a.parquet", y=[2, 2, 2])
    (tmp_path / "linked/k=2").symlink_to(tmp_path / "elsewhere")
    write("flat/a.parquet", y=[1])
    write("flat/_b.parquet", y=[2])
    write("flat/[c].parquet", y=[3])
    write("flat/none.parquet", y=pl.Series([], dtype=pl.Int64))
    (tmp_path / "flat/_SUCCESS").touch()
    write("model=a/set/x.parquet", y=[1, 2], model=["own", "other"])
    write("model=a/days/day=2024-01-01/x.parquet", y=[1], model=["own"])
    write("model=a/days/day=__HIVE_DEFAULT_PARTITION__/x.parquet", y=[2], model=["own"])
    write("stored/k=1/x.parquet", k=pl.Series([7], dtype=pl.Int8), y=[1])
    write("stored/k=2/x.parquet", y=[1])
    write("grown/1.parquet", y=[1], z=[1])
    write("grown/2.parquet", y=[2])


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("linked", {}),
        ("linked", {"hive_partitioning": False}),
        ("linked", {"hive_schema": {"k": pl.String}}),
        ("linked", {"include_file_paths": "path"}),
        (["linked"], {}),
        ("linked/*/*.parquet", {"hive_partitioning": True}),
        ("flat", {}),
        ("flat/*", {}),
        ("flat", {"hidden_file_prefix": "_"}),
        ("flat/[c].parquet", {"glob": False}),
        ("flat/none.parquet", {}),
        (["flat/a.parquet"] * 3 + ["flat/a*"], {}),
        ("model=a/set", {}),
        ("model=a/days", {}),
        ("stored", {}),
        ("grown", {"missing_columns": "insert"}),
        (["grown/1.parquet", "grown/2.parquet"], {"missing_columns": "insert"}),
    ],
    ids=str,
)
@pytest.mark.usefixtures("odd_files")
def test_the_rows_are_those_that_polars_scans(client, source, options):
    rows = pl.scan_parquet(source, **options).collect()
    expected = rows.group_by(pl.all()).len("count").cast({"count": pl.Int64})
    counts = imb.dask.count(client, source, pl.all(), **options)
    assert_frame_equal(counts, expected, check_row_order=False)


@pytest.mark.parametrize("day", [1, 9])
def test_a_condition_on_the_keys_skips_files(client, folder, rows, day):
    shares = Shares(client, folder, pl.col("day") == day, {})
    plans = shares.reduce(lambda share: share.explain(), "".join)
    assert "day=0" not in plans
    counts = imb.dask.count(client, folder, "day", where=pl.col("day") == day)
    assert counts["count"].sum() == (rows["day"] == day).sum()


def test_every_pass_gets_the_same_shares_in_order(client, tmp_path):
    pl.select(i=pl.int_range(1000)).write_parquet(tmp_path / "a.parquet", row_group_size=70)
    shares = Shares(client, tmp_path, None, {})
    for late in "bc":
        found = shares.reduce(lambda share: share.collect(), pl.concat)
        assert found["i"].to_list() == list(range(1000))
        pl.select(i=pl.int_range(5)).write_parquet(tmp_path / f"{late}.parquet")


@pytest.mark.parametrize(
    "expr",
    [
        cs.by_name("s").as_expr() >= cs.by_name("s").as_expr().quantile(0.9),
        pl.nth(3) >= pl.nth(3).max(),
        pl.nth(3).max() > 0,
        pl.len() > 5,
        pl.int_range(pl.len()) > 5,
        pl.col("s").filter(pl.col("s") > 0.5) > 0,
    ],
    ids=str,
)
@pytest.mark.parametrize("argument", ["columns", "weight", "where"])
def test_expressions_that_look_beyond_their_row_are_refused(client, folder, expr, argument):
    with pytest.raises(ValueError, match="looks beyond its own row"):
        imb.dask.count(client, folder, **{"columns": "y", argument: expr})


def test_row_wise_selectors_are_counted(client, folder, rows):
    columns = [cs.by_name("s").as_expr() >= 0.9, pl.nth(0).is_in([1, 2])]
    counts = imb.dask.count(client, folder, columns, weight=pl.lit(1) + 1)
    expected = rows.group_by(columns).agg(count=2 * pl.len().cast(pl.Int64)).sort("s", "y")
    assert_frame_equal(counts, expected)


def test_a_read_that_fails_for_a_while_is_retried(client, tmp_path):
    pl.DataFrame({"y": [1]}).write_parquet(tmp_path / "a.parquet")

    def flaky(values):
        for attempt in ["first", "second", "third"]:
            if not (tmp_path / attempt).exists():
                (tmp_path / attempt).touch()
                raise OSError("connection reset")
        return values

    column = pl.col("y").map_batches(flaky, pl.Int64, is_elementwise=True)
    assert imb.dask.count(client, tmp_path / "a.parquet", column).rows() == [(1, 1)]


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
        from polars_imb.dask import shares

        scan, done = shares._scan, []

        def stalling(reader, share):
            if done:
                Event("stalled").set()
                Event("never").wait(60)
            done.append(share)
            return scan(reader, share)

        shares._scan = stalling
        return os.getpid()

    victim = min(client.nthreads())
    pid = client.run(stall_second_share, workers=[victim])[victim]
    with ThreadPoolExecutor(1) as pool:
        counts = pool.submit(imb.dask.count, client, folder, COLUMNS)
        assert Event("stalled", client).wait(60)
        os.kill(pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        assert_equals_local(counts.result(120), rows)


@pytest.fixture
def scored(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.05
    columns = {"y": y, "s": (y + rng.normal(size=6000)).round(2), "t": rng.random(6000)}
    rows = pl.DataFrame(columns).with_columns(
        g=pl.Series(rng.choice(list("abc"), 6000)), w=pl.col("t") + 1
    )
    rows.write_parquet(tmp_path / "scored", partition_by="g")
    return rows, tmp_path / "scored"


@pytest.mark.parametrize(
    ("name", "y", "scores", "arguments"),
    [
        ("ranking", "y", "s", {}),
        (
            "ranking",
            ~pl.col("y"),
            ["s", "t"],
            {"metrics": ["ks"], "group_by": "g", "overall": True},
        ),
        ("ranking", "y", "t", {"metrics": ["brier", "ece"], "weight": "w", "ignore_nulls": True}),
        ("ranking", "y", {True: "s", False: "t"}, {"average": "macro"}),
        ("best_threshold", "y", "s", {"group_by": "g", "weight": "w", "amount": "t"}),
        ("best_threshold", "y", ["s", "t"], {"minimize": "fp", "where": pl.col("recall") >= 0.8}),
        ("best_threshold", "y", ["s", "t"], {"maximize": "kappa", "thresholds": [0, 0.5, 1]}),
    ],
)
def test_metrics_of_scores_equal_the_local_ones(client, scored, name, y, scores, arguments):
    rows, folder = scored
    result = getattr(imb.dask, name)(client, folder, y, scores, hive_partitioning=True, **arguments)
    assert_frame_equal(result, getattr(imb, name)(rows, y, scores, **arguments))


def test_a_ranking_reads_each_row_once(client, scored, tmp_path):
    (rows, folder), log = scored, tmp_path / "scores seen"

    def noting(scores):
        with log.open("ab", buffering=0) as file:
            file.write(scores.to_numpy().tobytes())
        return scores

    score = pl.col("t").map_batches(noting, pl.Float64, is_elementwise=True)
    result = imb.dask.ranking(client, folder, "y", score)
    assert_frame_equal(result, imb.ranking(rows, "y", "t"))
    assert np.sort(np.fromfile(log)).tolist() == rows["t"].sort().to_list()


def test_workers_send_no_score_of_the_common_class(client, scored, monkeypatch):
    (rows, folder), sent, reduce = scored, [], Shares.reduce
    monkeypatch.setattr(Shares, "reduce", lambda *a, **k: sent.append(reduce(*a, **k)) or sent[-1])
    imb.dask.ranking(client, folder, "y", "t")
    data = b"".join(map(pickle.dumps, sent))
    is_sent = pl.Series(np.float64(score).tobytes() in data for score in rows["t"])
    assert is_sent.equals(rows["y"])


def test_scores_on_a_cluster_are_checked_and_filtered(client, scored):
    rows, folder = scored
    some = pl.col("g") == "a"
    assert_frame_equal(
        imb.dask.ranking(client, folder, "y", "s", where=some),
        rows.filter(some).imb.ranking("y", "s"),
    )
    best = imb.dask.best_threshold(client, folder, "y", "s", rows_where=some)
    assert_frame_equal(best, rows.filter(some).imb.best_threshold("y", "s"))
    with pytest.raises(ValueError, match="'s' has null"):
        imb.dask.ranking(client, folder, "y", pl.when(some).then("s"))
    with pytest.raises(ValueError, match="looks beyond its own row"):
        imb.dask.ranking(client, folder, "y", pl.col("s").rank())
    with pytest.raises(ValueError, match=r"needs every score.*thresholds="):
        imb.dask.best_threshold(client, folder, "y", "s", maximize="kappa")

"""What a call takes besides its source: temporary files, memory and queries."""

import errno
import io
import re
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_imb as imb
from polars_imb._counts import batches, kept

ROWS = pl.DataFrame({"y": [0, 0, 1, 0, 0, 1] * 20, "s": np.arange(120) % 17, "g": [1, 2] * 60})
SPILLING = {
    "ranking": lambda rows: imb.ranking(rows, "y", "s", group_by="g"),
    "best_threshold": lambda rows: imb.best_threshold(rows, "y", "s"),
    "weak_segments": lambda rows: imb.weak_segments(rows, "y", "s", "g", threshold=8),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The temporary folder, to which even a few rows go."""
    monkeypatch.setattr(batches, "BATCH_ROWS", 30)
    monkeypatch.setattr(kept, "MEMORY_BYTES", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture
def files(folder, monkeypatch):
    """The temporary files so far. Held here, they cannot be closed by garbage collection."""
    opened, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda *a, **k: opened.append(make(*a, **k)) or opened[-1]
    )
    return opened


def assert_gone(files, folder):
    assert files
    assert all(file.closed for file in files)
    assert list(folder.iterdir()) == []
    # A file without a name would show only among the descriptors, which Polars may duplicate.
    targets = (path.resolve() for path in Path("/proc/self/fd").glob("*"))
    assert [target for target in targets if target.is_relative_to(folder)] == []


@pytest.mark.parametrize("name", SPILLING)
def test_temporary_files_are_gone_after_a_result(name, files, folder):
    result = SPILLING[name](ROWS.lazy()).lazy().collect()
    assert_gone(files, folder)
    assert_frame_equal(result, SPILLING[name](ROWS))


@pytest.mark.parametrize("name", SPILLING)
def test_temporary_files_are_gone_after_an_error(name, files, folder):
    rows = pl.concat([ROWS, ROWS.clear(1)])
    with pytest.raises(ValueError, match="has null"):
        SPILLING[name](rows.lazy()).lazy().collect()
    assert_gone(files, folder)


@pytest.mark.parametrize("step", ["write_ipc", "read_ipc"])
@pytest.mark.parametrize("name", SPILLING)
def test_temporary_files_are_gone_after_an_interrupt(name, step, files, folder, monkeypatch):
    owner = pl.DataFrame if step == "write_ipc" else pl
    function = getattr(owner, step)

    def interrupted(*args, **kwargs):
        function(*args, **kwargs)
        raise KeyboardInterrupt

    monkeypatch.setattr(owner, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        SPILLING[name](ROWS.lazy()).lazy().collect()
    assert_gone(files, folder)


class FullFile(io.BytesIO):
    def write(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("name", SPILLING)
def test_a_full_disk_names_the_folder_and_how_to_choose_another(name, folder, monkeypatch):
    file = FullFile()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: file)
    with pytest.raises(OSError, match=rf"{re.escape(repr(str(folder)))}.*No space left.*TMPDIR"):
        SPILLING[name](ROWS.lazy()).lazy().collect()
    assert file.closed


@pytest.mark.parametrize("name", SPILLING)
@pytest.mark.parametrize(("order", "passes"), [("g", 1), ("y", 2)], ids=["mixed", "by class"])
def test_rare_rows_are_found_again_without_the_others(name, order, passes, folder, monkeypatch):
    place = np.arange(1200)
    rows = pl.DataFrame({"y": place % 25 == 0, "s": place % 17, "g": place // 600})
    rows, read, sizes = rows.sort(order, maintain_order=True), pl.read_ipc, []
    monkeypatch.setattr(pl, "read_ipc", lambda data: sizes.append(len(read(data))) or read(data))
    assert_frame_equal(SPILLING[name](rows.lazy()).lazy().collect(), SPILLING[name](rows))
    # Where no segment is weak, none has to be measured among all rows.
    assert sum(sizes) // len(place) == passes - (name == "weak_segments")


def test_rows_that_fit_the_memory_budget_need_no_file(files, monkeypatch):
    monkeypatch.setattr(kept, "MEMORY_BYTES", 2**20)
    assert_frame_equal(SPILLING["ranking"](ROWS.lazy()).collect(), SPILLING["ranking"](ROWS))
    assert files == []


def test_a_ranking_streams_whatever_engine_the_user_prefers(monkeypatch):
    """The in-memory engine would read all of the source before it gave the first batch."""
    monkeypatch.setattr(batches, "BATCH_ROWS", 1000)
    block, parts = pl.concat([ROWS] * 10, rechunk=True), 16 * pl.thread_pool_size() + 32
    events, fold = [], batches._fold

    def read(columns, predicate, n_rows, batch_size):
        for _ in range(parts):
            events.append("read")
            yield block.select(columns or block.columns)

    monkeypatch.setattr(batches, "_fold", lambda *args: events.append("count") or fold(*args))
    source = pl.io.plugins.register_io_source(read, schema=block.schema)
    with pl.Config(engine_affinity="in-memory"):
        result = imb.ranking(source, "y", "s").collect()
    assert result["roc_auc"].item() == pytest.approx(ROWS.select(imb.roc_auc("y", "s")).item())
    assert events.index("count") < parts


@pytest.mark.parametrize("keys", [["g"], []])
def test_a_table_of_thresholds_is_joined_without_holding_the_rows(keys, monkeypatch):
    """Polars holds the rows if a join must keep their order, or may build on their side."""
    table, joins, join = imb.best_threshold(ROWS, "y", "s", group_by=keys), [], pl.LazyFrame.join

    def noting(left, right, *args, **kwargs):
        joins.append((kwargs.get("build_side"), kwargs.get("maintain_order") or "none"))
        return join(left, right, *args, **kwargs)

    monkeypatch.setattr(pl.LazyFrame, "join", noting)
    plan = imb.summary(ROWS.lazy(), "y", "s", group_by="g", threshold=table, metrics="tp")
    assert set(joins) == {("force_right", "none")}
    assert plan.collect()["tp"].sum() == table["tp"].sum()


def collects(function, frame, scores, **options):
    """How many queries a call runs."""
    count, collect = 0, pl.LazyFrame.collect

    def counting(*args, **kwargs):
        nonlocal count
        count += 1
        return collect(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pl.LazyFrame, "collect", counting)
        result = function(frame, "y", scores, **options)
        if isinstance(result, pl.LazyFrame):
            result.collect()
    assert count > 0
    return count


def many(classes, of_scores):
    rng = np.random.default_rng(0)
    values = rng.random((6, 300)) if of_scores else rng.integers(0, classes, (6, 300))
    columns = {"y": rng.integers(0, classes, 300), "g": rng.integers(0, 3, 300)}
    return pl.DataFrame(columns | {f"m{number}": each for number, each in enumerate(values)})


COUNTED = {
    "summary": (imb.summary, False, {"average": "macro"}),
    "report": (imb.report, False, {}),
    "ranking": (imb.ranking, True, {}),
    "best_threshold": (imb.best_threshold, True, {}),
    "intervals of labels": (imb.intervals, False, {"metrics": "f1", "average": "macro"}),
    "intervals of scores": (imb.intervals, True, {"metrics": "roc_auc"}),
}


@pytest.mark.parametrize("is_lazy", [False, True], ids=["eager", "lazy"])
@pytest.mark.parametrize(
    ("name", "more"),
    [
        *product(COUNTED, ["models", "overall"]),
        # The others judge the scores of one class only.
        *product(["summary", "report", "ranking", "intervals of labels"], ["classes"]),
    ],
)
def test_the_number_of_queries_does_not_grow(name, more, is_lazy):
    function, of_scores, options = COUNTED[name]

    def count(size, overall=False):
        frame = many(size if more == "classes" else 2, of_scores)
        names = [f"m{number}" for number in range(size)]
        if more == "classes":
            names = dict(enumerate(names)) if of_scores else "m0"
        frame = frame.lazy() if is_lazy else frame
        return collects(function, frame, names, group_by="g", overall=overall, **options)

    assert (count(2, overall=True) if more == "overall" else count(6)) <= count(2)


@pytest.mark.parametrize("way", [None, "numpy sort", "batches"], indirect=True)
@pytest.mark.parametrize("layout", ["one chunk", "empty chunks", "slice", "chunk per class"])
def test_the_users_frame_is_never_sorted_in_place(layout, way):
    rng = np.random.default_rng(0)
    y = rng.random(12) < 0.5
    frame = pl.DataFrame({"y": y, "s": rng.normal(size=12), "i": rng.permutation(12)})
    frame = frame.with_columns(f=pl.col("s").cast(pl.Float32), w=rng.random(12))
    if layout == "empty chunks":
        frame = with_empty_chunks(frame)
    if layout == "chunk per class":  # picking a class then leaves one chunk whole, and one empty
        frame = pl.concat(frame.partition_by("y"), rechunk=False)
    frame = frame[2:] if layout == "slice" else frame
    before = frame.rows()
    for function in (imb.ranking, imb.gains, imb.sweep, imb.best_threshold):
        for weight in (None, "w"):
            function(frame, "y", ["s", "i", "f"], weight=weight)
            assert frame.rows() == before, (function, weight)
        function(frame.lazy(), "y", "s").collect()
        assert frame.rows() == before, function


def with_empty_chunks(frame):
    """A filter leaves an empty chunk for each that it drops."""
    both = pl.concat([frame] * 3, rechunk=False)
    kept = both.filter(
        pl.concat([pl.Series([n == 1] * frame.height) for n in range(3)], rechunk=False)
    )
    assert kept["s"].chunk_lengths() == [0, frame.height, 0]
    return kept


@pytest.mark.parametrize("sides", ["lazy", "lazy lazy", "lazy eager", "eager lazy"])
def test_too_large_a_matrix_is_refused_before_a_scan_is_read_to_its_end(sides):
    vdm, parts, reads = imb.fit_vdm(ROWS, ["g"], "y"), 1000, []

    def read(columns, predicate, n_rows, batch_size):
        for _ in range(parts if n_rows is None else min(parts, n_rows // ROWS.height + 1)):
            reads.append(1)
            yield ROWS.select(columns or ROWS.columns)

    scan = pl.io.plugins.register_io_source(read, schema=ROWS.schema)
    with pytest.raises(ValueError, match=r"at least [\d,]+ x [\d,]+ distances.*use neighbors"):
        vdm.pairwise(*(scan if side == "lazy" else ROWS for side in sides.split()), max_bytes=8000)
    assert len(reads) < parts / 10
    fitting = [ROWS.lazy() if side == "lazy" else ROWS for side in sides.split()]
    assert vdm.pairwise(*fitting, max_bytes=8 * 120**2).tolist() == vdm.pairwise(ROWS).tolist()


@pytest.mark.parametrize("kind", [pl.DataFrame.clone, pl.DataFrame.lazy], ids=["eager", "lazy"])
def test_an_empty_matrix_is_never_too_large(kind):
    vdm = imb.fit_vdm(ROWS, ["g"], "y")
    assert vdm.pairwise(kind(ROWS.clear()), kind(ROWS), max_bytes=8).shape == (0, 120)
    assert vdm.pairwise(kind(ROWS), ROWS.clear(), max_bytes=8).shape == (120, 0)

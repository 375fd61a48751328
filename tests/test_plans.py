"""Lazy results are native plans that read the source once, late, and narrowly."""

import polars as pl
import pytest

import polars_imb as imb

CALLS = {
    "confusion": lambda f: imb.confusion(
        f, "y", "p", group_by="g", labels=[0, 1], normalize="true"
    ),
    "report": lambda f: imb.report(f, "y", "p", group_by="g"),
    "report with labels": lambda f: imb.report(f, "y", "p", group_by="g", labels=[1]),
    "summary": lambda f: imb.summary(f, "y", "p", weight="g", ignore_nulls=True, average="macro"),
    "sweep": lambda f: imb.sweep(f, "y", "s", group_by="g"),
    "binned": lambda f: imb.sweep(f, "y", "s", group_by="g", thresholds=[0.5]),
    "best": lambda f: imb.best_threshold(f, "y", "s", weight="g"),
    "ranking": lambda f: imb.ranking(f, "y", "s", group_by="g", ignore_nulls=True),
    "overall": lambda f: imb.summary(f, "y", "p", group_by="g", overall=True),
    "overall report": lambda f: imb.report(f, "y", "p", group_by="g", overall=True),
    "threshold": lambda f: imb.summary(
        f, "y", "s", group_by="g", overall=True, threshold=0.5, metrics=["f1", "brier", "ece"]
    ),
    "calibration": lambda f: imb.calibration(f, "y", "s", group_by="g", overall=True),
    "equal counts": lambda f: imb.calibration(f, "y", "s", group_by="g", overall=True, bins=2),
    "gains": lambda f: imb.gains(f, "y", "s", group_by="g", overall=True),
    "expression": lambda f: f.group_by("g").agg(imb.gmean("y", "p")),
}


@pytest.fixture
def path(tmp_path):
    columns = {
        "y": [0, 1],
        "p": [1, 1],
        "s": [0.1, 0.9],
        "g": [1, 1],
        "x": [5, 6],
        "unused": [0, 0],
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "rows.parquet")
    return tmp_path / "rows.parquet"


def counting_source(path):
    """A source that notes the columns of each read."""
    reads = []

    def read(columns, predicate, n_rows, batch_size):
        reads.append(columns)
        frame = pl.read_parquet(path, columns=columns)
        yield frame if predicate is None else frame.filter(predicate)

    return pl.io.plugins.register_io_source(read, schema=pl.read_parquet_schema(path)), reads


@pytest.mark.parametrize("name", CALLS)
def test_one_late_narrow_scan(path, name):
    source, reads = counting_source(path)
    plan = CALLS[name](source)
    assert reads == []
    assert plan.collect().height > 0
    assert [len(columns) for columns in reads] == [3]


@pytest.mark.parametrize("name", [name for name in CALLS if name not in ("best", "ranking")])
def test_plans_are_native(path, name):
    plan = CALLS[name](pl.scan_parquet(path)).explain()
    assert "PROJECT 3/6 COLUMNS" in plan
    assert "python" not in plan.lower()
    assert "OPAQUE" not in plan


@pytest.mark.parametrize(
    "call",
    [
        lambda f: imb.vdm_table(f, ["p", "g"], "y"),
        lambda f: imb.report(f, "y", ["p", "g"]),
        lambda f: imb.sweep(f, "y", ["s", "p"], thresholds=[0.5]),
    ],
)
def test_several_models_or_features_share_one_narrow_scan(path, call):
    source, reads = counting_source(path)
    call(source).collect()
    assert [len(columns) for columns in reads] == [3]


def test_counts_pass_two_to_the_32():
    block = pl.LazyFrame({"y": pl.repeat(True, 2**26, eager=True)})
    rows = pl.concat([block] * 65)
    assert imb.summary(rows, "y", "y", metrics="tp").collect().row(0) == (65 * 2**26,) * 2
    assert rows.select(imb.tp("y", "y")).collect().item() == 65 * 2**26

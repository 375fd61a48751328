"""Exact metrics of scores over Parquet files, in which all scores are distinct."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from benchmarks.data import ROWS
from benchmarks.harness import Entry, Peak, Race

#: Of two normal classes that lie two standard deviations apart.
TRUE_AUC = 0.92135
RANK_SUM = """
    select (sum(r) filter (y) - count_if(y) * (count_if(y) + 1) / 2) / count_if(y) / count_if(not y)
    from (select y, rank() over (order by score) as r from read_parquet(?))
"""


def write(folder, files):
    """Files of 10M rows with 0.5% positives; those that exist are kept."""
    paths = [Path(folder, f"{number}.parquet") for number in range(files)]
    for seed, path in enumerate(paths):
        if not path.exists():
            rng = np.random.default_rng(seed)
            y = rng.random(ROWS) < 0.005
            score = 1 / (1 + np.exp(5 - 2 * y - rng.normal(size=ROWS)))
            pl.DataFrame({"y": y, "score": score}).write_parquet(path)
    return [str(path) for path in paths]


def peak(name, folder, files, call, check, limit):
    code = (
        f"r = pl.scan_parquet({write(folder, files)}).imb.{call}.collect()\n"
        f"rows = {files * ROWS}\nassert {check}, r"
    )
    return Peak(f"{name}, {files * ROWS:,} rows", code, limit)


def jobs():
    is_auc = f"r[0, 0] + r[0, 1] == rows and abs(r['roc_auc'][0] - {TRUE_AUC}) < 1e-3"
    is_whole = "sum(r.row(0)[1:5]) == rows"
    with tempfile.TemporaryDirectory() as folder:
        paths = write(folder, 10)
        database = duckdb.connect(config={"memory_limit": "2GB", "temp_directory": f"{folder}/tmp"})
        database.execute("set enable_progress_bar = false")
        scan = pl.scan_parquet(paths)
        yield Race(
            "roc_auc, 100M Parquet rows",
            Entry(
                scan.imb.ranking("y", "score", metrics="roc_auc").collect, lambda r: r["roc_auc"]
            ),
            {"DuckDB": Entry(lambda: database.execute(RANK_SUM, [paths]).fetchone(), target=5)},
        )
        for files, limit in [(10, 400), (100, 1000)]:
            yield peak("ranking", folder, files, "ranking('y', 'score')", is_auc, limit)
            yield peak("best F1", folder, files, "best_threshold('y', 'score')", is_whole, limit)
        call = "ranking('y', 'score', metrics='brier')"
        yield peak("brier", folder, 100, call, "r[0, 0] + r[0, 1] == rows", 500)
        call = "calibration('y', 'score')"
        yield peak("calibration", folder, 100, call, "r['count'].sum() == rows", 500)

"""The search for weak segments, on data with one planted fault."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sliceline import Slicefinder

from benchmarks.harness import Entry, Peak, Race

SIZES = (3, 4, 5, 6, 8, 10, 12, 15, 18, 20)
FEATURES = [f"f{index}" for index in range(len(SIZES))]
FAULT = '"f1" = 2 AND "f3" = 4'


def planted(rows):
    """Ten integer features, 2% positives, and errors in 5% of the rows but half of the fault's."""
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(0, n, rows) for name, n in zip(FEATURES, SIZES, strict=True)}
    rate = pl.when(pl.sql_expr(FAULT)).then(0.5).otherwise(0.05)
    frame = pl.DataFrame({**columns, "y": rng.random(rows) < 0.02})
    return frame.with_columns(pred=pl.col("y") ^ (rate > pl.Series(rng.random(rows))))


def race(frame):
    """Both judge every row, and their first segment must be exactly the fault's rows."""
    table, errors = frame[FEATURES].to_numpy(), (frame["y"] != frame["pred"]).to_numpy() * 1.0

    def rows_of_first(result):
        assert result["segment"][0] == FAULT
        return frame.select(pl.sql_expr(result["segment"][0])).to_series()

    return Race(
        f"weak_segments, 10 features, depth 2, {frame.height:,} rows",
        Entry(
            lambda: frame.imb.weak_segments("y", "pred", FEATURES, metric="error_rate"),
            rows_of_first,
        ),
        {
            "sliceline": Entry(
                lambda: Slicefinder(alpha=0.95, k=10, max_l=2, verbose=False).fit(table, errors),
                lambda finder: finder.transform(table)[:, 0],
                target=50,
            )
        },
    )


def jobs(rows=1_000_000, copies=100):
    frame = planted(rows)
    yield race(frame)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "planted.parquet"))
        blur = pl.Series(np.random.default_rng(1).random(rows))
        texts = [pl.format("kind {}", name).alias(name) for name in FEATURES[4:7]]
        frame.with_columns(*texts, pl.col(FEATURES[7:]) + blur).write_parquet(path)
        size = frame.filter(pl.sql_expr(FAULT)).height * copies
        # Copies of one file turn its noise into faults, so only the first segment is asked for.
        for metric in ("recall", "error_rate"):
            yield Peak(
                f"weak_segments by {metric}, integers, text and floats, {rows * copies:,} rows",
                f"scan = pl.scan_parquet([{path!r}] * {copies})\n"
                f"found = scan.imb.weak_segments('y', 'pred', pl.all(), metric={metric!r}, top=1)\n"
                f"assert found.row(0)[:2] == {(FAULT, size)!r}",
                1000,
            )

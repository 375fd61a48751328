"""Memory and exactness over Parquet scans. One file of 10M rows is listed many times."""

import tempfile
from pathlib import Path

from benchmarks.data import ROWS, categories, predictions
from benchmarks.harness import Peak


def jobs():
    with tempfile.TemporaryDirectory() as folder:
        path, features = Path(folder, "predictions.parquet"), Path(folder, "categories.parquet")
        predictions().write_parquet(path)
        categories(2_000_000).write_parquet(features)

        def times(copies, call, column, source=path):
            """The counts of so many copies must be exactly that multiple of one copy's."""
            return (
                f"counts = [pl.scan_parquet([{str(source)!r}] * n).{call}.collect()[{column!r}]"
                f" for n in (1, {copies})]\n"
                f"assert counts[0].sum() > 0 and (counts[0] * {copies}).equals(counts[1])"
            )

        billion = 10**9 // ROWS
        for name, copies, call, column in [
            (
                "report, 1,000 segments x 2 classes",
                billion,
                "report('y', 'pred', group_by='segment')",
                "support",
            ),
            (
                "report, 20 segments x 10 classes",
                billion,
                "report('kind', 'guess', group_by=pl.col('segment') % 20)",
                "support",
            ),
            (
                "report, 1,000 segments x 10 classes",
                billion,
                "report('kind', 'guess', group_by='segment')",
                "support",
            ),
            (
                "sweep, 101 thresholds",
                billion,
                "sweep('y', 'score', thresholds=[i / 100 for i in range(101)])",
                "tp",
            ),
            (
                "summary, two models",
                billion,
                "summary('y', ['pred', pl.col('score') > 0.4])",
                "count",
            ),
            ("confusion", 450, "confusion('y', 'pred', ignore_nulls=True)", "count"),
            ("summary", 450, "summary('y', 'pred', metrics='tn')", "tn"),
        ]:
            yield Peak(f"{name}, {copies * ROWS:,} rows", times(copies, f"imb.{call}", column), 500)
        best = Path(folder, "best.parquet")
        predictions().imb.best_threshold("y", "score", group_by="segment").write_parquet(best)
        call = (
            f"summary('y', 'score', group_by='segment', threshold=pl.scan_parquet({str(best)!r}))"
        )
        code = times(10, f"imb.{call}", "count")
        yield Peak("summary under a table of thresholds, 100M rows", code, 400)
        bare = times(billion, "group_by('segment', 'kind', 'guess').len().sort(pl.all())", "len")
        yield Peak("a bare group-by of the same 1,000 segments x 10 classes", bare, 500)
        for copies in (5, 50):
            call = "filter(pl.col('f00') > 0).imb.vdm_table(pl.all(), 'y')"
            name = f"vdm_table after a filter, 20 features, {copies * 2}M rows"
            yield Peak(name, times(copies, call, "count", features), 500)
        out = str(Path(folder, "out.parquet"))
        for name, call in {
            "vdm_join": "vdm_join(scan.head(10_000).imb.vdm_table(names, 'y'))",
            "vdm_encode": f"vdm_encode(names, 'y', spill_dir={folder!r})",
        }.items():
            yield Peak(
                f"{name} to a file, 3 features, 50M rows",
                f"scan, names = pl.scan_parquet([{str(features)!r}] * 25), ['f00', 'f01', 'f02']\n"
                f"scan.select(*names, 'y').imb.{call}.sink_parquet({out!r})\n"
                f"assert pl.scan_parquet({out!r}).select(pl.len()).collect().item() == 50_000_000",
                500,
            )

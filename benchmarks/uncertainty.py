"""Intervals and comparisons."""

import polars as pl
import rapidstats

from benchmarks.data import predictions
from benchmarks.harness import Entry, Peak, Race

THEIR_NAMES = {
    "accuracy": "acc",
    "precision": "precision",
    "recall": "tpr",
    "f1": "fbeta",
    "mcc": "mcc",
}


def jobs():
    df = predictions(1_000_000)
    bootstrap = rapidstats.Bootstrap(iterations=1000, seed=0)
    theirs = Entry(
        lambda: bootstrap.confusion_matrix(df["y"], df["pred"]),
        lambda result: [getattr(result, name) for name in THEIR_NAMES.values()],
        100,
    )
    ours = Entry(
        lambda: df.imb.intervals("y", "pred", metrics=list(THEIR_NAMES)),
        lambda result: result.select("lower", "estimate", "upper"),
    )
    # Both are random: their bounds agree to about a sixth of the margin.
    yield Race("intervals, 1M rows", ours, {"rapidstats, 1,000 draws": theirs}, tolerance=1e-3)

    df = predictions()

    def sorted_auc():
        rows = df.lazy().select("score", "y").sort("score").collect()
        return rows.select((~pl.col("y")).cum_sum().filter("y").mean() / (~pl.col("y")).sum())

    yield Race(
        "DeLong interval, 10M rows",
        Entry(lambda: df.imb.intervals("y", "score", metrics="roc_auc"), lambda r: r["estimate"]),
        {"one sort, AUC only": Entry(sorted_auc)},
    )
    for name, call in {
        "intervals": "intervals('y', 'pred'",
        "compare": "compare('y', 'pred', pl.col('score') > 0.4",
        "intervals, 10 classes": "intervals('kind', 'guess', average='macro'",
    }.items():
        yield Peak(
            f"{name}, 1M rows in 1,000 segments",
            "from benchmarks.data import predictions\n"
            f"assert predictions(1_000_000).imb.{call}, group_by='segment').height == 7000",
            1000,
        )

"""Intervals, comparisons and gaps."""

import tempfile
from pathlib import Path

import polars as pl
import rapidstats
from fairlearn import metrics as fair
from sklearn.metrics import precision_score

from benchmarks.data import ROWS, predictions
from benchmarks.harness import Entry, Peak, Race

THEIR_NAMES = {
    "accuracy": "acc",
    "precision": "precision",
    "recall": "tpr",
    "f1": "fbeta",
    "mcc": "mcc",
}
FAIRLEARNS = {
    "flag_rate": fair.selection_rate,
    "recall": fair.true_positive_rate,
    "fpr": fair.false_positive_rate,
    "precision": precision_score,
}


def jobs():
    yield from intervals()
    yield from gaps()


def gaps():
    df = predictions(1_000_000).with_columns(pl.col("segment") % 10)
    y, pred, segment = (df[name].to_numpy() for name in ("y", "pred", "segment"))
    theirs = Entry(
        lambda: fair.MetricFrame(
            metrics=FAIRLEARNS, y_true=y, y_pred=pred, sensitive_features=segment
        ),
        lambda result: result.by_group,
        200,
    )
    ours = Entry(lambda: df.imb.gaps("y", "pred", by="segment"), lambda result: result["estimate"])
    yield Race("gaps, 1M rows in 10 segments", ours, {"fairlearn, no bounds": theirs})

    with tempfile.TemporaryDirectory() as folder:
        path, copies = Path(folder, "predictions.parquet"), 10
        predictions().write_parquet(path)
        yield Peak(
            f"gaps, {copies * ROWS:,} rows",
            f"scan = pl.scan_parquet([{str(path)!r}] * {copies})\n"
            "result = scan.imb.gaps('y', 'pred', by=pl.col('segment') % 10)\n"
            f"assert result.filter(metric='recall')['count'].sum() == {copies * ROWS}",
            1000,
        )


def intervals():
    df = predictions(100_000)
    bootstrap = rapidstats.Bootstrap(iterations=1000, seed=0)
    theirs = Entry(lambda: bootstrap.average_precision(df["y"], df["score"]), target=100)
    ours = Entry(
        lambda: df.imb.intervals("y", "score", metrics="average_precision"),
        lambda result: result.select("lower", "estimate", "upper"),
    )
    name = "intervals of average precision, 100,000 rows"
    yield Race(name, ours, {"rapidstats, 1,000 draws": theirs}, tolerance=3e-3)

    df = predictions(1_000_000)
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
        "interval of the AUC, 10M rows",
        Entry(lambda: df.imb.intervals("y", "score", metrics="roc_auc"), lambda r: r["estimate"]),
        {"one sort, AUC only": Entry(sorted_auc)},
    )
    df = df.with_columns(other=pl.col("score") + pl.col("weight") / 5)
    yield Race(
        "compare of two AUCs, 10M rows",
        Entry(lambda: df.imb.compare("y", "score", "other", metrics="roc_auc"), lambda r: r["a"]),
        {"one sort, AUC only": Entry(sorted_auc)},
    )
    few = predictions(1000, 0.1).with_columns(pl.col("pred").alias(f"model {n}") for n in range(10))
    yield Race(
        "intervals of 10 models, 1,000 rows",
        Entry(
            lambda: few.imb.intervals("y", few.columns[-10:]),
            lambda r: r.filter(model="model 9").select("lower", "upper"),
        ),
        {
            "one model": Entry(
                lambda: few.imb.intervals("y", "pred"), lambda r: r.select("lower", "upper")
            )
        },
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

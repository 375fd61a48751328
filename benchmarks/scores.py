"""Areas, sweeps and the best threshold."""

import numpy as np
import polars as pl
import polars_ds
import scors
from rapidstats import metrics as rapidstats
from sklearn.metrics import roc_auc_score

import polars_imb as imb
from benchmarks.data import predictions
from benchmarks.harness import Entry, Race

GRID = np.linspace(0, 1, 101).tolist()


def area(title, df, name, weight, target):
    y, score = df["y"].to_numpy(), df["score"].to_numpy()
    weights = weight and df[weight].to_numpy()
    others = {
        "rapidstats": Entry(
            lambda: getattr(rapidstats, name)(df["y"], df["score"], weight and df[weight]),
            target=target,
        ),
        "scors": Entry(lambda: getattr(scors, name)(y, score, weights=weights), target=target),
        "expression": Entry(lambda: df.select(getattr(imb, name)("y", "score", weight=weight))),
    }
    ours = Entry(
        lambda: df.imb.ranking("y", "score", weight=weight, metrics=name), lambda r: r[name]
    )
    return Race(f"{name}{title}", ours, others, tolerance=1e-7)


def their_sweep(df, weight, thresholds=None):
    return rapidstats.confusion_matrix_at_thresholds(
        df["y"], df["score"], thresholds, metrics=["fbeta"], sample_weight=weight and df[weight]
    )


def whole_ties(sweep):
    """rapidstats gives a row per input row; of a tie, the last is the threshold's."""
    return sweep.unique("threshold", keep="last").sort("threshold")


def sweeps(title, df, weight, targets):
    def ours(**arguments):
        return df.imb.sweep("y", "score", weight=weight, metrics="f1", **arguments)

    def theirs(sweep):
        return whole_ties(sweep)["value"].fill_null(0)

    yield Race(
        f"exact sweep{title}",
        Entry(ours, lambda r: r["f1"][1:].reverse()),
        {"rapidstats": Entry(lambda: their_sweep(df, weight), theirs, targets[0])},
    )
    yield Race(  # the top threshold flags nothing, for which rapidstats has no row
        f"101 thresholds{title}",
        Entry(lambda: ours(thresholds=GRID), lambda r: r["f1"].reverse()[:100]),
        {
            "rapidstats": Entry(
                lambda: their_sweep(df, weight, GRID), lambda r: theirs(r)[:100], targets[1]
            )
        },
    )

    def their_best():
        sweep = their_sweep(df, weight)
        return sweep, sweep["value"].arg_max()

    yield Race(
        f"best F1 threshold{title}",
        Entry(lambda: df.imb.best_threshold("y", "score", weight=weight), lambda r: r["f1"]),
        {"rapidstats": Entry(their_best, lambda r: theirs(r[0]).max(), targets[2])},
    )


def jobs():
    df = predictions()
    for name in ("roc_auc", "average_precision"):
        yield area("", df, name, None, 8)
    lazy = df.lazy().imb.ranking("y", "score", metrics="roc_auc")
    yield Race(
        "roc_auc, lazy",
        Entry(lazy.collect, lambda r: r["roc_auc"]),
        {"rapidstats": Entry(lambda: rapidstats.roc_auc(df["y"], df["score"]), target=6)},
    )
    few = df[:1000]
    y, score = few["y"].to_numpy(), few["score"].to_numpy()
    yield Race(
        "roc_auc, 1,000 rows",
        Entry(lambda: few.imb.ranking("y", "score", metrics="roc_auc"), lambda r: r["roc_auc"]),
        {"scikit-learn": Entry(lambda: roc_auc_score(y, score), target=2)},
    )
    theirs = df.lazy().group_by("segment").agg(auc=polars_ds.query_roc_auc("y", "score"))
    yield Race(
        "roc_auc, 1,000 segments",
        Entry(
            lambda: df.imb.ranking("y", "score", group_by="segment", metrics="roc_auc"),
            lambda r: r["roc_auc"],
        ),
        {"polars-ds": Entry(theirs.collect, lambda r: r.sort("segment")["auc"], 4)},
    )
    yield from sweeps("", df, None, [2, 15, 8])
    for title, frame, weight, target in [
        (", weighted", df, "weight", 3),
        (", heavy ties", df.with_columns(pl.col("score").round(3)), None, 2),
        (", balanced", predictions(prevalence=0.5), None, 3),
    ]:
        for name in ("roc_auc", "average_precision"):
            yield area(title, frame, name, weight, target)
        yield from sweeps(title, frame, weight, [1, 1, target])

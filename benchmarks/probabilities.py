"""Probabilities and capacity."""

import numpy as np
import polars_ds
from rapidstats import metrics as rapidstats
from sklearn.calibration import calibration_curve

from benchmarks.data import predictions
from benchmarks.harness import Entry, Race


def ranking(frame, name):
    return Entry(
        lambda: frame.imb.ranking("y", "score", metrics=name).lazy().collect(), lambda r: r[name]
    )


def calibration(title, df, bins, strategy, target):
    y, score = df["y"].to_numpy(), df["score"].to_numpy()
    ours = Entry(
        lambda: df.imb.calibration("y", "score", bins=bins),
        lambda r: r.select("observed", "predicted").to_numpy().T,
    )
    theirs = Entry(lambda: calibration_curve(y, score, n_bins=10, strategy=strategy), target=target)
    return Race(f"calibration, {title}", ours, {"scikit-learn": theirs})


def jobs():
    df = predictions()
    y, score = df["y"], df["score"]
    for title, frame in [("", df), (", lazy", df.lazy())]:
        theirs = Entry(lambda: rapidstats.brier_loss(y, score), target=2)
        yield Race(f"brier{title}", ranking(frame, "brier"), {"rapidstats": theirs})
        loss = frame.lazy().select(polars_ds.query_log_loss("y", "score"))
        theirs = Entry(loss.collect, target=2)
        yield Race(f"log_loss{title}", ranking(frame, "log_loss"), {"polars-ds": theirs})
    theirs = Entry(lambda: rapidstats.max_ks(y, score), target=8)
    yield Race("ks", ranking(df, "ks"), {"rapidstats": theirs})
    yield calibration("given edges", df, np.linspace(0, 1, 11), "uniform", 5)
    yield calibration("equal counts", df, 10, "quantile", 3)
    theirs = Entry(
        lambda: rapidstats.capture_rate_at_quantiles(y, score),
        lambda r: r["capture_rate"].reverse(),
        target=2,
    )
    ours = Entry(lambda: df.imb.gains("y", "score"), lambda r: r["band_precision"])
    yield Race("gains", ours, {"rapidstats": theirs})

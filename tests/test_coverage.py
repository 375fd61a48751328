"""Seeded simulations: intervals cover the truth, and tests keep their level."""

from itertools import product

import numpy as np
import polars as pl
import pytest

import polars_imb as imb

METRICS = ["precision", "recall", "f1", "gmean", "mcc"]
TRIALS = 1000
RARE = ([0.98, 0.02], [0.97, 0.7])
#: Class shares, recalls, rows, and the share of each kind of row that the sample keeps.
WORLDS = {
    "twenty positives": (*RARE, 1000, None),
    "twenty positives, nearly all found": ([0.98, 0.02], [0.995, 0.9], 1000, None),
    "larger": (*RARE, 50_000, None),
    "multiclass": ([0.8, 0.12, 0.06, 0.02], [0.92, 0.7, 0.6, 0.7], 1000, None),
    "down-sampled negatives": (*RARE, 5000, pl.when(y=0).then(0.1).otherwise(1.0)),
    "unflagged rows sampled": (*RARE, 10_000, pl.when(a=0).then(0.1).otherwise(1.0)),
}


def population(shares, recalls, other_recalls=None, agreement=0.5):
    """The probability of each truth with two models' predictions."""

    def chance(y, p, recalls):
        return recalls[y] if p == y else (1 - recalls[y]) / (len(shares) - 1)

    def follows(y, a, b):
        return agreement * (a == b) + (1 - agreement) * chance(y, b, other_recalls or recalls)

    rows = [
        (y, a, b, shares[y] * chance(y, a, recalls) * follows(y, a, b))
        for y, a, b in product(range(len(shares)), repeat=3)
    ]
    return pl.DataFrame(rows, ["y", "a", "b", "share"], orient="row")


def samples(cells, size, kept, trials=TRIALS):
    """Many samples, one per value of `trial`; and the arguments that describe them."""
    counts = np.random.default_rng(0).multinomial(size, cells["share"], trials)
    frame = pl.DataFrame({"trial": range(trials)}).join(
        cells, how="cross", maintain_order="left_right"
    )
    arguments = {"group_by": "trial", "weight": "w", "weight_kind": "frequency", "metrics": METRICS}
    if kept is None:
        return frame.with_columns(w=counts.ravel()), arguments
    frame = frame.with_columns(kept=kept)
    counts = np.random.default_rng(1).binomial(counts.ravel(), frame["kept"])
    rows = frame[np.arange(frame.height).repeat(counts)].with_columns(w=1 / pl.col("kept"))
    return rows, {**arguments, "weight_kind": "sampling"}


def rate(result, happened):
    events = result.with_columns(happened=happened.fill_null(False))
    return dict(events.group_by("metric").agg(pl.mean("happened")).rows())


@pytest.mark.parametrize("world", WORLDS)
def test_intervals_cover_the_true_value(world):
    shares, recalls, size, kept = WORLDS[world]
    cells, mode = population(shares, recalls), {"average": "macro"} if len(shares) > 2 else {}
    truth = imb.summary(cells, "y", "a", weight="share", metrics=METRICS, **mode)
    frame, arguments = samples(cells, size, kept)
    true = pl.col("metric").replace_strict(truth.row(0, named=True), return_dtype=pl.Float64)
    covered = rate(
        imb.intervals(frame, "y", "a", **arguments, **mode), true.is_between("lower", "upper")
    )
    assert all(0.92 <= covered[metric] <= 0.99 for metric in METRICS), covered


@pytest.mark.parametrize("world", WORLDS)
def test_equally_good_models_are_rarely_called_different(world):
    shares, recalls, size, kept = WORLDS[world]
    trials = TRIALS if len(shares) == 2 else 300  # many classes have many joint cells
    frame, arguments = samples(population(shares, recalls), size, kept, trials)
    mode = {"average": "macro"} if len(shares) > 2 else {}
    alarms = rate(imb.compare(frame, "y", "a", "b", **arguments, **mode), pl.col("p_value") < 0.05)
    assert max(alarms.values()) <= 0.07, alarms


def test_a_real_gap_is_found():
    frame, arguments = samples(population(*RARE, [0.95, 0.3]), 5000, None, trials=100)
    is_found = (pl.col("p_value") < 0.05) & (pl.col("lower") > 0)
    found = rate(imb.compare(frame, "y", "a", "b", **arguments), is_found)
    assert min(found.values()) >= 0.9, found


@pytest.mark.parametrize("is_sampled", [False, True])
def test_delong_covers_the_true_area(is_sampled):
    rng = np.random.default_rng(0)
    y = np.tile(np.arange(400) < 60, TRIALS)
    df = pl.DataFrame(
        {"trial": np.arange(TRIALS).repeat(400), "y": y, "s": y + rng.normal(size=len(y))}
    )
    arguments = {}
    if is_sampled:  # low scores are kept less often
        df = df.with_columns(w=pl.when(pl.col("s") < 0).then(2.0).otherwise(1.0))
        df = df.filter(pl.Series(rng.random(len(y))) < 1 / pl.col("w"))
        arguments = {"weight": "w", "weight_kind": "sampling"}
    result = df.imb.intervals("y", "s", group_by="trial", metrics="roc_auc", **arguments)
    true = pl.lit(0.7602499389065233)  # the normal distribution's value at the root of 1/2
    assert 0.92 <= rate(result, true.is_between("lower", "upper"))["roc_auc"] <= 0.99

"""Simulated predictions."""

from functools import lru_cache

import numpy as np
import polars as pl

ROWS = 10_000_000


@lru_cache(maxsize=1)
def predictions(rows=ROWS, prevalence=0.02, classes=10, segments=1000):
    """Binary `y`, `pred` and `score`; skewed multiclass `kind` and `guess`; `segment`, `weight`."""
    rng = np.random.default_rng(0)
    y = rng.random(rows) < prevalence
    score = 1 / (1 + np.exp(2 - 2 * y - rng.normal(size=rows)))
    shares = 1 / np.arange(1, classes + 1) ** 1.5
    kind = rng.choice(classes, rows, p=shares / shares.sum())
    return pl.DataFrame(
        {
            "y": y,
            "pred": score >= 0.5,
            "score": score,
            "kind": kind,
            "guess": np.where(rng.random(rows) < 0.8, kind, rng.integers(0, classes, rows)),
            "segment": rng.integers(0, segments, rows),
            "weight": rng.random(rows) + 0.5,
        }
    )


def categories(rows, sizes=(3, 4, 5, 6, 8) * 4, classes=3):
    """Integer features `f00`, `f01`, ... that bear on the target `y`."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, classes, rows)
    features = {
        f"f{i:02}": np.where(rng.random(rows) < 0.2, y % size, rng.integers(0, size, rows))
        for i, size in enumerate(sizes)
    }
    return pl.DataFrame({**features, "y": y})

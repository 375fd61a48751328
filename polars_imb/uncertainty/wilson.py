"""Wilson's interval, for the metrics that are plain proportions."""

import polars as pl

_ALL = pl.col("count")
#: The number of trials behind each proportion. Any other metric is resampled.
TRIALS = {
    "precision": pl.col("flagged"),
    "recall": pl.col("positives"),
    "sensitivity": pl.col("positives"),
    "fnr": pl.col("positives"),
    "specificity": pl.col("negatives"),
    "fpr": pl.col("negatives"),
    "npv": pl.col("tn") + pl.col("fn"),
    "jaccard": pl.col("flagged") + pl.col("fn"),
    "prevalence": _ALL,
    "flag_rate": _ALL,
    "accuracy": _ALL,
    "error_rate": _ALL,
}


def wilson(share: pl.Expr, trials: pl.Expr, z: float) -> dict[str, pl.Expr]:
    """`lower` and `upper`, which are null without trials."""
    pull = pl.when(trials > 0).then(z**2 / trials)
    centre = (share + pull / 2) / (1 + pull)
    margin = (pull * (share * (1 - share) + pull / 4)).sqrt() / (1 + pull)
    # The clips only remove rounding, so that a share of 0 or 1 is its own bound.
    return {"lower": (centre - margin).clip(0, share), "upper": (centre + margin).clip(share, 1)}

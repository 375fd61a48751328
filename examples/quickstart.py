"""Judge a simulated cancer screening model, site by site, from lazily scanned Parquet."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import polars_imb  # noqa: F401  (adds .imb to every frame)

#: How far apart the model's scores put the sick and the healthy at each site.
SITES = {"east": 2.8, "north": 2.4, "south": 1.6}


def simulate(rows_per_site: int = 200_000) -> pl.DataFrame:
    """Patients of whom 0.5% have cancer, with a model's score and its default verdict."""
    rng = np.random.default_rng(0)
    sites = []
    for site, skill in SITES.items():
        cancer = rng.random(rows_per_site) < 0.005
        score = 1 / (1 + np.exp(-2 * (rng.normal(skill * cancer) - 2.45)))
        split = rng.choice(["validation", "test"], rows_per_site)
        sites.append(pl.DataFrame({"site": site, "split": split, "cancer": cancer, "score": score}))
    return pl.concat(sites).with_columns(flagged=pl.col("score") >= 0.5)


def judge(patients: pl.LazyFrame) -> None:
    print("The model, site by site:")
    print(patients.imb.report("cancer", "flagged", group_by="site").collect())

    models = [pl.col("flagged").alias("the model"), pl.lit(False).alias("always no")]
    metrics = ["accuracy", "recall", "f1", "gmean"]
    summary = patients.imb.summary("cancer", models, metrics=metrics).collect()
    always_no, model = summary.iter_rows(named=True)
    print(
        f"\nIts accuracy of {model['accuracy']:.1%} is worse than always saying no "
        f"({always_no['accuracy']:.1%}), as 199 in 200 are healthy.\n"
        "Recall, F1 and G-mean show which of the two finds any cancer:"
    )
    print(summary)

    # A floor on the lower bound leaves a margin, so that 80% recall also holds on new rows.
    floor = pl.col("recall_lower") >= 0.8
    best = patients.filter(split="validation").imb.best_threshold(
        "cancer", "score", group_by="site", maximize="precision", where=floor
    )
    tuned = patients.filter(split="test").imb.summary(
        "cancer",
        "score",
        threshold=best,
        group_by="site",
        overall=True,
        metrics=["recall", "precision", "flag_rate"],
    )
    print("\nThresholds chosen for 80% recall on the validation rows, and judged on the test rows:")
    print(tuned.collect())


if __name__ == "__main__":
    pl.Config(float_precision=3, tbl_cols=-1, tbl_width_chars=120, tbl_hide_dataframe_shape=True)
    with tempfile.TemporaryDirectory() as folder:
        simulate().write_parquet(folder, partition_by="site")
        judge(pl.scan_parquet(Path(folder)))

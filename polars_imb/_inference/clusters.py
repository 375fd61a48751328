"""How much noisier a metric is because the rows of a cluster move together."""

from collections.abc import Sequence

import polars as pl

from polars_imb._inference.influence import COUNT, SQUARES
from polars_imb._polars import collect

#: With fewer effective clusters than this, their spread says too little for any bounds.
MIN_CLUSTERS = 3
#: The most rows that are taken to fail together without evidence.
_LARGEST_CLUMP = 25


def _effective_number(weights: pl.Expr) -> pl.Expr:
    return weights.sum() ** 2 / (weights**2).sum()


def _sizes(cells: pl.LazyFrame, *by: str, **more: pl.Expr) -> pl.LazyFrame:
    """The effective number of `clusters`, and the rows in a typical one as `clump`."""
    sums = cells.group_by(*by, "cluster").agg(pl.col("^(count|squares|shift)$").sum())
    clump = ((COUNT**2).sum() / SQUARES.sum()).clip(1, _LARGEST_CLUMP)
    return sums.group_by(by).agg(clusters=_effective_number(COUNT), clump=clump, **more)


def cluster_effects(cells: pl.DataFrame, metrics: Sequence[str]) -> pl.DataFrame:
    """`segment`, `metric`, and what its clusters show. The cells have each metric's influence.

    `effect` is the variance of the clusters' sums over that of independent rows, and `freedom`
    its degrees of freedom. `clump` is how many rows could fail together.
    """
    height, results = cells.height, []
    classes = collect(_sizes(cells.lazy(), "segment", "y_true"), height)
    for metric in metrics:
        influence, variance, squared = pl.col(metric), pl.col("variance"), pl.col("shift") ** 2
        # Only the rows that bear on a metric count towards its clusters.
        moving = cells.lazy().filter(influence != 0).with_columns(shift=COUNT * influence)
        together = _sizes(moving, "segment", sum=squared.sum(), carrying=_effective_number(squared))
        # Noise that comes from a class in few clusters is known only from those (Satterthwaite).
        apart = moving.group_by("segment", "y_true").agg(variance=(SQUARES * influence**2).sum())
        share = variance / variance.sum()
        unknown = (share * (1 - 1 / pl.col("clump"))) ** 2 / (pl.col("clusters") - 1).clip(0.1)
        by_class = collect(apart, height).join(classes, ["segment", "y_true"])
        both = (
            by_class.group_by("segment")
            .agg(
                variance.sum(),
                clusters=1 + 1 / unknown.sum(),
                clump=share.dot("clump"),
            )
            .join(collect(together, height), on="segment")
        )
        clusters, clump = (pl.min_horizontal(n, f"{n}_right") for n in ("clusters", "clump"))
        effect = pl.col("sum") / variance * clusters / (clusters - 1)
        # Rare errors put the effect in few clusters, so that what exceeds 1 is less well known.
        freedom = 2 * pl.col("carrying") / (1 - 1 / effect).clip(0) ** 2
        found = {"effect": effect, "freedom": pl.min_horizontal(freedom, clusters - 1)}
        both = both.filter(clusters >= MIN_CLUSTERS - 1e-9)
        results.append(both.select("segment", metric=pl.lit(metric), clump=clump, **found))
    return pl.concat(results)

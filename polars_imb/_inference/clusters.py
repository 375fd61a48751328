"""How much noisier a metric is because the rows of a cluster move together."""

import polars as pl

from polars_imb._inference.influence import COUNT, PLACE, SQUARES
from polars_imb._polars import collect

#: With fewer effective clusters than this, their spread says too little for any bounds.
_FEWEST_CLUSTERS = 3
#: The most rows that are taken to fail together without evidence.
_LARGEST_CLUMP = 25


def with_inflation(
    spreads: pl.DataFrame, cells: pl.DataFrame, metrics: list[str], of_labels: list[str]
) -> pl.DataFrame:
    """Add by how much clusters multiply each variance, and its degrees of `freedom`.

    The cells have each metric's influence. The `inflation` is null if the clusters are too few.
    """
    classes = collect(_sizes(cells.lazy(), "segment", "y_true"), cells.height)
    effects = pl.concat(_effect(cells, classes, metric) for metric in metrics)
    # A few wrong labels cannot show whether errors come in clumps. So they are taken to, until
    # the real errors outweigh the pseudo-rows, and less and less after that.
    doubt = (6 * pl.col("imagined") / pl.col("variance")).clip(0, 1)
    feared = pl.when(pl.col("metric").is_in(of_labels)).then(doubt * pl.col("clump"))
    inflation = pl.when(pl.col("effect").is_not_null()).then(pl.max_horizontal("effect", feared, 1))
    return spreads.join(effects, PLACE, "left").with_columns(inflation=inflation)


def _effective_number(weights: pl.Expr) -> pl.Expr:
    return weights.sum() ** 2 / (weights**2).sum()


def _sizes(cells: pl.LazyFrame, *by: str, **more: pl.Expr) -> pl.LazyFrame:
    """The effective number of `clusters`, and the rows in a typical one as `clump`."""
    sums = cells.group_by(*by, "cluster").agg(pl.col("^(count|squares|shift)$").sum())
    clump = ((COUNT**2).sum() / SQUARES.sum()).clip(1, _LARGEST_CLUMP)
    return sums.group_by(by).agg(clusters=_effective_number(COUNT), clump=clump, **more)


def _effect(cells: pl.DataFrame, classes: pl.DataFrame, metric: str) -> pl.DataFrame:
    """The `effect`: the variance of the clusters' sums over that of independent rows."""
    influence, variance, squared = pl.col(metric), pl.col("variance"), pl.col("shift") ** 2
    # Only the rows that bear on a metric count towards its clusters.
    moving = cells.lazy().filter(influence != 0).with_columns(shift=COUNT * influence)
    clustered = _sizes(moving, "segment", sum=squared.sum(), carriers=_effective_number(squared))
    by_class = moving.group_by("segment", "y_true").agg(variance=(SQUARES * influence**2).sum())
    # What the clumps of one class add is known only from that class's clusters (Satterthwaite).
    share = variance / variance.sum()
    unknown = (share * (1 - 1 / pl.col("clump"))) ** 2 / (pl.col("clusters") - 1).clip(0.1)
    independent = (
        collect(by_class, cells.height)
        .join(classes, ["segment", "y_true"])
        .group_by("segment")
        .agg(variance.sum(), clusters=1 + 1 / unknown.sum(), clump=share.dot("clump"))
    )
    both = independent.join(collect(clustered, cells.height), on="segment", suffix=":moving")
    clusters, clump = (pl.min_horizontal(n, f"{n}:moving") for n in ("clusters", "clump"))
    effect = pl.col("sum") / variance * clusters / (clusters - 1)
    # Rare errors put the effect in few clusters, so that what exceeds 1 is less well known.
    freedom = pl.min_horizontal(
        2 * pl.col("carriers") / (1 - 1 / effect).clip(0) ** 2, clusters - 1
    )
    enough = both.filter(clusters >= _FEWEST_CLUSTERS - 1e-9)
    return enough.select(
        "segment", metric=pl.lit(metric), clump=clump, effect=effect, freedom=freedom
    )

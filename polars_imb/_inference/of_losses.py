"""The influence of rows on a mean loss."""

from collections.abc import Mapping

import polars as pl

from polars_imb._formulas.metric import Metric
from polars_imb._formulas.probabilities import row_values
from polars_imb._inference.influence import COUNT, PSEUDO_ROWS, SQUARES, Influence, unit


def influence_of_losses(cells: pl.DataFrame, metrics: Mapping[str, Metric], own: str) -> Influence:
    """`own` is the suffix of the model's columns."""
    losses = {name: metric.loss for name, metric in metrics.items() if metric.loss}
    sums = {loss: pl.col(loss + own).sum() for loss in losses.values()}
    totals = cells.group_by("segment").agg(COUNT.sum(), SQUARES.sum(), **sums)
    values = (metric.value(pl.col).alias(name) for name, metric in metrics.items())
    means = totals.group_by("segment").agg(*values, total=COUNT.sum())

    def with_influences(table: pl.LazyFrame, loss_of: Mapping[str, pl.Expr]) -> pl.LazyFrame:
        excess = {name: loss_of[loss] - pl.col(name) for name, loss in losses.items()}
        shares = {name: value / pl.col("total") for name, value in excess.items()}
        return table.join(means.lazy(), on="segment").with_columns(**shares).drop("total")

    # A wrong pseudo-row is as sure as the rows can justify: it gives the truth 1 chance in n.
    weight = unit(COUNT, SQUARES)
    pseudo = totals.select(
        "segment", count=PSEUDO_ROWS * weight, squares=PSEUDO_ROWS * weight**2, size=COUNT / weight
    ).join(pl.DataFrame({"is_right": [True, False]}), how="cross")
    score = pl.when("is_right").then(1.0).otherwise(1 / (pl.col("size") + 2))
    pseudo_rows = with_influences(pseudo.lazy(), row_values(pl.lit(True), score)).collect()
    real = {loss: pl.col(loss + own) / COUNT for loss in sums}
    estimates = means.drop("total")
    return Influence(estimates, estimates, pseudo_rows, lambda table: with_influences(table, real))

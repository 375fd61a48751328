"""Pseudo-rows for predicted labels, so that a perfect small sample is not taken as certain."""

from collections.abc import Sequence
from itertools import product

import polars as pl

from polars_imb._inference.influence import COUNT, PSEUDO_ROWS, SQUARES, unit
from polars_imb._inputs.rows import Rows

#: The pseudo-rows of each of two true classes, by which models miss them. For two models they
#: lean on disagreement, as Bonett and Price's interval does.
_PRIOR: dict[tuple[bool, ...], float] = {
    (False,): PSEUDO_ROWS,
    (True,): PSEUDO_ROWS,
    (False, False): 0.25,
    (False, True): 0.75,
    (True, False): 0.75,
    (True, True): 0.25,
}


def _neighbours(cells: pl.LazyFrame, rows: Rows) -> pl.LazyFrame:
    """Each true class, with the classes `before` and `after` it, to which its misses go."""
    label = pl.col("y_true")
    if rows.is_binary:
        both = pl.LazyFrame({"y_true": [False, True], "before": [True, False]})
        return cells.select("segment").unique().join(both.with_columns(after="before"), how="cross")
    seen = [cells.select("segment", y_true=n, occurs=n == "y_true") for n in ("y_true", "y_pred")]
    classes = pl.concat(seen).group_by("segment", "y_true").agg(pl.col("occurs").any())
    before, after = label.shift(1).over("segment"), label.shift(-1).over("segment")
    return (
        classes.sort("segment", rows.labelling.rank(label) if rows.task.ordered else label)
        .with_columns(
            before=pl.coalesce(before, after, label), after=pl.coalesce(after, before, label)
        )
        .filter("occurs")
    )


def _prior(cells: pl.LazyFrame, predictions: Sequence[str], rows: Rows) -> pl.LazyFrame:
    classes = _neighbours(cells, rows).cache()
    # The pull on an average adds up over classes, while its noise falls with their root.
    strength = (2 / pl.len().over("segment").clip(2)).sqrt()
    return pl.concat(
        classes.select(
            "segment",
            "y_true",
            **{
                name: side if miss else "y_true"
                for name, miss in zip(predictions, misses, strict=True)
            },
            prior=strength * _PRIOR[misses] / 2,
        )
        for side in ("before", "after")
        for misses in product((False, True), repeat=len(predictions))
    )


def _with_unit(cells: pl.LazyFrame, labels: Sequence[str]) -> pl.LazyFrame:
    """Add what a row weighs: at least as much as those of the label that best explains the weights.

    That is the truth if classes were down-sampled, and a prediction if flagged rows were. A small
    cell cannot speak for itself, as it has most likely missed its heavy rows.
    """
    pooled = unit(COUNT.sum(), SQUARES.sum())
    cells = cells.with_columns(pooled.over("segment", name).alias(f"by:{name}") for name in labels)
    fits = {name: (COUNT / pl.col(f"by:{name}")).sum().over("segment") for name in labels}
    best = pl.max_horizontal(fits.values()) * (1 - 1e-9)
    borrowed = pl.coalesce(pl.when(fit >= best).then(f"by:{name}") for name, fit in fits.items())
    heavier = pl.max_horizontal(unit(COUNT, SQUARES), borrowed)
    return cells.with_columns(unit=pl.coalesce(heavier, pooled.over("segment")))


def smoothed(
    cells: pl.DataFrame, predictions: Sequence[str], rows: Rows, *, is_sampled: bool
) -> pl.DataFrame:
    """A row for each segment and combination of labels, in order.

    It has the `count`, the number of pseudo-rows as `prior`, and their weight each as `unit`.
    """
    labels, real = ["y_true", *predictions], cells.lazy()
    both = pl.concat([real, _prior(real, predictions, rows)], how="diagonal")
    both = both.group_by("segment", *labels).agg(pl.col("count", "squares", "prior").sum())
    both = _with_unit(both, labels) if is_sampled else both.with_columns(unit=1.0)
    both = both.select("segment", *labels, "count", "prior", "unit").sort("segment", *labels)
    return both.collect(engine="in-memory")

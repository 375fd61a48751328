"""Influence: what each kind of metric must tell about its rows."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

COUNT, SQUARES = pl.col("count"), pl.col("squares")
#: A cell's sums if each of its rows weighed as much as its amount.
BY_AMOUNT = {"count": pl.col("amount").abs(), "squares": (pl.col("amount") / COUNT) ** 2 * SQUARES}
#: What tells apart the rows of a table that has all metrics in one column.
PLACE = ["segment", "metric"]
#: Each class gets this much of a pseudo-row that is right, and of one that is wrong. For a
#: proportion that is Jeffreys' prior.
PSEUDO_ROWS = 0.5


class Influence(NamedTuple):
    """Each table has `segment`, and a column for each of some metrics of one model."""

    estimates: pl.DataFrame
    #: The estimates, less as much of their bias as can be told.
    centres: pl.DataFrame
    #: The influence of the pseudo-rows, with their `count` and `squares`.
    pseudo_rows: pl.DataFrame
    #: Adds the influence of the real rows to the cells of the sample.
    add_to: Callable[[pl.LazyFrame], pl.LazyFrame]


def column_of(name: str) -> str:
    """A metric's column, which cannot clash with one of ours."""
    return f"of:{name}"


def by_metric(table: pl.DataFrame, names: list[str], value: str) -> pl.DataFrame:
    """`segment`, `metric` and a column `value`, from a column for each metric."""
    return table.unpivot(names, index="segment", variable_name="metric", value_name=value)


def unit(count: pl.Expr, squares: pl.Expr) -> pl.Expr:
    """What one of some rows weighs. Their count over it is their effective number."""
    return pl.when((count > 0) & (squares > 0)).then(squares / count)


def centres_of(smoothed: pl.DataFrame, pulls: pl.DataFrame) -> pl.DataFrame:
    """The values with pseudo-rows, less the sum of some pulls on them."""
    names = smoothed.drop("segment").columns
    pulls = pulls.group_by("segment").agg(pl.col(names).sum())
    both = smoothed.join(pulls, on="segment", suffix=":pull")
    return both.select("segment", *(pl.col(name) - pl.col(f"{name}:pull") for name in names))

"""Which fold each row is in.

A row's probabilities reveal its fold. So every fold must have the same class shares, or they
would reveal something of its class too.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_imb._call.columns import Column

type Integers = NDArray[np.integer[Any]]

#: With more folds, each is so small that its own classes show in what the others lack.
MAX_FOLDS = 20
_FOLDS_OF_GROUPS = 5
_BLOCK_ROWS = 2**20  # dealt at a time, so that memory does not grow with the rows


def check_folds(folds: int | Column, seed: int) -> None:
    if not isinstance(folds, Integral | str | pl.Expr):
        raise TypeError(f"folds must be a whole number or a column; got {folds!r}")
    if isinstance(folds, Integral) and not 2 <= int(folds) <= MAX_FOLDS:
        raise ValueError(
            f"folds must be 2 to {MAX_FOLDS}, as more would leak the target, or a column; "
            f"got {folds}"
        )
    if not isinstance(seed, Integral):
        raise TypeError(f"seed must be an integer; got {seed!r}")


class _Dealer:
    """Shuffles rows or groups, and deals those of each class round the folds like cards."""

    def __init__(self, folds: int, classes: int, seed: int) -> None:
        self.folds = folds
        # Unlike Polars' shuffle or NumPy's Generator, RandomState is the same in every version.
        self.random = np.random.RandomState(int(seed) % 2**32)
        self.next_fold = self.random.randint(folds, size=classes)

    def deal(self, classes: Integers, weights: pl.Series | None) -> pl.Series:
        """The fold of each item, from its class number. A later call carries on from this one."""
        piles = classes.astype(np.uint16)  # NumPy sorts 16 bits in linear time
        order = self.random.permutation(len(piles))
        if weights is not None:
            # Items of about equal weight are dealt in a row. Sorting by exact weight would undo
            # the shuffle wherever the weight follows a feature.
            bands = (2 * weights.cast(pl.Float64).log(2)).floor().cast(pl.Int16, strict=False)
            order = order[np.argsort(bands.fill_null(0).to_numpy()[order], kind="stable")]
        order = order[np.argsort(piles[order], kind="stable")]
        sizes = np.bincount(piles, minlength=len(self.next_fold))
        starts = sizes.cumsum() - sizes
        folds = np.empty(len(piles), np.uint8)
        folds[order] = (
            np.arange(len(piles)) + (self.next_fold - starts).repeat(sizes)
        ) % self.folds
        self.next_fold += sizes
        return pl.Series(folds)


def deal_rows(rows: pl.LazyFrame, labels: pl.Series, folds: int, seed: int) -> Iterator[pl.Series]:
    """The folds of rows with a `target` and perhaps a `weight`, a block of rows at a time."""
    # Rows that do not count are a class of their own, so that they take no other row's turn.
    uncounted = len(labels)
    number = pl.col("target").replace_strict(labels, range(len(labels)), default=uncounted)
    if "weight" in rows.collect_schema():
        weight = pl.col("weight").cast(pl.Float64).fill_nan(0)
        number = pl.when(weight > 0).then(number).otherwise(uncounted)
    dealer = _Dealer(folds, uncounted + 1, seed)
    for start in range(0, rows.select(pl.len()).collect().item(), _BLOCK_ROWS):
        block = rows.slice(start, _BLOCK_ROWS).with_columns(target=number).collect()
        yield dealer.deal(block["target"].to_numpy(), block.get_column("weight", default=None))


def deal_groups(cells: pl.DataFrame, seed: int) -> pl.Series:
    """The folds of the sorted groups, from the `count` of each group (`value`) and `label`.

    A group is dealt by its rarest class, which is the one that is hardest to spread evenly.
    """
    count = pl.col("count")
    rarity = pl.when(count > 0).then(pl.struct(count.sum().over("label"), "label")).rank("dense")
    groups = (
        cells.sort("value", "label")  # floats must be summed in one order, for one result per seed
        .with_columns(pile=rarity)
        .sort("value", "pile", nulls_last=True)
        .unique("value", keep="first", maintain_order=True)
    )
    piles = groups["pile"].fill_null(0).to_numpy()  # 0 for groups in which no row counts
    dealer = _Dealer(_FOLDS_OF_GROUPS, int(piles.max()) + 1, seed)
    return dealer.deal(piles, groups["count"])

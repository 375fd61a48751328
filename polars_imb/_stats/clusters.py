"""The design effect: how much noisier a metric is because the rows of a cluster move together."""

import numpy as np
import polars as pl

from polars_imb._counts.packed_sort import Array
from polars_imb._formulas.sums import SQUARES
from polars_imb._polars import collect
from polars_imb._stats.arrays import highest, lowest, ratio, total
from polars_imb._stats.sample import floats, squares

#: With fewer effective clusters than this, they say too little for any bounds.
_FEWEST_CLUSTERS = 3
#: The most rows that are taken to fail together without evidence.
_LARGEST_CLUSTER = 25


def _kish_size(groups: Array, values: Array, size: int) -> Array:
    """How many of each group's values would be as telling, if all were equal."""
    scaled = values / np.nanmax(values, initial=1e-300)  # keeps the squares in range
    sums = total(groups, scaled, size)
    return 1 / ratio(total(groups, scaled**2, size), sums**2)


def _numbered(firsts: pl.Series) -> tuple[Array, Array]:
    """From the first unit of each unit's group: those first units, and each unit's group."""
    first = firsts.to_numpy()
    is_first = first == np.arange(len(first))
    return np.flatnonzero(is_first), is_first.cumsum()[first] - 1


class Clusters:
    def __init__(self, units: pl.DataFrame, class_of: Array, owner: Array, size: int) -> None:
        """`class_of` numbers each unit's true class, and `owner` has each class's segment."""
        self._count = floats(units, "count")
        self._squares = squares(units) if SQUARES.column in units.columns else None
        self._owner, self._size = owner, size
        first = pl.col("index").first()
        with_class = units.hstack([pl.Series("class", class_of)]).lazy().with_row_index()
        firsts = with_class.select(
            a=first.over("segment", "cluster"), b=first.over("class", "cluster")
        )
        (rows, self._which), (class_rows, which) = map(_numbered, collect(firsts, 0))
        #: `segment`, `cluster`, and each entry's sum of influences under its number.
        self.totals = units[["segment", "cluster"]][rows]
        self._segment = self.totals["segment"].to_numpy()
        self._of_class = self._sizes(which, class_of[class_rows], len(owner), True)

    def _sizes(
        self, which: Array, groups: Array, size: int, is_in: Array | bool
    ) -> tuple[Array, Array]:
        """For each group: the effective number of clusters, and the rows in a typical one."""
        count = squared = np.bincount(which, self._count * is_in, len(groups))
        if self._squares is not None:
            squared = np.bincount(which, self._squares * is_in, len(groups))
        rows = total(groups, count**2, size) / total(groups, squared, size)
        return _kish_size(groups, count, size), rows.clip(1, _LARGEST_CLUSTER)

    def design_effect(
        self, slopes: Array, of_class: Array, error_rows: Array | None
    ) -> tuple[Array, Array]:
        """For the next entry: the design effect, and its degrees of freedom.

        `of_class` is each class's part of the variance of independent rows. For a metric of
        labels, `error_rows` is how many errors its variance rests on.
        """
        owner, size = self._owner, self._size
        totals = np.bincount(self._which, slopes * self._count, len(self._segment))
        variance = np.bincount(owner, of_class, size)
        # Only the rows that bear on a metric count towards its clusters.
        clusters, rows = self._sizes(self._which, self._segment, size, slopes != 0)
        # What the clusters of one class add is known only from those clusters (Satterthwaite).
        share, (class_clusters, class_rows) = ratio(of_class, variance[owner]), self._of_class
        unknown = (share * (1 - 1 / class_rows)) ** 2 / (class_clusters - 1).clip(0.1)
        clusters = np.minimum(clusters, 1 + 1 / np.bincount(owner, np.nan_to_num(unknown), size))
        rows = np.minimum(rows, np.bincount(owner, np.nan_to_num(share * class_rows), size))
        totals *= np.sqrt(clusters / (clusters - 1))[self._segment]  # Bessel's correction
        self.totals = self.totals.hstack([pl.Series(str(self.totals.width - 2), totals)])
        effect = total(self._segment, totals**2, size) / variance
        # Rare errors put the effect in few clusters, so that what exceeds 1 is less well known.
        carriers = _kish_size(self._segment, totals**2, size)
        freedom = np.fmin(2 * carriers / (1 - 1 / effect).clip(0) ** 2, clusters - 1)
        # With no error seen, nothing varies. Then only the smaller class tells of the clusters.
        is_still = variance == 0
        clusters = np.where(is_still, lowest(owner, class_clusters, size), clusters)
        rows = np.where(is_still, highest(owner, class_rows, size), rows)
        effect, freedom = np.where(is_still, 1, effect), np.where(is_still, clusters - 1, freedom)
        if error_rows is not None:
            # By the rule of three, a sample may lack three whole clusters of errors. So errors
            # are taken to fill their clusters until more than three are seen, then ever less.
            effect = np.fmax(effect, rows * (3 / (error_rows + 0.5)).clip(0, 1))
        is_known = clusters >= _FEWEST_CLUSTERS - 1e-9
        return np.where(is_known, effect.clip(1), np.nan), freedom

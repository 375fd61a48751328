"""How strongly the sums show that a segment has more errors than the other rows.

Sums have the axes of `JudgedRows.sums`: the kind of sum, error or not, then any others.
"""

import numpy as np

from polars_imb._counts.packed_sort import Array
from polars_imb._formulas.binomial import poisson_margin
from polars_imb._stats.arrays import ratio
from polars_imb._stats.distributions import likelihood_ratio_z, normal_tail
from polars_imb._weak.features import Segment
from polars_imb._weak.judged import Chunk

COUNT, ROWS, SQUARES, UNSEEN = range(4)
#: About as many standard errors as a segment needs, once all that were tried are allowed for.
_REACH = 4


def rest_of(inside: Array, total: Array) -> Array:
    rest: Array = (total[: len(inside)] - inside).clip(0)
    # Subtracting float weights leaves a residue where no row is left.
    return rest * (rest[ROWS] > 0) if len(rest) > ROWS else rest


def _mean_weights(total: Array) -> Array:
    """The mean sampling weight of the right rows, and that of the errors.

    Dividing by them keeps every odds ratio, and undoes down-sampling of one outcome.
    """
    return ratio(total[COUNT], total[ROWS]) if len(total) > SQUARES else np.ones_like(total[COUNT])


def _effective(sums: Array, total: Array, grows: int) -> Array:
    """The right rows and the errors of an unweighted sample that would tell as much.

    Were these rows like all others, they would have more of the outcome that `grows`. As in the
    bounds of a proportion, the rows that they lack are taken to be the heaviest they could be.
    """
    if len(sums) <= SQUARES:
        return np.asarray(sums[COUNT])
    mean = _mean_weights(total)
    count, squares = ratio(sums[COUNT], mean), ratio(sums[SQUARES], mean**2)
    unseen = ratio(total[UNSEEN], mean)
    shares = ratio(total[ROWS], total[ROWS].sum(0))
    weights = np.where(count > 0, ratio(squares, count), unseen)
    most = poisson_margin(squares[grows], unseen[grows], _REACH)
    lacking = (count.sum(0) * shares[grows] - count[grows]).clip(0, most)
    weights[grows] = ratio(squares[grows] + lacking * unseen[grows], count[grows] + lacking)
    # Each outcome's weight counts as much as its rows' squared residuals do.
    return ratio(count, (weights * shares[::-1]).sum(0))


def z_score(inside: Array, total: Array, design_effect: float | Array = 1) -> Array:
    """The root of the likelihood-ratio statistic, or 0 if the segment is no worse.

    `design_effect` is how many times larger the variance is than among independent rows.
    """
    sides = _effective(inside, total, grows=0), _effective(rest_of(inside, total), total, grows=1)
    return likelihood_ratio_z(np.stack(sides) / design_effect)


def log_tail(z: Array) -> Array:
    """The log of the one-sided p-value, which still ranks segments once that rounds to 0."""
    near, far = z.clip(max=30), z.clip(30)
    exact = np.log(normal_tail(near))
    return exact - (far**2 - 30**2) / 2 - np.log(far / 30)  # type: ignore[no-any-return]


class ClusteredRows:
    """The judged rows of one group, by cluster. `total` holds their sums."""

    def __init__(self, chunk: Chunk, total: Array) -> None:
        self._chunk, self._total, self._unit = chunk, total, _mean_weights(total)
        error = chunk.table["error"].to_numpy()
        names, cluster = np.unique(chunk.table["cluster"].to_numpy(), return_inverse=True)
        self._cells, self._size = error.astype(np.intp) * len(names) + cluster, 2 * len(names)
        weights = chunk.table["weight"].to_numpy() if len(total) > ROWS else np.ones(len(error))
        self._weights = weights / self._unit[error]
        self._counts = self._by_cluster(slice(None))
        rate = self._counts[1].sum() / self._counts.sum()
        self._residuals = np.array([-rate, 1 - rate])
        own = self._squares(total)
        alike = ((self._residuals @ self._counts) ** 2).sum() - self._residuals**2 @ own
        pairs = (self._counts.sum(0) ** 2).sum() - own.sum()
        #: The correlation between the errors of two rows of a cluster.
        self._correlation = float(ratio(alike, pairs * rate * (1 - rate)).clip(0, 1))

    def _by_cluster(self, rows: slice | Array) -> Array:
        return np.bincount(self._cells[rows], self._weights[rows], self._size).reshape(2, -1)

    def _squares(self, sums: Array) -> Array:
        return ratio(sums[SQUARES if len(sums) > SQUARES else COUNT], self._unit**2)

    def z_scores(self, segment: Segment, inside: Array) -> Array:
        """A steady score to rank by, and a cautious one that decides whether to list.

        The first assumes one correlation in all clusters. The second also allows for how the
        segment's own clusters differ, so that a few bad ones are never enough.
        """
        counts = self._by_cluster(np.flatnonzero(self._chunk.is_in(segment)))
        size = counts.sum()
        rest = self._counts.sum() - size
        # What each cluster's rows, and each row alone, add to the difference of the two rates.
        together = counts / size - (self._counts - counts) / rest
        alone = self._squares(inside) / size**2
        alone += self._squares(rest_of(inside, self._total)) / rest**2
        assumed = 1 + self._correlation * max((together.sum(0) ** 2).sum() / alone.sum() - 1, 0)
        seen = ((self._residuals @ together) ** 2).sum() / (self._residuals**2 @ alone)
        design_effect = np.array([assumed, max(assumed, seen)])
        return z_score(inside[..., None], self._total[..., None], design_effect)

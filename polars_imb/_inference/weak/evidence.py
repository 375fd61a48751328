"""How strongly the sums show that a segment has more errors than the other rows.

Sums have the axes of `Sample.sums`: the kind of sum, error or not, then any others.
"""

import math

import numpy as np

from polars_imb._inference.weak.features import Array, Segment
from polars_imb._inference.weak.sample import Chunk

COUNT, ROWS, SQUARES = range(3)
_ERFC = np.frompyfunc(math.erfc, 1, 1)


def _ratio(top: Array, bottom: Array) -> Array:
    """0 where the bottom is."""
    return top / np.where(bottom > 0, bottom, np.inf)


def rest_of(inside: Array, total: Array) -> Array:
    rest: Array = (total - inside).clip(0)
    # Subtracting float weights leaves a residue where no row is left.
    return rest * (rest[ROWS] > 0) if len(rest) > ROWS else rest


def _mean_weights(total: Array) -> Array:
    """The mean sampling weight of the right rows, and that of the errors.

    Dividing by them keeps every odds ratio, and undoes down-sampling of one outcome.
    """
    return _ratio(total[COUNT], total[ROWS]) if len(total) > SQUARES else np.ones_like(total[COUNT])


def _effective(sums: Array, total: Array) -> Array:
    """The right rows and the errors of an unweighted sample that would tell as much."""
    if len(sums) <= SQUARES:
        return sums[COUNT]  # type: ignore[no-any-return]
    unit = _mean_weights(total)
    count, squares = _ratio(sums[COUNT], unit), _ratio(sums[SQUARES], unit**2)
    surprise = total[ROWS, ::-1] ** 2  # each outcome's squared residual, up to a factor
    # Kish's effective size, or less where the heavy weights fell on the rarer outcome.
    scale = np.maximum(
        _ratio(squares.sum(0), count.sum(0)),
        _ratio((squares * surprise).sum(0), (count * surprise).sum(0)),
    )
    return _ratio(count, np.maximum(scale, _ratio(count.sum(0), sums[ROWS].sum(0))))


def z_score(inside: Array, total: Array, inflation: float | Array = 1) -> Array:
    """The root of the likelihood-ratio statistic, or 0 if the segment is no worse.

    `inflation` is how many times larger the variance is than among independent rows.
    """
    sides = inside, rest_of(inside, total)
    table = np.stack([_effective(side, total) for side in sides]) / inflation
    expected = _ratio(table.sum(1, keepdims=True) * table.sum(0), table.sum((0, 1)))
    # Without taking off half an error, tiny segments would raise too many false alarms.
    excess = (table[0, 1] - expected[0, 1] - 0.5).clip(0)
    shift = np.multiply.outer([[-1, 1], [1, -1]], excess)
    terms = (expected + shift) * np.log1p(_ratio(shift, expected).clip(-1 + 1e-15))
    return np.sqrt(2 * terms.sum((0, 1)).clip(0))  # type: ignore[no-any-return]


def log_tail(z: Array) -> Array:
    """The log of the one-sided p-value, which still ranks segments once that rounds to 0."""
    near, far = z.clip(max=30), z.clip(30)
    exact = np.log(np.asarray(_ERFC(near / math.sqrt(2)), dtype=float) / 2)
    return exact - (far**2 - 30**2) / 2 - np.log(far / 30)  # type: ignore[no-any-return]


class Clusters:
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
        self._correlation = float(_ratio(alike, pairs * rate * (1 - rate)).clip(0, 1))

    def _by_cluster(self, rows: slice | Array) -> Array:
        return np.bincount(self._cells[rows], self._weights[rows], self._size).reshape(2, -1)

    def _squares(self, sums: Array) -> Array:
        return _ratio(sums[SQUARES if len(sums) > SQUARES else COUNT], self._unit**2)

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
        inflation = np.array([assumed, max(assumed, seen)])
        return z_score(inside[..., None], self._total[..., None], inflation)

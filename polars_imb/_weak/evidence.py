"""How strongly the sums show that a segment has more errors than the other rows.

Sums have the axes of `JudgedRows.sums`: the kind of sum, error or not, then any others.
"""

import numpy as np

from polars_imb._stats.distributions import likelihood_ratio_z, normal_tail, ratio
from polars_imb._weak.features import Array, Segment
from polars_imb._weak.judged import Chunk, Cross

COUNT, ROWS, SQUARES = range(3)


def rest_of(inside: Array, total: Array) -> Array:
    rest: Array = (total - inside).clip(0)
    # Subtracting float weights leaves a residue where no row is left.
    return rest * (rest[ROWS] > 0) if len(rest) > ROWS else rest


def _mean_weights(total: Array) -> Array:
    """The mean sampling weight of the right rows, and that of the errors.

    Dividing by them keeps every odds ratio, and undoes down-sampling of one outcome.
    """
    return ratio(total[COUNT], total[ROWS]) if len(total) > SQUARES else np.ones_like(total[COUNT])


def _row_weight(sums: Array, total: Array) -> Array:
    """The weight that tells as much as one unweighted row does.

    It gives Kish's effective size, or less where the heavy weights fell on the rarer outcome.
    """
    unit = _mean_weights(total)
    count, squares = ratio(sums[COUNT], unit), ratio(sums[SQUARES], unit**2)
    surprise = total[ROWS, ::-1] ** 2  # each outcome's squared residual, up to a factor
    return np.maximum(
        ratio(squares.sum(0), count.sum(0)),
        ratio((squares * surprise).sum(0), (count * surprise).sum(0)),
    )


def _effective(sums: Array, total: Array) -> Array:
    """The right rows and the errors of an unweighted sample that would tell as much."""
    if len(sums) <= SQUARES:
        return np.asarray(sums[COUNT])
    count, rows = ratio(sums[COUNT], _mean_weights(total)), sums[ROWS].sum(0)
    # Rows may lack heavy weights by chance, and look more certain than they are. So their own
    # weights count in their favour only if five standard errors below the mean weight, 1.
    usual = _row_weight(total, total)
    is_light = rows - count.sum(0) > 5 * np.sqrt(rows * (usual - 1).clip(0))
    least = np.where(is_light, ratio(count.sum(0), rows), usual)
    return ratio(count, np.maximum(_row_weight(sums, total), least))


def z_score(inside: Array, total: Array, inflation: float | Array = 1) -> Array:
    """The root of the likelihood-ratio statistic, or 0 if the segment is no worse.

    `inflation` is how many times larger the variance is than among independent rows.
    """
    sides = inside, rest_of(inside, total)
    table = np.stack([_effective(side, total) for side in sides]) / inflation
    return likelihood_ratio_z(table)


def z_ceiling(cross: Cross, cells: Array, inside: Array, total: Array) -> Array:
    """Under sampling weights, the most that each segment with no right row can show.

    Its right rows may be missing only because they were sampled thinly. How thinly is told by
    the weights of the right rows that meet one of its conditions, or else those of its group.
    """
    right, axes = cells[:, 0], range(2, 2 + len(cross))
    weight: Array = np.zeros(1)
    for axis, feature in zip(axes, cross, strict=True):
        margin = right.sum(tuple(other for other in axes if other != axis), keepdims=True)
        margin = feature.sum_by_condition(margin, axis)
        weight = np.maximum(weight, ratio(margin[SQUARES], margin[COUNT]))
    weight = weight.reshape(total.shape[-1], -1)
    inside, total = inside.reshape(*total.shape, -1), total[..., None]
    weight = np.where(weight > 0, weight, ratio(total[SQUARES, 0], total[COUNT, 0]))
    odds = ratio(total[COUNT, 0], total[COUNT, 1] - inside[COUNT, 1])
    errors, missing = inside[ROWS, 1], ratio(inside[COUNT, 1] * odds.clip(0), weight)
    ceiling = np.sqrt(2 * errors * np.log1p(ratio(missing, errors)))
    return np.where((inside[ROWS, 0] == 0) & (odds > 0), ceiling, np.inf).ravel()


def log_tail(z: Array) -> Array:
    """The log of the one-sided p-value, which still ranks segments once that rounds to 0."""
    near, far = z.clip(max=30), z.clip(30)
    exact = np.log(normal_tail(near))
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
        inflation = np.array([assumed, max(assumed, seen)])
        return z_score(inside[..., None], self._total[..., None], inflation)

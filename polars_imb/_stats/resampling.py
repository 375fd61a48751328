"""A Bayesian bootstrap of one class's counts, whose cost does not depend on the rows."""

import numpy as np
import polars as pl

from polars_imb._call.selection import Selection
from polars_imb._counts.packed_sort import Array
from polars_imb._counts.tally import paired
from polars_imb._formulas.sums import is_in
from polars_imb._stats.distributions import ratio
from polars_imb._stats.method import Method
from polars_imb._stats.sample import Sample, floats, squares
from polars_imb._stats.tables import COUNTS, measure, safely_named
from polars_imb._stats.unseen_rows import binary_weights

_BATCH = 100_000  # tables drawn at a time


class _Cells:
    """Each segment's rows by their truth and by each model's flag, along the last axis."""

    def __init__(self, sample: Sample, selection: Selection) -> None:
        self._sample, self._selection = sample, safely_named(selection)
        cells = sample.cells if sample.exact or not sample.is_sampled else sample.units
        flags = ["is_positive", *(paired("is_flagged", model) for model in sample.models)]
        self.size, segment = 2 ** len(flags), cells["segment"].to_numpy()
        self._flags = np.array(np.unravel_index(range(self.size), [2] * len(flags)), dtype=bool)
        code = segment
        for flag in flags:
            code = 2 * code + cells[flag].to_numpy()

        def total(values: Array) -> Array:
            return np.bincount(code, values, sample.height * self.size).reshape(-1, self.size)

        count, squared = floats(cells, "count"), squares(cells)
        self.count, all_squared = total(count), total(squared)
        # Rows of unlike weights are drawn as a constant and one Gamma, with their three cumulants.
        self.scale = total(squared / all_squared.ravel()[code] * (squared / count))
        # Rounding keeps the last bits of a sum from changing the draws.
        self.shape = ratio(all_squared, self.scale**2).astype(np.float32).astype(np.float64)
        self.constant = (self.count - self.shape * self.scale).clip(0)
        by_flags = (all_squared / self.count).reshape(sample.height, 2, self.size // 2)
        low, high = binary_weights(sample, np.fmax.reduce(by_flags, axis=1, keepdims=True))
        is_flagged = np.arange(self.size // 2) > 0
        #: What an unseen row weighs in each cell.
        self.unseen = np.where(is_flagged, high, low).reshape(-1, self.size)

    def values(self, counts: Array, segments: Array) -> list[Array]:
        """Each model's entries, for counts with the axes segment, table and cell."""
        # The total stays as it was, for a metric that counts rows.
        totals = self.count[segments].sum(1)[:, None]
        tables = (counts * (totals / counts.sum(2))[..., None]).reshape(-1, self.size)
        owner, values = segments.repeat(counts.shape[1]), []
        keys = [self._sample.segments[key].gather(owner) for key in self._selection.keys_read]
        for is_flagged in self._flags[1:]:
            terms = dict.fromkeys([*COUNTS, *self._selection.terms])
            columns = {
                t.column: tables @ is_in(t.subset, self._flags[0], is_flagged) for t in terms
            }
            table = pl.DataFrame({"table": owner, **columns}, nan_to_null=True).hstack(keys)
            found = measure(table.lazy(), self._sample, self._selection).drop("table")
            values.append(found.to_numpy().T.reshape(-1, *counts.shape[:2]))
        return values

    def gap(self, counts: Array, segments: Array) -> Array:
        """One model's entries, or the difference of two's, with the axes entry, segment, table."""
        first, *other = self.values(counts, segments)
        return first - other[0] if other else first


def resample(
    sample: Sample, selection: Selection, method: Method
) -> tuple[list[Array], Array, Array, Array]:
    """Each model's estimates; then the lower and upper bounds, and the p-values."""
    cells, segments = _Cells(sample, selection), np.arange(sample.height)
    unseen = cells.unseen[:, :, None] * np.eye(cells.size)
    tried = np.concatenate([cells.count[:, None], cells.count[:, None] + unseen], axis=1)
    values = cells.values(tried, segments)
    gap = values[0] - values[1] if values[1:] else values[0]
    changes = np.nan_to_num(
        ratio(gap[..., 1:] - gap[..., :1], np.nanmax(abs(gap), initial=0, axis=2, keepdims=True))
    )
    worst = np.stack([changes.round(10).argmin(2), changes.round(10).argmax(2)])
    bounds, beyond = np.full(worst.shape, np.nan), np.full(worst.shape, np.nan)
    tail, step = (1 - method.level) / 2, max(1, _BATCH // method.draws)
    for batch in (segments[start : start + step] for start in range(0, len(segments), step)):
        # A generator for each segment, so that its draws do not depend on the other segments.
        shapes = np.hstack([cells.shape[batch], np.full((len(batch), 1), 0.5)])
        gammas = np.stack(
            [
                np.random.default_rng(method.seed)
                .standard_gamma(shape[:, None], (len(shape), method.draws))
                .T
                for shape in shapes
            ]
        )
        counts = cells.constant[batch, None] + gammas[..., :-1] * cells.scale[batch, None]
        drawn = np.empty((*worst[..., batch].shape, method.draws))
        for cell in np.unique(worst[..., batch]):
            found = cells.gap(counts + gammas[..., -1:] * unseen[batch, None, cell], batch)
            side, entry, segment = np.nonzero(worst[..., batch] == cell)
            drawn[side, entry, segment] = found[entry, segment]
        drawn.sort(axis=-1)
        bounds[..., batch] = _quantile(drawn[0], tail), _quantile(drawn[1], 1 - tail)
        beyond[..., batch] = (drawn[0] <= 0).sum(-1), (drawn[1] >= 0).sum(-1)
    p_value = (2 * (beyond.min(0) + 1) / (method.draws + 1)).clip(0, 1)
    return [each[..., 0].T for each in values], bounds[0].T, bounds[1].T, p_value.T


def _quantile(ordered: Array, share: float) -> Array:
    below, part = divmod(share * (ordered.shape[-1] - 1), 1)
    return (1 - part) * ordered[..., int(below)] + part * ordered[..., int(below) + 1]

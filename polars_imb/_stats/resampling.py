"""A Bayesian bootstrap of one class's counts, whose cost does not depend on the rows."""

from functools import reduce

import numpy as np
import polars as pl

from polars_imb._call.selection import Selection
from polars_imb._counts.packed_sort import Array
from polars_imb._counts.tally import paired
from polars_imb._formulas.sums import is_in
from polars_imb._stats.arrays import on_all_cores, ratio
from polars_imb._stats.method import Method
from polars_imb._stats.sample import Sample, floats, squares
from polars_imb._stats.tables import COUNTS, measure, safely_named
from polars_imb._stats.unseen_rows import binary_weights

_BATCH = 25_000  # tables drawn at a time


class _Cells:
    """Each segment's rows by their truth and by each model's flag, along the last axis."""

    def __init__(self, sample: Sample, selection: Selection) -> None:
        self._sample, self._selection = sample, safely_named(selection)
        cells = (
            sample.units
            if sample.units_are == "rows" and sample.has_sampling_weights
            else sample.cells
        )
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
        """Each model's entries. `counts` has the axes cell, segment and table."""
        # The sample's size is fixed, so a count such as tp varies only through its share.
        scale = self.count[segments].sum(1)[:, None] / counts.sum(0)
        tables = (counts * scale).reshape(self.size, -1)
        owner, values = segments.repeat(counts.shape[2]), []
        keys = [self._sample.segments[key].gather(owner) for key in self._selection.keys_read]
        for is_flagged in self._flags[1:]:
            sums = []
            for term in dict.fromkeys([*COUNTS, *self._selection.terms]):
                inside = np.flatnonzero(is_in(term.subset, self._flags[0], is_flagged))
                sums.append(pl.Series(term.column, reduce(np.add, (tables[c] for c in inside))))
            table = pl.DataFrame([pl.Series("copy", owner), *sums, *keys])
            found = measure(table.lazy(), self._sample, self._selection)
            entries = np.stack([entry.to_numpy() for entry in found][1:])
            values.append(entries.reshape(-1, *counts.shape[1:]))
        return values

    def gap(self, counts: Array, segments: Array) -> Array:
        """One model's entries, or the difference of two's, with the axes entry, segment, table."""
        first, *other = self.values(counts, segments)
        return first - other[0] if other else first

    def draw(self, segments: Array, worst: Array, method: Method) -> Array:
        """Sorted draws by side, entry and segment, with half an unseen row in the `worst` cell."""
        gammas = np.empty((self.size + 1, len(segments), method.draws))
        for place, segment in enumerate(segments):
            # A generator for each segment, so that its draws do not depend on the other segments.
            generator = np.random.default_rng(method.seed)
            for row, shape in enumerate([*self.shape[segment], 0.5]):
                generator.standard_gamma(shape, out=gammas[row, place])
        counts = (
            self.constant[segments].T[..., None] + self.scale[segments].T[..., None] * gammas[:-1]
        )
        # Each cell that is ever the worst in a segment gets its own copy of that one's draws.
        pairs, copy = np.unique(np.arange(len(segments)) * self.size + worst, return_inverse=True)
        owner, cell = np.divmod(pairs, self.size)
        copies, unseen = counts[:, owner], self.unseen[segments[owner], cell, None]
        copies[cell, np.arange(len(pairs))] += unseen * gammas[-1, owner]
        entry = np.arange(worst.shape[1])[:, None]
        drawn: Array = self.gap(copies, segments[owner])[entry, copy.reshape(worst.shape)]
        drawn.sort(axis=-1)
        return drawn


def resample(
    sample: Sample, selection: Selection, method: Method
) -> tuple[list[Array], Array, Array, Array]:
    """Each model's estimates; then the lower and upper bounds, and the p-values."""
    cells, segments = _Cells(sample, selection), np.arange(sample.height)
    # The first table is the observed one. Each of the others has an unseen row in one cell.
    added = cells.unseen.T[..., None] * np.eye(cells.size, cells.size + 1, 1)[:, None]
    values = cells.values(cells.count.T[..., None] + added, segments)
    gap = values[0] - values[1] if values[1:] else values[0]
    size = np.nanmax(abs(gap), initial=0, axis=2, keepdims=True)
    changes = np.nan_to_num(ratio(gap[..., 1:] - gap[..., :1], size)).round(10)
    worst, tail = np.stack([changes.argmin(2), changes.argmax(2)]), (1 - method.level) / 2

    def bounds(batch: Array) -> Array:
        low, high = cells.draw(batch, worst[..., batch], method)
        beyond_zero = np.minimum((low <= 0).sum(-1), (high >= 0).sum(-1))
        p_value = (2 * (beyond_zero + 1) / (method.draws + 1)).clip(0, 1)
        return np.stack([_quantile(low, tail), _quantile(high, 1 - tail), p_value])

    step = max(1, _BATCH // method.draws)
    batches = [segments[start : start + step] for start in range(0, len(segments), step)]
    lower, upper, p_value = np.concatenate(on_all_cores(bounds, batches), axis=-1)
    return [each[..., 0].T for each in values], lower.T, upper.T, p_value.T


def _quantile(ordered: Array, share: float) -> Array:
    below, part = divmod(share * (ordered.shape[-1] - 1), 1)
    return (1 - part) * ordered[..., int(below)] + part * ordered[..., int(below) + 1]  # type: ignore[no-any-return]

"""Influence: how far each row, seen or unseen, moves one model's entries.

A metric is a function of sums, so one numerical derivative serves them all, averages and users'
own expressions too: add a little to each sum of each cell, and measure again.
"""

from functools import cached_property

import numpy as np
import polars as pl

from polars_imb._call.selection import Selection
from polars_imb._counts.packed_sort import Array
from polars_imb._counts.tally import paired
from polars_imb._formulas.metric import curve_metrics, sums_of
from polars_imb._formulas.sums import COUNT, Sum
from polars_imb._stats import unseen_rows
from polars_imb._stats.sample import Sample, floats, squares
from polars_imb._stats.steps import Steps
from polars_imb._stats.tables import Addition, Tables

_NUDGE = 1e-4  # of a cell's own sum
_ROUNDING = 1e-14


class Influence:
    """Arrays have the entries along their last axis."""

    def __init__(self, sample: Sample, model: int, selection: Selection) -> None:
        self.sample, self._model = sample, model
        of_curve = curve_metrics(selection.metrics)
        self._steps = Steps(sample, model, of_curve) if of_curve else None
        self._tables = Tables(sample, model, selection, self._steps.values if self._steps else {})
        self.estimate = self._tables.observed()
        self._width = 2 if sample.call.is_one_class else self._tables.sizes.max(initial=1)
        #: The combinations of segment, truth and prediction that occur.
        self._codes, which = np.unique(self._code_of(sample.by_labels), return_inverse=True)
        self._sums = {
            each: np.bincount(which, self._column(sample.by_labels, each), len(self._codes))
            for each in sums_of(self._tables.terms)
        }
        self._squares = np.bincount(which, squares(sample.by_labels), len(self._codes))
        self._derivatives = {each: self._derivative(each) for each in self._sums}

    def _column(self, cells: pl.DataFrame, of: Sum) -> Array:
        return floats(cells, "count" if of == COUNT else paired(of.column, self._model))

    def _code_of(self, cells: pl.DataFrame) -> Array:
        truth, prediction = self._tables.classes_of(cells)
        return (cells["segment"].to_numpy() * self._width + truth) * self._width + prediction  # type: ignore[no-any-return]

    def _change(self, addition: Addition) -> Array:
        before = self.estimate[addition.segment]
        change: Array = self._tables.after(addition) - before
        return np.where(abs(change) <= _ROUNDING * abs(before), 0, change)

    def _change_in_cells(self, sums: dict[Sum, Array]) -> Array:
        shape = (self.sample.height or 1, self._width, self._width)
        segment, truth, prediction = np.unravel_index(self._codes, shape)
        return self._change(Addition(segment, truth, prediction, sums, {}))

    def _derivative(self, of: Sum) -> Array:
        """By each cell's sum."""
        size, segment = abs(self._sums[of]), self._codes // self._width**2
        if of != COUNT:  # it may be 0, or values of both signs may cancel in it
            size = np.maximum(size, _NUDGE * np.bincount(segment, size)[segment])
            size = np.where(size > 0, size, self._sums[COUNT])
        return self._change_in_cells({of: _NUDGE * size}) / (_NUDGE * size)[:, None]

    def bias(self) -> Array:
        """Half of each cell's variance times the metric's curvature, over about one row.

        An average of K small classes needs it, as its bias stays while its error shrinks with K.
        """
        count = self._sums[COUNT]
        step = self._squares / count + count / 100
        added = {each: step * (values / count) for each, values in self._sums.items()}
        straight = sum(self._derivatives[each] * values[:, None] for each, values in added.items())
        bends = (self._change_in_cells(added) - straight) * (self._squares / step / step)[:, None]
        bias = np.zeros_like(self.estimate)
        np.add.at(bias, self._codes // self._width**2, np.nan_to_num(bends))
        return bias

    @cached_property
    def _cell_of_unit(self) -> Array:
        return self._codes.searchsorted(self._code_of(self.sample.units))

    @cached_property
    def _by_step(self) -> Array:
        """The slope at each place of the curve, by the chain rule."""
        assert self._steps is not None
        segments, steps = np.arange(self.sample.height), self._steps
        by_step = np.zeros((2 * len(steps.segment), self.estimate.shape[1]), order="F")
        for name, slopes in steps.slopes().items():
            value = steps.values[name]
            nudge = (value + 1e-6 * (abs(value) + 1e-3)) - value  # which adds with no rounding
            moved = self._change(Addition(segments, 0 * segments, 0 * segments, {}, {name: nudge}))
            chain = (moved / nudge[:, None])[steps.segment.repeat(2)]
            by_step += np.where(chain == 0, 0, chain * slopes[:, None])
        return by_step

    def slopes(self, entry: int) -> Array:
        """For each of the sample's units: how far an entry moves for a unit of weight there."""
        units = self.sample.units
        slopes = (
            self._by_step[:, entry].take(self._steps.place)
            if self._steps
            else np.zeros(units.height)
        )
        for each, derivatives in self._derivatives.items():
            if np.nan_to_num(derivatives[:, entry]).any():
                part = derivatives[:, entry][self._cell_of_unit]
                if each != COUNT:
                    part *= self._column(units, each) / floats(units, "count")
                slopes += part
        return slopes

    @cached_property
    def unseen(self) -> unseen_rows.UnseenRows:
        if not self.sample.call.is_one_class:
            return unseen_rows.of_all_classes(self._tables)
        is_weighed = self._steps is not None and self.sample.has_sampling_weights
        return unseen_rows.of_one_class(
            self._tables, self._steps.top_weight if self._steps and is_weighed else None
        )

    def unseen_changes(self) -> tuple[Array, Array]:
        """For each true class of each segment: the least and the most that an unseen row adds."""
        of_curve = self._steps.changes(self.unseen) if self._steps else {}
        changes = self._change(self.unseen.addition(self._tables, of_curve))
        changes = changes.reshape(*self.unseen.weight.shape, self.estimate.shape[1])
        return np.fmin.reduce(changes, axis=1), np.fmax.reduce(changes, axis=1)

    @cached_property
    def _class_of_cell(self) -> Array:
        """The place of each cell's true class among those of `unseen`."""
        classes = self._codes // self._width
        return (
            classes if self.sample.call.is_one_class else np.unique(classes, return_inverse=True)[1]
        )

    @cached_property
    def class_of_unit(self) -> Array:
        if not self.sample.call.is_one_class:
            return self._class_of_cell[self._cell_of_unit]
        units = self.sample.units  # which may be many rows, whose cells would take long to find
        classes = units["is_positive"].to_numpy().astype(np.intp)
        return classes + 2 * units["segment"].to_numpy() if self.sample.height > 1 else classes

    def class_sizes(self) -> tuple[Array, Array]:
        """Each true class's sum of weights, and of their squares."""
        classes, size = self._class_of_cell, len(self.unseen.segment)
        return np.bincount(classes, self._sums[COUNT], size), np.bincount(
            classes, self._squares, size
        )

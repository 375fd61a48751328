"""Tables: one model's terms in every segment, and its metrics after some rows are added."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_imb._call.selection import Selection
from polars_imb._counts.classes import class_table, term_sums
from polars_imb._counts.packed_sort import Array, ranges
from polars_imb._counts.tally import paired
from polars_imb._evaluation.averages import Averager, averaged, with_class_values
from polars_imb._formulas.sums import COUNT, QUADRANTS, Sum, Term, is_in
from polars_imb._polars import col, collect
from polars_imb._stats.sample import Sample, floats

_MAX_CLASSES, _MAX_PAIRS = 2_000, 200_000_000
_BATCH = 500_000  # rows of classes that are measured at a time
#: As a truth and a prediction: a row that is shared out among all classes, and right in each.
EVERY_CLASS = -1
COUNTS = tuple(COUNT.term(quadrant) for quadrant in QUADRANTS)


class Addition(NamedTuple):
    """Many ways to add to one cell of one segment's table, each to be measured by itself."""

    segment: Array
    #: The classes by their place in the segment. Of one class, 1 is positive or flagged.
    truth: Array
    prediction: Array
    #: What is added to each sum, and to the value of each metric of the curve.
    sums: Mapping[Sum, Array]
    values: Mapping[str, Array]


def term_table(sample: Sample, model: int, terms: Sequence[Term]) -> pl.LazyFrame:
    """`segment` and some terms: of the positive class, or with `label` of every class."""
    call, cells = sample.call, sample.by_labels.lazy()
    if model:
        own = ["is_flagged" if call.is_one_class else "y_pred", *(s.column for s in sample.sums)]
        cells = cells.with_columns(**{name: pl.col(paired(name, model)) for name in own})
    if call.is_one_class:
        return term_sums(cells, ["segment"], terms)
    classes = class_table(cells, ["segment"], call.labelling, terms, has_float_counts=True)
    if not call.task.ordered:
        return classes
    # Models that share a table have the order of the first one's classes.
    labelling = call.models[model].labelling
    return classes.with_columns(rank=labelling.rank(pl.col("label").cast(labelling.dtype)))


def safely_named(selection: Selection) -> Selection:
    """A user's expression may have any name, such as that of a column of ours."""
    entries = {n if e is None else f"{n} ": e for n, e in selection.entries.items()}
    return replace(selection, entries=entries)


def measure(table: pl.LazyFrame, sample: Sample, selection: Selection) -> pl.DataFrame:
    """The entries as floats, for each `copy` of a segment's terms in a stack of them."""
    keys = ["copy", *selection.keys_read]
    if sample.call.is_one_class:
        selection.require_rowwise()
        values = selection.per_row(table, keys)
    else:
        averager = Averager(sample.call.labelling)
        values = averaged(with_class_values(table, selection), averager, selection, keys)
    entries = (col(n).cast(pl.Float64).alias(str(i)) for i, n in enumerate(selection.entries))
    return collect(values.select_seq("copy", *entries), 0)


class Tables:
    def __init__(
        self, sample: Sample, model: int, selection: Selection, of_curve: Mapping[str, Array]
    ) -> None:
        """`of_curve` has each segment's value of the metrics of the curve."""
        self.sample, self.model, self.of_curve = sample, model, of_curve
        self.selection = safely_named(selection)
        self.terms = tuple(dict.fromkeys([*COUNTS, *selection.terms]))
        table = term_table(sample, model, self.terms)
        order = [n for n in ("segment", "rank", "label") if n in table.collect_schema()]
        self.table = collect(table.sort(order, multithreaded=sample.height > 1), 0)
        self._columns = {term: floats(self.table, term.column) for term in self.terms}
        #: Each segment's number of rows in the table, and its first.
        self.sizes = np.bincount(self.table["segment"].to_numpy(), minlength=sample.height)
        self.starts = self.sizes.cumsum() - self.sizes
        self._totals = floats(sample.segments, "count")
        if not sample.call.is_one_class:
            self._refuse_too_many()

    def _refuse_too_many(self) -> None:
        """The work grows with classes times cells, and each class adds cells of unseen rows."""
        cells = np.bincount(self.sample.by_labels["segment"].to_numpy(), minlength=len(self.sizes))
        most, pairs = self.sizes.max(initial=0), self.sizes @ (cells + 3 * self.sizes)
        if most > _MAX_CLASSES or pairs > _MAX_PAIRS:
            raise ValueError(
                f"{self.sample.call.model.truth} and its predictions make up to {most:,} classes "
                f"in a segment, and {pairs:,} pairs of a class and a cell in all, but bounds take "
                f"at most {_MAX_CLASSES:,} and {_MAX_PAIRS:,}; check that it is no ID column, or "
                "pass positive="
            )

    def classes_of(self, cells: pl.DataFrame) -> tuple[Array, Array]:
        """The truth and the prediction of each cell, as in an `Addition`."""
        if self.sample.call.is_one_class:
            flags = ("is_positive", paired("is_flagged", self.model))
            truth, prediction = (cells[name].cast(pl.Int8).to_numpy() for name in flags)
            return truth, prediction
        places = self.table.lazy().select("segment", "label", place=pl.int_range(pl.len()))
        found = cells.lazy()
        for side, name in (("truth", "y_true"), ("prediction", paired("y_pred", self.model))):
            found = found.with_columns(label=pl.col(name).cast(self.sample.call.labelling.dtype))
            found = found.join(places, ["segment", "label"], maintain_order="left")
            found = found.rename({"place": side})
        both, starts = collect(found, 0), self.starts[cells["segment"].to_numpy()]
        return both["truth"].to_numpy() - starts, both["prediction"].to_numpy() - starts

    def observed(self) -> Array:
        """The entries of each segment, along the second axis. An undefined one is NaN."""
        segments = np.arange(len(self.sizes))
        return self.after(Addition(segments, 0 * segments, 0 * segments, {}, {}))

    def after(self, addition: Addition) -> Array:
        """The entries after each addition."""
        size = max(1, _BATCH // int(self.sizes.max(initial=1)))
        values = np.full((len(addition.segment), len(self.selection.entries)), np.nan)
        for start in range(0, len(values), size):
            table = self._added(addition, np.arange(start, min(start + size, len(values))))
            found = measure(table.lazy(), self.sample, self.selection)
            values[found["copy"].to_numpy()] = np.column_stack(
                [each.to_numpy() for each in found][1:]
            )
        return values

    def _added(self, addition: Addition, which: Array) -> pl.DataFrame:
        """A copy of its segment's table for each of some additions, with that one made."""
        segments = addition.segment[which]
        sizes, starts = self.sizes[segments], self.starts[segments]
        rows, which = ranges(starts, starts + sizes), which.repeat(sizes)
        segments, truth = addition.segment[which], addition.truth[which]
        own = 1 if self.sample.call.is_one_class else rows - starts.repeat(sizes)
        is_positive, is_flagged = truth == own, addition.prediction[which] == own
        added = {each: values[which] for each, values in addition.sums.items()}
        # The sample's size is fixed, so a count such as tp varies only through its share.
        total = self._totals[segments]
        scale = total / (total + added.get(COUNT, 0))
        columns = {"copy": which}
        for term, values in self._columns.items():
            values = values[rows]
            if term.sum in added:
                share = is_in(term.subset, is_positive, is_flagged)
                if (is_shared := truth == EVERY_CLASS).any():
                    right = is_in(term.subset, np.True_, np.True_) / self.sizes[segments]
                    share = np.where(
                        is_shared, right + share * (1 - 1 / self.sizes[segments]), share
                    )
                values = values + share * added[term.sum]
            columns[term.column] = values * scale
        for name, values in self.of_curve.items():
            moved = addition.values[name][which] if name in addition.values else 0
            columns[name] = values[segments] + moved
        sums = [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]
        labels = [self.table[n].gather(rows) for n in ("label", "rank") if n in self.table.columns]
        keys = [self.sample.segments[key].gather(segments) for key in self.selection.keys_read]
        return pl.DataFrame([*sums, *labels, *keys])

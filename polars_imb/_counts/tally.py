"""Tally: how a call's rows become cells. It counts them, adds up any parts, and checks them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import polars as pl

from polars_imb._call.call import Call, own_column
from polars_imb._call.columns import is_number
from polars_imb._call.driver import name_of_model
from polars_imb._call.model import Model
from polars_imb._call.segments import MODEL, OVERALL, Keys
from polars_imb._call.source import Source
from polars_imb._counts import by_array, by_bits, by_groups
from polars_imb._counts.batches import Batches
from polars_imb._counts.bins import Grid
from polars_imb._counts.checks import as_in_cells, cell_checks, counted_cells, evidence_of
from polars_imb._counts.counts import Counts
from polars_imb._formulas import unseen
from polars_imb._formulas.sums import COUNT, Merge, Sum, merged
from polars_imb._polars import collect

_COUNT = pl.col("count")
_UNSEEN = (unseen.UNSEEN_AT_LEAST, unseen.UNSEEN_AT_MOST)


def paired(column: str, number: int) -> str:
    """In the cells of two paired models, the second has its own columns beside the first's."""
    return f"{column}:{number}" if number else column


class Tally:
    """A cell is one combination of the keys, the labels and any further dimensions.

    `dimensions` gives those for a model, and a `grid` adds `y_score`, rounded down to it. Models
    with no names are paired: they share their cells, which have the predictions of both.
    """

    def __init__(
        self,
        call: Call,
        sums: Iterable[Sum] = (),
        *,
        dimensions: Callable[[Model], Mapping[str, pl.Expr]] = lambda _: {},
        grid: Grid | None = None,
    ) -> None:
        self.call, self.grid = call, grid
        self.sums = [each for each in dict.fromkeys(sums) if each != COUNT]
        #: The sums that need the rows. The labels in a cell tell its errors in rank.
        self._of_rows = [s for s in self.sums if s not in _UNSEEN and s.reads != {"rank_error"}]
        if unseen.UNSEEN_AT_MOST in self.sums:
            extremes = unseen.weight_extremes(has_scores=call.model.y_score is not None)
            self._of_rows = list(dict.fromkeys([*self._of_rows, *extremes]))
        self._is_paired = call.names is None and len(call.models) > 1
        #: Models whose labels differ in dtype cannot share a column, so each such group of models
        #: has its own, and a Model that reads it.
        self._groups = [[0], [1]] if self._is_paired else call.alike
        self._readers = [
            as_in_cells(call.models[numbers[0]], group, is_named=len(numbers) == 1)
            for group, numbers in enumerate(self._groups)
        ]
        self._dimensions: dict[str, None] = {}
        self._merges: dict[str, Merge] = {"count": "sum"}
        #: For each model, or for the pair: what each row gives to each column of the cells.
        self._columns = self._model_columns(dimensions)
        self.faults, self._evidence = cell_checks(
            call, self._readers, self._groups, self._dimensions
        )
        self._add_evidence()

    def _model_columns(
        self, dimensions: Callable[[Model], Mapping[str, pl.Expr]]
    ) -> list[dict[str, pl.Expr]]:
        models, each = self.call.models, {}
        for group, numbers in enumerate(self._groups):
            for number in numbers:
                model, pair = models[number], number * self._is_paired
                labels = {"y_true": model.truth}
                if model.y_pred:
                    labels[own_column("y_pred", group)] = model.y_pred
                by = {n: (i if model.task.order else i.bounded).values for n, i in labels.items()}
                if model.task.ignore_nulls:  # a null truth marks a row that lacks any value
                    judged = models if self._is_paired else [model]
                    is_complete = pl.all_horizontal(one.is_complete for one in judged)
                    by["y_true"] = pl.when(is_complete).then(by["y_true"])
                if self.grid:
                    by["y_score"] = self.grid.index(model.score)
                by |= {paired(name, pair): values for name, values in dimensions(model).items()}
                sums = {paired(s.column, pair): model.part_of(s) for s in self._of_rows}
                self._merges |= {paired(s.column, pair): s.merge for s in self._of_rows}
                self._dimensions |= dict.fromkeys(by)
                if model.weight:  # under `ignore_nulls`, a missing weight adds 1 to `ignored`
                    wide = model.weight.wide
                    sums["count"] = wide.fill_null(1) if model.task.ignore_nulls else wide
                each[number] = by | sums
        return [each[0] | each[1]] if self._is_paired else [each[n] for n in sorted(each)]

    def _add_evidence(self) -> None:
        for numbers, wanted in zip(self._groups, self._evidence, strict=True):
            for number in numbers:
                for column, (role, fact) in wanted.items():
                    values, self._merges[column] = evidence_of(self.call.models[number], role, fact)
                    self._columns[0 if self._is_paired else number][column] = values

    def counts(self) -> Counts:
        source = self.call.source
        if source.workers:
            detached = self.detached()
            work = source.on_share(partial(_count_share, detached))
            return self.check(source.workers.reduce(work, detached.add))
        if self.call.task.classes_with_scores and source.height is None:
            # Hundreds of classes would make too many copies of each row in one plan.
            return self.check(Batches(source).fold(self.count_batch, self.add))
        return self.check(self.raw_cells(source))

    def detached(self) -> Tally:
        """The same without the rows, to send to a worker."""
        detached = object.__new__(Tally)
        vars(detached).update(vars(self), call=self.call.emptied())
        return detached

    def raw_cells(self, source: Source) -> pl.LazyFrame | pl.DataFrame:
        """The unchecked cells of some of the call's rows, by the fastest way that is open."""
        call, model, dimensions = self.call, self.call.model, list(self._dimensions)
        if len(self._columns) > 1 and source.height is not None:
            source = source.held()  # so that an argument such as a shuffle is drawn once
        job = by_groups.Job(
            source,
            call.segment_keys,
            dimensions,
            self._merges,
            self._columns,
            call.names is not None,
        )
        labels = {
            str(i.column): i.dtype for one in self._readers for i in (one.truth, one.y_pred) if i
        }
        is_uniform = self._is_paired or len(self._groups) == 1
        is_plain = is_uniform and not call.segment_keys and len(dimensions) == len(labels)
        cells = None
        if is_plain and all(map(is_number, labels.values())):
            # A lazy plan cannot go back for other labels, so there they must all be faults.
            is_boolean = all(dtype == pl.Boolean for dtype in labels.values())
            is_strict = (is_boolean or not model.can_mismatch) and counted_cells(model) is None
            unsplit = {column for wanted in self._evidence for column in wanted}
            unsplit |= {each.column for each in self.sums if each.is_per_segment}
            cells = by_bits.count_bits(job, labels, unsplit, others_are_faults=is_strict)
        if cells is None and is_uniform and not model.weight and len(self._merges) == 1:
            cells = by_array.count_in_array(job)
        return by_groups.count_groups(job) if cells is None else cells

    def count_batch(self, batch: pl.DataFrame) -> pl.DataFrame:
        return collect(self.raw_cells(Source.holding(batch)), batch.height)

    def add(self, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """The cells of several parts of the rows, as one."""
        if len(parts) == 1:
            return parts[0]
        cells = pl.concat((part.lazy() for part in parts), how="diagonal_relaxed")
        keys = [key for key in self.call.keys if key != OVERALL]
        return collect(self._merged(cells, keys, self._merges), sum(map(len, parts)))

    def _merged(
        self, cells: pl.LazyFrame, keys: Sequence[str], merges: Mapping[str, Merge]
    ) -> pl.LazyFrame:
        sums = (merged(pl.col(column), merge) for column, merge in merges.items())
        return cells.group_by(*keys, *self._dimensions).agg(sums)

    def check(self, counted: pl.LazyFrame | pl.DataFrame) -> Counts:
        """The Counts of all the rows' cells, which fail if the rows have a fault."""
        call, model = self.call, self.call.model
        if self.grid:
            counted = counted.lazy().with_columns(self.grid.threshold(pl.col("y_score")))
        checked = call.source.checked(counted, self.faults)
        evidence = {column for wanted in self._evidence for column in wanted}
        merges = {column: merge for column, merge in self._merges.items() if column not in evidence}
        cells = checked.plan.select_seq(pl.exclude(evidence)) if evidence else checked.plan
        if model.weight:
            cells = cells.with_columns_seq(model.weight.narrow(_COUNT))
        if (is_counted := counted_cells(model)) is not None and call.shows_ignored:
            cells = cells.filter(_COUNT > 0).with_columns(
                *(
                    pl.when(is_counted).then(name).alias(name)
                    for name in (*self._dimensions, *merges)
                    if name != "count"
                ),
                count=_COUNT * is_counted,
                ignored=_COUNT * ~is_counted,
            )
            merges["ignored"] = "sum"
        elif is_counted is not None:
            cells = cells.filter(is_counted)
        cells = self._with_all_keys(cells, merges)
        sums = list(dict.fromkeys([*self.sums, *self._of_rows]))
        cells = self.in_one_form(cells)
        if unseen.UNSEEN_AT_MOST in sums:
            cells = with_unseen_weights(cells, call.keys, call)
        return Counts(call, cells, sums, checked.height)

    def _with_all_keys(self, cells: pl.LazyFrame, merges: Mapping[str, Merge]) -> pl.LazyFrame:
        """Add the overall cells. All rows together have a result even if there are none."""
        call = self.call
        if not call.overall and (call.segment_keys or call.names is None):
            return cells
        model_key = [MODEL] if call.names is not None else []
        empty = pl.LazyFrame(
            {MODEL: range(len(call.models) if model_key else 1)}, {MODEL: pl.UInt32}
        )
        empty = empty.with_columns(count=pl.lit(0, pl.Int64)).select(*model_key, "count")
        if not call.overall:
            return pl.concat([cells, empty], how="diagonal_relaxed", parallel=False)
        overall = (self._merged(cells, model_key, merges), empty)
        parts = [part.with_columns(**call.overall_keys) for part in overall]
        segments = cells.with_columns(pl.lit(False).alias(OVERALL))
        return pl.concat([segments, *parts], how="diagonal_relaxed", parallel=False)

    def in_one_form(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        """Add what the labels mean, so that nothing later depends on a model's dtypes."""
        call, readers = self.call, self._readers
        columns: dict[str, pl.Expr] = {}

        def add(column: str, build: Callable[[Model], pl.Expr]) -> None:
            if self._is_paired:
                columns.update({paired(column, n): build(one) for n, one in enumerate(readers)})
            else:
                reader_of = {
                    numbers[0]: r for numbers, r in zip(self._groups, readers, strict=True)
                }
                columns[column] = call.by_model(lambda number: build(reader_of[number]))

        if call.is_one_class:
            columns["is_positive"] = readers[0].is_positive
            if call.names is not None and call.task.classes_with_scores:
                columns["is_positive"] = pl.col("y_true") == name_of_model(call.names)
            add("is_flagged", lambda model: model.is_flagged)
        if len(readers) > 1 and not call.is_one_class:
            add("y_pred", lambda model: model.prediction.cast(call.labelling.dtype).values)
        for each in self.sums:
            if each.reads == {"rank_error"}:
                add(each.column, partial(_of_cell, each))
        return cells.with_columns_seq(**columns) if columns else cells


def _of_cell(of: Sum, model: Model) -> pl.Expr:
    return model.value_of(of) * _COUNT


def _count_share(tally: Tally, share: pl.LazyFrame) -> pl.DataFrame:
    return collect(tally.raw_cells(Source(share, None)), None)


def with_unseen_weights(cells: pl.LazyFrame, keys: Keys, call: Call) -> pl.LazyFrame:
    truth, prediction = pl.col("is_positive"), pl.col("is_flagged")
    if not call.is_one_class:
        truth, prediction = (pl.col(n).cast(call.labelling.dtype) for n in ("y_true", "y_pred"))
    has_scores = call.model.y_score is not None
    perfect = unseen.is_perfect(truth, truth == prediction, has_scores=has_scores)
    return unseen.with_unseen_weights(cells, keys, perfect)

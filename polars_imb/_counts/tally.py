"""Tally: sums that add, for each segment and each combination of some dimensions.

A row of a tally is a cell. Its dimensions are the labels, and whatever else a call asks for.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import polars as pl

from polars_imb._counts import by_array, by_bits
from polars_imb._counts.bins import Grid
from polars_imb._inputs.columns import Input, is_number
from polars_imb._inputs.faults import SOURCE_CHANGED, Fault
from polars_imb._inputs.models import Models, Reading
from polars_imb._inputs.query import Keys, join_segments
from polars_imb._inputs.rows import Fact, Rows, from_rows
from polars_imb._inputs.slips import frame_slips
from polars_imb._inputs.source import Source
from polars_imb._polars import collect

_COUNT = pl.col("count")


def _merged(column: str, is_in: pl.Expr | None = None) -> pl.Expr:
    """How rows or cells are put together. Sums add, and facts such as `lowest:weight` do not."""
    fact, values = column.partition(":")[0], pl.col(column)
    if fact not in ("lowest", "highest", "missing"):
        return (values if is_in is None else pl.when(is_in).then(values).otherwise(0)).sum()
    values = values if is_in is None else pl.when(is_in).then(values)
    return values.min() if fact == "lowest" else values.max()


@dataclass(frozen=True, eq=False)
class Tally:
    """Checked cells, of the rows that count."""

    source: Source
    keys: Keys
    dimensions: Sequence[str]
    #: `count`, and the other columns that are no key or dimension.
    sums: Sequence[str]
    #: How to read the labels of each model in the cells.
    models: Sequence[Rows]
    #: One row that tells which rows were read, if the reading had a role `witness`.
    fingerprint: pl.LazyFrame | None = None

    @property
    def cells(self) -> pl.LazyFrame:
        return self.source.plan

    @property
    def rows(self) -> Rows:
        return self.models[0]

    def with_cells(self, cells: pl.LazyFrame) -> "Tally":
        return replace(self, source=replace(self.source, plan=cells))

    def roll_up(self, keys: Keys, dimensions: Sequence[str] | None = None) -> "Tally":
        """The same rows, told apart by fewer keys or dimensions."""
        dimensions = self.dimensions if dimensions is None else dimensions
        if [*keys, *dimensions] == [*self.keys, *self.dimensions]:
            return replace(self, keys=keys, dimensions=dimensions)
        cells = self.cells.group_by(*keys, *dimensions).agg(map(_merged, self.sums))
        return replace(self.with_cells(cells), keys=keys, dimensions=dimensions)


@lru_cache(maxsize=256)  # building the checks takes longer than counting a small frame
def _checks(
    models: tuple[Rows, ...], dimensions: tuple[str, ...]
) -> tuple[list[Fault], dict[str, pl.Expr]]:
    """The faults to find in the cells, and the aggregations of rows that they need as evidence."""
    evidence = {}

    def from_cells(source: Input, fact: Fact) -> pl.Expr:
        if source.column in dimensions:
            return from_rows(source, fact)
        column = f"{fact}:{source.column}"
        evidence[column] = from_rows(source, fact)
        return _merged(column)

    faults, counted = [], counted_cells(models[0])
    for rows in models:
        faults += rows.faults(counted, from_cells, _COUNT.sum())
        if rows.can_slip:
            size = _COUNT.sum()
            if rows.weight and rows.has_float_counts and "y_pred" in rows.inputs:
                # Weights that were scaled to sum to 1 do not tell how many rows there are.
                size = pl.max_horizontal(size, from_cells(rows.weight.source, "rows"))
            faults += frame_slips(rows.labelling, counted, size)
    return faults, evidence


def counted_cells(rows: Rows) -> pl.Expr | None:
    """Which cells count, or None if all do."""
    conditions = [_COUNT > 0] if rows.weight else []
    conditions += [pl.col("y_true").is_not_null()] if rows.task.ignore_nulls else []
    return pl.all_horizontal(conditions) if conditions else None


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to make a Tally: count the rows, add up the cells of any parts, and check them."""

    reading: Reading
    #: What each row adds to each sum beyond `count`. For one named `lowest:...` or
    #: `highest:...`, a cell keeps that extreme instead.
    sums: Mapping[str, pl.Expr] = field(default_factory=dict)
    #: Dimensions beyond the labels.
    dimensions: Mapping[str, pl.Expr] = field(default_factory=dict)
    #: Makes `y_score`, rounded down to these thresholds, a dimension.
    grid: Grid | None = None
    #: Keeps the rows that `ignore_nulls` leaves out, in cells with null labels and count 0,
    #: whose size is in a sum `ignored`.
    keeps_ignored: bool = False

    @property
    def _labels(self) -> list[Input]:
        models = self.reading.models
        return [models[0].truth, *(rows.prediction for rows in models if "y_pred" in rows.inputs)]

    @property
    def _dimensions(self) -> list[str]:
        rounded = ["y_score"] if self.grid else []
        return [*(str(source.column) for source in self._labels), *rounded, *self.dimensions]

    @property
    def _checks(self) -> tuple[list[Fault], dict[str, pl.Expr]]:
        return _checks(tuple(self.reading.models), tuple(self._dimensions))

    @property
    def faults(self) -> list[Fault]:
        """The checks on the unchecked cells of all the rows."""
        return self._checks[0]

    @property
    def fingerprints(self) -> pl.Expr:
        """A hash of each unchecked cell. Their sum is the same for all models on the same rows."""
        rows, keys = self.reading.rows, self.reading.keys
        # Under `ignore_nulls` the truth in a cell is null where this one model lacks a value.
        place = pl.struct(pl.lit(0), *keys, *([] if rows.task.ignore_nulls else ["y_true"])).hash()
        total = pl.col("witness").cast(pl.UInt64, wrap_numerical=True)
        if rows.weight is None:
            total = total * pl.lit(2**40 + 1, pl.UInt64) + _COUNT.cast(pl.UInt64)
        return (place | pl.lit(1, pl.UInt64)) * total  # wraps on purpose

    def _prepared(self, plan: pl.LazyFrame) -> pl.LazyFrame:
        """The rows, with a column for each dimension and sum."""
        models, rows = self.reading.models, self.reading.rows
        columns = {**self.sums, **self.dimensions}
        if rows.weight:  # under `ignore_nulls`, a missing weight adds 1 to `ignored`
            wide = rows.weight.wide
            columns["count"] = wide.fill_null(1) if rows.task.ignore_nulls else wide
        if self.grid:
            columns["y_score"] = self.grid.index(rows.score.values)
        for source in self._labels:
            if source.dtype.is_float() and not rows.task.order:
                columns[str(source.column)] = source.bounded.values
        if rows.task.ignore_nulls:  # a null truth marks a row that lacks any of its values
            is_complete = pl.all_horizontal(model.is_complete for model in models)
            columns["y_true"] = pl.when(is_complete).then(columns.get("y_true", "y_true"))
        return plan.with_columns(**columns) if columns else plan

    def count(self, source: Source) -> pl.LazyFrame | pl.DataFrame:
        """The unchecked cells of some of the reading's rows, by the fastest way that is open."""
        if source.spread:
            return source.spread(partial(_count_share, self.detached()), self.detached().add)
        rows, height, (_, evidence) = self.reading.rows, source.height, self._checks
        plan, by = self._prepared(source.plan), [*self.reading.keys, *self._dimensions]
        sums = [*self.sums, *(["witness"] if "witness" in rows.inputs else [])]
        sums += ["count"] if rows.weight else []
        cells: pl.LazyFrame | pl.DataFrame | None = None
        if len(by) == len(self._labels) and all(is_number(i.dtype) for i in self._labels):
            # A lazy plan cannot go back for other labels, so there they must all be faults.
            is_boolean = all(i.dtype == pl.Boolean for i in self._labels)
            is_strict = (is_boolean or not rows.can_slip) and counted_cells(rows) is None
            cells = by_bits.count_bits(
                plan,
                self._labels,
                lambda is_in: {name: _merged(name, is_in) for name in sums},
                evidence,
                height,
                others_are_faults=is_strict,
            )
        if cells is None and height is not None and not (sums or evidence):
            cells = by_array.count_in_array(plan, by, height)
        if cells is not None:
            return cells
        if rows.weight is None:  # `pl.len()` would stop at 2^32
            plan, sums = plan.with_columns(count=pl.lit(1, pl.Int64)), [*sums, "count"]
        return plan.group_by(by).agg(*map(_merged, sums), **evidence)

    def detached(self) -> "Recipe":
        """The same without the rows, to send to a worker."""
        return replace(self, reading=self.reading.holding(pl.DataFrame()))

    def add(self, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """The cells of several parts of the rows, as one."""
        if len(parts) == 1:
            return parts[0]
        by = [*self.reading.keys, *self._dimensions]
        cells = pl.concat(part.select(parts[0].columns) for part in parts)
        return cells.group_by(by).agg(_merged(name) for name in cells.columns if name not in by)

    def check(self, counted: pl.LazyFrame | pl.DataFrame) -> Tally:
        """The Tally of all the rows' cells, which fails if the rows have a fault."""
        reading, rows, dimensions = self.reading, self.reading.rows, self._dimensions
        if self.grid:
            counted = counted.with_columns(self.grid.threshold(pl.col("y_score")))
        source = reading.source.checked(counted, self.faults)
        cells, sums, fingerprint = source.plan, ["count", *self.sums], None
        if "witness" in rows.inputs:
            fingerprint = cells.select(fingerprint=self.fingerprints.sum())
        if rows.weight:
            cells = cells.with_columns(rows.weight.narrow(_COUNT))
        if (counts := counted_cells(rows)) is not None and self.keeps_ignored:
            cells = cells.filter(_COUNT > 0).with_columns(
                *(pl.when(counts).then(name).alias(name) for name in dimensions),
                *(pl.when(counts).then(name).alias(name) for name in self.sums),
                count=_COUNT * counts,
                ignored=_COUNT * ~counts,
            )
            sums.append("ignored")
        elif counts is not None:
            cells = cells.filter(counts)
        cells = cells.select(*reading.keys, *dimensions, *sums)
        return Tally(
            replace(source, plan=cells), reading.keys, dimensions, sums, reading.models, fingerprint
        )

    def tally(self) -> Tally:
        return self.check(self.count(self.reading.source))


def _count_share(recipe: Recipe, share: pl.LazyFrame) -> pl.DataFrame:
    return collect(recipe.count(Source(share, None, is_lazy=False)), None)


def tally_each(models: Models, recipe: Callable[[Reading], Recipe] = Recipe) -> list[Tally]:
    """A Tally for each model, all of the same rows."""
    return of_same_rows([recipe(reading).tally() for reading in models.read_apart()])


def of_same_rows(tallies: list[Tally]) -> list[Tally]:
    """The same tallies, which fail if their reads of one source saw different rows."""
    fingerprints = [tally.fingerprint for tally in tallies if tally.fingerprint is not None]
    if not fingerprints:
        return tallies
    first, *others = tallies
    changed = Fault(pl.col("fingerprint").n_unique() > 1, SOURCE_CHANGED)
    proof = first.source.checked(pl.concat(fingerprints), [changed]).plan.head(1)
    return [first.with_cells(join_segments(first.cells, proof, []).drop("fingerprint")), *others]


def height_of(tallies: Collection[Tally]) -> int:
    """How many cells there are, as far as that is known."""
    return sum(tally.source.height or 0 for tally in tallies)

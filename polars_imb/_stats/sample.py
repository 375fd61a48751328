"""Sample: the counts that bounds are made from, with a number for each segment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.model import Model
from polars_imb._call.segments import Keys, in_order, per_segment
from polars_imb._call.selection import Selection
from polars_imb._counts.by_batches import with_curve
from polars_imb._counts.counts import Counts
from polars_imb._counts.curve import previous
from polars_imb._counts.packed_sort import Array
from polars_imb._counts.tally import Tally, paired, with_unseen_weights
from polars_imb._evaluation.values import over_curve
from polars_imb._formulas import unseen
from polars_imb._formulas.metric import SCORE_KINDS, curve_metrics, sums_of
from polars_imb._formulas.sums import COUNT, SQUARES, Merge, Sum, merged
from polars_imb._polars import collect

#: The lowest and the highest of each field of a row, between which an unseen row is looked for.
EXTREMES = {
    "score": (unseen.LOWEST_SCORE, unseen.HIGHEST_SCORE),
    "amount": (
        Sum("lowest_amount", lambda row: row.amount, merge="min"),
        Sum("highest_amount", lambda row: row.amount, merge="max"),
    ),
    "threshold": (
        Sum("lowest_threshold", lambda row: row.threshold, merge="min"),
        Sum("highest_threshold", lambda row: row.threshold, merge="max"),
    ),
}


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of all segments and models; or of two paired models."""

    call: Call
    #: `segment`, the keys, `count` and perhaps `ignored`, in the order of the result.
    segments: pl.DataFrame
    #: The cells that count, with `segment` for their keys. Rows in one cell are much alike: they
    #: share their labels, their `cluster`, and about the size of their weight and of each sum.
    cells: pl.DataFrame
    sums: Sequence[Sum]
    #: Where cells cannot tell each row's influence: the rows, or the steps of a curve. They have
    #: `segment`, `is_positive`, `count` and `y_score`; rows also have all that cells have.
    rows: pl.DataFrame | None = None
    #: The metrics of the whole curve, if `rows` holds its steps, of which some may be merged.
    curve_values: Mapping[str, Array] = field(default_factory=dict)

    @property
    def height(self) -> int:
        return self.segments.height

    @property
    def models(self) -> range:
        return range(len(self.call.models) if self.call.names is None else 1)

    @property
    def has_sampling_weights(self) -> bool:
        return self.call.selection.conventions.weight_kind == "sampling"

    @property
    def units(self) -> pl.DataFrame:
        """The table whose rows each get an influence."""
        return self.cells if self.rows is None else self.rows

    @property
    def units_are(self) -> Literal["cells", "steps", "rows"]:
        return "cells" if self.rows is None else "steps" if self.curve_values else "rows"

    @cached_property
    def merges(self) -> dict[str, Merge]:
        own = {paired(s.column, model): s.merge for s in self.sums for model in self.models}
        return {"count": "sum", **own}

    @cached_property
    def by_labels(self) -> pl.DataFrame:
        """A cell for each segment and combination of labels, with the weights of unseen rows."""
        names = ("y_true", "is_positive", "is_flagged" if self.call.is_one_class else "y_pred")
        own = {paired(name, model): None for name in names for model in self.models}
        labels = ["segment", *(name for name in own if name in self.cells.columns)]
        if not self.sums and self.call.model.cluster is None:
            return self.cells
        sums = (merged(pl.col(name), merge) for name, merge in self.merges.items())
        cells = self.cells.lazy().group_by(labels).agg(sums).sort(labels)
        if self.has_sampling_weights:
            cells = with_unseen_weights(cells, ["segment"], self.call)
        return collect(cells, 0)


def floats(table: pl.DataFrame, column: str) -> Array:
    return table[column].cast(pl.Float64).to_numpy()


def by_segment(table: pl.DataFrame, size: int) -> dict[str, Array]:
    """The other columns, in the order of `segment`. NaN stands for a segment that has no row."""
    arrays = {name: np.full(size, np.nan) for name in table.columns if name != "segment"}
    for name, values in arrays.items():
        values[table["segment"].to_numpy()] = floats(table, name)
    return arrays


def squares(table: pl.DataFrame) -> Array:
    """Each cell's sum of squared weights. Without sampling weights, every row weighs 1."""
    return floats(table, SQUARES.column if SQUARES.column in table.columns else "count")


def of_curve_alone(selection: Selection) -> list[str]:
    """The entries that read nothing but metrics of the curve."""
    return [name for name in selection.entries if selection.only([name]).kinds == {"curve"}]


def take_sample(call: Call, *, is_delong: bool, holds_scores: bool = False) -> Sample:
    """Rows are held only if a curve or a difference of scores must be traced back to them."""
    selection, is_paired = call.selection, call.names is None and len(call.models) > 1
    sums = [each for each in sums_of(selection.terms) if each != COUNT]
    has_sampling_weights = selection.conventions.weight_kind == "sampling"
    extremes = [e for name, ends in EXTREMES.items() for e in ends if _is_read(name, sums)]
    if has_sampling_weights:
        extremes += unseen.weight_extremes(has_scores=call.model.y_score is not None)
    counted = [*sums, *[SQUARES] * has_sampling_weights]
    has_curve = "curve" in selection.kinds
    alone = of_curve_alone(selection) if has_curve else []
    others = selection.only(name for name in selection.entries if name not in alone)
    is_traced = holds_scores or call.model.cluster is not None or "curve" in others.kinds
    if (has_curve and is_traced) or (is_paired and not selection.kinds.isdisjoint(SCORE_KINDS)):
        call = call.on(call.source.held())
        sample = _of_cells(Tally(call, [*counted, *extremes]).counts())
        return replace(sample, rows=collect(_numbered(_rows(call, counted), sample), 0))
    tally = Tally(call, [*counted, *extremes], dimensions=partial(_dimensions, counted))
    if not has_curve:
        return _of_cells(tally.counts())
    of_curve = curve_metrics(selection.metrics)
    is_symmetric = all(metric.is_symmetric for metric in of_curve.values())
    counts = with_curve(tally, [SQUARES] * has_sampling_weights, is_symmetric=is_symmetric)
    sample = _of_cells(counts)
    values = _numbered(over_curve(counts.curve, call.keys, of_curve), sample)
    curve_values = by_segment(collect(values, counts.height), sample.height)
    steps = _steps(
        counts.curve, call.keys, has_sampling_weights=has_sampling_weights, is_thinned=not is_delong
    )
    return replace(sample, rows=collect(_numbered(steps, sample), 0), curve_values=curve_values)


def _is_read(name: str, sums: Sequence[Sum]) -> bool:
    return any(name in each.reads for each in sums)


def _dimensions(sums: Sequence[Sum], model: Model) -> dict[str, pl.Expr]:
    """Bands, which are equal for values of one sign and about one size; and the cluster."""
    dimensions = {} if model.cluster is None else {"cluster": model.cluster.values}
    for each in (each for each in sums if each.reads != {"rank_error"}):
        value = model.value_of(each)
        size, per_factor_of_e = value if each.never_negative else value.abs(), 6
        if "score" in each.reads:  # losses differ little, and those that are all but 0 share a band
            size, per_factor_of_e = size.clip(1e-5), 32
        band = (size.log() * per_factor_of_e).floor().cast(pl.Int32, strict=False)
        dimensions[f"band:{each.name}"] = band if each.never_negative else 2 * band + (value < 0)
    return dimensions


def _of_cells(counts: Counts) -> Sample:
    call, cells = counts.call, collect(counts.cells, counts.height).lazy()
    sizes = per_segment(cells, call.keys, pl.col("count", *["ignored"] * call.shows_ignored).sum())
    number = pl.int_range(pl.len(), dtype=pl.Int64)
    segments = collect(in_order(sizes, call.keys).with_columns(segment=number), 0)
    sample = Sample(call, segments, pl.DataFrame(), counts.sums)
    cells = _numbered(cells.filter(pl.col("count") > 0), sample).drop("ignored", strict=False)
    return replace(
        sample, cells=collect(cells.with_columns_seq(pl.col("count").cast(pl.Float64)), 0)
    )


def _numbered(table: pl.LazyFrame, sample: Sample) -> pl.LazyFrame:
    """With the number of each row's `segment` in place of its keys."""
    if not (keys := sample.call.keys):
        return table.with_columns_seq(segment=pl.lit(0, pl.Int64))
    numbers = sample.segments.lazy().select(*keys, "segment")
    return table.join(numbers, on=keys, nulls_equal=True).drop(keys)


def _rows(call: Call, sums: Sequence[Sum]) -> pl.LazyFrame:
    """The rows that count, in the form of cells."""

    def columns(model: Model, pair: int) -> dict[str, pl.Expr]:
        score = model.sortable_score
        if len(call.alike) > 1:  # one dtype must hold the order of every model's scores
            score = score.rank("dense") if model.score.dtype.is_integer() else score
        own = {"y_score": score, "is_flagged": model.is_flagged}
        own |= {each.column: model.part_of(each) for each in sums}
        count = model.weight.as_count.cast(pl.Float64) if model.weight else pl.lit(1.0)
        shared = {"is_positive": model.is_positive, "count": count}
        shared |= {"cluster": model.cluster.values} if model.cluster else {}
        return shared | {paired(name, pair): values for name, values in own.items()}

    def of(models: Sequence[Model], keys: Keys) -> pl.LazyFrame:
        found = {n: e for pair, model in enumerate(models) for n, e in columns(model, pair).items()}
        counted = [model.counted for model in models if model.counted is not None]
        rows = call.source.plan.filter(counted) if counted else call.source.plan
        return rows.with_columns(**found).select(*keys, *found)

    if call.names is None:  # one model, or a pair in the same rows
        return call.stacked(lambda _, keys: of(call.models, keys))
    return call.stacked(lambda number, keys: of([call.models[number]], keys))


def _steps(
    points: pl.LazyFrame, keys: Keys, *, has_sampling_weights: bool, is_thinned: bool
) -> pl.LazyFrame:
    """Each class's rows in each step of a curve, with the step's place for a score."""
    points = points.with_row_index("place").with_columns(pl.col("place").cast(pl.Int64))
    if is_thinned:
        place = pl.col("place")
        ends = (end.over(keys) if keys else end for end in (place.first(), place.last()))
        distance = pl.min_horizontal((place - end).abs() for end in ends)
        points = points.filter(is_kept_when_thinned(distance))
    parts = []
    for quadrant in ("tp", "fp"):
        sums = {
            each.column: pl.col(column := each.term(quadrant).column) - previous(column, keys)
            for each in (COUNT, *[SQUARES] * has_sampling_weights)
        }
        steps = points.select(*keys, y_score=-pl.col("place"), is_positive=quadrant == "tp", **sums)
        parts.append(steps.filter(pl.col("count") > 0))
    return pl.concat(parts).with_columns(pl.col("count").cast(pl.Float64))


def is_kept_when_thinned(distance: pl.Expr) -> pl.Expr:
    """Far from both ends of a long curve, neighbouring points tell the same.

    So the 500 points nearest to an end are kept, and then ever fewer.
    """
    return (2000 * distance).sqrt().floor() != (2000 * (distance + 1)).sqrt().floor()

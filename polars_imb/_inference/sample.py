"""Sample: the counts that bounds are made from, with labels in one plain form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from polars_imb._counts.by_batches import Request, curves_in_batches
from polars_imb._counts.curve import Curve
from polars_imb._counts.sums import row_sums
from polars_imb._counts.tally import Recipe, Tally, tally_each
from polars_imb._formulas.selection import Selection, sums_read
from polars_imb._inference.study import Study
from polars_imb._inputs.columns import Input
from polars_imb._inputs.labelling import common_dtype
from polars_imb._inputs.models import Models, Reading, suffix
from polars_imb._inputs.query import Keys
from polars_imb._inputs.rows import Rows
from polars_imb._inputs.source import Source
from polars_imb._inputs.task import SCORE_KINDS, Task
from polars_imb._polars import collect


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of one model, or of two that are compared."""

    #: The keys, `y_true`, each model's `y_pred`, and `count` and `squares` of the weights; perhaps
    #: `cluster`, and amounts and losses with their bands. If it has `y_score`, each cell is a row.
    cells: pl.DataFrame
    #: How to read the labels: they are Boolean if one class is judged, and else of one dtype.
    rows: Rows
    models: int
    #: The same rows as they were checked, with those that `ignore_nulls` left out.
    tally: Tally
    #: The curve for each grouping's keys, unless the cells have the scores.
    curves: Mapping[tuple[str, ...], Curve] = field(default_factory=dict)

    @property
    def has_scores(self) -> bool:
        return "y_score" in self.cells.columns

    @property
    def sums(self) -> list[str]:
        """The columns of the cells that add up."""
        return [name for name in self.cells.columns if name in (*self.tally.sums, "squares")]

    def curve(self, model: int, keys: Keys, study: Study) -> Curve:
        if not self.has_scores:
            return self.curves[tuple(keys)]
        weight = {} if study.selection.weight is None else {"weight": "count"}
        held = self.cells.select(*keys, "y_true", y_score=f"y_score{suffix(model)}", **weight)
        rows = _rows_of(Task.of(["curve"]), held.drop(keys).schema, self.rows.truth)
        [(_, [curve])] = _count_curves(
            Reading(Source.holding(held), keys, [rows]), Recipe, study, [keys]
        )
        return curve


def take_samples(
    models: Models, study: Study, groupings: Sequence[Keys], *, holds_scores: bool = False
) -> list[Sample]:
    """A Sample for each model. Rows are held only if a curve must be traced back to them."""
    selection = study.selection
    if "curve" not in selection.kinds:
        return [_of_tally(tally, study) for tally in tally_each(models, partial(_recipe, study))]
    reading = models.read_together()
    if holds_scores or study.is_clustered or _mixes_curves(selection):
        reading = reading.held()
        return [_of_rows(reading.only(model), study) for model in range(len(models.rows))]
    return [
        replace(
            _of_tally(tally, study), curves=dict(zip(map(tuple, groupings), curves, strict=True))
        )
        for tally, curves in _count_curves(reading, partial(_recipe, study), study, groupings)
    ]


def take_paired_sample(models: Models, study: Study) -> Sample:
    reading = models.read_together()
    if study.selection.kinds.isdisjoint(SCORE_KINDS):
        return _of_tally(_recipe(study, reading).tally(), study)
    return _of_rows(reading.held(), study)


def _mixes_curves(selection: Selection) -> bool:
    """Whether some expression reads both a curve and cells, which only rows connect."""
    kinds = (selection.only([name]).kinds for name in selection.custom)
    return any("curve" in read and len(read) > 1 for read in kinds)


def _count_curves(
    reading: Reading, recipe: Callable[[Reading], Recipe], study: Study, groupings: Sequence[Keys]
) -> list[tuple[Tally, list[Curve]]]:
    metrics = study.selection.metrics.values()
    is_symmetric = all(metric.is_symmetric for metric in metrics if metric.kind == "curve")
    request = Request(groupings, ["squares"] * study.is_sampled, is_symmetric)
    return curves_in_batches(reading, recipe, request)


def _band(value: pl.Expr, per_factor_of_e: int) -> pl.Expr:
    """Equal for values of one sign and about one size, so that a cell's rows are alike."""
    size = (value.abs().log() * per_factor_of_e).round().cast(pl.Int32, strict=False)
    return 2 * size + (value < 0)


def _sums(study: Study) -> list[str]:
    return [*sums_read(study.selection.metrics.values()), *["squares"] * study.is_sampled]


def _recipe(study: Study, reading: Reading) -> Recipe:
    rows, dimensions = reading.rows, {}
    unweighted = replace(rows, roles=tuple(role for role in rows.roles if role[0] != "weight"))
    for name, value in row_sums(unweighted, sums_read(study.selection.metrics.values())).items():
        # Losses that are all but 0 share a band.
        dimensions[f"{name}_band"] = (
            _band(value, 6) if name == "amount" else _band(value + 1e-5, 32)
        )
    if study.is_clustered:
        dimensions["cluster"] = pl.col("cluster")
    sums = row_sums(rows, _sums(study))
    return Recipe(reading, sums, dimensions, keeps_ignored=rows.task.ignore_nulls)


def _rows_of(task: Task, schema: Mapping[str, pl.DataType], truth: Input) -> Rows:
    """Columns of ours, in the roles of their names. Errors name the user's `truth`."""
    inputs = {role: replace(truth, dtype=dtype).stored(role) for role, dtype in schema.items()}
    return Rows.of(task, inputs)


def _plain_labels(models: Sequence[Rows]) -> tuple[dict[str, pl.Expr], Rows]:
    first = models[0]
    task = replace(first.task, ignore_nulls=False)
    if all(rows.is_binary for rows in models):
        dtype: pl.DataType = pl.Boolean()
        truth, predictions = first.is_positive, [rows.is_flagged for rows in models]
        task = replace(task, positive=None, labels=None, order=None)
    else:
        dtype = common_dtype(first.labelling.dtype, models[-1].labelling.dtype)
        truth = first.truth.values.cast(dtype)
        predictions = [rows.prediction.values.cast(dtype) for rows in models]
        task = replace(task, order=first.labelling.scale)
    labels = {f"y_pred{suffix(model)}": label for model, label in enumerate(predictions)}
    schema = {"y_true": dtype, "y_pred": dtype, "weight": pl.Float64()}
    return {"y_true": truth, **labels}, _rows_of(task, schema, first.truth)


def _of_tally(tally: Tally, study: Study) -> Sample:
    labels, rows = _plain_labels(tally.models)
    count = pl.col("count").cast(pl.Float64)
    squares = pl.col("squares") if study.is_sampled else count
    cells = tally.cells.filter(count > 0).with_columns(**labels, count=count, squares=squares)
    cells = cells.drop("ignored", strict=False)
    return Sample(collect(cells, tally.source.height), rows, len(tally.models), tally)


def _of_rows(reading: Reading, study: Study) -> Sample:
    first, models = reading.rows, reading.models
    tally = Recipe(reading, keeps_ignored=first.task.ignore_nulls).tally()
    columns, rows = _plain_labels(models)
    count = first.weight.as_count.cast(pl.Float64) if first.weight else pl.lit(1.0)
    columns |= {"count": count, "squares": count}
    for model, own in enumerate(models):
        for name, value in row_sums(own, _sums(study)).items():
            columns[name if name in ("amount", "squares") else name + suffix(model)] = value
    if "amount" in columns:
        columns["amount_band"] = _band(first.inputs["amount"].cast(pl.Float64()).values, 6)
    kept = [f"y_score{suffix(model)}" for model in range(len(models))]
    kept += ["cluster"] * study.is_clustered
    counted = [own.counted for own in models if own.counted is not None]
    cells = reading.source.plan.filter(True, *counted).with_columns(**columns)
    cells = cells.select(*reading.keys, *kept, *columns)
    return Sample(collect(cells, reading.source.height), rows, len(models), tally)

"""The keys and the models among a function's arguments, looked up in its frame."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_imb._call.columns import Input, name_of, reads_rows, resolve, to_expr, to_exprs
from polars_imb._call.labelling import Labelling
from polars_imb._call.model import Model
from polars_imb._call.source import Source
from polars_imb._call.task import Task, to_labels


def group_keys(source: Source, keys: Sequence[pl.Expr]) -> dict[str, pl.DataType]:
    found = [item for key in keys for item in source.plan.select(key).collect_schema().items()]
    if len(dict(found)) < len(found):
        names = [name for name, _ in found]
        raise ValueError(f"two keys of one name in {names} cannot be grouped by; use .alias(...)")
    for key in keys if source.workers else ():
        source.is_rowwise(key, "group_by")
    return dict(found)


def input_of(source: Source, segment_by: Sequence[pl.Expr], argument: str, column: Any) -> Input:
    """A column argument. One that aggregates sees only its segment."""
    expr = to_expr(column, argument)
    found = resolve(source.plan, {argument: expr})[argument]
    if not source.is_rowwise(expr, argument) and segment_by and reads_rows(expr):
        return found.at(expr.over(segment_by))
    return found


def inputs_of(
    source: Source, segment_by: Sequence[pl.Expr], given: Mapping[str, tuple[str, Any]]
) -> dict[str, Input]:
    """From each role's argument, with its name and value. All but the truth may be None."""
    return {
        role: input_of(source, segment_by, argument, column)
        for role, (argument, column) in given.items()
        if column is not None or role == "y_true"
    }


def model_columns(
    source: Source,
    segment_by: Sequence[pl.Expr],
    arguments: Mapping[str, Any],
    models: Sequence[str],
    role: str,
    task: Task,
    shared: Mapping[str, Input],
) -> tuple[pl.Series | None, list[Model]]:
    """The Models in the arguments called `models`, and their names if they make a key.

    A list gives the key `model`. A mapping from classes to their scores gives the key `label`.
    """

    def model(argument: str, column: Any, task: Task = task) -> Model:
        return Model.of(task, {**shared, role: input_of(source, segment_by, argument, column)})

    if not models:
        return None, [Model.of(task, shared)]
    argument, given = models[0], arguments[models[0]]
    if len(models) > 1 or isinstance(given, str | pl.Expr):
        return None, [model(name, arguments[name]) for name in models]
    if isinstance(given, Mapping) and role == "y_score" == argument and not task.shows_thresholds:
        if task.positive is not None:
            raise ValueError("y_score already gives each class its scores; drop positive")
        classes = to_labels(given, argument) or ()
        truth = shared["y_true"].plain(pl.Series(classes, strict=False).dtype)
        labelling, shared = Labelling.of(task, truth), {**shared, "y_true": truth}
        labelling.validate(argument, classes)
        labels = labelling.series(classes).sort().alias("label")
        tasks = (replace(task, positive=label, classes_with_scores=classes) for label in labels)
        return labels, [model(argument, given[each.positive], each) for each in tasks]
    exprs = to_exprs(given, argument)
    names = [name_of(e) or input_of(source, (), argument, e).name for e in exprs]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"{argument} must list at least one model, each with its own name, but has "
            f"{names}; name expressions with .alias(...)"
        )
    by_name = dict(sorted(zip(names, exprs, strict=True), key=lambda pair: pair[0]))
    return pl.Series("model", list(by_name)), [model(argument, e) for e in by_name.values()]

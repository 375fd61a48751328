"""The models of a call whose metrics decide whether its columns are labels or scores."""

from collections.abc import Iterable, Mapping
from typing import Any

from polars_imb._formulas.selection import Selection
from polars_imb._inputs.columns import Column, Columns, Label
from polars_imb._inputs.models import Models
from polars_imb._inputs.query import Query
from polars_imb._inputs.task import Average, Task
from polars_imb._inputs.thresholds import ThresholdLike


def models_for(
    selection: Selection,
    query: Query[Any],
    columns: Mapping[str, Columns],
    *,
    threshold: ThresholdLike | None,
    positive: Label | None,
    average: Average | None,
    labels: Iterable[Label] | None,
    order: Iterable[Label] | None,
    ignore_nulls: bool,
    **shared: Column | None,
) -> Models:
    """Read `columns` as the selected metrics need them. `shared` is as in `Models.of`."""
    task = Task.of(
        selection.kinds,
        positive=positive,
        average=average,
        labels=labels,
        order=order,
        ignore_nulls=ignore_nulls,
    )
    role = "y_score" if selection.reads_scores(has_threshold=threshold is not None) else "y_pred"
    return Models.of(query, task, role, columns, threshold=threshold, **shared)

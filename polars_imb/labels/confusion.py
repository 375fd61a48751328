"""The confusion counts themselves."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from polars_imb.inputs import Column, Columns, Frame, Label
from polars_imb.labels.cells import LABELS, count_cells
from polars_imb.labels.classes import with_empty_cells
from polars_imb.labels.task import Predictions, Task
from polars_imb.query import Query, within

_SHARED_WITH = {"true": ["y_true"], "pred": ["y_pred"], "all": []}


def confusion(
    frame: Frame,
    y_true: Column,
    y_pred: Columns,
    *,
    group_by: Columns | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    labels: Iterable[Label] | None = None,
    normalize: Literal["true", "pred", "all"] | None = None,
) -> Frame:
    """Count each pair of true and predicted label.

    Counts add up: concatenate the results of many days or machines, and pass them to any
    function here with `"y_true", "y_pred", weight="count"`.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame. The result is of the same kind.
    y_true, y_pred
        The true and predicted labels. A list for `y_pred` compares several models.
    group_by
        Columns, expressions or selectors that define the segments.
    weight
        How many rows each row stands for.
    ignore_nulls
        Leave out rows with a missing label or weight, instead of failing.
    labels
        Classes whose pairs all get a row, zeros too. They come first, in this order.
    normalize
        Add `share`: each count's share of its true class, its predicted class, or all rows.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `y_true`, `y_pred`, `count`, and `share` if normalized.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 0, 0, 0, 1, 1], "pred": [0, 0, 0, 1, 1, 0]})
    >>> df.imb.confusion("y", "pred", normalize="true")
    shape: (4, 4)
    ┌────────┬────────┬───────┬───────┐
    │ y_true ┆ y_pred ┆ count ┆ share │
    │ ---    ┆ ---    ┆ ---   ┆ ---   │
    │ i64    ┆ i64    ┆ i64   ┆ f64   │
    ╞════════╪════════╪═══════╪═══════╡
    │ 0      ┆ 0      ┆ 3     ┆ 0.75  │
    │ 0      ┆ 1      ┆ 1     ┆ 0.25  │
    │ 1      ┆ 0      ┆ 1     ┆ 0.5   │
    │ 1      ┆ 1      ┆ 1     ┆ 0.5   │
    └────────┴────────┴───────┴───────┘
    """
    if normalize is not None and normalize not in _SHARED_WITH:
        raise ValueError(f"normalize must be 'true', 'pred', 'all' or None; got {normalize!r}")
    query = Query(frame, group_by, weight, ignore_nulls)
    task = Task.of(labels=labels)
    count = pl.col("count")
    shared_with = _SHARED_WITH[normalize or "all"]

    def evaluate(model: Column) -> pl.LazyFrame:
        inputs = query.inputs(y_true=y_true, y_pred=model)
        cells, columns = count_cells(query, Predictions.of(task, inputs, ignore_nulls=ignore_nulls))
        labelling = columns.labelling
        if task.labels:
            listed = labelling.series(task.labels)
            pairs = listed.to_frame("y_true").join(listed.to_frame("y_pred"), how="cross")
            cells = with_empty_cells(cells, query.keys, pairs)
            cells = cells.group_by(*query.keys, *LABELS).agg(count.sum())
        if normalize:
            whole = within(count.sum(), query.keys + shared_with)
            cells = cells.with_columns(share=pl.when(whole > 0).then(count / whole))
        order = (labelling.sort_keys(pl.col(name).cast(labelling.dtype)) for name in LABELS)
        return query.sorted(cells, *(key for keys in order for key in keys))

    return query.finish(query.each_model(y_pred, "y_pred", evaluate))

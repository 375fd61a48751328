"""The confusion counts themselves."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from polars_imb._counts.classes import with_empty_cells
from polars_imb._counts.tally import Tally, height_of, tally_each
from polars_imb._inputs.columns import Column, Columns, Frame, Label
from polars_imb._inputs.models import Models
from polars_imb._inputs.query import Query, in_order, within
from polars_imb._inputs.task import Task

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
    query = Query.of(frame, group_by)
    task = Task.of(labels=labels, ignore_nulls=ignore_nulls, shows_classes=True)
    models = Models.of(query, task, "y_pred", {"y_pred": y_pred}, y_true=y_true, weight=weight)
    tallies = tally_each(models)
    tables = [_cells_in_order(tally, normalize) for tally in tallies]
    return query.finish(query.stack(models.names, tables), height_of(tallies))


def _cells_in_order(tally: Tally, normalize: str | None) -> pl.LazyFrame:
    cells, keys, labelling, count = tally.cells, tally.keys, tally.rows.labelling, pl.col("count")
    if labelling.task.labels:
        listed = labelling.series(labelling.task.labels)
        pairs = listed.to_frame("y_true").join(listed.to_frame("y_pred"), how="cross")
        cells = with_empty_cells(tally, pairs).group_by(*keys, *tally.dimensions).agg(count.sum())
    if normalize:
        whole = within(count.sum(), [*keys, *_SHARED_WITH[normalize]])
        cells = cells.with_columns(share=pl.when(whole > 0).then(count / whole))
    labels = (pl.col(name).cast(labelling.dtype) for name in tally.dimensions)
    return in_order(cells, keys, *(key for label in labels for key in labelling.sort_keys(label)))

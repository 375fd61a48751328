"""The confusion counts themselves."""

from collections.abc import Iterable
from functools import partial
from typing import Literal

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import Column, Columns, Frame, Label
from polars_imb._call.driver import run
from polars_imb._call.segments import in_order, within
from polars_imb._counts.classes import with_empty_cells
from polars_imb._counts.counts import Counts
from polars_imb._counts.tally import Tally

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
    call = Call.of(locals(), ["y_pred"], role="y_pred", shows=["classes"])
    if normalize is not None and normalize not in _SHARED_WITH:
        raise ValueError(f"normalize must be 'true', 'pred', 'all' or None; got {normalize!r}")
    return run(frame, call, _count_cells, partial(_cells_in_order, normalize=normalize))


def _count_cells(call: Call) -> Counts:
    return Tally(call).counts()


def _cells_in_order(counts: Counts, *, normalize: str | None) -> pl.LazyFrame:
    call, cells, size = counts.call, counts.cells, pl.col("count")
    place = [*call.keys, "y_true", "y_pred"]
    if call.task.labels:
        listed = call.labelling.series(call.task.labels)
        pairs = listed.to_frame("y_true").join(listed.to_frame("y_pred"), how="cross")
        cells = with_empty_cells(cells, call.keys, pairs).group_by(place).agg(size.sum())
    cells = cells.select(*place, "count")
    if call.names is not None:
        cells = cells.drop_nulls("y_true")
    if normalize:
        whole = within(size.sum(), [*call.keys, *_SHARED_WITH[normalize]])
        cells = cells.with_columns(share=pl.when(whole > 0).then(size / whole))
    return in_order(cells, call.keys, *call.label_order("y_true"), *call.label_order("y_pred"))

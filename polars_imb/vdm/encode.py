"""Class probabilities as features of the training rows, computed out of fold."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

from polars_imb._call.columns import Column, Columns, Frame, Input, expressions, resolve, to_lazy
from polars_imb.vdm.join import output_names, with_probabilities
from polars_imb.vdm.lookup import class_names
from polars_imb.vdm.table import check_smoothing, count_values, counting
from polars_imb.vdm.values import select_features, value_text

type Folder = str | os.PathLike[str]

#: Our own columns carry this, so that they cannot clash with the frame's.
_PREFIX = "polars_imb:"
_FOLD = _PREFIX + "fold"
_TOO_FEW_FOLDS = "folds leaves fewer than two folds with rows, so none has others to use"


class _Snapshot:
    """The rows and their target, weight and fold arguments, each computed exactly once.

    They are read several times. A lazy source or an expression that gave other rows, or another
    order, the second time would put rows into the fold that their own probabilities come from.
    """

    def __init__(
        self,
        source: pl.LazyFrame,
        arguments: dict[str, pl.Expr],
        ignore_nulls: bool,
        folder: Folder | None,
    ) -> None:
        self.ignore_nulls, self.folder = ignore_nulls, folder
        self.inputs = {
            argument: given.at(pl.col(_PREFIX + argument).alias(given.name))
            for argument, given in resolve(source, arguments).items()
        }
        self.rows = self._store(
            source.with_columns(expr.alias(_PREFIX + name) for name, expr in arguments.items())
        )

    def _store(self, plan: pl.LazyFrame) -> Any:
        """A DataFrame, or a scan of a new file in the folder."""
        if self.folder is None:
            return plan.collect()
        path = Path(self.folder, f"vdm_encode-{uuid4().hex}.parquet").expanduser().absolute()
        plan.sink_parquet(path, compression="lz4", statistics=False, mkdir=True)
        return pl.scan_parquet(path, glob=False)

    def count(self, features: list[Input], by: str | None = None) -> tuple[pl.DataFrame, Input]:
        """`count_values`, with the key as a column `fold`."""
        weight = self.inputs["weight"].values if "weight" in self.inputs else None
        arguments = {"frame": self.rows, "target": self.inputs["target"].values, "weight": weight}
        arguments |= {"group_by": by, "ignore_nulls": self.ignore_nulls}
        call = counting(arguments, features, at_once=True)
        cells, label = count_values(call)
        return cells.rename(dict.fromkeys(call.keys, "fold")), label

    def add_folds(self, parts: Iterable[pl.LazyFrame]) -> None:
        """Add the column of folds, given in consecutive parts."""
        folds = pl.concat(self._store(part.select(pl.first().alias(_FOLD))) for part in parts)
        self.rows = pl.concat([self.rows, folds], how="horizontal")


def _assign_folds(snapshot: _Snapshot, folds: int | Column, seed: int) -> bool:
    """Give each row a fold. Returns whether they were dealt here, and not given by the caller."""
    from polars_imb.vdm.folds import MAX_FOLDS, deal_groups, deal_rows

    inputs, rows = snapshot.inputs, snapshot.rows.lazy()
    group = value_text(inputs["folds"]) if "folds" in inputs else pl.lit("")
    cells, _ = snapshot.count([Input("feature", "folds", pl.String(), group)])
    if cells["value"].has_nulls():
        raise ValueError(f"{inputs['folds']} has null or NaN values; give every row a fold")
    labels = cells.filter(pl.col("count") > 0)["label"].unique().sort()
    if labels.is_empty():
        raise ValueError(_TOO_FEW_FOLDS)
    if not isinstance(folds, str | pl.Expr):
        columns = rows.select(**{name: i.plain(pl.Int64()).values for name, i in inputs.items()})
        parts = deal_rows(columns, labels, int(folds), seed)
        snapshot.add_folds(part.to_frame().lazy() for part in parts)
        return True
    groups = cells["value"].unique().sort()
    are_dealt = len(groups) > MAX_FOLDS
    numbers = deal_groups(cells, seed) if are_dealt else pl.Series(range(len(groups)))
    fold = pl.lit(numbers.cast(pl.UInt8)).gather(group.cast(pl.Enum(groups)).to_physical())
    snapshot.add_folds([rows.select(fold)])
    return are_dealt


def vdm_encode(
    frame: Frame,
    features: Columns,
    target: Column,
    *,
    folds: int | Column = 5,
    seed: int = 0,
    smoothing: float = 0,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    spill_dir: Folder | None = None,
) -> Frame:
    """Add each feature's class probabilities to training rows, without leaking their target.

    Each row's probabilities come from the rows of the other folds. A value that they lack gets
    the overall class shares. A LazyFrame is read once, at the call.

    Parameters
    ----------
    frame, features, target, smoothing, weight
        As in `vdm_table`. A selector also leaves out the columns that `folds` reads.
    folds
        How many folds to deal the rows to, from 2 to 20. Each gets an equal part of each class.
        Or a column: with more than 20 values it holds groups, such as customers, which are dealt
        whole to 5 folds; with fewer it holds the folds themselves.
    seed
        Fixes how the rows or groups are dealt.
    ignore_nulls
        Encode rows with a missing target or weight without counting them, instead of failing.
    spill_dir
        Keep the rows in files in this folder instead of in memory. A lazy result streams from
        them, so delete them only once you have run it.

    Returns
    -------
    DataFrame or LazyFrame
        The same rows in the same order, with the columns that `vdm_join` would add.

    Examples
    --------
    >>> train = pl.DataFrame({"colour": ["red"] * 4, "apple": [1, 1, 1, 0], "week": [1, 1, 2, 2]})
    >>> train.imb.vdm_encode(["colour"], "apple", folds="week")
    shape: (4, 5)
    ┌────────┬───────┬──────┬────────────┬────────────┐
    │ colour ┆ apple ┆ week ┆ colour_p_0 ┆ colour_p_1 │
    │ ---    ┆ ---   ┆ ---  ┆ ---        ┆ ---        │
    │ str    ┆ i64   ┆ i64  ┆ f64        ┆ f64        │
    ╞════════╪═══════╪══════╪════════════╪════════════╡
    │ red    ┆ 1     ┆ 1    ┆ 0.5        ┆ 0.5        │
    │ red    ┆ 1     ┆ 1    ┆ 0.5        ┆ 0.5        │
    │ red    ┆ 1     ┆ 2    ┆ 0.0        ┆ 1.0        │
    │ red    ┆ 0     ┆ 2    ┆ 0.0        ┆ 1.0        │
    └────────┴───────┴──────┴────────────┴────────────┘
    """
    from polars_imb.vdm.folds import check_folds  # NumPy loads only when it is needed
    from polars_imb.vdm.out_of_fold import out_of_fold

    check_smoothing(smoothing)
    check_folds(folds, seed)
    source = to_lazy(frame)
    fold_column = folds if isinstance(folds, str | pl.Expr) else None
    arguments = expressions(target=target, weight=weight, folds=fold_column)
    selected = select_features(source, features, **arguments)
    snapshot = _Snapshot(source, arguments, ignore_nulls, spill_dir)
    are_dealt = _assign_folds(snapshot, folds, seed)
    cells, label = snapshot.count(selected, by=_FOLD)
    counted = cells.filter(pl.col("count") > 0)
    if counted["fold"].n_unique() < 2:
        raise ValueError(_TOO_FEW_FOLDS)
    labels = class_names(counted["label"].unique().sort())
    names = output_names(source.collect_schema().names(), {f.name: labels for f in selected})
    parts = cells.with_columns(label.text).partition_by("feature", as_dict=True)
    tables = {
        f.name: out_of_fold(parts[f.name,], labels, smoothing, rescale=are_dealt) for f in selected
    }
    rows: pl.LazyFrame = snapshot.rows.lazy()
    rows = rows.with_columns(
        tables[f.name].row(pl.col(_FOLD), value_text(f)).alias(names[f.name][0]) for f in selected
    ).drop(_FOLD, *(_PREFIX + argument for argument in arguments))
    encoded = with_probabilities(rows, {n: t.probabilities for n, t in tables.items()}, names)
    return encoded if isinstance(frame, pl.LazyFrame) else encoded.collect()

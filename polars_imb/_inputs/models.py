"""The models of a call, and how their rows are read from the frame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from polars_imb._inputs.columns import Column, Columns, Input, Label, name_of, to_exprs
from polars_imb._inputs.labelling import Labelling
from polars_imb._inputs.query import Keys, Query
from polars_imb._inputs.rows import Rows
from polars_imb._inputs.source import Source
from polars_imb._inputs.task import Task, to_labels
from polars_imb._inputs.thresholds import Threshold, ThresholdLike
from polars_imb._polars import own_scan

#: The roles in which the models of a call differ. They share all others.
_OWN_ROLES = ("y_pred", "y_score", "unmatched", "feature")


def suffix(model: int) -> str:
    """What follows the role in the name of a model's own column."""
    return f":{model}" if model else ""


def fingerprint(columns: Iterable[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
    """A hash of each row, whose sum tells whether two reads saw the same rows in any order."""
    mixed = pl.lit(0, pl.UInt64)
    for values, dtype in columns:
        # Threads that add floats in another order change the last bits, but not the rows.
        hashed = (values.cast(pl.Float32) if dtype == pl.Float64 else values).hash()
        mixed = (mixed * pl.lit(0x9E3779B97F4A7C15, pl.UInt64)) ^ hashed  # wraps on purpose
    return mixed


def _witness(rows: Rows) -> Input:
    """An integer for each row. Its sums in a tally's cells tell which rows were read."""
    others = [source for role, source in rows.roles if role != "y_true" or rows.task.ignore_nulls]
    [first, *more] = others
    if not more and (first.dtype == pl.Boolean or first.dtype.is_integer()):  # needs no hash
        dtype = pl.Int8() if first.dtype == pl.Boolean else pl.Int64()
        return Input("witness", "", dtype, first.values.cast(dtype, wrap_numerical=True))
    return Input("witness", "", pl.UInt64(), fingerprint((i.values, i.dtype) for i in others))


@dataclass(frozen=True, eq=False)
class Reading:
    """A table of the keys and inputs of some models, in columns named after their roles."""

    source: Source
    keys: Keys
    models: Sequence[Rows]

    @property
    def rows(self) -> Rows:
        """The first model, whose columns have no suffix."""
        return self.models[0]

    def then(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> "Reading":
        return replace(self, source=self.source.then(step))

    def holding(self, batch: pl.DataFrame) -> "Reading":
        """The same columns, of rows that were taken from this table."""
        return replace(self, source=Source.holding(batch))

    def held(self) -> "Reading":
        """The same, read once and kept in memory."""
        return replace(self, source=self.source.shared(self.source.plan))

    def each(self) -> list["Reading"]:
        return [self.only(model) for model in range(len(self.models))]

    def only(self, model: int) -> "Reading":
        """One model, with no suffix on its columns."""
        if len(self.models) == 1:
            return self
        rows, keys = self.models[model], self.keys
        columns = {role: source.values for role, source in rows.roles}
        alone = self.source.then(lambda plan: plan.select(*keys, **columns))
        return Reading(alone, keys, [rows.stored()])


@dataclass(frozen=True, eq=False)
class Models:
    """The rows of each model, and their names if the result is to show them."""

    query: Query[Any]
    rows: Sequence[Rows]
    names: pl.Series | None = None
    threshold: Threshold | None = None

    @classmethod
    def of(
        cls,
        query: Query[Any],
        task: Task,
        role: str,
        models: Mapping[str, Columns],
        *,
        threshold: ThresholdLike | None = None,
        **shared: Column | None,
    ) -> "Models":
        """Resolve `models`, by the names of their arguments, in the role "y_pred" or "y_score".

        An argument that is a list gives a key `model`. `shared` has `y_true`, `weight` and so on.
        """
        columns: list[tuple[str, Column]] = []
        names = None
        for argument, given in models.items():
            if isinstance(given, str | pl.Expr):
                columns.append((argument, given))
                continue
            exprs = to_exprs(given, argument)
            found = [name_of(e) or query.inputs(**{argument: e})[argument].name for e in exprs]
            if not found or len(set(found)) < len(found):
                raise ValueError(
                    f"{argument} must list at least one model, each with its own name, but has "
                    f"{found}; name expressions with .alias(...)"
                )
            names = pl.Series("model", sorted(found))
            by_name = dict(zip(found, exprs, strict=True))
            columns += [(argument, by_name[name]) for name in names]
        inputs, flags = query.inputs(**shared), None
        own = [query.inputs(**{argument: column})[argument] for argument, column in columns]
        if threshold is not None:
            flags = Threshold.of(query, threshold, [source.name for source in own])
            inputs |= flags.inputs
        return cls(query, [Rows.of(task, {**inputs, role: source}) for source in own], names, flags)

    @classmethod
    def of_scores(
        cls,
        query: Query[Any],
        task: Task,
        y_score: Columns | Mapping[Label, Column],
        **shared: Column | None,
    ) -> "Models":
        """As `of`; but a mapping from classes to their scores gives a key `label`."""
        if not isinstance(y_score, Mapping):
            return cls.of(query, task, "y_score", {"y_score": y_score}, threshold=None, **shared)
        if task.positive is not None:
            raise ValueError("y_score already gives each class its scores; drop positive")
        classes, inputs = to_labels(y_score, "y_score") or (), query.inputs(**shared)
        inputs["y_true"] = inputs["y_true"].plain(pl.Series(classes, strict=False).dtype)
        labelling = Labelling.of(task, inputs["y_true"])
        labelling.validate("y_score", classes)
        names = labelling.series(classes).sort().alias("label")
        rows = [
            Rows.of(
                replace(task, positive=label, scored=classes),
                inputs | query.inputs(y_score=y_score[label]),
            )
            for label in names
        ]
        return cls(query, rows, names)

    def read_together(self) -> Reading:
        """All models in one scan."""
        return self._read(self.query.source, self.rows)

    def read_apart(self) -> list[Reading]:
        """Each model in a scan of its own, which streams however many there are.

        A lazy source may give each scan other rows, so each then has a role `witness`.
        """
        source, first = self.query.source, self.rows[0].inputs.values()
        if len(self.rows) == 1:
            return [self.read_together()]
        # An argument such as a shuffle holds its rows anyway, and must be drawn only once.
        if source.height is not None or not all(
            source.is_rowwise(i.values, i.argument) for i in first
        ):
            return self.read_together().held().each()
        proof = _witness(self.rows[0])
        readings = []
        for branch, rows in enumerate(self.rows):
            if source.is_lazy:
                source = replace(
                    source, plan=own_scan(self.query.source.plan, rows.truth.values, branch)
                )
            readings.append(self._read(source, [rows.with_roles(witness=proof)]))
        return readings

    def _read(self, source: Source, models: Sequence[Rows]) -> Reading:
        columns = {role: i.values for role, i in models[0].roles}
        stored = []
        for index, rows in enumerate(models):
            own = {role: role + suffix(index) for role in _OWN_ROLES if role in rows.inputs}
            columns |= {column: rows.inputs[role].values for role, column in own.items()}
            stored.append(rows.stored(own))
        source = source.then(self.query.select(**columns))
        if (threshold := self.threshold) is not None:
            for index, rows in enumerate(stored):
                source = source.then(partial(threshold.flag, rows=rows, suffix=suffix(index)))
            stored = [threshold.flagged_rows(rows, suffix(i)) for i, rows in enumerate(stored)]
        return Reading(source, self.query.keys, stored)

"""The `metrics=` argument: names of formulas, and users' own expressions over them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain
from typing import TypeAlias

import polars as pl

from polars_imb import formulas
from polars_imb.formulas import METRICS, Kind, Metric, Options, Table
from polars_imb.inputs import Input, is_rowwise, name_of, with_inputs

Metrics: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr]

#: What a user's expression may read: every metric, and the two sizes that outputs show.
READABLE: dict[str, Metric] = {
    **METRICS,
    "support": METRICS["positives"],
    "count": Metric("table", lambda table: table.sum(formulas.positives)),
}


@lru_cache(maxsize=1024)
def row_formula(name: str, options: Options) -> pl.Expr:
    """A metric of each row of a frame that has the columns tp, fp, fn and tn."""
    return READABLE[name](Table(pl.col, options, binary=True)).alias(name)


def is_aliased(expr: pl.Expr) -> bool:
    """Whether the user chose the name, which otherwise is that of the first column read."""
    if expr.meta.is_column():
        return True
    inputs = expr.meta.pop()
    return len(inputs) == 1 and expr.meta.eq(inputs[0].alias(name_of(expr)))


def _finite_or_null(inputs: dict[str, Input]) -> pl.Expr:
    value = inputs["metric"]
    if value.dtype.is_float():
        return pl.when(value.values.is_finite()).then(value.values)
    return value.values


@dataclass(frozen=True, eq=False)
class Selection:
    """The metric columns that a call asks for."""

    options: Options
    #: The kinds of metric that the function can give.
    allowed: Collection[Kind]
    #: Other columns that users' expressions may read, such as keys, and where each is found.
    given: Mapping[str, str]
    #: Each output name, with the user's expression or None for the metric of that name.
    entries: Mapping[str, pl.Expr | None] = field(default_factory=dict)

    def with_metrics(self, metrics: Metrics, *, fixed: Collection[str]) -> "Selection":
        """Add a `metrics=` argument. `fixed` are the columns that the output always has."""
        selection = self
        for entry in [metrics] if isinstance(metrics, str | pl.Expr) else metrics:
            if isinstance(entry, str) and entry in fixed and entry in READABLE:
                continue
            if isinstance(entry, pl.Expr) and not is_aliased(entry):
                raise ValueError("an expression in metrics has no name; add .alias(...)")
            name = name_of(entry) if isinstance(entry, pl.Expr) else entry
            extended = selection.with_entry(name, entry, "metrics")
            if name in selection.entries or name in fixed:
                raise ValueError(f"metrics repeats the output column {name!r}; drop or rename it")
            selection = extended
        return selection

    def with_entry(self, name: str, entry: str | pl.Expr, argument: str) -> "Selection":
        if isinstance(entry, str):
            self._require_metric(entry, argument)
            return replace(self, entries={**self.entries, name: None})
        if not isinstance(entry, pl.Expr):
            raise TypeError(f"{argument} takes metric names and expressions, not {entry!r}")
        if entry.meta.has_multiple_outputs() and not entry.meta.root_names():
            raise ValueError(f"an expression in {argument} must name each column that it reads")
        for root in entry.meta.root_names():
            if root not in self.given:
                self._require_metric(root, argument)
            elif root in READABLE and self.given[root] != root:
                raise ValueError(
                    f"{argument} reads {root!r}, which is both a metric and a group_by key; "
                    "rename the key with .alias(...)"
                )
        return replace(self, entries={**self.entries, name: entry})

    def _require_metric(self, name: str, argument: str) -> None:
        if name in READABLE:
            kind = READABLE[name].kind
            if kind in self.allowed or (name == "count" and "count" in self.allowed):
                return
            home = "ranking" if kind == "score" else "summary"
            raise ValueError(f"{argument} has {name!r}, which has no meaning here; use {home}")
        known = [known for known, metric in METRICS.items() if metric.kind in self.allowed]
        close = get_close_matches(name.lower(), known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
        raise ValueError(f"{argument} has {name!r}, which is not a count or metric; {hint}")

    def only(self, names: Iterable[str]) -> "Selection":
        return replace(self, entries={name: self.entries[name] for name in names})

    @property
    def custom(self) -> dict[str, pl.Expr]:
        return {name: expr for name, expr in self.entries.items() if expr is not None}

    @property
    def _roots(self) -> list[str]:
        roots = (expr.meta.root_names() for expr in self.custom.values())
        return list(dict.fromkeys(chain.from_iterable(roots)))

    @property
    def reads(self) -> list[str]:
        """The formulas behind the entries."""
        named = [name for name, expr in self.entries.items() if expr is None]
        return list(dict.fromkeys([*named, *(n for n in self._roots if n not in self.given)]))

    @property
    def kinds(self) -> set[Kind]:
        return {READABLE[name].kind for name in self.reads}

    @property
    def given_read(self) -> list[str]:
        """The columns of `given` that the entries read."""
        return [self.given[root] for root in self._roots if root in self.given]

    def with_given(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """Add the keys that users' expressions read, under the names that they know."""
        read = [pl.col(self.given[root]).alias(root) for root in self._roots if root in self.given]
        return table.with_columns(read) if read else table

    def evaluate(self, name: str, segment: Sequence[str]) -> pl.Expr:
        """An entry, in a table that has a column for each of `reads`."""
        expr = self.entries[name]
        if expr is None:
            return pl.col(name)
        if segment and not is_rowwise(expr):
            expr = expr.over(segment)
        return with_inputs({"metric": expr}, _finite_or_null).alias(name)

    def derive(
        self, table: pl.LazyFrame, segment: Sequence[str], *keep: str | pl.Expr
    ) -> pl.LazyFrame:
        """The segment's keys, `keep` and the entries, from a column for each of `reads`."""
        entries = (self.evaluate(name, segment) for name in self.entries)
        return self.with_given(table).select(*segment, *keep, *entries)

    def per_row(
        self, counts: pl.LazyFrame, segment: Sequence[str], *keep: str | pl.Expr
    ) -> pl.LazyFrame:
        """The segment's keys, `keep` and the entries, for each row of binary counts."""
        values = [row_formula(name, self.options) for name in self.reads]
        if self.custom:
            return self.derive(counts.with_columns(values), segment, *keep)
        return counts.select(*segment, *keep, *values)

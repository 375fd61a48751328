"""The `metrics=` argument: names of formulas, and users' own expressions over them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from polars_imb._call.columns import Input, name_of, with_inputs
from polars_imb._call.metric_names import SIZES, find, suggestion
from polars_imb._call.segments import Keys, key_column
from polars_imb._call.task import Average
from polars_imb._call.weights import check_weight_kind
from polars_imb._formulas.metric import METRICS, SCORE_KINDS, Kind, Metric, terms_of
from polars_imb._formulas.parameters import Conventions
from polars_imb._formulas.sums import Term
from polars_imb._polars import col, is_rowwise

type Metrics = str | pl.Expr | Sequence[str | pl.Expr]

#: What `amount=` adds to the default metrics.
AMOUNT_METRICS = ("tp_amount", "fp_amount", "fn_amount", "tn_amount", "amount_recall")
_HOMES: dict[Kind, str] = {
    "curve": "ranking",
    "probability": "ranking",
    "multiclass": "ranking, with a mapping from each class to its score column",
}


def is_aliased(expr: pl.Expr) -> bool:
    """Whether the user chose the name, which otherwise is that of the first column read."""
    if expr.meta.is_column():
        return True
    inputs = expr.meta.pop()
    return len(inputs) == 1 and expr.meta.eq(inputs[0].alias(name_of(expr)))


def _has_selector(expr: pl.Expr) -> bool:
    inputs = expr.meta.pop()
    is_selector = expr.meta.is_column_selection() and not expr.meta.is_column()
    return any(map(_has_selector, inputs)) if inputs else is_selector


def _finite_or_null(inputs: dict[str, Input]) -> pl.Expr:
    value = inputs["metric"]
    if value.dtype.is_float():
        return pl.when(value.values.is_finite()).then(value.values)
    return value.values


@dataclass(frozen=True, eq=False)
class Selection:
    """The metric columns that a call asks for. Each is an entry."""

    conventions: Conventions
    #: The keys, which users' expressions may read too.
    key_schema: Mapping[str, pl.DataType]
    #: Which of `weight`, `amount` and `threshold` the call was given.
    has: Collection[str]
    #: The kinds of metric that the function can give.
    allowed: Collection[Kind] = ()
    #: Other columns that expressions may read, such as `threshold`, which the table has already.
    given: Mapping[str, pl.DataType] = field(default_factory=dict)
    #: Each output name, with the user's expression or None for the metric of that name.
    entries: Mapping[str, pl.Expr | None] = field(default_factory=dict)
    #: The bounds that a search tries at many thresholds, with the chances that this gives them.
    searched: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, arguments: Mapping[str, Any], key_schema: Mapping[str, pl.DataType]) -> Selection:
        """A selection with no entries yet."""
        has = {
            name for name in ("weight", "amount", "threshold") if arguments.get(name) is not None
        }
        check_weight_kind("weight" in has, arguments.get("weight_kind"), is_needed=False)
        return cls(Conventions.of(arguments), key_schema, has)

    def allowing(self, kinds: Collection[Kind], **given: pl.DataType) -> Selection:
        return replace(self, allowed=kinds, given={**self.given, **given})

    def with_metrics(
        self, metrics: Metrics | None, default: Sequence[str] = (), *, fixed: Collection[str] = ()
    ) -> Selection:
        """Add a `metrics=` argument. `fixed` are the columns that the output always has."""
        if metrics is None:
            metrics = [*default, *(AMOUNT_METRICS if "amount" in self.has else ())]
        entries = dict(self.entries)
        for entry in [metrics] if isinstance(metrics, str | pl.Expr) else metrics:
            entry = self.by_name(entry)
            if isinstance(entry, str) and entry in fixed and (entry in METRICS or entry in SIZES):
                continue
            if isinstance(entry, str) and entry in self.given:
                entry = col(entry)
            if isinstance(entry, pl.Expr) and not is_aliased(entry):
                raise ValueError("an expression in metrics has no name; add .alias(...)")
            name = name_of(entry) if isinstance(entry, pl.Expr) else entry
            checked = self._checked(entry, "metrics")
            if name in entries or name in fixed:
                raise ValueError(f"metrics repeats the output column {name!r}; drop or rename it")
            entries[name] = checked
        return replace(self, entries=entries)

    def with_entry(self, name: str, entry: str | pl.Expr, argument: str) -> Selection:
        return replace(self, entries={**self.entries, name: self._checked(entry, argument)})

    def by_name(self, entry: str | pl.Expr) -> str | pl.Expr:
        """An expression that only reads a metric, as `imb.metric` gives, is that metric's name."""
        if isinstance(entry, pl.Expr) and entry.meta.is_column():
            return entry if self._is_given(name_of(entry)) else name_of(entry)
        return entry

    def _checked(self, entry: str | pl.Expr, argument: str) -> pl.Expr | None:
        if isinstance(entry, str):
            self._require_metric(entry, argument)
            return None
        if not isinstance(entry, pl.Expr):
            raise TypeError(f"{argument} takes metric names and expressions, not {entry!r}")
        if _has_selector(entry):
            raise ValueError(f"an expression in {argument} must name each column that it reads")
        for root in entry.meta.root_names():
            if not self._is_given(root):
                self._require_metric(root, argument)
            elif root in self.key_schema and (root in METRICS or root in SIZES):
                raise ValueError(
                    f"{argument} reads {root!r}, which is both a metric and a group_by key; "
                    "rename the key with .alias(...)"
                )
        return entry

    def _is_given(self, name: str) -> bool:
        return name in self.given or name in self.key_schema

    def _require_metric(self, name: str, argument: str) -> None:
        found, asked = find(name, self.conventions), f"{argument} has {name!r}, which"
        if found is None:
            known = {key: m for key, m in METRICS.items() if m.kind in self.allowed}
            names = {other: m for m in METRICS.values() for other in m.also_called}
            hint = suggestion(name, METRICS if name.lower() in names else known)
            raise ValueError(f"{asked} is not a count or metric; {hint}")
        is_size = name == "count" or (found.is_truth_only and "curve" in self.allowed)
        if found.kind not in self.allowed and not is_size:
            raise ValueError(
                f"{asked} has no meaning here; use {_HOMES.get(found.kind, 'summary')}"
            )
        if "threshold" in found.reads and "threshold" not in {*self.given, *self.has}:
            raise ValueError(f"{asked} needs a threshold; pass one with scores, or use sweep")
        if "amount" in found.reads and "amount" not in self.has:
            raise ValueError(f"{asked} needs amount=, a number for each row")
        if found.bound_of:
            self.require_weight_kind()

    def require_weight_kind(self) -> None:
        check_weight_kind("weight" in self.has, self.conventions.weight_kind, is_needed=True)

    def only(self, names: Iterable[str]) -> Selection:
        return replace(self, entries={name: self.entries[name] for name in names})

    @cached_property
    def custom(self) -> dict[str, pl.Expr]:
        return {name: expr for name, expr in self.entries.items() if expr is not None}

    def named(self, name: str) -> Metric | None:
        """The metric that an entry is, under an alias or not; None for any other expression."""
        expr = self.entries[name]
        if expr is not None and (expr := expr.meta.undo_aliases()).meta.is_column():
            return self.metrics.get(name_of(expr))
        return self.metrics[name] if expr is None else None

    @cached_property
    def _roots(self) -> list[str]:
        return list({root: None for e in self.custom.values() for root in e.meta.root_names()})

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The formulas behind the entries, by the name of their column."""
        names = [name for name, expr in self.entries.items() if expr is None]
        names += [root for root in self._roots if not self._is_given(root)]
        conventions = {n: self.conventions._replace(tries=t) for n, t in self.searched.items()}
        return {n: m for n in names if (m := find(n, conventions.get(n, self.conventions)))}

    @property
    def terms(self) -> tuple[Term, ...]:
        return terms_of(self.metrics.values())

    @property
    def kinds(self) -> set[Kind]:
        return {metric.kind for metric in self.metrics.values()}

    @property
    def reads_threshold(self) -> bool:
        """Whether a metric reads the threshold itself, and so takes it for a probability."""
        return any("threshold" in metric.reads for metric in self.metrics.values())

    @property
    def task_kinds(self) -> set[Kind]:
        """The kinds of metric for which the rows must be fit."""
        parts = (metric.of_each_class for metric in self.metrics.values())
        kinds = self.kinds | {part.kind for part in parts if part}
        return kinds | {"probability"} if self.reads_threshold else kinds

    @property
    def keys_read(self) -> list[str]:
        """The columns of the keys that users' expressions read."""
        return [key_column(root) for root in self._roots if root in self.key_schema]

    def reads_scores(self, has_threshold: bool) -> bool:
        """Whether the models' columns are scores, as against predicted labels."""
        of_scores = [n for n, metric in self.metrics.items() if metric.kind in SCORE_KINDS]
        of_labels = [
            n for n, m in self.metrics.items() if n not in of_scores and not m.is_truth_only
        ]
        if of_scores and of_labels and not has_threshold:
            raise ValueError(
                f"metrics has {of_scores[0]!r}, which needs scores, and {of_labels[0]!r}, which "
                "needs labels; pass scores, with threshold= to flag them"
            )
        return has_threshold or bool(of_scores)

    def refuse_averaged_bounds(self, average: Average | None) -> None:
        for name, metric in self.metrics.items():
            if average and metric.bound_of and metric.per_class:
                raise ValueError(
                    f"{name!r} is a bound for one class; for an average, use intervals"
                )

    def is_rowwise(self, name: str) -> bool:
        """Whether an entry looks at one row of the table of metrics at a time."""
        if (expr := self.entries[name]) is None:
            return True
        schema = {**dict.fromkeys(self.metrics, pl.Float64()), **self.given, **self.key_schema}
        return is_rowwise(expr, schema)

    def require_rowwise(self) -> None:
        """For a result with one row for each segment, on which an aggregation means nothing."""
        for name in self.custom:
            if not self.is_rowwise(name):
                raise ValueError(
                    f"metric {name!r} looks beyond its own row, but each segment has one row; "
                    "derive it from the result, with with_columns"
                )

    def with_keys_read(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """Add the keys that users' expressions read, under the names that users know."""
        read = [pl.col(key_column(n)).alias(n) for n in self._roots if n in self.key_schema]
        return table.with_columns(read) if read else table

    def entry(self, name: str, keys: Keys) -> pl.Expr:
        """An entry, in a table that has a column for each of `metrics`."""
        expr = self.entries[name]
        if expr is None:
            return col(name)
        if keys and not self.is_rowwise(name):
            expr = expr.over(keys)
        return with_inputs({"metric": expr}, _finite_or_null).alias(name)

    def derive(
        self, table: pl.LazyFrame, keys: Keys, *first: str | pl.Expr, last: Sequence[str] = ()
    ) -> pl.LazyFrame:
        """The keys, `first`, the entries and `last`, from a column for each of `metrics`."""
        entries = (self.entry(name, keys) for name in self.entries)
        return self.with_keys_read(table).select_seq(*keys, *first, *entries, *last)

    def per_row(
        self, table: pl.LazyFrame, keys: Keys, *first: str | pl.Expr, last: Sequence[str] = ()
    ) -> pl.LazyFrame:
        """As `derive`, from one class's terms, and a column for each metric that aggregates."""
        values = [metric.column(name) for name, metric in self.metrics.items()]
        if self.custom:
            return self.derive(table.with_columns(values), keys, *first, last=last)
        return table.select_seq(*keys, *first, *values, *last)

"""The `metrics=` argument: names of formulas, and users' own expressions over them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeAlias

import polars as pl

from polars_imb._formulas import one_class
from polars_imb._formulas.metric import METRICS, Metric, call_name, from_call_name, suggestion
from polars_imb._formulas.parameters import Options
from polars_imb._inputs.columns import Column, Input, is_rowwise, name_of, with_inputs
from polars_imb._inputs.query import Keys, Query, key_column
from polars_imb._inputs.task import SCORE_KINDS, Average, Kind
from polars_imb._inputs.weights import check_weight_kind
from polars_imb._polars import col

Metrics: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr]

#: The two sizes that outputs show, which an expression may read as it reads a metric.
_SIZES = {
    "support": METRICS["positives"],
    "count": replace(
        METRICS["positives"],
        name="count",
        kind="table",
        formula=lambda t: t.sum(one_class.positives),
    ),
}
_HOMES: dict[Kind, str] = {
    "curve": "ranking",
    "probability": "ranking",
    "multiclass": "ranking, with a mapping from each class to its score column",
}


def metric(name: str, /, **parameters: Any) -> pl.Expr:
    """Read a metric with parameters of its own, in `metrics`, `where`, `maximize` or `minimize`.

    The column is named like the call. The expression takes `.alias` and arithmetic.

    Parameters
    ----------
    name
        The metric.
    **parameters
        Its parameters, which win over the function's arguments of the same name.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0], "pred": [1, 0, 0, 0]})
    >>> df.imb.summary("y", "pred", metrics=["f1", imb.metric("fbeta", beta=2)])
    shape: (1, 3)
    ┌───────┬─────┬───────────────┐
    │ count ┆ f1  ┆ fbeta(beta=2) │
    │ ---   ┆ --- ┆ ---           │
    │ i64   ┆ f64 ┆ f64           │
    ╞═══════╪═════╪═══════════════╡
    │ 4     ┆ 0.5 ┆ 0.384615      │
    └───────┴─────┴───────────────┘
    """
    if name not in METRICS:
        raise ValueError(f"{name!r} is not a metric; {suggestion(str(name), METRICS)}")
    checked = METRICS[name].given(Options(), **parameters)
    own = {"zero_division": checked.options.zero_division, **dict(checked.own_parameters)}
    return pl.col(call_name(name, {key: own[key] for key in parameters}))


def amount_metrics(amount: Column | None) -> list[str]:
    """What `amount=` adds to the default metrics."""
    if amount is None:
        return []
    return [name for name, m in METRICS.items() if m.per_class and "amount" in sums_read([m])]


@lru_cache(maxsize=1024)  # building a formula takes longer than running it on a small table
def over_columns(metric: Metric, name: str) -> pl.Expr:
    """A metric over a frame's columns. One of labels reads each row's tp, fp, fn and tn."""
    return metric.value(pl.col, binary=True).alias(name)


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
    """The metric columns that a call asks for."""

    options: Options
    #: The kinds of metric that the function can give.
    allowed: Collection[Kind]
    #: The keys, which users' expressions may read too.
    key_schema: Mapping[str, pl.DataType]
    #: Other columns that they may read, such as `threshold`, which the table has as they are.
    given: Mapping[str, pl.DataType]
    weight: Column | None
    has_amount: bool
    #: Each output name, with the user's expression or None for the metric of that name.
    entries: Mapping[str, pl.Expr | None] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        query: Query[Any],
        options: Options,
        allowed: Collection[Kind],
        *,
        given: Mapping[str, pl.DataType] | None = None,
        weight: Column | None = None,
        amount: Column | None = None,
    ) -> "Selection":
        """A selection with no entries yet."""
        check_weight_kind(weight, options.weight_kind, is_needed=False)
        return cls(options, allowed, query.key_schema, given or {}, weight, amount is not None)

    def with_metrics(self, metrics: Metrics, *, fixed: Collection[str] = ()) -> "Selection":
        """Add a `metrics=` argument. `fixed` are the columns that the output always has."""
        selection = self
        for entry in [metrics] if isinstance(metrics, str | pl.Expr) else metrics:
            entry = self.by_name(entry)
            if isinstance(entry, str) and entry in fixed and entry in METRICS | _SIZES:
                continue
            if isinstance(entry, str) and entry in self.given:
                entry = col(entry)
            if isinstance(entry, pl.Expr) and not is_aliased(entry):
                raise ValueError("an expression in metrics has no name; add .alias(...)")
            name = name_of(entry) if isinstance(entry, pl.Expr) else entry
            extended = selection.with_entry(name, entry, "metrics")
            if name in selection.entries or name in fixed:
                raise ValueError(f"metrics repeats the output column {name!r}; drop or rename it")
            selection = extended
        return selection

    def by_name(self, entry: str | pl.Expr) -> str | pl.Expr:
        """An expression that only reads a metric, as `imb.metric` gives, is that metric's name."""
        if isinstance(entry, pl.Expr) and entry.meta.is_column():
            return entry if self._is_given(name_of(entry)) else name_of(entry)
        return entry

    def with_entry(self, name: str, entry: str | pl.Expr, argument: str) -> "Selection":
        if isinstance(entry, str):
            self._require_metric(entry, argument)
            return replace(self, entries={**self.entries, name: None})
        if not isinstance(entry, pl.Expr):
            raise TypeError(f"{argument} takes metric names and expressions, not {entry!r}")
        if _has_selector(entry):
            raise ValueError(f"an expression in {argument} must name each column that it reads")
        for root in entry.meta.root_names():
            if not self._is_given(root):
                self._require_metric(root, argument)
            elif root in self.key_schema and root in METRICS | _SIZES:
                raise ValueError(
                    f"{argument} reads {root!r}, which is both a metric and a group_by key; "
                    "rename the key with .alias(...)"
                )
        return replace(self, entries={**self.entries, name: entry})

    def _is_given(self, name: str) -> bool:
        return name in self.given or name in self.key_schema

    def _require_metric(self, name: str, argument: str) -> None:
        found = _find(name, self.options)
        if found is None:
            known = {key: m for key, m in METRICS.items() if m.kind in self.allowed}
            names = {other: m for m in METRICS.values() for other in m.also_called}
            hint = suggestion(name, METRICS if name.lower() in names else known)
            raise ValueError(f"{argument} has {name!r}, which is not a count or metric; {hint}")
        is_size = name == "count" or (found.is_truth_only and "curve" in self.allowed)
        if found.kind not in self.allowed and not is_size:
            home = _HOMES.get(found.kind, "summary")
            raise ValueError(f"{argument} has {name!r}, which has no meaning here; use {home}")
        if "threshold" in found.reads and "threshold" not in self.given:
            raise ValueError(f"{argument} has {name!r}, which has no meaning here; use sweep")
        if "amount" in sums_read([found]) and not self.has_amount:
            raise ValueError(f"{argument} has {name!r}, which needs amount=, a number for each row")
        if found.is_bound:
            check_weight_kind(self.weight, self.options.weight_kind, is_needed=True)

    def only(self, names: Iterable[str]) -> "Selection":
        return replace(self, entries={name: self.entries[name] for name in names})

    @property
    def custom(self) -> dict[str, pl.Expr]:
        return {name: expr for name, expr in self.entries.items() if expr is not None}

    def named(self, name: str) -> Metric | None:
        """The metric that an entry is, under an alias or not; None for any other expression."""
        expr = self.entries[name]
        if expr is not None and (expr := expr.meta.undo_aliases()).meta.is_column():
            return self.metrics.get(name_of(expr))
        return self.metrics[name] if expr is None else None

    @property
    def _roots(self) -> list[str]:
        return list({root: None for e in self.custom.values() for root in e.meta.root_names()})

    @property
    def metrics(self) -> dict[str, Metric]:
        """The formulas behind the entries, by the name of their column."""
        names = [name for name, expr in self.entries.items() if expr is None]
        names += [root for root in self._roots if not self._is_given(root)]
        return {name: found for name in names if (found := _find(name, self.options))}

    @property
    def kinds(self) -> set[Kind]:
        return {metric.kind for metric in self.metrics.values()}

    @property
    def keys_read(self) -> list[str]:
        return [root for root in self._roots if root in self.key_schema]

    def reads_scores(self, *, has_threshold: bool) -> bool:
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
            if average and metric.is_bound and metric.per_class:
                raise ValueError(
                    f"{name!r} is a bound for one class; for an average, use intervals"
                )

    def is_rowwise(self, name: str) -> bool:
        """Whether an entry looks at one row of the table of metrics at a time."""
        expr = self.entries[name]
        schema = {**dict.fromkeys(self.metrics, pl.Float64()), **self.given, **self.key_schema}
        return expr is None or is_rowwise(expr, schema)

    def require_rowwise(self) -> None:
        """For a result with one row for each segment, on which an aggregation means nothing."""
        for name in self.custom:
            if not self.is_rowwise(name):
                raise ValueError(
                    f"metric {name!r} looks beyond its own row, but each segment has one row; "
                    "derive it from the result, with with_columns"
                )

    def with_keys_read(self, table: pl.LazyFrame, keys: Keys) -> pl.LazyFrame:
        """Add the keys that users' expressions read. For all segments together, they are null."""
        read = {
            name: pl.col(key_column(name)) if key_column(name) in keys else pl.lit(None, dtype)
            for name, dtype in self.key_schema.items()
            if name in self._roots
        }
        return table.with_columns(e.alias(name) for name, e in read.items()) if read else table

    def evaluate(self, name: str, keys: Keys) -> pl.Expr:
        """An entry, in a table that has a column for each of `metrics`."""
        expr = self.entries[name]
        if expr is None:
            return col(name)
        if keys and not self.is_rowwise(name):
            expr = expr.over(keys)
        return with_inputs({"metric": expr}, _finite_or_null).alias(name)

    def derive(self, table: pl.LazyFrame, keys: Keys, *keep: str | pl.Expr) -> pl.LazyFrame:
        """The keys, `keep` and the entries, from a column for each of `metrics`."""
        entries = (self.evaluate(name, keys) for name in self.entries)
        return self.with_keys_read(table, keys).select(*keys, *keep, *entries)

    def per_row(self, counts: pl.LazyFrame, keys: Keys, *keep: str | pl.Expr) -> pl.LazyFrame:
        """The keys, `keep` and the entries, for each row of binary counts."""
        values = [over_columns(metric, name) for name, metric in self.metrics.items()]
        if self.custom:
            return self.derive(counts.with_columns(values), keys, *keep)
        return counts.select(*keys, *keep, *values)


@lru_cache(maxsize=1024)
def _find(column: str, options: Options) -> Metric | None:
    name, parameters = from_call_name(column)
    found = METRICS.get(name) or _SIZES.get(name)
    return found and found.given(options, **parameters)


def sums_read(metrics: Iterable[Metric]) -> list[str]:
    """The sums over rows, beyond their count, that some metrics need: `amount` for `tp_amount`."""
    names: set[str] = set()
    for metric in metrics:
        if metric.kind == "probability":
            names |= metric.reads - {"count", "positives", "negatives"}
        else:
            names |= {name[3:] for name in metric.reads if name[:3] in ("tp_", "fp_", "fn_", "tn_")}
    return sorted(names)

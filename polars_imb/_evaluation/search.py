"""The search for each segment's best threshold."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import name_of
from polars_imb._call.driver import name_of_model
from polars_imb._call.segments import in_order, per_segment, within
from polars_imb._call.selection import Selection, is_aliased
from polars_imb._counts.counts import Counts
from polars_imb._evaluation.movement import movement
from polars_imb._formulas.metric import Metric, Movement
from polars_imb._formulas.sums import QUADRANTS, Term
from polars_imb._polars import col

#: The columns that every table of thresholds has.
FIXED = ("threshold", *QUADRANTS)
#: A bound that is not monotone gets a new chance to pass by luck at every threshold. But
#: neighbouring thresholds flag much the same rows, so all of them are worth about this many.
_TRIES = 10
#: Objectives this close, relative to their size, differ only by rounding.
_ROUNDING = 1e-12
#: The colon keeps this column, and others of the search, apart from users' names.
_BEST = "is_best:"


@dataclass(frozen=True, eq=False)
class Search:
    call: Call
    #: The metrics of the result, the objective among them.
    shown: Selection
    #: The entries "objective" and, if there is a condition, "where".
    criteria: Selection
    #: "maximize" or "minimize".
    argument: str

    @classmethod
    def of(cls, call: Call, arguments: Mapping[str, Any]) -> Search:
        """From the arguments of `best_threshold`."""
        maximize, minimize, where = (arguments[n] for n in ("maximize", "minimize", "where"))
        if maximize is not None and minimize is not None:
            raise ValueError("maximize and minimize cannot both be given; put one of them in where")
        selection = call.selection
        if call.names is not None:
            selection = selection.allowing(selection.allowed, model=pl.String())
        argument, given = ("maximize", maximize) if minimize is None else ("minimize", minimize)
        objective = selection.by_name("f1" if given is None else given)
        shown = _with_objective(selection, objective, argument)
        if isinstance(objective, str):  # perhaps the alias of an expression in `metrics`
            objective = shown.custom.get(objective, col(objective))
        conventions = selection.conventions._replace(keeps_infinity=True)
        criteria = replace(selection, conventions=conventions, entries={})
        criteria = criteria.with_entry("objective", objective, argument)
        metric = criteria.named("objective")
        if where is not None:
            if not isinstance(where, pl.Expr):
                raise TypeError(
                    f"where must be an expression, like pl.col('recall') >= 0.9: {where!r}"
                )
            criteria = criteria.with_entry("where", where, "where")
            shown, criteria = _allowing_for_luck(shown, criteria, arguments["thresholds"])
        elif metric and metric.better == ("lower" if argument == "maximize" else "higher"):
            other = "minimize" if argument == "maximize" else "maximize"
            raise ValueError(
                f"{argument} has {metric.name!r}, for which {metric.better} is better; "
                f"pass it as {other}, or add a condition in where"
            )
        for name, each in criteria.metrics.items():
            if "threshold" in each.reads:
                raise ValueError(
                    f"{name!r} cannot choose a threshold: there the threshold states what a false "
                    "alarm costs you, and a low one always looks best; set it yourself, and use "
                    "sweep to judge it"
                )
        return cls(call, shown, criteria, argument)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.everything.terms

    @property
    def everything(self) -> Selection:
        """All that the search reads, to tell what must be counted."""
        criteria = {f"{name}:": expr for name, expr in self.criteria.entries.items()}
        return replace(self.shown, entries={**self.shown.entries, **criteria})

    @property
    def _sign(self) -> int:
        return 1 if self.argument == "maximize" else -1

    @property
    def is_at_a_positive(self) -> bool:
        """Whether a threshold that adds only negatives can never win over the one above it.

        A formula may jump when the last of them is flagged, so the lowest score is always tried.
        """
        everything, metrics = self.everything, self.criteria.metrics

        def of_column(name: str) -> Movement:
            return metrics[name].movement if name in metrics else None if name == "threshold" else 0

        wanted = {"objective": -self._sign, "where": -1}
        return all(map(everything.is_rowwise, everything.entries)) and all(
            movement(expr, of_column) in (0, wanted[name])
            for name, expr in self.criteria.custom.items()
        )

    def points(self, counts: Counts) -> pl.LazyFrame:
        """The curve, with the `model` if an expression reads that."""
        names, read = self.call.names, self.everything.custom.values()
        if names is None or not any("model" in expr.meta.root_names() for expr in read):
            return counts.curve
        return counts.curve.with_columns_seq(model=name_of_model(names))

    def best_rows(self, counts: Counts) -> pl.LazyFrame:
        """Each segment's best row, or a row of nulls."""
        keys, table = self.call.keys, self._with_best(self.points(counts))
        is_best = pl.col(_BEST)
        # Models of other dtypes round a given threshold differently, so each has its own first.
        first = within(pl.col("threshold").first(), keys[-1:] if len(self.call.alike) > 1 else [])
        is_first = pl.col("threshold") == first  # keeps every segment
        if all(map(self.shown.is_rowwise, self.shown.entries)):
            table = table.filter(is_best | is_first)
        rows = self.shown.per_row(table, keys, *FIXED, _BEST)
        best = (col(name).filter(is_best).first() for name in (*FIXED, *self.shown.entries))
        return in_order(per_segment(rows, keys, *best), keys)

    def _with_best(self, counts: pl.LazyFrame) -> pl.LazyFrame:
        """Add whether a row is allowed, and as good as any other that is."""
        criteria, keys = self.criteria, self.call.keys
        table = counts.with_columns_seq(m.expr.alias(name) for name, m in criteria.metrics.items())
        table = criteria.with_keys_read(table).with_columns_seq(
            (expr if criteria.is_rowwise(name) else within(expr, keys)).alias(f"{name}:")
            for name, expr in criteria.custom.items()
        )
        schema, objective = table.collect_schema(), pl.col("objective:")
        if not schema["objective:"].is_numeric():
            raise TypeError(f"{self.argument} must be a number, not {schema['objective:']}")
        is_allowed = (pl.col("tp") + pl.col("fn") > 0) & (pl.col("fp") + pl.col("tn") > 0)
        if "where" in criteria.entries:
            if schema["where:"] != pl.Boolean:
                raise TypeError(f"where must be Boolean, not {schema['where:']}")
            is_allowed &= pl.col("where:")
        value = pl.col("value:")
        best = value.max() if self._sign > 0 else value.min()
        if schema["objective:"].is_float() and criteria.metrics:
            is_allowed &= objective.is_not_nan()
            # A value near 0 carries the rounding of its terms, which for a ratio are about 1.
            metric = criteria.named("objective")
            terms = (
                pl.lit(1.0)
                if metric and metric.kind != "count"
                else objective.abs().max().clip(0, 1)
            )
            margin = _ROUNDING * pl.max_horizontal(best.abs(), terms)
            best = pl.when(best.is_finite()).then(best - self._sign * margin).otherwise(best)
        bar = within(best, keys)
        table = table.with_columns_seq(pl.when(is_allowed).then(objective).alias("value:"))
        table = table.with_columns_seq(
            (value >= bar if self._sign > 0 else value <= bar).alias(_BEST)
        )
        return table.select_seq(*counts.collect_schema().names(), _BEST)


def _allowing_for_luck(
    shown: Selection, criteria: Selection, thresholds: Sized | None
) -> tuple[Selection, Selection]:
    """Make stricter the bounds in `where` that are not monotone, and show them in the result."""
    read = criteria.only(["where"]).metrics.items()
    tries = _TRIES if thresholds is None else min(_TRIES, len(thresholds))
    searched = {name: tries for name, metric in read if not _is_monotone(metric)}
    for name in searched:
        shown = shown if name in shown.entries else shown.with_entry(name, name, "where")
    return replace(shown, searched=searched), replace(criteria, searched=searched)


def _is_monotone(metric: Metric) -> bool:
    """A bound is if its trials are the same rows at every threshold, and all cross the same way."""
    if metric.bound_of is None:
        return True
    rows = {*metric.bound_of.hits, *metric.bound_of.misses}
    is_fixed = ("tp" in rows) == ("fn" in rows) and ("fp" in rows) == ("tn" in rows)
    return metric.is_truth_only or (metric.per_class and is_fixed)


def _with_objective(selection: Selection, objective: str | pl.Expr, argument: str) -> Selection:
    """Add the objective to the output, unless it is there already."""
    if isinstance(objective, pl.Expr):
        name = name_of(objective) if is_aliased(objective) else "objective"
        present = selection.custom.get(name)
        is_fixed = objective.meta.is_column() and name in FIXED
        if is_fixed or (present is not None and present.meta.eq(objective)):
            return selection
    elif (name := objective) in (*FIXED, *selection.entries):
        return selection
    extended = selection.with_entry(name, objective, argument)
    if name in (*FIXED, *selection.entries):
        raise ValueError(f"{argument} repeats the output column {name!r}; give it another alias")
    return extended

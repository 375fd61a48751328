"""The search for each segment's best threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_imb._formulas.metric import Movement
from polars_imb._formulas.movement import movement
from polars_imb._formulas.selection import Selection, is_aliased, over_columns
from polars_imb._inputs.columns import name_of
from polars_imb._inputs.models import Models
from polars_imb._inputs.query import Keys, in_order, per_segment, within
from polars_imb._measures.thresholds import FIXED, CountsAt
from polars_imb._polars import col

#: Objectives this close, relative to their size, differ only by rounding.
_ROUNDING = 1e-12
#: The colon keeps this column, and others of the search, apart from users' names.
_BEST = "is_best:"


@dataclass(frozen=True, eq=False)
class Search:
    models: Models
    #: The metrics of the result, the objective among them.
    shown: Selection
    #: The entries "objective" and, if there is a condition, "where".
    criteria: Selection
    #: "maximize" or "minimize".
    argument: str

    @classmethod
    def of(
        cls,
        models: Models,
        selection: Selection,
        maximize: str | pl.Expr | None,
        minimize: str | pl.Expr | None,
        where: pl.Expr | None,
    ) -> "Search":
        if maximize is not None and minimize is not None:
            raise ValueError("maximize and minimize cannot both be given; put one of them in where")
        if models.names is not None:
            selection = replace(selection, given={**selection.given, "model": pl.String()})
        argument, given = ("maximize", maximize) if minimize is None else ("minimize", minimize)
        objective = selection.by_name("f1" if given is None else given)
        shown = _with_objective(selection, objective, argument)
        if isinstance(objective, str):  # perhaps the alias of an expression in `metrics`
            objective = shown.custom.get(objective, col(objective))
        options = replace(selection.options, keeps_infinity=True)
        criteria = replace(selection, options=options, entries={})
        criteria = criteria.with_entry("objective", objective, argument)
        if where is not None:
            if not isinstance(where, pl.Expr):
                raise TypeError(
                    f"where must be an expression, like pl.col('recall') >= 0.9: {where!r}"
                )
            return cls(models, shown, criteria.with_entry("where", where, "where"), argument)
        metric = criteria.named("objective")
        if metric and metric.better == ("lower" if argument == "maximize" else "higher"):
            other = "minimize" if argument == "maximize" else "maximize"
            raise ValueError(
                f"{argument} has {metric.name!r}, for which {metric.better} is better; "
                f"pass it as {other}, or add a condition in where"
            )
        return cls(models, shown, criteria, argument)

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
        """Whether a threshold that adds only negatives can never win over the one above it."""
        everything, metrics = self.everything, self.criteria.metrics

        def of_column(name: str) -> Movement:
            return metrics[name].movement if name in metrics else None if name == "threshold" else 0

        wanted = {"objective": -self._sign, "where": -1}
        return all(map(everything.is_rowwise, everything.entries)) and all(
            movement(expr, of_column) in (0, wanted[name])
            for name, expr in self.criteria.custom.items()
        )

    def each_model(
        self, counts: Sequence[CountsAt], tabulate: Callable[[pl.LazyFrame, Keys], pl.LazyFrame]
    ) -> pl.LazyFrame:
        """Put together a table for each model and grouping, from its counts and its name."""
        query, names = self.models.query, self.models.names

        def of_grouping(model: int, keys: Keys) -> pl.LazyFrame:
            table = counts[model](keys)
            return tabulate(
                table if names is None else table.with_columns(model=pl.lit(names[model])), keys
            )

        return query.stack(
            names, [query.each_grouping(partial(of_grouping, i)) for i in range(len(counts))]
        )

    def best_rows(self, counts: pl.LazyFrame, keys: Keys) -> pl.LazyFrame:
        """Each segment's best row, or a row of nulls."""
        table = self._with_best(counts, keys)
        is_best = pl.col(_BEST)
        is_first = pl.col("threshold") == pl.col("threshold").first()  # keeps every segment
        if all(map(self.shown.is_rowwise, self.shown.entries)):
            table = table.filter(is_best | is_first)
        rows = self.shown.per_row(table, keys, *FIXED, _BEST)
        best = (col(name).filter(is_best).first() for name in (*FIXED, *self.shown.entries))
        return in_order(per_segment(rows, keys, *best), keys)

    def _with_best(self, counts: pl.LazyFrame, keys: Keys) -> pl.LazyFrame:
        """Add whether a row is allowed, and as good as any other that is."""
        criteria = self.criteria
        table = counts.with_columns(over_columns(m, name) for name, m in criteria.metrics.items())
        table = criteria.with_keys_read(table, keys).with_columns(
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
        table = table.with_columns(pl.when(is_allowed).then(objective).alias("value:"))
        table = table.with_columns((value >= bar if self._sign > 0 else value <= bar).alias(_BEST))
        return table.select(*counts.collect_schema().names(), _BEST)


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

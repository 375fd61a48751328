"""One value from a row per class: an average of a per-class metric, or a whole-table one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from polars_imb import formulas
from polars_imb.formulas import Counts, Metric, Options, Table
from polars_imb.inputs import Getter, is_number
from polars_imb.labels.task import Predictions
from polars_imb.query import per_segment
from polars_imb.selection import READABLE, Selection, row_formula
from polars_imb.weights import only


@dataclass(frozen=True, eq=False)
class Averager:
    """Builds aggregations over the class rows that `get` reads."""

    columns: Predictions
    get: Getter
    options: Options

    @property
    def picked(self) -> pl.Expr | None:
        """The classes that enter an average, or None if all do."""
        labelling, label = self.columns.labelling, self.get("label")
        if self.columns.task.average is None:
            return label == pl.lit(1).cast(labelling.dtype)
        if labelling.labels:
            return label.is_in(labelling.series(labelling.labels).implode())
        return label.is_not_null() if self.columns.ignore_nulls else None

    @property
    def counts(self) -> Counts:
        return Counts.read(self.get, self.options, averaged=True)

    def _sum(self, count: pl.Expr) -> pl.Expr:
        count = only(count, self.picked)
        if self.columns.weight and not self.columns.has_float_counts:
            return count.cast(pl.Int128).sum().cast(pl.Int64)  # fails rather than wraps
        return count.sum()

    @property
    def pooled(self) -> Counts:
        pooled = Counts.read(lambda name: self._sum(self.get(name)), self.options)
        if self.columns.task.average is not None:
            return pooled
        # 0/1 labels beside an ordered metric. Class 1 may have no row to hold its tn.
        tn = self.get("tp").filter(self.get("label").cast(pl.Float64) == 0).sum()
        return Counts(pooled.tp, pooled.fp, pooled.fn, tn, self.options)

    def mean(self, values: pl.Expr) -> pl.Expr:
        """The macro or weighted average of per-class values, skipping nulls."""
        values = only(values, self.picked)
        if self.columns.task.average == "macro":
            return values.mean()
        support = only(formulas.positives(self.counts), self.picked).cast(pl.Float64)
        return self.counts.ratio(values.dot(support), support.filter(values.is_not_null()).sum())

    def is_mean(self, metric: Metric) -> bool:
        return metric.kind == "class" and self.columns.task.average in ("macro", "weighted")

    def __call__(self, metric: Metric) -> pl.Expr:
        if self.is_mean(metric):
            return self.mean(metric.formula(self.counts))
        if metric.per_class:
            return metric.formula(self.pooled)
        return metric(Table(self.get, self.options, binary=False))


def with_class_values(classes: pl.LazyFrame, selection: Selection) -> pl.LazyFrame:
    """Add a column for each per-class metric that is read, as `averaged` expects."""
    names = (name for name in selection.reads if READABLE[name].per_class or name == "count")
    return classes.with_columns(row_formula(name, selection.options) for name in names)


@lru_cache(maxsize=1024)
def _for_average(name: str, options: Options) -> pl.Expr:
    """A class's value as it enters an average: for most metrics, its column as it is."""
    metric = READABLE[name]
    if metric.kind != "class":
        return pl.col(name)
    value = metric.formula(Counts.read(pl.col, options, averaged=True)).alias(name)
    return pl.col(name) if value.meta.eq(row_formula(name, options)) else value


@lru_cache(maxsize=1024)
def _aggregation(columns: Predictions, name: str, options: Options) -> pl.Expr:
    averager = Averager(columns, pl.col, options)
    if averager.is_mean(READABLE[name]):
        return averager.mean(_for_average(name, options)).alias(name)
    return averager(READABLE[name]).alias(name)


def _is_averaged(name: str, selection: Selection, columns: Predictions) -> bool:
    """Whether a user's expression is evaluated for each class, and then averaged."""
    reads = selection.only([name]).reads
    per_class = {READABLE[read].per_class for read in reads if read != "count"}
    if columns.task.average in ("micro", None) or True not in per_class:
        return False
    if False in per_class:
        raise ValueError(
            f"metric {name!r} mixes per-class and whole-table metrics, so it cannot be averaged "
            "over classes; ask for both, and combine them in the result"
        )
    return True


def averaged(
    classes: pl.LazyFrame, columns: Predictions, selection: Selection, keys: Sequence[str]
) -> pl.LazyFrame:
    """The keys and the selected metrics of each segment, from `with_class_values`."""
    options = selection.options
    if not selection.custom:
        return per_segment(
            classes, keys, *(_aggregation(columns, n, options) for n in selection.reads)
        )
    averager = Averager(columns, pl.col, options)
    by_class = selection.only(n for n in selection.custom if _is_averaged(n, selection, columns))
    direct = selection.only(name for name in selection.entries if name not in by_class.entries)
    staged = {name: f"custom:{name}" for name in by_class.entries}
    readable = (_for_average(name, options) for name in by_class.reads)
    classes = by_class.with_given(classes.with_columns(readable)).with_columns(
        by_class.evaluate(name, keys).alias(column) for name, column in staged.items()
    )
    for name, dtype in zip(
        staged, classes.select(staged.values()).collect_schema().dtypes(), strict=True
    ):
        if not is_number(dtype):
            raise TypeError(
                f"metric {name!r} is {dtype}, so it cannot be averaged over classes; "
                "derive it from the result, or pass total=False to report"
            )
    result = per_segment(
        classes,
        keys,
        *(_aggregation(columns, name, options) for name in direct.reads),
        *(averager.mean(pl.col(column)).alias(column) for column in staged.values()),
    )
    return direct.with_given(result).select(
        *keys,
        *(
            pl.col(staged[name]).alias(name) if name in staged else direct.evaluate(name, keys)
            for name in selection.entries
        ),
    )

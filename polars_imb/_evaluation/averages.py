"""One value from a row per class: an average of a per-class metric, or a whole-table one."""

from dataclasses import dataclass
from functools import lru_cache, reduce

import polars as pl

from polars_imb._call.columns import is_number
from polars_imb._call.faults import only
from polars_imb._call.labelling import Labelling
from polars_imb._call.segments import Keys, per_segment
from polars_imb._call.selection import Selection
from polars_imb._formulas import one_class
from polars_imb._formulas.metric import Metric
from polars_imb._formulas.parameters import Conventions
from polars_imb._formulas.sums import COUNT, SUBSETS, TERMS
from polars_imb._formulas.views import Quadrants
from polars_imb._polars import INT128, Getter, col

#: What a class weighs in an average. As a column, it is computed once for all the metrics.
ADD_SUPPORT = one_class.positives(Quadrants(pl.col)).cast(pl.Float64).alias("float_support:")
_SUPPORT = pl.col("float_support:")


@dataclass(frozen=True)
class Averager:
    """Builds aggregations over the class rows that `get` reads."""

    labelling: Labelling
    has_integer_weights: bool = False
    #: Whether a row with a null label may stand in for a segment in which no row counts.
    has_null_class: bool = False
    get: Getter = pl.col

    @property
    def _picked(self) -> pl.Expr | None:
        """The classes that enter an average, or None if all do."""
        task, labelling, label = self.labelling.task, self.labelling, self.get("label")
        if task.average is None:
            return label == pl.lit(1).cast(labelling.dtype)
        if task.labels:
            return label.is_in(labelling.series(task.labels).implode())
        return label.is_not_null() if self.has_null_class else None

    def pooled(self, column: str) -> pl.Expr:
        """A term, added up over the classes."""
        term = TERMS[column]
        if self.labelling.task.average is None and "tn" in SUBSETS[term.subset]:
            # 0/1 labels beside an ordered metric. Class 1 may have no row to hold its tn.
            is_other = self.get("label").cast(pl.Float64) == 0
            return self.get(term.of_other_class.column).filter(is_other).sum()
        values = only(self.get(column), self._picked)
        if self.has_integer_weights and term.sum == COUNT:
            return values.cast(INT128).sum().cast(pl.Int64)  # fails rather than wraps
        return values.sum()

    def mean(self, values: pl.Expr, support: pl.Expr, conventions: Conventions) -> pl.Expr:
        """The macro or weighted average of per-class values, skipping nulls."""
        picked, counts = self._picked, Quadrants(self.get, conventions)
        values = values if picked is None else pl.when(picked).then(values)
        if self.labelling.task.average == "macro":
            return values.mean()
        return counts.ratio(values.dot(support), support.dot(values.is_not_null()))

    def is_mean(self, metric: Metric) -> bool:
        return metric.kind == "class" and self.labelling.task.average in ("macro", "weighted")

    def __call__(self, metric: Metric) -> pl.Expr:
        if metric.bound_of and metric.per_class and self.labelling.task.average:
            return pl.lit(None, pl.Float64)  # an average of bounds is no bound of the average
        if self.is_mean(metric):
            support = one_class.positives(Quadrants(self.get)).cast(pl.Float64)
            return self.mean(metric.value(self.get, is_averaged=True), support, metric.conventions)
        return metric.value(self.pooled if metric.per_class else self.get)


def with_class_values(classes: pl.LazyFrame, selection: Selection) -> pl.LazyFrame:
    """Add a column for each per-class metric that is read, as `averaged` expects."""
    steps = _class_values(tuple(selection.metrics.items()), selection.conventions)
    return reduce(pl.LazyFrame.with_columns_seq, steps, classes)


@lru_cache(maxsize=256)  # building the expressions takes longer than running them on few classes
def _class_values(
    metrics: tuple[tuple[str, Metric], ...], conventions: Conventions
) -> list[list[pl.Expr]]:
    """The proportions come first, so that a formula such as `iba` need not compute them again."""
    wanted = {name: m for name, m in metrics if m.per_class or name == "count"}
    first = {name: m for name, m in wanted.items() if m.proportion and name == m.name}

    def value(metric: Metric) -> pl.Expr:
        can_read = metric.kind == "class" and metric.conventions == conventions
        return metric.value(pl.col, known=first) if can_read else metric.expr

    others = [value(metric).alias(name) for name, metric in wanted.items() if name not in first]
    return [step for step in ([m.expr.alias(name) for name, m in first.items()], others) if step]


@lru_cache(maxsize=1024)  # building an expression takes longer than running it on few classes
def aggregation(averager: Averager, metric: Metric, name: str) -> pl.Expr:
    """The metric of all classes. A mean needs `ADD_SUPPORT`, and `in_average` as `name`."""
    if averager.is_mean(metric) and not metric.bound_of:
        return averager.mean(col(name), _SUPPORT, metric.conventions).alias(name)
    return averager(metric).alias(name)


def is_averaged(name: str, selection: Selection) -> bool:
    """Whether a user's expression is evaluated for each class, and then averaged."""
    metrics = selection.only([name]).metrics
    of_one_class = {
        m.kind not in ("table", "ordered", "multiclass") for n, m in metrics.items() if n != "count"
    }
    if len(of_one_class) > 1:
        raise ValueError(
            f"metric {name!r} mixes per-class and whole-table metrics, so it cannot be averaged "
            "over classes; ask for both, and combine them in the result"
        )
    return True in of_one_class


def averaged(
    classes: pl.LazyFrame, averager: Averager, selection: Selection, keys: Keys
) -> pl.LazyFrame:
    """The keys and the selected metrics of each segment, from `with_class_values`."""
    metrics = selection.metrics.items()
    own = (m.in_average.alias(name) for name, m in metrics if m.in_average is not None)
    classes = classes.with_columns_seq(ADD_SUPPORT, *own)
    if not selection.custom:
        values = (aggregation(averager, metric, name) for name, metric in metrics)
        return per_segment(classes, keys, *values)
    is_mean = averager.labelling.task.average in ("macro", "weighted")
    by_class = selection.only(n for n in selection.custom if is_mean and is_averaged(n, selection))
    direct = selection.only(name for name in selection.entries if name not in by_class.entries)
    direct.require_rowwise()
    staged = {name: f"custom:{name}" for name in by_class.entries}
    classes = by_class.with_keys_read(classes).with_columns(
        by_class.entry(name, keys).alias(column) for name, column in staged.items()
    )
    dtypes = classes.select(staged.values()).collect_schema().dtypes()
    for name, dtype in zip(staged, dtypes, strict=True):
        if not is_number(dtype):
            raise TypeError(
                f"metric {name!r} is {dtype}, so it cannot be averaged over classes; "
                "derive it from the result, or pass total=False to report"
            )
    result = per_segment(
        classes,
        keys,
        *(aggregation(averager, metric, name) for name, metric in direct.metrics.items()),
        *(
            averager.mean(pl.col(c), _SUPPORT, selection.conventions).alias(c)
            for c in staged.values()
        ),
    )
    return direct.with_keys_read(result).select(
        *keys,
        *(
            pl.col(staged[name]).alias(name) if name in staged else direct.entry(name, keys)
            for name in selection.entries
        ),
    )

"""One row for all classes, from a score column for each: averages and whole-table metrics."""

from dataclasses import replace
from functools import partial, reduce

import polars as pl

from polars_imb._formulas.metric import METRICS, Metric
from polars_imb._formulas.selection import Selection
from polars_imb._formulas.tables import quotient
from polars_imb._inputs.columns import Frame, Input
from polars_imb._inputs.faults import among
from polars_imb._inputs.models import Models, Reading
from polars_imb._inputs.query import Keys, Query, in_order, join_segments, per_segment
from polars_imb._inputs.rows import Rows
from polars_imb._measures.averages import is_averaged
from polars_imb._measures.labels import with_ignored
from polars_imb._measures.scores import Counted, Result, count_scores, when_collected
from polars_imb._polars import col


def judge_classes_together(
    query: Query[Frame], models: Models, selection: Selection, average: str | None
) -> Frame:
    """The selected metrics in one row for each segment. `models` has the rows of each class."""
    selection.require_rowwise()
    by_class = selection.only(name for name in selection.entries if is_averaged(name, selection))
    if by_class.entries and average is None:
        raise ValueError(
            f"metrics has {next(iter(by_class.entries))!r}, which is per class, beside a metric "
            "of all classes; pass average='macro' or 'weighted'"
        )
    whole = selection.only(name for name in selection.entries if name not in by_class.entries)
    combined: dict[str, Metric] = {
        name: metric for name, metric in whole.metrics.items() if metric.of_each_class
    }
    parts = {
        name: metric.of_each_class for name, metric in combined.items() if metric.of_each_class
    }
    balanced = {name: part for name, part in parts.items() if combined[name].balances_classes}
    plain: dict[str, Metric] = {name: part for name, part in parts.items() if name not in balanced}
    # The sizes give each class's weight in an average, and the segment's own size.
    measured = {"positives": METRICS["positives"], **by_class.metrics, **plain}

    def by_segment(counted: list[Counted], keys: Keys) -> pl.LazyFrame:
        classes = pl.concat(each.measure(measured, keys) for each in counted)
        sums = [pl.col("positives").sum().alias("count"), *_combined(combined, plain)]
        tables = [per_segment(classes, keys, *sums)]
        if balanced:
            held = (_balanced(each.held, keys) for each in counted if each.held)
            again = (count_scores(reading, balanced.values(), [keys])[0] for reading in held)
            weighed = pl.concat(each.measure(balanced, keys) for each in again)
            tables.append(per_segment(weighed, keys, *_combined(combined, balanced)))
        tables = [whole.derive(reduce(partial(join_segments, keys=keys), tables), keys)]
        if by_class.entries:
            values = by_class.derive(classes, keys, pl.col("positives").alias("support:"))
            tables.append(per_segment(values, keys, *(_mean(n, average) for n in by_class.entries)))
        table = reduce(partial(join_segments, keys=keys), tables)
        table = table.select(*keys, *map(col, selection.entries))
        return in_order(with_ignored(table, counted[0].tally.roll_up(keys)), keys)

    def compute(reading: Reading) -> Result:
        counted = count_scores(reading, measured.values(), query.levels, hold=bool(balanced))
        return Result(
            query.each_level(partial(by_segment, counted)), sum(c.height for c in counted)
        )

    must_sum_to_one = any(part.kind == "probability" for part in parts.values())
    return when_collected(query, _judged_alike(models, must_sum_to_one).read_together(), compute)


def _combined(metrics: dict[str, Metric], names: dict[str, Metric]) -> list[pl.Expr]:
    """Each of the named metrics, from the column of that name with its value for each class."""
    return [metrics[name].value({"value": col(name)}.__getitem__).alias(name) for name in names]


def _mean(name: str, average: str | None) -> pl.Expr:
    values = col(name).cast(pl.Float64)
    if average == "macro":
        return values.mean()
    support = pl.col("support:").filter(values.is_not_null()).sum()
    return quotient((values * pl.col("support:")).sum(), support).alias(name)


def _judged_alike(models: Models, must_sum_to_one: bool) -> Models:
    """The classes' rows, changed so that a row counts for all classes or for none."""
    first, scores = models.rows[0], [rows.score for rows in models.rows]
    is_complete = ~pl.any_horizontal(score.missing for score in scores)
    shared = {}
    if first.task.ignore_nulls:
        shared["y_true"] = first.truth.at(pl.when(is_complete).then(first.truth.values))
    if must_sum_to_one:
        total = pl.sum_horizontal(score.cast(pl.Float64()).values for score in scores)
        name = " + ".join(score.name for score in scores)
        shared["score_sum"] = Input("y_score", name, pl.Float64(), pl.when(is_complete).then(total))
    return replace(models, rows=[Rows.of(rows.task, rows.inputs | shared) for rows in models.rows])


def _balanced(reading: Reading, keys: Keys) -> Reading:
    """The same rows, weighed so that all classes of a segment have the same total."""
    rows = reading.rows
    is_counted = among(rows.truth.values.is_not_null(), rows.counted)
    weight = (rows.weight.as_count.cast(pl.Float64) if rows.weight else pl.lit(1.0)) * is_counted
    share = weight / weight.sum().over(*keys, "y_true")
    weighed = reading.then(lambda plan: plan.with_columns(weight=share.fill_nan(0).fill_null(0)))
    source = Input("weight", "", pl.Float64(), share).stored("weight")
    return replace(weighed, models=[rows.with_roles(weight=source)])

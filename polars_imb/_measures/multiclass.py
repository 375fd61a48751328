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
from polars_imb._measures.deferred import Result, in_turn, when_collected
from polars_imb._measures.labels import with_ignored
from polars_imb._measures.scores import ScoreCounts, count_scores
from polars_imb._polars import col

#: The colons keep these columns apart from users' names.
_SUPPORT, _ENTERS = "support:", "enters:"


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
    combined: dict[str, Metric] = {n: m for n, m in whole.metrics.items() if n != "count"}
    balanced: dict[str, Metric] = {}
    plain: dict[str, Metric] = {}
    for name, metric in combined.items():
        if metric.of_each_class is None:
            raise ValueError(f"metrics has {name!r}, which has no meaning here; use summary")
        (balanced if metric.balances_classes else plain)[name] = metric.of_each_class
    # The sizes give each class's weight in an average, and the segment's own size.
    measured = {"positives": METRICS["positives"], **by_class.metrics, **plain}
    labels = models.rows[0].task.labels
    enters = [labels is None or rows.task.positive in labels for rows in models.rows]

    def by_segment(counted: list[ScoreCounts], keys: Keys) -> pl.LazyFrame:
        tables = in_turn([Result(each.measure(measured, keys), each.height) for each in counted])
        classes = pl.concat(
            t.with_columns(pl.lit(e).alias(_ENTERS)) for t, e in zip(tables, enters, strict=True)
        )
        sums = [pl.col("positives").sum().alias("count"), *_combined(combined, plain)]
        tables = [per_segment(classes, keys, *sums)]
        if balanced:
            held = (_balanced(each.held, keys) for each in counted if each.held)
            again = (count_scores(reading, balanced.values(), [keys])[0] for reading in held)
            weighed = in_turn([Result(each.measure(balanced, keys), each.height) for each in again])
            tables.append(per_segment(pl.concat(weighed), keys, *_combined(combined, balanced)))
        tables = [whole.derive(reduce(partial(join_segments, keys=keys), tables), keys)]
        if by_class.entries:
            support = pl.col("positives").alias(_SUPPORT)
            values = by_class.derive(classes.filter(_ENTERS), keys, support)
            means = (_averaged(name, by_class, average) for name in by_class.entries)
            tables.append(per_segment(values, keys, *means))
        table = reduce(partial(join_segments, keys=keys), tables)
        table = table.select(*keys, *map(col, selection.entries))
        return in_order(with_ignored(table, counted[0].tally.roll_up(keys)), keys)

    def compute(reading: Reading) -> Result:
        counted = count_scores(reading, measured.values(), query.groupings, hold=bool(balanced))
        return Result(query.each_grouping(partial(by_segment, counted)), 0)

    must_sum_to_one = any(part.kind == "probability" for part in plain.values())
    return when_collected(query, _judged_alike(models, must_sum_to_one).read_together(), compute)


def _combined(metrics: dict[str, Metric], names: dict[str, Metric]) -> list[pl.Expr]:
    """Each of the named metrics, from the column of that name with its value for each class."""
    return [metrics[name].value({"value": col(name)}.__getitem__).alias(name) for name in names]


def _averaged(name: str, selection: Selection, average: str | None) -> pl.Expr:
    if name not in selection.custom and selection.metrics[name].kind == "count":
        return col(name).sum()
    values, support = col(name).cast(pl.Float64), pl.col(_SUPPORT)
    if average == "macro":
        return values.mean()
    return quotient((values * support).sum(), support.filter(values.is_not_null()).sum()).alias(
        name
    )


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

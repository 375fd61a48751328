"""One row for all classes, from a score column for each: averages and whole-table metrics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import Input
from polars_imb._call.driver import name_of_model
from polars_imb._call.faults import among
from polars_imb._call.segments import in_order, join_segments, per_segment, within
from polars_imb._call.selection import Selection
from polars_imb._call.weights import Weight
from polars_imb._counts.ways import count
from polars_imb._evaluation.averages import is_averaged
from polars_imb._evaluation.values import one_class
from polars_imb._formulas.metric import METRICS, Metric
from polars_imb._formulas.views import quotient
from polars_imb._polars import col, collect

#: The colon keeps this column apart from users' names.
_SUPPORT = "support:"


@dataclass(frozen=True, eq=False)
class ClassValues:
    """Each class's part of every metric, with the class as the key MODEL."""

    call: Call
    table: pl.DataFrame

    @property
    def height(self) -> int:
        return self.table.height


def _split(selection: Selection) -> tuple[Selection, Selection]:
    """The entries that are averaged over classes, and those of all classes together."""
    by_class = selection.only(name for name in selection.entries if is_averaged(name, selection))
    return by_class, selection.only(n for n in selection.entries if n not in by_class.entries)


def judged_alike(call: Call, average: str | None) -> Call:
    """The same call, in which a row counts for all classes or for none."""
    call.selection.require_rowwise()
    by_class, _ = _split(call.selection)
    if by_class.entries and average is None:
        raise ValueError(
            f"metrics has {next(iter(by_class.entries))!r}, which is per class, beside a metric "
            "of all classes; pass average='macro' or 'weighted'"
        )
    scores, columns, models = [model.score for model in call.models], {}, call.models
    is_complete = ~pl.any_horizontal(score.missing for score in scores)
    if call.task.ignore_nulls:
        columns["y_true"] = pl.when(is_complete).then("y_true")
    parts = (metric.of_each_class for metric in call.selection.metrics.values())
    if any(part and part.kind == "probability" for part in parts):
        total = pl.sum_horizontal(score.cast(pl.Float64()).values for score in scores)
        columns["score_sum"] = pl.when(is_complete).then(total)
        names = [score.name for score in scores]
        name = " + ".join(names if len(names) <= 3 else [names[0], "...", names[-1]])
        score_sum = Input("y_score", name, pl.Float64(), total).stored("score_sum")
        models = [replace(model, score_sum=score_sum) for model in models]
    source = call.source.then(lambda rows: rows.with_columns(**columns))
    return replace(call, source=source, models=models)


def count_classes(call: Call) -> ClassValues:
    by_class, whole = _split(call.selection)
    combined = {name: m for name, m in whole.metrics.items() if m.of_each_class}
    parts = {name: m.of_each_class for name, m in combined.items() if m.of_each_class}
    balanced = {name: part for name, part in parts.items() if combined[name].balances_classes}
    plain = {name: part for name, part in parts.items() if name not in balanced}
    if balanced:
        call.source.require_local("this metric needs every score", "compute it on one machine")
        call = call.on(call.source.held())
    table = _values(call, {_SUPPORT: METRICS["positives"], **by_class.metrics, **plain})
    if balanced:
        table = join_segments(table, _balanced_values(call, balanced), call.keys)
    return ClassValues(call, collect(table, 0))


def _values(call: Call, metrics: Mapping[str, Metric]) -> pl.LazyFrame:
    counts = count(call, metrics.values())
    values = (metric.column(name) for name, metric in metrics.items())
    table = one_class(counts, metrics).select(
        *call.keys, *values, *["ignored"] * call.shows_ignored
    )
    return collect(table, counts.height).lazy()


def _balanced_values(call: Call, metrics: Mapping[str, Metric]) -> pl.LazyFrame:
    """The metrics, when the rows are weighed so that all classes of a segment have one total."""

    def of(call: Call) -> pl.LazyFrame:
        first, keys = call.model, call.segment_keys
        is_counted = among(first.truth.values.is_not_null(), first.counted)
        weight = first.weight.as_count.cast(pl.Float64) if first.weight else pl.lit(1.0)
        share = weight * is_counted / within((weight * is_counted).sum(), [*keys, "y_true"])
        source = call.source.then(lambda r: r.with_columns(weight=share.fill_nan(0).fill_null(0)))
        balancing = Weight("weight", "", pl.Float64(), share).stored("weight")
        models = [replace(model, weight=balancing) for model in call.models]
        return _values(replace(call, source=source, models=models, shows_ignored=False), metrics)

    return call.with_overall(of)


def over_classes(values: ClassValues, average: str | None) -> pl.LazyFrame:
    """The call's keys but the last, which is the class, and its entries."""
    call, classes = values.call, values.table.lazy()
    keys, (by_class, whole) = call.keys[:-1], _split(call.selection)
    combined = (
        metric.value({"value": col(name)}.__getitem__).alias(name)
        for name, metric in whole.metrics.items()
        if name != "count"
    )
    ignored = [pl.col("ignored").first()] * call.shows_ignored
    last = ["ignored"] * call.shows_ignored
    table = per_segment(classes, keys, pl.col(_SUPPORT).sum().alias("count"), *combined, *ignored)
    table = whole.derive(table, keys, last=last)
    if by_class.entries:
        if call.task.labels and call.names is not None:
            listed = call.labelling.series(call.task.labels).implode()
            classes = classes.filter(name_of_model(call.names).is_in(listed))
        means = (_averaged(name, by_class, average) for name in by_class.entries)
        each = by_class.derive(classes, keys, _SUPPORT)
        table = join_segments(table, per_segment(each, keys, *means), keys)
    return in_order(table.select(*keys, *map(col, call.selection.entries), *last), keys)


def _averaged(name: str, selection: Selection, average: str | None) -> pl.Expr:
    if name not in selection.custom and selection.metrics[name].kind == "count":
        return col(name).sum()
    values, support = col(name).cast(pl.Float64), pl.col(_SUPPORT)
    if average == "macro":
        return values.mean()
    weighted = quotient((values * support).sum(), support.filter(values.is_not_null()).sum())
    return weighted.alias(name)

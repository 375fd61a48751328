"""Wilson's bounds, for the entries that are proportions."""

from dataclasses import replace

import polars as pl

from polars_imb._formulas.metric import Metric
from polars_imb._formulas.selection import Selection
from polars_imb._formulas.tables import Table
from polars_imb._formulas.wilson import Trials, trials_of, weighted_wilson
from polars_imb._inference import bounds
from polars_imb._inference.influence import BY_AMOUNT, PLACE, column_of
from polars_imb._inference.of_labels import class_counts
from polars_imb._inference.segments import Segments


def proportions_in(selection: Selection, segments: Segments) -> dict[str, Metric]:
    """An average of proportions is none, and neither is the difference of two."""
    sample, named = segments.sample, {name: selection.named(name) for name in selection.entries}
    return {
        name: metric
        for name, metric in named.items()
        if metric and (metric.proportion or metric.by_amount) and sample.models == 1
        if sample.rows.is_binary or not metric.per_class
    }


def by_wilson(segments: Segments, metrics: dict[str, Metric], known: pl.DataFrame) -> pl.DataFrame:
    """Each one's `Trials`, `estimate` and bounds. `known` has what clusters do to them."""
    rows, study = segments.sample.rows, segments.study
    counts = class_counts(segments.cells, rows, ["count", *["squares"] * study.is_sampled])
    tables = []
    for name, metric in metrics.items():
        if metric.by_amount:
            table = _trials_by_amount(metric, segments)
        else:
            table = _trials(metric, counts, rows.is_binary)
        tables.append(table.with_columns(metric=pl.lit(column_of(name))))
    found = pl.concat(tables).join(known.lazy().select(*PLACE, "inflation", "freedom"), on=PLACE)
    trials = Trials(*map(pl.col, Trials._fields))
    limits = {side: weighted_wilson(trials, side, pl.col("z")) for side in bounds.SIDES}
    return (
        found.with_columns(z=bounds.widened(study.z))
        .with_columns(**limits)
        .collect(engine="in-memory")
    )


def _trials(metric: Metric, counts: pl.DataFrame, is_binary: bool) -> pl.LazyFrame:
    assert metric.proportion
    table = Table(pl.col, metric.options, is_binary)
    trials = trials_of(table.counts if metric.per_class else table, metric.proportion)
    columns = {**trials._asdict(), "estimate": metric.value(pl.col, binary=is_binary)}
    plan = counts.lazy()
    return (
        plan.select("segment", **columns) if is_binary else plan.group_by("segment").agg(**columns)
    )


def _trials_by_amount(metric: Metric, segments: Segments) -> pl.LazyFrame:
    """Amounts act as sampling weights. Refunds cannot, so a segment that has any is left out."""
    assert metric.by_amount
    has_refunds = ((pl.col("amount") < 0) & pl.col("y_true")).any().over("segment")
    weighed = segments.cells.filter(~has_refunds).with_columns(**BY_AMOUNT)
    counts = class_counts(weighed, segments.sample.rows, ["count", "squares"])
    sampled = metric.by_amount.given(replace(metric.options, weight_kind="sampling"))
    return _trials(sampled, counts, is_binary=True)

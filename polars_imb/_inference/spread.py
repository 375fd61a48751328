"""From the influence of rows to each entry's spread: its centre, variance and skew."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import polars as pl

from polars_imb._formulas.selection import Selection
from polars_imb._inference.clusters import cluster_effects
from polars_imb._inference.influence import COUNT, SQUARES, Influence, column_of, unit
from polars_imb._inference.of_curve import influence_of_curve
from polars_imb._inference.of_labels import influence_of_labels
from polars_imb._inference.of_losses import influence_of_losses
from polars_imb._inference.segments import Segments
from polars_imb._inputs.models import suffix
from polars_imb._inputs.task import SCORE_KINDS
from polars_imb._polars import col, collect

#: With this many rows in the rarer class, the pseudo-rows of two models' scores count half.
_FADING = 20


def _parts(segments: Segments, selection: Selection, model: int) -> Iterator[Influence]:
    """The influence on the metrics of labels, on the mean losses, and on those of the curve."""
    sample, study, own = segments.sample, segments.study, suffix(model)
    of_kind = {
        kind: {column_of(n): m for n, m in selection.metrics.items() if m.kind == kind}
        for kind in SCORE_KINDS
    }
    of_labels = selection.only(n for n in selection.entries if reads_no_scores(selection, n))
    if of_labels.entries:
        gauge, truth = segments.gauge(of_labels), str(sample.tally.rows.truth)
        yield influence_of_labels(
            segments.cells, gauge, f"y_pred{own}", truth, is_sampled=study.is_sampled
        )
    if of_kind["probability"]:
        yield _faded(influence_of_losses(segments.cells, of_kind["probability"], own), segments)
    if of_kind["curve"]:
        score, curve = f"y_score{own}" if sample.has_scores else None, segments.curve(model)
        part = influence_of_curve(curve, of_kind["curve"], score, is_smoothed=not study.is_delong)
        yield _faded(part, segments)


def reads_no_scores(selection: Selection, name: str) -> bool:
    return selection.only([name]).kinds.isdisjoint(SCORE_KINDS)


def _faded(part: Influence, segments: Segments) -> Influence:
    """Two models' pseudo-rows are in full disagreement, which many real rows make unlikely."""
    if segments.sample.models == 1:
        return part
    kept = segments.classes.group_by("segment").agg(kept=_FADING / (_FADING + pl.col("size").min()))
    pseudo_rows = part.pseudo_rows.join(kept, on="segment")
    return part._replace(
        pseudo_rows=pseudo_rows.with_columns(pl.col("count", "squares") * pl.col("kept"))
    )


def _influence(segments: Segments, selection: Selection, model: int) -> Influence:
    """The influence on each entry. For an expression over scores, it follows by the chain rule."""
    derived = selection.only(n for n in selection.custom if not reads_no_scores(selection, n))
    direct = {n: e for n, e in selection.entries.items() if n not in derived.entries}
    parts = list(
        _parts(segments, replace(selection, entries=direct | dict.fromkeys(derived.metrics)), model)
    )
    estimates, centres = (
        reduce(lambda left, right: left.join(right, on="segment", how="left"), tables)
        for tables in zip(*((part.estimates, part.centres) for part in parts), strict=True)
    )
    keys = segments.keys_read(derived)

    def derive(values: pl.DataFrame, **moved: pl.Expr) -> pl.DataFrame:
        read = {name: pl.col(column_of(name)) for name in derived.metrics} | moved
        table = values.join(keys, on="segment", maintain_order="left").with_columns(**read)
        found = derived.derive(table.lazy(), keys.columns).collect()
        return found.select(col(n).cast(pl.Float64).alias(column_of(n)) for n in derived.entries)

    slopes = estimates.select("segment")
    for name in derived.metrics:
        value = pl.col(column_of(name))
        step = estimates.select(1e-6 * (value.abs() + 1e-6)).to_series()
        above, below = (derive(estimates, **{name: value + side * step}) for side in (1, -1))
        slopes = slopes.with_columns(
            ((above - below) / (2 * step)).select(pl.all().name.prefix(f"{name}:"))
        )
    chained = {
        column_of(entry): pl.sum_horizontal(
            pl.col(column_of(name)) * pl.col(f"{name}:{column_of(entry)}")
            for name in derived.only([entry]).metrics
        )
        for entry in derived.entries
    }

    def with_entries(table: pl.LazyFrame) -> pl.LazyFrame:
        if not chained:
            return table
        table = table.join(slopes.lazy(), on="segment").with_columns(**chained)
        return table.drop(slopes.columns[1:])

    pseudo_rows = pl.concat((part.pseudo_rows for part in parts), how="diagonal")
    return Influence(
        estimates.with_columns(derive(estimates) if chained else []),
        centres.with_columns(derive(centres) if chained else []),
        with_entries(pseudo_rows.lazy()).collect(),
        lambda cells: with_entries(reduce(lambda table, part: part.add_to(table), parts, cells)),
    )


def _difference(a: Influence, b: Influence, names: list[str]) -> Influence:
    def minus(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
        both = left.join(right, on="segment", suffix=":b")
        return both.select("segment", *(pl.col(name) - pl.col(f"{name}:b") for name in names))

    def add_to(cells: pl.LazyFrame) -> pl.LazyFrame:
        first = a.add_to(cells).rename({name: f"a:{name}" for name in names})
        both = b.add_to(first.drop(f"^{column_of('')}.*$"))
        return both.with_columns((pl.col(f"a:{name}") - pl.col(name)).alias(name) for name in names)

    pseudo_rows = pl.concat([a.pseudo_rows, b.pseudo_rows.with_columns(-pl.col(names))])
    return Influence(
        minus(a.estimates, b.estimates), minus(a.centres, b.centres), pseudo_rows, add_to
    )


def by_metric(table: pl.DataFrame, names: list[str], value: str) -> pl.DataFrame:
    """`segment`, `metric` and a column `value`, from a column for each metric."""
    return table.unpivot(names, index="segment", variable_name="metric", value_name=value)


def spreads(segments: Segments, selection: Selection) -> pl.DataFrame:
    """For each `segment` and `metric`: its `estimate`, `centre`, `variance` and `third` moment.

    Of two models, these are of the difference, and `a` and `b` are their own estimates. `imagined`
    is the pseudo-rows' part of the variance.
    """
    names = list(map(column_of, selection.entries))
    models = [_influence(segments, selection, model) for model in range(segments.sample.models)]
    influence = _difference(models[0], models[1], names) if models[1:] else models[0]
    kept = ["segment", "y_true", "count", "squares", *["cluster"] * segments.study.is_clustered]
    cells = (
        influence.add_to(segments.cells.lazy()).select(*kept, *names).collect(engine="in-memory")
    )

    def moment(table: pl.DataFrame, power: int, *by: str) -> pl.DataFrame:
        # Working in rows keeps the powers of very large or small weights in range.
        weight = unit(COUNT, SQUARES)
        sums = (
            (COUNT / weight * (pl.col(name) * weight) ** power).sum().alias(name) for name in names
        )
        return collect(table.lazy().group_by("segment", *by).agg(sums), 0)

    # Bessel's correction: the rows of a small class lie closer to their mean than to the true one.
    size = pl.col("size")
    real = moment(cells, 2, "y_true").join(segments.classes, on=["segment", "y_true"])
    real = real.group_by("segment").agg((pl.col(names) * size / (size - 1).clip(size / 2)).sum())
    tables = {
        "estimate": influence.estimates,
        "centre": influence.centres,
        "variance": real,
        "imagined": moment(influence.pseudo_rows, 2),
        "third": moment(cells, 3),
        "imagined_third": moment(influence.pseudo_rows, 3),
        **({"a": models[0].estimates, "b": models[1].estimates} if models[1:] else {}),
    }
    parts = [by_metric(table, names, value) for value, table in tables.items()]
    parts += [cluster_effects(cells, names)] if segments.study.is_clustered else []
    result = reduce(lambda left, right: left.join(right, ["segment", "metric"], "left"), parts)
    return result.with_columns(
        variance=pl.sum_horizontal("variance", "imagined"),
        third=pl.sum_horizontal("third", "imagined_third"),
    ).drop("imagined_third")

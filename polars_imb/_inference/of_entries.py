"""The influence of rows on each entry of `metrics`, whatever kinds of metric it reads."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce

import polars as pl

from polars_imb._formulas.selection import Selection
from polars_imb._inference.influence import Influence, column_of
from polars_imb._inference.of_curve import influence_of_curve
from polars_imb._inference.of_labels import influence_of_labels
from polars_imb._inference.of_losses import influence_of_losses
from polars_imb._inference.segments import Segments
from polars_imb._inputs.models import suffix
from polars_imb._inputs.task import SCORE_KINDS
from polars_imb._polars import col

#: With this many rows in the rarer class, the pseudo-rows of two models' scores count half.
_FADING = 20


def of_labels_alone(selection: Selection) -> Selection:
    """The entries that read no metric of scores."""
    names = (n for n in selection.entries if selection.only([n]).kinds.isdisjoint(SCORE_KINDS))
    return selection.only(names)


def influence_of_entries(segments: Segments, selection: Selection, model: int) -> Influence:
    of_labels = of_labels_alone(selection).entries
    derived = selection.only(name for name in selection.custom if name not in of_labels)
    direct = {name: e for name, e in selection.entries.items() if name not in derived.entries}
    read = replace(selection, entries=direct | dict.fromkeys(derived.metrics))
    influence = _together(list(_parts(segments, read, model)))
    return _chained(influence, derived, segments) if derived.entries else influence


def _parts(segments: Segments, selection: Selection, model: int) -> Iterator[Influence]:
    own = suffix(model)
    metrics = {column_of(name): metric for name, metric in selection.metrics.items()}
    if (of_labels := of_labels_alone(selection)).entries:
        yield influence_of_labels(segments.cells, segments.gauge(of_labels), f"y_pred{own}")
    if losses := {name: metric for name, metric in metrics.items() if metric.loss}:
        yield _faded(influence_of_losses(segments.cells, losses, own), segments)
    if of_curve := {name: metric for name, metric in metrics.items() if metric.slopes}:
        yield _faded(influence_of_curve(segments, of_curve, model), segments)


def _faded(part: Influence, segments: Segments) -> Influence:
    """Two models' pseudo-rows are in full disagreement, which many real rows make unlikely."""
    if segments.sample.models == 1:
        return part
    kept = _FADING / (_FADING + pl.col("size"))
    pseudo_rows = part.pseudo_rows.join(segments.rarer_class, on="segment")
    return part._replace(pseudo_rows=pseudo_rows.with_columns(pl.col("count", "squares") * kept))


def _together(parts: list[Influence]) -> Influence:
    def joined(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
        return reduce(lambda left, right: left.join(right, on="segment", how="left"), tables)

    return Influence(
        joined(part.estimates for part in parts),
        joined(part.centres for part in parts),
        pl.concat((part.pseudo_rows for part in parts), how="diagonal"),
        lambda cells: reduce(lambda table, part: part.add_to(table), parts, cells),
    )


def _chained(influence: Influence, derived: Selection, segments: Segments) -> Influence:
    """Add users' expressions over metrics of scores, by the chain rule."""
    keys, estimates = segments.keys_read(derived), influence.estimates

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
        slope = (above - below) / (2 * step)
        slopes = slopes.hstack(slope.select(pl.all().name.prefix(f"{name}:")))
    chained = {
        column_of(entry): pl.sum_horizontal(
            pl.col(column_of(name)) * pl.col(f"{name}:{column_of(entry)}")
            for name in derived.only([entry]).metrics
        )
        for entry in derived.entries
    }

    def with_entries(table: pl.LazyFrame) -> pl.LazyFrame:
        return table.join(slopes.lazy(), on="segment").with_columns(**chained)

    return Influence(
        estimates.hstack(derive(estimates)),
        influence.centres.hstack(derive(influence.centres)),
        with_entries(influence.pseudo_rows.lazy()).collect(),
        lambda cells: with_entries(influence.add_to(cells)),
    )


def difference(a: Influence, b: Influence, names: list[str]) -> Influence:
    """The influence on the gap between two models."""

    def minus(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
        both = left.join(right, on="segment", suffix=":b")
        return both.select("segment", *(pl.col(name) - pl.col(f"{name}:b") for name in names))

    def add_to(cells: pl.LazyFrame) -> pl.LazyFrame:
        first = (pl.col(name).alias(f"a:{name}") for name in names)
        both = b.add_to(a.add_to(cells).select(*cells.collect_schema(), *first))
        return both.with_columns((pl.col(f"a:{name}") - pl.col(name)).alias(name) for name in names)

    pseudo_rows = pl.concat([a.pseudo_rows, b.pseudo_rows.with_columns(-pl.col(names))])
    estimates, centres = minus(a.estimates, b.estimates), minus(a.centres, b.centres)
    return Influence(estimates, centres, pseudo_rows, add_to)

"""From the influence of rows to each entry's spread, and from that to its bounds."""

from functools import reduce

import polars as pl

from polars_imb._formulas.selection import Selection, sums_read
from polars_imb._formulas.wilson import wilson
from polars_imb._inference import bounds
from polars_imb._inference.bounds import SIDES
from polars_imb._inference.clusters import with_inflation
from polars_imb._inference.influence import COUNT, PLACE, SQUARES, by_metric, column_of, unit
from polars_imb._inference.of_entries import difference, influence_of_entries, of_labels_alone
from polars_imb._inference.segments import Segments

_ESTIMATE, _VARIANCE = pl.col("estimate"), pl.col("variance")
#: However skewed one model's metric is, its shorter margin is this much of the normal one.
_SHORTEST_MARGIN = 0.85


def by_spread(segments: Segments, selection: Selection) -> pl.DataFrame:
    """For each `segment` and `metric`: its spread, `lower`, `upper` and `p_value`."""
    study, is_paired = segments.study, segments.sample.models > 1
    table = _spreads(segments, selection)
    if study.is_delong:
        table = _as_delong(table, segments)
    else:
        size = pl.max_horizontal(pl.col("^(estimate|a|b)$").abs())
        table = table.with_columns(
            variance=pl.when(bounds.varies(_VARIANCE.sqrt(), size)).then(_VARIANCE)
        )
    corners = [n for n in selection.entries if (m := selection.named(n)) and m.has_corner]
    if corners and not is_paired:
        table = _with_rivals(table, segments, list(map(column_of, corners)))
    if is_paired and (of_amounts := [n for n in selection.entries if _reads_amounts(selection, n)]):
        table = _with_few_amounts(table, segments, list(map(column_of, of_amounts)))
    z, shortest = bounds.widened(study.z), 1 if is_paired else _SHORTEST_MARGIN
    found = {side: bounds.skewed_bound(side, z, shortest) for side in SIDES}
    if study.is_delong and not is_paired:
        # A perfect ranking has no DeLong variance. But no AUC varies more than a proportion of
        # as many trials as the rarer class has rows (Birnbaum and Klose).
        widest = {side: wilson(_ESTIMATE, pl.col("size"), side, study.z) for side in SIDES}
        found = {side: found[side].fill_null(widest[side]) for side in SIDES}
    t = bounds.distance_from_zero() / pl.col("inflation").sqrt()
    return table.with_columns(**found, p_value=bounds.p_value(t, pl.col("freedom")))


def _moment(cells: pl.DataFrame, names: list[str], power: int, *by: str) -> pl.DataFrame:
    # Working in rows keeps the powers of very large or small weights in range.
    weight = unit(COUNT, SQUARES)
    sums = {name: (COUNT / weight * (pl.col(name) * weight) ** power).sum() for name in names}
    return cells.group_by("segment", *by).agg(**sums)


def _reads_amounts(selection: Selection, name: str) -> bool:
    return "amount" in sums_read(selection.only([name]).metrics.values())


def _real_variance(cells: pl.DataFrame, segments: Segments, selection: Selection) -> pl.DataFrame:
    """With Bessel's correction: a small class's rows lie closer to their mean than to the truth."""
    corrected = {}
    for name in selection.entries:
        size = pl.col("size_by_amount" if _reads_amounts(selection, name) else "size")
        corrected[column_of(name)] = pl.col(column_of(name)) * size / (size - 1).clip(size / 2)
    by_class = _moment(cells, list(corrected), 2, "y_true")
    by_class = by_class.join(segments.classes, on=["segment", "y_true"]).with_columns(**corrected)
    return by_class.group_by("segment").agg(pl.col(list(corrected)).sum())


def _spreads(segments: Segments, selection: Selection) -> pl.DataFrame:
    """The `estimate`, `centre`, `variance` and `third` moment, and what clusters do to them.

    For two models these are of the difference, and `a` and `b` are their own estimates. `imagined`
    is the pseudo-rows' part of the variance.
    """
    names, is_clustered = list(map(column_of, selection.entries)), segments.study.is_clustered
    models = [influence_of_entries(segments, selection, i) for i in range(segments.sample.models)]
    influence = difference(models[0], models[1], names) if models[1:] else models[0]
    kept = ["segment", "y_true", "count", "squares", *["cluster"] * is_clustered, *names]
    cells = influence.add_to(segments.cells.lazy()).select(kept).collect(engine="in-memory")
    tables = {
        "estimate": influence.estimates,
        "centre": influence.centres,
        "variance": _real_variance(cells, segments, selection),
        "imagined": _moment(influence.pseudo_rows, names, 2),
        "third": _moment(cells, names, 3),
        "imagined_third": _moment(influence.pseudo_rows, names, 3),
        **({"a": models[0].estimates, "b": models[1].estimates} if models[1:] else {}),
    }
    parts = (by_metric(table, names, value) for value, table in tables.items())
    spreads = reduce(lambda left, right: left.join(right, PLACE, "left"), parts).with_columns(
        variance=pl.sum_horizontal("variance", "imagined"),
        third=pl.sum_horizontal("third", "imagined_third"),
    )
    if is_clustered:
        of_labels = list(map(column_of, of_labels_alone(selection).entries))
        return with_inflation(spreads, cells, names, of_labels)
    return spreads.with_columns(inflation=1.0, freedom=pl.lit(None, pl.Float64))


def _as_delong(table: pl.DataFrame, segments: Segments) -> pl.DataFrame:
    """With no pseudo-rows and no skew, the spread is DeLong's. A class of one row has none."""
    is_known = (_VARIANCE > 1e-24) & (pl.col("size") > 1 + 1e-9)
    table = table.join(segments.rarer_class, on="segment")
    return table.with_columns(variance=pl.when(is_known).then(_VARIANCE), third=0.0)


def _with_few_amounts(table: pl.DataFrame, segments: Segments, names: list[str]) -> pl.DataFrame:
    """If a few rows hold most of the rarer class's amount, the variance rests on those few."""
    sizes = segments.classes.sort("size", "size_by_amount").unique("segment", keep="first")
    freedom = pl.when(pl.col("metric").is_in(names)).then((pl.col("size_by_amount") - 1).clip(2))
    return table.join(sizes, on="segment").with_columns(
        freedom=pl.min_horizontal("freedom", freedom)
    )


def _with_rivals(table: pl.DataFrame, segments: Segments, corners: list[str]) -> pl.DataFrame:
    """Lower the centre of a largest share, by what the luckiest of its close rivals would gain."""
    sizes = segments.cells.group_by("segment", "y_true").agg(COUNT.sum())
    shares = sizes.with_columns(share=(COUNT / COUNT.sum()).over("segment"))
    error = (_VARIANCE * pl.col("inflation")).sqrt()
    is_rival = pl.col("metric").is_in(corners) & (_ESTIMATE - pl.col("share") < 5 * error)
    rivals = shares.join(table, on="segment").filter(is_rival).group_by(PLACE).len()
    gain = error * (2 * (pl.col("len") / 2).log().clip(0)).sqrt()  # two-sided bounds allow for 2
    return table.join(rivals, PLACE, "left").with_columns(pl.col("centre") - gain.fill_null(0))

"""Each entry's estimate and bounds, by the method that suits it."""

import math
from dataclasses import replace

import polars as pl

from polars_imb._formulas.selection import Selection, sums_read
from polars_imb._formulas.wilson import Trials
from polars_imb._inference.bounds import SIDES
from polars_imb._inference.influence import PLACE, column_of
from polars_imb._inference.of_entries import of_labels_alone
from polars_imb._inference.proportions import by_wilson, proportions_in
from polars_imb._inference.sample import Sample
from polars_imb._inference.segments import Segments
from polars_imb._inference.spread import by_spread
from polars_imb._inference.study import Study
from polars_imb._inputs.query import Keys, in_order, join_segments, per_segment

_SPREAD = ("centre", "variance", "third", "inflation", "freedom", "clump")
_COLUMNS = ("estimate", *SIDES, "a", "b", "p_value", *_SPREAD, *Trials._fields)
_UNKNOWN = {name: pl.lit(None, pl.Float64) for name in _COLUMNS}


def estimate(
    sample: Sample, keys: Keys, study: Study, *, needs_spread: bool = False
) -> pl.DataFrame:
    """The keys, `metric`, `estimate`, `lower` and `upper`, for each segment that has rows.

    For two models these are of `a` - `b`, and there is a `p_value`. A proportion also has the
    columns of its `Trials`. With `needs_spread`, any other entry has those of its spread.
    """
    if sample.cells.is_empty():
        return sample.cells.with_columns(metric=pl.lit(""), **_UNKNOWN).select(
            *keys, "metric", *_COLUMNS
        )
    # A user's expression may be named like a metric that another one reads, so it gets a space.
    entries = {n if e is None else f"{n} ": e for n, e in study.selection.entries.items()}
    segments, selection = Segments(sample, keys, study), replace(study.selection, entries=entries)
    proportions = proportions_in(selection, segments)
    drawn = [name for name in _drawable(selection, segments) if name not in proportions]
    # A spread also tells what clusters do to a proportion, and stands in if there are refunds.
    done = [name for name, m in proportions.items() if not (study.is_clustered or m.by_amount)]
    done += [] if needs_spread else drawn

    table = segments.numbers.join(_facts(selection, study, sample.models), how="cross")
    table = table.with_columns(**_UNKNOWN).with_columns(inflation=1.0)
    if rest := [name for name in entries if name not in done]:
        table = _updated(table, by_spread(segments, selection.only(rest)))
    if drawn:
        from polars_imb._inference.resampling import by_resampling  # loads NumPy

        table = _updated(table, by_resampling(segments, selection.only(drawn)))
    if proportions:
        table = _updated(table, by_wilson(segments, proportions, table))
    return _tidied(table).with_columns(metric="name").select(*keys, "metric", *_COLUMNS)


def _drawable(selection: Selection, segments: Segments) -> list[str]:
    """The entries that are smooth in the four counts of independent rows."""
    if segments.study.is_clustered or not segments.sample.rows.is_binary:
        return []
    read = {n: selection.only([n]).metrics.values() for n in of_labels_alone(selection).entries}
    return [n for n in read if not (sums_read(read[n]) or any(m.has_corner for m in read[n]))]


def _facts(selection: Selection, study: Study, models: int) -> pl.DataFrame:
    """Each entry's `name` in the result, and the `lowest` and `highest` values that it can take."""
    facts = []
    for entry, name in zip(selection.entries, study.selection.entries, strict=True):
        metric = selection.named(entry)
        lowest, highest = map(float, metric.range if metric else (-math.inf, math.inf))
        if models > 1:
            lowest, highest = lowest - highest, highest - lowest
        facts.append((column_of(entry), name, lowest, highest))
    return pl.DataFrame(facts, ["metric", "name", "lowest", "highest"], orient="row")


def _updated(table: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    columns = [name for name in found.columns if name in _COLUMNS]
    return table.update(found.select(*PLACE, *columns), on=PLACE, include_nulls=True)


def _tidied(table: pl.DataFrame) -> pl.DataFrame:
    """Bounds stay in range, and hold the estimate, which pseudo-rows may have moved them off."""
    value, limits = pl.col("estimate"), (pl.col("lowest"), pl.col("highest"))
    lower, upper = (pl.col(side).fill_nan(None) for side in SIDES)
    is_known = value.is_not_null() & lower.is_not_null() & upper.is_not_null()
    # Refunds can take a share of amounts out of its range, which then says nothing.
    is_inside = value.is_between(*limits)
    lower, upper = (pl.when(is_inside).then(e.clip(*limits)).otherwise(e) for e in (lower, upper))
    is_tie = value.abs() <= 1e-12 * pl.col("a").abs()
    return table.with_columns(
        lower=pl.when(is_known).then(pl.min_horizontal(lower, value)),
        upper=pl.when(is_known).then(pl.max_horizontal(upper, value)),
        p_value=pl.when(is_tie).then(1.0).when(is_known).then("p_value"),
    )


def tabulate(
    sample: Sample, keys: Keys, study: Study, found: pl.DataFrame, *columns: str
) -> pl.LazyFrame:
    """A row for each segment and entry, in order: its `count`, or what was found for it."""
    ignored = ["ignored"] * ("ignored" in sample.tally.sums)
    sizes = per_segment(sample.tally.cells, keys, pl.col("count", *ignored).sum())
    metrics = pl.LazyFrame({"metric": list(study.selection.entries)})
    places = in_order(sizes, keys).join(metrics, how="cross", maintain_order="left_right")
    table = join_segments(places, found.lazy(), [*keys, "metric"])
    return table.select(*keys, "metric", *columns, *ignored)

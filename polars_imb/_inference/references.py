"""The rows that `gaps` sets each segment against, as Samples of their own."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from polars_imb._inference.influence import COUNT
from polars_imb._inference.sample import Sample
from polars_imb._inputs.columns import is_text
from polars_imb._inputs.query import Keys, key_column, per_segment
from polars_imb._polars import col

_BATCH = 2_000_000  # cells at a time


def split(
    sample: Sample, groups: Keys, by: Keys, reference: Any
) -> tuple[Sample, Iterable[Sample], Keys]:
    """The segments to judge; their references, perhaps in parts; and the keys to match them by."""
    if reference is None:
        others = _all_others(sample, groups, by) if sample.cells.height else [sample]
        return sample, others, [*groups, *by]
    known = sample.tally.cells.select(by).unique().collect()
    chosen = known.filter(_is_reference(known, reference))
    if chosen.is_empty():
        raise ValueError(f"reference matches no segment of by; got {reference}")
    own, pooled = (sample.cells.join(chosen, by, how, nulls_equal=True) for how in ("anti", "semi"))
    shown = sample.tally.cells.join(chosen.lazy(), by, "anti", nulls_equal=True)
    tally = sample.tally.with_cells(shown)
    return replace(sample, cells=own, tally=tally), [replace(sample, cells=pooled)], groups


def _is_reference(segments: pl.DataFrame, reference: Any) -> pl.Series:
    named = segments.rename(lambda key: key.removeprefix(key_column("")))
    if not isinstance(reference, pl.Expr):
        if named.width > 1 or isinstance(reference, list | tuple | set | pl.Series):
            raise ValueError(
                "reference is one value only if by is one column; pass a Boolean expression over "
                f"{named.columns}, such as pl.col({named.columns[0]!r}).is_in([...])"
            )
        values = col(named.columns[0])
        values = values.cast(pl.String) if is_text(named.dtypes[0]) else values
        reference = values == pl.lit(reference)
    if strays := set(reference.meta.root_names()) - set(named.columns):
        raise ValueError(
            f"reference reads {min(strays)!r}, but may read only the by columns {named.columns}"
        )
    try:
        picked = named.with_columns(reference.alias(key_column("reference")))[:, -1]
    except pl.exceptions.PolarsError as error:
        raise TypeError(
            f"reference does not fit the by columns {dict(named.schema)}: {error}"
        ) from error
    if picked.dtype != pl.Boolean:
        raise TypeError(
            f"reference must be a value or a Boolean expression, not one of {picked.dtype}"
        )
    return picked


def _all_others(sample: Sample, groups: Keys, by: Keys) -> Iterator[Sample]:
    """Under each segment's keys, the other rows of its group: for some segments at a time."""
    cells, keys, sums = sample.cells, [*groups, *by], pl.col(sample.sums).sum()
    place = [name for name in cells.columns if name not in (*by, *sample.sums)]
    whole = cells if sample.has_scores else cells.group_by(place).agg(sums)
    [largest] = per_segment(whole.lazy(), groups, pl.len()).select(pl.max("len")).collect().row(0)
    for batch in cells.select(keys).unique().sort(keys).iter_slices(max(1, _BATCH // largest)):
        if groups:
            paired = batch.join(whole, groups, suffix=":own", nulls_equal=True)
        else:
            paired = batch.join(whole, how="cross", suffix=":own")
        if sample.has_scores:
            rest = paired.filter(
                pl.any_horizontal(pl.col(k).ne_missing(pl.col(f"{k}:own")) for k in by)
            )
        else:
            own = cells.join(batch, keys, "semi", nulls_equal=True).group_by(*place, *by).agg(sums)
            both = paired.join(own, [*place, *by], "left", suffix=":own", nulls_equal=True)
            less = {name: pl.col(name) - pl.col(f"{name}:own").fill_null(0) for name in sample.sums}
            # What is left of a cell that the segment has to itself is only rounding.
            rest = both.filter(less["count"] > 1e-13 * COUNT).with_columns(**less)
        yield replace(sample, cells=rest.select(cells.columns))

"""The rows that `gaps` sets each segment against, as Samples of their own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from polars_imb._call.columns import is_text
from polars_imb._call.segments import Keys, key_column, within
from polars_imb._counts.classes import of_others
from polars_imb._counts.packed_sort import Array
from polars_imb._formulas.sums import merged
from polars_imb._polars import col
from polars_imb._stats.sample import Sample

_BATCH = 2_000_000  # cells or rows at a time
_COUNT = pl.col("count")


def references(sample: Sample, by: Keys, reference: Any) -> Iterator[tuple[Array, Sample, Array]]:
    """Some segments by number, a Sample of references, and each one's segment in that.

    Together these are all the segments that are judged, in order.
    """
    groups = [key for key in sample.call.keys if key not in by]
    group = pl.col("segment").first().over(groups) if groups else pl.lit(0, pl.Int64)
    segments = sample.segments.with_columns(group=group.rank("dense").cast(pl.Int64) - 1)
    if reference is None:
        yield from _all_others(sample, segments)
        return
    is_reference = _is_reference(segments.select(by), reference).fill_null(False)
    if not is_reference.any():
        raise ValueError(f"reference matches no segment of by; got {reference}")
    chosen, own = (
        segments.filter(is_reference).select("segment", "group"),
        segments.filter(~is_reference),
    )

    def pooled(table: pl.DataFrame) -> pl.DataFrame:
        return table.join(chosen, "segment").with_columns(segment="group").drop("group")

    keys = segments.unique("group", keep="first", maintain_order=True).with_columns(segment="group")
    rows = None if sample.rows is None else pooled(sample.rows)
    yield (
        own["segment"].to_numpy(),
        _with(sample, keys, _merged(pooled(sample.cells), sample), rows),
        own["group"].to_numpy(),
    )


def _merged(cells: pl.DataFrame, sample: Sample) -> pl.DataFrame:
    sums = (merged(pl.col(name), merge) for name, merge in sample.merges.items())
    return cells.group_by(name for name in cells.columns if name not in sample.merges).agg(sums)


def _with(
    sample: Sample, segments: pl.DataFrame, cells: pl.DataFrame, rows: pl.DataFrame | None
) -> Sample:
    sizes = cells.group_by("segment").agg(_COUNT.sum())
    segments = segments.drop("count").join(sizes, "segment", "left", maintain_order="left")
    return replace(sample, segments=segments, cells=cells, rows=rows)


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


def _all_others(sample: Sample, segments: pl.DataFrame) -> Iterator[tuple[Array, Sample, Array]]:
    """For each segment, the other rows of its group: for some segments at a time."""
    merges, groups = sample.merges, segments.select("segment", "group")
    place = ["group", *(name for name in sample.cells.columns if name not in ("segment", *merges))]
    cells = _merged(sample.cells.join(groups, "segment"), sample)
    whole = _merged(cells.drop("segment"), sample)
    # What each cell of the whole group is without the segment's own part of it.
    rest = cells.with_columns(
        within(
            pl.col(name).sum() - pl.col(name) if merge == "sum" else of_others(pl.col(name), merge),
            place,
        ).alias(name)
        for name, merge in merges.items()
    ).with_columns(is_own=True)
    rows = None if sample.rows is None else sample.rows.join(groups, "segment")
    largest = (whole if rows is None else rows)["group"].unique_counts().max() or 1
    for batch in segments.iter_slices(max(1, _BATCH // int(str(largest)))):
        numbers = batch.select("segment", "group", number=pl.int_range(pl.len()))
        both = numbers.join(whole, "group").join(
            rest, ["segment", *place], "left", suffix=":rest", nulls_equal=True
        )
        less = (pl.when("is_own").then(f"{n}:rest").otherwise(n).alias(n) for n in merges)
        # What is left of a cell that the segment has to itself is only rounding.
        is_left = pl.col("is_own").is_null() | (pl.col("count:rest") > 1e-13 * _COUNT)
        others = both.filter(is_left).with_columns(*less, segment="number")
        other_rows = None
        if rows is not None:
            paired = numbers.join(rows, "group", suffix=":row")
            other_rows = paired.filter(pl.col("segment") != pl.col("segment:row"))
            other_rows = other_rows.with_columns(segment="number").select(
                rows.drop("group").columns
            )
        keys = batch.with_columns(segment=numbers["number"])
        found = _with(sample, keys, others.select(sample.cells.columns), other_rows)
        yield batch["segment"].to_numpy(), found, numbers["number"].to_numpy()

"""The way to get a curve in little memory: hold one class's scores, and count the rest between.

The source is read once. Its batches are then gone through three times: to count and check the
cells, to take one class's scores, and to count the other class between those.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.faults import among
from polars_imb._call.model import threshold_dtype
from polars_imb._call.segments import MODEL, OVERALL, in_order, per_segment
from polars_imb._counts.batches import BATCH_ROWS, Batches
from polars_imb._counts.counts import Counts
from polars_imb._counts.curve import row_parts
from polars_imb._counts.tally import Tally
from polars_imb._formulas.sums import Quadrant, Sum
from polars_imb._polars import collect

if TYPE_CHECKING:
    from polars_imb._counts.anchors import Anchors, Sums

#: A model's number, and whether its curve is one for each segment, or one for all rows.
type Place = tuple[int, bool]

#: A segment's highest score, and its lowest.
CURVE_START = Sum("curve_start", lambda row: row.score, merge="max", is_per_segment=True)
CURVE_END = Sum("curve_end", lambda row: row.score, merge="min", is_per_segment=True)


def with_curve(tally: Tally, sums: Sequence[Sum] = (), *, is_symmetric: bool = False) -> Counts:
    """A tally's Counts, with points at the positives' scores. It reads the rows at once.

    If the metrics are symmetric, the points lie at the rarer class's scores instead. If the tally
    has `CURVE_START` and `CURVE_END`, those get points too.
    """
    from polars_imb._counts.anchors import Anchors  # NumPy loads only when it is needed

    call = tally.call
    detached = tally.detached() if call.source.workers else tally
    rare = None if call.task.classes_with_scores else call.model.is_positive
    with Batches(call.source, rare) as batches:
        counts = tally.check(batches.fold(detached.count_batch, detached.add))
        segments = _segments(counts)
        ends = _ends(counts, segments)
        are_positive = _are_positives_rarer(counts) if is_symmetric else [True] * len(call.models)
        of_class = partial(_class_rows, detached.call, sums, segments)
        listed = partial(_listed, partial(of_class, are_positive))
        held = deque(batches.fold(listed, _add_lists, only_rare=all(are_positive)))
        groupings = [bool(call.segment_keys), False][: 1 + call.overall]
        anchors, own = {}, {}
        for number in range(len(call.models)):
            rows = pl.concat(held.popleft())
            for is_split in groupings:
                size = segments.height if segments is not None and is_split else None
                anchors[number, is_split], own[number, is_split] = (
                    Anchors.with_ends(rows, size, ends[number])
                    if number in ends
                    else Anchors.of(rows, size)
                )
        del rows
        others = partial(of_class, [not is_positive for is_positive in are_positive])
        count = partial(_count_between, anchors, others)
        between = batches.fold(count, _add_sums, _batch_rows(call, list(anchors.values())))

    def points(number: int, keys: Sequence[str]) -> pl.LazyFrame:
        place, dtype = (number, bool(keys)), threshold_dtype(call.models[number].score)
        quadrant: Quadrant = "tp" if are_positive[number] else "fp"
        found = anchors[place].points(own.pop(place), between.pop(place), quadrant, sums, dtype)
        if keys and segments is not None:
            found = segments.drop("segment")[found["segment"]].hstack(found.drop("segment"))
        return found.lazy()

    height = (counts.height or 0) + 2 * sum(len(each.scores) for each in anchors.values())
    return replace(counts, points=call.stacked(points), height=height)


def _in_segments(counts: Counts) -> pl.LazyFrame:
    """The cells that count, without the overall ones."""
    is_own = ~pl.col(OVERALL) if counts.call.overall else True
    return counts.cells.filter(pl.col("count") > 0, is_own)


def _segments(counts: Counts) -> pl.DataFrame | None:
    """The keys in order, each with its number as `segment`. The last has the number 0."""
    keys = counts.call.segment_keys
    if not keys:
        return None
    found = in_order(_in_segments(counts).select(keys).unique(), keys)
    number = pl.int_range(pl.len(), dtype=pl.UInt32).reverse()
    return collect(found.with_columns(segment=number), counts.height)


def _ends(counts: Counts, segments: pl.DataFrame | None) -> dict[int, pl.DataFrame]:
    """For each model, the `lowest` and the `highest` score of each `segment`, if they are known."""
    if CURVE_START not in counts.sums:
        return {}
    call, cells = counts.call, _in_segments(counts)
    cells = cells if call.names is not None else cells.with_columns(pl.lit(0).alias(MODEL))
    ends = cells.group_by(*call.segment_keys, MODEL).agg(
        lowest=pl.min(CURVE_END.column), highest=pl.max(CURVE_START.column)
    )
    found = collect(_numbered(ends, segments), counts.height)
    return {n: part for (n,), part in found.partition_by(MODEL, as_dict=True).items()}


def _are_positives_rarer(counts: Counts) -> list[bool]:
    call, count = counts.call, pl.col("count")
    keys = [] if call.names is None else [MODEL]
    is_rarer = 2 * (count * pl.col("is_positive")).sum() <= count.sum()
    found = collect(per_segment(counts.cells, keys, is_rarer=is_rarer), counts.height)
    by_model = dict(found.rows()) if keys else {0: found.item()}
    return [by_model.get(number, True) for number in range(len(call.models))]


def _numbered(rows: pl.LazyFrame, segments: pl.DataFrame | None) -> pl.LazyFrame:
    """The rows, with the number of their `segment` in place of any keys."""
    if segments is None:
        return rows
    keys = segments.columns[:-1]
    return rows.join(segments.lazy(), on=keys, nulls_equal=True).drop(keys)


def _class_rows(
    call: Call,
    sums: Sequence[Sum],
    segments: pl.DataFrame | None,
    classes: Sequence[bool],
    batch: pl.DataFrame,
) -> Iterator[pl.DataFrame]:
    """For each model: `score`, any `segment` and sums, of the rows of one class that count."""
    columns: dict[str, pl.Expr] = {}
    places = []
    for number, (model, is_positive) in enumerate(zip(call.models, classes, strict=True)):
        is_in = among(model.is_positive if is_positive else ~model.is_positive, model.counted)
        own = {"is_in": is_in, "score": model.sortable_score, **row_parts(model, sums)}
        columns |= {f"{number}:{name}": values for name, values in own.items()}
        places.append({name: f"{number}:{name}" for name in own})
    rows = batch.lazy().with_columns_seq(**columns).select_seq(*call.segment_keys, *columns)
    if segments is not None:
        rows = _numbered(rows.filter(pl.any_horizontal(own["is_in"] for own in places)), segments)
    table = collect(rows, 0 if segments is None else batch.height)
    for place in places:
        is_picked = table[place.pop("is_in")]
        place |= {} if segments is None else {"segment": "segment"}
        yield pl.DataFrame([table[c].filter(is_picked).alias(n) for n, c in place.items()])


def _listed(
    class_rows: partial[Iterator[pl.DataFrame]], batch: pl.DataFrame
) -> list[list[pl.DataFrame]]:
    return [[rows] for rows in class_rows(batch)]


def _add_lists(parts: Sequence[list[list[pl.DataFrame]]]) -> list[list[pl.DataFrame]]:
    return [[rows for part in model for rows in part] for model in zip(*parts, strict=True)]


def _batch_rows(call: Call, anchors: Sequence[Anchors]) -> int:
    """Every batch is searched for all the anchors, which pays only if it is much the longer."""
    most = max(len(each.scores) for each in anchors)
    if (height := call.source.height) is None:
        return max(3 * most // 2, min(6 * most, 5 * BATCH_ROWS // 2) // len(call.models))
    # Rows that are in memory anyway can afford long batches, as long as the cores get equally many.
    threads = pl.thread_pool_size()
    rounds = max(height // max(most, min(16 * most, 2**22), BATCH_ROWS) // threads, 1)
    return math.ceil(height / rounds / threads)


def _count_between(
    anchors: dict[Place, Anchors], class_rows: partial[Iterator[pl.DataFrame]], batch: pl.DataFrame
) -> dict[Place, Sums]:
    return {
        (number, is_split): anchors[number, is_split].count(rows)
        for number, rows in enumerate(class_rows(batch))
        for is_split in (True, False)
        if (number, is_split) in anchors
    }


def _add_sums(parts: Sequence[dict[Place, Sums]]) -> dict[Place, Sums]:
    import numpy as np

    first, *others = parts
    total = {
        place: {
            name: v.astype(np.promote_types(v.dtype, np.int64), copy=False)
            for name, v in sums.items()
        }
        for place, sums in first.items()
    }
    for other, place in product(others, total):
        for name, values in total[place].items():
            values += other[place][name]
    return total

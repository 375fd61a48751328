"""The way to get a Curve in little memory: hold one class's scores, and count the rest in batches.

The first read tallies and checks the rows, and keeps the rare class. The second counts the
other class between those scores. Both add up over batches, on threads or on a cluster.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import polars as pl

from polars_imb._counts.batches import BATCH_ROWS, Reader
from polars_imb._counts.curve import Curve, row_parts
from polars_imb._counts.tally import Recipe, Tally
from polars_imb._inputs.faults import among
from polars_imb._inputs.models import Reading
from polars_imb._inputs.query import Keys, in_order, per_segment
from polars_imb._inputs.rows import threshold_dtype
from polars_imb._polars import collect

if TYPE_CHECKING:
    from polars_imb._counts.anchors import Anchors, Sums

_TOP = "highest:counted"


@dataclass(frozen=True)
class Request:
    """Which curves are wanted."""

    #: The keys of each curve.
    groupings: Sequence[Keys]
    #: The sums beyond the count.
    sums: Sequence[str] = ()
    #: Whether the points may lie at the negatives' scores, if those are the rare class.
    is_symmetric: bool = False
    #: Whether each segment's highest score needs a point too.
    has_top: bool = False


@dataclass(frozen=True, eq=False)
class _Survey:
    """What the first read finds out about one model."""

    cells: pl.DataFrame
    #: The rows of a class, by whether it is the positive one, if no batch left them out.
    kept: dict[bool, list[pl.DataFrame]]


def curves_in_batches(
    reading: Reading, recipe: Callable[[Reading], Recipe], request: Request
) -> list[tuple[Tally, list[Curve]]]:
    """For each model, its Tally by the recipe, and a Curve for each grouping. It reads at once."""
    reader = Reader(reading.source)
    # Workers get the columns' meaning, but not the plan or the cluster behind it.
    shape = reading.holding(pl.DataFrame(schema=reading.source.plan.collect_schema()))
    recipes = [_with_top(recipe(shape.only(i)), request) for i in range(len(shape.models))]
    survey = partial(_survey, shape, recipes, request)
    surveys = reader.read(survey, partial(_add_surveys, recipes))
    tallies = [each.check(found.cells) for each, found in zip(recipes, surveys, strict=True)]
    if not request.groupings:
        return [(tally, []) for tally in tallies]

    anchored = [_anchors_are_positives(*pair) for pair in zip(tallies, surveys, strict=True)]
    kept = [
        found.kept.get(is_positive, [])
        for found, is_positive in zip(surveys, anchored, strict=True)
    ]
    if not all(kept):  # the rows came sorted by class
        kept = reader.read(partial(_keep, shape, anchored, request), _add_lists)
    del surveys
    found = [_anchors(pl.concat(kept.pop(0)), tally, request) for tally in tallies]
    anchors = [[each for each, _ in groupings] for groupings in found]
    count = partial(_count_others, shape, anchored, anchors, request)
    others = reader.read(count, _add_sums, _batch_rows(reading, anchors))
    results = []
    for tally, is_positive, groupings, counted in zip(
        tallies, anchored, found, others, strict=True
    ):
        quadrant, dtype = "tp" if is_positive else "fp", threshold_dtype(tally.rows.score)
        pairs = zip(groupings, counted, strict=True)
        results.append(
            (tally, [each.curve(own, other, quadrant, dtype) for (each, own), other in pairs])
        )
    return results


def _batch_rows(reading: Reading, anchors: Sequence[Sequence[Anchors]]) -> int:
    """Every batch is searched for all the anchors, which pays only if it is the longer."""
    most = max(len(each.scores) for groupings in anchors for each in groupings)
    if (height := reading.source.height) is None:
        return most
    # Rows that are in memory anyway can afford long batches, as long as the cores get equally many.
    threads = pl.thread_pool_size()
    rounds = max(height // max(most, min(16 * most, 2**22), BATCH_ROWS) // threads, 1)
    return math.ceil(height / rounds / threads)


def tally_in_batches(reading: Reading, recipe: Callable[[Reading], Recipe]) -> list[Tally]:
    """Each model's Tally from one read, at once."""
    return [tally for tally, _ in curves_in_batches(reading, recipe, Request([]))]


def _with_top(recipe: Recipe, request: Request) -> Recipe:
    rows = recipe.reading.rows
    top = pl.when(among(pl.lit(True), rows.counted)).then(rows.score.values)
    return replace(recipe, sums={**recipe.sums, _TOP: top}) if request.has_top else recipe


def _class_rows(reading: Reading, is_positive: bool, request: Request) -> pl.DataFrame:
    """The keys, `score` and sums of the rows of one class that count."""
    rows, source = reading.rows, reading.source
    score = rows.score.values
    if rows.score.dtype == pl.Int128:  # NumPy has no such type, and the checks refuse an overflow
        score = score.cast(pl.Int64, strict=False)
    picked = source.plan.filter(
        among(rows.is_positive if is_positive else ~rows.is_positive, rows.counted)
    )
    columns = picked.with_columns(score=score, **row_parts(rows, request.sums))
    return collect(columns.select(*reading.keys, "score", *row_parts(rows, request.sums)), 0)


def _survey(
    shape: Reading, recipes: Sequence[Recipe], request: Request, batch: pl.DataFrame
) -> list[_Survey]:
    surveys = []
    for model, recipe in enumerate(recipes):
        reading = shape.holding(batch).only(model)
        cells = collect(recipe.count(reading.source), batch.height)
        kept = {True: [_class_rows(reading, True, request)]} if request.groupings else {}
        # The margin keeps the batches of a balanced source from choosing different classes.
        if kept and request.is_symmetric and kept[True][0].height > 2 / 3 * batch.height:
            kept = {False: [_class_rows(reading, False, request)]}
        surveys.append(_Survey(cells, kept))
    return surveys


def _add_surveys(recipes: Sequence[Recipe], parts: Sequence[list[_Survey]]) -> list[_Survey]:
    return [
        _Survey(
            recipe.add([survey.cells for survey in surveys]),
            {
                is_positive: [rows for survey in surveys for rows in survey.kept[is_positive]]
                for is_positive in (True, False)
                if all(is_positive in survey.kept for survey in surveys)
            },
        )
        for recipe, *surveys in zip(recipes, *parts, strict=True)
    ]


def _anchors_are_positives(tally: Tally, survey: _Survey) -> bool:
    """Whether the positives' scores are the anchors."""
    if survey.kept:
        return next(iter(survey.kept))
    share = pl.col("count").filter(tally.rows.is_positive).sum() / pl.col("count").sum()
    return bool(tally.cells.select(share <= 0.5).collect().item())


def _keep(
    shape: Reading, anchored: Sequence[bool], request: Request, batch: pl.DataFrame
) -> list[list[pl.DataFrame]]:
    reading = shape.holding(batch)
    return [
        [_class_rows(reading.only(model), is_positive, request)]
        for model, is_positive in enumerate(anchored)
    ]


def _add_lists(parts: Sequence[list[list[pl.DataFrame]]]) -> list[list[pl.DataFrame]]:
    return [[rows for part in model for rows in part] for model in zip(*parts, strict=True)]


def _anchors(rows: pl.DataFrame, tally: Tally, request: Request) -> list[tuple[Anchors, Sums]]:
    """For each grouping, the anchors of one class's rows, and their own sums."""
    from polars_imb._counts.anchors import Anchors  # NumPy loads only when it is needed

    cells, height = tally.cells.filter(pl.col("count") > 0), tally.source.height
    sums, found = list(row_parts(tally.rows, request.sums)), []
    for keys in request.groupings:
        tops = segments = None
        if request.has_top:
            highest = per_segment(cells, keys, score=pl.col(_TOP).max().cast(rows["score"].dtype))
            tops = collect(highest.drop_nulls("score"), height)
        if keys:
            segments = collect(in_order(cells.select(keys).unique(), keys), height)
        found.append(Anchors.of(rows, sums, tops, segments))
    return found


def _count_others(
    shape: Reading,
    anchored: Sequence[bool],
    anchors: Sequence[Sequence[Anchors]],
    request: Request,
    batch: pl.DataFrame,
) -> list[list[Sums]]:
    counted = []
    for model, is_positive in enumerate(anchored):
        reading = shape.holding(batch).only(model)
        rows = _class_rows(reading, not is_positive, request)
        sums = list(row_parts(reading.rows, request.sums))
        counted.append([each.count(rows, sums) for each in anchors[model]])
    return counted


def _add_sums(parts: Sequence[list[list[Sums]]]) -> list[list[Sums]]:
    import numpy as np

    def added(first: Sums, *others: Sums) -> Sums:
        total = {name: v.astype(np.promote_types(v.dtype, np.int64)) for name, v in first.items()}
        for other, name in product(others, total):
            total[name] += other[name]
        return total

    return [list(map(added, *model)) for model in zip(*parts, strict=True)]

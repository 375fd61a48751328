"""The rows that a metric is about (the judged rows), as codes, and sums over them."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from tqdm import tqdm

from polars_imb._call.call import Call
from polars_imb._call.model import Model
from polars_imb._call.segments import in_order, join_segments
from polars_imb._counts.batches import Batches
from polars_imb._counts.classes import term_sums
from polars_imb._counts.packed_sort import Array
from polars_imb._counts.tally import Tally
from polars_imb._formulas.metric import Metric, sums_of
from polars_imb._formulas.sums import QUADRANTS, is_in, terms_in
from polars_imb._formulas.unseen import HIGHEST_WEIGHT, unseen_weight
from polars_imb._formulas.views import Quadrants
from polars_imb._polars import collect
from polars_imb._weak.features import Feature, Segment
from polars_imb._weak.profile import Profile

#: The codes of more judged rows than fit in this are not held, but made again for each count.
MAX_HELD_BYTES = 2**26
_CHUNK_ROWS = 2**17  # few enough to stay in the processor's cache

#: Features whose conditions are tried together.
type Cross = tuple[Feature, ...]
#: The cells of a Tally, a profile for each feature, and how many rows are judged.
type Survey = tuple[pl.DataFrame, list[Profile], int]
#: Segments, by the number of their `group_by` segment (their group).
type Listed = Mapping[int, Sequence[Segment]]


def progress(title: str, total: int | None, unit: str = "row") -> tqdm[Any]:
    desc = f"weak segments: {title}"
    return tqdm(
        total=total, desc=desc, unit=unit, unit_scale=True, delay=2, disable=None, leave=False
    )


def outcomes(model: Model, metric: Metric) -> tuple[pl.Expr, pl.Expr]:
    """Whether each row is judged, and if so whether it is an error."""
    assert metric.proportion is not None
    cells = {name: is_in(name, model.is_positive, model.is_flagged) for name in QUADRANTS}
    if not metric.per_class:  # summed over classes, each row is a tp or an fn of its true class
        truth, prediction = (i.cast(model.labelling.dtype) for i in (model.truth, model.prediction))
        is_right = (
            cells["tp"] | cells["tn"] if model.is_one_class else truth.values == prediction.values
        )
        cells = {"tp": is_right, "fn": ~is_right}
    hit, miss = (pl.any_horizontal(cells[name] for name in part) for part in metric.proportion)
    return hit | miss, miss if metric.better == "higher" else hit


def _unseen_weights(model: Model, metric: Metric) -> dict[str, pl.Expr]:
    """The heaviest that a right row and an error could be, from the terms of a group."""
    assert metric.proportion is not None
    c, (right, wrong) = Quadrants(pl.col), metric.proportion
    if not metric.per_class:
        return dict.fromkeys(("right", "wrong"), c.sum(HIGHEST_WEIGHT))
    if metric.better == "lower":
        right, wrong = wrong, right
    return {
        outcome: pl.max_horizontal(
            pl.max_horizontal(unseen_weight(c, q), c.sum(HIGHEST_WEIGHT, q)) for q in quadrants
        )
        for outcome, quadrants in {"right": right, "wrong": wrong}.items()
    }


@dataclass(frozen=True)
class Chunk:
    """Rows, as the columns `group`, `error`, each feature's codes, `weight` and `cluster`."""

    table: pl.DataFrame

    def codes(self, feature: Feature) -> Array:
        return self.table[str(feature.source.column)].to_numpy()

    def is_in(self, segment: Segment) -> Array:
        is_in = np.ones(self.table.height, dtype=bool)
        for feature, condition in segment.items():
            codes, span = self.codes(feature), feature.span(condition)
            is_in &= (codes >= span.start) & (codes < span.stop)
        return is_in

    def groups(self) -> dict[int, Chunk]:
        if self.table["group"].max() == 0:
            return {0: self}
        parts = self.table.partition_by("group", as_dict=True)
        return {group: Chunk(table) for (group,), table in parts.items()}

    def split(self) -> list[Chunk]:
        return [Chunk(part.rechunk()) for part in self.table.iter_slices(_CHUNK_ROWS)]

    def without(self, segments: Sequence[Segment]) -> Chunk:
        is_in = np.logical_or.reduce([self.is_in(segment) for segment in segments])
        return Chunk(self.table.filter(pl.Series(~is_in)))


class JudgedRows:
    """Checks the rows and finds the features' conditions in one read; then counts on request."""

    def __init__(self, call: Call, stack: ExitStack) -> None:
        """The rows are kept until `stack` is closed."""
        self.call, self._kind = call, call.selection.conventions.weight_kind
        model, [self.metric] = call.model, call.selection.metrics.values()
        is_judged, self._is_error = outcomes(model, self.metric)
        self._is_counted = pl.lit(True) if model.counted is None else model.counted
        self._is_judged = is_judged & self._is_counted
        self._batches = stack.enter_context(Batches(call.source, rare=self._is_judged))
        self._weight = {"weight": model.weight.as_count} if model.weight else {}
        self.has_clusters = model.cluster is not None
        self._held: list[Chunk] | None = None
        #: Under sampling weights: what an unseen right row and an unseen error weigh, by group.
        self.unseen: Array | None = None
        #: The keys of each group in order, the features, and how many rows are judged.
        self.groups, self.features, self.height = self._survey()

    def _survey(self) -> tuple[pl.DataFrame, list[Feature], int]:
        unseen = _unseen_weights(self.call.model, self.metric) if self._kind == "sampling" else {}
        terms = [term for each in unseen.values() for term in terms_in(each)]
        tally, keys, sources = Tally(self.call, sums_of(terms)), self.call.keys, self.call.features

        def count(batch: pl.DataFrame) -> Survey:
            cells = tally.count_batch(batch)
            judged = batch.filter(self._is_judged)
            if self._kind == "frequency":
                judged = judged.with_columns(frequency=self._weight["weight"].cast(pl.Float64))
            profiles = list(pool.map(lambda source: Profile.of(source, batch, judged), sources))
            bar.update(batch.height)
            return cells, profiles, judged.height

        def add(parts: Sequence[Survey]) -> Survey:
            cells, profiles, heights = zip(*parts, strict=True)
            added = [Profile.add(each) for each in zip(*profiles, strict=True)]
            return tally.add(cells), added, sum(heights)

        pool = ThreadPoolExecutor(pl.thread_pool_size())
        with pool, progress("reading", self.call.source.height) as bar:
            cells, profiles, height = self._batches.fold(count, add, height=0)
        checked = tally.check(cells).cells
        if not self.call.is_one_class:  # only the heaviest of all rows is read then
            checked = checked.with_columns(is_positive=True, is_flagged=True)
        groups = collect(in_order(term_sums(checked, keys, set(terms), pl.len()), keys), 0)
        if unseen:
            self.unseen = groups.select(**unseen).to_numpy().T
        groups = groups.with_row_index("group").select(*keys, pl.col("group").cast(pl.UInt32))
        features = [profile.feature(i) for profile, i in zip(profiles, sources, strict=True)]
        return groups, [f for f in features if f.conditions], height

    def _read(
        self, work: Callable[[Chunk], object], features: Sequence[Feature], *, only_judged: bool
    ) -> None:
        """Go through the rows again, and pass on those that count, from several threads."""
        which = self._is_judged if only_judged else self._is_counted
        keys, model = self.call.keys, self.call.model
        columns = {str(feature.source.column): feature.encode() for feature in features}
        columns |= {"error": self._is_error.cast(pl.UInt8), **self._weight}
        if self.has_clusters:
            columns["cluster"] = model.inputs["cluster"].values.hash()

        def encode(batch: pl.DataFrame) -> None:
            plan = batch.lazy().filter(which).select(*keys, **columns)
            if keys:
                plan = join_segments(plan, self.groups.lazy(), keys).drop(keys)
            else:
                plan = plan.with_columns(group=pl.lit(0, pl.UInt8))
            work(Chunk(collect(plan, batch.height).rechunk()))
            bar.update(batch.height)

        with progress("encoding", self.call.source.height) as bar:
            self._batches.fold(encode, lambda _: None, height=0, only_rare=only_judged)

    def held(self) -> list[Chunk]:
        """All the judged rows, in memory."""
        if self._held is None:
            chunks: list[Chunk] = []
            self._read(chunks.append, self.features, only_judged=True)
            self._held = Chunk(pl.concat(chunk.table for chunk in chunks)).split()
        return self._held

    def sums(self, crosses: Sequence[Cross], left_out: Listed | None = None) -> list[Array]:
        """For each cross, an array with the axes: kind of sum, error or not, group, each code.

        The kinds are the count; with weights, the rows; and with sampling weights, their squares.
        With `left_out`, only its groups are summed, without the rows of its segments.
        """
        kinds = {None: 1, "frequency": 2, "sampling": 3}[self._kind]
        groups, lock = self.groups.height, Lock()
        shapes = [(2, groups, *(feature.codes for feature in cross)) for cross in crosses]
        totals = [np.zeros((kinds, math.prod(shape))) for shape in shapes]

        def add(chunk: Chunk) -> None:
            height = chunk.table.height
            if left_out is not None:
                found = chunk.groups().items()
                rest = [part.without(left_out[g]).table for g, part in found if g in left_out]
                chunk = Chunk(pl.concat([chunk.table.clear(), *rest], rechunk=True))
            error, group = (chunk.table[name].to_numpy() for name in ("error", "group"))
            first = error.astype(np.int32) * groups + group.astype(np.int32)
            codes = {feature: chunk.codes(feature) for feature in self.features}
            addends: list[Array | None] = [None]
            if self._kind:
                weights = chunk.table["weight"].cast(pl.Float64).to_numpy()
                addends = [weights, None, weights**2][:kinds]
            for cross, total in zip(crosses, totals, strict=True):
                cell = first
                for feature in cross:
                    cell = cell * feature.codes + codes[feature]
                sums = [np.bincount(cell, addend, total.shape[1]) for addend in addends]
                with lock:
                    total += sums
                    bar.update(height)

        row_bytes = sum(1 if f.codes <= 2**8 else 4 for f in self.features) + 5 + 8 * (kinds > 1)
        pool = ThreadPoolExecutor(pl.thread_pool_size())
        with pool, progress("counting", self.height * len(crosses)) as bar:
            if self.has_clusters or self.height * row_bytes <= MAX_HELD_BYTES:
                list(pool.map(add, self.held()))
            else:
                self._read(
                    lambda c: list(pool.map(add, c.split())), self.features, only_judged=True
                )
        return [total.reshape(kinds, *shape) for total, shape in zip(totals, shapes, strict=True)]

    def sizes(self, listed: Listed) -> dict[int, list[Any]]:
        """The count of all the rows in each segment, judged or not."""
        sizes: dict[int, list[Any]] = {group: [0] * len(listed[group]) for group in listed}
        lock = Lock()

        def add(chunk: Chunk) -> None:
            for group, part in chunk.groups().items():
                weights = part.table["weight"].to_numpy() if self._kind else 1
                for place, segment in enumerate(listed.get(group, ())):
                    size = (part.is_in(segment) * weights).sum().item()
                    with lock:
                        sizes[group][place] += size

        if used := {f for segments in listed.values() for segment in segments for f in segment}:
            self._read(add, list(used), only_judged=False)
        return sizes

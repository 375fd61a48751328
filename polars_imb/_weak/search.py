"""Test every segment; then list the strongest, leave its rows out, and test the others again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_imb._counts.packed_sort import Array
from polars_imb._weak.evidence import (
    COUNT,
    ClusteredRows,
    log_tail,
    rest_of,
    z_score,
)
from polars_imb._weak.features import Feature, Segment
from polars_imb._weak.judged import Chunk, Cross, JudgedRows, progress

MAX_SEGMENTS = 10_000_000
_BLOCK = 2**16  # segments tested at a time


class Finding(NamedTuple):
    segment: Segment
    #: The counts of right rows and of errors, in the segment and in the rest of its group.
    inside: Array
    outside: Array
    p_value: float


def _crosses(features: Sequence[Feature], depth: int, groups: int) -> list[Cross]:
    sizes = range(1, min(depth, len(features)) + 1)
    crosses = [cross for size in sizes for cross in combinations(features, size)]
    segments = groups * sum(math.prod(f.conditions for f in cross) for cross in crosses)
    cells = groups * sum(math.prod(f.codes for f in cross) for cross in crosses)
    if max(segments, cells) > MAX_SEGMENTS:
        widest = max(features, key=lambda feature: feature.conditions)
        raise ValueError(
            f"the search would count {max(segments, cells):,} segments, and the limit is "
            f"{MAX_SEGMENTS:,}; {'lower depth, or ' if depth > 1 else ''}"
            f"{'search fewer group_by segments at a time, or ' if groups > 1 else ''}"
            f"leave out a feature such as {widest.source.name!r}, "
            f"which has {widest.conditions:,} conditions"
        )
    return crosses


def _by_segment(cross: Cross, sums: Array, unseen: Array | None) -> tuple[Array, Array]:
    """A cross's sums for each segment of each group along one axis, and those for each group.

    The groups' sums end with the weight of an `unseen` row, if there are sampling weights.
    """
    totals = sums.reshape(*sums.shape[:3], -1).sum(-1)
    totals = totals if unseen is None else np.concatenate([totals, unseen[None]])
    for axis, feature in enumerate(cross, 3):
        sums = feature.sum_by_condition(sums, axis)
    return sums.reshape(*sums.shape[:2], -1), totals


@dataclass(frozen=True)
class Suspects:
    """The segments of a cross that are worse than the other rows, if rows are independent."""

    cross: Cross
    #: The log of the factor by which their p-values are adjusted.
    penalty: float
    #: Each one's place along the axis of `_by_segment`, its group, sums and log p-value.
    places: Array
    groups: Array
    sums: Array
    log_p: Array
    totals: Array
    unseen: Array | None

    @classmethod
    def of(
        cls, cross: Cross, cells: Array, unseen: Array | None, share: float, alpha: float
    ) -> Suspects:
        """The cross has a `share` of the chance of a false alarm, which its segments split."""
        sums, totals = _by_segment(cross, cells, unseen)
        width = sums.shape[-1] // totals.shape[-1]
        tried = max(int(np.count_nonzero(sums[COUNT].sum(0))), 1)
        places = np.flatnonzero(sums[COUNT, 1])
        blocks = np.array_split(places, len(places) // _BLOCK + 1)
        z = np.concatenate([z_score(sums[..., b], totals[..., b // width]) for b in blocks])
        is_worse = z > max(-NormalDist().inv_cdf(alpha * share / tried), 0)
        places, penalty = places[is_worse], math.log(tried / share)
        log_p = log_tail(z[is_worse]) + penalty
        return cls(
            cross, penalty, places, places // width, sums[..., places], log_p, totals, unseen
        )

    def segment(self, index: int) -> Segment:
        shape = (self.totals.shape[-1], *(feature.conditions for feature in self.cross))
        _, *conditions = np.unravel_index(self.places[index], shape)
        return dict(zip(self.cross, map(int, conditions), strict=True))


class Trial(NamedTuple):
    """A suspect, tested among the rows that are left."""

    suspects: Suspects
    which: int
    inside: Array
    total: Array
    log_p: float


def _retest(suspects: Sequence[Suspects], sums: Sequence[Array] | None) -> list[tuple[Array, ...]]:
    """The suspects' sums, their groups' sums and their log p-values, from new sums if given."""
    if sums is None:
        return [(each.sums, each.totals, each.log_p) for each in suspects]
    tests: list[tuple[Array, ...]] = []
    for each, cells in zip(suspects, sums, strict=True):
        inside, totals = _by_segment(each.cross, cells, each.unseen)
        inside = inside[..., each.places]
        z = z_score(inside, totals[..., each.groups])
        tests.append((inside, totals, np.where(z > 0, log_tail(z) + each.penalty, 0)))
    return tests


def _trials(
    suspects: Sequence[Suspects], sums: Sequence[Array] | None, alpha: float
) -> Iterator[tuple[int, Iterator[Trial]]]:
    """For each group, the suspects that are still worse than the rest, strongest first."""
    tests = _retest(suspects, sums)
    cross = np.repeat(np.arange(len(suspects)), [len(each.places) for each in suspects])
    which = np.concatenate([np.arange(len(each.places)) for each in suspects])
    groups = np.concatenate([each.groups for each in suspects])
    log_p = np.concatenate([test[2] for test in tests])
    # Rounding keeps the order in which weights were added from deciding between equal segments.
    order = np.lexsort((log_p.clip(-1e38).astype(np.float32), groups))
    order = order[log_p[order] <= math.log(alpha)]

    def trial(place: int) -> Trial:
        (inside, totals, _), index = tests[cross[place]], int(which[place])
        sums = inside[..., index], totals[..., groups[place]]
        return Trial(suspects[int(cross[place])], index, *sums, log_p[place])

    found, starts = np.unique(groups[order], return_index=True)
    for group, places in zip(found, np.split(order, starts)[1:], strict=True):
        yield int(group), map(trial, places)


def _strongest(
    trials: Iterator[Trial],
    group: int,
    rows: Chunk | None,
    left_out: Sequence[Segment],
    alpha: float,
) -> tuple[Trial, float] | None:
    """The best trial and the larger of its two log p-values. `rows` are given to use clusters."""
    if rows is None:
        trial = next(trials)
        return trial, max(trial.log_p, trial.suspects.log_p[trial.which])
    best, best_rank, before, now = None, math.inf, None, None
    with progress("testing by cluster", None, "segment") as bar:
        for trial in trials:
            if trial.log_p >= best_rank:  # clusters only ever weaken the evidence
                break
            suspects, segment = trial.suspects, trial.suspects.segment(trial.which)
            before = before or ClusteredRows(rows, suspects.totals[..., group])
            now = now or (
                ClusteredRows(rows.without(left_out), trial.total) if left_out else before
            )
            z = now.z_scores(segment, trial.inside)
            rank, log_p = log_tail(z) + suspects.penalty
            bar.update()
            if rank >= best_rank or log_p > math.log(alpha):
                continue
            z = before.z_scores(segment, suspects.sums[..., trial.which])
            log_p = max(log_p, log_tail(z)[1] + suspects.penalty, suspects.log_p[trial.which])
            if log_p <= math.log(alpha):
                best, best_rank = (trial, log_p), rank
    return best


def _is_same_fault(listed: Segment, other: Segment) -> bool:
    """A fault seldom starts at a decile, and so shows again with its cuts moved."""
    return other.keys() <= listed.keys() and all(
        feature.is_recut(condition, other.get(feature)) for feature, condition in listed.items()
    )


def search(judged: JudgedRows, depth: int, top: int, level: float) -> dict[int, list[Finding]]:
    """The weak segments of each group that has any, strongest first."""
    alpha, crosses = 1 - level, _crosses(judged.features, depth, judged.groups.height)
    if not crosses:
        return {}
    # A weighted Bonferroni rule. Each further feature divides a cross's share by the number of
    # features, so a narrower segment comes first only if it fits clearly better.
    shares = np.array([float(len(judged.features)) ** -len(cross) for cross in crosses])
    parts = zip(crosses, judged.sums(crosses), shares / shares.sum(), strict=True)
    suspects = [
        Suspects.of(cross, sums, judged.unseen, share, alpha) for cross, sums, share in parts
    ]
    suspects = [each for each in suspects if len(each.places)]
    rows = {}
    if suspects and judged.has_clusters:
        rows = Chunk(pl.concat((chunk.table for chunk in judged.held()), rechunk=True)).groups()
    findings: dict[int, list[Finding]] = {}
    left_out: dict[int, list[Segment]] = {}
    sums = None
    while suspects:
        going_on = {}
        for group, trials in _trials(suspects, sums, alpha):
            gone = left_out.get(group, [])
            if (best := _strongest(trials, group, rows.get(group), gone, alpha)) is None:
                continue
            (trial, log_p), listed = best, findings.setdefault(group, [])
            segment = trial.suspects.segment(trial.which)
            if not any(_is_same_fault(finding.segment, segment) for finding in listed):
                inside = trial.suspects.sums[..., trial.which]
                outside = rest_of(inside, trial.suspects.totals[..., group])
                # As in Holm's method, a p-value is at least that of the segments above it.
                p_value = max([math.exp(log_p), *(finding.p_value for finding in listed)])
                listed.append(Finding(segment, inside[COUNT], outside[COUNT], p_value))
            if len(listed) < top:
                going_on[group] = [*gone, segment]
        left_out = going_on
        suspects = [each for each in suspects if np.isin(each.groups, list(left_out)).any()]
        if suspects:
            sums = judged.sums([each.cross for each in suspects], left_out)
    return findings

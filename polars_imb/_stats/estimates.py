"""Each entry's estimate and bounds, by the method that suits it."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
import polars as pl

from polars_imb._call.selection import Selection
from polars_imb._counts.packed_sort import Array
from polars_imb._formulas.binomial import SIDES, Trials, wilson
from polars_imb._formulas.metric import ANY_NUMBER, SCORE_KINDS, Metric, sums_of
from polars_imb._formulas.sums import COUNT, terms_in
from polars_imb._formulas.views import Classes, Quadrants
from polars_imb._polars import collect, struct
from polars_imb._stats.analysis import Analysis, analyse
from polars_imb._stats.distributions import p_value, student_quantile
from polars_imb._stats.method import Method
from polars_imb._stats.noise import Noise
from polars_imb._stats.resampling import resample
from polars_imb._stats.sample import Sample, of_curve_alone
from polars_imb._stats.tables import term_table


@dataclass
class Estimates:
    """Each array has a row for each segment, and a column for each entry. NaN is undefined."""

    #: Each model's own values. For two, the bounds and the p-value are of their difference.
    values: Array
    lower: Array
    upper: Array
    p_value: Array
    #: The fields of `Noise`, along a first axis, for the entries that have one.
    noise: Array
    #: For a proportion: the `z` of its bounds, which allows for any clusters.
    z: Array
    by_cluster: pl.DataFrame | None = None

    @classmethod
    def unknown(cls, models: int, segments: int, entries: int) -> Estimates:
        def nans(*leading: int) -> Array:
            return np.full((*leading, segments, entries), np.nan)

        return cls(nans(models), nans(), nans(), nans(), nans(len(Noise._fields)), nans())

    def of(self, segments: Array) -> Estimates:
        """Those of some segments."""
        arrays = {name: each for name, each in vars(self).items() if name != "by_cluster"}
        return Estimates(**{name: each[..., segments, :] for name, each in arrays.items()})

    @property
    def estimate(self) -> Array:
        return self.values[0] - self.values[1] if len(self.values) > 1 else self.values[0]  # type: ignore[no-any-return]


def estimate(sample: Sample, method: Method, *, needs_noise: bool = False) -> Estimates:
    selection, models = sample.call.selection, len(sample.models)
    names, shape = list(selection.entries), (sample.height, len(selection.entries))
    found = Estimates.unknown(models, *shape)
    if sample.cells.is_empty():
        return found
    is_clustered = sample.call.model.cluster is not None
    proportions = [name for name in names if models == 1 and _is_proportion(sample, name)]
    drawn = [n for n in names if n not in proportions and not is_clustered and _is_drawn(sample, n)]
    no_influence = [] if is_clustered else [*proportions, *([] if needs_noise else drawn)]
    of_steps = of_curve_alone(selection) if sample.units_are == "steps" else []
    of_cells = [name for name in names if name not in (*no_influence, *of_steps)]

    with np.errstate(all="ignore"):
        without_steps = replace(sample, rows=None, curve_values={}) if of_steps else sample
        for part, entries in ((sample, of_steps), (without_steps, of_cells)):
            if entries:
                analysis, at = analyse(part, selection.only(entries)), [*map(names.index, entries)]
                found.noise[..., at], found.values[..., at] = analysis.noise, analysis.estimates
                found.by_cluster = analysis.by_cluster
                bounded = _by_delong if method.is_delong else _by_gamma
                found.lower[:, at], found.upper[:, at], found.p_value[:, at] = bounded(
                    analysis, method
                )
        if drawn:
            at = [*map(names.index, drawn)]
            values, *bounds = resample(sample, selection.only(drawn), method)
            found.values[..., at] = values
            found.lower[:, at], found.upper[:, at], found.p_value[:, at] = bounds
        if proportions:
            at = [*map(names.index, proportions)]
            noise, z = Noise(*found.noise[..., at]), np.full((sample.height, len(at)), method.z)
            if is_clustered:
                z = student_quantile(method.z, noise.freedom) * np.sqrt(noise.design_effect)
            found.z[:, at] = z
            found.values[0][:, at], found.lower[:, at], found.upper[:, at] = _by_wilson(
                sample, selection.only(proportions), z
            )
        _tidy(found, selection)
    return found


def _is_proportion(sample: Sample, name: str) -> bool:
    """A proportion that is averaged over classes is no longer binomial."""
    metric = sample.call.selection.named(name)
    return bool(metric and metric.proportion and (sample.call.is_one_class or not metric.per_class))


def _is_drawn(sample: Sample, name: str) -> bool:
    """Whether an entry is smooth in the four counts of one class."""
    entry = sample.call.selection.only([name])
    is_of_counts = entry.kinds.isdisjoint(SCORE_KINDS) and set(sums_of(entry.terms)) <= {COUNT}
    has_kink = any(metric.is_largest_share for metric in entry.metrics.values())
    return sample.call.is_one_class and is_of_counts and not has_kink


def _by_gamma(analysis: Analysis, method: Method) -> tuple[Array, ...]:
    noise = analysis.noise
    found = noise.bound(-1, method.z), noise.bound(1, method.z)
    p = p_value(noise.distance_from_zero(), noise.freedom)
    return tuple(np.where(noise.varies, each, np.nan) for each in (*found, p))


def as_delong(noise: Noise) -> Noise:
    """With no unseen row, no skew and no bias, the noise is DeLong's."""
    nothing = np.zeros_like(noise.estimate)
    return noise._replace(bias=nothing, third_over_variance=nothing, down=nothing, up=nothing)


def _by_delong(analysis: Analysis, method: Method) -> tuple[Array, ...]:
    noise, rows = analysis.noise, analysis.rarer_class[:, None]
    error = np.where((noise.variance > 1e-24) & (rows > 1 + 1e-9), np.sqrt(noise.variance), np.nan)
    bounds = [noise.estimate - method.z * error, noise.estimate + method.z * error]
    if len(analysis.estimates) == 1:
        # A perfect ranking has no DeLong variance. But no AUC varies more than a proportion of
        # as many trials as the rarer class has rows (Birnbaum and Klose).
        trials = [
            pl.lit(pl.Series((e * rows).ravel())) for e in (noise.estimate, 1 - noise.estimate)
        ]
        widest = pl.select(
            wilson(trials[0], trials[1], side, method.z).alias(side) for side in SIDES
        )
        for side, column in enumerate(widest):
            bounds[side] = np.where(
                np.isnan(error), column.to_numpy().reshape(error.shape), bounds[side]
            )
    return *bounds, p_value(abs(noise.estimate) / error, noise.freedom)


@lru_cache(maxsize=256)  # building these takes longer than running them on a small table
def _trials(metric: Metric, is_binary: bool) -> pl.Expr:
    """A struct with a proportion's `value`, and all that its bounds need."""
    assert metric.proportion
    quadrants = Quadrants(pl.col, metric.conventions)
    view = quadrants if metric.per_class else Classes(quadrants, is_binary)
    hits, misses, weights = Trials.of(view, metric.proportion)
    fields = {"value": metric.value(pl.col, is_binary=is_binary), "hits": hits, "misses": misses}
    return struct({name: each.cast(pl.Float64) for name, each in (fields | weights).items()})


@cache  # as for `_trials`
def _bounds(*weights: str) -> list[pl.Expr]:
    trials = Trials(pl.col("hits"), pl.col("misses"), {name: pl.col(name) for name in weights})
    return [trials.bound(side, pl.col("z")).alias(side) for side in SIDES]


def _by_wilson(sample: Sample, selection: Selection, z: Array) -> Array:
    """The estimates, and their lower and upper bounds, along a first axis."""
    is_binary = sample.call.is_one_class
    metrics = (metric for name in selection.entries if (metric := selection.named(name)))
    each = pl.list([_trials(metric, is_binary) for metric in metrics]).alias("trials")
    table = term_table(sample, 0, terms_in(each))
    table = table.select_seq("segment", each) if is_binary else table.group_by("segment").agg(each)
    # With a row for each proportion, one formula bounds them all.
    rows = collect(table.explode("trials").unnest("trials"), 0)
    segments = rows["segment"].to_numpy()[:: z.shape[1]]
    weights = [name for name in rows.columns if name not in ("segment", "value", "hits", "misses")]
    rows = rows.hstack([pl.Series("z", z[segments].ravel())])
    found = collect(rows.lazy().select_seq("value", *_bounds(*weights)), 0)
    values = np.full((3, *z.shape), np.nan)
    values[:, segments] = found.to_numpy().T.reshape(3, -1, z.shape[1])
    return values


def _tidy(found: Estimates, selection: Selection) -> None:
    """Bounds stay in their metric's range, and hold the estimate."""
    ranges = (
        metric.range if (metric := selection.named(n)) else ANY_NUMBER for n in selection.entries
    )
    lowest, highest = np.array(list(ranges), dtype=float).T
    if len(found.values) > 1:
        lowest, highest = lowest - highest, highest - lowest
    value, size = found.estimate, abs(found.values).max(0)
    # A metric that cannot vary, such as a count of all rows, has no bounds.
    is_known = np.isfinite(value) & (found.upper - found.lower > 1e-9 * size)
    # Refunds can take a share of amounts out of its range, which then says nothing.
    is_inside = (lowest <= value) & (value <= highest)
    lower, upper = (
        np.where(is_inside, e.clip(lowest, highest), e) for e in (found.lower, found.upper)
    )
    found.lower = np.where(is_known, np.minimum(lower, value), np.nan)
    found.upper = np.where(is_known, np.maximum(upper, value), np.nan)
    is_tie = abs(value) <= 1e-12 * size
    found.p_value = np.where(is_tie, 1, np.where(is_known, found.p_value, np.nan))


def tabulate(segments: pl.DataFrame, selection: Selection, **columns: Array) -> pl.DataFrame:
    """A row for each segment and entry, with all that `segments` has, `metric` and the columns."""
    entries = pl.Series("metric", list(selection.entries), pl.String)
    places = np.arange(segments.height * len(entries))
    values = [pl.Series(name, each.ravel(), nan_to_null=True) for name, each in columns.items()]
    return segments[places // len(entries)].hstack([entries.gather(places % len(entries)), *values])

"""The gap between a segment and its reference: its bounds, its ratio's, and its p-value."""

from typing import Any

import numpy as np
import polars as pl

from polars_imb._call.segments import Keys
from polars_imb._counts.packed_sort import Array
from polars_imb._stats.distributions import likelihood_ratio_z, p_value, student_quantile
from polars_imb._stats.estimates import Estimates, as_delong, estimate, tabulate
from polars_imb._stats.method import Method
from polars_imb._stats.noise import Noise
from polars_imb._stats.references import references
from polars_imb._stats.sample import Sample


def gap_table(sample: Sample, method: Method, by: Keys, reference: Any) -> pl.DataFrame:
    """A row for each segment and entry, with its p-value adjusted within its group."""
    selection, every = sample.call.selection, estimate(sample, method, needs_noise=True)
    parts = []
    for judged, others, matched in references(sample, by, reference):
        found = estimate(others, method, needs_noise=True)
        with np.errstate(all="ignore"):
            shared = _covariance(every, judged, found, matched)
            columns = _gap(every.of(judged), found.of(matched), shared, method)
        parts.append(tabulate(sample.segments[judged], selection, **columns))
    if not parts:
        nothing = every.of(np.arange(0))
        return tabulate(sample.segments, selection, **_gap(nothing, nothing, nothing.lower, method))
    groups = [key for key in sample.call.keys if key not in by]
    return pl.concat(parts).with_columns(_holm(pl.col("p_value")).over(*groups, "metric"))


def _covariance(own: Estimates, judged: Array, other: Estimates, matched: Array) -> Array:
    """What the two sides' errors have in common, through the clusters that lie on both."""
    covariance = np.zeros((len(judged), own.lower.shape[1]))
    if own.by_cluster is None or other.by_cluster is None:
        return covariance
    pairs = pl.DataFrame({"pair": np.arange(len(judged)), "segment": judged, "other": matched})
    both = pairs.join(own.by_cluster, "segment").join(
        other.by_cluster.rename({"segment": "other"}), ["other", "cluster"], suffix=":other"
    )
    for entry in range(covariance.shape[1]):
        products = (both[str(entry)] * both[f"{entry}:other"]).to_numpy()
        covariance[:, entry] = np.bincount(both["pair"].to_numpy(), products, len(judged))
    return covariance


def _gap(own: Estimates, other: Estimates, covariance: Array, method: Method) -> dict[str, Array]:
    a, b = (Noise(*side.noise) for side in (own, other))
    if method.is_delong:
        a, b = as_delong(a), as_delong(b)
    correlation = np.nan_to_num(covariance / a.deviation / b.deviation).clip(-1, 1)
    gap = own.estimate - other.estimate
    ratio_lower, ratio_upper = _ratio_bounds(own, other, correlation)
    down = _margin(own.estimate - own.lower, other.upper - other.estimate, correlation)
    up = _margin(own.upper - own.estimate, other.estimate - other.lower, correlation)
    columns = {
        "estimate": own.estimate,
        "reference": other.estimate,
        "difference": gap,
        "lower": gap - down,
        "upper": gap + up,
        "ratio": np.where(other.estimate != 0, own.estimate / other.estimate, np.nan),
        "ratio_lower": ratio_lower,
        "ratio_upper": ratio_upper,
    }

    # Without clusters a proportion has no Noise, and needs none.
    pairing = np.hypot(a.deviation, b.deviation) / _margin(a.deviation, b.deviation, correlation)
    of_proportions = _of_proportions(own, other, a, b) * np.nan_to_num(pairing, nan=1)
    is_proportion = ~np.isnan(own.z)
    t = np.where(is_proportion, of_proportions, _difference(a, b, covariance).distance_from_zero())
    freedom = np.nan_to_num(np.minimum(a.freedom, b.freedom), nan=np.inf, posinf=np.inf)
    return _in_agreement(columns, t, freedom, method)


def _in_agreement(
    columns: dict[str, Array], t: Array, freedom: Array, method: Method
) -> dict[str, Array]:
    """Add the p-value. A gap that only the bounds show, or only the test, counts as not shown.

    So either the p-value becomes that of the bound, or the bound is moved past 0.
    """
    gap, needed = columns["difference"], student_quantile(method.z, freedom)
    facing_zero = np.where(gap > 0, columns["lower"], columns["upper"])
    is_in_bounds, is_in_test = np.sign(gap) * facing_zero > 0, t >= needed
    t = np.where(is_in_test & ~is_in_bounds, needed * gap / (gap - facing_zero), t)
    past_zero = gap * (1 - needed / t.clip(needed / 2))
    past_one = (1 + past_zero / columns["reference"]).clip(0)
    for side, is_facing, outer in (("lower", gap > 0, np.minimum), ("upper", gap < 0, np.maximum)):
        is_moved = is_facing & is_in_bounds & ~is_in_test
        for name, moved in ((side, past_zero), (f"ratio_{side}", past_one)):
            columns[name] = np.where(is_moved, outer(columns[name], moved), columns[name])
    return columns | {"p_value": np.where(np.isnan(columns["lower"]), np.nan, p_value(t, freedom))}


def _margin(own: Array, other: Array, correlation: Array) -> Array:
    """Each side's own margins add as errors do (MOVER), as in Newcombe's interval."""
    return np.sqrt(own**2 + other**2 - 2 * correlation * own * other)  # type: ignore[no-any-return]


def _ratio_bounds(own: Estimates, other: Estimates, correlation: Array) -> tuple[Array, Array]:
    """The ratios r at which a bound of own - r x other is 0, for values that are not negative."""
    x, y = own.estimate, other.estimate

    def roots(own_bound: Array, other_bound: Array) -> tuple[Array, Array]:
        """Of a r^2 - 2 b r + c = 0, in forms that do not cancel."""
        a, c = other_bound * (2 * y - other_bound), own_bound * (2 * x - own_bound)
        b = x * y - correlation * (x - own_bound) * (other_bound - y)
        larger = b + np.sqrt((b**2 - a * c).clip(0))
        return np.where(c == 0, c * a, c / larger), larger / a

    return (
        np.where((y > 0) & (own.lower >= 0), roots(own.lower, other.upper)[0] + 0, np.nan),
        np.where((other.lower > 0) & (x >= 0), roots(own.upper, other.lower)[1], np.nan),
    )


def _difference(a: Noise, b: Noise, covariance: Array) -> Noise:
    """The noise of a - b, with what clusters do to each side taken into it."""
    of_a, of_b = a.design_effect, b.design_effect
    apart = a.variance * of_a + b.variance * of_b
    cubes = [side.third_over_variance * side.variance * side.design_effect**2 for side in (a, b)]
    return a._replace(
        estimate=a.estimate - b.estimate,
        bias=a.bias - b.bias,
        variance=(apart - 2 * covariance).clip(0),
        third_over_variance=np.nan_to_num((cubes[0] - cubes[1]) / apart),
        down=np.maximum(a.down * of_a, b.up * of_b),
        up=np.maximum(a.up * of_a, b.down * of_b),
        design_effect=np.ones_like(of_a),
    )


def _of_proportions(own: Estimates, other: Estimates, a: Noise, b: Noise) -> Array:
    """The likelihood-ratio test, on the numbers of rows that each side's bounds are worth."""
    is_higher, rows = own.estimate > other.estimate, []
    for side, noise, faces_down in ((own, a, is_higher), (other, b, ~is_higher)):
        share, bound = side.estimate, np.where(faces_down, side.lower, side.upper)
        size = (side.z / (share - bound)) ** 2 * bound * (1 - bound)
        size /= np.nan_to_num(noise.design_effect, nan=1)
        rows.append(np.nan_to_num([size * (1 - share), size * share]))
    return likelihood_ratio_z(np.where(is_higher, rows, rows[::-1]))


def _holm(p_value: pl.Expr) -> pl.Expr:
    """Each p-value times the number that are at least as large, and never below a smaller one's."""
    scaled = p_value * p_value.rank("max", descending=True)
    running = scaled.sort_by(p_value, nulls_last=True).cum_max()
    return running.gather(p_value.rank("ordinal") - 1).clip(0, 1)

"""The few distributions and tests that the statistics need, on arrays."""

import math

import numpy as np

from polars_imb._counts.packed_sort import Array
from polars_imb._stats.arrays import ratio


def _wallace(freedom: Array) -> Array:
    """The factor in Wallace's formula, which turns Student's t into a normal deviate."""
    return (8 * freedom + 1) / (8 * freedom + 3)  # type: ignore[no-any-return]


def student_quantile(z: float, freedom: Array) -> Array:
    """The value of Student's t that is as rare as a normal `z`."""
    t = np.sqrt(freedom * np.expm1((z / _wallace(freedom)) ** 2 / freedom))
    return np.where(np.isinf(freedom), z, t)  # type: ignore[no-any-return]


def normal_tail(z: Array) -> Array:
    """The one-sided p-value."""
    return np.vectorize(math.erfc, otypes=[float])(z / math.sqrt(2)) / 2  # type: ignore[no-any-return]


def p_value(t: Array, freedom: Array) -> Array:
    """Two-sided, by Student's distribution."""
    z = _wallace(freedom) * np.sqrt(freedom * np.log1p(t**2 / freedom))
    return 2 * normal_tail(np.where(np.isinf(freedom), t, z))


def likelihood_ratio_z(table: Array) -> Array:
    """The root of the G statistic of a 2 x 2 table, which lies along the first two axes.

    It is 0 unless the first row has more than its share of the second column. Far out in the
    tail, where a correction for many tests looks, it holds and a normal test does not.
    """
    expected = ratio(table.sum(1, keepdims=True) * table.sum(0), table.sum((0, 1)))
    # Without Yates's half a row, tiny segments would raise too many false alarms.
    excess = (table[0, 1] - expected[0, 1] - 0.5).clip(0)
    shift = np.multiply.outer([[-1, 1], [1, -1]], excess)
    terms = (expected + shift) * np.log1p(ratio(shift, expected).clip(-1 + 1e-15))
    return np.sqrt(2 * terms.sum((0, 1)).clip(0))  # type: ignore[no-any-return]

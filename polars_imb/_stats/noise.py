"""Noise: the cumulants of an estimate's error, from which its bounds and p-value follow.

The error is the sum of the rows' influences and of half an unseen row's. It is taken to have the
Gamma distribution with the same mean, variance and skew, by Wilson and Hilferty's cube root.
"""

from typing import NamedTuple

import numpy as np

from polars_imb._counts.packed_sort import Array
from polars_imb._stats.distributions import student_quantile


class Noise(NamedTuple):
    """Each array has a row for each segment, and a column for each entry."""

    estimate: Array
    bias: Array
    #: The sum of the squared influences.
    variance: Array
    #: The sum of their cubes, divided by `variance` to keep it within the range of floats.
    third_over_variance: Array
    #: The furthest that one unseen row could move the estimate, either way: 0 or more.
    down: Array
    up: Array
    #: By how much clusters multiply the variance, or NaN if they are too few to tell.
    design_effect: Array
    #: For Student's t; infinite without clusters.
    freedom: Array

    def _gamma(self, sign: Array | int) -> tuple[Array, Array, Array]:
        """The mean, deviation and skewness of the error in one direction, 1 or -1."""
        # Rows that move together act as fewer rows, each with a larger influence.
        effect = self.design_effect
        unseen = np.where(np.greater(sign, 0), self.up, self.down) * effect
        seen = np.sqrt(self.variance * effect)
        deviation = np.hypot(seen, unseen / 2**0.5)
        # A row's part is like an exponential variable, whose third cumulant is twice its cube.
        of_seen = 2 * sign * self.third_over_variance * effect / deviation * (seen / deviation) ** 2
        skewness = np.nan_to_num(of_seen + (unseen / deviation) ** 3)
        mean = unseen / 2 + (-sign * self.bias).clip(0)
        return mean, deviation, np.where(abs(skewness) < 1e-5, 1e-5, skewness)

    def bound(self, sign: int, z: float) -> Array:
        mean, deviation, skewness = self._gamma(sign)
        root = 1 + skewness * student_quantile(z, self.freedom) / 6 - skewness**2 / 36
        return self.estimate + sign * (mean + deviation * 2 / skewness * (root**3 - 1))  # type: ignore[no-any-return]

    def distance_from_zero(self) -> Array:
        """The value of Student's t at which the bound that faces 0 reaches it."""
        mean, deviation, skewness = self._gamma(np.where(self.estimate > 0, -1, 1))
        root = np.cbrt(1 + skewness * (abs(self.estimate) - mean) / deviation / 2)
        return ((root - 1 + skewness**2 / 36) * 6 / skewness).clip(0)  # type: ignore[no-any-return]

    @property
    def deviation(self) -> Array:
        """The standard error, on the side where it is the larger."""
        return np.maximum(self._gamma(-1)[1], self._gamma(1)[1])

    @property
    def varies(self) -> Array:
        """Whether the estimate could be off by more than its rounding."""
        return np.sqrt(self.variance) + self.down + self.up > 1e-9 * abs(self.estimate)  # type: ignore[no-any-return]

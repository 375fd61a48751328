"""A feature's conditions, and the small whole numbers (codes) that stand for its values."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_imb._call.columns import Input
from polars_imb._counts.packed_sort import Array
from polars_imb._polars import bin_index
from polars_imb._weak import sql


@dataclass(frozen=True, eq=False)
class Feature:
    """The codes are the bins between the cuts, then the values, then one for any other value.

    The conditions are numbered too: below each cut, from each cut, then equal to each value.
    """

    source: Input
    cuts: pl.Series
    #: For a feature with cuts, these are only null and NaN.
    values: pl.Series
    has_nan: bool

    @property
    def bins(self) -> int:
        return len(self.cuts) + 1 if len(self.cuts) else 0

    @property
    def codes(self) -> int:
        return self.bins + len(self.values) + 1

    @property
    def conditions(self) -> int:
        return 2 * len(self.cuts) + len(self.values)

    def encode(self) -> pl.Expr:
        column, other = self.source.values, self.codes - 1
        dtype = pl.UInt8 if other < 2**8 else pl.UInt32
        if not self.bins:
            codes = pl.Series(np.arange(other)).cast(dtype)
            return column.replace_strict(self.values, codes, default=other, return_dtype=dtype)
        code = pl.when(~self.source.missing).then(bin_index(column, self.cuts).cast(dtype))
        for index, value in enumerate(self.values, self.bins):
            code = code.when(column.is_null() if value is None else column.is_nan()).then(index)  # type: ignore[assignment]
        return code.otherwise(other).cast(dtype)

    def span(self, condition: int) -> range:
        """The codes that meet a condition."""
        cuts = len(self.cuts)
        if condition < cuts:
            return range(condition + 1)
        if condition < 2 * cuts:
            return range(condition - cuts + 1, self.bins)
        code = self.bins + condition - 2 * cuts
        return range(code, code + 1)

    def sum_by_condition(self, sums: Array, axis: int) -> Array:
        """Turn an axis with a sum for each code into one with a sum for each condition."""
        sums = np.moveaxis(sums, axis, 0)
        bins, values = sums[: self.bins], sums[self.bins : -1]
        below, onward = bins[:-1].cumsum(axis=0), bins[:0:-1].cumsum(axis=0)[::-1]
        return np.moveaxis(np.concatenate([below, onward, values]), 0, axis)

    def is_recut(self, condition: int, other: int | None) -> bool:
        """Whether `other` is the same condition, but for the place of its cut.

        None is no condition, which is the next step beyond the widest cut.
        """
        cuts = len(self.cuts)
        if condition >= 2 * cuts:
            return condition == other
        if other is None:
            return len(self.span(condition)) == cuts
        return condition // cuts == other // cuts

    def sql(self, condition: int) -> str:
        name, cuts = self.source.name, len(self.cuts)
        if condition < cuts:
            return sql.comparison(name, "<", self.cuts.slice(condition, 1))
        if condition >= 2 * cuts:
            return sql.comparison(name, "=", self.values.slice(condition - 2 * cuts, 1))
        text = sql.comparison(name, ">=", self.cuts.slice(condition - cuts, 1))
        if self.has_nan:  # Polars puts NaN above every number
            text += " AND " + sql.comparison(name, "<>", pl.Series([float("nan")]))
        return text


#: Some features, each with one of its conditions.
type Segment = dict[Feature, int]

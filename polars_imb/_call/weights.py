"""Row weights: how they are summed without wrapping or rounding, and which are refused."""

from dataclasses import dataclass
from typing import get_args

import polars as pl

from polars_imb._call.columns import Input
from polars_imb._call.faults import Fault
from polars_imb._formulas.parameters import WeightKind
from polars_imb._polars import INT128, float_sum

_FLOAT_RANGE = 1e150  # so that a product of two counts is still a Float64


def check_weight_kind(has_weight: bool, kind: WeightKind | None, *, is_needed: bool) -> None:
    """Bounds depend on what a weight means, so a call that gives any must be told."""
    if not has_weight and kind is not None:
        raise ValueError("weight_kind describes a weight, but none was given; pass weight too")
    if (
        has_weight
        and kind not in get_args(WeightKind.__value__)
        and (is_needed or kind is not None)
    ):
        raise ValueError(
            "weight needs weight_kind='frequency' if it holds counts of rows, or "
            f"weight_kind='sampling' for survey or down-sampling weights; got {kind!r}"
        )


@dataclass(frozen=True)
class Weight(Input):
    @classmethod
    def of(cls, source: Input) -> Weight:
        numbers = source.numeric(pl.Int64(), what="weights")
        return cls(numbers.argument, numbers.name, numbers.dtype, numbers.values)

    @property
    def is_float(self) -> bool:
        return self.dtype.is_float()

    @property
    def wide(self) -> pl.Expr:
        """The weights in a dtype that is safe to sum; a missing one is null."""
        if self.is_float:
            return self.cast(pl.Float64()).values.fill_nan(None)
        return self.cast(INT128).values

    def narrow(self, total: pl.Expr) -> pl.Expr:
        """A sum of `wide` in the dtype of counts. `total_fault` reports one that does not fit."""
        return total if self.is_float else total.cast(pl.Int64, strict=False)

    @property
    def as_count(self) -> pl.Expr:
        """The weights in the dtype of counts; a missing one is null."""
        return self.wide if self.is_float else self.narrow(self.values)

    def sum(self, picked: pl.Expr) -> pl.Expr:
        """The count of some rows, all of which weigh more than 0."""
        weights = self.wide * picked
        return float_sum(weights, picked).clip(0) if self.is_float else self.narrow(weights.sum())

    def total_fault(self, total: pl.Expr) -> Fault:
        """The check on the sum of `wide`."""
        if not self.is_float:
            message = f"{self} sums to more than Int64 holds; cast it to Float64"
            return Fault(self.narrow(total).is_null(), message)
        return Fault(
            (total > _FLOAT_RANGE) | total.is_between(0, 1 / _FLOAT_RANGE, closed="none"),
            f"{self} has an infinite value, or a sum outside 1e-150 to 1e150; "
            "weights must be finite, so rescale them",
        )

"""Row weights: how they are summed without wrapping or rounding, and which are refused."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_imb._inputs.columns import Column, Input
from polars_imb._inputs.faults import Fault
from polars_imb._polars import float_sum

WeightKind: TypeAlias = Literal["frequency", "sampling"]
_FLOAT_RANGE = 1e150  # so that a product of two counts is still a Float64


def check_weight_kind(weight: Column | None, kind: WeightKind | None, *, is_needed: bool) -> None:
    """Bounds depend on what a weight means, so a call that gives any must be told."""
    if weight is None and kind is not None:
        raise ValueError("weight_kind describes a weight, but none was given; pass weight too")
    if weight is not None and kind not in get_args(WeightKind) and (is_needed or kind is not None):
        raise ValueError(
            "weight needs weight_kind='frequency' if it holds counts of rows, or "
            f"weight_kind='sampling' for survey or down-sampling weights; got {kind!r}"
        )


@dataclass(frozen=True)
class Weight:
    source: Input

    @classmethod
    def of(cls, source: Input) -> "Weight":
        return cls(source.numeric(pl.Int64(), what="weights"))

    @property
    def is_float(self) -> bool:
        return self.source.dtype.is_float()

    @property
    def wide(self) -> pl.Expr:
        """The weights in a dtype that is safe to sum; a missing one is null."""
        if self.is_float:
            return self.source.cast(pl.Float64()).values.fill_nan(None)
        return self.source.cast(pl.Int128()).values

    def narrow(self, total: pl.Expr) -> pl.Expr:
        """A sum of `wide` in the dtype of counts. `total_fault` reports one that does not fit."""
        return total if self.is_float else total.cast(pl.Int64, strict=False)

    @property
    def as_count(self) -> pl.Expr:
        """The weights in the dtype of counts; a missing one is null."""
        return self.wide if self.is_float else self.narrow(self.source.values)

    def sum(self, picked: pl.Expr) -> pl.Expr:
        """The count of some rows, all of which weigh more than 0."""
        weights = self.wide * picked
        return float_sum(weights, picked) if self.is_float else self.narrow(weights.sum())

    def total_fault(self, total: pl.Expr) -> Fault:
        """The check on the sum of `wide`."""
        if not self.is_float:
            message = f"{self.source} sums to more than Int64 holds; cast it to Float64"
            return Fault(self.narrow(total).is_null(), message)
        return Fault(
            (total > _FLOAT_RANGE) | total.is_between(0, 1 / _FLOAT_RANGE, closed="none"),
            f"{self.source} has an infinite value, or a sum outside 1e-150 to 1e150; "
            "weights must be finite, so rescale them",
        )

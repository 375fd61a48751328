"""Row weights: how they are summed without wrapping or rounding, and which are refused."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from polars_imb.checks import Fault, missing_fault
from polars_imb.inputs import Input, count_true, is_number

_FLOAT_RANGE = 1e150  # so that a product of two counts is still a Float64


@dataclass(frozen=True)
class Weight:
    source: Input

    @classmethod
    def of(cls, inputs: Mapping[str, Input]) -> "Weight | None":
        if "weight" not in inputs:
            return None
        source = inputs["weight"].plain(pl.Int64())
        if not is_number(source.dtype):
            raise TypeError(f"{source} has dtype {source.dtype}; cast it to a numeric dtype")
        return cls(source)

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
        """A sum of `wide` in the dtype of counts. `faults` reports one that does not fit."""
        return total if self.is_float else total.cast(pl.Int64, strict=False)

    @property
    def as_count(self) -> pl.Expr:
        """The weights in the dtype of counts; a missing one is null."""
        return self.wide if self.is_float else self.narrow(self.source.values)

    def tally(self) -> dict[str, pl.Expr]:
        """Aggregations that sum the weights and keep what `faults` needs to see."""
        return {
            "count": self.wide.sum(),
            "lightest": self.source.values.min().cast(pl.Float64),
            "unweighed": count_true(self.source.missing),
        }

    def faults(self, *, tallied: bool, ignore_nulls: bool) -> list[Fault]:
        """Checks on a table made by `tally`, or else on the rows."""
        total, lightest, has_missing = self.wide.sum(), self.source.values.min(), None
        if tallied:
            total, lightest = pl.col("count").sum(), pl.col("lightest").min()
            has_missing = pl.col("unweighed").sum() > 0
        faults = [
            Fault(
                lightest.cast(pl.Float64) < 0,
                f"{self.source} has negative values; weights must be 0 or more",
            ),
            Fault(
                (total > _FLOAT_RANGE) | total.is_between(0, 1 / _FLOAT_RANGE, closed="none"),
                f"{self.source} has an infinite value, or a sum outside 1e-150 to 1e150; "
                "weights must be finite, so rescale them",
            )
            if self.is_float
            else Fault(
                self.narrow(total).is_null(),
                f"{self.source} sums to more than Int64 holds; cast it to Float64",
            ),
        ]
        if ignore_nulls:
            return faults
        return [missing_fault(self.source, has_missing), *faults]


def counted_rows(
    inputs: list[Input], weight: Weight | None, *, ignore_nulls: bool
) -> pl.Expr | None:
    """Which rows count, or None if all do. A row of weight 0 makes no class or threshold."""
    conditions = [~source.missing for source in inputs] if ignore_nulls else []
    if weight:
        conditions.append((weight.source.values > 0) & ~weight.source.missing)
    return pl.all_horizontal(conditions) if conditions else None


def counted_cells(
    inputs: list[Input], weight: Weight | None, *, ignore_nulls: bool
) -> pl.Expr | None:
    """`counted_rows` for a table of tallied cells."""
    tallied = weight and Weight(weight.source.at(pl.col("count")))
    return counted_rows(inputs, tallied, ignore_nulls=ignore_nulls)


def among(condition: pl.Expr, rows: pl.Expr | None) -> pl.Expr:
    return condition if rows is None else condition & rows


def only(values: pl.Expr, rows: pl.Expr | None) -> pl.Expr:
    return values if rows is None else values.filter(rows)

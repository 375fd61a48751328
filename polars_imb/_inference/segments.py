"""Segments: a Sample at one level, with a number in place of each segment's keys."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_imb._formulas.selection import Selection
from polars_imb._inference.influence import BY_AMOUNT, COUNT, SQUARES, unit
from polars_imb._inference.of_labels import Gauge
from polars_imb._inference.sample import Sample
from polars_imb._inference.study import Study
from polars_imb._inputs.query import Keys, key_column


@dataclass(frozen=True, eq=False)
class Segments:
    sample: Sample
    keys: Keys
    study: Study

    @cached_property
    def numbers(self) -> pl.DataFrame:
        """`segment` and the keys."""
        if not self.keys:
            return pl.DataFrame({"segment": [0]}, {"segment": pl.get_index_type()})
        return self.sample.cells.select(self.keys).unique().with_row_index("segment")

    def numbered(self, table: pl.LazyFrame) -> pl.LazyFrame:
        if not self.keys:
            return table.with_columns(segment=pl.lit(0, pl.get_index_type()))
        found = table.join(self.numbers.lazy(), self.keys, nulls_equal=True, maintain_order="left")
        return found.drop(self.keys)

    @cached_property
    def cells(self) -> pl.DataFrame:
        sample = self.sample
        unused = [key for key in sample.tally.keys if key not in self.keys]
        cells = self.numbered(sample.cells.lazy().drop(unused))
        if unused and not sample.has_scores:
            cells = cells.group_by(pl.exclude(sample.sums)).agg(pl.col(sample.sums).sum())
        return cells.collect(engine="in-memory")

    @cached_property
    def classes(self) -> pl.DataFrame:
        """`segment`, `y_true` and `size`, the effective number of its rows.

        `size_by_amount` is the same if each row weighs as much as its amount.
        """
        sizes = {"size": COUNT.sum() / unit(COUNT.sum(), SQUARES.sum())}
        if "amount" in self.cells.columns:
            total, squares = (each.sum() for each in BY_AMOUNT.values())
            sizes["size_by_amount"] = (total / unit(total, squares)).fill_null(sizes["size"])
        return self.cells.group_by("segment", "y_true").agg(**sizes)

    @property
    def rarer_class(self) -> pl.DataFrame:
        return self.classes.group_by("segment").agg(pl.col("size").min())

    def keys_read(self, selection: Selection) -> pl.DataFrame:
        """`segment`, and the keys that users' expressions read."""
        read = (key for key in map(key_column, selection.keys_read) if key in self.keys)
        return self.numbers.select("segment", *read)

    def gauge(self, selection: Selection) -> Gauge:
        return Gauge(selection, self.sample.rows, self.keys_read(selection))

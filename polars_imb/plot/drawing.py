"""A function's table, made ready to draw.

Vega reads dots, brackets and quotes in a column's name as syntax. So the columns here have names
of our own, and users' names and labels only ever appear as data or as titles.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_imb._call.columns import Input
from polars_imb._polars import col

OVERALL = "overall"


@dataclass(frozen=True)
class Drawing:
    #: The fixed columns, the metrics, and `group`, which numbers each run of the same keys.
    rows: pl.DataFrame
    #: The keys of each group, in order.
    groups: pl.DataFrame
    #: The column of each metric: `metric_0`, `metric_1` and so on.
    metrics: dict[str, str]

    @classmethod
    def of(cls, table: pl.DataFrame, fixed: Sequence[str]) -> Drawing:
        """From a table of keys, then the `fixed` columns, then metrics."""
        start = table.get_column_index(fixed[0])
        keys = [col(key) for key in table.columns[:start]]
        names = table.columns[start + len(fixed) :]
        metrics = {name: f"metric_{index}" for index, name in enumerate(names)}
        rows = table.select(
            *map(col, fixed), *(col(name).alias(column) for name, column in metrics.items())
        )
        if not keys:
            return cls(rows.with_columns(group=pl.lit(0, pl.UInt32)), pl.DataFrame(), metrics)
        group = table.select(group=pl.struct(keys).rle_id()).to_series()
        groups = table.select(keys).filter(group.is_first_distinct())
        return cls(rows.with_columns(group=group), groups, metrics)

    @property
    def keys(self) -> list[str]:
        """The keys, without the column that marks the overall rows."""
        return [key for key in self.groups.columns if key != OVERALL or not self._overall_keys]

    @property
    def _overall_keys(self) -> list[str]:
        """The keys that `overall=True` added up. A user's own key may be called `overall` too."""
        if self.groups.schema.get(OVERALL) != pl.Boolean:
            return []
        before = self.groups.columns[: self.groups.get_column_index(OVERALL)]
        marked = self.groups.filter(OVERALL)
        return before if all(marked[key].null_count() == marked.height for key in before) else []

    @property
    def is_overall(self) -> pl.Expr:
        """For `rows`: whether a row is that of all segments together."""
        return self.key(OVERALL) if self._overall_keys else pl.lit(False)

    def key(self, name: str) -> pl.Expr:
        """For `rows`: the value of a key."""
        return _by_group(self.groups[name])

    def colours_and_panels(self, *, compares_models: bool) -> tuple[list[str], list[str]]:
        """The keys that get a colour, and those that get a panel."""
        return (self.keys[-1:], self.keys[:-1]) if compares_models else (self.keys, [])

    def name(self, keys: Sequence[str]) -> pl.Expr:
        """For `rows`: the values of some keys, as one text."""
        if not keys:
            return pl.lit("")
        texts = {key: _text(key, self.groups.schema[key]) for key in keys}
        values = [col(key) for key in keys]
        if added_up := [key for key in keys if key in self._overall_keys]:
            values.append(pl.col(OVERALL))
            for key in added_up:
                word = OVERALL if key == added_up[0] else None
                texts[key] = pl.when(OVERALL).then(pl.lit(word, pl.String)).otherwise(texts[key])
        names = self.groups.select(
            name=pl.concat_str(texts.values(), separator=", ", ignore_nulls=True),
            value=pl.struct(values),
        ).with_row_index()
        # Different segments can read the same, such as `overall` and a segment of that name.
        repeat = pl.col("index").first().over("value").rank("dense").over("name")
        numbered = pl.when(repeat > 1).then(pl.format("{} ({})", "name", repeat)).otherwise("name")
        return _by_group(names.select(numbered).to_series())

    def long(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Some `rows`, once for each metric: its name as `metric`, its `position` and `value`."""
        if not self.metrics:
            raise ValueError("metrics has nothing to draw; name a metric that is not a count")
        parts = (
            rows.with_columns(
                metric=pl.lit(name), position=position, value=pl.col(column).cast(pl.Float64)
            )
            for position, (name, column) in enumerate(self.metrics.items())
        )
        return pl.concat(parts).drop(self.metrics.values()).sort("group", maintain_order=True)


def _by_group(values: pl.Series) -> pl.Expr:
    return pl.lit(values).gather(pl.col("group"))


def _text(key: str, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_nested() or dtype == pl.Binary:
        raise TypeError(
            f"group_by key {key!r} has dtype {dtype}, which a chart cannot name; "
            "group by text made from it"
        )
    if dtype == pl.Duration:
        text = col(key).dt.to_string("polars")
    elif dtype in (pl.Datetime, pl.Time):
        text = col(key).cast(pl.String).str.replace(r"\.0+\b", "")
    else:
        text = Input(key, key, dtype, col(key)).text
    return text.fill_null("(null)")

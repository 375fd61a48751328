"""A VDM table, checked and arranged so that rows can look up their values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import polars as pl

from polars_imb._call.columns import Input, is_number, is_text
from polars_imb._call.faults import Fault, quote
from polars_imb.vdm.values import continuous_message, value_text

type Unseen = Literal["raise", "prior", "zero"]
COLUMNS = ("feature", "value", "label", "count", "probability")


@dataclass(frozen=True, eq=False)
class Lookup:
    """One feature's probabilities: a column per class, and a row per value."""

    #: The values, in the order of their rows. Null, then an unseen value, may follow them.
    values: pl.Enum
    probabilities: pl.DataFrame
    null_row: int | None = None
    unseen_row: int | None = None

    def row(self, text: pl.Expr) -> pl.Expr:
        """Each value's row, or null if it has none."""
        row = text.cast(self.values, strict=False).to_physical().cast(pl.UInt32)
        if self.null_row is not None:
            row = pl.when(text.is_null()).then(self.null_row).otherwise(row)
        return row if self.unseen_row is None else row.fill_null(self.unseen_row)

    def faults(self, feature: Input, row: pl.Expr) -> list[Fault]:
        """Checks of each row by itself, so that a scan still streams."""
        faults = []
        if feature.dtype.is_float():
            faults.append(Fault(feature.fractional, continuous_message(feature)))
        if self.unseen_row is None:
            value = pl.when(row.is_null()).then(feature.values)
            shown = quote(value_text(feature.at(value))).fill_null("null")
            message = pl.concat_str(
                pl.when(row.is_null()).then(pl.lit(f"{feature} has the value ")),
                shown,
                pl.lit(", which the VDM table lacks; pass unseen='prior' or unseen='zero'"),
            )
            faults.append(Fault(row.is_null(), message))
        return faults


def _refuse(reason: str) -> ValueError:
    return ValueError(f"table is not a VDM table: {reason}; make one with vdm_table")


def _checked(table: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    if not isinstance(table, pl.DataFrame | pl.LazyFrame):
        raise TypeError(f"table must be a frame made by vdm_table, not {type(table).__name__}")
    schema = table.collect_schema()
    if missing := [name for name in COLUMNS if name not in schema]:
        raise _refuse(f"it lacks the columns {missing}")
    for name in ("feature", "value"):
        if not is_text(schema[name]):
            raise ValueError(
                f"the VDM table's column {name!r} has dtype {schema[name]}, but was text when it "
                "was made; CSV turns '01234' into 1234, so store the table as Parquet"
            )
    if not (is_number(schema["count"]) and is_number(schema["probability"])):
        raise _refuse("count and probability must be numbers")
    rows = table.lazy().select(COLUMNS).cast({"value": pl.String}).collect()
    if rows.is_empty():
        raise ValueError(
            "the VDM table has no rows; make it from a frame with some rows that count"
        )
    if any(rows[name].has_nulls() for name in COLUMNS if name != "value"):
        raise _refuse("it has nulls outside the column 'value'")
    in_range = pl.col("probability").is_between(0, 1) & pl.col("count").is_finite()
    if not rows.select((in_range & (pl.col("count") >= 0)).all()).item():
        raise _refuse("it has a probability outside 0 to 1, or a negative or infinite count")
    return rows


def _by_value(rows: pl.DataFrame, classes: pl.Series) -> tuple[pl.DataFrame, ...]:
    """Three frames with a row per value: its name, and by class its counts and probabilities."""
    width, labels = len(classes), class_names(classes)
    cells = rows.cast({"feature": pl.String, "count": pl.Float64, "probability": pl.Float64}).sort(
        "feature", "value", "label", nulls_last=True
    )
    # In this order, a complete table goes through all the classes once for each value.
    place = pl.int_range(pl.len())
    is_in_place = (pl.struct("feature", "value").rle_id() == place // width) & (
        pl.col("label") == pl.lit(classes).gather(place % width)
    )
    is_cut_short = (place == pl.len() - 1) & (pl.len() % width > 0)
    misplaced = cells.select((~is_in_place | is_cut_short).arg_true().first()).item()
    if misplaced is not None:
        name = cells["feature"][misplaced - (misplaced % width > 0)]
        raise _refuse(f"feature {name!r} does not have one row for each value and class")
    values = cells.select("feature", "value").gather_every(width)
    counts, probabilities = (
        cells.select(pl.col(name).gather_every(width, i).alias(c) for i, c in enumerate(labels))
        for name in ("count", "probability")
    )
    for name in values["feature"].filter((probabilities.sum_horizontal() - 1).abs() > 1e-4):
        raise _refuse(f"the probabilities of a value of feature {name!r} do not add up to 1")
    return values, counts, probabilities


def _lookup(
    values: pl.Series, counts: pl.DataFrame, probabilities: pl.DataFrame, unseen: Unseen
) -> Lookup:
    """From one feature's rows of `_by_value`."""
    known = pl.Enum(values.drop_nulls())
    null_row = len(values) - 1 if values.has_nulls() else None
    if unseen == "raise":
        return Lookup(known, probabilities, null_row)
    totals = counts.sum()
    last = totals / totals.sum_horizontal().item() if unseen == "prior" else totals * 0.0
    return Lookup(known, pl.concat([probabilities, last], rechunk=True), null_row, len(values))


def class_names(classes: pl.Series) -> list[str]:
    """The labels as they appear in the names of output columns."""
    label = Input("table", "label", classes.dtype, pl.lit(classes))
    return pl.select(label.text).to_series().to_list()


def read_table(
    table: pl.DataFrame | pl.LazyFrame, unseen: Unseen
) -> tuple[pl.DataFrame, Mapping[str, Lookup]]:
    """The table's rows, and a lookup for each of its features."""
    if unseen not in get_args(Unseen.__value__):
        raise ValueError(f"unseen must be 'raise', 'prior' or 'zero'; got {unseen!r}")
    rows = _checked(table)
    # All features are checked and arranged at once, as each step costs more to plan than to run.
    values, counts, probabilities = _by_value(rows, rows["label"].unique().sort())
    lookups, start = {}, 0
    for size, name in values["feature"].rle().struct.unnest().iter_rows():
        own = slice(start, start + size)
        lookups[name] = _lookup(values["value"][own], counts[own], probabilities[own], unseen)
        start += size
    return rows, lookups

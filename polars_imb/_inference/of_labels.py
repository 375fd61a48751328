"""The influence of rows on metrics of labels: add some weight to a cell, and measure again.

That needs no derivative, so it serves averages and users' own expressions like any metric.
"""

from dataclasses import dataclass

import polars as pl

from polars_imb._counts.classes import binary_counts, class_table, rank_errors
from polars_imb._counts.tally import Tally
from polars_imb._formulas.selection import Selection
from polars_imb._inference.influence import COUNT, SQUARES, Influence, centres_of, column_of, unit
from polars_imb._inference.smoothing import smoothed
from polars_imb._inputs.rows import Rows, quadrants
from polars_imb._inputs.source import Source
from polars_imb._measures.averages import averaged, with_class_values
from polars_imb._polars import col

_MAX_CLASSES, _MAX_PAIRS = 2_000, 200_000_000
_BATCH = 500_000  # rows of classes that are measured at a time
_NUDGE = 1e-4  # of a cell's weight
_ROUNDING = 1e-14


def class_counts(cells: pl.DataFrame, rows: Rows, sums: list[str]) -> pl.DataFrame:
    """`segment`, `label` and the quadrants' sums: of the positive class, or of every class."""
    tally = Tally(Source.holding(cells), ["segment"], ["y_true", "y_pred"], sums, [rows])
    counts = binary_counts(tally).with_columns(label=True) if rows.is_binary else class_table(tally)
    return counts.collect(engine="in-memory")


@dataclass(frozen=True, eq=False)
class Gauge:
    """Measures many tables of class counts at once."""

    selection: Selection
    rows: Rows
    #: `segment`, and the keys that users' expressions read.
    segments: pl.DataFrame

    @property
    def names(self) -> list[str]:
        return list(map(column_of, self.selection.entries))

    def __call__(self, counts: pl.LazyFrame, table: str) -> pl.DataFrame:
        """The entries as floats, for each value of the column `table`."""
        keys = [table, *self.segments.columns[1:]]
        if len(keys) > 1:
            counts = counts.join(self.segments.lazy(), on="segment", maintain_order="left")
        if self.rows.is_binary:
            self.selection.require_rowwise()
            values = self.selection.per_row(counts, keys)
        else:
            classes = with_class_values(counts, self.selection)
            values = averaged(classes, self.rows, self.selection, keys)
        floats = (col(n).cast(pl.Float64).alias(column_of(n)) for n in self.selection.entries)
        return values.select(table, *floats).collect(engine="in-memory")


def _refuse_too_many(cells: pl.DataFrame, rows: Rows) -> None:
    """The work grows with classes times cells, and each class adds three cells of pseudo-rows."""
    classes = pl.col("y_true").append(pl.col("y_pred")).n_unique().cast(pl.Int64)
    sizes = cells.group_by("segment").agg(classes=classes, pairs=classes * (pl.len() + 3 * classes))
    most, pairs = sizes.select(pl.max("classes"), pl.sum("pairs")).row(0)
    if most > _MAX_CLASSES or pairs > _MAX_PAIRS:
        raise ValueError(
            f"{rows.truth} and its predictions make up to {most:,} classes in a segment, and "
            f"{pairs:,} pairs of a class and a cell in all, but bounds take at most "
            f"{_MAX_CLASSES:,} and {_MAX_PAIRS:,}; check that it is no ID column, or pass positive="
        )


def _pseudo_cells(cells: pl.DataFrame, rows: Rows, *, is_sampled: bool) -> pl.DataFrame:
    weight = pl.col("prior") * pl.col("unit")
    pseudo = smoothed(cells, ["y_pred"], rows, is_sampled=is_sampled).filter(weight > 0)
    pseudo = pseudo.select(
        "segment", "y_true", "y_pred", count=weight, squares=weight * pl.col("unit")
    )
    if "amount" not in cells.columns:
        return pseudo
    # An unseen row matters as much as its amount, so it gets that of the average unit of money.
    amount = pl.col("amount")
    typical = ((amount / COUNT * amount.abs()).sum() / amount.abs().sum()).fill_nan(0)
    amounts = cells.group_by("segment", "y_true").agg(amount=typical)
    pseudo = pseudo.join(amounts, on=["segment", "y_true"], how="left")
    return pseudo.with_columns(amount.fill_null(0) * COUNT)


def _added(rows: Rows, *, has_amount: bool) -> dict[str, pl.Expr]:
    """What one unit of weight in a cell adds to the counts of the class `label`."""
    truth, prediction, label = pl.col("y_true"), pl.col("y_pred"), pl.col("label")
    added = quadrants(truth == label, prediction == label)
    if has_amount:
        added |= {
            f"{name}_amount": is_in * pl.col("amount") / COUNT for name, is_in in added.items()
        }
    if rows.task.ordered:
        added |= {n: (truth == label) * e for n, e in rank_errors(rows, truth, prediction).items()}
    return added


def influence_of_labels(cells: pl.DataFrame, gauge: Gauge, prediction: str) -> Influence:
    """`prediction` is the model's column in the cells."""
    rows, names, has_amount = gauge.rows, gauge.names, "amount" in cells.columns
    sums, bands = ["count", *["amount"] * has_amount], ["amount_band"] * has_amount
    alike = cells.group_by("segment", "y_true", *bands, y_pred=prediction)
    real = alike.agg(pl.col(*sums, "squares").sum())
    _refuse_too_many(real, rows)
    pseudo = _pseudo_cells(real, rows, is_sampled=gauge.selection.options.weight_kind == "sampling")
    every = pl.concat(
        [real.with_columns(is_real=True), pseudo.with_columns(is_real=False)], how="diagonal"
    )
    totals = every.group_by("segment").agg(real=COUNT.filter("is_real").sum(), total=COUNT.sum())
    counts = class_counts(every, rows, sums).join(totals, on="segment")
    added = _added(rows, has_amount=has_amount)

    def measure(table: pl.LazyFrame, step: pl.Expr | None, by: str) -> pl.DataFrame:
        # The total stays as it was, for a metric that counts rows.
        scale = pl.col("real") / (pl.col("total") + (0 if step is None else step))
        moved = {n: pl.col(n) if step is None else pl.col(n) + step * e for n, e in added.items()}
        return gauge(table.with_columns(**{n: e * scale for n, e in moved.items()}), by)

    start = measure(counts.lazy(), None, "segment")

    def slopes(batch: pl.DataFrame, step: pl.Expr) -> pl.DataFrame:
        moved = measure(batch.lazy().join(counts.lazy(), on="segment"), step, "cell")
        both = batch.join(moved, on="cell").join(start, on="segment", suffix=":start")
        changes = {name: pl.col(name) - pl.col(f"{name}:start") for name in names}
        slope = (e * (e.abs() > _ROUNDING * pl.col(n).abs()) / step for n, e in changes.items())
        return both.select("cell", *slope)

    # How the slope changes over a step of about one row tells the metric's bend, and so its bias.
    nudge, stride = _NUDGE * COUNT, unit(COUNT, SQUARES) + COUNT / 100
    every = every.with_row_index("cell")
    widest = counts.group_by("segment").len().select(pl.col("len").max()).item()
    batches = list(every.iter_slices(max(1, _BATCH // widest)))
    near, far = (pl.concat(slopes(batch, step) for batch in batches) for step in (nudge, stride))
    every = every.join(near, on="cell").join(far, on="cell", suffix=":far")
    pulls = {
        name: pl.when("is_real")
        .then((pl.col(f"{name}:far") - pl.col(name)) / (stride - nudge) * SQUARES)
        .otherwise(pl.col(name) * COUNT)
        for name in names
    }
    place = ["segment", "y_true", prediction, *bands]
    found = every.filter("is_real").rename({"y_pred": prediction}).select(*place, *names)
    return Influence(
        gauge(class_counts(real, rows, sums).lazy(), "segment"),
        centres_of(start, every.select("segment", **pulls)),
        every.filter(~pl.col("is_real")),
        lambda table: table.join(found.lazy(), on=place, nulls_equal=True),
    )

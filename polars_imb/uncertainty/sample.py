"""The joint counts of the truth and one or two models, smoothed for resampling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import polars as pl

from polars_imb.inputs import Column, Input
from polars_imb.labelling import common_dtype
from polars_imb.labels.cells import cell_faults
from polars_imb.labels.summary import summarize
from polars_imb.labels.task import Predictions, Task
from polars_imb.query import Query, collect, join_segments, tally
from polars_imb.selection import Selection
from polars_imb.weights import counted_cells

#: Pseudo-rows that each of two true classes gets, by which models miss them. For one model this
#: is Jeffreys' prior. For two it leans on disagreement, as Bonett and Price's interval does.
_PRIOR: dict[tuple[bool, ...], float] = {
    (False,): 0.5,
    (True,): 0.5,
    (False, False): 0.25,
    (False, True): 0.75,
    (True, False): 0.75,
    (True, True): 0.25,
}


@dataclass(frozen=True, eq=False)
class Sample:
    """Checked counts, with the segments numbered in the column `segment`."""

    #: `segment` and the keys.
    segments: pl.DataFrame
    #: `segment`, `y_true`, a column per model, `count`; `scale`, the weight of one row; and
    #: `shape`, the effective number of rows with the prior. Sorted, so draws ignore row order.
    cells: pl.DataFrame
    models: list[str]
    columns: Predictions

    def measure(
        self, cells: pl.DataFrame, model: str, selection: Selection, by: str
    ) -> pl.DataFrame:
        """A model's metrics for each value of `by`, in order, as Float64 named by position."""
        keys = selection.given_read
        if keys:
            cells = cells.join(self.segments.select("segment", *keys), on="segment")
        counts = cells.lazy().select(by, *keys, "y_true", "count", y_pred=model)
        values = summarize(counts, self.columns, selection, [by, *keys]).sort(by)
        named = enumerate(selection.entries, start=1 + len(keys))
        numbers = (pl.nth(i).cast(pl.Float64).alias(str(i - 1 - len(keys))) for i, _ in named)
        return collect(values.select(numbers), cells.height)

    def per_segment(self, count: pl.Expr, model: str, selection: Selection) -> pl.Series:
        """A model's metrics if the cells had these counts: metric by metric, then by segment."""
        values = self.measure(self.cells.with_columns(count=count), model, selection, "segment")
        return pl.concat(values.get_columns())


def _plain_labels(
    models: Sequence[Predictions], names: Sequence[str]
) -> tuple[dict[str, pl.Expr], Predictions]:
    """The label columns in one dtype, as Booleans if one class is judged; and how to read them."""
    first = models[0]
    task = first.task
    if all(model.is_binary for model in models):
        dtype: pl.DataType = pl.Boolean()
        labels = [first.labelling.is_positive(first.truth)]
        labels += [model.labelling.is_positive(model.prediction) for model in models]
        task = replace(task, positive=None, labels=None, order=None)
    else:
        dtype = common_dtype(first.labelling.dtype, models[-1].labelling.dtype)
        labels = [first.truth.values, *(model.prediction.values for model in models)]
        labels = [label.cast(dtype) for label in labels]
        task = replace(task, order=first.labelling.scale)
    inputs = {
        name: Input(name, first.truth.name, dtype, pl.col(name)) for name in ("y_true", "y_pred")
    }
    inputs["weight"] = Input("weight", "", pl.Float64(), pl.col("weight"))
    columns = Predictions.of(task, inputs, ignore_nulls=False)
    return dict(zip(["y_true", *names], labels, strict=True)), columns


def _neighbours(cells: pl.LazyFrame, model: str, columns: Predictions) -> pl.LazyFrame:
    """Each true class, with the classes next to it among those that a model's metrics run over."""
    label = pl.col("y_true")
    if columns.is_binary:
        both = pl.LazyFrame({"y_true": [False, True], "occurs": True})
        classes = cells.select("segment").unique().join(both, how="cross")
    else:
        seen = [cells.select("segment", y_true=n, occurs=n == "y_true") for n in ("y_true", model)]
        classes = pl.concat(seen).group_by("segment", "y_true").agg(pl.col("occurs").any())
    order = columns.labelling.rank(label) if columns.task.ordered else label
    before, after = label.shift(1).over("segment"), label.shift(-1).over("segment")
    sides = {
        f"{model}:before": pl.coalesce(before, after, label),
        f"{model}:after": pl.coalesce(after, before, label),
    }
    return classes.sort("segment", order).with_columns(**sides).filter("occurs").drop("occurs")


def _prior_cells(cells: pl.LazyFrame, models: Sequence[str], columns: Predictions) -> pl.LazyFrame:
    """Pseudo-rows for each true class: hits, and misses that go to the classes next to it."""
    classes, *others = (_neighbours(cells, model, columns) for model in models)
    for other in others:
        classes = classes.join(other, on=["segment", "y_true"])
    # The pull on an average adds up over classes, while its noise falls with their root.
    strength = (2 / pl.len().over("segment").clip(2)).sqrt()
    return pl.concat(
        classes.select(
            "segment",
            "y_true",
            *(
                pl.col(f"{model}:{side}" if miss else "y_true").alias(model)
                for model, miss in zip(models, misses, strict=True)
            ),
            prior=strength * _PRIOR[misses] / 2,
        )
        for side in ("before", "after")
        for misses in product((False, True), repeat=len(models))
    )


def _with_scale(cells: pl.LazyFrame, labels: Sequence[str]) -> pl.LazyFrame:
    """Add the weight of one row. An empty cell borrows it from the label that explains it best.

    That is the truth if classes were down-sampled, and a prediction if flagged rows were.
    """
    count = pl.col("count")
    scale = (pl.col("squares").sum() / count.sum()).fill_nan(None)
    cells = cells.with_columns(scale.over("segment", name).alias(f"by:{name}") for name in labels)
    fits = {name: (count / pl.col(f"by:{name}")).sum().over("segment") for name in labels}
    best = pl.max_horizontal(fits.values()) * (1 - 1e-9)
    borrowed = (pl.when(fit >= best).then(pl.col(f"by:{name}")) for name, fit in fits.items())
    own = pl.when(count > 0).then(pl.col("squares") / count)
    return cells.with_columns(scale=pl.coalesce(own, *borrowed, scale.over("segment"), 1.0))


def take_sample(
    query: Query[Any], task: Task, y_true: Column, models: Mapping[str, Column], *, is_sampled: bool
) -> Sample:
    inputs = query.inputs(y_true=y_true, **models)
    names, labels = list(models), ["y_true", *models]
    sources = [
        Predictions.of(task, {**inputs, "y_pred": inputs[name]}, ignore_nulls=query.ignore_nulls)
        for name in names
    ]
    read = [source.in_columns() for source in sources]
    weight = read[0].weight
    truth, _, *weights = sources[0].countable
    rows = query.rows(truth, *(source.countable[1] for source in sources), *weights)
    squares = {"squares": weight.as_count.cast(pl.Float64).pow(2).sum()} if weight else {}
    joint = tally(rows, [*query.keys, *labels], weight, **squares)
    joint = query.checked(joint, [fault for model in read for fault in cell_faults(model)])
    present = [read[0].truth, *(model.prediction for model in read)]
    if (counted := counted_cells(present, weight, ignore_nulls=query.ignore_nulls)) is not None:
        joint = joint.filter(counted)

    keys = query.sorted(joint.select(query.keys).unique()) if query.keys else pl.LazyFrame({"_": 0})
    segments = keys.with_row_index("segment").select("segment", *query.keys).collect()
    plain, columns = _plain_labels(read, names)
    count = pl.col("count").cast(pl.Float64)
    observed = join_segments(joint, segments.lazy(), query.keys).select(
        "segment", **plain, count=count, squares="squares" if is_sampled else count
    )
    observed = query.shared(observed)
    cells = (
        pl.concat([observed, _prior_cells(observed, names, columns)], how="diagonal")
        .group_by("segment", *labels)
        .agg(pl.col("count", "squares", "prior").sum())
        .sort("segment", *labels)
    )
    cells = _with_scale(cells, labels) if is_sampled else cells.with_columns(scale=1.0)
    shape = pl.col("count") / pl.col("scale") + pl.col("prior")
    cells = cells.select("segment", *labels, "count", "scale", shape=shape)
    return Sample(segments, cells.collect(engine="in-memory"), names, columns)

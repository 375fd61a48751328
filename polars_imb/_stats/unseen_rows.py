"""The rows that a sample may have missed: in each true class, those that could matter most."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_imb._counts.packed_sort import Array
from polars_imb._counts.tally import paired
from polars_imb._formulas import unseen
from polars_imb._formulas.metric import sums_of
from polars_imb._formulas.sums import COUNT, Sum
from polars_imb._polars import collect
from polars_imb._stats.arrays import highest, lowest
from polars_imb._stats.sample import EXTREMES, Sample, floats, squares
from polars_imb._stats.tables import EVERY_CLASS, Addition, Tables


class UnseenRows(NamedTuple):
    """Each array has a row for each true class of each segment, and a column for each candidate."""

    segment: Array
    truth: Array
    prediction: Array
    weight: Array
    #: The other fields of a `Row`.
    fields: Mapping[str, Array]

    def addition(self, tables: Tables, of_curve: Mapping[str, Array]) -> Addition:
        """Each row, added whole. `of_curve` is what it does to the metrics of the curve."""
        weight = self.weight.ravel()
        sums: dict[Sum, Array] = {COUNT: weight}
        if others := [each for each in sums_of(tables.terms) if each != COUNT]:
            rows = pl.LazyFrame(
                {"weight": weight, **{n: v.ravel() for n, v in self.fields.items()}}
            )
            row = {name: pl.col(name) for name in rows.collect_schema()}
            values = rows.with_columns(each.of(**row).alias(each.column) for each in others)
            found = collect(values, 0)
            sums |= {each: floats(found, each.column) * weight for each in others}
        moved = {name: each.ravel() for name, each in of_curve.items()}
        return Addition(
            self.segment.ravel(), self.truth.ravel(), self.prediction.ravel(), sums, moved
        )


def class_weights(sample: Sample, classes: Array, size: int) -> tuple[Array, Array]:
    """The range of an unseen row's weight in each class, given the class of each cell."""
    if not sample.has_sampling_weights:
        return np.ones(size), np.ones(size)
    ends = (unseen.UNSEEN_AT_LEAST, unseen.UNSEEN_AT_MOST)
    at_least, at_most = (highest(classes, floats(sample.by_labels, e.column), size) for e in ends)
    return at_least, at_most


def weight_like(at_least: Array, at_most: Array, others: Array) -> Array:
    """An unseen row's weight, if that of other rows with its prediction is known."""
    arrays = np.broadcast_arrays(at_least, at_most, others)
    columns = (pl.lit(pl.Series(each.ravel(), nan_to_null=True)) for each in arrays)
    return pl.select(unseen.weight_like(*columns)).to_series().to_numpy().reshape(arrays[0].shape)


def binary_weights(sample: Sample, flagged: Array) -> tuple[Array, Array]:
    """By segment and class: the weight of an unseen row with the lowest score, and the highest.

    `flagged` is the weight of the rows with high scores, in the shape of the result or wider.
    """
    if not sample.has_sampling_weights:
        return np.ones((sample.height, 2, 1)), np.ones((sample.height, 2, 1))
    cells = sample.by_labels
    classes = 2 * cells["segment"].to_numpy() + cells["is_positive"].to_numpy()
    at_least, at_most = (
        e.reshape(-1, 2, 1) for e in class_weights(sample, classes, 2 * sample.height)
    )
    at_most = np.where(np.isnan(at_most), at_most[:, ::-1], at_most)
    return at_most, weight_like(at_least, at_most, flagged)


def of_one_class(tables: Tables, top_weight: Array | None) -> UnseenRows:
    """A positive and a negative, at either end of the scores and of their class's amounts.

    The first half of the candidates have the lowest score, and are not flagged. `top_weight` is
    what the rows with the highest scores weigh, if there is a curve to tell.
    """
    sample, cells, size = tables.sample, tables.sample.by_labels, tables.sample.height
    segment, (truth, is_flagged) = cells["segment"].to_numpy(), tables.classes_of(cells)
    if top_weight is None:
        flagged = np.where(is_flagged, squares(cells) / floats(cells, "count"), np.nan)
        top_weight = highest(segment, flagged, size)

    def ends(name: str, groups: Array, size: int) -> Array:
        low, high = (floats(cells, paired(e.column, tables.model)) for e in EXTREMES[name])
        return np.stack([lowest(groups, low, size), highest(groups, high, size)], axis=-1)

    read = {name for each in sums_of(tables.terms) for name in each.reads}
    is_high, amount_end = np.array(list(product((0, 1), (0, 1) if "amount" in read else (0,)))).T
    owner, is_positive = np.arange(size).repeat(2)[:, None], np.tile([0, 1], size)[:, None]
    fields = {"is_positive": is_positive == 1}
    if "score" in read:
        fields["score"] = ends("score", segment, size)[owner, is_high]
    if "threshold" in read:
        fields["threshold"] = ends("threshold", segment, size)[owner, 1]
    if "amount" in read:
        amounts = np.nan_to_num(ends("amount", 2 * segment + truth, 2 * size))
        fields["amount"] = amounts[:, amount_end]
    low, high = (each.reshape(-1, 1) for each in binary_weights(sample, top_weight[:, None, None]))
    prediction = is_high * (sample.call.model.y_pred is not None)
    return _broadcast(owner, is_positive, prediction, np.where(is_high, high, low), fields)


def of_all_classes(tables: Tables) -> UnseenRows:
    """In each class that truly occurs, a right row and some wrong ones.

    A wrong one goes to the first class, the last, the one predicted least or the one predicted
    most. The last candidate is right in every class at once, which alone can move a G-mean of 0.
    """
    sample, table, cells = tables.sample, tables.table, tables.sample.by_labels
    starts, sizes = tables.starts, tables.sizes
    truth, prediction = (c + starts[cells["segment"].to_numpy()] for c in tables.classes_of(cells))
    own = np.unique(truth)
    segment = table["segment"].to_numpy()[own]
    first, last = starts[segment], starts[segment] + sizes[segment] - 1
    predicted = np.bincount(prediction, floats(cells, "count"), table.height)
    by_size = np.lexsort((predicted, table["segment"].to_numpy()))
    other = np.stack([own, first, last, by_size[first], by_size[last], own], axis=1)
    at_least, at_most = (e[own, None] for e in class_weights(sample, truth, table.height))
    weight = at_most
    if sample.has_sampling_weights:
        by_prediction = np.bincount(prediction, squares(cells), table.height) / predicted
        weight = weight_like(at_least, at_most, by_prediction[other])
    fields = {}
    if "rank" in table.columns:
        fields["rank_error"] = abs(floats(table, "rank")[other] - floats(table, "rank")[own, None])
    if any("amount" in each.reads for each in sums_of(tables.terms)):
        low, high = (floats(cells, each.column) for each in EXTREMES["amount"])
        fields["amount"] = highest(truth, np.maximum(-low, high), table.height)[own, None]
    is_every = np.arange(6) == 5
    places = (np.where(is_every, EVERY_CLASS, c - first[:, None]) for c in (own[:, None], other))
    return _broadcast(segment[:, None], next(places), next(places), weight, fields)


def _broadcast(
    segment: Array, truth: Array, prediction: Array, weight: Array, fields: Mapping[str, Array]
) -> UnseenRows:
    segment, truth, prediction, weight, *values = np.broadcast_arrays(
        segment, truth, prediction, weight, *fields.values()
    )
    return UnseenRows(segment, truth, prediction, weight, dict(zip(fields, values, strict=True)))

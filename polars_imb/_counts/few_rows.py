"""A fast way to count few rows that each count 1, with no keys: it makes no group-by.

A group-by wakes Polars' threads, which takes several times as long as counting so few rows.
"""

from collections.abc import Sequence

import polars as pl

from polars_imb._call.call import Call
from polars_imb._counts.checks import with_checked_rows
from polars_imb._counts.classes import rest_of_class
from polars_imb._counts.counts import Counts
from polars_imb._formulas.metric import Metric, terms_of
from polars_imb._formulas.sums import COUNT, QUADRANTS
from polars_imb._polars import collect

FEW_ROWS = 20_000
_NO_CELLS = pl.LazyFrame()
_TERMS = {COUNT.term(quadrant) for quadrant in QUADRANTS}
_TN = [
    tn.alias(name)
    for name, tn in rest_of_class(pl.col, [COUNT], [], has_float_counts=False).items()
]
_NOTHING_FLAGGED = pl.DataFrame({"tp": 0, "fp": 0})


def count_few(call: Call, metrics: Sequence[Metric]) -> Counts | None:
    """The classes or the curve that some metrics read; or None if they need more than that."""
    model, task, height = call.model, call.task, call.source.height
    is_plain = not call.keys and model.counted is None and set(terms_of(metrics)) <= _TERMS
    if height is None or not (is_plain and 0 < height < FEW_ROWS):
        return None
    if model.y_pred is None and any(metric.kind == "curve" for metric in metrics):
        return _few_points(with_checked_rows(call))
    if call.is_one_class or task.labels or task.ordered:  # these are derived from cells
        return None
    rows = collect(with_checked_rows(call).source.plan, height)
    classes = few_classes(rows, call.labelling.dtype)
    return Counts(call, _NO_CELLS, (), height, quadrants=classes)


def few_classes(rows: pl.DataFrame, dtype: pl.DataType) -> pl.LazyFrame:
    """Each class's `label` and quadrants. `dtype` holds the labels of `y_true` and of `y_pred`."""
    truth, prediction = rows["y_true"].cast(dtype), rows["y_pred"].cast(dtype)
    is_hit = truth == prediction
    is_miss = ~is_hit
    labels = truth.filter(is_hit), prediction.filter(is_miss), truth.filter(is_miss)
    tp, fp, fn = (dict(each.value_counts().rows()) for each in labels)
    classes = sorted(tp | fp | fn)
    columns = (
        pl.Series(name, [counts.get(label, 0) for label in classes], pl.Int64)
        for name, counts in {"tp": tp, "fp": fp, "fn": fn}.items()
    )
    table = pl.DataFrame([pl.Series("label", classes, dtype), *columns])
    return table.lazy().select_seq(pl.all(), *_TN)


def _few_points(call: Call) -> Counts:
    import numpy as np  # it loads only when it is needed

    model = call.model
    rows = call.source.plan.select_seq(score=model.sortable_score, is_positive=model.is_positive)
    score, is_positive = (column.to_numpy() for column in collect(rows, 0))
    distinct, places = np.unique(score, return_inverse=True)
    # Each score has two slots: for its negatives, then its positives. The curve reads them from the
    # top, where two empty slots give the point that flags nothing.
    slots = np.bincount(2 * places + is_positive, minlength=2 * len(distinct) + 2)
    tp, fp = slots[::-2].cumsum(), slots[-2::-2].cumsum()
    points = pl.DataFrame([pl.Series("tp", tp), pl.Series("fp", fp)])
    quadrants = _NOTHING_FLAGGED.hstack([pl.Series("fn", tp[-1:]), pl.Series("tn", fp[-1:])])
    return Counts(call, _NO_CELLS, (), len(score), points.lazy(), quadrants.lazy())

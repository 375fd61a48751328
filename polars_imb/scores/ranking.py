"""How well scores put the positives first: ROC AUC and average precision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_imb.checks import guarded_scalar
from polars_imb.formulas import METRICS, Options, Table
from polars_imb.inputs import (
    Column,
    Columns,
    Frame,
    Getter,
    Input,
    Label,
    broadcast,
    element,
    expressions,
    with_inputs,
)
from polars_imb.labelling import Labelling, to_labels
from polars_imb.query import Query, join_segments, per_segment
from polars_imb.scores.columns import Scores
from polars_imb.scores.ranked import Curve, Detail, checked_rows, packed, without_ties
from polars_imb.selection import Metrics, Selection

DEFAULT_METRICS = ("roc_auc", "average_precision")
_SIZES = ("positives", "negatives")


def _area(name: str, get: Getter) -> pl.Expr:
    return METRICS[name](Table(get, Options(), binary=False)).alias(name)


def _detail(names: Sequence[str]) -> Detail:
    return "area" if "roc_auc" in names else "steps"


def _areas(
    query: Query[Any], rows: pl.LazyFrame, scores: Scores, names: Sequence[str]
) -> pl.LazyFrame:
    """The keys, the sizes and the named metrics of each segment."""
    curve = Curve(scores, _detail(names))
    table, columns = curve.from_rows(query, rows)
    get = curve.reader(element if query.keys else pl.col)
    values = {
        "positives": get("tp").last().fill_null(0),
        "negatives": get("fp").last().fill_null(0),
    }
    values |= {name: _area(name, get) for name in names}
    if not query.keys:
        return without_ties(table.select(**columns), columns).select(**values)
    in_list = {name: pl.col("curve").list.agg(value) for name, value in values.items()}
    return table.group_by(query.keys).agg(curve=packed(columns)).select(*query.keys, **in_list)


def _with_ignored(
    query: Query[Any], areas: pl.LazyFrame, rows: pl.LazyFrame, scores: Scores
) -> pl.LazyFrame:
    missing = pl.any_horizontal(source.missing for source in scores.inputs)
    size = scores.weight.as_count.fill_null(1) if scores.weight else pl.lit(1, pl.Int64)
    ignored = per_segment(rows, query.keys, ignored=(missing * size).sum())
    areas = join_segments(ignored, areas, query.keys).with_columns(pl.col(_SIZES).fill_null(0))
    return areas.filter(pl.any_horizontal(pl.col(*_SIZES, "ignored") > 0)) if query.keys else areas


def aggregation(
    name: str,
    y_true: Column,
    y_score: Column,
    positive: Label | None,
    weight: Column | None,
    ignore_nulls: bool,
) -> pl.Expr:
    """A metric of scores as an aggregation of rows."""

    def build(inputs: dict[str, Input]) -> pl.Expr:
        scores = Scores.of(inputs, positive, ignore_nulls=ignore_nulls)
        curve = Curve(scores, _detail([name]))
        area = curve.as_list().list.agg(_area(name, curve.reader(element)))
        return guarded_scalar(area, scores.faults(scores.rows, tallied=False))

    arguments = broadcast(expressions(y_true=y_true, y_score=y_score, weight=weight))
    return with_inputs(arguments, build).alias(name)


def ranking(
    frame: Frame,
    y_true: Column,
    y_score: Columns | Mapping[Label, Column],
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    metrics: Metrics | None = None,
) -> Frame:
    """Judge the order of the scores, with no threshold.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame. The result is of the same kind.
    y_true, y_score
        The true labels and the scores. A list for `y_score` compares several models; a
        mapping from each class to its score column gives a row per class.
    positive
        The class that high scores point to. Boolean and 0/1 labels need none.
    group_by
        Columns, expressions or selectors that define the segments.
    weight
        How many rows each row stands for.
    ignore_nulls
        Leave out rows with a missing label, score or weight, and count them in `ignored`.
    metrics
        "roc_auc", "average_precision", or aliased expressions over them. The default is both.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `positives`, `negatives` and the metrics, in one row per segment.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["ok", "fraud", "ok", "fraud"], "score": [0.1, 0.4, 0.6, 0.7]})
    >>> df.imb.ranking("y", "score", positive="fraud")
    shape: (1, 4)
    ┌───────────┬───────────┬─────────┬───────────────────┐
    │ positives ┆ negatives ┆ roc_auc ┆ average_precision │
    │ ---       ┆ ---       ┆ ---     ┆ ---               │
    │ i64       ┆ i64       ┆ f64     ┆ f64               │
    ╞═══════════╪═══════════╪═════════╪═══════════════════╡
    │ 2         ┆ 2         ┆ 0.75    ┆ 0.833333          │
    └───────────┴───────────┴─────────┴───────────────────┘
    """
    query = Query(frame, group_by, weight, ignore_nulls)
    last: list[str] = ["ignored"] if ignore_nulls else []
    given = {**query.key_columns, **{name: name for name in _SIZES}}
    selection = Selection(Options(), ["score"], given).with_metrics(
        DEFAULT_METRICS if metrics is None else metrics, fixed=(*_SIZES, *last)
    )

    def evaluate(model: Column, positive: Label | None = positive) -> pl.LazyFrame:
        inputs = query.inputs(y_true=y_true, y_score=model)
        scores = Scores.of(inputs, positive, ignore_nulls=ignore_nulls)
        scores = replace(scores, is_declared=isinstance(y_score, Mapping))
        rows, scores = checked_rows(query, scores)
        areas = _areas(query, rows, scores, selection.reads)
        if ignore_nulls:
            areas = _with_ignored(query, areas, rows, scores)
        result = selection.derive(query.sorted(areas), query.keys, *_SIZES, *last)
        return result.select(pl.exclude(last), *last) if last else result

    if not isinstance(y_score, Mapping):
        return query.finish(query.each_model(y_score, "y_score", evaluate))
    if positive is not None:
        raise ValueError("y_score already gives each class its scores; drop positive")
    classes = to_labels(y_score, "y_score") or ()
    truth = query.inputs(y_true=y_true)["y_true"].plain(pl.Series(classes, strict=False).dtype)
    labelling = Labelling.of(truth)
    labelling.validate("y_score", classes)
    labels = labelling.series(classes).sort().alias("label")
    return query.finish(query.stack(labels, lambda label: evaluate(y_score[label], label)))

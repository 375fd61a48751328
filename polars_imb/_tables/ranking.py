"""Metrics of scores, with no threshold."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import Column, Columns, Frame, Label
from polars_imb._call.driver import run
from polars_imb._call.remembered import remembered
from polars_imb._call.selection import Metrics, Selection
from polars_imb._counts.ways import count, is_native
from polars_imb._evaluation.multiclass import count_classes, judged_alike, over_classes
from polars_imb._evaluation.values import evaluate
from polars_imb._formulas.metric import SCORE_KINDS, Kind

DEFAULT_METRICS = ("roc_auc", "average_precision")


def ranking(
    frame: Frame,
    y_true: Column,
    y_score: Columns | Mapping[Label, Column],
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    overall: bool = False,
    weight: Column | None = None,
    ignore_nulls: bool = False,
    metrics: Metrics | None = None,
    average: Literal["macro", "weighted"] | None = None,
    labels: Iterable[Label] | None = None,
) -> Frame:
    """Judge the scores themselves, with no threshold: their order, or as probabilities.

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
    overall
        Add the result for all segments together, last, with null keys and `overall` true.
    weight
        How many rows each row stands for.
    ignore_nulls
        Leave out rows with a missing label, score or weight, and count them in `ignored`.
    metrics
        Metrics of scores, by name or from `imb.metric`, or aliased expressions over them.
        The default is roc_auc and average_precision. An empty list gives only the sizes.
    average
        With a mapping, "macro" or "weighted": average over the classes.
    labels
        Labels to take as meant, such as a `positive` that these rows happen to lack. An
        average runs over these classes.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `positives`, `negatives` and the metrics, in one row per segment. An average
        or a metric of all classes has `count` in place of those two sizes.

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
    call = remembered(_call, locals())
    if "multiclass" not in call.task.kinds:
        return run(frame, call, count, evaluate, is_native=is_native(call))
    together = partial(over_classes, average=average)
    return run(frame, judged_alike(call, average), count_classes, together)


def _call(arguments: Mapping[str, Any]) -> Call:
    metrics, average = arguments["metrics"], arguments["average"]
    is_mapping = isinstance(arguments["y_score"], Mapping)
    if average not in (None, "macro", "weighted"):
        raise ValueError(f"average must be 'macro' or 'weighted'; got {average!r}")
    if average and not is_mapping:
        raise ValueError("average needs a mapping from each class to its score column as y_score")
    entries = [metrics] if isinstance(metrics, str | pl.Expr) else list(metrics or ())

    def select(empty: Selection) -> Selection:
        empty = empty.allowing((*SCORE_KINDS, "multiclass") if is_mapping else SCORE_KINDS)
        given = DEFAULT_METRICS if metrics is None else entries
        is_together = average or (is_mapping and "multiclass" in empty.with_metrics(given).kinds)
        sizes = ["count"] if is_together else ["positives", "negatives"]
        return empty.with_metrics(sizes).with_metrics(
            given, fixed=sizes + ["ignored"] * arguments["ignore_nulls"]
        )

    kinds: list[Kind] = ["multiclass"] if average else []
    each_class = {**arguments, "average": None}  # the classes are averaged once each is judged
    return Call.of(each_class, ["y_score"], select, role="y_score", kinds=kinds, shows=["ignored"])

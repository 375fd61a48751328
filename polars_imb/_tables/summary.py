"""One row of metrics per segment."""

from collections.abc import Iterable, Mapping
from typing import Any

from polars_imb._call.call import Call
from polars_imb._call.columns import Column, Columns, Frame, Label
from polars_imb._call.driver import run
from polars_imb._call.remembered import remembered
from polars_imb._call.selection import Metrics, Selection
from polars_imb._call.task import Average
from polars_imb._call.thresholds import ThresholdLike
from polars_imb._counts.ways import count, is_native
from polars_imb._evaluation.values import evaluate
from polars_imb._formulas.metric import LABEL_KINDS, SCORE_KINDS
from polars_imb._formulas.parameters import WeightKind

DEFAULT_METRICS = (
    "accuracy",
    "baseline_accuracy",
    "precision",
    "recall",
    "specificity",
    "f1",
    "gmean",
)


def summary(
    frame: Frame,
    y_true: Column,
    y_pred: Columns,
    *,
    group_by: Columns | None = None,
    overall: bool = False,
    threshold: ThresholdLike | None = None,
    weight: Column | None = None,
    amount: Column | None = None,
    ignore_nulls: bool = False,
    metrics: Metrics | None = None,
    positive: Label | None = None,
    average: Average | None = None,
    labels: Iterable[Label] | None = None,
    alpha: float = 0.1,
    beta: float = 1,
    correction: float = 0,
    order: Iterable[Label] | None = None,
    zero_division: float | None = None,
    weight_kind: WeightKind | None = None,
    level: float = 0.95,
) -> Frame:
    """Judge a model in one row per segment.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame. The result is of the same kind.
    y_true, y_pred
        The true and predicted labels. A list for `y_pred` compares several models.
        With `threshold`, or with only metrics of scores, `y_pred` holds scores.
    group_by
        Columns, expressions or selectors that define the segments.
    overall
        Add the result for all segments together, last, with null keys and `overall` true.
    threshold
        Flag the scores that are at least this: a number, a column, or the result of
        `best_threshold`, matched on its keys and `model`. Its `overall` row serves the segments
        that have no threshold. `metrics` may then mix metrics of labels and of scores.
    weight
        How many rows each row stands for.
    amount
        A number for each row, such as money. It gives `tp_amount`, `fp_amount`, `fn_amount`,
        `tn_amount` and `amount_recall`, which join the default metrics.
    ignore_nulls
        Leave out rows with a missing label or weight, and count them in `ignored`.
    metrics
        Names of metrics, or aliased expressions over them. The default is positives,
        accuracy, baseline_accuracy, precision, recall, specificity, f1 and gmean.
    positive
        The class to set against all others. Boolean and 0/1 labels need none.
    average
        "macro", "weighted" or "micro": average per-class metrics over classes instead.
    labels
        The classes to average over. They are taken as meant, even if they look misspelt.
    alpha, beta, correction
        The parameters of `iba`, `fbeta` and `gmean`.
    order
        The classes from lowest to highest, for metrics of ordered classes.
    zero_division
        0 or 1, to stand in for 0/0. By default it is null.
    weight_kind, level
        For bounds such as `recall_lower`, as in `intervals`.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `count` and the metrics.

    Examples
    --------
    >>> df = pl.DataFrame({"site": list("aaabbb"), "y": [0, 1, 1, 0, 0, 0], "pred": [0, 1, 0] * 2})
    >>> cost = (5 * pl.col("fn") + pl.col("fp")).alias("cost")
    >>> df.imb.summary("y", "pred", group_by="site", metrics=["recall", "specificity", cost])
    shape: (2, 5)
    ┌──────┬───────┬────────┬─────────────┬──────┐
    │ site ┆ count ┆ recall ┆ specificity ┆ cost │
    │ ---  ┆ ---   ┆ ---    ┆ ---         ┆ ---  │
    │ str  ┆ i64   ┆ f64    ┆ f64         ┆ i64  │
    ╞══════╪═══════╪════════╪═════════════╪══════╡
    │ a    ┆ 3     ┆ 0.5    ┆ 1.0         ┆ 5    │
    │ b    ┆ 3     ┆ null   ┆ 0.666667    ┆ 1    │
    └──────┴───────┴────────┴─────────────┴──────┘
    """
    call = remembered(_call, locals())
    return run(frame, call, count, evaluate, is_native=is_native(call))


def _call(arguments: Mapping[str, Any]) -> Call:
    average = arguments["average"]
    default = [*([] if average else ["positives"]), *DEFAULT_METRICS]
    fixed = ["count", *["ignored"] * arguments["ignore_nulls"]]

    def select(empty: Selection) -> Selection:
        sized = empty.allowing(LABEL_KINDS + SCORE_KINDS).with_metrics("count")
        selection = sized.with_metrics(arguments["metrics"], default, fixed=fixed)
        selection.refuse_averaged_bounds(average)
        return selection

    return Call.of(arguments, ["y_pred"], select, shows=["ignored"])

"""Each segment against a reference."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from polars_imb._formulas.parameters import Options
from polars_imb._formulas.selection import Metrics, Selection, amount_metrics
from polars_imb._inference.contrasts import REFERENCE, with_gaps
from polars_imb._inference.estimates import estimate, tabulate
from polars_imb._inference.references import split
from polars_imb._inference.sample import Sample, take_samples
from polars_imb._inference.study import KINDS, Method, Study
from polars_imb._inputs.columns import Column, Columns, Label, to_exprs
from polars_imb._inputs.query import Query
from polars_imb._inputs.task import Average
from polars_imb._inputs.thresholds import ThresholdLike
from polars_imb._inputs.weights import WeightKind
from polars_imb._measures.models import models_for

_DEFAULT_METRICS = ("flag_rate", "recall", "fpr", "precision")
_COLUMNS = (
    "count",
    "estimate",
    "reference",
    "difference",
    "lower",
    "upper",
    "ratio",
    "ratio_lower",
    "ratio_upper",
    "p_value",
)


def gaps(
    frame: pl.DataFrame | pl.LazyFrame,
    y_true: Column,
    y_pred: Columns,
    *,
    by: Columns,
    reference: Any = None,
    group_by: Columns | None = None,
    threshold: ThresholdLike | None = None,
    weight: Column | None = None,
    weight_kind: WeightKind | None = None,
    amount: Column | None = None,
    cluster: Column | None = None,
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
    level: float = 0.95,
    method: Method | None = None,
    seed: int = 0,
    draws: int | None = None,
) -> pl.DataFrame:
    """Set each segment against a reference, and test whether they really differ.

    It serves a fairness audit (`by="sex"`) and monitoring (`by="week"`). The frame is read at
    once. For metrics of the scores' order, its columns are held in memory.

    Parameters
    ----------
    frame, y_true, y_pred
        As in `summary`.
    by
        Columns, expressions or selectors that define the segments to compare.
    reference
        None for all other rows; a value of a single `by` column; or a Boolean expression over
        the `by` columns, whose segments are pooled. Reference segments get no row.
    group_by
        Compare within each of these groups, against that group's own reference.
    metrics
        As in `intervals`. The default is flag_rate, recall, fpr and precision.
    threshold, weight, weight_kind, amount, cluster, ignore_nulls, level, method, seed, draws
        As in `intervals`.
    positive, average, labels, alpha, beta, correction, order, zero_division
        As in `summary`.

    Returns
    -------
    DataFrame
        The keys, the `by` columns, `metric`, the segment's `count` and `estimate`, and the
        `reference`'s estimate. Then their `difference` with `lower` and `upper`, and their
        `ratio` with `ratio_lower` and `ratio_upper`; these bounds hold for each segment by itself.
        `p_value` is two-sided, and Holm-adjusted over the segments compared for that metric.

    Examples
    --------
    >>> df = pl.DataFrame({"site": ["a", "b"] * 40, "y": 1, "pred": [1, 1, 1, 0] * 20})
    >>> result = df.imb.gaps("y", "pred", by="site", reference="a", metrics=["recall"])
    >>> result.select("site", "estimate", "reference", "ratio", is_real=pl.col("p_value") < 0.05)
    shape: (1, 5)
    ┌──────┬──────────┬───────────┬───────┬─────────┐
    │ site ┆ estimate ┆ reference ┆ ratio ┆ is_real │
    │ ---  ┆ ---      ┆ ---       ┆ ---   ┆ ---     │
    │ str  ┆ f64      ┆ f64       ┆ f64   ┆ bool    │
    ╞══════╪══════════╪═══════════╪═══════╪═════════╡
    │ b    ┆ 0.5      ┆ 1.0       ┆ 0.5   ┆ true    │
    └──────┴──────────┴───────────┴───────┴─────────┘
    """
    grouped = Query.at_once(frame, group_by)
    query = Query.at_once(frame, [*grouped.key_exprs, *to_exprs(by, "by")])
    groups, own_keys = grouped.keys, query.keys[len(grouped.keys) :]
    if not own_keys:
        raise ValueError("by is empty; name the columns whose segments are to be compared")
    query.reserve(("metric", *_COLUMNS))
    options = Options(alpha, beta, correction, zero_division, level, weight_kind)
    selection = Selection.of(grouped, options, KINDS, weight=weight, amount=amount).with_metrics(
        [*_DEFAULT_METRICS, *amount_metrics(amount)] if metrics is None else metrics
    )
    study = Study.of(selection, average, cluster=cluster, method=method, seed=seed, draws=draws)
    # An argument that aggregates, such as a quantile of the scores, sees its whole group.
    models = models_for(
        selection,
        grouped,
        {"y_pred": y_pred},
        y_true=y_true,
        threshold=threshold,
        weight=weight,
        amount=amount,
        cluster=cluster,
        positive=positive,
        average=average,
        labels=labels,
        order=order,
        ignore_nulls=ignore_nulls,
    )
    samples = take_samples(replace(models, query=query), study, [], holds_scores=True)

    def compared(sample: Sample) -> pl.LazyFrame:
        own, others, shared_keys = split(sample, groups, own_keys, reference)
        references = pl.concat(
            estimate(each, shared_keys, study, needs_spread=True) for each in others
        )
        found = estimate(own, query.keys, study, needs_spread=True).join(
            references, [*shared_keys, "metric"], "left", suffix=REFERENCE, nulls_equal=True
        )
        return tabulate(own, query.keys, study, with_gaps(found, groups), *_COLUMNS)

    return query.finish(query.stack(models.names, list(map(compared, samples))), 0)

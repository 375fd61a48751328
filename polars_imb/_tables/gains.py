"""What the top rows hold, for a team that can only work through so many."""

from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Integral

import polars as pl

from polars_imb._counts.by_sorting import checked_rows, sorted_curve
from polars_imb._counts.curve import Curve
from polars_imb._formulas import one_class
from polars_imb._formulas.order import gained, part_up_to, top_size
from polars_imb._formulas.parameters import Options, checked_top
from polars_imb._formulas.selection import Metrics, Selection, amount_metrics, sums_read
from polars_imb._formulas.tables import Counts
from polars_imb._inputs.columns import Column, Columns, Frame, Label
from polars_imb._inputs.models import Models, Reading
from polars_imb._inputs.query import Keys, Query, within
from polars_imb._inputs.task import BINARY_KINDS, Task
from polars_imb._inputs.weights import WeightKind
from polars_imb._measures.deferred import Result, each_model
from polars_imb._measures.thresholds import FIXED

DECILES = tuple(n / 10 for n in range(1, 11))
DEFAULT_METRICS = ("precision", "recall", "lift", "band_precision")


def gains(
    frame: Frame,
    y_true: Column,
    y_score: Columns | Mapping[Label, Column],
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    overall: bool = False,
    weight: Column | None = None,
    amount: Column | None = None,
    ignore_nulls: bool = False,
    top: Iterable[float] | None = None,
    metrics: Metrics | None = None,
    labels: Iterable[Label] | None = None,
    weight_kind: WeightKind | None = None,
    level: float = 0.95,
) -> Frame:
    """Judge the rows with the highest scores: the top 50, say, or each tenth in turn.

    Rows tied at a cut enter in proportion, so their order never matters. It holds the scores in
    memory.

    Parameters
    ----------
    frame, y_true, y_score, positive, group_by, overall, weight, ignore_nulls, labels
        As in `ranking`.
    amount
        A number for each row, as in `summary`.
    top
        Where to cut: all ints for numbers of rows, or all floats for shares of them. One that is
        past the end takes all rows. The default is the ten deciles.
    metrics
        Names of metrics of labels, or aliased expressions over them, `top` and `threshold`.
        The default is precision, recall, lift, and band_precision: the precision among the rows
        added since the cut above.
    weight_kind, level
        For bounds such as `precision_lower`, as in `intervals`.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `top`, `threshold` (the lowest score reached), `tp`, `fp`, `fn`, `tn` and the
        metrics, in one row for each cut.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 0, 0, 1, 0], "score": [0.9, 0.7, 0.7, 0.4, 0.3, 0.1]})
    >>> df.imb.gains("y", "score", top=[2, 4], metrics=["precision", "band_precision"])
    shape: (2, 8)
    ┌─────┬───────────┬─────┬─────┬─────┬─────┬───────────┬────────────────┐
    │ top ┆ threshold ┆ tp  ┆ fp  ┆ fn  ┆ tn  ┆ precision ┆ band_precision │
    │ --- ┆ ---       ┆ --- ┆ --- ┆ --- ┆ --- ┆ ---       ┆ ---            │
    │ i64 ┆ f64       ┆ f64 ┆ f64 ┆ f64 ┆ f64 ┆ f64       ┆ f64            │
    ╞═════╪═══════════╪═════╪═════╪═════╪═════╪═══════════╪════════════════╡
    │ 2   ┆ 0.7       ┆ 1.5 ┆ 0.5 ┆ 1.5 ┆ 2.5 ┆ 0.75      ┆ 0.75           │
    │ 4   ┆ 0.4       ┆ 2.0 ┆ 2.0 ┆ 1.0 ┆ 1.0 ┆ 0.5       ┆ 0.25           │
    └─────┴───────────┴─────┴─────┴─────┴─────┴───────────┴────────────────┘
    """
    query, cuts = Query.of(frame, group_by, overall), _to_cuts(DECILES if top is None else top)
    query.reserve(["top", *FIXED])
    if metrics is None:
        metrics = [*DEFAULT_METRICS, *amount_metrics(amount)]
    given = {"top": cuts.dtype, "threshold": pl.Float64(), "band_precision": pl.Float64()}
    options = Options(level=level, weight_kind=weight_kind)
    selection = Selection.of(
        query, options, BINARY_KINDS, given=given, weight=weight, amount=amount
    )
    selection = selection.with_metrics(metrics, fixed=("top", *FIXED))
    task = Task.of(positive=positive, labels=labels, ignore_nulls=ignore_nulls)
    models = Models.of_scores(query, task, y_score, y_true=y_true, weight=weight, amount=amount)

    def tabulate(reading: Reading) -> list[Result]:
        return [
            Result(query.each_grouping(partial(_at_cuts, one, selection, cuts)), one.source.height)
            for one in checked_rows(reading).each()
        ]

    return each_model(query, models, tabulate)


def _to_cuts(top: Iterable[float]) -> pl.Series:
    if isinstance(top, str) or not isinstance(top, Iterable):
        raise TypeError(f"top must be a list, such as [50, 100] or [0.01, 0.1]; got {top!r}")
    cuts = [checked_top(value, "top") for value in top]
    if len({isinstance(cut, Integral) for cut in cuts}) != 1:
        raise ValueError(
            f"top must be all ints (rows) or all floats (shares), at least one; got {cuts}"
        )
    return pl.Series("top", cuts).unique().sort()


def _at_cuts(reading: Reading, selection: Selection, cuts: pl.Series, keys: Keys) -> pl.LazyFrame:
    is_share = cuts.dtype.is_float()

    def scores_at_cuts(scores: pl.Expr) -> pl.Expr:
        places = top_size(pl.lit(cuts), scores.len(), is_share=is_share).ceil().cast(pl.Int64) - 1
        return scores.gather(places, null_on_oob=True).drop_nulls()

    curve = sorted_curve(reading, keys, sums_read(selection.metrics.values()), scores_at_cuts)
    counts = _interpolated(curve, cuts)
    band = one_class.precision(Counts(lambda name: gained(pl.col(name)), Options()))
    return selection.per_row(
        counts.with_columns(band_precision=within(band, keys)), keys, "top", *FIXED
    )


def _interpolated(curve: Curve, cuts: pl.Series) -> pl.LazyFrame:
    """The counts at each cut, which lies on the straight line between two points of the curve."""
    keys, flagged = curve.keys, pl.col("flagged")
    segment = pl.struct(keys).rle_id() if keys else pl.lit(0, pl.UInt32)
    points = (
        curve.counts()
        .with_columns(segment=segment, flagged=(pl.col("tp") + pl.col("fp")).cast(pl.Float64))
        .with_columns(
            gained(pl.col(name)).alias(f"step:{name}") for name in [*curve.running, "flagged"]
        )
        .cache()
    )
    size = top_size(pl.col("top"), flagged, is_share=cuts.dtype.is_float())
    wanted = (
        points.group_by("segment", maintain_order=True)
        .agg(flagged.last())
        .join(cuts.to_frame().lazy(), how="cross", maintain_order="left_right")
        .select("segment", "top", size=size)
    )
    reached = wanted.join_asof(
        points,
        left_on="size",
        right_on="flagged",
        by="segment",
        strategy="forward",
        check_sortedness=False,
    )
    unreached = 1 - part_up_to(pl.col("size"), flagged, pl.col("step:flagged"))
    columns: dict[str, pl.Expr] = {"threshold": pl.when(pl.col("size") > 0).then("threshold")}
    for name in curve.running:
        below = {"tp": "fn", "fp": "tn"}[name[:2]] + name[2:]
        columns[name] = pl.col(name) - unreached * pl.col(f"step:{name}")
        columns[below] = pl.col(below) + unreached * pl.col(f"step:{name}")
    return reached.select(*keys, "top", **columns)

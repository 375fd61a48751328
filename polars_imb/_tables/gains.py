"""What the top rows hold, for a team that can only work through so many."""

from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Integral

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import Column, Columns, Frame, Label
from polars_imb._call.driver import run
from polars_imb._call.segments import in_order
from polars_imb._call.selection import Metrics, Selection
from polars_imb._counts.by_sorting import count_sorted
from polars_imb._counts.counts import Counts
from polars_imb._counts.curve import previous, running, with_terms
from polars_imb._evaluation.search import FIXED
from polars_imb._formulas import one_class
from polars_imb._formulas.metric import (
    BINARY_KINDS,
)
from polars_imb._formulas.parameters import WeightKind, rows_or_share
from polars_imb._formulas.steps import part_up_to, top_size
from polars_imb._formulas.sums import COUNT, QUADRANTS
from polars_imb._formulas.views import Quadrants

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
    arguments = locals()
    cuts, fixed = _to_cuts(DECILES if top is None else top), ("top", *FIXED)

    def select(empty: Selection) -> Selection:
        given = {"top": cuts.dtype, "threshold": pl.Float64(), "band_precision": pl.Float64()}
        return empty.allowing(BINARY_KINDS, **given).with_metrics(
            metrics, DEFAULT_METRICS, fixed=fixed
        )

    def scores_at_cuts(scores: pl.Expr) -> pl.Expr:
        sizes = top_size(pl.lit(cuts), scores.len(), is_share=cuts.dtype.is_float())
        return scores.gather(sizes.ceil().cast(pl.Int64) - 1, null_on_oob=True).drop_nulls()

    call = Call.of(arguments, ["y_score"], select, role="y_score", reserves=fixed)
    at_cuts = partial(count_sorted, terms=call.selection.terms, pick=scores_at_cuts)
    return run(frame, call, at_cuts, partial(_at_cuts, cuts=cuts))


def _to_cuts(top: Iterable[float]) -> pl.Series:
    if isinstance(top, str) or not isinstance(top, Iterable):
        raise TypeError(f"top must be a list, such as [50, 100] or [0.01, 0.1]; got {top!r}")
    cuts = [rows_or_share("top", value) for value in top]
    if len({isinstance(cut, Integral) for cut in cuts}) != 1:
        raise ValueError(
            f"top must be all ints (rows) or all floats (shares), at least one; got {cuts}"
        )
    return pl.Series("top", cuts).unique().sort()


def _at_cuts(counts: Counts, *, cuts: pl.Series) -> pl.LazyFrame:
    keys, selection = counts.call.keys, counts.call.selection
    table = with_terms(in_order(_interpolated(counts, cuts), keys), counts, selection.terms)
    band = one_class.precision(Quadrants(lambda name: pl.col(name) - previous(name, keys)))
    return selection.per_row(table.with_columns_seq(band_precision=band), keys, "top", *FIXED)


def _interpolated(counts: Counts, cuts: pl.Series) -> pl.LazyFrame:
    """The counts at each cut, which lies on the straight line between two points of the curve."""
    keys, flagged = counts.call.keys, pl.col("flagged")
    sums = (COUNT, *running(counts.call.selection.terms))
    columns = [each.term(quadrant).column for each in sums for quadrant in QUADRANTS]
    segment = pl.struct(keys).rle_id() if keys else pl.lit(0, pl.UInt32)
    points = (
        counts.curve.with_columns_seq(
            segment=segment, flagged=(pl.col("tp") + pl.col("fp")).cast(pl.Float64)
        )
        .with_columns_seq(pl.col(*columns, "flagged").shift().name.prefix("previous_"))
        .cache()
    )
    size = top_size(pl.col("top"), flagged, is_share=cuts.dtype.is_float())
    wanted = (
        points.group_by("segment", maintain_order=True)
        .agg(flagged.last())
        .join(cuts.to_frame().lazy(), how="cross", maintain_order="left_right")
        .select_seq("segment", "top", size=size)
    )
    reached = wanted.join_asof(
        points,
        left_on="size",
        right_on="flagged",
        by="segment",
        strategy="forward",
        check_sortedness=False,
    )
    part = part_up_to(pl.col("size"), pl.col("previous_flagged"), flagged)

    def at_cut(column: str) -> pl.Expr:
        end, start = pl.col(column), pl.col(f"previous_{column}")
        return pl.when(pl.col("size") < flagged).then(start + part * (end - start)).otherwise(end)

    threshold = pl.when(pl.col("size") > 0).then("threshold")
    return reached.select_seq(*keys, "top", threshold, **{name: at_cut(name) for name in columns})

"""The influence of rows on metrics of the scores' order, from the steps of their curve."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import polars as pl
import polars.selectors as cs

from polars_imb._counts.curve import Curve
from polars_imb._formulas.metric import Metric
from polars_imb._formulas.order import gained
from polars_imb._inference.influence import COUNT, PSEUDO_ROWS, Influence, centres_of, unit
from polars_imb._inference.segments import Segments
from polars_imb._inputs.models import suffix
from polars_imb._polars import collect

_CLASSES = {"tp": "positives", "fp": "negatives"}


def influence_of_curve(segments: Segments, metrics: Mapping[str, Metric], model: int) -> Influence:
    sample, is_delong = segments.sample, segments.study.is_delong
    curve = sample.curve(model, segments.keys, segments.study)
    estimates = collect(segments.numbered(curve.measure(metrics)), curve.height)
    points = curve.points if sample.has_scores or is_delong else _thinned(curve)
    curve = replace(curve, points=segments.numbered(points), keys=["segment"])
    steps = _steps(curve)
    smoothed = _with_running_sums(steps if is_delong else _with_pseudo_rows(steps))
    both = pl.concat(_of_class(smoothed, metrics, side) for side in (0, 1))
    real, pseudo_rows = both.filter("is_real"), both.filter(~pl.col("is_real"))

    def measure(points: pl.DataFrame) -> pl.DataFrame:
        return (
            replace(curve, points=points.lazy().sort("segment", maintain_order=True))
            .measure(metrics)
            .collect(engine="in-memory")
        )

    # What the pseudo-rows do beyond their influence shows how the metric bends, and so its bias.
    names = list(metrics)
    pulls = [
        pseudo_rows.select("segment", pl.col(names) * COUNT),
        measure(_with_running_sums(steps)),
    ]
    pulls.append(estimates.select("segment", -pl.col(names)))  # so that thinning cancels
    centres = estimates if is_delong else centres_of(measure(smoothed), pl.concat(pulls))
    if sample.has_scores:
        add_to = partial(_traced, real, f"y_score{suffix(model)}")
    else:
        add_to = partial(_appended, real)
    return Influence(estimates, centres, pseudo_rows, add_to)


def _thinned(curve: Curve) -> pl.LazyFrame:
    """Far from both ends of a long curve, neighbouring points tell the same: keep some of them."""
    # The points kept lie at squared distances from an end, and the first 2,000 all stay.
    last = pl.len().cast(pl.Int64) - 1
    near = (pl.int_range((last * 4000).sqrt().cast(pl.Int64) + 2) ** 2 // 8000).clip(0, last)
    kept = pl.all().gather(near.append(last - near).unique().sort())
    if not curve.keys:
        return curve.points.select(kept)
    return curve.points.group_by(curve.keys).agg(kept).explode(~cs.by_name(curve.keys))


def _steps(curve: Curve) -> pl.DataFrame:
    """Each step that has rows: its `threshold`, the `next` one, and each class's sums."""
    threshold = pl.col("threshold").cast(pl.Float64)
    columns = {"threshold": threshold, "next": threshold.shift(-1)}
    for running, name in _CLASSES.items():
        squares = f"{running}_squares" if "squares" in curve.sums else running
        columns |= {name: gained(pl.col(running)), f"{name}_squares": gained(pl.col(squares))}
    columns = {name: value.cast(pl.Float64).over("segment") for name, value in columns.items()}
    steps = curve.points.select("segment", is_real=True, **columns)
    return steps.filter(pl.sum_horizontal(_CLASSES.values()) > 0).collect(engine="in-memory")


def _with_pseudo_rows(steps: pl.DataFrame) -> pl.DataFrame:
    """Give each class a pseudo-row above all scores, and one below."""

    def pseudo_row(name: str) -> pl.DataFrame:
        weight = unit(pl.col(name).sum(), pl.col(f"{name}_squares").sum())
        sums = {name: PSEUDO_ROWS * weight, f"{name}_squares": PSEUDO_ROWS * weight**2}
        return steps.group_by("segment").agg(**sums).with_columns(is_real=False)

    positive, negative = map(pseudo_row, _CLASSES.values())
    steps = pl.concat([positive, negative, steps, negative, positive], how="diagonal")
    return steps.with_columns(pl.col("^(positives|negatives).*$").fill_null(0))


def _with_running_sums(steps: pl.DataFrame) -> pl.DataFrame:
    sums = {running: pl.col(name).cum_sum().over("segment") for running, name in _CLASSES.items()}
    return steps.with_columns(**sums)


def _of_class(steps: pl.DataFrame, metrics: Mapping[str, Metric], side: int) -> pl.DataFrame:
    """The positives (side 0) or the negatives of each step, with their influence on each metric."""
    own = list(_CLASSES.values())[side]
    influences = {
        name: metric.slopes(**metric.parameters)[side].over("segment").fill_nan(None)
        for name, metric in metrics.items()
        if metric.slopes
    }
    sums = {"y_true": pl.lit(side == 0), "count": pl.col(own), "squares": pl.col(f"{own}_squares")}
    found = steps.lazy().select("segment", "is_real", "threshold", "next", **sums, **influences)
    return found.filter(COUNT > 0).collect(engine="in-memory")


def _appended(steps: pl.DataFrame, cells: pl.LazyFrame) -> pl.LazyFrame:
    """The steps stand in for cells that have no scores, whose own influence stays null."""
    return pl.concat([cells, steps.lazy()], how="diagonal")


def _traced(steps: pl.DataFrame, score: str, rows: pl.LazyFrame) -> pl.LazyFrame:
    """Give each row the influence of its step."""
    import numpy as np

    # A step with no threshold of its own holds the scores above that of the next step.
    above_next = pl.Series(np.nextafter(steps["next"].to_numpy(), math.inf), nan_to_null=True)
    steps = steps.with_columns(lowest=pl.coalesce("threshold", above_next, -math.inf))
    starts = steps.lazy().drop("is_real", "threshold", "next", "count", "squares").sort("lowest")
    rows = rows.with_columns(lowest=pl.col(score).cast(pl.Float64)).sort("lowest")
    return rows.join_asof(starts, on="lowest", by=["segment", "y_true"], check_sortedness=False)

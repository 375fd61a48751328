"""Bounds for metrics of predicted labels, all found from the counts."""

from dataclasses import replace

import polars as pl

from polars_imb.formulas import METRICS
from polars_imb.selection import Selection
from polars_imb.uncertainty.sample import Sample
from polars_imb.uncertainty.study import Study
from polars_imb.uncertainty.wilson import TRIALS, wilson

_ROUNDING = 1e-9


def _rows(sample: Sample, selection: Selection, *unknown: str) -> pl.DataFrame:
    """`metric`, the keys, and null columns: metric by metric, then by segment."""
    metrics = pl.DataFrame({"metric": list(selection.entries)})
    rows = metrics.join(sample.segments, how="cross", maintain_order="left_right")
    return rows.with_columns(pl.lit(None, pl.Float64).alias(name) for name in unknown)


def _estimates(sample: Sample, selection: Selection, names: list[str]) -> pl.DataFrame:
    return _rows(sample, selection).with_columns(
        sample.per_segment(pl.col("count"), model, selection).alias(name)
        for model, name in zip(sample.models, names, strict=True)
    )


def _with_resampled(
    rows: pl.DataFrame, estimate: pl.Expr, sample: Sample, selection: Selection, study: Study
) -> pl.DataFrame:
    from polars_imb.uncertainty.resampling import resample  # NumPy loads only when it is needed

    lower, upper = pl.col("lower"), pl.col("upper")
    size = pl.max_horizontal(lower.abs(), upper.abs(), pl.col("^(a|b)$").abs())
    is_known = estimate.is_not_null() & (upper - lower > _ROUNDING * size)
    # Smoothing moves the draws off a perfect score, which the interval must still hold.
    return rows.hstack(resample(sample, selection, study)).with_columns(
        lower=pl.when(is_known).then(pl.min_horizontal(lower, estimate)),
        upper=pl.when(is_known).then(pl.max_horizontal(upper, estimate)),
    )


def _trials(sample: Sample, proportions: Selection, study: Study) -> pl.Series:
    """The rows behind each proportion; null where they weigh unequally, as Wilson needs."""
    selection = replace(proportions, given={}, entries={n: TRIALS[n] for n in proportions.entries})

    def total(count: pl.Expr) -> pl.Series:
        return sample.per_segment(count, sample.models[0], selection)

    trials = total(pl.col("count"))
    if not study.is_sampled:
        return trials
    cells, scales, squares = (total(pl.col("scale") ** power) for power in range(3))
    is_even = cells * squares <= scales**2 * (1 + _ROUNDING)
    return pl.select(pl.when(is_even).then(trials * cells / scales)).to_series()


def intervals_of_counts(sample: Sample, selection: Selection, study: Study) -> pl.DataFrame:
    if sample.cells.is_empty():
        return _rows(sample, selection, "estimate", "lower", "upper")
    is_one_class = sample.columns.task.average is None
    proportions = [
        name
        for name, expr in selection.entries.items()
        if expr is None and name in TRIALS and (is_one_class or not METRICS[name].per_class)
    ]
    estimate, rows = pl.col("estimate"), _estimates(sample, selection, ["estimate"])
    parts = []
    if proportions:
        trials = _trials(sample, selection.only(proportions), study).alias("trials")
        plain = rows.filter(pl.col("metric").is_in(proportions)).with_columns(trials)
        bounds = wilson(estimate, pl.col("trials"), study.z)
        parts.append(plain.drop_nulls("trials").with_columns(**bounds))
        proportions = [n for n in proportions if n not in plain.filter(trials.is_null())["metric"]]
    if rest := [name for name in selection.entries if name not in proportions]:
        others = rows.filter(pl.col("metric").is_in(rest))
        parts.append(_with_resampled(others, estimate, sample, selection.only(rest), study))
    place = ["metric", "segment"]
    bounded = pl.concat(part.select(*place, "lower", "upper") for part in parts)
    return rows.join(bounded.unique(place, keep="first"), on=place, maintain_order="left")


def comparison_of_counts(sample: Sample, selection: Selection, study: Study) -> pl.DataFrame:
    if sample.cells.is_empty():
        return _rows(sample, selection, "a", "b", "difference", "lower", "upper", "p_value")
    a, b, difference = pl.col("a"), pl.col("b"), pl.col("difference")
    rows = _estimates(sample, selection, ["a", "b"]).with_columns(difference=a - b)
    is_tie = difference.abs() <= 1e-12 * a.abs()
    return _with_resampled(rows, difference, sample, selection, study).with_columns(
        p_value=pl.when(is_tie).then(1.0).when(pl.col("lower").is_not_null()).then("p_value")
    )

"""A smoothed Bayesian bootstrap of one class's counts: its cost does not depend on the rows."""

import numpy as np
import polars as pl

from polars_imb._formulas.selection import Selection
from polars_imb._inference.bounds import varies
from polars_imb._inference.influence import PLACE, by_metric
from polars_imb._inference.of_labels import Gauge, class_counts
from polars_imb._inference.segments import Segments
from polars_imb._inference.smoothing import smoothed
from polars_imb._inference.study import Study
from polars_imb._inputs.models import suffix
from polars_imb._inputs.rows import quadrants

_BATCH = 200_000  # tables drawn at a time
_DIGITS = 10  # further ones would only show the order in which threads added


def _drawn_values(cells: pl.DataFrame, size: int, gauge: Gauge, study: Study) -> pl.DataFrame:
    """`segment` and the entries for each draw. Every segment has the same `size` cells in turn."""
    count, prior, unit = (
        cells[n].to_numpy().reshape(-1, 1, size) for n in ("count", "prior", "unit")
    )
    # A generator for each segment, so that its draws do not depend on the other segments.
    rows = [
        np.random.default_rng(study.seed).standard_gamma(shape, (study.draws, size))
        for shape in count / unit + prior
    ]
    drawn = np.stack(rows) * unit
    drawn = (drawn * (count.sum(2, keepdims=True) / drawn.sum(2, keepdims=True))).reshape(-1, size)
    segment = cells["segment"].to_numpy()[::size].repeat(study.draws)
    values = []
    for prediction in cells.select("^y_pred.*$").columns:
        is_in = cells.head(size).select(**quadrants(pl.col("y_true"), pl.col(prediction)))
        counts = {name: drawn[:, is_in[name].to_numpy()].sum(1) for name in is_in.columns}
        table = pl.LazyFrame({"segment": segment, **counts})
        values.append(gauge(table, "segment").drop("segment"))
    return (values[0] - values[1] if values[1:] else values[0]).with_columns(segment=segment)


def by_resampling(segments: Segments, selection: Selection) -> pl.DataFrame:
    """For each `segment` and `metric`: the `estimate`, `lower`, `upper` and `p_value`."""
    gauge, models = segments.gauge(selection), segments.sample.models
    table = _resampled(segments.cells, models, gauge, segments.study)
    for model, name in enumerate(["a", "b"][:models]):
        cells = segments.cells.with_columns(y_pred=f"y_pred{suffix(model)}")
        values = gauge(class_counts(cells, gauge.rows, ["count"]).lazy(), "segment")
        table = table.join(by_metric(values, gauge.names, name), on=PLACE)
    size = pl.max_horizontal(pl.col("^(a|b|lower|upper)$").abs())
    is_known = varies(pl.col("upper") - pl.col("lower"), size)
    return table.with_columns(
        pl.when(is_known).then(pl.col("lower", "upper", "p_value")),
        estimate=pl.col("a") - pl.col("b") if models > 1 else "a",
    )


def _resampled(cells: pl.DataFrame, models: int, gauge: Gauge, study: Study) -> pl.DataFrame:
    predictions = [f"y_pred{suffix(model)}" for model in range(models)]
    cells = smoothed(cells, predictions, gauge.rows, is_sampled=study.is_sampled)
    size, tail, value = 2 ** (models + 1), (1 - study.level) / 2, pl.element()
    rarer_sign = pl.min_horizontal((value <= 0).sum(), (value >= 0).sum())
    statistics = {
        "lower": value.quantile(tail, "linear").round_sig_figs(_DIGITS),
        "upper": value.quantile(1 - tail, "linear").round_sig_figs(_DIGITS),
        "p_value": (2 * (rarer_sign + 1) / (value.count() + 1)).clip(0, 1),
    }
    results = []
    for batch in cells.iter_slices(size * max(1, _BATCH // study.draws)):
        lists = _drawn_values(batch, size, gauge, study).group_by("segment").agg(pl.all())
        long = lists.unpivot(index="segment", variable_name="metric")
        found = {name: pl.col("value").list.agg(e) for name, e in statistics.items()}
        results.append(long.select("segment", "metric", **found))
    return pl.concat(results)

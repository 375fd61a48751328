"""A smoothed Bayesian bootstrap of the counts: its cost does not depend on the rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from polars_imb.selection import Selection
from polars_imb.uncertainty.sample import Sample
from polars_imb.uncertainty.study import Study

_BATCH = 1_000_000  # cells drawn at a time
_DIGITS = 10  # further ones would only show the order in which threads added


def _batches(sizes: Sequence[int], draws: int) -> Iterator[tuple[int, list[int]]]:
    """The first cell of each run of segments that is drawn together, and their sizes."""
    first, held = 0, 0
    batch: list[int] = []
    for size in sizes:
        if batch and (held + size) * draws > _BATCH:
            yield first, batch
            first, held, batch = first + held, 0, []
        batch.append(size)
        held += size
    if batch:
        yield first, batch


def _drawn_cells(cells: pl.DataFrame, sizes: list[int], study: Study) -> Iterator[pl.DataFrame]:
    """The cells over and over with drawn counts, a column `draw` telling the tables apart."""
    # A generator for each segment, so that its draws do not depend on the other segments.
    generators = [np.random.default_rng(study.seed) for _ in sizes]
    starts = np.cumsum([0, *sizes[:-1]])
    shapes = np.split(cells["shape"].to_numpy(), starts[1:])
    totals = np.add.reduceat(cells["count"].to_numpy(), starts)
    step = max(1, _BATCH // cells.height)
    for done in range(0, study.draws, step):
        draws = min(step, study.draws - done)
        counts = cells["scale"].to_numpy() * np.hstack(
            [
                generator.standard_gamma(shape, (draws, len(shape)))
                for generator, shape in zip(generators, shapes, strict=True)
            ]
        )
        counts *= (totals / np.add.reduceat(counts, starts, axis=1)).repeat(sizes, axis=1)
        ids = np.arange(draws * len(sizes)).reshape(draws, -1).repeat(sizes, axis=1)
        repeated = cells.drop("count", "scale", "shape")[np.tile(np.arange(cells.height), draws)]
        yield repeated.with_columns(count=counts.ravel(), draw=ids.ravel())


def resample(sample: Sample, selection: Selection, study: Study) -> pl.DataFrame:
    """`lower`, `upper` and `p_value` of a model's metrics, or of the gap between two models'.

    The rows go metric by metric, then by segment.
    """
    value = pl.element()
    rarer_sign = pl.min_horizontal((value <= 0).sum(), (value >= 0).sum())
    statistics = {
        "lower": value.quantile(study.tail, "linear").round_sig_figs(_DIGITS),
        "upper": value.quantile(1 - study.tail, "linear").round_sig_figs(_DIGITS),
        "p_value": (2 * (rarer_sign + 1) / (value.count() + 1)).clip(0, 1),
    }
    sizes = sample.cells["segment"].rle().struct.field("len").to_list()
    results = []
    for first, batch in _batches(sizes, study.draws):
        parts = []
        for cells in _drawn_cells(sample.cells.slice(first, sum(batch)), batch, study):
            a, *others = (
                sample.measure(cells, model, selection, "draw") for model in sample.models
            )
            parts.append(a - others[0] if others else a)
        values = pl.concat(parts).with_columns(segment=pl.int_range(pl.len()) % len(batch))
        lists = values.group_by("segment", maintain_order=True).agg(pl.all())
        long = lists.unpivot(index="segment", value_name="draws")
        results.append(
            long.select(
                pl.col("variable").cast(pl.Int64),
                **{name: pl.col("draws").list.agg(e) for name, e in statistics.items()},
            )
        )
    return pl.concat(results).sort("variable", maintain_order=True).drop("variable")

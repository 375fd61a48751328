"""Whether the probabilities come true, bin by bin."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import Column, Columns, Frame, Label
from polars_imb._call.driver import run
from polars_imb._call.segments import in_every_segment, join_segments, within
from polars_imb._call.selection import Selection
from polars_imb._counts.bins import Grid
from polars_imb._counts.classes import term_sums
from polars_imb._counts.counts import Counts
from polars_imb._counts.tally import Tally
from polars_imb._counts.ways import count_in_equal_bins
from polars_imb._evaluation.values import in_bins_between
from polars_imb._formulas.metric import LABEL_KINDS, SCORE_KINDS, sums_of
from polars_imb._formulas.parameters import Bins, WeightKind, edges_or_count
from polars_imb._formulas.sums import Sum
from polars_imb._formulas.unseen import LOWEST_SCORE

#: Each column's metric. A bin's share of positives is its prevalence, which has bounds.
_METRICS = {
    "count": "count",
    "positives": "positives",
    "predicted": "mean_score",
    "observed": "prevalence",
    "lower": "prevalence_lower",
    "upper": "prevalence_upper",
}


def calibration(
    frame: Frame,
    y_true: Column,
    y_score: Columns | Mapping[Label, Column],
    *,
    positive: Label | None = None,
    group_by: Columns | None = None,
    overall: bool = False,
    weight: Column | None = None,
    weight_kind: WeightKind | None = None,
    ignore_nulls: bool = False,
    bins: Bins = None,
    level: float = 0.95,
    labels: Iterable[Label] | None = None,
) -> Frame:
    """Set the mean probability in each bin against the share of its rows that are positive.

    A bin holds the scores from `start` to below `end`, and the last holds its `end` too.

    Parameters
    ----------
    frame, y_true, y_score, positive, group_by, overall, weight, ignore_nulls, labels
        As in `ranking`. The scores must be probabilities, from 0 to 1.
    weight_kind
        Needed with `weight`, for the bounds: "frequency" or "sampling", as in `intervals`.
    bins
        The edges, rising from 0 to 1, which streams. Or a number of bins of equal count in each
        segment, which never splits a tie and holds the scores in memory. The default edges suit
        rare positives: 0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, then each tenth.
    level
        How often the bounds should hold a bin's true share.

    Returns
    -------
    DataFrame or LazyFrame
        The keys, `start`, `end`, `count`, `positives`, `predicted` (the mean score), `observed`
        (the share of positives), and its `lower` and `upper` bounds. An empty bin stays,
        with nulls.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [0, 0, 0, 1, 1, 0], "p": [0.1, 0.1, 0.2, 0.2, 0.9, 0.5]})
    >>> df.imb.calibration("y", "p", bins=[0, 0.5, 1]).drop("lower", "upper")
    shape: (2, 6)
    ┌───────┬─────┬───────┬───────────┬───────────┬──────────┐
    │ start ┆ end ┆ count ┆ positives ┆ predicted ┆ observed │
    │ ---   ┆ --- ┆ ---   ┆ ---       ┆ ---       ┆ ---      │
    │ f64   ┆ f64 ┆ i64   ┆ i64       ┆ f64       ┆ f64      │
    ╞═══════╪═════╪═══════╪═══════════╪═══════════╪══════════╡
    │ 0.0   ┆ 0.5 ┆ 4     ┆ 1         ┆ 0.15      ┆ 0.25     │
    │ 0.5   ┆ 1.0 ┆ 2     ┆ 1         ┆ 0.7       ┆ 0.5      │
    └───────┴─────┴───────┴───────────┴───────────┴──────────┘
    """
    arguments, edges = dict(locals()), edges_or_count("bins", bins)

    def select(empty: Selection) -> Selection:
        return empty.allowing(LABEL_KINDS + SCORE_KINDS).with_metrics(list(_METRICS.values()))

    call = Call.of(arguments, ["y_score"], select, role="y_score", kinds=["probability"])

    def in_bins(call: Call) -> Counts:
        sums: tuple[Sum, ...] = sums_of(call.selection.terms)
        if isinstance(edges, int):
            return count_in_equal_bins(call, edges, [*sums, LOWEST_SCORE])
        counts = Tally(call, sums, grid=Grid.of_edges(edges)).counts()
        return replace(counts, cells=in_bins_between(counts.cells, edges))

    return run(frame, call, in_bins, partial(_by_bin, edges=edges))


def _by_bin(counts: Counts, *, edges: int | tuple[float, ...]) -> pl.LazyFrame:
    keys, selection, number = counts.call.keys, counts.call.selection, pl.col("bin")
    place, lowest = [*keys, "bin"], LOWEST_SCORE.term("all")
    terms = [*selection.terms, *[lowest] * isinstance(edges, int)]
    values = {name: selection.metrics[metric].expr for name, metric in _METRICS.items()}
    filled = term_sums(counts.cells, place, terms).with_columns(**values)
    bins = pl.DataFrame({"bin": range(edges if isinstance(edges, int) else len(edges) - 1)})
    table = join_segments(in_every_segment(counts.cells, keys, bins), filled, place)
    if isinstance(edges, int):
        # A tie that spans several bins leaves all but the last empty, ending where they start.
        start = (
            pl.when(number == 0)
            .then(0.0)
            .otherwise(pl.col(lowest.column).backward_fill().fill_null(1.0))
        )
        table = table.with_columns(start=within(start, keys))
        table = table.with_columns(end=within(pl.col("start").shift(-1, fill_value=1.0), keys))
    else:
        edge = pl.lit(pl.Series(edges))
        table = table.with_columns(start=edge.gather(number), end=edge.gather(number + 1))
    table = table.with_columns(pl.col("count", "positives").fill_null(0))
    return table.select(*keys, "start", "end", *_METRICS)

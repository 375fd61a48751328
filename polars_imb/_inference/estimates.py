"""Each entry's estimate and bounds, by the method that suits it."""

import math
from dataclasses import replace

import polars as pl

from polars_imb._formulas import one_class
from polars_imb._formulas.metric import METRICS, Metric
from polars_imb._formulas.selection import Selection
from polars_imb._formulas.tables import Table
from polars_imb._formulas.wilson import Side, Trials, trials_of, weighted_wilson, wilson
from polars_imb._inference import bounds
from polars_imb._inference.influence import COUNT, SQUARES, column_of
from polars_imb._inference.of_labels import class_counts, has_corner
from polars_imb._inference.sample import Sample
from polars_imb._inference.segments import Segments
from polars_imb._inference.spread import by_metric, reads_no_scores, spreads
from polars_imb._inference.study import Study
from polars_imb._inputs.models import suffix
from polars_imb._inputs.query import Keys, in_order, join_segments, per_segment
from polars_imb._inputs.task import SCORE_KINDS
from polars_imb._polars import collect

SIDES: tuple[Side, Side] = ("lower", "upper")
_SPREAD = ("estimate", "centre", "variance", "third", "inflation", "freedom", "clump")
_COLUMNS = ("a", "b", *SIDES, "p_value", *_SPREAD, *Trials._fields)
_PLACE = ["segment", "metric"]
_ROUNDING = 1e-9
_ESTIMATE = pl.col("estimate")


def estimate(
    sample: Sample, keys: Keys, study: Study, *, needs_spread: bool = False
) -> pl.DataFrame:
    """The keys, `metric`, `estimate`, `lower` and `upper`, for each segment that has rows.

    For two models these are of `a` - `b`, and there is a `p_value`. A proportion also has the
    columns of its `Trials`. With `needs_spread`, any other entry has those of its spread.
    """
    schema = dict.fromkeys(_COLUMNS, pl.Float64)
    if sample.cells.is_empty():
        return sample.cells.select(*keys).hstack(
            pl.DataFrame(schema={"metric": pl.String, **schema})
        )
    segments, selection = Segments(sample, keys, study), _with_safe_names(study.selection)
    shares = [n for n in selection.entries if _is_proportion(selection.named(n), sample)]
    drawn = [
        n for n in selection.entries if n not in shares and _can_draw(selection.only([n]), segments)
    ]
    # A spread tells the effect of clusters, and stands in for Wilson's bounds if there are refunds.
    skipped = [
        n for n in shares if not (study.is_clustered or _is_share_of_amount(selection.named(n)))
    ]
    skipped += [] if needs_spread else drawn
    spread = selection.only(name for name in selection.entries if name not in skipped)

    facts = pl.DataFrame(
        [
            (column_of(n), user, *_range(selection.named(n), sample))
            for n, user in zip(selection.entries, study.selection.entries, strict=True)
        ],
        {"metric": pl.String, "name": pl.String, "lowest": pl.Float64, "highest": pl.Float64},
        orient="row",
    )
    table = segments.numbers.join(facts, how="cross").with_columns(
        **{name: pl.lit(None, pl.Float64) for name in _COLUMNS} | {"inflation": pl.lit(1.0)}
    )

    def updated(found: pl.DataFrame) -> pl.DataFrame:
        columns = [name for name in found.columns if name in _COLUMNS]
        return table.update(found.select(*_PLACE, *columns), on=_PLACE, include_nulls=True)

    if spread.entries:
        table = updated(_by_spread(segments, spread))
    if drawn:
        table = updated(_by_draws(segments, selection.only(drawn)))
    if shares:
        found = _trials(segments, selection.only(shares))
        table = updated(
            _by_wilson(found.join(table.select(*_PLACE, "inflation", "freedom"), on=_PLACE), study)
        )
    return _tidied(table).select(*keys, *_COLUMNS, metric="name")


def _with_safe_names(selection: Selection) -> Selection:
    """A user's expression may be named like a metric that another one reads."""
    entries = {n if e is None else f"{n} ": e for n, e in selection.entries.items()}
    return replace(selection, entries=entries)


def _is_proportion(metric: Metric | None, sample: Sample) -> bool:
    if metric is None or sample.models > 1 or (metric.per_class and not sample.rows.is_binary):
        return False
    return metric.proportion is not None or _is_share_of_amount(metric)


def _can_draw(entry: Selection, segments: Segments) -> bool:
    """Whether the four counts of independent rows are all that a smooth entry reads."""
    metrics = entry.metrics.values()
    is_plain = not any(has_corner(m) or any("amount" in read for read in m.reads) for m in metrics)
    is_of_counts = segments.sample.rows.is_binary and entry.kinds.isdisjoint(SCORE_KINDS)
    return is_of_counts and is_plain and not segments.study.is_clustered


def _range(metric: Metric | None, sample: Sample) -> tuple[float, float]:
    lowest, highest = metric.range if metric else (-math.inf, math.inf)
    return (lowest, highest) if sample.models == 1 else (lowest - highest, highest - lowest)


def _z(study: Study) -> pl.Expr:
    return bounds.student_t(study.z, pl.col("freedom")) * pl.col("inflation").sqrt()


def _by_spread(segments: Segments, selection: Selection) -> pl.DataFrame:
    study, table, is_paired = (
        segments.study,
        spreads(segments, selection),
        segments.sample.models > 1,
    )
    of_labels = [column_of(n) for n in selection.entries if reads_no_scores(selection, n)]
    clustered = {"inflation": bounds.inflation(pl.col("metric").is_in(of_labels))}
    independent = {"inflation": pl.lit(1.0), "freedom": pl.lit(None, pl.Float64)}
    table = table.with_columns(**clustered if study.is_clustered else independent)
    corners = [
        column_of(n) for n in selection.entries if (m := selection.named(n)) and has_corner(m)
    ]
    if corners and not is_paired:
        table = _with_rivals(table, segments, corners)
    variance, fallback = pl.col("variance"), dict.fromkeys(SIDES, pl.lit(None))
    is_known = variance.sqrt() > _ROUNDING * pl.max_horizontal(_ESTIMATE.abs(), "^(a|b)$")
    if study.is_delong:
        smaller = segments.classes.group_by("segment").agg(pl.col("size").min())
        table = table.join(smaller, on="segment").with_columns(third=0.0)
        is_known = (variance > 1e-24) & (pl.col("size") > 1 + _ROUNDING)
        # A perfect ranking has no DeLong variance. But no AUC varies more than a proportion of
        # as many trials as the smaller class has rows (Birnbaum and Klose).
        if not is_paired:
            fallback = {side: wilson(_ESTIMATE, pl.col("size"), side, study.z) for side in SIDES}
    shortest = 1 if is_paired else bounds.SHORTEST_MARGIN
    t = bounds.distance_from_zero() / pl.col("inflation").sqrt()
    return table.with_columns(variance=pl.when(is_known).then(variance)).with_columns(
        **{s: bounds.skewed_bound(s, _z(study), shortest).fill_null(fallback[s]) for s in SIDES},
        p_value=bounds.p_value(t, pl.col("freedom")),
    )


def _with_rivals(table: pl.DataFrame, segments: Segments, corners: list[str]) -> pl.DataFrame:
    """Lower the centre of a largest share, by what the luckiest of its close rivals would gain."""
    sizes = segments.cells.group_by("segment", "y_true").agg(COUNT.sum())
    shares = sizes.with_columns(share=(COUNT / COUNT.sum()).over("segment")).join(
        table, on="segment"
    )
    error = (pl.col("variance") * pl.col("inflation")).sqrt()
    rivals = shares.filter(pl.col("metric").is_in(corners), _ESTIMATE - pl.col("share") < 5 * error)
    gain = error * (2 * (pl.col("len") / 2).log().clip(0)).sqrt()
    table = table.join(rivals.group_by(_PLACE).len(), on=_PLACE, how="left")
    return table.with_columns(pl.col("centre") - gain.fill_null(0))


def _by_draws(segments: Segments, selection: Selection) -> pl.DataFrame:
    from polars_imb._inference.resampling import resample  # NumPy loads only when it is needed

    gauge, models = segments.gauge(selection), segments.sample.models
    table = resample(segments.cells, models, gauge, segments.study)
    for model, name in enumerate(["a", "b"][:models]):
        cells = segments.cells.with_columns(y_pred=f"y_pred{suffix(model)}")
        values = gauge(class_counts(cells, gauge.rows, ["count"]).lazy(), "segment")
        table = table.join(by_metric(values, gauge.names, name), on=_PLACE)
    lower, upper = map(pl.col, SIDES)
    varies = upper - lower > _ROUNDING * pl.max_horizontal(pl.col("^(a|b|lower|upper)$").abs())
    return table.with_columns(
        *(pl.when(varies).then(name).alias(name) for name in (*SIDES, "p_value")),
        estimate=pl.col("a") - pl.col("b") if models > 1 else "a",
    )


def _trials(segments: Segments, selection: Selection) -> pl.DataFrame:
    rows, tables = segments.sample.rows, []
    sums = ["count", *["squares"] * segments.study.is_sampled]
    counts = class_counts(segments.cells, rows, sums).lazy()
    for name in selection.entries:
        metric, plan = selection.named(name), counts
        assert metric is not None
        if _is_share_of_amount(metric):
            metric = METRICS["recall"].given(replace(metric.options, weight_kind="sampling"))
            plan = class_counts(
                _weighed_by_amount(segments.cells), rows, ["count", "squares"]
            ).lazy()
        assert metric.proportion is not None
        table = Table(pl.col, metric.options, rows.is_binary)
        columns = trials_of(
            table.counts if metric.per_class else table, metric.proportion
        )._asdict()
        columns["estimate"] = metric.value(pl.col, binary=rows.is_binary)
        plan = (
            plan.select("segment", **columns)
            if rows.is_binary
            else plan.group_by("segment").agg(**columns)
        )
        tables.append(plan.with_columns(metric=pl.lit(column_of(name))))
    return collect(pl.concat(tables), 0)


def _is_share_of_amount(metric: Metric | None) -> bool:
    return metric is not None and metric.formula is one_class.amount_recall


def _weighed_by_amount(cells: pl.DataFrame) -> pl.DataFrame:
    """`amount_recall` is a recall under sampling weights, in the segments with no refunds."""
    amount = pl.col("amount")
    kept = cells.filter(~((amount < 0) & pl.col("y_true")).any().over("segment"))
    return kept.with_columns(count=amount.abs(), squares=(amount / COUNT) ** 2 * SQUARES)


def _by_wilson(table: pl.DataFrame, study: Study) -> pl.DataFrame:
    trials, z = Trials(*map(pl.col, Trials._fields)), pl.col("z")
    table = table.with_columns(z=_z(study))
    return table.with_columns(**{side: weighted_wilson(trials, side, z) for side in SIDES})


def _tidied(table: pl.DataFrame) -> pl.DataFrame:
    """Bounds stay in range, and hold the estimate, which pseudo-rows may have moved them off."""
    lower, upper = (pl.col(side).fill_nan(None) for side in SIDES)
    is_known = _ESTIMATE.is_not_null() & lower.is_not_null() & upper.is_not_null()
    lowest, highest = pl.col("lowest"), pl.col("highest")
    # Refunds can take a share of amounts out of its range, which then says nothing.
    is_inside = _ESTIMATE.is_between(lowest, highest)
    lower, upper = (
        pl.when(is_inside).then(e.clip(lowest, highest)).otherwise(e) for e in (lower, upper)
    )
    is_tie = _ESTIMATE.abs() <= 1e-12 * pl.col("a").abs()
    return table.with_columns(
        lower=pl.when(is_known).then(pl.min_horizontal(lower, _ESTIMATE)),
        upper=pl.when(is_known).then(pl.max_horizontal(upper, _ESTIMATE)),
        p_value=pl.when(is_tie).then(1.0).when(is_known).then("p_value"),
    )


def tabulate(
    sample: Sample, keys: Keys, study: Study, found: pl.DataFrame, *columns: str | pl.Expr
) -> pl.LazyFrame:
    """A row for each segment and entry, in order, with some columns of what was found for it."""
    tally = sample.tally
    sums = [pl.col(name).sum() for name in ("count", "ignored") if name in tally.sums]
    metrics = pl.LazyFrame({"metric": list(study.selection.entries)})
    places = in_order(per_segment(tally.cells, keys, *sums), keys).join(
        metrics, how="cross", maintain_order="left_right"
    )
    table = join_segments(places, found.lazy(), [*keys, "metric"])
    return table.select(*keys, "metric", *columns, *["ignored"] * ("ignored" in tally.sums))

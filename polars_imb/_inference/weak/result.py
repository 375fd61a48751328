"""The table of weak segments."""

import polars as pl

from polars_imb._formulas.metric import Metric
from polars_imb._inference.weak.sample import Sample
from polars_imb._inference.weak.search import Finding
from polars_imb._inputs.query import join_segments

COLUMNS = ("segment", "count", "estimate", "reference", "excess", "p_value")


def tabulate(findings: dict[int, list[Finding]], sample: Sample, metric: Metric) -> pl.LazyFrame:
    sizes = sample.sizes({group: [f.segment for f in found] for group, found in findings.items()})
    hits = 0 if metric.better == "higher" else 1  # the counts are of right rows, then of errors
    records = []
    for group in sorted(findings):
        for (segment, inside, outside, p_value), size in zip(
            findings[group], sizes[group], strict=True
        ):
            sql = " AND ".join(feature.sql(condition) for feature, condition in segment.items())
            estimate, reference = inside[hits] / inside.sum(), outside[hits] / outside.sum()
            excess = inside[1] - inside.sum() * outside[1] / outside.sum()
            records.append((group, sql, size, estimate, reference, excess, p_value))
    schema = {"group": pl.UInt32, **dict.fromkeys(COLUMNS, pl.Float64), "segment": pl.String}
    schema["count"] = pl.Float64 if sample.reading.rows.has_float_counts else pl.Int64
    table = pl.LazyFrame(records, schema, orient="row")
    return join_segments(table, sample.groups.lazy(), ["group"]).select(
        *sample.reading.keys, *COLUMNS
    )

"""The table of weak segments."""

import polars as pl

from polars_imb._call.segments import join_segments
from polars_imb._weak.judged import JudgedRows
from polars_imb._weak.search import Finding

COLUMNS = ("segment", "count", "estimate", "reference", "excess", "p_value")


def tabulate(findings: dict[int, list[Finding]], judged: JudgedRows) -> pl.LazyFrame:
    sizes = judged.sizes({group: [f.segment for f in found] for group, found in findings.items()})
    hits = (
        0 if judged.metric.better == "higher" else 1
    )  # the counts are of right rows, then of errors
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
    schema["count"] = pl.Float64 if judged.call.model.has_float_counts else pl.Int64
    table = pl.LazyFrame(records, schema, orient="row")
    return join_segments(table, judged.groups.lazy(), ["group"]).select(*judged.call.keys, *COLUMNS)

"""Reports, summaries and expressions of predicted labels."""

import duckdb
import polars as pl
import polars_ds
import rapidstats
from imblearn.metrics import classification_report_imbalanced
from sklearn.metrics import precision_recall_fscore_support

import polars_imb as imb
from benchmarks.data import predictions
from benchmarks.harness import Entry, Race

RATES = ["precision", "recall", "f1"]


def class_rates(report):
    return report.filter(pl.col("label") != "avg / total").select(RATES).fill_null(0)


def rates_of_counts(counts, keys=()):
    """Precision, recall and F1 of each class from a table of `kind`, `guess` and `len`."""
    n, hit = pl.col("len"), pl.col("kind") == pl.col("guess")
    true = counts.group_by(*keys, label="kind").agg(true=n.sum(), tp=n.filter(hit).sum())
    said = counts.group_by(*keys, label="guess").agg(said=n.sum())
    both = (
        true.join(said, [*keys, "label"], "full", coalesce=True).fill_null(0).sort(*keys, "label")
    )
    tp, true, said = pl.col("tp"), pl.col("true"), pl.col("said")
    return both.select(a=tp / said, b=tp / true, c=2 * tp / (true + said)).fill_nan(0)


def bare(frame, keys=(), target=1 / 1.3):
    plan = frame.lazy().group_by(*keys, "kind", "guess").len()
    return Entry(plan.collect, lambda counts: rates_of_counts(counts, keys), target)


def peers(df, target):
    y, p = df["kind"].to_numpy(), df["guess"].to_numpy()
    return {
        "imbalanced-learn": Entry(
            lambda: classification_report_imbalanced(y, p, output_dict=True),
            lambda d: [[r["pre"], r["rec"], r["f1"]] for r in d.values() if isinstance(r, dict)],
            target,
        ),
        "scikit-learn": Entry(
            lambda: precision_recall_fscore_support(y, p), lambda r: list(zip(*r[:3], strict=True))
        ),
    }


def report(frame, **arguments):
    return Entry(
        lambda: imb.report(frame, "kind", "guess", **arguments).lazy().collect(), class_rates
    )


def binary_summary(name, frame, df, target):
    return Race(
        f"summary, {name}",
        Entry(lambda: imb.summary(frame, "y", "pred").lazy().collect(), lambda r: r.select(RATES)),
        {
            "polars-ds": Entry(
                lambda: (
                    frame.select(polars_ds.query_confusion_matrix("y", "pred", all_metrics=True))
                    .lazy()
                    .collect()
                ),
                lambda r: r.to_series().struct.unnest().select("precision", "tpr", "f1"),
                target,
            ),
            "rapidstats": Entry(
                lambda: rapidstats.metrics.confusion_matrix(df["y"], df["pred"]),
                lambda r: [r.precision, r.tpr, r.fbeta],
                target,
            ),
        },
    )


def expression(df, name, columns, keys=None, **arguments):
    expr = getattr(imb, name)(*columns, **arguments)
    title = (
        f"{name} expression, {df.schema[columns[0]]} {columns[0]} {arguments or ''} {keys or ''}"
    )

    def values(result):
        return (result.sort(keys) if keys else result)[name]

    frame_function = Entry(
        lambda: imb.summary(df, *columns, metrics=name, group_by=keys, **arguments),
        values,
        1 / 10 if "weight" in arguments else 1 / 4,
    )
    ours = Entry(lambda: df.group_by(keys).agg(expr) if keys else df.select(expr), values)
    return Race(" ".join(title.split()), ours, {"frame function": frame_function})


def jobs():
    df = predictions()
    yield Race("report, 10 classes", report(df), {**peers(df, 100), "bare group-by": bare(df)})
    yield Race("report, 10 classes, lazy", report(df.lazy()), {"bare group-by": bare(df)})
    rows = df.select("segment", "kind", "guess").to_arrow()
    query = "select segment, kind, guess, count(*) as len from rows group by all"
    for name, frame in [("", df), (", lazy", df.lazy())]:
        counts = Entry(
            lambda: duckdb.from_arrow(rows).query("rows", query).pl(),
            lambda counts: rates_of_counts(counts, ["segment"]),
            1,
        )
        others = {"DuckDB, counts only": counts, "bare group-by": bare(df, ["segment"])}
        yield Race(f"report, 1,000 segments{name}", report(frame, group_by="segment"), others)
    yield Race("report, 1,000 rows", report(df[:1000]), peers(df[:1000], 4))
    few = df[:1000].with_columns(pl.col("guess").alias(f"model {n}") for n in range(10))
    yield Race(
        "report of 10 models, 1,000 rows",
        Entry(
            lambda: few.imb.report("kind", few.columns[-10:]),
            lambda r: class_rates(r.filter(model="model 9")),
        ),
        {"one model": report(few)},
    )

    integers = df.cast({"y": pl.Int64, "pred": pl.Int64})
    for name, frame in [("Boolean", df), ("Int64", integers)]:
        yield binary_summary(name, frame, frame, 4)
        yield binary_summary(f"{name}, lazy", frame.lazy(), frame, 3)
    for keys in (None, "segment"):
        for frame in (df, integers):
            yield expression(frame, "recall", ["y", "pred"], keys)
            yield expression(frame, "gmean", ["y", "pred"], keys)
        yield expression(df, "recall", ["y", "pred"], keys, weight="weight")
        yield expression(df, "f1", ["kind", "guess"], keys, average="macro")
        yield expression(df, "f1", ["kind", "guess"], keys, average="macro", weight="weight")

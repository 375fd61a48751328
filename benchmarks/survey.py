"""Every interface on many shapes of input, against the bare Polars step that it needs."""

import tempfile
from pathlib import Path

import polars as pl

import polars_imb as imb
from benchmarks.data import categories, predictions
from benchmarks.harness import Entry, Race

LABELS = pl.col("kind", "guess")
LONG = LABELS.cast(pl.String).str.pad_start(40, "x")
TEXT_KEYS = {
    "segment": pl.format("site {}", pl.col("segment") // 10),
    "day": pl.col("segment") % 10,
}


def label_shapes():
    for rows in (1000, 100_000, 1_000_000, 10_000_000):
        yield f"{rows:,} rows", predictions(rows), {}
    df = predictions()
    yield "100M rows", pl.concat([df.select(LABELS)] * 10), {}
    yield "Boolean", df.with_columns(kind="y", guess="pred"), {}
    yield "long strings", df.with_columns(LONG), {}
    yield "Categorical", df.with_columns(LONG.cast(pl.Categorical)), {}
    classes = pl.Enum([str(label) for label in range(10)])
    yield "Enum", df.with_columns(LABELS.cast(pl.String).cast(classes)), {}
    yield "weighted", df, {"weight": "weight"}
    yield "two keys, one text", df.with_columns(**TEXT_KEYS), {"group_by": list(TEXT_KEYS)}
    yield "10,000 chunks", pl.concat(df.iter_slices(1000), rechunk=False), {}
    yield "5,000 classes", predictions(classes=5000), {}
    for rows in (1_000_000, 10_000_000):
        df = predictions(rows, classes=2, segments=rows // 10)
        yield f"{rows // 10:,} segments", df, {"group_by": ["segment"]}


def score_shapes():
    for rows in (1000, 1_000_000, 10_000_000):
        yield f"{rows:,} rows", predictions(rows), {}
    df = predictions()
    yield "Float32", df.cast({"score": pl.Float32}), {}
    yield "10 integer scores", df.with_columns((pl.col("score") * 10).cast(pl.Int8)), {}
    yield "text labels", df.with_columns(pl.col("y").cast(pl.String)), {"positive": "true"}
    yield "two keys, one text", df.with_columns(**TEXT_KEYS), {"group_by": list(TEXT_KEYS)}
    yield "10,000 chunks", pl.concat(df.iter_slices(1000), rechunk=False), {}
    yield "balanced", predictions(prevalence=0.5), {}
    yield "98% positives", predictions(prevalence=0.98), {}
    yield "0.01% positives", predictions(prevalence=0.0001), {}
    for rows in (1_000_000, 10_000_000):
        df = predictions(rows, prevalence=0.2, segments=rows // 10)
        yield f"{rows // 10:,} segments", df, {"group_by": ["segment"]}


def interfaces(df, path, function, numbers):
    """The frame function on a LazyFrame, and on a Parquet scan."""
    df.write_parquet(path)
    return {
        "lazy": Entry(lambda: function(df.lazy()).collect(), numbers),
        "Parquet scan": Entry(lambda: function(pl.scan_parquet(path)).collect(), numbers),
    }


def aggregate(frame, keys, *exprs):
    return frame.group_by(keys).agg(exprs) if keys else frame.select(exprs)


def label_race(name, df, arguments, path):
    keys, weight = arguments.get("group_by", []), arguments.get("weight")
    df = df.select(*keys, LABELS, *([weight] if weight else []))

    def summary(frame):
        return imb.summary(frame, "kind", "guess", average="macro", **arguments)

    def accuracy(result):
        return (result.sort(keys) if keys else result)["accuracy"]

    n, is_hit = pl.col("n"), pl.col("kind") == pl.col("guess")
    counts = df.lazy().group_by(*keys, LABELS).agg(n=pl.sum(weight) if weight else pl.len())
    share = ((n * is_hit).sum() / n.sum()).alias("accuracy")
    report = Entry(
        lambda: imb.report(df, "kind", "guess", **arguments),
        lambda r: r.filter(label="avg / total")["recall"],
    )
    expr = imb.recall("kind", "guess", average="weighted", weight=weight).alias("accuracy")
    others = {
        **interfaces(df, path, summary, accuracy),
        "report": report,
        "expression": Entry(lambda: aggregate(df, keys, expr), accuracy),
        "bare group-by": Entry(counts.collect, lambda r: accuracy(aggregate(r, keys, share))),
    }
    return Race(f"macro summary, {name}", Entry(lambda: summary(df), accuracy), others)


def score_race(name, df, arguments, path):
    keys, positive = arguments.get("group_by", []), arguments.get("positive")
    df = df.select(*keys, "y", "score")

    def ranking(frame):
        return imb.ranking(frame, "y", "score", metrics="roc_auc", **arguments)

    def auc(result):
        return (result.sort(keys) if keys else result)["roc_auc"].fill_nan(None)

    y = pl.col("y") == positive if positive else pl.col("y")
    p, n = y.sum().cast(pl.Float64), (~y).sum().cast(pl.Float64)
    by_rank = ((pl.col("score").rank().filter(y).sum() - p * (p + 1) / 2) / (p * n)).alias(
        "roc_auc"
    )
    tp, fp = pl.col("tp"), pl.col("fp").cast(pl.Float64)
    area = ((fp.diff() * (tp + tp.shift())).sum() / (2 * tp.last() * fp.last())).alias("roc_auc")
    others = {
        **interfaces(df, path, ranking, auc),
        "expression": Entry(
            lambda: aggregate(df, keys, imb.roc_auc("y", "score", positive=positive)), auc
        ),
        "exact sweep": Entry(
            lambda: imb.sweep(df, "y", "score", **arguments),
            lambda r: auc(aggregate(r, keys, area)),
        ),
        "bare rank": Entry(aggregate(df.lazy(), keys, by_rank).collect, auc),
    }
    return Race(f"ranking, {name}", Entry(lambda: ranking(df), auc), others)


def vdm_races(rows):
    df = categories(rows, (5, 50, 5000)).with_columns(pl.exclude("y").cast(pl.String))
    names, table = df.columns[:-1], df.imb.vdm_table(pl.all(), "y")
    outputs = [f"{name}_p_0" for name in names]
    joined = df.lazy()
    for name in names:
        wide = table.filter(feature=name).pivot("label", index="value", values="probability")
        wide = wide.select(
            pl.col("value").alias(name), pl.exclude("value").name.prefix(f"{name}_p_")
        )
        joined = joined.join(wide.lazy(), on=name, how="left", maintain_order="left")

    def numbers(result):
        return result.select(outputs)

    others = {
        "lazy": Entry(lambda: df.lazy().imb.vdm_join(table).collect(), numbers),
        "bare joins": Entry(joined.collect, numbers),
    }
    yield Race(f"vdm_join, {rows:,} rows", Entry(lambda: df.imb.vdm_join(table), numbers), others)
    df = df.with_columns(fold=pl.int_range(pl.len()) % 5)
    is_first = (pl.col("y") == 0).cast(pl.Int64)

    def share(*value):
        rest = [
            e.sum().over(value or pl.lit(0)) - e.sum().over(*value, "fold")
            for e in (is_first, is_first * 0 + 1)
        ]
        return (rest[0] / rest[1]).fill_nan(None)

    windows = df.lazy().select(share(n).fill_null(share()).alias(f"{n}_p_0") for n in names)
    yield Race(
        f"vdm_encode, {rows:,} rows",
        Entry(lambda: df.imb.vdm_encode(names, "y", folds="fold"), numbers),
        {"bare windows, 1 class": Entry(windows.collect)},
    )


def jobs():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        for shape in label_shapes():
            yield label_race(*shape, path)
        for shape in score_shapes():
            yield score_race(*shape, path)
    for rows in (1000, 1_000_000, 10_000_000):
        yield from vdm_races(rows)

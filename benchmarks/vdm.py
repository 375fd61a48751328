"""The Value Difference Metric."""

import numpy as np
import polars.selectors as cs
from imblearn.metrics.pairwise import ValueDifferenceMetric

from benchmarks.data import categories
from benchmarks.harness import Entry, Peak, Race
from polars_imb import arrays


def as_arrays(df):
    return df.drop("y").to_numpy(), df["y"].to_numpy()


def table(name, df, target):
    x, y = as_arrays(df)

    def probabilities(result):
        return result.cast({"value": int}).sort("feature", "value", "label")["probability"]

    def seen(estimator):
        rows = np.concatenate(estimator.proba_per_class_)
        return rows[rows.any(axis=1)]

    others = {
        "imbalanced-learn": Entry(lambda: ValueDifferenceMetric().fit(x, y), seen, target),
        "polars_imb.arrays": Entry(lambda: arrays.ValueDifferenceMetric().fit(x, y), seen),
    }
    return Race(
        f"vdm_table, {name}", Entry(lambda: df.imb.vdm_table(cs.all(), "y"), probabilities), others
    )


def distances(name, df, rows, targets):
    x, y = as_arrays(df)
    vdm, query = df.imb.fit_vdm(cs.all(), "y"), df[:rows]
    theirs, ours = ValueDifferenceMetric().fit(x, y), arrays.ValueDifferenceMetric().fit(x, y)
    others = {
        "imbalanced-learn": Entry(lambda: theirs.pairwise(x[:rows]), target=targets[0]),
        "polars_imb.arrays": Entry(lambda: ours.pairwise(x[:rows])),
    }
    yield Race(f"pairwise, {name}", Entry(lambda: vdm.pairwise(query)), others)

    def their_neighbors():
        matrix = theirs.pairwise(x[:rows])
        np.fill_diagonal(matrix, np.inf)
        return np.sort(np.take_along_axis(matrix, matrix.argpartition(4)[:, :5], axis=1))

    yield Race(
        f"neighbors, {name}",
        Entry(lambda: vdm.neighbors(query), lambda r: r["distance"]),
        {"imbalanced-learn": Entry(their_neighbors, target=targets[1])},
    )


def jobs():
    yield table("2M rows x 20 features", categories(2_000_000), 3)
    yield from distances("4,000 rows x 20 features", categories(4000), 4000, [50, 30])
    for name, df in [
        ("a feature with 200,000 values", categories(2_000_000, (200_000, *[5] * 19))),
        ("50 classes", categories(2_000_000, classes=50)),
    ]:
        yield table(name, df, 1)
        yield from distances(f"1,000 rows, {name}", df, 1000, [1, 1])
    yield Peak(
        "neighbors among 50,000 rows",
        "from benchmarks.data import categories\n"
        "df = categories(50_000)\n"
        "assert df.imb.fit_vdm(pl.all(), 'y').neighbors(df).height == 250_000",
        1000,
    )

"""`polars_imb.arrays` against the functions that it stands in for."""

from functools import partial

import numpy as np
from imblearn import metrics as imblearn
from imblearn.metrics.pairwise import ValueDifferenceMetric

from benchmarks.data import categories, predictions
from benchmarks.harness import Entry, Race
from polars_imb import arrays


def iba(module, y, p):
    return module.make_index_balanced_accuracy()(module.geometric_mean_score)(y, p, average="macro")


def call(name, **arguments):
    return lambda module, y, p: getattr(module, name)(y, p, **arguments)


def numbers(result):
    if isinstance(result, dict):
        return np.hstack([numbers(value) for value in result.values()])
    return np.ravel(result)


CALLS = {
    "sensitivity_specificity_support": call("sensitivity_specificity_support"),
    "sensitivity_score": call("sensitivity_score", average="macro"),
    "specificity_score": call("specificity_score", average="weighted"),
    "geometric_mean_score": call("geometric_mean_score"),
    "make_index_balanced_accuracy": iba,
    "macro_averaged_mean_absolute_error": call("macro_averaged_mean_absolute_error"),
    "classification_report_imbalanced": call("classification_report_imbalanced", output_dict=True),
}


def race(name, function, y, p, target):
    theirs = Entry(partial(function, imblearn, y, p), numbers, target)
    return Race(name, Entry(partial(function, arrays, y, p), numbers), {"imbalanced-learn": theirs})


def jobs():
    for rows, target in [(1_000_000, 10), (1000, 2)]:
        df = predictions(rows)
        y, p = df["kind"].to_numpy(), df["guess"].to_numpy()
        for name, function in CALLS.items():
            yield race(f"{name}, {rows:,} rows", function, y, p, target)
        words = np.array([f"class {i}" for i in range(10)])
        for kind, columns in {
            "0/1": df.select("y", "pred").cast(int).to_numpy().T,
            "NumPy strings": (words[y], words[p]),
            "lists": (y.tolist(), p.tolist()),
        }.items():
            name = "geometric_mean_score"
            yield race(f"{name}, {rows:,} rows, {kind}", CALLS[name], *columns, target)
    df = categories(1000)
    x, y = df.drop("y").to_numpy(), df["y"].to_numpy()

    def fit(estimator):
        return lambda: np.concatenate(estimator().fit(x, y).proba_per_class_)

    yield Race(
        "ValueDifferenceMetric, fit alone, 1,000 rows",
        Entry(fit(arrays.ValueDifferenceMetric)),
        {"imbalanced-learn": Entry(fit(ValueDifferenceMetric), target=1)},
    )
    yield Race(
        "ValueDifferenceMetric, fit and pairwise, 1,000 rows",
        Entry(lambda: arrays.ValueDifferenceMetric().fit(x, y).pairwise(x)),
        {
            "imbalanced-learn": Entry(
                lambda: ValueDifferenceMetric().fit(x, y).pairwise(x), target=1
            )
        },
    )

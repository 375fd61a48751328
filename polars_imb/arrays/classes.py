"""The library's counts and formulas, under scikit-learn's conventions."""

import warnings
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import polars as pl
from sklearn.exceptions import UndefinedMetricWarning

from polars_imb._counts.classes import class_table
from polars_imb._counts.tally import Recipe, Tally
from polars_imb._formulas.metric import METRICS
from polars_imb._formulas.parameters import Options
from polars_imb._inputs.columns import Input, is_text
from polars_imb._inputs.models import Reading
from polars_imb._inputs.rows import Rows
from polars_imb._inputs.source import Source
from polars_imb._inputs.task import Average, Task
from polars_imb._measures.averages import Averager
from polars_imb._polars import collect
from polars_imb.arrays.conversion import ArrayLike, to_frame

#: What each warning calls a metric, and the samples that an undefined one lacks.
_UNDEFINED = {
    "precision": ("Precision", "predicted"),
    "recall": ("Recall", "true"),
    "f1": ("F-score", "true nor predicted"),
    "sensitivity": ("Sensitivity", "true"),
    "specificity": ("Specificity", "predicted"),
}


@lru_cache(maxsize=256)
def _rows(schema: tuple[tuple[str, pl.DataType], ...], task: Task) -> Rows:
    return Rows.of(
        task, {name: Input(name, name, dtype, pl.col(name)) for name, dtype in schema}
    ).stored()


@lru_cache(maxsize=256)
def _values(
    rows: Rows, names: tuple[str, ...], options: Options, warn_for: tuple[str, ...]
) -> list[pl.Expr]:
    average, averager = rows.task.average, Averager(rows, pl.col)
    metrics = {name: METRICS[name].given(options) for name in names}
    checked = averager.pooled if average == "micro" else pl.col
    return [
        *(metric.value(pl.col, averaged=True).alias(name) for name, metric in metrics.items()),
        *(averager(metric).alias(f"average:{name}") for name, metric in metrics.items() if average),
        *(METRICS[name].value(checked).is_null().any().alias(f"0/0:{name}") for name in warn_for),
    ]


class Classes:
    """The counts of every class that occurs in the truth or the prediction, even at weight 0."""

    def __init__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        sample_weight: ArrayLike | None,
        *,
        ordered: bool = False,
    ) -> None:
        rows = to_frame(y_true, y_pred, sample_weight)
        self.is_text = is_text(rows.dtypes[0])
        if ordered and self.is_text:
            raise ValueError("y_true and y_pred must be numbers, to have an absolute error")
        self._schema = tuple(rows.schema.items())
        self._rows = _rows(self._schema, Task.of(["ordered"] if ordered else []))
        reading = Reading(Source.holding(rows), [], [self._rows])
        # The conversion has made scikit-learn's checks, which take the place of ours.
        self._cells = collect(Recipe(reading).count(reading.source), rows.height)
        self.table = self._class_table(self._cells)
        self.present: list[Any] = sorted(self.table["label"].to_list())

    def _class_table(self, cells: pl.DataFrame) -> pl.DataFrame:
        tally = Tally(Source.holding(cells), [], ["y_true", "y_pred"], ["count"], [self._rows])
        return collect(class_table(tally), cells.height)

    def listed(self, labels: Iterable[Any] | None) -> list[Any]:
        if labels is None:
            return self.present
        listed = [label.as_py() if hasattr(label, "as_py") else label for label in labels]
        if not listed or any(isinstance(label, str) != self.is_text for label in listed):
            raise ValueError(f"labels must be some labels like {self.present[0]!r}; got {listed}")
        return listed

    def rows(self, labels: Sequence[Any]) -> pl.DataFrame:
        """The counts of these classes, in this order."""
        table = self.table
        if not set(labels) <= set(self.present):
            # All absent classes have the same counts: those of a null class with no rows.
            nothing = self._cells.clear(1).with_columns(pl.col("count").fill_null(0))
            table = self._class_table(pl.concat([self._cells, nothing]))
        place = {label: index for index, label in enumerate(table["label"].to_list())}
        return table[[place.get(label, place.get(None, 0)) for label in labels]]

    def measure(
        self,
        labels: Sequence[Any],
        names: Sequence[str],
        options: Options,
        *,
        average: Average | None = None,
        warn_for: Sequence[str] = (),
    ) -> pl.DataFrame:
        """Each metric for each of `labels`, and with `average` also `average:{name}`."""
        rows = _rows(self._schema, Task.of(average=average))
        values = _values(rows, tuple(names), options, tuple(warn_for))
        result = collect(self.rows(labels).lazy().select(values), len(labels))
        for name in warn_for:
            if result[f"0/0:{name}"][0]:
                warn_undefined(name, is_single=len(labels) == 1 or average == "micro")
        return result


def warn_undefined(name: str, *, is_single: bool) -> None:
    # Worded as scikit-learn's, so that users' warning filters keep matching.
    title, samples = _UNDEFINED[name]
    warnings.warn(
        f"{title} is ill-defined and being set to 0.0 "
        f"{'due to' if is_single else 'in labels with'} no {samples} samples.",
        UndefinedMetricWarning,
        stacklevel=4,
    )

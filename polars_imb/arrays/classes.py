"""The library's counts and formulas, under scikit-learn's conventions."""

import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache, reduce
from typing import Any

import polars as pl
from sklearn.exceptions import UndefinedMetricWarning

from polars_imb._call.call import Call
from polars_imb._call.columns import is_text
from polars_imb._call.segments import in_order
from polars_imb._call.task import Average
from polars_imb._counts import few_rows
from polars_imb._counts.classes import class_table
from polars_imb._counts.tally import Tally
from polars_imb._evaluation.averages import ADD_SUPPORT, Averager, aggregation
from polars_imb._formulas.metric import METRICS, Metric, sums_of
from polars_imb._formulas.parameters import Conventions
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


type Schema = tuple[tuple[str, pl.DataType], ...]


# These two take longer to build than to run on a thousand rows.
@lru_cache(maxsize=256)
def _tally(schema: Schema, ordered: Metric | None = None, average: Average | None = None) -> Tally:
    arguments: dict[str, Any] = {"frame": pl.DataFrame(schema=dict(schema)), "average": average}
    arguments |= {name: name for name, _ in schema}
    call = Call.of(arguments, ["y_pred"], kinds=[ordered.kind] if ordered else [])
    return Tally(call, sums_of(ordered.terms) if ordered else ())


@lru_cache(maxsize=256)
def _steps(
    tally: Tally, names: tuple[str, ...], conventions: Conventions, warn_for: tuple[str, ...]
) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Each class's values; then their averages, and whether any value was 0/0."""
    average, averager = tally.call.task.average, Averager(tally.call.labelling)
    metrics = {name: METRICS[name].given(conventions) for name in names}
    values = [metric.value(pl.col, is_averaged=True).alias(n) for n, metric in metrics.items()]
    checked = averager.pooled if average == "micro" else pl.col
    return [ADD_SUPPORT, *values], [
        *(aggregation(averager, m, n).alias(f"average:{n}") for n, m in metrics.items() if average),
        *(METRICS[name].value(checked).has_nulls().alias(f"0/0:{name}") for name in warn_for),
    ]


class ClassCounts:
    """The counts of every class that occurs in the truth or the prediction, even at weight 0."""

    def __init__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        sample_weight: ArrayLike | None,
        *,
        ordered: Metric | None = None,
    ) -> None:
        """`ordered` is a metric of ordered classes, whose sums are counted too."""
        rows = to_frame(y_true, y_pred, sample_weight)
        self._schema = tuple(zip(rows.columns, rows.dtypes, strict=True))
        self.is_text = is_text(self._schema[0][1])
        if ordered and self.is_text:
            raise ValueError("y_true and y_pred must be numbers, to have an absolute error")
        self._rows, self._terms = rows, ordered.terms if ordered else ()
        self._tally = _tally(self._schema, ordered)
        if sample_weight is None and not ordered and rows.height < few_rows.FEW_ROWS:
            classes = few_rows.few_classes(rows, self._tally.call.labelling.dtype)
        else:
            classes = in_order(self._class_table(self._cells), [], "label")
        self.table = collect(classes, 0)
        self.present: list[Any] = sorted(self.table["label"].to_list())

    @cached_property
    def _cells(self) -> pl.LazyFrame:
        # The conversion has made scikit-learn's checks, which take the place of ours.
        cells = self._tally.count_batch(self._rows).lazy()
        return self._tally.in_one_form(cells) if self._terms else cells

    def _class_table(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        call = self._tally.call
        is_float = call.model.has_float_counts
        return class_table(cells, [], call.labelling, self._terms, has_float_counts=is_float)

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
        if labels == table["label"].to_list():
            return table
        if not set(labels) <= set(self.present):
            # All absent classes have the same counts: those of a null class with no rows.
            cells = pl.concat([self._cells, pl.LazyFrame({"count": [0]})], how="diagonal_relaxed")
            table = collect(self._class_table(cells), 0)
        place = {label: index for index, label in enumerate(table["label"].to_list())}
        return table[[place.get(label, place.get(None, 0)) for label in labels]]

    def measure(
        self,
        labels: Sequence[Any],
        names: Sequence[str],
        conventions: Conventions,
        *,
        average: Average | None = None,
        warn_for: Sequence[str] = (),
    ) -> pl.DataFrame:
        """Each metric for each of `labels`, and with `average` also `average:{name}`."""
        tally = _tally(self._schema, None, average)
        steps = _steps(tally, tuple(names), conventions, tuple(warn_for))
        plan = reduce(pl.LazyFrame.with_columns_seq, steps, self.rows(labels).lazy())
        result = collect(plan, len(labels))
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

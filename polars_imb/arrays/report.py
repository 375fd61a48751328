"""The per-class report, as text or as a dictionary."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from polars_imb._formulas.parameters import Conventions
from polars_imb._tables.report import DEFAULT_METRICS, TOTAL
from polars_imb.arrays.classes import ClassCounts
from polars_imb.arrays.conversion import ArrayLike

_HEADINGS = ("pre", "rec", "spe", "f1", "geo", "iba", "sup")


def _text(names: list[str], rows: list[list[Any]], total: list[Any], digits: int) -> str:
    width = max(digits, len(TOTAL), *map(len, names))

    def line(name: str, cells: Iterable[str]) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def numbers(name: str, row: list[Any]) -> str:
        return line(name, [*(f"{value:.{digits}f}" for value in row[:-1]), str(row[-1])])

    body = "".join(map(numbers, names, rows, strict=True))
    return "\n".join([line("", _HEADINGS), body, numbers(TOTAL, total)])


def classification_report_imbalanced(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    alpha: float = 0.1,
    output_dict: bool = False,
    zero_division: str | int = "warn",
) -> str | dict[str, Any]:
    """Each class's precision, recall, specificity, F1, G-mean, IBA and support.

    Parameters
    ----------
    y_true, y_pred, labels, sample_weight
        As in `sensitivity_specificity_support`.
    target_names
        A name to show for each class.
    digits
        How many decimals the text shows.
    alpha
        The parameter of the IBA.
    output_dict
        Return a dictionary of unrounded numbers instead of text.
    zero_division
        What stands in for 0/0: 0, 1, or "warn" for 0 with a warning.

    Examples
    --------
    >>> report = classification_report_imbalanced([0, 0, 1, 1], [0, 1, 1, 1], output_dict=True)
    >>> float(report["1"]["rec"]), float(report["avg_spe"])
    (1.0, 0.75)
    """
    if zero_division not in ("warn", 0, 1):
        raise ValueError(f"zero_division must be 'warn', 0 or 1; got {zero_division!r}")
    if not (isinstance(digits, Integral) and digits >= 0):
        raise ValueError(f"digits must be a whole number, 0 or more; got {digits!r}")
    classes = ClassCounts(y_true, y_pred, sample_weight)
    listed = classes.listed(labels)
    names = [str(label) for label in (np.asarray(listed) if target_names is None else target_names)]
    if len(names) != len(listed):
        raise ValueError(
            f"target_names has {len(names)} names, but there are {len(listed)} classes; "
            "pass labels to say which class has which name"
        )
    metrics = (*DEFAULT_METRICS, "positives")
    values = classes.measure(
        listed,
        metrics,
        Conventions.of({"alpha": alpha, "zero_division": int(zero_division == 1)}),
        average="weighted",
        warn_for=("precision", "recall", "f1", "specificity") if zero_division == "warn" else (),
    )
    rows = [list(row) for row in zip(*(values[name].to_numpy() for name in metrics), strict=True)]
    total = [values[f"average:{name}"].to_numpy()[0] for name in metrics]
    if not output_dict:
        return _text(names, rows, total, digits)
    totals = [*(f"avg_{heading}" for heading in _HEADINGS[:-1]), "total_support"]
    return {
        **{n: dict(zip(_HEADINGS, row, strict=True)) for n, row in zip(names, rows, strict=True)},
        **dict(zip(totals, total, strict=True)),
    }

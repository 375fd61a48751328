"""A metric's name as a column, such as `fbeta(beta=2)`, and the way back from it."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import polars as pl

from polars_imb._formulas import one_class
from polars_imb._formulas.metric import METRICS, Metric
from polars_imb._formulas.parameters import Conventions

#: The two sizes that outputs show, which an expression may read as it reads a metric.
SIZES = {
    "support": METRICS["positives"],
    "count": replace(
        METRICS["positives"],
        name="count",
        kind="table",
        formula=lambda t: t.sum(one_class.positives),
    ),
}


def metric(name: str, /, **parameters: Any) -> pl.Expr:
    """Read a metric with parameters of its own, in `metrics`, `where`, `maximize` or `minimize`.

    The column is named like the call. The expression takes `.alias` and arithmetic.

    Parameters
    ----------
    name
        The metric.
    **parameters
        Its parameters, which win over the function's arguments of the same name.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1, 0], "pred": [1, 0, 0, 0]})
    >>> df.imb.summary("y", "pred", metrics=["f1", imb.metric("fbeta", beta=2)])
    shape: (1, 3)
    ┌───────┬─────┬───────────────┐
    │ count ┆ f1  ┆ fbeta(beta=2) │
    │ ---   ┆ --- ┆ ---           │
    │ i64   ┆ f64 ┆ f64           │
    ╞═══════╪═════╪═══════════════╡
    │ 4     ┆ 0.5 ┆ 0.384615      │
    └───────┴─────┴───────────────┘
    """
    if name not in METRICS:
        raise ValueError(f"{name!r} is not a metric; {suggestion(str(name), METRICS)}")
    checked = METRICS[name].given(Conventions(), **parameters)
    own = {"zero_division": checked.conventions.zero_division, **dict(checked.own_parameters)}
    shown = {key: list(own[key]) if isinstance(own[key], tuple) else own[key] for key in parameters}
    arguments = ", ".join(f"{key}={value!r}" for key, value in shown.items())
    return pl.col(f"{name}({arguments})" if parameters else name)


@lru_cache(maxsize=1024)  # a Metric keeps its expression, which takes longer to build than to run
def find(column: str, conventions: Conventions) -> Metric | None:
    """The metric that a column stands for, with any parameters that its name holds."""
    name, parameters = _parsed(column)
    found = METRICS.get(name) or SIZES.get(name)
    return found and found.given(conventions, **parameters)


def _parsed(column: str) -> tuple[str, dict[str, Any]]:
    try:
        match ast.parse(column, mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
                return name, {str(word.arg): ast.literal_eval(word.value) for word in keywords}
    except SyntaxError, ValueError:
        pass
    return column, {}


def suggestion(name: str, known: Mapping[str, Metric]) -> str:
    """What a user who asked for an unknown metric may have meant."""
    spellings = {other: key for key, each in known.items() for other in (key, *each.also_called)}
    if close := get_close_matches(name.lower(), spellings, n=1):
        return f"did you mean {spellings[close[0]]!r}?"
    return f"choose from {', '.join(key for key, each in known.items() if not each.bound_of)}"

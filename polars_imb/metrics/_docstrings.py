"""The parts of their docstrings that all expression functions share."""

import inspect
from collections.abc import Callable

import polars as pl

from polars_imb._evaluation.expressions import of_labels, of_scores
from polars_imb._formulas.metric import METRICS

_PARAMETERS = {
    "y_true": "The true labels: a column name or an expression.",
    "y_pred": "The predicted labels.",
    "y_score": "The scores, higher for the positive class.",
    "positive": "The class to set against all others. Boolean and 0/1 labels need none.",
    "average": '"macro", "weighted" or "micro": average a per-class metric over classes.',
    "labels": "Labels to take as meant. An average runs over these classes.",
    "order": "The classes from lowest to highest. Numbers and Enums need none.",
    "metric": "An expression to scale instead of geo, such as `imb.precision(...)`.",
    "weight": "How many rows each row stands for.",
    "zero_division": "0 or 1, to stand in for 0/0. By default it is null.",
    "ignore_nulls": "Leave out rows with a missing value, instead of failing.",
}

_PREDICTIONS = {
    "y_pred": ("pred", [1, 1, 1, 0, 1, 1, 0, 0, 0, 0]),
    "y_score": ("score", [0.9, 0.8, 0.6, 0.3, 0.7, 0.5, 0.4, 0.2, 0.1, 0.1]),
}

_DOCSTRING = """{text}

The expression gives one value, in `select`, `group_by().agg`, `over` and time windows.

Parameters
----------
{parameters}

Examples
--------
>>> {column} = {values}
>>> df = pl.DataFrame({{"y": [1] * 4 + [0] * 6, "{column}": {column}}})
>>> df.select(imb.{name}("y", "{column}"{arguments}).round(3)).to_dicts()
[{{'{name}': {example}}}]
"""


def documented[Function: Callable[..., pl.Expr]](
    *, example: float, **arguments: float
) -> Callable[[Function], Function]:
    """Spell out a function's `**options` for `help`, and add an example that gives this value."""

    def document(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        prediction = own[1].name
        shared = inspect.signature(of_labels if prediction == "y_pred" else of_scores).parameters
        own += [
            parameter for parameter in shared.values() if parameter.kind == parameter.KEYWORD_ONLY
        ]
        function.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
        declared = METRICS[function.__name__].declared
        texts = _PARAMETERS | {name: parameter.text for name, (parameter, _) in declared.items()}
        column, values = _PREDICTIONS[prediction]
        function.__doc__ = _DOCSTRING.format(
            name=function.__name__,
            text=inspect.getdoc(function),
            parameters="\n".join(f"{p.name}\n    {texts[p.name]}" for p in own),
            column=column,
            values=values,
            arguments="".join(f", {name}={value}" for name, value in arguments.items()),
            example=example,
        )
        return function

    return document

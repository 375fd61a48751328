"""A chart takes the arguments of the function whose table it draws."""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import polars as pl

from polars_imb._call.selection import AMOUNT_METRICS
from polars_imb._call.source import Source
from polars_imb._extras import require
from polars_imb._formulas.metric import METRICS
from polars_imb.plot.layout import Chart


def with_arguments_of[**Arguments](
    function: Callable[Arguments, Any],
) -> Callable[[Callable[..., Chart]], Callable[Arguments, Chart]]:
    """Give a chart the signature of `function`. It gets every argument by name, defaults too."""
    signature = inspect.signature(function)

    def decorate(draw: Callable[..., Chart]) -> Callable[Arguments, Chart]:
        @wraps(draw)
        def chart(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Chart:
            require("altair", extra="plot")
            given = signature.bind(*args, **kwargs)
            given.apply_defaults()
            # A chart may read an argument twice, which would find a generator empty.
            return draw(
                **{k: list(v) if isinstance(v, Iterator) else v for k, v in given.arguments.items()}
            )

        chart.__signature__ = signature.replace(return_annotation=Chart)  # type: ignore[attr-defined]
        return chart

    return decorate


def call(function: Callable[..., Any], arguments: dict[str, Any], **changes: Any) -> pl.DataFrame:
    """The table of a frame function, given those of the arguments that it takes."""
    accepted = inspect.signature(function).parameters
    given = {name: value for name, value in arguments.items() if name in accepted}
    # A chart needs its rows now, so even a LazyFrame's faults can come as a plain ValueError.
    given["frame"] = Source.of(given["frame"], at_once=True)
    table: pl.DataFrame = function(**given | changes)
    return table


def amount_shares(arguments: dict[str, Any]) -> list[str]:
    """What `amount=` adds to the metrics that are drawn by default."""
    return (
        []
        if arguments["amount"] is None
        else [n for n in AMOUNT_METRICS if METRICS[n].kind != "count"]
    )


def compares_models(arguments: dict[str, Any]) -> bool:
    """Whether the table's last key tells the score columns apart."""
    return not isinstance(arguments["y_score"], str | pl.Expr)

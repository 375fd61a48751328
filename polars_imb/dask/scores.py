"""Exact metrics of scores on a cluster: the frame functions, with the shares as their source."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from polars_imb._call.columns import Column, Columns, Label
from polars_imb._tables.best_threshold import best_threshold as local_best_threshold
from polars_imb._tables.ranking import ranking as local_ranking
from polars_imb.dask.files import Paths
from polars_imb.dask.shares import RETRIES, ReadAgainError, Shares

if TYPE_CHECKING:
    from distributed import Client


def _on_cluster(
    function: Callable[..., Any],
    client: Client,
    source: Paths,
    where: pl.Expr | None,
    progress: bool,
    arguments: dict[str, Any],
) -> pl.DataFrame:
    """Call a frame function with those of the arguments that it takes. The scan gets the rest."""
    own = inspect.signature(function).parameters
    scan_options = {name: value for name, value in arguments.items() if name not in own}
    rows = Shares(client, source, where, scan_options, progress=progress).source()
    given = {
        name: list(v) if isinstance(v, Iterator) else v
        for name, v in arguments.items()
        if name in own
    }
    for _ in range(RETRIES):
        with suppress(ReadAgainError):  # start anew, so that all counts are of one read
            return cast("pl.DataFrame", function(rows, **given))
    return cast("pl.DataFrame", function(rows, **given))


def ranking(
    client: Client,
    source: Paths,
    y_true: Column,
    y_score: Columns | Mapping[Label, Column],
    *,
    where: pl.Expr | None = None,
    progress: bool = False,
    **arguments: Any,
) -> pl.DataFrame:
    """`polars_imb.ranking` of Parquet files, counted on a Dask cluster.

    The workers send the scores of one class, and only counts of the other. That class is the
    positives, or the rarer class if no metric needs the positives' scores.

    Parameters
    ----------
    client, source, where, progress
        As in `count`.
    y_true, y_score
        As in `polars_imb.ranking`. Expressions must look at one row at a time.
    **arguments
        Other arguments of `polars_imb.ranking`, and those of `pl.scan_parquet`.

    Examples
    --------
    >>> from distributed import Client
    >>> pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.7]}).write_parquet("s.parquet")
    >>> with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
    ...     imb.dask.ranking(client, "s.parquet", "y", "score", metrics="roc_auc").rows()
    [(2, 2, 0.75)]
    """
    arguments |= {"y_true": y_true, "y_score": y_score}
    return _on_cluster(local_ranking, client, source, where, progress, arguments)


def best_threshold(
    client: Client,
    source: Paths,
    y_true: Column,
    y_score: Columns,
    *,
    rows_where: pl.Expr | None = None,
    progress: bool = False,
    **arguments: Any,
) -> pl.DataFrame:
    """`polars_imb.best_threshold` of Parquet files, counted on a Dask cluster.

    The workers send the positives' scores, and only counts of the negatives. A search that needs
    every score, such as one for the best kappa, is refused unless it has `thresholds`.

    Parameters
    ----------
    client, source, progress
        As in `count`.
    y_true, y_score
        As in `polars_imb.best_threshold`. Expressions must look at one row at a time.
    rows_where
        Judge only the rows that meet this condition. `where` is the condition on thresholds.
    **arguments
        Other arguments of `polars_imb.best_threshold`, and those of `pl.scan_parquet`.

    Examples
    --------
    >>> from distributed import Client
    >>> pl.DataFrame({"y": [0, 1, 0, 1], "score": [0.1, 0.4, 0.6, 0.7]}).write_parquet("s.parquet")
    >>> with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
    ...     imb.dask.best_threshold(client, "s.parquet", "y", "score", metrics=[]).rows()
    [(0.4, 2, 1, 0, 1, 0.8)]
    """
    arguments |= {"y_true": y_true, "y_score": y_score}
    return _on_cluster(local_best_threshold, client, source, rows_where, progress, arguments)

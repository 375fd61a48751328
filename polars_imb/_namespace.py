"""`frame.imb`: forwards to the typed functions, and does nothing else."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import polars as pl

from polars_imb import plot
from polars_imb._tables.best_threshold import best_threshold
from polars_imb._tables.calibration import calibration
from polars_imb._tables.compare import compare
from polars_imb._tables.confusion import confusion
from polars_imb._tables.gains import gains
from polars_imb._tables.gaps import gaps
from polars_imb._tables.intervals import intervals
from polars_imb._tables.ranking import ranking
from polars_imb._tables.report import report
from polars_imb._tables.summary import summary
from polars_imb._tables.sweep import sweep
from polars_imb._tables.weak_segments import weak_segments
from polars_imb.vdm.encode import vdm_encode
from polars_imb.vdm.join import vdm_join
from polars_imb.vdm.model import fit_vdm
from polars_imb.vdm.table import vdm_table


class _Forwarder:
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)  # so that help() shows the function's own signature and text
    def method(self: _Forwarder, /, *args: Any, **kwargs: Any) -> Any:
        return function(self._frame, *args, **kwargs)

    return method


class PlotNamespace(_Forwarder):
    """The functions of `polars_imb.plot`, with this frame as their first argument."""

    pr = _forward(plot.pr)
    roc = _forward(plot.roc)
    thresholds = _forward(plot.thresholds)
    confusion = _forward(plot.confusion)
    calibration = _forward(plot.calibration)
    gains = _forward(plot.gains)
    bounds = _forward(plot.bounds)


@pl.api.register_dataframe_namespace("imb")
@pl.api.register_lazyframe_namespace("imb")
class Namespace(_Forwarder):
    """The frame functions of polars_imb, with this frame as their first argument."""

    confusion = _forward(confusion)
    report = _forward(report)
    summary = _forward(summary)
    sweep = _forward(sweep)
    best_threshold = _forward(best_threshold)
    ranking = _forward(ranking)
    gains = _forward(gains)
    calibration = _forward(calibration)
    intervals = _forward(intervals)
    compare = _forward(compare)
    gaps = _forward(gaps)
    weak_segments = _forward(weak_segments)
    vdm_table = _forward(vdm_table)
    vdm_join = _forward(vdm_join)
    vdm_encode = _forward(vdm_encode)
    fit_vdm = _forward(fit_vdm)

    @property
    def plot(self) -> PlotNamespace:
        """Charts, which need the extra `plot`."""
        return PlotNamespace(self._frame)

"""Altair charts of sweeps and confusion counts. They need the extra `plot`."""

from polars_imb.plot.by_threshold import thresholds
from polars_imb.plot.curves import pr, roc
from polars_imb.plot.matrix import confusion

__all__ = ["confusion", "pr", "roc", "thresholds"]

"""Altair charts of curves, thresholds, counts and bounds. They need the extra `plot`."""

from polars_imb.plot.by_threshold import thresholds
from polars_imb.plot.by_top import gains
from polars_imb.plot.curves import pr, roc
from polars_imb.plot.estimates import bounds
from polars_imb.plot.matrix import confusion
from polars_imb.plot.reliability import calibration

__all__ = ["bounds", "calibration", "confusion", "gains", "pr", "roc", "thresholds"]

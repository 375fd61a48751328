"""The labels that scikit-learn hands over."""

import numpy as np
import polars as pl

from polars_imb.arrays.conversion import ArrayLike, to_label_column


def to_labels(values: ArrayLike, name: str) -> pl.Series:
    """A checked column of labels, which is an Enum only if the caller's is."""
    labels = to_label_column(values, name)
    # A long array of text comes as an Enum, whose order and categories are those of its rows.
    is_text = isinstance(values, np.ndarray) and labels.dtype == pl.Enum
    return labels.cast(pl.String) if is_text else labels

"""Lists and arrays of any library, as checked Polars columns."""

import math
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from polars_imb._call.columns import is_number, is_text

#: A list, or a NumPy, pandas, Arrow or Polars array.
type ArrayLike = Any

_MANY_STRINGS = 4096


def _decoded(values: NDArray[np.str_], as_enum: bool) -> pl.Series:
    """Decode each distinct string once: NumPy's are slow to read one by one."""
    data = pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
    raw = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(values.itemsize), len(values), [None, data]
    )
    coded = raw.dictionary_encode()
    distinct = np.frombuffer(
        coded.dictionary.buffers()[1], values.dtype, len(coded.dictionary)
    ).tolist()
    return pl.Series(distinct, dtype=pl.Enum(distinct) if as_enum else pl.String).gather(
        pl.Series(coded.indices)
    )


def _to_series(values: ArrayLike, name: str, as_enum: bool = False) -> pl.Series:
    if hasattr(values, "__array__") and not hasattr(values, "__len__"):
        values = np.atleast_1d(np.asarray(values))
    if isinstance(values, str | dict | set) or not hasattr(values, "__len__"):
        raise ValueError(f"{name} must be a list or a dense array, not {type(values).__name__}")
    is_nested = isinstance(values, list | tuple) and len(values) > 0 and np.ndim(values[0]) > 0
    if is_nested or len(getattr(values, "shape", ())) > 1:
        values = np.asarray(values)
        if values.shape[1:] != (1,):
            raise ValueError(
                f"{name} has shape {values.shape}; multilabel targets are not supported, "
                "so give one label per row"
            )
        values = values.ravel()
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values; drop or fill those rows")
    if isinstance(values, np.ndarray) and values.dtype.kind == "U":
        if len(values) < _MANY_STRINGS:
            return pl.Series(name, values.tolist(), pl.String)
        return _decoded(values, as_enum).alias(name)
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.tolist()
    try:
        return pl.Series(name, values)
    except TypeError, ValueError, OverflowError:
        values = list(values)
    kinds = {isinstance(value, str) for value in values}
    if len(kinds) > 1:
        raise ValueError(f"{name} mixes text with numbers or NaN; use one type of label")
    return pl.Series(name, np.asarray(values))  # numbers of several types, or an odd container


def to_label_column(values: ArrayLike, name: str, *, as_enum: bool = False) -> pl.Series:
    """With `as_enum`, many text labels may become an Enum, which is fast but in no order."""
    labels = _to_series(values, name, as_enum)
    if labels.is_empty():
        raise ValueError(f"{name} is empty; give at least one label")
    if labels.has_nulls() or (labels.dtype.is_float() and not labels.is_finite().all()):
        raise ValueError(f"{name} contains NaN, null or infinity; drop or fill those rows")
    if not (is_text(labels.dtype) or is_number(labels.dtype)):
        raise ValueError(f"{name} has dtype {labels.dtype}; give one number or string per row")
    if not (is_text(labels.dtype) or labels.dtype.is_integer() or labels.dtype == pl.Boolean):
        labels = labels if labels.dtype.is_float() else labels.cast(pl.Float64)
        if (labels != labels.floor()).any():
            raise ValueError(f"{name} is continuous; apply a threshold to turn it into labels")
    return labels


def to_weight_column(values: ArrayLike) -> pl.Series:
    weights = _to_series(values, "sample_weight").alias("weight")
    if not is_number(weights.dtype):
        raise ValueError(f"sample_weight has dtype {weights.dtype}; give numbers")
    weights = weights.cast(pl.Float64)
    if weights.has_nulls() or not 0 < weights.sum() < math.inf or (weights < 0).any():
        raise ValueError("sample_weight must be finite and not negative, NaN or all zero")
    return weights


def to_frame(y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None) -> pl.DataFrame:
    """`y_true`, `y_pred`, and `weight` if there is one."""
    columns = [
        to_label_column(labels, name, as_enum=True)
        for labels, name in ((y_true, "y_true"), (y_pred, "y_pred"))
    ]
    if is_text(columns[0].dtype) != is_text(columns[1].dtype):
        raise ValueError("y_true and y_pred mix string and number labels; use one type for both")
    if sample_weight is not None:
        columns.append(to_weight_column(sample_weight))
    lengths = {column.name: len(column) for column in columns}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"inconsistent numbers of samples: the lengths are {lengths}")
    return pl.DataFrame(columns)

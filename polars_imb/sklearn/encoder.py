"""Class probabilities of categorical features, as a scikit-learn transformer."""

from contextlib import suppress
from numbers import Number
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from polars_imb._call.columns import Input
from polars_imb._polars import col
from polars_imb.arrays.conversion import ArrayLike, to_label_column, to_weight_column
from polars_imb.vdm.blocks import Floats
from polars_imb.vdm.encode import vdm_encode
from polars_imb.vdm.join import output_names, vdm_join
from polars_imb.vdm.lookup import class_names
from polars_imb.vdm.table import vdm_table
from polars_imb.vdm.values import value_text


def _bin_name(value: Any) -> Any:
    """A pandas interval as text, and any other value as it is."""
    if not hasattr(value, "closed_left"):
        return value
    # Beside a missing value, pandas turns whole edges into floats. It is still the same bin.
    left, right = (str(edge).removesuffix(".0") for edge in (value.left, value.right))
    return f"{'[' if value.closed_left else '('}{left}, {right}{']' if value.closed_right else ')'}"


def _category_name(value: Any) -> Any:
    """What pandas holds as a category is one, even a bin, a date or a period."""
    return value if isinstance(value, Number | np.bool_) else str(_bin_name(value))


def _to_column(values: ArrayLike, name: str) -> pl.Series:
    """A column of a NumPy array or a pandas frame. None, NaN and pandas' NA become null."""
    if values.dtype.name == "category":
        values = values.cat.rename_categories(_category_name)
    if values.dtype.name != "interval":
        with suppress(pa.ArrowException):
            return pl.Series(name, pa.array(values, from_pandas=True))
    try:
        return pl.Series(name, pa.array(map(_bin_name, values), from_pandas=True))
    except pa.ArrowException as error:
        raise TypeError(
            f"the input argument must be uniformly strings or numbers in each column, but "
            f"{name!r} is not; convert it to strings"
        ) from error


def _with_argument(rows: pl.DataFrame, values: pl.Series) -> str:
    """Add a column in place, under its own name unless a feature has that; return the name."""
    name = values.name
    while name in rows.columns:
        name += "_"
    rows.insert_column(rows.width, values.alias(name))
    return name


class VDMEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replace each categorical feature by the probability of each class, given its value.

    `fit_transform` is `vdm_encode`: it encodes the training rows out of fold, so it differs from
    `fit` followed by `transform`, which would leak their target. `transform` is `vdm_join`, and
    gives a value that `fit` did not see the overall class shares. As in scikit-learn's own
    encoders, every distinct number is a category, so bin continuous features first, as with
    `pd.cut`.

    Parameters
    ----------
    folds
        How many folds `fit_transform` deals the rows to, from 2 to 20.
    seed, smoothing
        As in `vdm_encode`.

    Attributes
    ----------
    table_
        The `vdm_table` of the training rows.
    classes_
        The class labels, in the order of each feature's output columns.
    n_features_in_, feature_names_in_
        The number of features, and their names if `fit` was given a data frame.

    Examples
    --------
    >>> colours = pl.DataFrame({"colour": ["red", "red", "red", "blue"]})
    >>> encoder = VDMEncoder().set_output(transform="polars").fit(colours, [1, 1, 0, 0])
    >>> encoder.transform(pl.DataFrame({"colour": ["red", "green"]}))
    shape: (2, 2)
    ┌────────────┬────────────┐
    │ colour_p_0 ┆ colour_p_1 │
    │ ---        ┆ ---        │
    │ f64        ┆ f64        │
    ╞════════════╪════════════╡
    │ 0.333333   ┆ 0.666667   │
    │ 0.5        ┆ 0.5        │
    └────────────┴────────────┘
    """

    def __init__(self, *, folds: int = 5, seed: int = 0, smoothing: float = 0) -> None:
        self.folds = folds
        self.seed = seed
        self.smoothing = smoothing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    def _input_names(self, given: ArrayLike | None = None) -> list[str]:
        """The names that `fit` saw or else x0, x1 and so on, or those given if they agree."""
        return list(OneToOneFeatureMixin.get_feature_names_out(self, given))

    def _features(self, X: ArrayLike, *, reset: bool) -> pl.DataFrame:
        """The columns of X, each in its own dtype, under the names that `fit` gave them."""
        if isinstance(X, pl.DataFrame):
            columns = X.get_columns()
        elif hasattr(X, "iloc") and X.ndim == 2:
            columns = [_to_column(values, str(name)) for name, values in X.items()]
        else:
            # NumPy would turn the numbers and NaN in a list into text, if it holds any text.
            dtype = object if isinstance(X, list | tuple) else None
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
            columns = [_to_column(values, f"x{index}") for index, values in enumerate(X.T)]
        validate_data(self, X, reset=reset, skip_check_array=True)
        rows = pl.DataFrame(dict(zip(self._input_names(), columns, strict=True)))
        # scikit-learn's encoders take any float for a category, where VDM refuses fractions.
        floats = (
            Input("feature", c.name, c.dtype, col(c.name)) for c in rows if c.dtype.is_float()
        )
        return rows.with_columns(value_text(feature).alias(feature.name) for feature in floats)

    def _fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[pl.DataFrame, dict[str, Any]]:
        """Learn the table. Returns the rows, and the arguments that it was made with."""
        if y is None:
            raise ValueError("VDMEncoder requires y to be passed, but the target y is None")
        rows, target = self._features(X, reset=True), to_label_column(y, "y")
        weights = None if sample_weight is None else to_weight_column(sample_weight)
        check_consistent_length(rows, target, weights)
        arguments: dict[str, Any] = {"features": rows.columns, "smoothing": self.smoothing}
        arguments["target"] = _with_argument(rows, target)
        if weights is not None:
            arguments["weight"] = _with_argument(rows, weights)
        self.table_ = vdm_table(rows, **arguments)
        self.classes_ = self.table_["label"].unique().sort().to_numpy()
        return rows, arguments

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn p(class | value) for every feature, to encode new rows with.

        `groups` changes nothing here. Metadata routing gives `fit_transform` only what `fit` takes.
        """
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Floats:
        """Fit, and encode the same rows out of fold.

        `groups`, such as each row's customer, takes the place of `folds`, as a column does in
        `vdm_encode`.
        """
        rows, arguments = self._fit(X, y, sample_weight)
        folds: int | str = self.folds
        if groups is not None:
            check_consistent_length(rows, groups)
            folds = _with_argument(rows, _to_column(np.asarray(groups), "groups"))
        return self._outputs(vdm_encode(rows, folds=folds, seed=self.seed, **arguments))

    def transform(self, X: ArrayLike) -> Floats:
        """Encode new rows."""
        check_is_fitted(self, "table_")
        return self._outputs(vdm_join(self._features(X, reset=False), self.table_, unseen="prior"))

    def _outputs(self, encoded: pl.DataFrame) -> Floats:
        return encoded.select(map(col, self.get_feature_names_out())).to_numpy(writable=True)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """`{feature}_p_{label}`, for each feature in the order of X, and each class."""
        check_is_fitted(self, "table_")
        labels = class_names(self.table_["label"].unique().sort())
        names = output_names([], dict.fromkeys(self._input_names(input_features), labels))
        return np.array([name for feature in names.values() for name in feature], dtype=object)

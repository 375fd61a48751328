"""The Value Difference Metric as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from polars_imb._call.columns import is_text
from polars_imb.arrays.conversion import ArrayLike, to_label_column
from polars_imb.vdm.blocks import Codes, Floats, Space
from polars_imb.vdm.model import check_powers
from polars_imb.vdm.table import MAX_CLASSES, too_many_classes


class ValueDifferenceMetric(BaseEstimator):  # type: ignore[misc]
    """Distances between rows of categories that are encoded as 0, 1, 2 and so on.

    Parameters
    ----------
    n_categories
        How many categories each feature has, or "auto" to take it from the data. A category
        that `fit` does not see has probability 0 for every class.
    k, r
        The powers in the distance, as in `polars_imb.VDM`.

    Attributes
    ----------
    n_categories_
        How many categories each feature has.
    proba_per_class_
        For each feature, an array of p(class | category) with a row per category.
    n_features_in_, feature_names_in_
        The number of features, and their names if `fit` was given a data frame.

    Examples
    --------
    >>> vdm = ValueDifferenceMetric().fit([[0], [0], [1]], ["apple", "pear", "pear"])
    >>> vdm.pairwise([[0], [1]])
    array([[0., 1.],
           [1., 0.]])
    """

    def __init__(
        self, *, n_categories: str | ArrayLike = "auto", k: float = 1, r: float = 2
    ) -> None:
        self.n_categories = n_categories
        self.k = k
        self.r = r

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.input_tags.positive_only = True
        return tags

    def _codes(self, rows: ArrayLike, *, reset: bool) -> Codes:
        """The rows' categories, with a row per feature."""
        if not reset and hasattr(self, "feature_names_in_") != hasattr(rows, "columns"):
            # scikit-learn would warn that only one of `fit` and this call has column names.
            plain = ValueDifferenceMetric()
            plain.n_features_in_ = self.n_features_in_
            values = validate_data(plain, np.asarray(rows), reset=False, ensure_non_negative=True)
        else:
            values = validate_data(self, rows, reset=reset, ensure_non_negative=True)
        codes: Codes = values.astype(np.int32, order="F").T
        if values.dtype != np.int32 and not np.array_equal(codes.T, values):
            raise ValueError("X is continuous; encode its categories as 0, 1, 2 and so on")
        return codes

    def _check_range(self, codes: Codes) -> Codes:
        for feature in np.flatnonzero(codes.max(axis=1) >= self.n_categories_):
            raise ValueError(
                f"feature {feature} has the category {codes[feature].max()}, but only "
                f"{self.n_categories_[feature]} categories; give more in n_categories"
            )
        return codes

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn p(class | category) for every feature.

        Examples
        --------
        >>> ValueDifferenceMetric().fit([[0], [0], [1]], [0, 1, 1]).proba_per_class_
        [array([[0.5, 0.5],
               [0. , 1. ]])]
        """
        check_powers(self.k, self.r)
        codes, target = self._codes(X, reset=True), to_label_column(y, "y")
        if len(target) != codes.shape[1]:
            raise ValueError(f"inconsistent numbers of samples: {codes.shape[1]} and {len(target)}")
        if isinstance(self.n_categories, str) and self.n_categories == "auto":
            self.n_categories_ = codes.max(axis=1) + 1
        else:
            self.n_categories_ = np.asarray(self.n_categories)
        if self.n_categories_.shape != (len(codes),):
            raise ValueError(
                "The length of n_categories is not consistent with the number of features: give "
                f"'auto' or {len(codes)} numbers, not {self.n_categories!r}"
            )
        labels = (target.cast(pl.String) if is_text(target.dtype) else target).unique().sort()
        if (width := len(labels)) > MAX_CLASSES:
            raise ValueError(too_many_classes("y"))
        classes = target.replace_strict(labels, range(width), return_dtype=pl.Int64).to_numpy()
        self.proba_per_class_ = []
        for values, size in zip(self._check_range(codes), self.n_categories_, strict=True):
            cells = values.astype(np.int64) * width + classes
            counts = np.bincount(cells, minlength=int(size) * width).reshape(-1, width)
            self.proba_per_class_.append(counts / counts.sum(axis=1, keepdims=True).clip(1))
        return self

    def pairwise(self, X: ArrayLike, Y: ArrayLike | None = None) -> Floats:
        """The distances from each row of `X` to each row of `Y`, or of `X` itself.

        Examples
        --------
        >>> ValueDifferenceMetric(r=1).fit([[0], [0], [1]], [0, 1, 1]).pairwise([[0]], [[1]])
        array([[1.]])
        """
        check_is_fitted(self)
        check_powers(self.k, self.r)
        arrays = [X] if Y is None else [X, Y]
        codes = [self._check_range(self._codes(rows, reset=False)) for rows in arrays]
        space = Space([shares.T for shares in self.proba_per_class_], self.k, self.r)
        return space.pairwise(codes[0], codes[-1])

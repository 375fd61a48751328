"""imbalanced-learn's metrics, with its names, signatures and conventions, computed by Polars.

Needs the extra `sklearn`.
"""

from polars_imb._extras import require

require("sklearn", extra="sklearn")

from polars_imb.arrays.iba import make_index_balanced_accuracy  # noqa: E402
from polars_imb.arrays.report import classification_report_imbalanced  # noqa: E402
from polars_imb.arrays.scores import (  # noqa: E402
    geometric_mean_score,
    macro_averaged_mean_absolute_error,
    sensitivity_score,
    sensitivity_specificity_support,
    specificity_score,
)
from polars_imb.arrays.vdm import ValueDifferenceMetric  # noqa: E402

__all__ = [
    "ValueDifferenceMetric",
    "classification_report_imbalanced",
    "geometric_mean_score",
    "macro_averaged_mean_absolute_error",
    "make_index_balanced_accuracy",
    "sensitivity_score",
    "sensitivity_specificity_support",
    "specificity_score",
]

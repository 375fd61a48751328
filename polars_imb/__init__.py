"""Judge classifiers on imbalanced data, inside Polars.

Importing the package registers the `imb` namespace on DataFrame and LazyFrame.
"""

from polars_imb import _namespace as _namespace
from polars_imb import dask as dask
from polars_imb import plot as plot
from polars_imb._call.metric_names import metric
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
from polars_imb.metrics.labels import (
    accuracy,
    balanced_accuracy,
    baseline_accuracy,
    error_rate,
    f1,
    fbeta,
    flag_rate,
    flagged,
    fn,
    fnr,
    fp,
    fpr,
    geo,
    gmean,
    iba,
    jaccard,
    kappa,
    lift,
    lr_negative,
    lr_positive,
    macro_mae,
    macro_mse,
    mcc,
    negatives,
    npv,
    positives,
    precision,
    prevalence,
    quadratic_kappa,
    recall,
    sensitivity,
    specificity,
    tn,
    tp,
    youden,
)
from polars_imb.metrics.scores import (
    average_precision,
    brier,
    brier_skill,
    ece,
    gini,
    ks,
    log_loss,
    log_loss_skill,
    mean_score,
    observed_to_expected,
    partial_auc,
    precision_at_k,
    precision_at_recall,
    recall_at_fpr,
    recall_at_k,
    recall_at_precision,
    roc_auc,
)
from polars_imb.metrics.transforms import adjust_prior, snap
from polars_imb.vdm.encode import vdm_encode
from polars_imb.vdm.join import vdm_join
from polars_imb.vdm.model import VDM, fit_vdm
from polars_imb.vdm.table import vdm_table

__version__ = "0.2.0"

__all__ = [
    "VDM",
    "accuracy",
    "adjust_prior",
    "average_precision",
    "balanced_accuracy",
    "baseline_accuracy",
    "best_threshold",
    "brier",
    "brier_skill",
    "calibration",
    "compare",
    "confusion",
    "ece",
    "error_rate",
    "f1",
    "fbeta",
    "fit_vdm",
    "flag_rate",
    "flagged",
    "fn",
    "fnr",
    "fp",
    "fpr",
    "gains",
    "gaps",
    "geo",
    "gini",
    "gmean",
    "iba",
    "intervals",
    "jaccard",
    "kappa",
    "ks",
    "lift",
    "log_loss",
    "log_loss_skill",
    "lr_negative",
    "lr_positive",
    "macro_mae",
    "macro_mse",
    "mcc",
    "mean_score",
    "metric",
    "negatives",
    "npv",
    "observed_to_expected",
    "partial_auc",
    "positives",
    "precision",
    "precision_at_k",
    "precision_at_recall",
    "prevalence",
    "quadratic_kappa",
    "ranking",
    "recall",
    "recall_at_fpr",
    "recall_at_k",
    "recall_at_precision",
    "report",
    "roc_auc",
    "sensitivity",
    "snap",
    "specificity",
    "summary",
    "sweep",
    "tn",
    "tp",
    "vdm_encode",
    "vdm_join",
    "vdm_table",
    "weak_segments",
    "youden",
]

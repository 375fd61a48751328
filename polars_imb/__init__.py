"""Judge classifiers on imbalanced data, inside Polars.

Importing the package registers the `imb` namespace on DataFrame and LazyFrame.
"""

from polars_imb import dask as dask
from polars_imb import namespace as namespace
from polars_imb import plot as plot
from polars_imb.labels.confusion import confusion
from polars_imb.labels.report import report
from polars_imb.labels.summary import summary
from polars_imb.metrics import (
    accuracy,
    average_precision,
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
    roc_auc,
    sensitivity,
    specificity,
    tn,
    tp,
    youden,
)
from polars_imb.scores.best import best_threshold
from polars_imb.scores.binned import snap
from polars_imb.scores.ranking import ranking
from polars_imb.scores.sweep import sweep
from polars_imb.uncertainty.compare import compare
from polars_imb.uncertainty.intervals import intervals
from polars_imb.vdm.encode import vdm_encode
from polars_imb.vdm.join import vdm_join
from polars_imb.vdm.model import VDM, fit_vdm
from polars_imb.vdm.table import vdm_table

__all__ = [
    "VDM",
    "accuracy",
    "average_precision",
    "balanced_accuracy",
    "baseline_accuracy",
    "best_threshold",
    "compare",
    "confusion",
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
    "geo",
    "gmean",
    "iba",
    "intervals",
    "jaccard",
    "kappa",
    "lift",
    "lr_negative",
    "lr_positive",
    "macro_mae",
    "macro_mse",
    "mcc",
    "negatives",
    "npv",
    "positives",
    "precision",
    "prevalence",
    "quadratic_kappa",
    "ranking",
    "recall",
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
    "youden",
]

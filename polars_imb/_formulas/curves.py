"""Metrics of the scores' order. `polars_imb.metrics` says what each one means."""

from typing import Annotated

import polars as pl

from polars_imb._formulas import one_class, slopes
from polars_imb._formulas.metric import METRICS, SIGNED, register
from polars_imb._formulas.parameters import Parameter, boolean, number, rate, rows_or_share
from polars_imb._formulas.steps import ROUNDING, part_up_to, top_part
from polars_imb._formulas.views import Points, Quadrants, product, quotient

_MAX_FPR = Parameter(
    "The false positive rate at which the area ends.",
    number(lambda value: 0 < value <= 1, "above 0 and at most 1"),
)
_STANDARDIZED = Parameter("Put the area on McClish's scale, as scikit-learn does.", boolean)
_FPR = Parameter("The highest false positive rate allowed.", rate)
_PRECISION = Parameter("The lowest precision allowed.", rate)
_RECALL = Parameter("The lowest recall allowed.", rate)
_K = Parameter(
    "An int is so many rows, and a float such a share of them. Past the end it takes all.",
    rows_or_share,
)
_RATE = {"better": "higher", "range": (0, 1)}


def _over_positives(p: Points, value: pl.Expr) -> pl.Expr:
    """The mean over the positive rows of a value that is given at each point."""
    return quotient(product(p.positives, value).sum(), p.tp.last())


@register(
    "curve", **_RATE, is_symmetric=True, slopes=slopes.roc_auc, also_called=("auc", "auroc", "roc")
)
def roc_auc(p: Points) -> pl.Expr:
    # The negatives that outrank a positive are those above its tie, and half of those in it.
    twice_above = p.fp.cast(pl.Float64) + p.previous_fp
    return (1 - quotient(_over_positives(p, twice_above) / 2, p.fp.last())).clip(0, 1)


@register(
    "curve",
    **_RATE,
    slopes=slopes.average_precision,
    also_called=("pr_auc", "auc_pr", "auprc", "aucpr", "ap"),
)
def average_precision(p: Points) -> pl.Expr:
    return _over_positives(p, one_class.precision(p.quadrants)).clip(0, 1)


@register(
    "curve",
    better="higher",
    range=SIGNED,
    is_symmetric=True,
    slopes=slopes.gini,
    also_called=("somers_d",),
)
def gini(p: Points) -> pl.Expr:
    return 2 * roc_auc(p) - 1


@register("curve", **_RATE, is_symmetric=True, also_called=("ks_statistic",))
def ks(p: Points) -> pl.Expr:
    return (one_class.recall(p.quadrants) - one_class.fpr(p.quadrants)).abs().max()


@register("curve", **_RATE, is_symmetric=True, slopes=slopes.partial_auc, also_called=("pauc",))
def partial_auc(
    p: Points,
    *,
    max_fpr: Annotated[float, _MAX_FPR],
    standardized: Annotated[bool, _STANDARDIZED] = True,
) -> pl.Expr:
    part = part_up_to(max_fpr * p.fp.last(), p.previous_fp, p.fp)
    height = (p.previous_tp + p.positives * part / 2) / p.tp.last()
    area = (p.negatives / p.fp.last() * part * height).sum()
    if standardized:  # McClish's scale, on which guessing has 0.5 and a perfect model 1
        guessing = max_fpr**2 / 2
        area = (1 + (area - guessing) / (max_fpr - guessing)) / 2
    return pl.when(p.tp.last() > 0, p.fp.last() > 0).then(area.clip(0, 1))


@register(
    "curve", **_RATE, is_symmetric=True, slopes=slopes.recall_at_fpr, also_called=("tpr_at_fpr",)
)
def recall_at_fpr(p: Points, *, fpr: Annotated[float, _FPR]) -> pl.Expr:
    is_allowed = one_class.fpr(p.quadrants) <= fpr * (1 + ROUNDING)
    return (one_class.recall(p.quadrants) * is_allowed).max()


@register("curve", **_RATE)
def recall_at_precision(p: Points, *, precision: Annotated[float, _PRECISION]) -> pl.Expr:
    is_allowed = one_class.precision(p.quadrants) >= precision * (1 - ROUNDING)
    return (one_class.recall(p.quadrants) * is_allowed.fill_null(False)).max()


@register("curve", **_RATE, slopes=slopes.precision_at_recall)
def precision_at_recall(p: Points, *, recall: Annotated[float, _RECALL]) -> pl.Expr:
    is_allowed = one_class.recall(p.quadrants) >= recall * (1 - ROUNDING)
    return pl.when(is_allowed).then(one_class.precision(p.quadrants)).max()


def _top(p: Points, k: float) -> Quadrants:
    """The counts when the top k are flagged. A tie at the cut enters in proportion."""
    part, tp, fp = top_part(p, k), p.positives, p.negatives
    counts = {"tp": tp * part, "fp": fp * part, "fn": tp * (1 - part), "tn": fp * (1 - part)}
    return Quadrants(lambda name: counts[name].sum())


@register("curve", **_RATE, is_symmetric=True, slopes=slopes.precision_at_k)
def precision_at_k(p: Points, *, k: Annotated[float, _K]) -> pl.Expr:
    return one_class.precision(_top(p, k))


@register(
    "curve", **_RATE, is_symmetric=True, slopes=slopes.recall_at_k, also_called=("capture_rate",)
)
def recall_at_k(p: Points, *, k: Annotated[float, _K]) -> pl.Expr:
    return one_class.recall(_top(p, k))


# When all classes weigh the same, a class's AUC against the rest is the mean of its AUCs against
# each other class. So the mean over classes is Hand and Till's mean over pairs.
@register("multiclass", **_RATE, of_each_class=METRICS["roc_auc"], balances_classes=True)
def hand_till_auc(values: pl.Expr) -> pl.Expr:
    return values.mean()

"""Metrics of the scores' order. `polars_imb.metrics` says what each one means.

Each aggregates the points of a curve: the running `tp` and `fp` going down the scores, from
nothing flagged to everything. A straight line joins each point to the one before it, and
`step:tp` and `step:fp` are how far it goes.
"""

import polars as pl

from polars_imb._formulas import one_class, slopes
from polars_imb._formulas.metric import METRICS, SIGNED, register
from polars_imb._formulas.parameters import Options, Share
from polars_imb._formulas.tables import Counts, Table, product, quotient
from polars_imb._polars import Getter

#: A rate that passes a limit by less than this only differs from it by rounding.
_ROUNDING = 1e-12


def gained(running: pl.Expr) -> pl.Expr:
    """What each point adds to a running sum."""
    return running - running.shift(fill_value=0)


def with_steps(get: Getter) -> Getter:
    """Also read `step:tp` and `step:fp`, from the points of one segment."""
    return lambda name: gained(get(name[5:])) if name.startswith("step:") else get(name)


def with_remainders(get: Getter) -> Getter:
    """Also read `fn`, `tn` and their sums: what lies below each point."""

    def read(name: str) -> pl.Expr:
        flagged = {"fn": "tp", "tn": "fp"}.get(name[:2])
        if flagged is None:
            return get(name)
        running = get(flagged + name[2:])
        return running.last() - running

    return read


def _points(t: Table) -> Counts:
    return Counts(with_remainders(t.get), Options())


def _rates(t: Table) -> tuple[pl.Expr, pl.Expr]:
    """Each point's false positive rate and recall."""
    points = _points(t)
    return one_class.fpr(points), one_class.recall(points)


def _over_positives(t: Table, value: pl.Expr) -> pl.Expr:
    """The mean over the positive rows of a value that is given at each point."""
    return quotient(product(t.get("step:tp"), value).sum(), t.get("tp").last())


@register(
    "curve",
    better="higher",
    is_symmetric=True,
    slopes=slopes.roc_auc,
    also_called=("auc", "auroc", "roc"),
)
def roc_auc(t: Table) -> pl.Expr:
    fp = t.get("fp")
    # The negatives that outrank a positive are those above its tie, and half of those in it.
    twice_above = 2 * fp.cast(pl.Float64) - t.get("step:fp")
    return (1 - quotient(_over_positives(t, twice_above) / 2, fp.last())).clip(0, 1)


@register(
    "curve",
    better="higher",
    slopes=slopes.average_precision,
    also_called=("pr_auc", "auc_pr", "auprc", "aucpr", "ap"),
)
def average_precision(t: Table) -> pl.Expr:
    return _over_positives(t, one_class.precision(_points(t))).clip(0, 1)


@register(
    "curve",
    better="higher",
    range=SIGNED,
    is_symmetric=True,
    slopes=slopes.gini,
    also_called=("somers_d",),
)
def gini(t: Table) -> pl.Expr:
    return 2 * roc_auc(t) - 1


@register("curve", better="higher", is_symmetric=True, also_called=("ks_statistic",))
def ks(t: Table) -> pl.Expr:
    fpr, recall = _rates(t)
    return (recall - fpr).abs().max()


def part_up_to(limit: pl.Expr | float, running: pl.Expr, step: pl.Expr) -> pl.Expr:
    """How much of the step to a point lies before a running sum reaches a limit: 0 to 1."""
    return pl.when(step > 0).then((1 - (running - limit) / step).clip(0, 1)).otherwise(0.0)


@register(
    "curve", better="higher", is_symmetric=True, slopes=slopes.partial_auc, also_called=("pauc",)
)
def partial_auc(t: Table, *, max_fpr: float, standardized: bool = True) -> pl.Expr:
    fpr, recall = _rates(t)
    width, rise = (t.get(f"step:{name}") / t.get(name).last() for name in ("fp", "tp"))
    part = part_up_to(max_fpr, fpr, width)
    area = (width * part * (recall - rise * (1 - part / 2))).sum()
    if standardized:  # McClish's scale, on which guessing has 0.5 and a perfect model 1
        guessing = max_fpr**2 / 2
        area = (1 + (area - guessing) / (max_fpr - guessing)) / 2
    return pl.when((t.get("tp").last() > 0) & (t.get("fp").last() > 0)).then(area.clip(0, 1))


@register(
    "curve",
    better="higher",
    is_symmetric=True,
    slopes=slopes.recall_at_fpr,
    also_called=("tpr_at_fpr",),
)
def recall_at_fpr(t: Table, *, fpr: float) -> pl.Expr:
    rate, recall = _rates(t)
    return (recall * (rate <= fpr * (1 + _ROUNDING))).max()


@register("curve", better="higher")
def recall_at_precision(t: Table, *, precision: float) -> pl.Expr:
    points = _points(t)
    is_allowed = one_class.precision(points) >= precision * (1 - _ROUNDING)
    return (one_class.recall(points) * is_allowed.fill_null(False)).max()


@register("curve", better="higher")
def precision_at_recall(t: Table, *, recall: float) -> pl.Expr:
    points = _points(t)
    is_allowed = one_class.recall(points) >= recall * (1 - _ROUNDING)
    return pl.when(is_allowed).then(one_class.precision(points)).max()


def top_size(top: pl.Expr, everyone: pl.Expr, *, is_share: bool) -> pl.Expr:
    """How many rows the top holds: so many, or such a share, but no more than there are."""
    everyone = everyone.cast(pl.Float64)
    size = everyone * top if is_share else top.cast(pl.Float64)
    # 0.07 of 100 rows is 7 rows, and must not reach into the eighth by rounding.
    is_whole = (size - size.round()).abs() <= _ROUNDING * size
    is_all = size >= everyone * (1 - _ROUNDING)
    return pl.when(is_all).then(everyone).when(is_whole).then(size.round()).otherwise(size)


def _top(t: Table, k: float) -> Counts:
    """The counts when the top k are flagged. A tie at the cut enters in proportion."""
    flagged = t.get("tp") + t.get("fp")
    size = top_size(pl.lit(k), flagged.last(), is_share=isinstance(k, Share))
    tp, fp = t.get("step:tp"), t.get("step:fp")
    part = part_up_to(size, flagged, tp + fp)
    counts = {"tp": tp * part, "fp": fp * part, "fn": tp * (1 - part), "tn": fp * (1 - part)}
    return Counts(lambda name: counts[name].sum(), Options())


@register("curve", better="higher", is_symmetric=True)
def precision_at_k(t: Table, *, k: float) -> pl.Expr:
    return one_class.precision(_top(t, k))


@register("curve", better="higher", is_symmetric=True, also_called=("capture_rate",))
def recall_at_k(t: Table, *, k: float) -> pl.Expr:
    return one_class.recall(_top(t, k))


# When all classes weigh the same, a class's AUC against the rest is the mean of its AUCs against
# each other class. So the mean over classes is Hand and Till's mean over pairs.
@register("multiclass", better="higher", of_each_class=METRICS["roc_auc"], balances_classes=True)
def hand_till_auc(t: Table) -> pl.Expr:
    return t.get("value").mean()

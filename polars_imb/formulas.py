"""Every metric, once, as an expression over counts.

A formula's docstring is also the text of its public expression function.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Real
from typing import Any, Literal, TypeAlias, TypeVar

import polars as pl

from polars_imb.inputs import Getter

Value = TypeVar("Value", pl.Expr, float)


@dataclass(frozen=True)
class Options:
    """The parameters of the formulas."""

    alpha: float = 0.1
    beta: float = 1
    correction: float = 0
    zero_division: float | None = None
    squared: bool = True

    def __post_init__(self) -> None:
        for name in ("alpha", "beta", "correction"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise ValueError(f"{name} must be a finite number, 0 or more; got {value!r}")
        if self.zero_division not in (None, 0, 1):
            raise ValueError(f"zero_division must be None, 0 or 1; got {self.zero_division!r}")


@dataclass(frozen=True, eq=False)
class Counts:
    """One class against all others."""

    tp: pl.Expr
    fp: pl.Expr
    fn: pl.Expr
    tn: pl.Expr
    options: Options
    #: Whether the values are bound for an average over classes.
    averaged: bool = False

    @classmethod
    def read(cls, get: Getter, options: Options, *, averaged: bool = False) -> "Counts":
        return cls(get("tp"), get("fp"), get("fn"), get("tn"), options, averaged)

    def ratio(self, part: pl.Expr, whole: pl.Expr, *, owed: pl.Expr | None = None) -> pl.Expr:
        """A ratio of counts, where 0/0 is null or `zero_division`.

        An average skips nulls, which would excuse a model for never trying. So if
        there were `owed` rows to get right, 0/0 enters an average as 0.
        """
        defined = pl.when(whole > 0).then(part / whole)
        if self.options.zero_division is not None:
            return defined.otherwise(float(self.options.zero_division))
        if self.averaged and owed is not None:
            return defined.when(owed > 0).then(0.0)
        return defined


Term: TypeAlias = Callable[[Counts], pl.Expr]


@dataclass(frozen=True, eq=False)
class Table:
    """All classes: a row each, to aggregate; or, if `binary`, both within every row.

    For metrics of scores, the rows are instead those of a curve: see `scores.ranked`.
    """

    get: Getter
    options: Options
    binary: bool

    @property
    def counts(self) -> Counts:
        return Counts.read(self.get, self.options)

    def _both(self, term: Term) -> list[pl.Expr]:
        c = self.counts
        return [term(c), term(replace(c, tp=c.tn, fp=c.fn, fn=c.fp, tn=c.tp))]

    def sum(self, term: Term) -> pl.Expr:
        return reduce(operator.add, self._both(term)) if self.binary else term(self.counts).sum()

    def max(self, term: Term) -> pl.Expr:
        return pl.max_horizontal(self._both(term)) if self.binary else term(self.counts).max()

    def mean(self, term: Term, *, among: Term | None = None) -> pl.Expr:
        """The mean over the classes that truly occur, or over those that `among` picks."""
        picked = among or _occurs
        total = self.sum(lambda c: pl.when(picked(c)).then(term(c)).otherwise(0.0))
        classes = self.sum(lambda c: picked(c).cast(pl.Int64))
        return pl.when(classes > 0).then(total / classes)

    def share(self, part: pl.Expr) -> pl.Expr:
        return self.counts.ratio(part, self.sum(positives))

    def if_several_classes(self, value: pl.Expr) -> pl.Expr:
        return pl.when(self.sum(lambda c: _occurs(c).cast(pl.Int64)) > 1).then(value)


Kind: TypeAlias = Literal["count", "class", "table", "ordered", "score"]
Formula = TypeVar("Formula", bound=Callable[[Any], pl.Expr])


@dataclass(frozen=True)
class Metric:
    kind: Kind
    formula: Callable[[Any], pl.Expr] = field(repr=False)

    @property
    def per_class(self) -> bool:
        return self.kind in ("count", "class")

    def __call__(self, table: Table) -> pl.Expr:
        return self.formula(table.counts if self.per_class else table)


METRICS: dict[str, Metric] = {}


def metric(kind: Kind) -> Callable[[Formula], Formula]:
    """Register a formula: of `Counts` for a count or a class, else of a `Table`."""

    def register(formula: Formula) -> Formula:
        METRICS[formula.__name__] = Metric(kind, formula)
        return formula

    return register


def _occurs(c: Counts) -> pl.Expr:
    return positives(c) > 0


def _product(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    return a.cast(pl.Float64) * b  # a product of counts overflows Int64


def _quotient(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    return pl.when(b > 0).then(a / b)


def total(c: Counts) -> pl.Expr:
    return positives(c) + negatives(c)


@metric("count")
def tp(c: Counts) -> pl.Expr:
    """True positives: rows of the class that were flagged."""
    return c.tp


@metric("count")
def fp(c: Counts) -> pl.Expr:
    """False positives: rows of other classes that were flagged."""
    return c.fp


@metric("count")
def fn(c: Counts) -> pl.Expr:
    """False negatives: rows of the class that were missed."""
    return c.fn


@metric("count")
def tn(c: Counts) -> pl.Expr:
    """True negatives: rows of other classes that were not flagged."""
    return c.tn


@metric("count")
def positives(c: Counts) -> pl.Expr:
    """Rows of the class: tp + fn."""
    return c.tp + c.fn


@metric("count")
def negatives(c: Counts) -> pl.Expr:
    """Rows of other classes: fp + tn."""
    return c.fp + c.tn


@metric("count")
def flagged(c: Counts) -> pl.Expr:
    """Rows predicted to be of the class: tp + fp."""
    return c.tp + c.fp


@metric("class")
def precision(c: Counts) -> pl.Expr:
    """Share of flagged rows that are positive: tp / (tp + fp). 0 to 1, higher is better."""
    return c.ratio(c.tp, flagged(c), owed=c.fn)


@metric("class")
def recall(c: Counts) -> pl.Expr:
    """Share of positives that are flagged: tp / (tp + fn). 0 to 1, higher is better."""
    return c.ratio(c.tp, positives(c))


@metric("class")
def sensitivity(c: Counts) -> pl.Expr:
    """Another name for recall: tp / (tp + fn). 0 to 1, higher is better."""
    return recall(c)


@metric("class")
def specificity(c: Counts) -> pl.Expr:
    """Share of negatives left unflagged: tn / (tn + fp). 0 to 1, higher is better."""
    return c.ratio(c.tn, negatives(c))


@metric("class")
def npv(c: Counts) -> pl.Expr:
    """Negative predictive value: tn / (tn + fn). 0 to 1, higher is better."""
    return c.ratio(c.tn, c.tn + c.fn, owed=c.fp)


@metric("class")
def fpr(c: Counts) -> pl.Expr:
    """False positive rate: fp / (fp + tn). 0 to 1, lower is better."""
    return c.ratio(c.fp, negatives(c))


@metric("class")
def fnr(c: Counts) -> pl.Expr:
    """False negative rate: fn / (fn + tp). 0 to 1, lower is better."""
    return c.ratio(c.fn, positives(c))


@metric("class")
def fbeta(c: Counts) -> pl.Expr:
    """F-score that weighs recall `beta` times as much as precision.

    (1 + beta^2) tp / ((1 + beta^2) tp + beta^2 fn + fp). 0 to 1, higher is better.
    """
    weight = float(c.options.beta) ** 2
    hits = (1 + weight) * c.tp
    return c.ratio(hits, hits + (c.fp + (c.fn if weight == 1 else weight * c.fn)), owed=c.fn)


@metric("class")
def f1(c: Counts) -> pl.Expr:
    """Harmonic mean of precision and recall: 2 tp / (2 tp + fp + fn). 0 to 1, higher is better."""
    return fbeta(replace(c, options=replace(c.options, beta=1)))


@metric("class")
def jaccard(c: Counts) -> pl.Expr:
    """Overlap of positives and flagged rows: tp / (tp + fp + fn). 0 to 1, higher is better."""
    return c.ratio(c.tp, flagged(c) + c.fn)


@metric("class")
def youden(c: Counts) -> pl.Expr:
    """Youden's J: recall + specificity - 1. -1 to 1, higher is better."""
    return recall(c) + specificity(c) - 1


def geometric(recall: Value, specificity: Value) -> Value:
    root: Value = (recall * specificity) ** 0.5
    return root


@metric("class")
def geo(c: Counts) -> pl.Expr:
    """Root of one class's recall x specificity. 0 to 1, higher is better."""
    return geometric(recall(c), specificity(c))


def dominance_of(recall: Value, specificity: Value) -> Value:
    return recall - specificity


def dominance(c: Counts) -> pl.Expr:
    return dominance_of(recall(c), specificity(c))


def index_balanced(value: Value, dominance: Value, *, alpha: float, squared: bool) -> Value:
    return (1 + alpha * dominance) * (value**2 if squared else value)


@metric("class")
def iba(c: Counts) -> pl.Expr:
    """Index of balanced accuracy: (1 + alpha (recall - specificity)) x geo^2.

    It favours the model that finds more positives. 0 to 1 for `alpha` up to 0.5, higher is better.
    """
    return index_balanced(geo(c), dominance(c), alpha=c.options.alpha, squared=c.options.squared)


@metric("class")
def prevalence(c: Counts) -> pl.Expr:
    """Share of rows that are positive: (tp + fn) / all. 0 to 1."""
    return c.ratio(positives(c), total(c))


@metric("class")
def flag_rate(c: Counts) -> pl.Expr:
    """Share of rows that are flagged: (tp + fp) / all. 0 to 1."""
    return c.ratio(flagged(c), total(c))


@metric("class")
def lift(c: Counts) -> pl.Expr:
    """Gain over flagging at random: precision / prevalence. 0 or more, higher is better."""
    return _quotient(precision(c), prevalence(c))


@metric("class")
def lr_positive(c: Counts) -> pl.Expr:
    """Positive likelihood ratio: recall / fpr. 0 or more, higher is better."""
    return _quotient(recall(c), fpr(c))


@metric("class")
def lr_negative(c: Counts) -> pl.Expr:
    """Negative likelihood ratio: fnr / specificity. 0 or more, lower is better."""
    return _quotient(fnr(c), specificity(c))


@metric("table")
def accuracy(t: Table) -> pl.Expr:
    """Share of rows predicted correctly. 0 to 1, higher is better."""
    return t.share(t.sum(tp))


@metric("table")
def error_rate(t: Table) -> pl.Expr:
    """Share of rows predicted wrongly. 0 to 1, lower is better."""
    return t.share(t.sum(fn))


@metric("table")
def baseline_accuracy(t: Table) -> pl.Expr:
    """Accuracy of always predicting the largest class. 0 to 1."""
    return t.share(t.max(positives))


@metric("table")
def balanced_accuracy(t: Table) -> pl.Expr:
    """Mean recall of the classes that occur. 0 to 1, higher is better."""
    return t.if_several_classes(t.mean(recall))


def geometric_mean_recall(t: Table, *, among: Term | None = None) -> pl.Expr:
    def log_recall(c: Counts) -> pl.Expr:
        return pl.when(c.tp > 0).then(recall(c)).otherwise(float(c.options.correction)).log()

    return t.mean(log_recall, among=among).exp()  # the product of many recalls underflows


@metric("table")
def gmean(t: Table) -> pl.Expr:
    """Geometric mean of the recalls of the classes that occur. 0 to 1, higher is better."""
    return t.if_several_classes(geometric_mean_recall(t))


def _covariance(c: Counts) -> pl.Expr:
    return _product(c.tp, c.tn) - _product(c.fp, c.fn)


@metric("table")
def mcc(t: Table) -> pl.Expr:
    """Matthews correlation of truth and prediction. -1 to 1, higher is better."""
    truth = t.sum(lambda c: _product(positives(c), negatives(c)))
    prediction = t.sum(lambda c: _product(flagged(c), c.fn + c.tn))
    correlation = t.sum(_covariance) / truth * (truth / prediction).sqrt()  # no fourth powers
    value = pl.when(prediction > 0).then(correlation.clip(-1, 1)).otherwise(0.0)
    return pl.when(truth > 0).then(value)


@metric("table")
def kappa(t: Table) -> pl.Expr:
    """Cohen's kappa: accuracy beyond chance agreement. -1 to 1, higher is better."""
    chance_errors = t.sum(lambda c: _product(positives(c), c.fn + c.tn))
    return t.counts.ratio(t.sum(_covariance), chance_errors)


@metric("ordered")
def macro_mae(t: Table) -> pl.Expr:
    """Mean over true classes of the mean absolute error in rank. 0 or more, lower is better."""
    return t.mean(lambda c: t.get("absolute_error") / positives(c))


@metric("ordered")
def macro_mse(t: Table) -> pl.Expr:
    """Mean over true classes of the mean squared error in rank. 0 or more, lower is better."""
    return t.mean(lambda c: t.get("squared_error") / positives(c))


@metric("ordered")
def quadratic_kappa(t: Table) -> pl.Expr:
    """Cohen's kappa with errors weighed by their squared distance. -1 to 1, higher is better."""
    rows = t.sum(positives)
    # From a rank in use: sums of squares then neither cancel nor leave a residue.
    rank = t.get("rank") - t.get("rank").sort_by(positives(t.counts)).last()
    cross = t.sum(lambda c: positives(c) * rank) * t.sum(lambda c: flagged(c) * rank) / rows
    chance = t.sum(lambda c: (positives(c).cast(pl.Float64) + flagged(c)) * rank**2) - 2 * cross
    return t.counts.ratio(chance - t.get("squared_error").sum(), chance.fill_nan(0))


def _over_positives(t: Table, value: pl.Expr) -> pl.Expr:
    """The mean over the positive rows of a value that is given at each step."""
    found = t.get("tp")
    return _quotient(_product(found - found.shift(fill_value=0), value).sum(), found.last())


@metric("score")
def roc_auc(t: Table) -> pl.Expr:
    """Chance that a positive scores above a negative; a tie is half. 0 to 1, higher is better."""
    negatives = t.get("fp").last()
    above = (t.get("fp_above").cast(pl.Float64) + t.get("fp")) / 2
    return (1 - _quotient(_over_positives(t, above), negatives)).clip(0, 1)


@metric("score")
def average_precision(t: Table) -> pl.Expr:
    """Mean precision at the positives' scores, not interpolated. 0 to 1, higher is better."""
    unread = pl.lit(0)  # precision needs neither fn nor tn
    counts = Counts(t.get("tp"), t.get("fp"), unread, unread, t.options)
    return _over_positives(t, precision(counts)).clip(0, 1)

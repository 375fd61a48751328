"""Rows: the columns by which one model is judged, their faults, and which rows count."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias, TypeVar

import polars as pl

from polars_imb._inputs.columns import Input, is_number
from polars_imb._inputs.faults import Fault, has_missing, missing_fault, sentence
from polars_imb._inputs.labelling import Labelling
from polars_imb._inputs.task import CLASS_KINDS, SCORE_KINDS, Task
from polars_imb._inputs.weights import Weight

Thresholds = TypeVar("Thresholds", pl.Expr, pl.Series)

#: What the checks need to know about a column, which a tally keeps when the rows are gone.
Fact: TypeAlias = Literal["lowest", "highest", "missing", "rows"]
Evidence: TypeAlias = Callable[[Input, Fact], pl.Expr]


def from_rows(source: Input, fact: Fact) -> pl.Expr:
    if fact == "missing":
        return has_missing(source)
    if fact == "rows":
        return source.values.len().cast(pl.Int64)
    return source.values.min() if fact == "lowest" else source.values.max()


class Limit(NamedTuple):
    """The range that a column must keep to, and what is said if it does not."""

    role: str
    lowest: float
    highest: float
    complaint: str


_FINITE = sys.float_info.max
_LIMITS = (
    Limit("weight", 0, math.inf, "has negative values; weights must be 0 or more"),
    Limit("amount", -1e150, 1e150, "has an infinite value, or one past 1e150; rescale it"),
    Limit(
        "score_sum",
        1 - 0.001 - 1e-9,
        1 + 0.001 + 1e-9,
        "is not 1 in every row, within 0.001; pass the probabilities of all classes, "
        "or divide them by their sum",
    ),
)
PROBABILITY = Limit(
    "y_score",
    0,
    1,
    "has values outside 0 to 1, so they are not probabilities; turn logits into probabilities "
    "with 1 / (1 + (-logit).exp()), and divide percentages by 100",
)
_BELOW_INF = Limit(
    "y_score", -math.inf, _FINITE, "has +inf, the threshold that flags nothing; clip the scores"
)
_INT64 = Limit("y_score", -(2.0**63), 2.0**63 - 1024, "has integers past Int64; pass their rank")


def to_score(source: Input) -> Input:
    score = source.numeric(pl.Float64(), what="scores")
    return score.cast(pl.UInt8()) if score.dtype == pl.Boolean else score


def threshold_dtype(score: Input) -> pl.DataType:
    return pl.Float32() if score.dtype == pl.Float32 else pl.Float64()


def as_threshold(values: Thresholds, score: Input) -> Thresholds:
    """Thresholds, rounded to the scores' float type as Polars rounds a literal.

    Float32 0.7 reaches the threshold 0.7, but not if that stays a Float64.
    """
    rounded = values.cast(score.dtype) if score.dtype.is_float() else values
    return rounded.cast(threshold_dtype(score))


@dataclass(frozen=True)
class Rows:
    """The inputs of one model, each in its role.

    The roles are `y_true`, `y_pred`, `y_score`, `threshold`, `weight`, `amount` and `cluster`.
    A missing value in any of them is a fault, or under `ignore_nulls` leaves the row out. Scores
    have a `y_pred` too once a threshold has flagged them. Other roles, such as a feature, may have
    missing values.
    """

    labelling: Labelling
    roles: tuple[tuple[str, Input], ...]

    @classmethod
    def of(cls, task: Task, inputs: Mapping[str, Input]) -> "Rows":
        roles = dict(inputs)
        truth, prediction = roles["y_true"], roles.get("y_pred")
        if prediction is None:
            named = (task.positive, *(task.labels or ()))
            untyped = pl.String() if any(isinstance(n, str) for n in named) else pl.Int64()
            labels = [truth.plain(untyped)]
        else:
            truth = truth.plain(pl.Boolean() if prediction.dtype == pl.Null else prediction.dtype)
            roles["y_pred"] = prediction = prediction.plain(truth.dtype)
            is_flag = prediction.dtype == pl.Boolean and task.positive not in (None, 0)
            labels = [truth] if is_flag else [truth, prediction]
        roles["y_true"] = labels[0]
        if "y_score" in roles:
            if task.average is not None or task.ordered:
                raise ValueError(
                    "scores judge one class against the rest; pass positive, not average, "
                    "and no metric of ordered classes"
                )
            score = to_score(roles["y_score"])
            is_exact = score.dtype.is_float() or not task.shows_thresholds
            roles["y_score"] = score if is_exact else score.cast(pl.Float64())
        if "threshold" in roles:
            roles["threshold"] = roles["threshold"].numeric(pl.Float64(), what="thresholds")
        if "weight" in roles:
            roles["weight"] = Weight.of(roles["weight"]).source
        if "amount" in roles:
            roles["amount"] = roles["amount"].numeric(pl.Float64(), what="amounts")
        return cls(Labelling.of(task, *labels), tuple(roles.items()))

    def stored(self, columns: Mapping[str, str] | None = None) -> "Rows":
        """The same inputs, read from columns named after their roles, or as `columns` says."""
        roles = {role: i.stored((columns or {}).get(role, role)) for role, i in self.roles}
        sources = (roles[role] for role in ("y_true", "y_pred")[: len(self.labelling.sources)])
        return Rows(replace(self.labelling, sources=tuple(sources)), tuple(roles.items()))

    def with_roles(self, **roles: Input) -> "Rows":
        """The same, with more inputs that hold no labels."""
        return replace(self, roles=tuple((self.inputs | roles).items()))

    @property
    def inputs(self) -> dict[str, Input]:
        return dict(self.roles)

    @property
    def task(self) -> Task:
        return self.labelling.task

    @property
    def truth(self) -> Input:
        return self.labelling.truth

    @property
    def prediction(self) -> Input:
        return self.inputs["y_pred"]

    @property
    def score(self) -> Input:
        return self.inputs["y_score"]

    @property
    def weight(self) -> Weight | None:
        source = self.inputs.get("weight")
        return None if source is None else Weight(source)

    @property
    def has_float_counts(self) -> bool:
        return self.weight is not None and self.weight.is_float

    @property
    def required(self) -> list[Input]:
        """The inputs in which a value may not be missing."""
        roles = ("y_true", "y_score", "threshold", "y_pred", "weight", "amount", "cluster")
        return [self.inputs[role] for role in roles if role in self.inputs]

    @property
    def is_complete(self) -> pl.Expr:
        return pl.all_horizontal(~source.missing for source in self.required)

    @property
    def counted(self) -> pl.Expr | None:
        """Which rows count, or None if all do. A row of weight 0 makes no class or threshold."""
        conditions = [self.is_complete] if self.task.ignore_nulls else []
        if self.weight:
            conditions.append((self.weight.source.values > 0) & ~self.weight.source.missing)
        return pl.all_horizontal(conditions) if conditions else None

    @property
    def needs_positive(self) -> bool:
        """Whether some metric is about one class: the given one, or else True or 1."""
        task = self.task
        is_per_class = task.average is None and not task.kinds.isdisjoint(CLASS_KINDS)
        return task.positive is not None or is_per_class or "y_score" in self.inputs

    @property
    def is_binary(self) -> bool:
        """Whether four counts answer the task."""
        is_boolean = self.labelling.dtype == pl.Boolean and self.task.average is None
        return not self.task.ordered and (self.needs_positive or is_boolean)

    @property
    def is_positive(self) -> pl.Expr:
        return self.labelling.is_positive(self.truth)

    @property
    def is_flagged(self) -> pl.Expr:
        """Whether the model predicts the positive class. Scores with no threshold never do."""
        if "y_pred" not in self.inputs:
            return pl.lit(False)
        if len(self.labelling.sources) == 1:
            return self.prediction.values
        return self.labelling.is_positive(self.prediction)

    def _limits(self) -> list[Limit]:
        limits = list(_LIMITS)
        if "probability" in self.task.kinds:
            limits.append(PROBABILITY)
        elif self.task.shows_thresholds and self.score.dtype.is_float():
            limits.append(_BELOW_INF)
        elif not self.task.kinds.isdisjoint(SCORE_KINDS) and self.score.dtype == pl.Int128:
            limits.append(_INT64)
        return [limit for limit in limits if limit.role in self.inputs]

    def faults(
        self, counted: pl.Expr | None, evidence: Evidence = from_rows, total: pl.Expr | None = None
    ) -> list[Fault]:
        """Checks on the rows; or on cells, given their evidence and the total of their weights."""
        faults = []
        if "unmatched" in self.inputs:
            message = evidence(self.inputs["unmatched"], "highest")
            faults.append(Fault(message.is_not_null(), sentence("", message)))
        if not self.task.ignore_nulls:
            faults += [missing_fault(i, evidence(i, "missing")) for i in self.required]
        for role, lowest, highest, complaint in self._limits():
            source = self.inputs[role]
            beyond = []
            if lowest > -math.inf:
                beyond.append(evidence(source, "lowest").cast(pl.Float64) < lowest)
            if highest < math.inf:
                largest = evidence(source, "highest").cast(pl.Float64)
                beyond.append((largest > highest) & largest.is_not_nan())
            faults.append(Fault(pl.any_horizontal(beyond), f"{source} {complaint}"))
        if self.weight:
            faults.append(
                self.weight.total_fault(self.weight.wide.sum() if total is None else total)
            )
        faults += self.labelling.faults(counted)
        if self.needs_positive:
            remedy = "pass positive=label"
            if "y_score" not in self.inputs:
                remedy += " for one class, or average='macro' for all"
            faults += self.labelling.binary_faults(counted, remedy=remedy)
        return faults

    @property
    def can_slip(self) -> bool:
        """Whether labels could mismatch. If only 0 and 1 pass the checks, they cannot."""
        is_plain = self.needs_positive and self.task.positive is None
        return not (is_plain and is_number(self.labelling.dtype))


def quadrants(is_positive: pl.Expr, is_flagged: pl.Expr) -> dict[str, pl.Expr]:
    """Whether each row, or cell, is a tp, fp, fn or tn."""
    return {
        "tp": is_positive & is_flagged,
        "fp": ~is_positive & is_flagged,
        "fn": is_positive & ~is_flagged,
        "tn": ~is_positive & ~is_flagged,
    }

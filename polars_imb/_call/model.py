"""Model: the columns by which one model is judged, their faults, and which rows count."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_imb._call.columns import Input, is_number
from polars_imb._call.faults import Fault, has_missing, missing_fault, sentence
from polars_imb._call.labelling import Labelling
from polars_imb._call.task import Task
from polars_imb._call.weights import Weight
from polars_imb._formulas.metric import CLASS_KINDS, SCORE_KINDS
from polars_imb._formulas.sums import Sum
from polars_imb._polars import WIDE_INTEGERS

#: What the checks need to know about a column, which the cells keep when the rows are gone.
type Fact = Literal["lowest", "highest", "missing"]
type Evidence = Callable[[Input, Fact], pl.Expr]


def from_rows(source: Input, fact: Fact) -> pl.Expr:
    if fact == "missing":
        return has_missing(source)
    return source.values.min() if fact == "lowest" else source.values.max()


class Limit(NamedTuple):
    """The range that a column must keep to, and what is said if it does not."""

    lowest: float
    highest: float
    complaint: str


PROBABILITY = Limit(
    0,
    1,
    "has values outside 0 to 1, so they are not probabilities; turn logits into probabilities "
    "with 1 / (1 + (-logit).exp()), and divide percentages by 100",
)
_BELOW_INF = Limit(
    -math.inf, sys.float_info.max, "has +inf, the threshold that flags nothing; clip the scores"
)
_INT64 = Limit(-(2.0**63), 2.0**63 - 1024, "has integers past Int64; pass their rank")
_WEIGHT = Limit(0, math.inf, "has negative values; weights must be 0 or more")
_AMOUNT = Limit(-1e150, 1e150, "has an infinite value, or one past 1e150; rescale it")
_SCORE_SUM = Limit(
    1 - 0.01 - 1e-9,
    1 + 0.01 + 1e-9,
    "is not 1 in every row, within 0.01; pass the probabilities of all classes, "
    "or divide them by their sum",
)
_NO_THRESHOLD = (
    ", as when none met where. To flag nothing there, add "
    ".with_columns(pl.col('threshold').fill_null(float('inf'))) to the table. Or give it an "
    "overall row, with overall=True, whose threshold need not meet where in this segment"
)
#: What a call must have for a sum to read each field of a `Row`.
_REMEDIES = {
    "is_positive": "one class; pass positive, not average",
    "score": "scores; pass them with threshold=",
    "threshold": "threshold=",
    "amount": "amount=, in a frame function",
    "rank_error": "a metric of ordered classes",
}


def to_score(source: Input) -> Input:
    score = source.numeric(pl.Float64(), what="scores")
    return score.cast(pl.UInt8()) if score.dtype == pl.Boolean else score


def threshold_dtype(score: Input) -> pl.DataType:
    return pl.Float32() if score.dtype == pl.Float32 else pl.Float64()


def as_threshold[Thresholds: (pl.Expr, pl.Series)](values: Thresholds, score: Input) -> Thresholds:
    """Thresholds, rounded to the scores' float type as Polars rounds a literal.

    Float32 0.7 reaches the threshold 0.7, but not if that stays a Float64.
    """
    rounded = values.cast(score.dtype) if score.dtype.is_float() else values
    return rounded.cast(threshold_dtype(score))


@dataclass(frozen=True)
class Model:
    """The inputs of one model. Each field is a role that a column may have."""

    labelling: Labelling
    #: Predicted labels; or whether each score reaches its threshold.
    y_pred: Input | None = None
    y_score: Input | None = None
    threshold: Input | None = None
    weight: Weight | None = None
    amount: Input | None = None
    cluster: Input | None = None
    #: A message in each row for which a table of thresholds has none.
    unmatched: Input | None = None
    #: The sum of all classes' probabilities, where that must be 1.
    score_sum: Input | None = None

    @classmethod
    def of(cls, task: Task, inputs: Mapping[str, Input]) -> Model:
        roles: dict[str, Any] = dict(inputs)
        truth, prediction = roles.pop("y_true"), roles.get("y_pred")
        if prediction is None:
            named = (task.positive, *(task.labels or ()))
            untyped = pl.String() if any(isinstance(n, str) for n in named) else pl.Int64()
            labels = [truth.plain(untyped)]
        else:
            truth = truth.plain(pl.Boolean() if prediction.dtype == pl.Null else prediction.dtype)
            roles["y_pred"] = prediction = prediction.plain(truth.dtype)
            is_flag = prediction.dtype == pl.Boolean and task.positive not in (None, 0)
            labels = [truth] if is_flag else [truth, prediction]
        if "y_score" in roles:
            if task.average is not None or task.ordered:
                raise ValueError(
                    "scores judge one class against the rest; pass positive, not average, "
                    "and no metric of ordered classes"
                )
            score = to_score(roles["y_score"])
            is_exact = score.dtype.is_float() or not task.shows_thresholds
            roles["y_score"] = score if is_exact else score.cast(pl.Float64())
        for role in roles.keys() & {"threshold", "amount"}:
            roles[role] = roles[role].numeric(pl.Float64(), what=f"{role}s")
        if "weight" in roles:
            roles["weight"] = Weight.of(roles["weight"])
        return cls(Labelling.of(task, *labels), **roles)

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """The roles that have a column."""
        roles = {role: i for role, i in vars(self).items() if isinstance(i, Input)}
        return {"y_true": self.truth, **roles}

    def with_inputs(self, inputs: Mapping[str, Any]) -> Model:
        """The same model, with these in place of all its `inputs`."""
        roles = dict(inputs)
        labels = tuple(roles[role] for role in ("y_true", "y_pred")[: len(self.labelling.sources)])
        del roles["y_true"]
        return Model(replace(self.labelling, sources=labels), **roles)

    @property
    def task(self) -> Task:
        return self.labelling.task

    @property
    def truth(self) -> Input:
        return self.labelling.truth

    @property
    def prediction(self) -> Input:
        assert self.y_pred is not None
        return self.y_pred

    @property
    def score(self) -> Input:
        assert self.y_score is not None
        return self.y_score

    @property
    def sortable_score(self) -> pl.Expr:
        """The scores in a dtype that NumPy has. The checks refuse those that do not fit it."""
        score = self.score
        return (
            score.values.cast(pl.Int64, strict=False)
            if score.dtype in WIDE_INTEGERS
            else score.values
        )

    @property
    def has_float_counts(self) -> bool:
        return self.weight is not None and self.weight.is_float

    @property
    def required(self) -> list[Input]:
        """The inputs in which a missing value is a fault, or leaves the row out."""
        prediction = self.y_score or self.y_pred
        inputs = (self.truth, prediction, self.threshold, self.weight, self.amount, self.cluster)
        return [source for source in inputs if source is not None]

    @property
    def is_complete(self) -> pl.Expr:
        return pl.all_horizontal(~source.missing for source in self.required)

    @property
    def counted(self) -> pl.Expr | None:
        """Which rows count, or None if all do. A row of weight 0 makes no class or threshold."""
        conditions = [self.is_complete] if self.task.ignore_nulls else []
        if self.weight:
            conditions.append((self.weight.values > 0) & ~self.weight.missing)
        return pl.all_horizontal(conditions) if conditions else None

    @property
    def needs_positive(self) -> bool:
        """Whether some metric is about one class: the given one, or else True or 1."""
        task = self.task
        is_per_class = task.average is None and not task.kinds.isdisjoint(CLASS_KINDS)
        return task.positive is not None or is_per_class or self.y_score is not None

    @property
    def is_one_class(self) -> bool:
        """Whether the four quadrants of one class answer the task."""
        is_boolean = self.labelling.dtype == pl.Boolean and self.task.average is None
        return not self.task.ordered and (self.needs_positive or is_boolean)

    @property
    def is_positive(self) -> pl.Expr:
        return self.labelling.is_positive(self.truth)

    @property
    def is_flagged(self) -> pl.Expr:
        """Whether the model predicts the positive class. Scores with no threshold never do."""
        if self.y_pred is None:
            return pl.lit(False)
        if len(self.labelling.sources) == 1:
            return self.y_pred.values
        return self.labelling.is_positive(self.y_pred)

    @property
    def rank_error(self) -> pl.Expr:
        labelling = self.labelling
        truth, prediction = (
            labelling.rank(source.cast(labelling.dtype).values) for source in labelling.sources
        )
        return (truth - prediction).abs()

    def value_of(self, of: Sum) -> pl.Expr:
        """What each row adds to a sum, before its weight."""
        inputs = {"score": self.y_score, "threshold": self.threshold, "amount": self.amount}
        row = {name: i.cast(pl.Float64()).values for name, i in inputs.items() if i is not None}
        row["weight"] = self.weight.as_count.cast(pl.Float64) if self.weight else pl.lit(1.0)
        if self.is_one_class:
            row["is_positive"] = self.is_positive
        if self.task.ordered:
            row["rank_error"] = self.rank_error
        for lacking in sorted(of.reads - row.keys()):
            raise ValueError(
                f"a metric reads the sum {of.name!r}, which needs {_REMEDIES[lacking]}"
            )
        return of.of(**row)

    def part_of(self, of: Sum) -> pl.Expr:
        """What each row adds to a sum; or for an extreme, its value if it counts."""
        value = self.value_of(of)
        if of.merge != "sum":
            return value if self.counted is None else pl.when(self.counted).then(value)
        return value * self.weight.as_count.cast(pl.Float64) if self.weight else value

    @property
    def _score_limit(self) -> Limit | None:
        if "probability" in self.task.kinds:
            return PROBABILITY
        if self.task.shows_thresholds:
            return _BELOW_INF
        is_sorted = not self.task.kinds.isdisjoint(SCORE_KINDS)
        return _INT64 if is_sorted and self.score.dtype in WIDE_INTEGERS else None

    def faults(
        self, counted: pl.Expr | None, evidence: Evidence = from_rows, total: pl.Expr | None = None
    ) -> list[Fault]:
        """Checks on the rows; or on cells, given their evidence and the total of their weights."""
        faults = []
        if self.unmatched:
            message = evidence(self.unmatched, "highest")
            faults.append(Fault(message.is_not_null(), sentence(message, _NO_THRESHOLD)))
        if not self.task.ignore_nulls:
            faults += [missing_fault(i, evidence(i, "missing")) for i in self.required]
        for source, limit in (
            (self.weight, _WEIGHT),
            (self.amount, _AMOUNT),
            (self.score_sum, _SCORE_SUM),
            (self.y_score, self._score_limit),
        ):
            if source is not None and limit is not None:
                faults.append(_beyond(limit, source, evidence))
        if self.weight:
            faults.append(
                self.weight.total_fault(self.weight.wide.sum() if total is None else total)
            )
        faults += self.labelling.faults(counted)
        if self.needs_positive:
            remedy = "pass positive=label"
            if self.y_score is None:
                remedy += " for one class, or average='macro' for all"
            faults += self.labelling.binary_faults(counted, remedy=remedy)
        return faults

    @property
    def can_mismatch(self) -> bool:
        """Whether labels could mismatch. If only 0 and 1 pass the checks, they cannot."""
        is_plain = self.needs_positive and self.task.positive is None
        return not (is_plain and is_number(self.labelling.dtype))


def _beyond(limit: Limit, source: Input, evidence: Evidence) -> Fault:
    beyond = []
    if limit.lowest > -math.inf:
        beyond.append(evidence(source, "lowest").cast(pl.Float64) < limit.lowest)
    if limit.highest < math.inf:
        largest = evidence(source, "highest").cast(pl.Float64)
        beyond.append((largest > limit.highest) & largest.is_not_nan())
    return Fault(pl.any_horizontal(beyond), f"{source} {limit.complaint}")

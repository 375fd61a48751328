"""Call: all that a frame function was asked, checked as far as can be without reading a row."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Literal

import polars as pl

from polars_imb._call.arguments import group_keys, inputs_of, model_columns
from polars_imb._call.columns import Input, to_exprs
from polars_imb._call.labelling import Labelling, common_dtype
from polars_imb._call.model import Model
from polars_imb._call.segments import MODEL, OVERALL, key_column
from polars_imb._call.selection import Selection
from polars_imb._call.source import Source
from polars_imb._call.task import Task
from polars_imb._call.thresholds import Threshold
from polars_imb._formulas.metric import Kind

#: The roles in which the models of a call differ. They share all others.
OWN_ROLES = frozenset({"y_pred", "y_score", "threshold", "unmatched"})


@dataclass(frozen=True, eq=False)
class Call:
    #: The rows, cut down to the keys and to the columns that the models and features read.
    source: Source
    #: The user's keys, under the names that the user knows.
    key_schema: Mapping[str, pl.DataType]
    overall: bool
    models: Sequence[Model]
    #: The values of the key `model` or `label`, one for each model, if the result has that key.
    names: pl.Series | None
    selection: Selection
    #: Whether the result ends with the rows that `ignore_nulls` left out.
    shows_ignored: bool = False
    features: Sequence[Input] = ()

    @classmethod
    def of(
        cls,
        arguments: Mapping[str, Any],
        model_arguments: Sequence[str],
        select: Callable[[Selection], Selection] = lambda empty: empty,
        *,
        role: Literal["y_pred", "y_score"] | None = None,
        truth: str = "y_true",
        kinds: Collection[Kind] = (),
        shows: Collection[Literal["classes", "thresholds", "ignored"]] = (),
        reserves: Iterable[str] = (),
        features: Callable[[pl.LazyFrame, list[pl.Expr]], list[Input]] | None = None,
        at_once: bool = False,
    ) -> Call:
        """From a function's arguments by name. `model_arguments` and `truth` say which hold those.

        `select` adds the metrics to an empty Selection. Unless `role` says so, they decide
        whether the models' columns are labels or scores. `kinds` are those of any further
        metrics that the function computes, and `reserves` its own output columns.
        `shows` says whether its result lists every class, has thresholds, or counts the ignored
        rows. `features` finds more columns to read, given the frame and the other arguments.
        With `at_once`, a LazyFrame is read at the call.
        """
        source, overall = Source.of(arguments["frame"], at_once=at_once), arguments.get("overall")
        segment_by = to_exprs(arguments.get("group_by"), "group_by")
        key_exprs = [*segment_by, *to_exprs(arguments.get("by"), "by")]
        key_schema = group_keys(source, key_exprs)
        if overall and not key_schema:
            raise ValueError("overall=True adds up the segments, so it needs group_by")
        refuse_keys(key_schema, [*reserves, *(["overall"] if overall else [])])
        readable = group_keys(source, segment_by) if "by" in arguments else key_schema
        selection = select(Selection.of(arguments, readable))
        has_threshold = arguments.get("threshold") is not None
        role = role or ("y_score" if selection.reads_scores(has_threshold) else "y_pred")
        task = Task.of(arguments, {*kinds, *selection.task_kinds}, shows)

        shared = {"y_true": truth, "weight": "weight", "amount": "amount", "cluster": "cluster"}
        given = {r: (name, arguments.get(name)) for r, name in shared.items()}
        inputs = inputs_of(source, segment_by, given)
        names, each = model_columns(
            source, segment_by, arguments, model_arguments, role, task, inputs
        )
        threshold = None
        if has_threshold:
            threshold = Threshold.of(arguments["threshold"], source, segment_by, readable, each)
        extra = threshold.columns if threshold else {}
        others = [*key_exprs, *extra.values(), *(i.values for i in each[0].inputs.values())]
        found = features(source.plan, others) if features else []
        extra |= {f"feature:{place}": feature.values for place, feature in enumerate(found)}

        source, each = _narrowed(source, key_exprs, key_schema, each, extra)
        if threshold:
            source, each = threshold.applied(source, each, selection.reads_threshold)
        found = [feature.stored(f"feature:{place}") for place, feature in enumerate(found)]
        shows_ignored = "ignored" in shows and task.ignore_nulls
        return cls(source, key_schema, bool(overall), each, names, selection, shows_ignored, found)

    @cached_property
    def segment_keys(self) -> list[str]:
        """The `group_by` keys, without ours for the model and for `overall`."""
        return list(map(key_column, self.key_schema))

    @cached_property
    def keys(self) -> list[str]:
        """The keys of the counts and of the result, in the order by which it is sorted."""
        return [*[OVERALL] * self.overall, *self.segment_keys, *[MODEL] * (self.names is not None)]

    @property
    def model(self) -> Model:
        """The first model, for what all of them share."""
        return self.models[0]

    @property
    def task(self) -> Task:
        return self.model.task

    @cached_property
    def is_one_class(self) -> bool:
        return all(self.models[first].is_one_class for first, *_ in self.alike)

    @cached_property
    def alike(self) -> list[list[int]]:
        """The numbers of the models, in lists of those whose columns have the same dtypes."""
        found: dict[tuple[pl.DataType, ...], list[int]] = {}
        for number, model in enumerate(self.models):
            found.setdefault(tuple(i.dtype for i in model.inputs.values()), []).append(number)
        return list(found.values())

    @cached_property
    def labelling(self) -> Labelling:
        """The labels, in a dtype that holds those of every model."""
        dtype = reduce(common_dtype, (self.models[n].labelling.dtype for n, *_ in self.alike))
        return replace(self.model.labelling, dtype=dtype)

    def by_model(self, build: Callable[[int], pl.Expr]) -> pl.Expr:
        """For a table with the key MODEL: what depends on a model's dtypes, given its number."""
        if len(self.alike) == 1:
            return build(0)
        return pl.coalesce(
            pl.when(pl.col(MODEL).is_in(numbers)).then(build(numbers[0])) for numbers in self.alike
        )

    def by_label(
        self, build: Callable[[Labelling, pl.Expr], pl.Expr], column: str = "label"
    ) -> pl.Expr:
        """As `by_model`, from a model's Labelling and a column of labels in that one's dtype."""
        each = [model.labelling for model in self.models]
        return self.by_model(
            lambda n: build(each[n], pl.col(column).cast(each[n].dtype, strict=False))
        )

    def label_order(self, column: str = "label") -> list[pl.Expr]:
        """What to sort by, so that each model's classes come in its own order."""
        keys: list[pl.Expr] = []
        for numbers in self.alike:
            labelling = self.models[numbers[0]].labelling
            own = labelling.sort_keys(pl.col(column).cast(labelling.dtype, strict=False))
            if len(self.alike) == 1:
                return own
            keys += [pl.when(pl.col(MODEL).is_in(numbers)).then(key) for key in own]
        return keys

    def on(self, source: Source) -> Call:
        """The same call, on other rows with the same columns."""
        call = object.__new__(Call)  # unlike `replace`, this keeps the cached properties
        vars(call).update(vars(self), source=source)
        return call

    def emptied(self) -> Call:
        """The same call on no rows, which is quick to run and can be sent to a worker."""
        return self.on(Source.holding(pl.DataFrame(schema=self.source.plan.collect_schema())))

    def with_overall(self, tabulate: Callable[[Call], pl.LazyFrame]) -> pl.LazyFrame:
        """A table of the segments; and for `overall`, one that is made anew from all the rows."""
        if not self.overall:
            return tabulate(self)
        segments, whole = replace(self, overall=False), replace(self, overall=False, key_schema={})
        parts = [
            tabulate(segments).with_columns(pl.lit(False).alias(OVERALL)),
            tabulate(whole).with_columns(**self.overall_keys),
        ]
        return pl.concat(parts, how="diagonal_relaxed", parallel=False)

    def stacked(self, tabulate: Callable[[int, Sequence[str]], pl.LazyFrame]) -> pl.LazyFrame:
        """One table with all the keys, from one for each model and its keys, or none if overall."""

        def of_models(call: Call) -> pl.LazyFrame:
            if call.names is None:
                return tabulate(0, call.segment_keys)
            parts = (
                tabulate(n, call.segment_keys).with_columns(pl.lit(n, pl.UInt32).alias(MODEL))
                for n in range(len(call.models))
            )
            return pl.concat(parts, how="diagonal_relaxed", parallel=False)

        return self.with_overall(of_models)

    @property
    def overall_keys(self) -> dict[str, pl.Expr]:
        """The keys of the rows that stand for all segments together."""
        nulls = {key_column(name): pl.lit(None, dtype) for name, dtype in self.key_schema.items()}
        return {OVERALL: pl.lit(True), **nulls}


def refuse_keys(key_schema: Mapping[str, pl.DataType], outputs: Iterable[str]) -> None:
    for name in outputs:
        if name in key_schema:
            raise ValueError(
                f"group_by key {name!r} has the name of an output column; "
                f"rename it with pl.col({name!r}).alias(...)"
            )


def own_column(role: str, number: int) -> str:
    """Where a model's input is kept. The first model's, and the shared ones, go by their role."""
    return f"{role}:{number}" if number and role in OWN_ROLES else role


def _narrowed(
    source: Source,
    key_exprs: Sequence[pl.Expr],
    key_schema: Mapping[str, pl.DataType],
    models: Sequence[Model],
    extra: Mapping[str, pl.Expr],
) -> tuple[Source, list[Model]]:
    """The rows with a column for each key and input, and the models reading those."""
    columns, stored = dict(extra), []
    for number, model in enumerate(models):
        places = {own_column(role, number): (role, i) for role, i in model.inputs.items()}
        columns |= {column: i.values for column, (_, i) in places.items()}
        stored.append(model.with_inputs({r: i.stored(c) for c, (r, i) in places.items()}))
    keys = [key.name.prefix(key_column("")) for key in key_exprs]
    kept = [*map(key_column, key_schema), *columns]
    # Unlike `select`, `with_columns` gives constants a value per row even if all are constant.
    return source.then(
        lambda rows: rows.with_columns_seq(*keys, **columns).select_seq(kept)
    ), stored

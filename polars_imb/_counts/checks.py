"""Finding the rows' faults in their cells, which keep some evidence for that."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import polars as pl

from polars_imb._call.call import Call, own_column
from polars_imb._call.columns import Input
from polars_imb._call.driver import name_of_model
from polars_imb._call.faults import Fault, first_of
from polars_imb._call.mismatches import frame_mismatches
from polars_imb._call.model import Fact, Model, from_rows
from polars_imb._call.segments import MODEL
from polars_imb._formulas.sums import Merge, merged

#: Each column of evidence, with the role and the fact that it tells of.
type Wanted = Mapping[str, tuple[str, Fact | Literal["rows"]]]

_COUNT = pl.col("count")
#: Stands for a model's column in the messages of checks that several models share.
_ANY_NAME = "\0model"


def counted_cells(model: Model) -> pl.Expr | None:
    """Which cells count, or None if all do."""
    conditions = [_COUNT > 0] if model.weight else []
    conditions += [pl.col("y_true").is_not_null()] if model.task.ignore_nulls else []
    return pl.all_horizontal(conditions) if conditions else None


@lru_cache(maxsize=256)  # building the checks takes longer than running them on a small frame
def _row_checks(model: Model) -> list[Fault]:
    faults = model.faults(model.counted)
    if model.can_mismatch:
        faults += frame_mismatches(model.labelling, model.counted, pl.len())
    return faults


def with_checked_rows(call: Call) -> Call:
    """For a way of counting that makes no cells first: the call on held rows that have no fault."""
    faults = [fault for model in call.models for fault in _row_checks(model)]
    return call.on(call.source.checked(call.source.plan, faults))


def as_in_cells(model: Model, group: int, *, is_named: bool) -> Model:
    """A model that reads the cells' columns of its group. Unless named, it stands for them all."""
    inputs = {}
    for role, source in model.inputs.items():
        if not is_named and role in ("y_pred", "y_score"):
            source = replace(source, name=_ANY_NAME)
        inputs[role] = source.stored(own_column(role, group) if role == "y_pred" else role)
    return model.with_inputs(inputs)


def evidence_of(model: Model, role: str, fact: Fact | Literal["rows"]) -> tuple[pl.Expr, Merge]:
    """What each row gives to a column of evidence, and how that is merged."""
    source = model.inputs[role]
    if fact == "rows":
        return pl.lit(1, pl.Int64), "sum"
    if fact == "missing":
        return source.missing, "max"
    return source.values, "min" if fact == "lowest" else "max"


def cell_checks(
    call: Call, readers: Sequence[Model], groups: Sequence[list[int]], dimensions: Collection[str]
) -> tuple[list[Fault], list[Wanted]]:
    """The checks on all cells, and the evidence that they need of each group of models."""
    shared = call.labelling.dtype
    found = [_checks(reader, n, tuple(dimensions), shared) for n, reader in enumerate(readers)]
    faults, wanted = [fault for fault, _ in found if fault], [each for _, each in found]
    if call.names is None or len(call.models) == 1 or not faults:
        return faults, wanted
    # Each model's cells are judged by themselves, as if it had been the only one.
    names = pl.Series([repr((model.y_score or model.prediction).name) for model in call.models])
    faults = []
    for numbers, (fault, _) in zip(groups, found, strict=True):
        if fault is not None and isinstance(fault.message, pl.Expr):
            is_own = pl.col(MODEL).is_in(numbers)
            messages = pl.when(is_own).then(fault.message.over(MODEL))
            named = messages.str.replace_all(repr(_ANY_NAME), name_of_model(names), literal=True)
            first = named.sort_by(MODEL).drop_nulls().first()
            faults.append(Fault((fault.found.over(MODEL) & is_own).any(), first))
    return faults, wanted


@lru_cache(maxsize=256)  # building the checks takes longer than counting a small frame
def _checks(
    model: Model, group: int, dimensions: tuple[str, ...], shared: pl.DataType
) -> tuple[Fault | None, Wanted]:
    """`shared` is the dtype that holds the labels of all models."""
    wanted, roles = {}, {source.column: role for role, source in model.inputs.items()}

    def kept(source: Input, fact: Fact | Literal["rows"]) -> pl.Expr:
        role = roles[source.column]
        column = f"{fact}:{own_column(role, group)}"
        wanted[column] = role, fact
        return merged(pl.col(column), evidence_of(model, role, fact)[1])

    def from_cells(source: Input, fact: Fact) -> pl.Expr:
        return from_rows(source, fact) if source.column in dimensions else kept(source, fact)

    counted = counted_cells(model)
    faults = model.faults(counted, from_cells, _COUNT.sum())
    if shared != model.labelling.dtype and not model.is_one_class:
        faults += model.labelling.rounding_faults(shared, counted)
    if model.can_mismatch:
        size = _COUNT.sum()
        if model.weight and model.has_float_counts and model.y_pred:
            # Weights that were scaled to sum to 1 do not tell how many rows there are.
            size = pl.max_horizontal(size, kept(model.weight, "rows"))
        faults += frame_mismatches(model.labelling, counted, size)
    return (first_of(faults) if faults else None), wanted

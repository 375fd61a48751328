"""Class probabilities as features of new rows."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_imb._call.columns import Frame, resolve, to_lazy
from polars_imb._call.faults import Fault, guarded, raise_first
from polars_imb._polars import col, collect
from polars_imb.vdm.lookup import Lookup, Unseen, read_table
from polars_imb.vdm.values import to_feature, value_text


def output_names(taken: Sequence[str], labels: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The name of each feature's column for each of its class labels."""
    names = {feature: [f"{feature}_p_{label}" for label in labels[feature]] for feature in labels}
    seen = set(taken)
    for feature, columns in names.items():
        for name in columns:
            if name in seen:
                raise ValueError(
                    f"feature {feature!r} would add a column {name!r}, which exists already; "
                    "rename or drop one of them"
                )
            seen.add(name)
    return names


def with_rows(frame: Frame, lookups: Mapping[str, Lookup], names: Mapping[str, str]) -> Frame:
    """Add each feature's checked row in its lookup, as the column `names[feature]`."""
    rows, faults = [], {}
    for name, lookup in lookups.items():
        feature = to_feature(resolve(frame.lazy(), {"feature": col(name)})["feature"])
        rows.append(lookup.row(value_text(feature)).alias(names[name]))
        faults[names[name]] = lookup.faults(feature, col(names[name]))
    if isinstance(frame, pl.LazyFrame):
        checked = (guarded(col(name), found).alias(name) for name, found in faults.items())
        return frame.with_columns(rows).with_columns(checked)
    found = collect(frame.lazy().with_columns(rows), frame.height)
    raise_first(found, [_anywhere(fault) for listed in faults.values() for fault in listed])
    return found


def _anywhere(fault: Fault) -> Fault:
    found, message = fault
    return Fault(
        found.any(), message if isinstance(message, str) else message.filter(found).first()
    )


def with_probabilities(
    frame: Frame, probabilities: Mapping[str, pl.DataFrame], names: Mapping[str, Sequence[str]]
) -> Frame:
    """Add each feature's output columns, from its probabilities with a column per class.

    The feature's first output column must hold the row of those probabilities to take.
    """
    columns = {
        name: pl.lit(shares).gather(col(names[feature][0]))
        for feature, by_class in probabilities.items()
        for name, shares in zip(names[feature], by_class, strict=True)
    }
    kept = [col(name) for name in frame.collect_schema() if name not in columns]
    return frame.select(*kept, *(values.alias(name) for name, values in columns.items()))


def vdm_join(
    frame: Frame, table: pl.DataFrame | pl.LazyFrame, *, unseen: Unseen = "raise"
) -> Frame:
    """Add each feature's class probabilities to new rows.

    For the rows that the table was made from, use `vdm_encode`: here they would be given
    their own target.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame with the table's features. The result is of the same kind.
    table
        The result of `vdm_table`. It is read at once.
    unseen
        What a value that the table lacks gets: "raise" an error, "prior" the overall class
        shares, "zero" probability 0 for every class.

    Returns
    -------
    DataFrame or LazyFrame
        The same rows in the same order, with a column `{feature}_p_{label}` for each pair.

    Examples
    --------
    >>> train = pl.DataFrame({"colour": ["red", "red", "red", "blue"], "apple": [1, 1, 0, 0]})
    >>> new = pl.DataFrame({"colour": ["red", "green"]})
    >>> new.imb.vdm_join(train.imb.vdm_table(["colour"], "apple"), unseen="prior")
    shape: (2, 3)
    ┌────────┬────────────┬────────────┐
    │ colour ┆ colour_p_0 ┆ colour_p_1 │
    │ ---    ┆ ---        ┆ ---        │
    │ str    ┆ f64        ┆ f64        │
    ╞════════╪════════════╪════════════╡
    │ red    ┆ 0.333333   ┆ 0.666667   │
    │ green  ┆ 0.5        ┆ 0.5        │
    └────────┴────────────┴────────────┘
    """
    schema = to_lazy(frame).collect_schema()
    _, lookups = read_table(table, unseen)
    shares = {feature: lookup.probabilities for feature, lookup in lookups.items()}
    names = output_names(schema.names(), {feature: shares[feature].columns for feature in shares})
    rows = with_rows(frame, lookups, {feature: names[feature][0] for feature in names})
    return with_probabilities(rows, shares, names)

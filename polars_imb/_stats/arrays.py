"""Small steps on NumPy arrays. `groups` numbers the group of each value, from 0 to `size`."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from polars_imb._counts.packed_sort import Array
from polars_imb._polars import collect


def ratio(top: Array, bottom: Array) -> Array:
    """0 where the bottom is."""
    return top / np.where(bottom > 0, bottom, np.inf)  # type: ignore[no-any-return]


def total(groups: Array, values: Array, size: int) -> Array:
    return values.sum(keepdims=True) if size == 1 else np.bincount(groups, values, size)


def highest(groups: Array, values: Array, size: int) -> Array:
    """NaN is skipped, and stands for a group with no value."""
    found = np.full(size, np.nan)
    np.fmax.at(found, groups, values)
    return found


def lowest(groups: Array, values: Array, size: int) -> Array:
    found = np.full(size, np.nan)
    np.fmin.at(found, groups, values)
    return found


def ends(groups: Array, values: Array, size: int) -> tuple[Array, Array]:
    """`lowest` and `highest`. For many values, Polars finds both in the time that one takes."""
    rows = pl.DataFrame({"group": groups, "value": values}).lazy()
    each = rows.group_by("group").agg(low=pl.min("value"), high=pl.max("value"))
    group, low, high = (column.to_numpy() for column in collect(each, len(values)))
    return lowest(group, low, size), highest(group, high, size)


def on_all_cores[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):  # each thread has its own setting
            return work(item)

    if len(items) == 1:
        return [work(items[0])]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(quietly, items))

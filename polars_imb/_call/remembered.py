"""On few rows, making a Call takes longer than counting. So a repeated one is made only once."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import polars as pl

from polars_imb._call.call import Call
from polars_imb._call.columns import listed

#: Makes a Call from a function's arguments by name, and from nothing else.
type Build = Callable[[Mapping[str, Any]], Call]


def remembered(build: Build, arguments: Mapping[str, Any]) -> Call:
    """`build(arguments)`. For a DataFrame and plain values, the rows join a Call made before."""
    frame = arguments["frame"]
    others = {name: value for name, value in arguments.items() if name != "frame"}
    if not isinstance(frame, pl.DataFrame) or not all(map(_is_plain, others.values())):
        return build(arguments)
    others = {name: tuple(v) if isinstance(v, list) else v for name, v in others.items()}
    words = {word for value in others.values() for word in listed(value)}
    schema = tuple((name, frame[name].dtype) for name in frame.columns if name in words)
    try:
        call = _on_no_rows(build, schema, **others)
    except TypeError, ValueError, pl.exceptions.ColumnNotFoundError:
        return build(arguments)  # so that the error tells of the user's own frame and lists
    return call.on(call.source.with_rows(frame))


def _is_plain(value: object) -> bool:
    """Whether it can be a cache's key. A list of numbers cannot, as `[1]` equals `[True]`."""
    if isinstance(value, list | tuple):
        return all(type(each) is str for each in value)
    return value is None or type(value) in (str, bool, int, float)


@lru_cache(maxsize=256, typed=True)
def _on_no_rows(build: Build, schema: tuple[tuple[str, pl.DataType], ...], **others: Any) -> Call:
    return build({"frame": pl.DataFrame(schema=dict(schema)), **others})

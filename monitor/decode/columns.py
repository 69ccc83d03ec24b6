"""Converts one field of a whole batch at once, which costs far less than an event at a time."""

from collections.abc import Callable
from typing import Any

from msgspec import UnsetType

from monitor.decode.records import BadEvent

Column = list[Any]
Faults = dict[int, BadEvent]  # by position in the batch; each record's first fault is kept

# Types whose equal values mean the same. True and 1.0 would be taken for 1.
_SAFE_AS_KEYS = {str, int, type(None), UnsetType}


def convert_each(convert: Callable[..., object], faults: Faults, *columns: Column) -> Column:
    """A value that raises BadEvent becomes None, and a fault."""
    converted: Column = []
    for position, values in enumerate(zip(*columns, strict=True)):
        try:
            converted.append(convert(*values))
        except BadEvent as fault:
            faults.setdefault(position, fault)
            converted.append(None)
    return converted


def convert_distinct(convert: Callable[[Any], object], faults: Faults, column: Column) -> Column:
    """The same as `convert_each`, for a column of few different values."""
    if not set(map(type, column)) <= _SAFE_AS_KEYS:
        return convert_each(convert, faults, column)
    distinct = list(set(column))
    failed: Faults = {}
    table = dict(zip(distinct, convert_each(convert, failed, distinct), strict=True))
    if failed:
        fault_of = {distinct[position]: fault for position, fault in failed.items()}
        for position, value in enumerate(column):
            if value in fault_of:
                faults.setdefault(position, fault_of[value])
    return list(map(table.__getitem__, column))

"""Where a message holds the request for several rows, gives each row its own inputs."""

import contextlib

from monitor.decode.columns import Column
from monitor.decode.formats.message import first, keys_of
from monitor.decode.formats.tensors import is_tensor, rows_of
from monitor.decode.records import BadEvent
from monitor.engine.input_values import MAX_FIELDS


def by_column(request: object) -> object:
    """A request that is a list of rows, turned so that a path can lead to one input of them all."""
    rows = first(keys_of(request).get("instances"), request)
    if not isinstance(rows, list):
        return rows
    objects = [
        {str(n): own for n, own in enumerate(row[:MAX_FIELDS])} if type(row) is list else row
        for row in rows
    ]
    objects = [row if type(row) is dict else {"0": row} for row in objects]
    keys = list(dict.fromkeys(key for row in objects for key in row))[:MAX_FIELDS]
    return {key: [row.get(key) for row in objects] for key in keys}


def for_each_row(value: object, count: int) -> Column:
    """From a list or a tensor of rows, or from several of those by name. Otherwise all share it."""
    if isinstance(value, list) and value and all(is_tensor(own) and "name" in own for own in value):
        value = {str(own["name"]): own for own in value} if len(value) > 1 else value[0]
    if isinstance(value, dict) and not is_tensor(value):
        columns = {key: _rows(own, count) for key, own in list(value.items())[:MAX_FIELDS]}
        return [{key: own[row] for key, own in columns.items()} for row in range(count)]
    return _rows(value, count)


def _rows(value: object, count: int) -> Column:
    if isinstance(value, list) or is_tensor(value):
        with contextlib.suppress(BadEvent):
            if len(rows := rows_of(value)) == count:
                return rows
    return [value] * count

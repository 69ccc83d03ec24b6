"""The rows of a model server's answer. The first dimension is the batch, or one case's scores."""

import contextlib
import math
from collections.abc import Callable, Mapping
from functools import reduce
from operator import iadd
from typing import Any

from msgspec import UNSET

from monitor.decode.entries import CLASS_KEYS, SCORE_KEYS, first_key
from monitor.decode.formats.message import first, from_base64, keys_of
from monitor.decode.records import BadEvent, quoted

MAX_DIMENSIONS = 8

IsOneCase = Callable[[list[Any]], bool]


def outputs_of(body: Mapping[str, Any], is_one_case: IsOneCase) -> list[Any]:
    """From an Open Inference Protocol response, a v1 response or a Seldon message."""
    outputs = body.get("outputs")
    if isinstance(outputs, list) and outputs and has_values(outputs[0]):
        return _choose(outputs, is_one_case)
    if "rawOutputContents" in body or "raw_output_contents" in body:
        raise BadEvent(
            "no_class", "its outputs are raw bytes, which are not read: log their values"
        )
    found = first(body.get("predictions"), outputs, body.get("data"))
    if found is UNSET:
        is_output = first_key(body, CLASS_KEYS + SCORE_KEYS)
        found = first(body.get("jsonData"), body.get("strData"), is_output and body)
        found = first(keys_of(found).get("predictions"), found)
    if found is UNSET:
        raise BadEvent(
            "no_class",
            "it has no `outputs`, `predictions` or `data`: check `format`, or set the `class` path",
        )
    return rows_of(found, UNSET, is_one_case)


def _choose(tensors: list[Any], is_one_case: IsOneCase) -> list[Any]:
    if len(tensors) == 1:
        return rows_of(tensors[0], UNSET, is_one_case)
    named = {str(keys_of(tensor).get("name", UNSET)).lower(): tensor for tensor in tensors}
    class_key, score_key = first_key(named, CLASS_KEYS), first_key(named, SCORE_KEYS)
    if (key := class_key or score_key) is None:
        raise BadEvent(
            "no_class",
            f"it has several outputs ({quoted(', '.join(named))}): choose one with "
            "`class: outputs[name=NAME]`",
        )
    if not class_key or not score_key:
        return rows_of(named[key], UNSET, is_one_case)
    rows = rows_of(named[class_key], UNSET, lambda own: type(own[0]) is str and is_one_case(own))
    scores = rows_of(named[score_key], UNSET, lambda _: len(rows) == 1)
    if len(scores) != len(rows):
        return rows
    # A row that is a list has its best few classes.
    keys = "labels" if rows and isinstance(rows[0], list) else "predicted_label", "scores"
    return [dict(zip(keys, pair, strict=True)) for pair in zip(rows, scores, strict=True)]


def has_values(tensor: object) -> bool:
    keys = keys_of(tensor)
    return "data" in keys or "contents" in keys


def is_tensor(value: object) -> bool:
    keys = keys_of(value)
    shaped = "shape" in keys and (has_values(keys) or "values" in keys)
    return shaped or "ndarray" in keys or "tensor" in keys


def rows_of(
    value: object, names: object = UNSET, is_one_case: IsOneCase | None = None
) -> list[Any]:
    """The rows of a tensor or a list. Anything else is one row."""
    keys = keys_of(value)
    if "ndarray" in keys or "tensor" in keys:
        names = keys.get("names") or names
        keys = keys_of(value := keys["ndarray"] if "ndarray" in keys else keys["tensor"])
    if "shape" in keys:
        shape, data = _grpc(keys) if "contents" in keys else (keys["shape"], keys.get("data"))
        rows = _reshape(shape, data or first(data, keys.get("values")))
        # MLServer gives every list of objects, each as text, the shape [n, 1].
        is_flat = len(shape) == 1 or (rows and type(rows[0]) is str and rows[0][:1] == "{")
    else:
        rows = _unwrapped(value) if isinstance(value, list) else [value]
        is_flat = isinstance(value, list) and value and value[0] is rows[0]
    if len(rows) > 1 and is_flat and is_one_case and is_one_case(rows):
        rows = [rows]
    # Seldon makes up the names t:0, t:1... for a model that has none.
    if not isinstance(names, list) or "t:0" in names or set(map(type, names)) != {str}:
        return rows
    width = len(set(names))
    return [
        dict(zip(names, row))  # noqa: B905 (the lengths are equal, and a keyword costs time)
        if isinstance(row, list) and len(row) == width
        else row
        for row in rows
    ]


def _grpc(tensor: Mapping[str, Any]) -> tuple[Any, Any]:
    """The shape and values of a gRPC message in JSON, which has text for long numbers and bytes."""
    shape = tensor["shape"]
    kind, values = next(((k, v) for k, v in keys_of(tensor["contents"]).items() if v), ("", []))
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        shape = list(map(int, shape))
        if kind.startswith("bytes"):
            values = [from_base64(text).decode(errors="surrogateescape") for text in values]
        elif "int64" in kind:
            values = list(map(int, values))
    return shape, values


def _unwrapped(rows: list[Any]) -> list[Any]:
    """A list of one value is that value."""
    if len(rows) == 1 and type(rows[0]) is list and len(rows[0]) > 1:
        return rows
    return [_unwrap(row) if type(row) is list and len(row) == 1 else row for row in rows]


def _unwrap(row: object) -> object:
    while isinstance(row, list) and len(row) == 1:
        row = row[0]
    return row


def _reshape(shape: object, data: object) -> list[Any]:
    flat: list[Any] = data if isinstance(data, list) else [data]
    while flat and isinstance(flat[0], list) and set(map(type, flat)) == {list}:
        flat = reduce(iadd, flat, [])
    if not isinstance(shape, list) or _size(shape) != len(flat):
        raise BadEvent("bad_class", f"the tensor's shape does not fit its {len(flat):,} values")
    if len(shape) > 2 and sum(size > 1 for size in shape[1:]) > 1:
        raise BadEvent(
            "bad_class",
            "the tensor has a matrix for each row, not a class or a vector: choose another output "
            "with `class`",
        )
    width = math.prod(shape[1:])
    if width <= 1:
        return _unwrapped(flat)
    if width == len(flat):
        return [flat]
    return [flat[start : start + width] for start in range(0, len(flat), width)]


def _size(shape: list[Any]) -> int | None:
    """How many values a shape calls for. None if it is not a shape."""
    for size in shape:
        if type(size) is not int or size < 0:
            return None
    return math.prod(shape) if len(shape) <= MAX_DIMENSIONS else None

"""The rows of a model server's answer. The first dimension is always the batch."""

import math
from collections.abc import Mapping
from functools import reduce
from operator import iadd
from typing import Any

from msgspec import UNSET

from monitor.decode.formats.message import Outputs, first, has, keys_of
from monitor.decode.records import BadEvent, quoted

CLASS_NAMES = (
    *("predicted_label", "predict", "prediction", "predictions", "label", "labels"),
    *("class", "classes", "output_label"),
)
SCORE_NAMES = (
    *("predict_proba", "probabilities", "probability", "proba", "probs", "scores", "score"),
    "output_probability",
)
MAX_DIMENSIONS = 8

_NAMES = frozenset(CLASS_NAMES + SCORE_NAMES)


def outputs_of(body: Mapping[str, Any]) -> Outputs:
    """From an Open Inference Protocol response, a v1 response or a Seldon message."""
    outputs = body.get("outputs")
    if isinstance(outputs, list) and outputs and has(outputs[0], "data"):
        return _choose(outputs)
    found = first(body.get("predictions"), outputs, body.get("data"))
    if found is UNSET:
        raise BadEvent(
            "no_class",
            "it has no `outputs`, `predictions` or `data`: check `format`, or set the `class` path",
        )
    return outputs_in(rows_of(found))


def outputs_in(rows: list[Any]) -> Outputs:
    """Of rows such as {"predicted_label": 1, "score": 0.8}, take the fields that matter."""
    if not rows or type(rows[0]) is list or _NAMES.isdisjoint(keys_of(rows[0])):
        return Outputs(rows)
    classes, scores = _column(rows, CLASS_NAMES), _column(rows, SCORE_NAMES)
    return Outputs(classes or scores or rows, scores)


def _column(rows: list[Any], names: tuple[str, ...]) -> list[Any] | None:
    name = _first_in(keys_of(rows[0]), names)
    return None if name is None else _unwrapped([keys_of(row).get(name, UNSET) for row in rows])


def _first_in(keys: Mapping[str, object], names: tuple[str, ...]) -> str | None:
    return next(filter(keys.__contains__, names), None)


def _choose(tensors: list[Any]) -> Outputs:
    if len(tensors) == 1:
        return Outputs(rows_of(tensors[0]))
    named = {str(keys_of(tensor).get("name", UNSET)).lower(): tensor for tensor in tensors}
    classes = rows_of(named[name]) if (name := _first_in(named, CLASS_NAMES)) else None
    scores = rows_of(named[name]) if (name := _first_in(named, SCORE_NAMES)) else None
    if (rows := scores if classes is None else classes) is None:
        raise BadEvent(
            "no_class",
            f"it has several outputs ({quoted(', '.join(named))}): choose one with "
            "`class: outputs[name=NAME]`",
        )
    return Outputs(rows, scores if scores and len(scores) == len(rows) else None)


def is_tensor(value: object) -> bool:
    keys = keys_of(value)
    shaped = "shape" in keys and ("data" in keys or "values" in keys)
    return shaped or "ndarray" in keys or "tensor" in keys


def rows_of(value: object, names: object = UNSET) -> list[Any]:
    """The rows of a tensor or a list. Anything else is one row."""
    keys = keys_of(value)
    if "ndarray" in keys or "tensor" in keys:
        names = first(keys.get("names") or UNSET, names)
        value = first(keys.get("ndarray"), keys.get("tensor"))
        keys = keys_of(value)
    if "shape" in keys:
        rows = _reshape(keys["shape"], first(keys.get("data"), keys.get("values")))
    else:
        rows = _unwrapped(value) if isinstance(value, list) else [value]
    # Seldon makes up the names t:0, t:1... for a model that has none.
    if not isinstance(names, list) or names[:1] == ["t:0"]:
        return rows
    classes = {name: None for name in names if type(name) is str}
    return [
        dict(zip(classes, row))  # noqa: B905 (the lengths are equal, and a keyword costs time)
        if isinstance(row, list) and len(row) == len(classes)
        else row
        for row in rows
    ]


def _unwrapped(rows: list[Any]) -> list[Any]:
    """A list of one value is that value."""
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

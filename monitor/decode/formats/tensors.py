"""The rows of a model server's answer. The first dimension is always the batch."""

import math
from typing import Any

from msgspec import UNSET

from monitor.decode.formats.message import Outputs, at, first, has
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


def outputs_of(body: object) -> Outputs:
    """From an Open Inference Protocol response, a v1 response or a Seldon message."""
    if isinstance(tensors := at(body, "outputs"), list) and has(at(tensors, 0), "data"):
        return _choose(tensors)
    found = first(at(body, "predictions"), at(body, "outputs"), at(body, "data"))
    if found is UNSET:
        raise BadEvent(
            "no_class",
            "it has no `outputs`, `predictions` or `data`: check `format`, or set the `class` path",
        )
    return outputs_in(rows_of(found))


def outputs_in(rows: list[Any]) -> Outputs:
    """Of rows such as {"predicted_label": 1, "score": 0.8}, take the fields that matter."""
    classes, scores = _column(rows, CLASS_NAMES), _column(rows, SCORE_NAMES)
    return Outputs(classes or scores or rows, scores)


def _column(rows: list[Any], names: tuple[str, ...]) -> list[Any] | None:
    name = next((name for name in names if has(at(rows, 0), name)), None)
    return None if name is None else [_unwrap(at(row, name)) for row in rows]


def _choose(tensors: list[Any]) -> Outputs:
    if len(tensors) == 1:
        return Outputs(rows_of(tensors[0]))
    named = {str(at(tensor, "name")).lower(): tensor for tensor in tensors}
    classes, scores = (
        next((rows_of(named[name]) for name in names if name in named), None)
        for names in (CLASS_NAMES, SCORE_NAMES)
    )
    if (rows := scores if classes is None else classes) is None:
        raise BadEvent(
            "no_class",
            f"it has several outputs ({quoted(', '.join(named))}): choose one with "
            "`class: outputs[name=NAME]`",
        )
    return Outputs(rows, scores if scores and len(scores) == len(rows) else None)


def is_tensor(value: object) -> bool:
    shaped = has(value, "shape", "data") or has(value, "shape", "values")
    return shaped or has(value, "ndarray") or has(value, "tensor")


def rows_of(value: object, names: object = UNSET) -> list[Any]:
    """The rows of a tensor or a list. Anything else is one row."""
    if has(value, "ndarray") or has(value, "tensor"):
        names = first(at(value, "names") or UNSET, names)
        value = first(at(value, "ndarray"), at(value, "tensor"))
    if has(value, "shape"):
        value = _reshape(at(value, "shape"), first(at(value, "data"), at(value, "values")))
    rows = [_unwrap(row) for row in value] if isinstance(value, list) else [value]
    # Seldon makes up the names t:0, t:1... for a model that has none.
    if not isinstance(names, list) or names[:1] == ["t:0"]:
        return rows
    keys = dict.fromkeys(name for name in names if isinstance(name, str))
    return [
        dict(zip(keys, row, strict=True))
        if isinstance(row, list) and len(row) == len(keys)
        else row
        for row in rows
    ]


def _unwrap(row: object) -> object:
    while isinstance(row, list) and len(row) == 1:
        row = row[0]
    return row


def _reshape(shape: object, data: object) -> list[Any]:
    flat: list[Any] = data if isinstance(data, list) else [data]
    while flat and all(isinstance(item, list) for item in flat):
        flat = [value for item in flat for value in item]
    if not (
        isinstance(shape, list)
        and len(shape) <= MAX_DIMENSIONS
        and all(type(size) is int and size >= 0 for size in shape)
        and math.prod(shape) == len(flat)
    ):
        raise BadEvent("bad_class", f"the tensor's shape does not fit its {len(flat):,} values")
    if sum(size > 1 for size in shape[1:]) > 1:
        raise BadEvent(
            "bad_class",
            "the tensor has a matrix for each row, not a class or a vector: choose another output "
            "with `class`",
        )
    width = math.prod(shape[1:])
    return [flat[start : start + width] for start in range(0, len(flat), width or 1)]

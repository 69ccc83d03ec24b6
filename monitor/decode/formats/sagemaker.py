"""SageMaker data capture and ground truth. The data is a string, in CSV, JSON or base64."""

import csv
import re
from collections.abc import Mapping
from functools import partial
from itertools import repeat
from typing import Any

from monitor.decode.documents import document_of, parse_json
from monitor.decode.formats.message import (
    Message,
    PresetContext,
    first,
    from_base64,
    keys_of,
    to_bytes,
)
from monitor.decode.formats.tensors import rows_of
from monitor.decode.records import BadEvent, Record

_NUMBER = r"\s*+[-+]?+[0-9]++(?:\.[0-9]*+)?+(?:[eE][-+]?+[0-9]++)?+\s*+"
_NUMBERS = re.compile(f"{_NUMBER}(?:,{_NUMBER})++")


def sagemaker(record: Record, context: PresetContext) -> Message | None:
    event = keys_of(document_of(record, context.max_bytes))
    own, other = "captureData", "groundTruthData"
    if context.stream == "labels":
        own, other = other, own
    if other in event and own not in event:
        return None
    part = keys_of(event.get(own))
    if context.stream == "predictions":
        part = keys_of(part.get("endpointOutput"))
    if "data" not in part:
        raise BadEvent(
            "no_class", f"it has no output under `{own}`: check `format`, and what is captured"
        )
    data = _decode(part, context)
    metadata = keys_of(event.get("eventMetadata"))
    fields = {
        "id": first(metadata.get("inferenceId"), metadata.get("eventId")),
        "time": metadata.get("inferenceTime"),
    }
    found = first(keys_of(data).get("predictions"), data)
    outputs = partial(rows_of, found, None, context.is_one_case)
    return Message(record, {**event, "data": data}, fields, outputs)


def _decode(part: Mapping[str, Any], context: PresetContext) -> object:
    data = part["data"]
    if str(part.get("encoding")).upper() == "BASE64":
        data = context.inflated(from_base64(data)).decode(errors="surrogateescape")
    if not isinstance(data, str):
        return data
    text = data.strip()
    if not text.startswith(("{", "[")):
        lines = text.splitlines() or ['""']
        try:
            is_plain = text and '"' not in text and "" not in lines
            rows = map(str.split, lines, repeat(",")) if is_plain else csv.reader(lines)
            return list(map(_csv_row, rows))
        except csv.Error:
            raise BadEvent("undecodable", "its data is neither CSV nor JSON") from None
    try:
        return parse_json(to_bytes(text), context.max_bytes)
    except BadEvent as fault:
        if fault.reason != "undecodable":
            raise
        documents = filter(bytes.strip, to_bytes(text).splitlines())
        return [parse_json(line, context.max_bytes) for line in documents]


def _csv_row(cells: list[str]) -> list[Any]:
    """A lone cell stays text, so that the class 007 keeps its zeros."""
    if len(cells) > 1 and _NUMBERS.fullmatch(",".join(cells)):
        try:
            return list(map(float, cells))
        except ValueError:  # a cell holds a comma
            return cells
    return cells

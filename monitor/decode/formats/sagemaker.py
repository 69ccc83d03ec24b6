"""SageMaker data capture and ground truth. The data is a string, in CSV, JSON or base64."""

import csv
from collections.abc import Mapping
from functools import partial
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
    found = data if type(data) is list else first(keys_of(data).get("predictions"), data)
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
        if text.isprintable() and '"' not in text:  # one line
            return [_csv_row(text.split(","))]
        try:
            return list(map(_csv_row, csv.reader(text.splitlines())))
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
    """A lone cell stays text, so that the class 007 keeps its zeros. Python reads 1_0 as 10."""
    try:
        return cells if len(cells) == 1 or "_" in "".join(cells) else list(map(float, cells))
    except ValueError:
        return cells

"""SageMaker data capture and ground truth. The data is a string, in CSV, JSON or base64."""

import contextlib
import csv
import re
from collections.abc import Mapping
from functools import partial
from itertools import repeat
from typing import Any

from monitor.decode.documents import document_of, parse_json
from monitor.decode.formats.message import (
    Message,
    Outputs,
    PresetContext,
    first,
    from_base64,
    keys_of,
    to_bytes,
)
from monitor.decode.formats.requests import by_column
from monitor.decode.formats.tensors import rows_of
from monitor.decode.records import BadEvent, Record
from monitor.decode.vectors import is_probabilities, numbers_of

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
    data, is_csv = _decode(part, context)
    if context.has_inputs:
        with contextlib.suppress(BadEvent):  # a request may be an image
            request = keys_of(keys_of(event.get(own)).get("endpointInput"))
            event = {**event, "input": by_column(_decode({"data": None, **request}, context)[0])}
    metadata = keys_of(event.get("eventMetadata"))
    fields = {
        "id": first(metadata.get("inferenceId"), metadata.get("eventId")),
        "time": metadata.get("inferenceTime"),
    }
    return Message(
        record, {**event, "data": data}, fields, partial(_outputs, data, is_csv, context)
    )


def _decode(part: Mapping[str, Any], context: PresetContext) -> tuple[object, bool]:
    data = part["data"]
    if str(part.get("encoding")).upper() == "BASE64":
        data = context.inflated(from_base64(data)).decode(errors="surrogateescape")
    if not isinstance(data, str):
        return data, False
    text = data.strip()
    if not text.startswith(("{", "[")):
        lines = text.splitlines() or ['""']
        try:
            is_plain = text and '"' not in text and "" not in lines
            rows = map(str.split, lines, repeat(",")) if is_plain else csv.reader(lines)
            return list(map(_csv_row, rows)), True
        except csv.Error:
            raise BadEvent("undecodable", "its data is neither CSV nor JSON") from None
    try:
        return parse_json(to_bytes(text), context.max_bytes), False
    except BadEvent as fault:
        if fault.reason != "undecodable":
            raise
        documents = filter(bytes.strip, to_bytes(text).splitlines())
        return [parse_json(line, context.max_bytes) for line in documents], False


def _csv_row(cells: list[str]) -> list[Any]:
    """A lone cell stays text, so that the class 007 keeps its zeros."""
    if len(cells) > 1 and _NUMBERS.fullmatch(",".join(cells)):
        try:
            return list(map(float, cells))
        except ValueError:  # a cell holds a comma
            return cells
    return cells


def _is_other_numbers(row: object) -> bool:
    """The cells of a row are all text or all floats, and a lone one is text."""
    if not isinstance(row, list) or not row or isinstance(row[0], str):
        return False
    return not is_probabilities(row) and numbers_of(row) is not None


def _outputs(data: object, is_csv: bool, context: PresetContext) -> Outputs:
    rows = rows_of(first(keys_of(data).get("predictions"), data), is_one_case=context.is_one_case)
    # CSV does not say what its columns are, and "1,0.83" is a class and its score.
    if is_csv and any(map(_is_other_numbers, rows)):
        raise BadEvent(
            "bad_class",
            "its CSV columns are not probabilities that add up to 1: set `rows: data` and choose "
            'a column, like `class: "[0]"`',
        )
    return Outputs(rows)

"""What model servers log: the Open Inference Protocol, KServe, Seldon Core 1 and SageMaker.

KServe and Seldon send CloudEvents, which are also a preset of their own.
"""

import contextlib
import csv
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from monitor.decode.documents import decode_text, document_of, parse_json
from monitor.decode.formats.message import (
    MAPPINGS,
    Message,
    Named,
    PresetContext,
    at,
    first,
    from_base64,
    header,
    keys_of,
    to_bytes,
)
from monitor.decode.formats.tensors import has_values, outputs_of, rows_of
from monitor.decode.records import BadEvent, Record
from monitor.engine.input_values import MAX_FIELDS
from monitor.syntax.text import as_text

KSERVE_TYPES = "org.kubeflow.serving.inference."
SELDON_TYPES = "io.seldon.serving."

_ONLY_IN_METADATA = frozenset({"ready", "live", "models", "platform", "extensions"})
_IN_METADATA = _ONLY_IN_METADATA | {
    "name",
    "version",
    "versions",
    "inputs",
    "outputs",
    "properties",
}
_KSERVE_REQUEST = f"{KSERVE_TYPES}request".encode()
_KSERVE_RESPONSE = f"{KSERVE_TYPES}response".encode()
_SELDON_KINDS = {
    "predictions": f"{SELDON_TYPES}inference.response".encode(),
    "labels": f"{SELDON_TYPES}feedback".encode(),
}
_SCALAR = re.compile(rb'\s*(?:"[^"\\]*"|-?[0-9][0-9.eE+-]*|true|false)\s*')


def oip(record: Record, context: PresetContext) -> Message | None:
    body = document_of(record, context.max_bytes)
    keys = keys_of(body)
    if "outputs" not in keys and ("inputs" in keys or "error" in keys):
        return None
    if ("inputs" in keys and not has_values(at(body, "outputs", 0))) or _is_metadata(keys):
        return None  # a request may name the outputs that it wants
    fields = {
        "id": keys.get("id") or first(keys.get("id"), decode_text(record.key)),
        "model": keys.get("model_name") or keys.get("modelName"),
    }
    if "modelVersion" in keys:
        fields["version"] = keys["modelVersion"]
    return Message(record, body, fields, partial(outputs_of, keys, context.is_one_case))


def kserve(record: Record, context: PresetContext) -> Message | None:
    # Asked before parsing too, because a request may be an image, or over the size limit.
    if not _is_kserve_kind(headers := dict(record.headers), context):
        return None
    if context.stream == "labels":
        message = cloudevents(record, context)
        return message if _is_kserve_kind(dict(message.record.headers), context) else None
    record, headers, body = _unwrap(record, headers, context)
    keys = keys_of(body)
    if not _is_kserve_kind(headers, context) or "error" in keys or _is_metadata(keys):
        return None
    fields = {
        "id": header(headers, "ce_id") or keys.get("id"),
        "time": header(headers, "ce_time"),
        "model": keys.get("model_name") or header(headers, "ce_inferenceservicename"),
    }
    return Message(record, body, fields, partial(outputs_of, keys, context.is_one_case))


def _is_metadata(keys: Mapping[str, object]) -> bool:
    """The answer to a call that asks whether a model is ready, or what it takes."""
    return not _ONLY_IN_METADATA.isdisjoint(keys) and _IN_METADATA.issuperset(keys)


def _is_kserve_kind(headers: Named, context: PresetContext) -> bool:
    """KServe logs no labels, so those are the events of any other type."""
    kind = headers.get("ce_type")
    if context.stream == "labels":
        return kind not in (_KSERVE_REQUEST, _KSERVE_RESPONSE)
    return not kind or kind == _KSERVE_RESPONSE


def seldon(record: Record, context: PresetContext) -> Message | None:
    if not _is_seldon_kind(headers := dict(record.headers), context):
        return None
    record, headers, body = _unwrap(record, outer := headers, context)
    if headers is not outer and not _is_seldon_kind(headers, context):
        return None
    request_id, time = header(headers, "requestid", "ce_requestid"), header(headers, "ce_time")
    keys = keys_of(body)
    if context.stream == "labels":
        return _feedback(record, body, request_id, time, context)
    if "truth" in keys or "reward" in keys:
        return None
    if "status" in keys and at(body, "status", "status") in ("FAILURE", 1):
        return None
    fields = {
        "id": request_id or first(_puid(keys), keys.get("id")),
        "time": time,
        "model": header(headers, "modelid", "ce_modelid") or keys.get("model_name"),
        "version": first(keys.get("model_version"), header(headers, "endpoint", "ce_endpoint")),
    }
    return Message(record, body, fields, partial(outputs_of, keys, context.is_one_case))


def _is_seldon_kind(headers: Named, context: PresetContext) -> bool:
    kind = headers.get("type") or headers.get("ce_type")
    return not kind or kind == _SELDON_KINDS[context.stream]


def _feedback(
    record: Record, body: object, request_id: object, time: object, context: PresetContext
) -> Message | None:
    keys = keys_of(body)
    if (truth := first(keys.get("truth"))) is UNSET:
        return None  # a reward alone
    response, told = keys_of(keys.get("response")), keys_of(truth)
    # The header names the feedback call itself, unless its sender repeated the prediction's id.
    id_ = first(_puid(response), _puid(keys_of(keys.get("request"))), _puid(told), request_id)
    names = keys_of(response.get("data")).get("names")
    data = first(told.get("data"), told.get("strData"), told.get("jsonData"), truth)
    return Message(
        record,
        body,
        {"id": id_, "time": time},
        partial(rows_of, data, names, context.is_one_case),
    )


def _puid(part: Mapping[str, object]) -> object:
    return keys_of(part["meta"]).get("puid") if "meta" in part else None


def cloudevents(record: Record, context: PresetContext) -> Message:
    record, headers, payload = _unwrap(record, dict(record.headers), context)
    keys = keys_of(payload)
    fields = {
        "id": first(keys.get("id"), header(headers, "ce_id")),
        "time": first(keys.get("timestamp"), header(headers, "ce_time")),
    }
    if not isinstance(payload, MAPPINGS) and payload is not None:
        fields["class"] = payload
    return Message(record, payload, fields)


def _unwrap(record: Record, headers: Named, context: PresetContext) -> tuple[Record, Named, object]:
    """The record, all its headers, and the data. A structured CloudEvent is made a binary one."""
    content_type = (headers.get("content-type") or b"").lower()
    is_binary = "ce_specversion" in headers
    if isinstance(record.value, bytes) and (
        content_type.startswith(b"text/plain") or (is_binary and _SCALAR.fullmatch(record.value))
    ):
        return record, headers, _data(record.value, context)
    event = document_of(record, context.max_bytes)
    # A file has no headers to tell the mode by.
    is_structured = content_type.startswith(b"application/cloudevents") or (
        not is_binary and "specversion" in keys_of(event)
    )
    if not is_structured or not isinstance(event, MAPPINGS):
        return record, headers, event
    headers = headers.copy()
    for name, value in event.items():
        if name != "data" and name != "data_base64" and (text := as_text(value)):
            headers[f"ce_{name}"] = to_bytes(text)
    data = event.get("data")
    if event.get("data_base64") is not None:
        data = from_base64(event["data_base64"])
    if isinstance(data, (str, bytes)):
        data = _data(to_bytes(data) if isinstance(data, str) else data, context)
    return replace(record, headers=list(headers.items())), headers, data


def _data(raw: bytes, context: PresetContext) -> object:
    """JSON, or else a bare class or score."""
    raw = context.inflated(raw)
    if raw.lstrip().startswith((b"{", b"[")):
        return parse_json(raw, context.max_bytes)
    return decode_text(raw.strip().removeprefix(b'"').removesuffix(b'"'))


def sagemaker(record: Record, context: PresetContext) -> Message | None:
    """Data capture and ground truth. The data is a string, in CSV, JSON or base64."""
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
    data = _captured(part, context)
    if context.has_inputs:
        with contextlib.suppress(BadEvent):  # a request may be an image
            request = keys_of(keys_of(event.get(own)).get("endpointInput"))
            event = {**event, "input": _by_column(_captured({"data": None, **request}, context))}
    metadata = keys_of(event.get("eventMetadata"))
    fields = {
        "id": first(metadata.get("inferenceId"), metadata.get("eventId")),
        "time": metadata.get("inferenceTime"),
    }
    found = data if type(data) is list else first(keys_of(data).get("predictions"), data)
    outputs = partial(rows_of, found, None, context.is_one_case)
    return Message(record, {**event, "data": data}, fields, outputs)


def _captured(part: Mapping[str, Any], context: PresetContext) -> object:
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


def _by_column(request: object) -> object:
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

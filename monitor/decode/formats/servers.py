"""What model servers log: the Open Inference Protocol, KServe's logger and Seldon Core 1's."""

from collections.abc import Mapping
from functools import partial

from msgspec import UNSET

from monitor.decode.documents import decode_text, document_of
from monitor.decode.formats.cloudevents import cloudevents, unwrap
from monitor.decode.formats.message import (
    Message,
    Named,
    PresetContext,
    at,
    first,
    header,
    keys_of,
)
from monitor.decode.formats.tensors import has_values, outputs_of, rows_of
from monitor.decode.records import Record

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
    record, headers, body = unwrap(record, headers, context)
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
    record, headers, body = unwrap(record, outer := headers, context)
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

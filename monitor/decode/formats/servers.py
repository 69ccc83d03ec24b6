"""What model servers log: the Open Inference Protocol, KServe's logger and Seldon Core 1's."""

from functools import partial

from msgspec import UNSET

from monitor.decode.fields import decode_text
from monitor.decode.formats.cloudevents import cloudevents, unwrap
from monitor.decode.formats.message import (
    Context,
    Message,
    Outputs,
    at,
    document_of,
    first,
    has,
    header,
)
from monitor.decode.formats.tensors import outputs_of, rows_of
from monitor.decode.records import Record

KSERVE_TYPES = "org.kubeflow.serving.inference."
SELDON_TYPES = "io.seldon.serving."


def oip(record: Record, context: Context) -> Message | None:
    body = document_of(record, context)
    if not has(body, "outputs") and (has(body, "inputs") or has(body, "error")):
        return None
    if has(body, "inputs") and not has(at(body, "outputs", 0), "data"):
        return None  # a request, which may name the outputs that it wants
    fields = {"id": first(at(body, "id"), decode_text(record.key)), "model": at(body, "model_name")}
    return Message(record, body, fields, partial(outputs_of, body))


def kserve(record: Record, context: Context) -> Message | None:
    # Asked before parsing too, because a request may be an image, or over the size limit.
    if not _is_kserve_kind(record, context):
        return None
    if context.stream == "labels":
        message = cloudevents(record, context)
        return message if _is_kserve_kind(message.record, context) else None
    record, body = unwrap(record, context)
    if not _is_kserve_kind(record, context) or has(body, "error"):
        return None
    fields = {
        "id": first(header(record, "ce_id"), at(body, "id")),
        "time": header(record, "ce_time"),
        "model": first(at(body, "model_name"), header(record, "ce_inferenceservicename")),
    }
    return Message(record, body, fields, partial(outputs_of, body))


def _is_kserve_kind(record: Record, context: Context) -> bool:
    """KServe logs no labels, so those are the events of any other type."""
    kind = header(record, "ce_type")
    if context.stream == "labels":
        return kind not in (KSERVE_TYPES + "request", KSERVE_TYPES + "response")
    return kind in (UNSET, KSERVE_TYPES + "response")


def seldon(record: Record, context: Context) -> Message | None:
    wanted = SELDON_TYPES + ("feedback" if context.stream == "labels" else "inference.response")
    if header(record, "type", "ce_type") not in (UNSET, wanted):
        return None
    record, body = unwrap(record, context)
    if header(record, "type", "ce_type") not in (UNSET, wanted):
        return None
    request_id, time = header(record, "requestid", "ce_requestid"), header(record, "ce_time")
    truth = at(body, "truth")
    if context.stream == "labels":
        if first(truth) is UNSET:
            return None  # a reward alone
        # The header names the feedback call itself, unless its sender repeated the prediction's id.
        puids = (at(body, part, "meta", "puid") for part in ("response", "request", "truth"))
        names = at(body, "response", "data", "names")
        fields = {"id": first(*puids, request_id), "time": time}
        data = first(at(truth, "data"), at(truth, "strData"), truth)
        return Message(record, body, fields, lambda: Outputs(rows_of(data, names)))
    if has(body, "truth") or has(body, "reward") or at(body, "status", "status") in ("FAILURE", 1):
        return None
    fields = {
        "id": first(request_id, at(body, "meta", "puid"), at(body, "id")),
        "time": time,
        "model": first(header(record, "modelid", "ce_modelid"), at(body, "model_name")),
        "version": first(at(body, "model_version"), header(record, "endpoint", "ce_endpoint")),
    }
    return Message(record, body, fields, partial(outputs_of, body))

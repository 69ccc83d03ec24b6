"""What a preset makes of a record."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from monitor.config.task import TaskConfig
from monitor.decode.class_names import ClassNames
from monitor.decode.documents import document_of, inflated
from monitor.decode.output_forms import OutputForms
from monitor.decode.records import BadEvent, Record
from monitor.decode.rows import LogPlace
from monitor.engine.batch import LOG_PLACE
from monitor.engine.events import Stream
from monitor.syntax.paths import PathStep, follow

Named = dict[str, bytes | None]  # a record's headers; of two with one name, the last

MAPPINGS = (dict, Mapping)  # dict is the quick test
_NO_OBJECTS = (UnsetType, type(None), str, list, int, float)  # ruled out sooner than Mapping is


class PresetContext:
    """What a preset knows of the stream that it reads."""

    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self.stream = stream
        self.config = task.stream(stream)
        self.has_inputs = bool(task.inputs) and stream == "predictions"
        self.max_bytes = task.limits.event_bytes
        self.is_one_case = OutputForms(task, stream).is_one_case
        self.inflated_bytes = 0  # of the bodies that were gzipped, since it was last set to 0
        self._names = ClassNames(task, stream)
        self._is_like_other = task.predictions.format == task.labels.format

    def inflated(self, body: bytes) -> bytes:
        whole = inflated(body, self.max_bytes)
        self.inflated_bytes += len(whole) * (whole is not body)
        return whole

    def may_be_class(self, text: str) -> bool:
        """Whether the other stream may have the class in this odd spelling too."""
        return self._names.is_named(text) or self._is_like_other


class Message(Struct, gc=False):
    record: Record  # with the envelope's attributes among its headers
    payload: object  # what paths lead into
    fields: dict[str, object] = {}  # by config key: what the format puts in place of default paths
    # Called only if the config does not say where the rows are. None: the payload is the one row.
    outputs: Callable[[], list[Any]] | None = None
    is_deletion: bool = False
    log_place: LogPlace = (0,) * len(LOG_PLACE)  # of a database's change
    id_remedy: str = ""  # of a deleted row: how to make it carry its id


# None means that the record is of another kind, and is passed over.
Preset = Callable[[Record, PresetContext], Message | None]


def plain(record: Record, context: PresetContext) -> Message:
    return Message(record, document_of(record, context.max_bytes))


def at(value: object, *steps: PathStep) -> Any:
    return follow(value, steps)


def keys_of(value: object) -> Mapping[str, Any]:
    """What is not an object has no keys."""
    if type(value) is dict:
        return value
    return value if not isinstance(value, _NO_OBJECTS) and isinstance(value, Mapping) else {}


def first(*values: object) -> Any:
    """The first that is there."""
    for value in values:
        if value is not UNSET and value is not None and value != "":
            return value
    return UNSET


def header(headers: Named, name: str, other_name: str | None = None) -> Any:
    raw = headers.get(name) or (headers.get(other_name) if other_name else None)
    try:
        return raw.decode() if raw else UNSET
    except UnicodeDecodeError:
        return raw  # which no field accepts


def has(value: object, key: str) -> bool:
    return key in keys_of(value)


def from_base64(text: object) -> bytes:
    try:
        if isinstance(text, str):
            return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        pass
    raise BadEvent("undecodable", "its data is marked as base64, and is not")


def to_bytes(text: str) -> bytes:
    """A lone surrogate becomes bytes that are not UTF-8, which no id or name accepts."""
    return text.encode() if text.isascii() else text.encode(errors="surrogatepass")

"""The `format` presets, which find the rows and the fields of a model server's messages."""

from monitor.config.task import TaskConfig
from monitor.decode.decoder import Decoder
from monitor.decode.fields import JsonReader
from monitor.decode.formats.unpacker import Unpacker
from monitor.decode.rows import RowReader
from monitor.engine.events import Stream

__all__ = ["Decoder", "open_decoder", "open_reader"]


def open_decoder(task: TaskConfig, stream: Stream) -> Decoder:
    return Decoder(task, stream, open_reader(task, stream))


def open_reader(task: TaskConfig, stream: Stream) -> RowReader:
    """Plain JSON with one event a message needs no unpacking, and so pays nothing for it."""
    config = task.stream(stream)
    is_plain = config.format == "json" and config.rows is None
    return JsonReader(task, stream) if is_plain else Unpacker(task, stream)

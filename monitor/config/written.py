"""A task's config as text, which the state keeps so that it can go on under those settings."""

import msgspec

from monitor.config.history import TimeZone
from monitor.config.load import parse_config
from monitor.config.task import TaskConfig
from monitor.config.values import Duration
from monitor.syntax.paths import EventPath


def write_task(task: TaskConfig) -> str:
    return msgspec.json.encode(_plain(task)).decode()


def read_task(text: str) -> TaskConfig:
    return parse_config(f'{{"tasks": {{"task": {text}}}}}', "The stored config").tasks["task"]


def _plain(value: object) -> object:
    if isinstance(value, msgspec.Struct):
        return {
            field.encode_name: _plain(own)
            for field in msgspec.structs.fields(value)
            if not _is_default(own := getattr(value, field.name), field)
        }
    if isinstance(value, dict):
        return {_plain(key): _plain(own) for key, own in value.items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.text if isinstance(value, Duration | EventPath | TimeZone) else value


def _is_default(value: object, field: msgspec.structs.FieldInfo) -> bool:
    """A path that the config gives is no default, even if it is spelled like one."""
    if isinstance(value, EventPath):
        return value.is_default
    if isinstance(value, msgspec.Struct):
        return type(value) is type(field.default) and not _plain(value)
    return value == ({} if field.default is msgspec.NODEFAULT else field.default)

"""Reads YAML into the schema. Every error names the file, the line, the key and the fix.

Scalars stay text until the schema says what they are, because YAML's own guesses are wrong here:
it reads the class `no` as false and `010` as 8.
"""

import difflib
import json
import os
import re
import types
import typing
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
import yaml

from monitor.config import values
from monitor.config.changes import declarations, keys
from monitor.config.schema import Config
from monitor.config.sections import TimeZone
from monitor.config.task import TaskConfig
from monitor.config.values import Conflict
from monitor.errors import UsageError
from monitor.syntax.paths import EventPath

DEFAULT_CONFIG = Path("config.yaml")

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_FENCE = re.compile(r"^```\w*", re.MULTILINE)
_NO_BREAK_LAYOUT = re.compile(r"^[ \xa0]*(?:-[ \xa0]+)?(?:[\w.]+\xa0*:[ \xa0]*)?", re.MULTILINE)
_MERGE = "tag:yaml.org,2002:merge"
_PARSERS: dict[object, Callable[[str], object]] = {
    str: str,
    bool: values.parse_flag,
    int: values.parse_count,
    float: values.parse_number,
}


class _Problem(Exception):
    def __init__(self, node: yaml.Node, message: str) -> None:
        self.line = node.start_mark.line + 1
        self.message = message


def config_path(given: Path | None) -> Path | None:
    return DEFAULT_CONFIG if given is None and DEFAULT_CONFIG.is_file() else given


def load_config(path: Path | None) -> Config:
    """The config in `path`, or all the defaults if there is none."""
    if path is None:
        return Config()
    try:
        return parse_config(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(
            f"Cannot read the config {path}: {error.strerror}. Check the path after --config."
        ) from None


def parse_config(text: str | bytes, source: str = "config") -> Config:
    try:
        text = _as_plain_text(text)
        root = yaml.compose(text, yaml.SafeLoader)
        return Config() if root is None else typing.cast(Config, _convert(root, Config, ""))
    except _Problem as problem:
        raise UsageError(f"{source}, line {problem.line}: {problem.message}.") from None
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = re.sub(r"(alias|handle) '.*", r"\1", str(error.problem))  # as in `password: *x`
        raise UsageError(
            f"{source}, line {line}: this is not valid YAML ({cause}). Indent with "
            "spaces, and put quotes round values that hold @, [, { or ': '."
        ) from None
    except (yaml.YAMLError, UnicodeError):
        raise UsageError(f"{source} is not text in UTF-8. Save it as UTF-8.") from None
    except RecursionError:
        raise UsageError(f"{source} is nested too deeply, or an alias refers to itself.") from None


def _as_plain_text(text: str | bytes) -> str:
    """Without what a copy from a web page brings: code fences, and no-break spaces as layout."""
    if isinstance(text, bytes):
        text = text.decode(json.detect_encoding(text))
    return _NO_BREAK_LAYOUT.sub(lambda m: m[0].replace("\xa0", " "), _FENCE.sub("", text))


def _convert(node: yaml.Node, kind: Any, key: str, listed: Collection[str] = ()) -> object:
    """`listed` is the task's `classes`, which keep their spelling in all its keys."""
    if kind == values.ClassName and isinstance(node.value, str) and node.value in listed:
        kind = values.Name
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (types.UnionType, typing.Union):
        mappings = [one for one in arguments if get_origin(one) is dict]
        chosen = mappings[0] if mappings and isinstance(node, yaml.MappingNode) else arguments[0]
        return None if _is_null(node) else _convert(node, chosen, key, listed)
    if origin is Annotated and values.OR_ONE in arguments:
        if _is_null(node) or node.value == []:
            raise _Problem(node, f"{key} has no value. Give one, or a list")
        is_list = isinstance(node, yaml.SequenceNode)
        return _convert(node, arguments[0], key) if is_list else (_scalar(node, str, key),)
    if origin is tuple:
        if not isinstance(node, yaml.SequenceNode):
            raise _Problem(node, f"{key} must be a list. Write it like [a, b]")
        items = [_convert(item, arguments[0], key, listed) for item in node.value]
        if len(set(items)) < len(items):
            raise _Problem(node, f"{key} lists the same value twice. Remove one")
        return tuple(items)
    if origin is dict:
        return {
            _convert(name, arguments[0], key, listed): _convert(
                value, arguments[1], f"{key}.{name.value}", listed
            )
            for name, value in _entries(node, key)
        }
    has_short_form = hasattr(kind, "parse") and isinstance(node, yaml.ScalarNode)
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and not has_short_form:
        return _section(node, kind, key, listed)
    if origin is Annotated and "or a list" in arguments and isinstance(node, yaml.SequenceNode):
        return ",".join(str(_scalar(item, kind, key)) for item in node.value)
    return _scalar(node, kind, key)


def _section(
    node: yaml.Node, kind: type[msgspec.Struct], key: str, listed: Collection[str]
) -> object:
    fields, prefix = declarations(kind), f"{key}." if key else ""
    given, nodes = {}, {}
    entries = list(_entries(node, key or "the config"))
    for name, value in entries:
        if name.value == "classes" and isinstance(value, yaml.SequenceNode):
            listed = {item.value for item in value.value if isinstance(item.value, str)}
    for name, value in entries:
        if name.value not in fields:
            shown = re.sub(r"(?s)([:=]).+", r"\1...", name.value)  # as in `{password:x}`
            advice = _other_place(shown, kind) or _suggest(shown, list(fields))
            raise _Problem(name, f"{prefix}{shown} is not a key. {advice}")
        field, own, _ = fields[name.value]
        nodes[name.value] = name
        if _is_null(value) and (remedy := _for_blank(name.value, own)):
            raise _Problem(name, f"{prefix}{name.value} has no value. {remedy}")
        if not _is_null(value) or type(None) in get_args(own):
            given[field] = _convert(value, own, prefix + name.value, listed)
    try:
        return kind(**given)
    except Conflict as conflict:
        place = nodes.get(conflict.key.partition(".")[0], node)
        raise _Problem(place, f"{prefix}{conflict.key} {conflict.message}") from None


def _for_blank(name: str, kind: Any) -> str | None:
    """The remedy, if a null would quietly undo what the key was written for.

    A written `null` is refused too, because tools that rewrite YAML make one of a bare `tls:`.
    """
    if name == "ca_file":
        return "Give it a path, or remove it to trust the system's authorities"
    if type(None) in get_args(kind) and hasattr(get_args(kind)[0], "__struct_fields__"):
        return f"To turn it on, give it its keys or write `{name}: {{}}`. Otherwise remove it"
    return None


def _entries(node: yaml.Node, key: str) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    if _is_null(node):
        return
    if not isinstance(node, yaml.MappingNode):
        raise _Problem(node, f"{key} must be a mapping. Write its entries like `name: value`")
    own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for name, value in node.value:
        if name.tag == _MERGE:
            for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                merged = {entry[0].value: entry for entry in _entries(other, key)} | merged
        elif not isinstance(name, yaml.ScalarNode):
            raise _Problem(name, f"{key} has a key that is not text. Put quotes round it")
        elif name.value in own:
            raise _Problem(name, f"{key} has the key {name.value} twice. Remove one")
        else:
            own[name.value] = (name, value)
    yield from (merged | own).values()


def _scalar(node: yaml.Node, kind: Any, key: str) -> object:
    if not isinstance(node, yaml.ScalarNode):
        raise _Problem(node, f"{key} must be one value. Put quotes round it if it holds [ or {{")

    def expand(match: re.Match[str]) -> str:
        value = os.environ.get(match[1], "")
        if not value.strip() and (value := match[2]) is None:
            state = "empty" if match[1] in os.environ else "not set"
            raise _Problem(
                node,
                f"{key} reads the environment variable {match[1]}, which is {state}. Set it, or "
                f"give a default with ${{{match[1]}:-value}}",
            )
        return value

    text = _VARIABLE.sub(expand, node.value).strip()
    try:
        if get_origin(kind) is Literal:
            if text not in get_args(kind):
                raise ValueError(f"is not valid. Use {' or '.join(get_args(kind))}")
            return text
        if get_origin(kind) is Annotated:
            return get_args(kind)[1](text)
        return (_PARSERS.get(kind) or kind.parse)(text)
    except ValueError as error:
        # As written, not as expanded: what comes from the environment may be a secret.
        raise _Problem(node, f"{key}: {node.value!r} {error}") from None


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _other_place(name: str, kind: type[msgspec.Struct]) -> str | None:
    """Where a key belongs, if it is one of a task and was put in the wrong part of that."""
    task = TaskConfig()
    sections = {key.name: type(key.section) for key in keys(task)}
    places = [full for full in sections if full.rpartition(".")[2] == name]
    if kind not in sections.values() or not places:
        return None
    owners = (f"`{place.rpartition('.')[0]}`" if "." in place else "the task" for place in places)
    return f"Move it to {' or '.join(owners)}"


def _suggest(name: str, valid: list[str]) -> str:
    nearest = difflib.get_close_matches(name.lower(), valid, n=1, cutoff=0.7)
    nearest += [key for key in valid if len(name) > 2 and name.lower() in key.split("_")]
    start = f"The nearest is {nearest[0]}; the" if nearest else "The"
    return f"{start} keys here are {', '.join(valid)}"


def write_task(task: TaskConfig) -> str:
    """The state keeps this text, so that it can go on under those settings."""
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
    return value.text if isinstance(value, values.Duration | EventPath | TimeZone) else value


def _is_default(value: object, field: msgspec.structs.FieldInfo) -> bool:
    """A path that the config gives is no default, even if it is spelled like one."""
    if isinstance(value, EventPath):
        return value.is_default
    if isinstance(value, msgspec.Struct):
        return type(value) is type(field.default) and not _plain(value)
    return value == ({} if field.default is msgspec.NODEFAULT else field.default)

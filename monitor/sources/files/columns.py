"""Holds a file's columns against those that the config names."""

import difflib
from collections.abc import Collection, Iterable, Sequence

from monitor.config.inputs import holder, member_columns
from monitor.config.streams import StreamConfig
from monitor.config.task import TaskConfig
from monitor.decode.records import field_name, listed
from monitor.engine.events import STREAMS, Stream
from monitor.errors import UsageError
from monitor.sources.files.source import Source
from monitor.sources.files.table import Table, folded
from monitor.syntax.paths import EventPath

_OTHER_NAMES = {
    "time": ("timestamp", "time", "ts", "date", "datetime", "eventtime", "createdat"),
    "model": ("model", "modelname", "modelid"),
    "version": ("modelversion", "version"),
}


def _listed(names: Iterable[str]) -> str:
    return listed(names, show=field_name)


def column_name(path: EventPath) -> str:
    return ".".join(map(str, path.steps)) if path.origin == "value" and path.steps else path.text


def outer_names(path: EventPath) -> list[str]:
    """The columns within whose cells the path may lead, by the number of steps that name them."""
    steps = path.steps if path.origin == "value" else ()
    return [".".join(map(str, steps[:count])) for count in range(1, len(steps))]


def with_inner_columns(table: Table, paths: Sequence[EventPath]) -> Table:
    """A path that names no column may lead into the JSON, or the printed list, that one holds."""
    places = {folded(name): place for place, name in enumerate(table.header)}
    parts = {}
    for path in paths:
        if places.keys().isdisjoint({folded(path.text), folded(column_name(path))}):
            for count, name in enumerate(outer_names(path), 1):
                if folded(name) in places:
                    parts[column_name(path)] = places[folded(name)], path.steps[count:]
    return table.with_columns(parts)


def spelled_as_configured(
    source: Source, header: Sequence[str], paths: Sequence[EventPath]
) -> list[str]:
    """The header, with `Model Version` as `model_version` and `Scores.Cat` as `scores.Cat`."""
    names = list(header)
    for path in paths:
        wanted = column_name(path)
        spellings = {path.text, wanted}
        places = [place for place, name in enumerate(header) if name in spellings] or [
            place for place, name in enumerate(header) if folded(name) in map(folded, spellings)
        ]
        if len(places) > 1:
            raise UsageError(
                f"{source.name} has {len(places)} columns that could be `{path.text}`: "
                f"{_listed([header[place] for place in places])}. Rename all but one."
            )
        for place, name in enumerate(header):
            stem, point, rest = name.partition(".")
            if place in places:
                names[place] = wanted
            elif point and folded(stem) == folded(wanted):
                names[place] = f"{wanted}.{rest}"
    return names


def require(source: Source, key: str, path: EventPath, names: Sequence[str]) -> None:
    if column_name(path) not in names:
        other = {
            "predictions.class": " If each class has a column, set `predictions.scores`.",
            "labels.class": " If every label means one class, set `labels.constant`.",
        }.get(key, "")
        raise UsageError(
            f"{source.name} has no column `{path.text}`. Its columns are {_listed(names)}. "
            f"Rename one, or set `{key}` in the config's task.{other} `monitor init` can write a "
            "config."
        )


def check_optional(
    source: Source,
    task: TaskConfig,
    stream: Stream,
    names: Sequence[str],
    found: Collection[EventPath],
    shares_file: bool,
) -> None:
    """Absent fields have defaults, which must not hide a field that is there under another name."""
    config: StreamConfig = task.stream(stream)
    taken = {column_name(path) for path in found}
    spare = {folded(name): name for name in names if name not in taken}
    for key, others in _OTHER_NAMES.items():
        path = getattr(config, key, None)
        if path is None or path in found:
            continue
        near = difflib.get_close_matches(folded(path.text), spare, n=1, cutoff=0.8)
        near += [name for name in others if name in spare]
        missing = f"there is no `{path.text}`"
        if near:
            text = f"{missing}, but there is {field_name(spare[near[0]])}"
            remedy = f"Set `{stream}.{key}` in the config's task to that, or to null to do without."
            if key == "time":  # it decides which label holds, and every window
                raise UsageError(f"{source.name}: {text}. {remedy} The file has {_listed(names)}.")
            source.note(text, remedy)
        elif key == "time" or path != getattr(type(config)(), key):
            is_shared = shares_file and all(
                getattr(task.stream(s), key, None) == path for s in STREAMS
            )
            streams = STREAMS if is_shared else [stream]
            keys = " and ".join(f"`{name}.{key}`" for name in streams)
            source.note(
                f"{missing} among {_listed(names)}",
                f"If one of them is the {key}, set {keys} in the config's task.",
                keys,
            )
    for name, own in task.slices.items() if stream == "predictions" else ():
        if (path := own.path) not in found:
            source.note(
                f"there is no `{path.text}` among {_listed(names)}", f"Check `slices.{name}`."
            )
    for name, path in task.inputs.items() if stream == "predictions" else ():
        if holder(path) not in found and not member_columns(path, names):
            source.note(
                f"there is no `{path.text}` among {_listed(names)}", f"Check `inputs.{name}`."
            )

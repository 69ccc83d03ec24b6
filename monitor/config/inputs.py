"""The paths of a model's inputs, and the names under which they are shown."""

from collections.abc import Iterable, Mapping
from functools import cache

from monitor.config.slices import Slice
from monitor.config.values import Conflict
from monitor.engine.input_values import MAX_INPUTS
from monitor.syntax.paths import EventPath

WILDCARD = ".*"


@cache
def holder(path: EventPath) -> EventPath:
    """What is read from an event: the path itself, or the object whose fields it takes."""
    return EventPath.parse(path.text.removesuffix(WILDCARD))


def check_inputs(inputs: Mapping[str, EventPath]) -> None:
    if len(inputs) > MAX_INPUTS:
        raise Conflict("inputs", f"has more than {MAX_INPUTS}. Keep those that matter most")
    for name, path in inputs.items():
        if "*" in holder(path).steps:
            raise Conflict(f"inputs.{name}", "may have a * only at its end, like features.*")


def member_columns(path: EventPath, names: Iterable[str]) -> dict[str, str]:
    """A table may spread an object over columns named PATH.KEY. These are their keys."""
    prefix = path.text.removesuffix("*")
    is_wildcard = holder(path) != path
    return {n: n.removeprefix(prefix) for n in names if is_wildcard and n.startswith(prefix)}


def watched(inputs: Mapping[str, EventPath], slices: Mapping[str, Slice]) -> dict[str, EventPath]:
    """With the slices. A field that is there twice is watched once, under its first name."""
    objects = {holder(path).steps for path in inputs.values() if holder(path) != path}
    of_slices = [(f"slice.{n}" if n in inputs else n, own.path) for n, own in slices.items()]
    names: dict[EventPath, str] = {}
    for name, path in [*inputs.items(), *of_slices]:
        if holder(path) != path or path.origin != "value" or path.steps[:-1] not in objects:
            names.setdefault(path, name)
    return {name: path for path, name in names.items()}

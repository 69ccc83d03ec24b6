"""A prediction's own fields: the slices that are scored, and the inputs that are watched."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import pairwise

from msgspec import Struct

from monitor.config.values import Conflict, shortest
from monitor.engine.input_values import MAX_INPUTS
from monitor.syntax.paths import EventPath

MAX_EDGES = 100
WILDCARD = ".*"


class Slice(Struct, frozen=True):
    """The field that it is read from, and for a number its bins."""

    path: EventPath = EventPath.default("@value")
    bins: tuple[float, ...] = ()  # each is the least value of a bin

    def __post_init__(self) -> None:
        if self.path.is_default:
            raise Conflict("path", "is missing. Write it like {path: amount, bins: [10, 100]}")
        if list(self.bins) != sorted(self.bins) or len(self.bins) > MAX_EDGES:
            raise Conflict("bins", f"must be up to {MAX_EDGES} numbers in rising order")

    @classmethod
    def parse(cls, text: str) -> "Slice":
        return cls(EventPath.parse(text))

    @property
    def text(self) -> str:
        """What its counts are kept under. With other bins it is another slice."""
        return "\t".join([self.path.text, *map(shortest, self.bins)])

    @classmethod
    def of_text(cls, text: str) -> "Slice":
        path, *edges = text.split("\t")
        return cls(EventPath.parse(path), tuple(map(float, edges)))

    @staticmethod
    def in_words(text: str) -> str:
        path, *edges = text.split("\t")
        return f"{path} with bins {', '.join(edges)}" if edges else path

    @property
    def bin_names(self) -> list[str]:
        edges = list(map(shortest, self.bins))
        between = [f"{low} to <{high}" for low, high in pairwise(edges)]
        return [f"<{edges[0]}", *between, f">={edges[-1]}"]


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

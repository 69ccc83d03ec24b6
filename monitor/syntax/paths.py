"""Paths into an event.

`a.b[0].c`, `a["key.with.dots"]` and `outputs[name=label]` lead into the value, and `@value` is all
of it. `@key` is the key as text, `@key.a` leads into a key that is JSON, and `@header.NAME` is one
header. A path goes on into text that holds a list or an object.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from msgspec import UNSET

from monitor.syntax.text import as_text
from monitor.syntax.wrapped import unwrapped

_STEP = re.compile(
    r"""\.(?P<name>[^.\[\]]+) | \[(?P<index>-?[0-9]{1,9})\]
      | \["(?P<double>[^"]+)"\] | \['(?P<single>[^']+)'\]
      | \[(?P<field>\w+)=(?P<wanted>[^\[\]"']+)\]""",
    re.VERBOSE,
)

# A key, a position, or the first object of a list in which a field has a value.
PathStep = str | int | tuple[str, str]


@dataclass(frozen=True)
class EventPath:
    text: str
    origin: Literal["value", "key", "header"]
    steps: tuple[PathStep, ...]
    # A format's own idea of a field replaces a default path, but not one that the config gives.
    is_default: bool = field(default=False, compare=False)

    @classmethod
    def default(cls, text: str) -> "EventPath":
        return replace(cls.parse(text), is_default=True)

    @classmethod
    def parse(cls, text: str) -> "EventPath":
        if text == "@value":
            return cls(text, "value", ())
        if text.startswith("@header.") and (name := text.removeprefix("@header.")):
            return cls(text, "header", (name,))
        in_key = text.startswith("@key")
        rest = text.removeprefix("@key") if in_key or text.startswith("[") else "." + text
        steps: list[PathStep] = []
        while match := _STEP.match(rest):
            if match["field"]:
                steps.append((match["field"], match["wanted"].strip()))
            else:
                steps.append(int(match["index"]) if match["index"] else match[match.lastgroup or 0])
            rest = rest[match.end() :]
        if rest or text.startswith(("$.", "@header", "@value.")) or not text.isprintable():
            raise ValueError(
                'is not a path. Write it like id, a.b[0].c, a["b.c"], a[name=b], @key, @key.id or '
                "@header.NAME"
            )
        return cls(text, "key" if in_key else "value", tuple(steps))

    def beside(self, name: str) -> "EventPath | None":
        """Another field of the object in which this path ends, if it ends in one."""
        last = self.steps[-1] if self.origin == "value" and self.steps else None
        if not isinstance(last, str) or not self.text.endswith(last):
            return None
        return EventPath(self.text.removesuffix(last) + name, "value", (*self.steps[:-1], name))


def follow(value: object, steps: Sequence[PathStep]) -> object:
    """What lies at the end of the steps, or UNSET if they lead nowhere."""
    for step in steps:
        if type(value) is str:
            value = unwrapped(value)
        if isinstance(step, str) and isinstance(value, (dict, Mapping)):  # dict is the quick test
            value = value.get(step, UNSET)
        elif isinstance(step, int) and isinstance(value, list) and -len(value) <= step < len(value):
            value = value[step]
        elif isinstance(step, tuple) and isinstance(value, list):
            name, wanted = step
            value = next((v for v in value if as_text(follow(v, (name,))) == wanted), UNSET)
        else:
            return UNSET
    return value

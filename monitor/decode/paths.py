"""Paths into an event: `a.b[0].c`, `a["key.with.dots"]`, `@key` and `@header.NAME`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import UNSET

_STEP = re.compile(
    r"""\.(?P<name>[^.\[\]]+) | \[(?P<index>-?[0-9]{1,9})\]
      | \["(?P<double>[^"]+)"\] | \['(?P<single>[^']+)'\]""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class EventPath:
    text: str
    origin: Literal["value", "key", "header"]
    steps: tuple[str | int, ...]

    @classmethod
    def parse(cls, text: str) -> "EventPath":
        if text == "@key":
            return cls(text, "key", ())
        if text.startswith("@header.") and (name := text.removeprefix("@header.")):
            return cls(text, "header", (name,))
        rest = text if text.startswith("[") else "." + text
        steps: list[str | int] = []
        while match := _STEP.match(rest):
            index = match["index"]
            steps.append(int(index) if index else match[match.lastgroup or 0])
            rest = rest[match.end() :]
        if rest or text.startswith(("$.", "@header", "@key")) or not text.isprintable():
            raise ValueError(
                'is not a path. Write it like id, a.b[0].c, a["b.c"], @key or @header.NAME'
            )
        return cls(text, "value", tuple(steps))


def follow(value: object, steps: Sequence[str | int]) -> object:
    """What lies at the end of the steps, or UNSET if they lead nowhere."""
    for step in steps:
        if isinstance(step, str) and isinstance(value, dict):
            value = value.get(step, UNSET)
        elif isinstance(step, int) and isinstance(value, list) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return UNSET
    return value

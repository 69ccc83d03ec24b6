"""What changing a key does. Each key, or its section, carries at least one of these marks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import msgspec


@dataclass(frozen=True)
class OnChange:
    effect: str
    # Given the key's section and value: what the state keeps, to notice a change by.
    stored: Callable[[Any, Any], object] = lambda _, value: value
    may_be_added: bool = False  # it applies at once to a key that was unset
    unset: object = None  # the value for which the state keeps nothing

    def stored_as(self, stored: Callable[[Any, Any], object]) -> "OnChange":
        return replace(self, stored=stored)


# Released state holds what the next two store, so a key must always store the same.
# A new key with this mark must store None at its default, or released state would be refused.
REFUSED = OnChange("is refused without a flag, since the key gives counts their meaning")
# For a key that says how to read events which are rejected or misread until it is set.
REFUSED_ONCE_SET = replace(REFUSED, may_be_added=True)
# These are stored by position, so no key can be given this mark without a migration.
READS_PROBABILITIES = OnChange("is refused without a flag, once probabilities have been counted")
NEEDS_RECOUNT = OnChange("cannot be accepted, since old and new counts would not add up")

STARTS_EMPTY = OnChange("adds a count, such as a window or a slice, which starts empty")
RESTARTS_DETECTORS = OnChange("makes drift detectors start again")
AT_ONCE = OnChange("applies at once")
NEEDS_RESTART = OnChange("applies at the next start, and is refused by a reload")


def refused_unless(default: object) -> OnChange:
    mark = replace(REFUSED, unset=default)
    return mark.stored_as(lambda _, value: None if value == default else value)


class Key(NamedTuple):
    name: str  # as written in the config, such as predictions.class
    section: msgspec.Struct
    value: object
    marks: tuple[OnChange, ...]


def keys(section: msgspec.Struct, prefix: str = "") -> Iterator[Key]:
    """In the order of declaration. A section that carries a mark counts as one key."""
    for name, (attribute, _, marks) in declarations(type(section)).items():
        value = getattr(section, attribute)
        if isinstance(value, msgspec.Struct) and not marks:
            yield from keys(value, f"{prefix}{name}.")
        else:
            yield Key(prefix + name, section, value, marks)


def stored_values(section: msgspec.Struct, like: OnChange) -> dict[str, object]:
    """What the state keeps of each key whose change has this effect."""
    return {
        key.name: mark.stored(key.section, key.value)
        for key in keys(section)
        for mark in key.marks
        if mark.effect == like.effect
    }


def marked(section: msgspec.Struct, mark: OnChange) -> list[Key]:
    return [key for key in keys(section) if mark in key.marks]


class Declaration(NamedTuple):
    attribute: str
    kind: Any  # its type, without the marks
    marks: tuple[OnChange, ...]


@cache
def declarations(section: type[msgspec.Struct]) -> dict[str, Declaration]:
    """By the key's name in the config."""
    hints, found = get_type_hints(section, include_extras=True), {}
    for field in msgspec.structs.fields(section):
        hint = hints[field.name]
        bare, *extras = get_args(hint) if get_origin(hint) is Annotated else [hint]
        marks = tuple(extra for extra in extras if isinstance(extra, OnChange))
        others = [extra for extra in extras if extra not in marks]
        kind = Annotated[bare, *others] if others else bare
        found[field.encode_name] = Declaration(field.name, kind, marks)
    return found

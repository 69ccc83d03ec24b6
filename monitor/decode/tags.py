"""What a stream's `class` field means in a multi-label task: a set of tags, as one name."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from msgspec import UNSET

from monitor.config.task import TaskConfig
from monitor.decode.class_names import ClassNames
from monitor.decode.columns import Column, Faults, coded
from monitor.decode.entries import unquoted
from monitor.decode.records import BadEvent, quoted
from monitor.engine.batch import Coded
from monitor.engine.events import INVALID, SEPARATOR, Stream
from monitor.syntax.wrapped import MAX_PRINTED_CHARS, unwrapped

MAX_TAGS = 500  # of one event

_BETWEEN_TAGS = re.compile(r"[,;|]")


class TagReader:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self._names = ClassNames(task, stream)
        self._classes = task.classes or ()
        self._threshold = task.threshold if stream == "predictions" else None
        self._is_label = stream == "labels"
        self._form = task.stream(stream).output
        self._separator = task.tag_separator
        self._tag = lru_cache(4096, typed=True)(self._names.answer)
        self._by_position = False

    def read(self, column: Column, faults: Faults) -> tuple[Coded, bool]:
        """Also says whether any were read by their position. A null label has no name."""
        self._by_position = False
        # As keys, true and 1 are the same.
        keys = [tuple(v) if type(v) is list and v and type(v[0]) is not bool else v for v in column]
        return coded(self._joined, keys, faults), self._by_position

    def _joined(self, raw: object) -> str | None:
        if self._is_label and self._names.is_no_class(raw):
            return None
        tags = set(self._tags(self._parsed(raw.strip()) if isinstance(raw, str) else raw))
        if len(tags) > MAX_TAGS:
            raise self._bad(f"has {len(tags):,} tags, and the most is {MAX_TAGS}")
        return SEPARATOR.join(sorted(tags))

    def _tags(self, raw: Any) -> Iterable[str]:
        if raw is UNSET or raw is None or raw == "":
            if self._names.forgives:
                return [INVALID]
            raise BadEvent(
                "no_class",
                f"there are no tags {self._names.where}: send [] for none, or set "
                '`missing_class: "[]"`, or if they are elsewhere set `class`',
            )
        if type(raw) is not tuple and isinstance(raw, Mapping):
            return [self._named(tag) for tag, score in raw.items() if self._is_on(score)]
        if not isinstance(raw, list | tuple):
            return [self._named(raw)]
        if not self._is_vector(raw):
            try:
                return list(map(self._tag, raw))
            except TypeError:  # some item cannot be a key
                return map(self._named, raw)
        self._by_position = True
        classes = self._names.of_positions(len(raw))
        return [tag for tag, score in zip(classes, raw, strict=True) if self._is_on(score)]

    def _is_vector(self, items: list[Any] | tuple[Any, ...]) -> bool:
        """Whether a list has a value for each class, and not the numbers of its tags."""
        if not items or not {int, float, bool}.issuperset(map(type, items)):
            return False
        if self._form:
            return self._form != "class"
        if self._threshold is not None or not self._names.may_be_numbers or type(items[0]) is bool:
            return True
        has_flags_width = len(items) == len(self._classes) if self._classes else len(items) > 1
        if (has_flags_width or len(set(items)) < len(items)) and {0, 1}.issuperset(items):
            key, form = ("labels", "flags") if self._is_label else ("predictions", "probabilities")
            raise self._bad(
                f"may be a 0 or 1 for each tag: if so, list `classes` and set `{key}.output` to "
                f"`{form}`, and if the numbers are tags set it to `class`"
            )
        return False

    def _named(self, raw: Any) -> str:
        return (self._names.answer if isinstance(raw, list | Mapping) else self._tag)(raw)

    def _is_on(self, score: object) -> bool:
        if isinstance(score, bool):
            return score
        score = unquoted(score)
        if not isinstance(score, int | float) or not -math.inf < score < math.inf:
            raise self._bad(f"gives a tag {quoted(score)}, which is no score: send numbers")
        if self._threshold is not None:
            return score >= self._threshold
        if score not in (0, 1):
            remedy = "send 0 or 1, or a list of tags" if self._is_label else "set `threshold`"
            raise self._bad(f"holds a score for each tag: {remedy}")
        return score == 1

    def _parsed(self, text: str) -> object:
        """A table's cell holds a list as text."""
        if (inner := unwrapped(text)) is not UNSET:
            return inner
        if self._separator and text:
            return [part for part in text.split(self._separator.strip() or None) if part.strip()]
        if len(text) > MAX_PRINTED_CHARS or not (
            _BETWEEN_TAGS.search(text) or text.startswith(("[", "{"))
        ):
            return text
        if self._names.is_listed:
            try:
                return [self._names.name(text)]
            except BadEvent:
                return [part for part in _BETWEEN_TAGS.split(text) if part.strip()] or text
        raise self._bad(
            f"is {quoted(text)}, which may be one tag or several: set `tag_separator`, or list "
            "the tags under `classes`"
        )

    def _bad(self, problem: str) -> BadEvent:
        return BadEvent("bad_class", f"the value {self._names.where} {problem}")

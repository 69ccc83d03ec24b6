"""What a stream's `class` field means in a multi-label task: a set of tags, as one name."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from itertools import repeat
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET

from monitor.config.task import TaskConfig
from monitor.decode.class_names import ClassNames
from monitor.decode.columns import Column, Faults, attempts, coded, distinct_values, lengths, put
from monitor.decode.entries import unquoted
from monitor.decode.records import BadEvent, quoted
from monitor.engine.batch import Coded
from monitor.engine.columns import is_first, owners
from monitor.engine.events import INVALID, SEPARATOR, Stream
from monitor.syntax.wrapped import MAX_PRINTED_CHARS, unwrapped

MAX_TAGS = 500  # of one event

_BETWEEN_TAGS = re.compile(r"[,;|]")


class _Known(NamedTuple):
    """A tag that is not to be looked up in the maps."""

    name: str


class TagReader:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self._names = ClassNames(task, stream)
        self._classes = task.classes or ()
        self._threshold = task.threshold if stream == "predictions" else None
        self._is_label = stream == "labels"
        self._form = task.stream(stream).output
        self._separator = task.tag_separator
        self._answer = lru_cache(4096, typed=True)(self._names.answer)
        self._by_position = False

    def read(self, column: Column, faults: Faults) -> tuple[Coded, bool]:
        """Also says whether any were read by their position. A null label has no name."""
        self._by_position, failed = False, Faults()
        # As keys, true and 1 are the same.
        keys = [tuple(v) if type(v) is list and v and type(v[0]) is not bool else v for v in column]
        codes, values = distinct_values(keys)
        odd = [n for n, v in enumerate(values) if type(v) is not tuple or type(v[0]) is not str]
        withdrawn = [n for n in odd if self._is_label and self._names.is_no_class(values[n])]
        put(values, withdrawn, repeat([]))
        put(values, odd, attempts(self._items, values, odd, failed, []))
        names: Column = self._joined(values, failed)
        put(names, [*withdrawn, *failed], repeat(None))
        faults.spread(failed, codes)
        named = Coded.of(names)
        return Coded(named.codes[codes], named.names), self._by_position

    def _joined(self, lists: Column, faults: Faults) -> list[str]:
        """For each list of items, its different tags in order, with SEPARATOR between them."""
        owner, failed = owners(lengths(lists)), Faults()
        tags = coded(self._tag, reduce(iadd, lists, []), failed)
        for at, fault in failed.items():
            faults.add(int(owner[at]), fault)
        names = sorted(tags.names)
        ranks = tags.looked_up(
            map({name: n for n, name in enumerate(names)}.__getitem__, tags.names)
        )
        keys = np.sort((owner << 32 | ranks)[ranks >= 0])
        keys = keys[is_first(keys)]
        sizes = np.bincount(keys >> 32, minlength=len(lists))
        for at in np.flatnonzero(sizes > MAX_TAGS).tolist():
            faults.add(at, self._bad(f"has {sizes[at]:,} tags, and the most is {MAX_TAGS}"))
        ordered = np.array(names, object)[keys & 0xFFFFFFFF].tolist()
        ends = sizes.cumsum().tolist()
        return list(map(SEPARATOR.join, map(ordered.__getitem__, map(slice, [0, *ends], ends))))

    def _tag(self, item: object) -> str:
        if type(item) is _Known:
            return item.name
        return self._answer(item) if type(item) in (str, int) else self._names.answer(item)

    def _items(self, raw: Any) -> Sequence[object]:
        """What names each of its tags."""
        raw = self._parsed(raw.strip()) if isinstance(raw, str) else raw
        if raw is UNSET or raw is None or raw == "":
            if self._names.forgives:
                return [_Known(INVALID)]
            raise BadEvent(
                "no_class",
                f"there are no tags {self._names.where}: send [] for none, or set "
                '`missing_class: "[]"`, or if they are elsewhere set `class`',
            )
        if type(raw) is not tuple and isinstance(raw, Mapping):
            return [tag for tag, score in raw.items() if self._is_on(score)]
        if not isinstance(raw, list | tuple):
            return [raw]
        if not self._is_vector(raw):
            return raw
        self._by_position = True
        classes = self._names.of_positions(len(raw))
        return [_Known(tag) for tag, score in zip(classes, raw, strict=True) if self._is_on(score)]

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

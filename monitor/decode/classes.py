"""What a stream's `class` field means under the task's settings: a class, or a set of tags."""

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
from monitor.decode.columns import (
    Column,
    Faults,
    attempts,
    coded,
    distinct_values,
    lengths,
    pick,
    put,
)
from monitor.decode.entries import unquoted
from monitor.decode.records import BadEvent, quoted
from monitor.decode.vectors import Values, Vectors, every, excess, totals
from monitor.engine.batch import NO_NAME, Coded
from monitor.engine.columns import Floats, Integers, Mask, is_first, owners
from monitor.engine.events import INVALID, SEPARATOR, Stream
from monitor.syntax.wrapped import MAX_PRINTED_CHARS, unwrapped

MAX_TAGS = 500  # of one event

_BETWEEN_TAGS = re.compile(r"[,;|]")


class Classes:
    """A column of classes, which is filled in a part at a time. A row with a fault has any."""

    def __init__(self, rows: int) -> None:
        self.names = Coded(np.full(rows, NO_NAME), [])
        self.by_position = np.zeros(rows, bool)  # it was read from its position in a list

    def fill(self, rows: Integers, part: Coded) -> None:
        code_of = {name: code for code, name in enumerate(self.names.names)}
        codes = [code_of.setdefault(name, len(code_of)) for name in part.names]
        self.names.codes[rows] = part.looked_up(codes)
        self.names.names = list(code_of)


class ClassReader:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self._task = task
        self._stream = stream
        self._form = task.stream(stream).output
        self._names = ClassNames(task, stream)
        self._tags = TagReader(task, stream) if task.is_multilabel else None
        self._where = self._names.where

    def read(self, values: Values, faults: Faults) -> Classes:
        """A null label has no name: it withdraws the label."""
        is_label, classes = self._stream == "labels", Classes(len(values.column))
        if is_label and (constant := self._task.labels.constant) is not None:
            classes.names = Coded(np.where(values.are(type(None)), NO_NAME, 0), [constant])
        elif self._tags:
            classes.names, classes.by_position[:] = self._tags.read(values.column, faults)
        elif is_label or self._task.threshold is None:
            self._named(classes, values, faults, is_label=is_label)
        else:
            self._by_threshold(classes, values, faults)
        return classes

    def _name_or_withdrawal(self, raw: object) -> str | None:
        return None if self._names.is_no_class(raw) else self._names.name(raw)

    def _named(self, classes: Classes, values: Values, faults: Faults, *, is_label: bool) -> None:
        column = values.column
        is_left = np.ones(len(column), bool)
        for vectors in values.vectors:
            is_left[vectors.rows[vectors.is_numeric]] = False
            if is_label:
                _refuse(
                    vectors,
                    ~every((vectors.numbers == 0) | (vectors.numbers == 1))
                    | (excess(vectors.numbers) != 0),
                    faults,
                    f"the label {self._where} is several numbers, but not one 1 among 0s: if "
                    "each is the label of a row, set `rows`; if they are tags, `kind: multilabel`; "
                    "if such text is a class, `labels.output: class`",
                )
            self._fill_largest(classes, vectors, faults)
        rows = np.flatnonzero(is_left)
        name = self._name_or_withdrawal if is_label else self._names.answer
        classes.fill(rows, coded(name, pick(column, rows), faults, rows))

    def _fill_largest(self, classes: Classes, vectors: Vectors, faults: Faults) -> None:
        at = np.flatnonzero(vectors.is_numeric)
        rows, names = vectors.rows[at], self._names
        self._check_form(vectors, faults)
        if vectors.is_named:
            # Without this, any object of numbers would pass, and its keys would become classes.
            if not (names.is_listed or vectors.is_ranked or self._form):
                _refuse(
                    vectors,
                    ~(excess(vectors.numbers) <= 0) | (vectors.width == 1),
                    faults,
                    f"the numbers {self._where} are not probabilities: if their names are "
                    "classes, list them under `classes`, or set `predictions.output`",
                )
            keys = pick(vectors.largest_keys(names.place), at)
            classes.fill(rows, coded(names.answer, keys, faults, rows))
            return
        try:
            positions = vectors.numbers.argmax(axis=1)[at]
            classes.fill(rows, Coded(positions, names.of_positions(vectors.width)))
            classes.by_position[rows] = True
        except BadEvent as fault:
            faults.add_all(rows, fault)
        if self._form != "logits":
            _refuse(
                vectors,
                excess(vectors.numbers) != 0,
                faults,
                f"the numbers {self._where} are not probabilities that add up to 1: set "
                "`predictions.output` to `logits` if the largest decides, or to `label_with_score` "
                "for a class and its score. If each is a case, set `rows`",
            )

    def _check_form(self, vectors: Vectors, faults: Faults) -> None:
        # A label's score has been made into those of both classes, for the threshold.
        is_made = self._form == "label_with_score" and self._task.threshold is not None
        if self._form in ("class", "score", "label_with_score") and not (
            is_made and vectors.is_named
        ):
            detail = f"`{self._stream}.output` is {self._form}, but there are several numbers"
            _refuse(vectors, True, faults, f"{detail} {self._where}: correct it")

    def _by_threshold(self, classes: Classes, values: Values, faults: Faults) -> None:
        """The positive class from the threshold up, and the other below it."""
        task = self._task
        assert task.threshold is not None and task.classes and task.positive_class
        scores = values.floats.copy()
        for vectors in values.vectors:
            self._check_form(vectors, faults)
            scores[vectors.rows] = self._positive_shares(vectors, faults)
            classes.by_position[vectors.rows] = not vectors.is_named
        other = task.classes[task.classes[0] == task.positive_class]
        is_positive = scores >= task.threshold
        classes.names = Coded(is_positive.astype(np.int64), [other, task.positive_class])
        unscored = np.flatnonzero(~np.isfinite(scores))
        classes.fill(
            unscored, coded(self._unscored, pick(values.column, unscored), faults, unscored)
        )

    def _unscored(self, raw: object) -> str:
        if self._names.forgives or isinstance(raw, BadEvent):
            return self._names.answer(raw) if isinstance(raw, BadEvent) else INVALID
        if raw is UNSET or raw is None:
            raise BadEvent(
                "no_class",
                f"there is no score {self._where}: send one, or if it is elsewhere set `class`",
            )
        raise BadEvent(
            "bad_class", f"`threshold` is set, but {quoted(raw)} {self._where} is not a score"
        )

    def _positive_shares(self, vectors: Vectors, faults: Faults) -> Floats:
        """NaN where there is none."""
        unknown = Faults()
        classes = self._names.of_numbers(vectors, unknown)
        for row in unknown.keys() & set(vectors.rows[vectors.is_numeric].tolist()):
            faults.add(row, unknown[row])
        is_positive = classes.looked_up(n == self._task.positive_class for n in classes.names) > 0
        own = is_positive.reshape(vectors.numbers.shape)
        is_read = vectors.is_numeric & ~every(~own)
        shares = np.where(is_read, totals(np.where(own, vectors.numbers, 0)), np.nan)
        _refuse(
            vectors,
            np.isnan(shares) | (excess(vectors.numbers) != 0) | (self._form == "logits"),
            faults,
            f"`threshold` is set, but the numbers {self._where} are not the probabilities "
            "of the two classes: point `class` at the one score, or remove `threshold`",
        )
        return shares


def _refuse(vectors: Vectors, is_wrong: Mask | bool, faults: Faults, detail: str) -> None:
    """What is not a vector of numbers at all gets another message, later."""
    faults.add_all(vectors.rows[vectors.is_numeric & is_wrong], BadEvent("bad_class", detail))


class _Known(NamedTuple):
    """A tag that is not to be looked up in the maps."""

    name: str


class TagReader:
    """Gives a set of tags as one name."""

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

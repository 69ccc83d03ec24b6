"""The one reader of a model's output, for plain JSON, tables and every preset.

It rewrites the `class` and `scores` columns into the few forms that the rest of the decoder knows:
a class, a score, a list of numbers, or a mapping from classes to numbers. What it does not
understand stays as it is, and is rejected later. Rows in one of those forms are not touched.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET

from monitor.config.schema import TaskConfig
from monitor.config.streams import NAME_KEYS, key_in
from monitor.core.events import Stream
from monitor.decode.class_names import ClassNames
from monitor.decode.columns import Column, pick
from monitor.decode.entries import (
    CLASS_KEYS,
    OWN_CLASS_KEYS,
    SCORE_KEYS,
    Ranked,
    as_ranked,
    entry_of,
    first_key,
    is_number,
    named_scores,
)
from monitor.decode.records import BadEvent
from monitor.decode.rows import Rows
from monitor.decode.vectors import Values, every, is_one_hot, is_probabilities, numbers_of
from monitor.syntax.text import as_text
from monitor.syntax.wrapped import is_wrapped, unwrapped

MAX_DEPTH = 6  # of outputs within outputs
MAX_RANKED_SUM = 1.011  # of the top few probabilities, which may have been rounded

_KEYS = frozenset(CLASS_KEYS + SCORE_KEYS)
_NAMES_IN_OBJECTS = (*NAME_KEYS, "label")


class Output(NamedTuple):
    decision: object  # what gives the class
    scores: object = UNSET  # if they stand beside it


class OutputReader:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self._task = task
        self._is_label = stream == "labels"
        self._names = ClassNames(task, stream)
        self._class = lru_cache(4096, typed=True)(self._class_or_none)
        self._has_threshold = task.threshold is not None and not self._is_label
        self._two = (
            task.classes if len(task.classes or ()) == 2 and not task.is_multilabel else None
        )
        self._paths = task.fields(stream)

    def read(self, rows: Rows) -> None:
        if "class" not in self._paths:
            return
        predictions, offered = self._task.predictions, rows.offered
        if not self._is_label:
            self._read_scores(rows)
            if predictions.is_class_in_scores:
                self._class_from_scores(rows)
        given = rows.column("class")
        if offered:
            pairs = {
                row: self._paired(self._read(given[row]).decision, self._scores(scores))
                for row, scores in offered.items()
            }
            offered = {row: output.scores for row, output in pairs.items()}
            _rewrite(rows, "class", {row: output.decision for row, output in pairs.items()})
        values = rows.values("class")
        outputs = {row: self._read(values.column[row]) for row in self._unusual(values)}
        _rewrite(rows, "class", {row: output.decision for row, output in outputs.items()})
        if self._is_label:
            return
        self._add_names(rows, "class")
        if "confidence" in self._paths:
            confidences = rows.values("confidence")
            rows.columns["scores"] = [
                raw if math.isnan(score) else self._own(name, score)
                for name, score, raw in zip(
                    rows.column("class"),
                    confidences.floats.tolist(),
                    confidences.column,
                    strict=True,
                )
            ]
        elif "scores" in self._paths:
            beside = {row: out.scores for row, out in outputs.items() if out.scores is not UNSET}
            self._offer_as_scores(rows, beside | offered)

    def is_one_case(self, items: list[Any]) -> bool:
        """Whether a flat list of several items is one case's scores, and not a batch of cases."""
        if type(items[0]) in (int, float):
            return self._is_vector(items)
        if self._is_label or entry_of(items[0]) is None or (ranked := as_ranked(items)) is None:
            return False
        scores = [entry[1] for item in items if (entry := entry_of(item))]
        if not all(map(is_number, scores)):
            return False
        is_sorted = scores == sorted(scores, reverse=True)
        if (
            min(scores) < 0 or max(scores) > 1
        ):  # logits; the tops of a batch come nested, in a tensor
            return is_sorted and isinstance(items[0], str)
        if self._task.is_multilabel:
            return is_sorted or len(ranked) == len(self._task.classes or ())
        return sum(scores) <= MAX_RANKED_SUM and (is_sorted or is_probabilities(scores))

    def _is_vector(self, items: list[Any]) -> bool:
        """With a threshold, each number could be a case's own score."""
        listed = len(self._task.classes or ())
        if len(items) != (listed or len(items)) or not numbers_of(items):
            return False
        if self._task.is_multilabel:
            return bool(listed) and any(number % 1 for number in items)
        if self._has_threshold or None not in map(self._class, items):
            return False
        if self._is_label:
            return is_one_hot(items)
        are_logits = (min(items) < 0 or max(items) > 1) and any(number % 1 for number in items)
        return is_probabilities(items) or (are_logits and bool(listed))

    def _unusual(self, values: Values) -> list[int]:
        """The rows that may need rewriting."""
        found: list[int] = []
        if (texts := values.kinds.get(str)) is not None:
            own = pick(values.column, texts)
            joined = "".join(own)
            if any(mark in joined for mark in "[{(:"):
                odd = {text for text in set(own) if self._may_hold_output(text)}
                found += [row for row, text in zip(texts.tolist(), own, strict=True) if text in odd]
        for vectors in values.vectors:
            if vectors.width == 1 or not vectors.holds_only_numbers:
                found += vectors.rows.tolist()
            elif vectors.is_named:
                for shape, at in vectors.shapes:
                    if isinstance(shape, tuple) and not _KEYS.isdisjoint(shape):
                        found += vectors.rows[at].tolist()
        return found

    def _may_hold_output(self, text: str) -> bool:
        """Not `Other (misc)`, nor `topic:sport`."""
        return is_wrapped(text) or entry_of(text) is not None

    def _read(self, raw: object, depth: int = 0) -> Output:
        if depth < MAX_DEPTH:
            if isinstance(raw, str):
                return self._of_text(raw, depth)
            if isinstance(raw, list):
                return self._of_list(raw, depth)
            if isinstance(raw, Mapping) and not isinstance(raw, Ranked):
                return self._of_object(raw, depth)
        return Output(raw)

    def _of_text(self, text: str, depth: int) -> Output:
        """A class may be spelled like a list, as the range [0, 10] is. It then stays a class."""
        if self._names.is_named(text):
            return Output(text)
        if (inner := unwrapped(text)) is UNSET:
            entry = entry_of(text)
            return self._scored(*entry) if entry else Output(text)
        output = self._read(inner, depth + 1)
        found = output.decision
        if not isinstance(found, list | Mapping) or isinstance(found, Ranked):
            return output
        if self._task.is_multilabel or (self._names.is_listed and numbers_of(found)):
            return output
        numbers = numbers_of(found) or [0]
        is_range = len(numbers) == 2 and round(numbers[0], 2) == numbers[0] < numbers[1]
        is_vector = isinstance(found, Mapping) or is_probabilities(numbers) or not is_range
        return output if is_vector and any(number % 1 for number in numbers) else Output(text)

    def _of_list(self, items: list[Any], depth: int) -> Output:
        if len(items) == 1 and (not self._task.is_multilabel or isinstance(items[0], list)):
            return self._read(items[0], depth + 1)
        if not self._task.is_multilabel and (entry := entry_of(items)):
            return self._scored(*entry)
        return Output(as_ranked(items) or items)

    def _of_object(self, raw: Mapping[Any, Any], depth: int) -> Output:
        if _KEYS.isdisjoint(raw) or any(map(self._names.is_named, _KEYS.intersection(raw))):
            if len(raw) == 1 and self._names.is_listed and not self._task.is_multilabel:
                ((name, score),) = raw.items()
                if is_number(score) and not self._is_label:
                    return Output(self._own(name, score))
            return Output(raw)
        score_key = first_key(raw, SCORE_KEYS)
        scores = self._scores(raw[score_key], depth + 1) if score_key else UNSET
        for key in _NAMES_IN_OBJECTS if score_key else ():
            if named := self._named(raw.get(key), raw[score_key]):
                if class_key := first_key(
                    raw, [k for k in CLASS_KEYS if k not in _NAMES_IN_OBJECTS]
                ):
                    return self._paired(self._read(raw[class_key], depth + 1).decision, named)
                return self._scored(*named.popitem()) if len(named) == 1 else Output(named)
        class_key = first_key(raw, CLASS_KEYS + OWN_CLASS_KEYS * is_number(scores))
        if class_key is None:
            return Output(scores)
        decision = self._read(raw[class_key], depth + 1).decision
        if is_number(scores) and (class_key in OWN_CLASS_KEYS or score_key == "confidence"):
            return self._scored(decision, scores)
        return self._paired(decision, scores)

    def _paired(self, decision: object, scores: object) -> Output:
        """A threshold is applied to the scores, whatever class the server chose."""
        has_scores = scores is not UNSET and scores is not None
        return Output(scores if self._has_threshold and has_scores else decision, scores)

    def _scored(self, name: object, score: Any) -> Output:
        """A class with its own score."""
        if self._is_label:
            return Output(name)
        if not self._has_threshold or self._task.is_multilabel:
            own = self._own(name, score)
            return Output(own) if self._task.is_multilabel else Output(name, own)
        if (own_class := self._class(as_text(name))) is None or not is_number(score):
            return Output(name if own_class else Ranked({as_text(name): score}))
        # The likelier of two classes has at least a half. So a lower score is the other's.
        is_of_other = own_class != self._task.positive_class and 0.5 <= score <= 1
        return self._paired(name, 1 - score if is_of_other else score)

    def _own(self, name: object, score: Any) -> object:
        """Of two classes, the probability of one gives that of the other."""
        if not is_number(score) or (text := as_text(name)) is None:
            return UNSET
        if self._two and 0 <= score <= 1 and (own := self._class(text)):
            return [score, 1 - score] if own == self._two[0] else [1 - score, score]
        return Ranked({text: score})

    def _scores(self, raw: object, depth: int = 0) -> object:
        """Where only scores are expected, no text is a class."""
        if isinstance(raw, str) and (inner := unwrapped(raw)) is not UNSET:
            raw = inner
        if isinstance(raw, Mapping) and len(raw) == 1 and _KEYS.isdisjoint(raw):
            ((name, score),) = raw.items()
            is_positive = self._class(as_text(name)) == (self._task.positive_class or "")
            is_part = is_number(score) and not is_probabilities([score]) and not is_positive
            return self._own(name, score) if is_part else raw
        output = self._read(raw, depth)
        return output.decision if output.scores is UNSET else output.scores

    def _named(self, names: object, scores: object) -> Ranked | None:
        """A list of as many names may also be the features', so one must be a class."""
        names, scores = (unwrapped(v) if isinstance(v, str) else v for v in (names, scores))
        named = named_scores(names, scores)
        return named if named and any(map(self._class, named)) else None

    def _read_scores(self, rows: Rows) -> None:
        if "scores" in self._paths:
            values = rows.values("scores")
            odd = self._unusual(values)
            _rewrite(rows, "scores", {row: self._scores(values.column[row]) for row in odd})
            self._add_names(rows, "scores")

    def _add_names(self, rows: Rows, key: str) -> None:
        """Of lists of numbers whose names stand beside them in the event."""
        if list not in rows.values(key).kinds:
            return
        for path in self._task.names_beside(self._paths[key]):
            names, column = rows.column(key_in("names", path)), rows.column(key)
            if names.count(UNSET) < len(names):
                named = enumerate(map(self._named, names, column))
                _rewrite(rows, key, {row: mapping for row, mapping in named if mapping})

    def _class_from_scores(self, rows: Rows) -> None:
        """With a field for each class, a row that lacks one has no class."""
        columns = rows.by_class(self._task.predictions.scores)
        absent = np.flatnonzero(rows.values("class").are(type(UNSET))).tolist()
        if columns and absent:
            numbers = np.column_stack([Values(column).floats for column in columns.values()])
            is_whole = every(~np.isnan(numbers))
            found = {
                row: Ranked(zip(columns, numbers[row].tolist(), strict=True))
                for row in absent
                if is_whole[row]
            }
            _rewrite(rows, "class", found)

    def _offer_as_scores(self, rows: Rows, beside: dict[int, object]) -> None:
        """An output serves if it is probabilities whose classes are known. Logits are not."""
        if not beside and not rows.are_outputs:
            return
        column = rows.column("class")
        outputs = Values(_with(column, beside)) if beside else rows.values("class")
        serves = np.zeros(len(rows), bool)
        for vectors in outputs.vectors:
            if vectors.is_named or vectors.width == len(self._task.classes or ()):
                serves[vectors.rows] = vectors.is_probabilities | vectors.is_top_few
                serves[vectors.rows] |= vectors.is_ranked and bool(self._task.top_k)
        # Without a threshold, a lone number may be the confidence in whichever class was predicted.
        if self._has_threshold:
            serves |= (outputs.floats >= 0) & (outputs.floats <= 1)
        if not (rows.are_outputs and self._paths["scores"].is_default):
            serves &= rows.values("scores").are(type(UNSET), type(None))
            serves &= np.isin(np.arange(len(rows)), list(beside))
        rows.columns["scores"] = (
            outputs.column
            if serves.all()
            else [
                output if is_used else UNSET if found == "" else found
                for output, is_used, found in zip(
                    outputs.column, serves.tolist(), rows.column("scores"), strict=True
                )
            ]
        )

    def _class_or_none(self, raw: object) -> str | None:
        try:
            return self._names.name(raw)
        except BadEvent:
            return None


def _with(column: Column, changes: Mapping[int, object]) -> Column:
    column = column.copy()
    for row, value in changes.items():
        column[row] = value
    return column


def _rewrite(rows: Rows, key: str, changes: Mapping[int, object]) -> None:
    """A copy, since one column may serve two keys."""
    if changes:
        rows.columns[key] = _with(rows.column(key), changes)

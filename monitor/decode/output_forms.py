"""What one value of a model's output means: the class that it decides, and its scores.

The config and the value's shape choose the reading. Numbers are looked at only to see whether they
contradict it, which raises BadEvent.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import UNSET

from monitor.config.streams import NAME_KEYS
from monitor.config.task import TaskConfig
from monitor.decode.class_names import ClassNames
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
    unquoted,
)
from monitor.decode.records import BadEvent, quoted
from monitor.decode.vectors import SUM_TOLERANCE
from monitor.engine.events import Stream
from monitor.syntax.text import as_text
from monitor.syntax.wrapped import is_wrapped, unwrapped

MAX_DEPTH = 6  # of outputs within outputs

OUTPUT_KEYS = frozenset(CLASS_KEYS + SCORE_KEYS)
_NAMES_IN_OBJECTS = (*NAME_KEYS, "label")
_ONE_CLASS_KEYS = [key for key in CLASS_KEYS if key not in _NAMES_IN_OBJECTS]
_SET_SCORE_OF = "set `predictions.score_of` to `positive_class`, or to `label` if it is the label's"


class Output(NamedTuple):
    decision: object  # what gives the class
    scores: object = UNSET  # if they stand beside it


class OutputForms:
    """Reads any known form. A value of another form is its own decision."""

    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self._task = task
        self._stream = stream
        self._form = task.stream(stream).output
        self._names = ClassNames(task, stream)
        self._has_threshold = task.threshold is not None and stream == "predictions"
        is_binary = len(task.classes or ()) == 2 and not task.is_multilabel
        self._two = task.classes if is_binary and self._form != "logits" else None

    def read(self, raw: object, depth: int = 0) -> Output:
        if depth < MAX_DEPTH:
            if isinstance(raw, str):
                return self._of_text(raw, depth + 1)
            if isinstance(raw, list):
                return self._of_list(raw, depth + 1)
            if isinstance(raw, Mapping) and not isinstance(raw, Ranked):
                return self._of_object(raw, depth + 1)
        return Output(raw)

    def scores(self, raw: object, depth: int = 0) -> object:
        """Where only scores are expected, nothing is a class."""
        if isinstance(raw, str) and (inner := unwrapped(raw)) is not UNSET:
            raw = inner
        while isinstance(raw, list) and len(raw) == 1:
            raw = raw[0]
        if isinstance(raw, list) and raw and is_number(unquoted(raw[0])):
            return raw
        output = self.read(raw, depth)
        return unquoted(output.decision) if output.scores is UNSET else output.scores

    def own(self, name: object, score: Any) -> object:
        """Of two classes, the probability of one gives that of the other."""
        if not is_number(score) or (text := as_text(name)) is None:
            return UNSET
        if self._two and (own := self._names.known(text)):
            return {each: score if each == own else round(1 - score, 15) for each in self._two}
        return Ranked({text: score})

    def named(self, names: object, scores: object) -> Ranked | None:
        """None unless they are two lists of one length."""
        named = named_scores(*(unwrapped(v) if isinstance(v, str) else v for v in (names, scores)))
        if named and not any(map(self._names.known, named)):
            raise BadEvent(
                "unknown_class",
                "none of the names of the scores is a class: map them in `class_map`, or if they "
                "name something else set `predictions.names: null`",
            )
        return named

    def is_one_case(self, items: list[Any]) -> bool:
        """Whether a server's flat list of several items is one case's output, and not a batch."""
        task, form, first = self._task, self._form, items[0]
        is_entry = self._stream == "predictions" and entry_of(first) is not None
        if form in ("probabilities", "logits", "flags"):
            return is_entry or is_number(first)
        if form == "ranking":
            return is_entry or is_number(first) or (type(first) is str and not is_wrapped(first))
        if form:
            return form == "label_with_score" and len(items) == 2 and is_number(items[1])
        if is_entry and (ranked := as_ranked(items)):
            total = sum(score for score in map(unquoted, ranked.values()) if is_number(score))
            is_triton = type(first) is str and not is_wrapped(first)
            if total <= 1 + SUM_TOLERANCE or is_triton or task.is_multilabel:
                raise self._one_or_many("`ranking`", "`label_with_score`")
        is_scores = self._has_threshold and not task.is_multilabel
        if is_scores or len(items) != len(task.classes or ()) or not all(map(is_number, items)):
            return False
        if self._names.may_be_numbers and not all(map(self._names.known, items)):
            one = "`flags`" if self._stream == "labels" else "`probabilities` or `logits`"
            raise self._one_or_many(one, "`class`")
        return not self._names.may_be_numbers

    def _one_or_many(self, one: str, many: str) -> BadEvent:
        return BadEvent(
            "bad_class",
            f"a flat list is a batch, but this may be one case: set `{self._stream}.output` to "
            f"{one} if it is, or to {many} for a batch",
        )

    def _of_text(self, text: str, depth: int) -> Output:
        if self._form == "class" or self._names.is_named(text):
            return Output(text)
        if (inner := unwrapped(text)) is not UNSET:
            found = (output := self.read(inner, depth)).decision
            items = found.values() if isinstance(found, Mapping) else found
            is_several = isinstance(found, list | Mapping) and not isinstance(found, Ranked)
            is_other = is_several and not (found and all(map(is_number, items)))  # type: ignore[call-overload]
            return Output(text) if is_other and not self._task.is_multilabel else output
        if (entry := entry_of(text)) and not self._form and not 0 <= entry[1] <= 1:
            raise BadEvent(
                "bad_class",
                f"{quoted(text)} is Triton's score:index:name, but has no probability: set "
                f"`{self._stream}.output` to `logits`, or to `class` if all of it is the class",
            )
        return self._scored(*entry) if entry else Output(text)

    def _of_list(self, items: list[Any], depth: int) -> Output:
        is_single = not self._task.is_multilabel
        if len(items) == 1 and (is_single or isinstance(items[0], list)):
            return self.read(items[0], depth)
        if ranked := as_ranked(items):
            return Output(ranked)
        if len(items) == 2 and type(names := items[0]) is list:
            has_names = self._form or all(type(name) is str for name in names)
            if has_names and (named := self.named(*items)):
                return self._of_named(named)
        if is_single and items and as_text(items[0]):
            if entry_of(items) or (self._form == "label_with_score" and len(items) == 2):
                return self._scored(items[0], unquoted(items[1]))
            if self._form == "ranking" and not self._task.predictions.has_names:
                return Output(items[0], None)
        return Output(items)

    def _of_object(self, raw: Mapping[Any, Any], depth: int) -> Output:
        keys = OUTPUT_KEYS.intersection(raw)
        if not keys or any(map(self._names.is_named, keys)):  # its keys are classes
            if len(raw) == 1 and self._two and self._stream == "predictions":
                ((name, score),) = raw.items()
                if self._names.known(name):
                    return Output(self.own(name, unquoted(score)) or raw)
            return Output(raw)
        score_key = first_key(raw, SCORE_KEYS)
        scores = self.scores(raw[score_key], depth) if score_key else UNSET
        for key in _NAMES_IN_OBJECTS if score_key and self._task.predictions.names else ():
            if key in raw and (named := self.named(raw[key], raw[score_key])):
                if class_key := first_key(raw, _ONE_CLASS_KEYS):
                    return self._paired(self.read(raw[class_key], depth).decision, named)
                return self._of_named(named)
        class_key = first_key(raw, CLASS_KEYS + OWN_CLASS_KEYS if is_number(scores) else CLASS_KEYS)
        if class_key is None:
            return Output(scores)
        decision = self.read(raw[class_key], depth).decision
        if not is_number(scores):
            return self._paired(decision, scores)
        is_stated = self._task.predictions.score_of or self._form == "label_with_score"
        if is_stated or class_key in OWN_CLASS_KEYS or score_key == "confidence":
            return self._scored(decision, scores)
        return Output(scores if self._has_threshold else decision)

    def _of_named(self, named: Ranked) -> Output:
        return self._scored(*named.popitem()) if len(named) == 1 else Output(named)

    def _paired(self, decision: object, scores: object) -> Output:
        """A threshold is applied to the scores, whatever class the server chose."""
        if scores is UNSET or scores is None:
            return Output(decision)
        return Output(scores) if self._has_threshold else Output(decision, scores)

    def _scored(self, name: object, score: Any) -> Output:
        """A label with one score, which is its own unless `score_of` says otherwise."""
        task, score_of = self._task, self._task.predictions.score_of
        if self._stream == "labels" or not is_number(score):
            return Output(name)
        if task.is_multilabel:
            return Output(self.own(name, score))
        if score_of == "positive_class":
            return self._paired(name, score)
        own = self._names.known(as_text(name))
        if self._has_threshold and own is None:
            raise BadEvent(
                "unknown_class",
                f"the score's label {quoted(name)} is not in `classes`: map it in `class_map`, or "
                "set `predictions.score_of: positive_class` to ignore it",
            )
        if self._has_threshold and own == task.positive_class:
            return Output(score)
        is_low = not score_of and score < 0.5 and own not in (None, task.positive_class)
        if self._two and is_low:
            cause = "is under a half, so it may not be the label's own"
            fault = BadEvent("bad_class", f"the score {quoted(score)} {cause}: {_SET_SCORE_OF}")
            return self._paired(name, fault)
        return self._paired(name, self.own(name, score))

"""Which class a value names, under the task's maps and its list of classes."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice

import numpy as np
from msgspec import UNSET

from monitor.config.task import TaskConfig
from monitor.decode.columns import Faults, coded
from monitor.decode.records import BadEvent, listed, quoted
from monitor.decode.vectors import Vectors
from monitor.engine.batch import NO_NAME, Coded
from monitor.engine.events import INVALID, Stream
from monitor.syntax.text import (
    MAX_NAME_CHARS,
    NAME_RULE,
    as_text,
    is_fraction,
    is_name,
    without_zero_fraction,
)

_NO_CLASS = "\0"  # which no name holds
_NUMBER = re.compile(r"-?[0-9.]+")


def fenced(where: str) -> BadEvent:
    return BadEvent(
        "bad_class",
        f"the answer {where} is in a code fence: point `class` at that text, and set "
        "`predictions.class_pattern` to a regular expression whose first group is the class",
    )


class ClassNames:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        config, fold = task.stream(stream), task.fold
        self.where = config.place_of(config.class_)
        self.is_listed = task.classes is not None
        self._task = task
        self._stream = stream
        self._maps = [
            {fold(spelling): name or _NO_CLASS for spelling, name in own.items()}
            for own in (config.class_map, task.class_map)
        ]
        self._spelled = {fold(name): name for name in task.named_classes().values()}
        self._forgives_all = task.unknown_predictions == "wrong"
        self._places = {name: place for place, name in enumerate(task.classes or ())}
        # JSON's 1.0 has no spelling, so 1 is the listed "1.0", unless "1.00" is listed too.
        wholes = Counter(map(without_zero_fraction, self._places))
        for name in self._places:
            if wholes[whole := without_zero_fraction(name)] == 1:
                self._spelled.setdefault(fold(whole), name)
        spellings = [*self._spelled, *self._maps[0], *self._maps[1]]
        self.may_be_numbers = not self.is_listed or any(map(_NUMBER.fullmatch, spellings))
        self._has_fractions = any(map(is_fraction, self._places))
        self.known = lru_cache(4096, typed=True)(self._name_or_none)

    def _name_or_none(self, raw: object) -> str | None:
        try:
            return self.name(raw)
        except BadEvent:
            return None

    def place(self, raw: object) -> tuple[int, str]:
        """Sorts in the order of `classes`, or else by name."""
        name = self.known(raw) or str(raw)
        return self._places.get(name, len(self._places)), name

    def is_named(self, text: str) -> bool:
        """Whether the config has this spelling of a class."""
        folded = self._task.fold(text.strip())
        return folded in self._spelled or any(folded in names for names in self._maps)

    def is_no_class(self, raw: object) -> bool:
        return raw is None or self._mapped(as_text(raw) or "") == _NO_CLASS

    def _mapped(self, text: str) -> str | None:
        text, mapped = text if text in self._places else without_zero_fraction(text), None
        for names in self._maps:
            mapped = names.get(self._task.fold(mapped or text), mapped)
        return mapped

    def name(self, raw: object) -> str:
        """Raises BadEvent."""
        if isinstance(raw, BadEvent):
            raise raw.bare()
        text = as_text(raw)
        if text and text.startswith("```") and not self.is_named(text):
            raise fenced(self.where)
        if raw is UNSET or raw is None or text == "":
            raise self.absent()
        if text is None or not is_name(text):
            raise BadEvent(
                "bad_class",
                f"the class {self.where} is {quoted(raw)}; it must be {NAME_RULE}"
                + self._for_several(raw),
            )
        if (mapped := self._mapped(text)) == _NO_CLASS:
            raise BadEvent("no_class", f"class_map makes {quoted(text)} no class")
        if mapped is not None:
            return mapped
        whole = without_zero_fraction(text)
        if text not in self._places and self._spelled.get(whole, whole) == whole:
            text = whole
        folded = self._task.fold(text)
        if self.is_listed and folded in self._spelled:
            return self._spelled[folded]
        if is_fraction(text) and not self._has_fractions:
            raise BadEvent(
                "bad_class",
                f"{quoted(raw)} is a fraction, not a class: {self._for_fraction()}; if it is a "
                "class after all, list it under `classes`",
            )
        if self.is_listed:
            why = f"{quoted(text)} is not in `classes`: add it there, or map it in `class_map`"
            detail = why
            if self._task.is_multilabel:
                detail += ". If it is several tags, set `tag_separator`"
            if self._stream == "predictions" and not self._task.counts_invalid:
                detail += ". To count such answers as mistakes, set `unknown_predictions: wrong`"
            raise BadEvent("unknown_class", detail, of_scores=why)
        if folded == INVALID and self._forgives_all:
            raise BadEvent("bad_class", f"{INVALID} stands for predictions that are no class")
        return self._spelled.get(folded, folded)

    def _for_several(self, raw: object) -> str:
        if isinstance(raw, Mapping):
            keys = listed(map(str, islice(raw, 8)))
            return f". Point `{self._stream}.class` at the one of its fields that is: {keys}"
        if not isinstance(raw, list) or self._task.is_multilabel:
            return ""
        return (
            ". For a list of tags, set `kind: multilabel`; for a batch of cases, set `rows`; for "
            "the likeliest classes, set `predictions.output: ranking`"
        )

    def _for_fraction(self) -> str:
        """A threshold applies only to predictions, and only with two classes."""
        if self._stream == "predictions" and len(self._task.classes or ()) <= 2:
            return "if predictions hold a score, set `threshold`"
        return f"point `{self._stream}.class` at the class"

    def answer(self, raw: object) -> str:
        """The same, but a prediction that is no class may be INVALID."""
        try:
            return self.name(raw)
        except BadEvent as fault:
            if self._is_mistake(raw, fault):
                return INVALID
            raise

    def _is_mistake(self, raw: object, fault: BadEvent) -> bool:
        """By default an answer is, unless there is none, or its shape shows a wrong setting."""
        if isinstance(raw, BadEvent):  # an answer that was not found, or a contradiction
            return fault.reason == "no_class" and self._task.counts_invalid
        if self.forgives:
            return True
        if self._stream == "labels" or self._task.unknown_predictions or fault.reason == "no_class":
            return False
        text = as_text(raw) or ""
        is_too_long = len(text) > MAX_NAME_CHARS and not text.startswith("```")
        return fault.reason == "unknown_class" or is_too_long

    @property
    def forgives(self) -> bool:
        """Whether even a missing answer is INVALID."""
        return self._forgives_all and self._stream == "predictions"

    def absent(self) -> BadEvent:
        remedy = "" if self._stream == "predictions" else ". If all mean one class, set `constant`"
        if self._stream == "predictions" and isinstance(self._task.predictions.scores, dict):
            remedy = ". For the class with the largest score, set it to `scores`"
        return BadEvent(
            "no_class",
            f"there is no class {self.where}: send one, or if it is elsewhere set `class`{remedy}. "
            "If the producer leaves out a zero, set `missing_class`",
            of_scores="a class has no name: give it one",
        )

    def of_numbers(self, vectors: Vectors, faults: Faults) -> Coded:
        """The class of each, row after row. A row in which one has none gets a fault."""
        if vectors.is_named:
            codes, keys = vectors.keys
            failed = Faults()
            classes = coded(self.name, keys, failed)
            for at in np.flatnonzero(~failed.free(len(keys))[codes]).tolist() if failed else ():
                faults.add(int(vectors.rows[at // vectors.width]), failed[int(codes.flat[at])])
            return Coded(classes.codes[codes].ravel(), classes.names)
        try:
            names = self.of_positions(vectors.width)
        except BadEvent as fault:
            faults.add_all(vectors.rows, fault)
            return Coded(np.full(vectors.numbers.size, NO_NAME))
        return Coded(np.tile(np.arange(len(names)), len(vectors.rows)), names)

    def of_positions(self, width: int) -> list[str]:
        classes = self._task.classes or ()
        if len(classes) != width:
            raise BadEvent(
                "bad_class",
                f"there are {width} numbers {self.where}, and `classes` lists {len(classes)}: "
                "list the class of each position, in order, or set `predictions.names`. If text "
                f"like that is itself a class, set `{self._stream}.output: class`",
                f"a list of {width} needs as many `classes`: list them in its order, or set "
                "`predictions.names`",
            )
        return list(classes)

"""What a stream's `class` field means under the task's settings."""

import math
from collections.abc import Mapping

from msgspec import UNSET

from monitor.config.schema import TaskConfig
from monitor.decode.records import BadEvent, quoted
from monitor.decode.vectors import Vector, is_one_hot, is_probabilities, numbers_of
from monitor.syntax.paths import EventPath
from monitor.syntax.text import NAME_RULE, as_text, is_fraction, is_name, without_zero_fraction


class ClassReader:
    def __init__(self, task: TaskConfig, path: EventPath) -> None:
        self._task = task
        self._listed = None if task.classes is None else frozenset(task.classes)
        self._where = f"`{path.text}`"

    def name(self, raw: object) -> str:
        text = as_text(raw)
        if text is None and (numbers := numbers_of(raw)):
            return self._largest(raw, numbers)
        if raw is UNSET or raw is None or text == "":
            raise BadEvent(
                "no_class",
                f"there is no class at {self._where}: send one, or if it is elsewhere set `class`",
            )
        if text is None or not is_name(text):
            raise BadEvent(
                "bad_class", f"the class at {self._where} is {quoted(raw)}; it must be {NAME_RULE}"
            )
        text = without_zero_fraction(text)
        if text in self._task.class_map:
            return self._task.class_map[text]
        if self._listed is not None and text in self._listed:
            return text
        if is_fraction(text):
            raise BadEvent(
                "bad_class",
                f"{quoted(raw)} is a fraction, not a class: if predictions hold a score, set "
                "`threshold`; if it is a class after all, list it under `classes`",
            )
        if self._listed is not None:
            raise BadEvent(
                "unknown_class",
                f"{quoted(text)} is not in `classes`: add it there, or map it in `class_map`",
            )
        return text

    def name_or_withdrawal(self, raw: object) -> str | None:
        if (numbers := numbers_of(raw)) and not is_one_hot(numbers):
            raise BadEvent(
                "bad_class",
                f"the label at {self._where} is several numbers, but not one 1 among 0s: if each "
                "is the label of a row, set `rows`",
            )
        return None if raw is None else self.name(raw)

    def from_score(self, raw: object) -> str:
        """The positive class from the threshold up, and the other below it."""
        task = self._task
        assert task.threshold is not None and task.classes and task.positive_class
        if raw is UNSET or raw is None:
            raise BadEvent(
                "no_class",
                f"there is no score at {self._where}: send one, or if it is elsewhere set `class`",
            )
        if type(raw) is not float and (numbers := numbers_of(raw)):
            raw = self._positive_share(raw, numbers)
        try:
            score = raw if type(raw) is float else float(as_text(raw) or "")
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            raise BadEvent(
                "bad_class",
                f"`threshold` is set, but {self._where} holds {quoted(raw)}, not a score",
            )
        if score >= task.threshold:
            return task.positive_class
        return task.classes[task.classes[0] == task.positive_class]

    def _largest(self, raw: object, numbers: Vector) -> str:
        """The first of the largest, as with numpy's argmax. Logits do as well as probabilities."""
        position = numbers.index(max(numbers))
        if isinstance(raw, Mapping):
            # Without this, any object of numbers would pass, and its keys would become classes.
            if self._listed is None and not is_probabilities(numbers):
                raise BadEvent(
                    "bad_class",
                    f"the numbers at {self._where} do not add up to 1: if their names are classes, "
                    "list them under `classes`",
                )
            return self.name(list(raw)[position])
        if all(type(number) is int for number in numbers) and not is_one_hot(numbers):
            raise BadEvent(
                "bad_class",
                f"{self._where} holds whole numbers, not scores: if each is the class of a row, "
                "set `rows`",
            )
        return self._classes_of(numbers)[position]

    def _positive_share(self, raw: object, numbers: Vector) -> float:
        names = map(self.name, raw) if isinstance(raw, Mapping) else self._classes_of(numbers)
        shares = dict(zip(names, numbers, strict=True))
        if self._task.positive_class not in shares or not is_probabilities(numbers):
            raise BadEvent(
                "bad_class",
                f"`threshold` is set, but the numbers at {self._where} are not the probabilities "
                "of the two classes: point `class` at the one score, or remove `threshold`",
            )
        return shares[self._task.positive_class]

    def _classes_of(self, numbers: Vector) -> tuple[str, ...]:
        classes = self._task.classes or ()
        if len(classes) != len(numbers):
            raise BadEvent(
                "bad_class",
                f"{self._where} holds {len(numbers)} numbers and `classes` lists {len(classes)}: "
                "list the class of each position, in order",
            )
        return classes

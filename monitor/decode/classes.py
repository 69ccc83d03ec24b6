"""What a stream's `class` field means under the task's settings."""

import math

from msgspec import UNSET

from monitor.config.schema import TaskConfig
from monitor.decode.paths import EventPath
from monitor.decode.records import BadEvent, quoted
from monitor.decode.text import NAME_RULE, as_text, is_fraction, is_name, without_zero_fraction


class ClassReader:
    def __init__(self, task: TaskConfig, path: EventPath) -> None:
        self._task = task
        self._listed = None if task.classes is None else frozenset(task.classes)
        self._where = f"`{path.text}`"

    def name(self, raw: object) -> str:
        text = as_text(raw)
        if raw is UNSET or raw is None or text == "":
            raise BadEvent("no_class", f"there is no class at {self._where}: set the `class` path")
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
        return None if raw is None else self.name(raw)

    def from_score(self, raw: object) -> str:
        """The positive class from the threshold up, and the other below it."""
        task = self._task
        assert task.threshold is not None and task.classes and task.positive_class
        if raw is UNSET or raw is None:
            raise BadEvent("no_class", f"there is no score at {self._where}: set the `class` path")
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

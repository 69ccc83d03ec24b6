"""Which class a value names, under the task's maps and its list of classes."""

from msgspec import UNSET

from monitor.config.schema import TaskConfig
from monitor.core.events import INVALID, Stream
from monitor.decode.records import BadEvent, quoted
from monitor.syntax.text import NAME_RULE, as_text, is_fraction, is_name, without_zero_fraction


class ClassNames:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        config, fold = task.stream(stream), task.fold
        self.where = f"`{config.class_.text}`"
        self.is_listed = task.classes is not None
        self._task = task
        self._stream = stream
        self._maps = [
            {fold(spelling): name for spelling, name in own.items()}
            for own in (config.class_map, task.class_map)
        ]
        self._spelled = {fold(name): name for name in task.named_classes().values()}
        self._counts_invalid = task.unknown_predictions == "wrong"

    def name(self, raw: object) -> str:
        """Raises BadEvent."""
        text = as_text(raw)
        if raw is UNSET or raw is None or text == "":
            raise self.absent()
        if text is None or not is_name(text):
            remedy = ". For a list of tags, set `kind: multilabel`" * (
                isinstance(raw, list) and not self._task.is_multilabel
            )
            raise BadEvent(
                "bad_class",
                f"the class at {self.where} is {quoted(raw)}; it must be {NAME_RULE}{remedy}",
            )
        text, mapped = without_zero_fraction(text), None
        for names in self._maps:
            mapped = names.get(self._task.fold(mapped or text), mapped)
        if mapped is not None:
            return mapped
        folded = self._task.fold(text)
        if self.is_listed and folded in self._spelled:
            return self._spelled[folded]
        if is_fraction(text):
            raise BadEvent(
                "bad_class",
                f"{quoted(raw)} is a fraction, not a class: if predictions hold a score, set "
                "`threshold`; if it is a class after all, list it under `classes`",
            )
        if self.is_listed:
            remedy = ". To count such answers as mistakes, set `unknown_predictions: wrong`" * (
                self._stream == "predictions" and not self._counts_invalid
            )
            raise BadEvent(
                "unknown_class",
                f"{quoted(text)} is not in `classes`: add it there, or map it in `class_map`"
                + remedy,
            )
        if folded == INVALID and self._counts_invalid:
            raise BadEvent("bad_class", f"{INVALID} stands for predictions that are no class")
        return self._spelled.get(folded, folded)

    def answer(self, raw: object) -> str:
        """The same, but a prediction that is no class may be INVALID."""
        try:
            return self.name(raw)
        except BadEvent:
            if self.forgives:
                return INVALID
            raise

    @property
    def forgives(self) -> bool:
        return self._counts_invalid and self._stream == "predictions"

    def absent(self) -> BadEvent:
        remedy = "" if self._stream == "predictions" else ". If all mean one class, set `constant`"
        return BadEvent(
            "no_class",
            f"there is no class at {self.where}: send one, or if it is elsewhere set `class`"
            + remedy,
        )

    def of_positions(self, width: int) -> list[str]:
        classes = self._task.classes or ()
        if len(classes) != width:
            raise BadEvent(
                "bad_class",
                f"{self.where} holds {width} numbers and `classes` lists {len(classes)}: "
                "list the class of each position, in order",
            )
        return list(classes)

"""Segments under the names that the config gives their slices, and what is said of them."""

from typing import NamedTuple

from monitor.config.task import TaskConfig
from monitor.engine.ticks.status import Change, Segment, Shift
from monitor.findings.finding import Sentence, say
from monitor.findings.inputs import name_of
from monitor.findings.view import TaskView
from monitor.findings.wording import decimal, percent, what_changed
from monitor.syntax.times import format_time

_SLIGHT = 0.05  # of the rarer outcome: a smaller fall is not worth a figure


class NamedSegment(NamedTuple):
    values: dict[str, str]  # by the name of the slice, in the order of the names

    @classmethod
    def of(cls, segment: Segment, config: TaskConfig) -> "NamedSegment":
        names = {own.text: name for name, own in reversed(config.slices.items())}
        return cls(dict(sorted((names.get(key, key), value) for key, value in segment)))

    @property
    def labels(self) -> dict[str, str]:
        """As in the metrics, the API and the page's addresses."""
        return {"slice": "+".join(self.values), "slice_value": "+".join(self.values.values())}

    @property
    def title(self) -> str:
        return " and ".join(f"{name} = {value}" for name, value in self.values.items())


def alarms(task: TaskView, model: str) -> list[tuple[NamedSegment, Change]]:
    """Those that are up, oldest first."""
    status = task.snapshot.drift[model].status.segments
    return [(NamedSegment.of(c.segment, task.config), c) for c in status.alarms] if status else []


def shift(task: TaskView, model: str) -> tuple[NamedSegment, Shift] | None:
    status = task.snapshot.drift[model].status.segments
    found = status.shift if status else None
    return (NamedSegment.of(found.segment, task.config), found) if found else None


def change_title(task: TaskView, change: Change) -> str:
    """Of any kind of change."""
    if change.input:
        return what_changed(change, name_of(change.input, task.config))
    return what_changed(change, NamedSegment.of(change.segment, task.config).title)


def fall(task: TaskView, change: Change) -> str:
    """An alarm clears only once a recovery is sure, so the newest pairs may be as good as ever."""
    usual, recent = change.baseline_rate or 0, change.recent_rate or 0
    places = next((n for n in range(2, 6) if round(recent, n) < round(usual, n)), None)
    began = f"at about {task.when(change.began_us)}"
    if places is None or usual - recent < _SLIGHT * min(usual, 1 - usual):
        return f"fell from {decimal(usual)} {began}, and may have recovered since"
    text = f"fell from {decimal(usual, max(3, places))} {began}"
    return f"{text} {'to' if task.is_for_later else 'and is now'} about {decimal(recent, places)}"


def alarm_sentence(task: TaskView, segment: NamedSegment, change: Change) -> Sentence:
    why = Sentence()
    if change.class_name is not None:
        pair = change.class_name, change.mistaken_for or ""
        why = say(", above all because {} is taken for {}", *pair)
    return say("Accuracy for {} {fall}{why}.", segment.title, fall=fall(task, change), why=why)


def shift_sentence(segment: NamedSegment, moved: Shift) -> str:
    rates = f"{decimal(moved.accuracy)} against {decimal(moved.accuracy_elsewhere)} elsewhere"
    if moved.new_us is not None:
        return (
            f"Traffic where {segment.title} is new since {format_time(moved.new_us)}, and is now "
            f"{percent(moved.recent_share)} of the pairs. Its accuracy has been low from the "
            f"start, {rates}."
        )
    return (
        f"Traffic has moved to {segment.title}, from a usual {percent(moved.baseline_share)} of "
        f"the pairs to {percent(moved.recent_share)}. Accuracy there was always low, {rates}, so "
        "the move alone lowers the scores."
    )

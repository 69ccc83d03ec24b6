"""The log of findings, with a line when one begins or ends, and the notes that keep them."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from monitor.engine.events import DAY_US, SECOND, split_model
from monitor.findings.finding import Finding
from monitor.findings.periods import DaySpan, Timeline
from monitor.findings.view import TaskView
from monitor.findings.wording import model_title, printable
from monitor.outputs.episodes import (
    ENDS_AFTER_US,
    LOOK_INTERVAL_US,
    Episode,
    EpisodeJson,
    Follower,
    json_episode,
)
from monitor.syntax.times import format_time

log = logging.getLogger(__name__)

MAX_TIME_SHARE = 0.01  # of a core, for all tasks together
MAX_LINES = 10  # of beginnings at one look, and as many of ends
MOST_EPISODES = 100  # of a day, and of a report. Alarms come before warnings


class _Note(Struct):
    written: int
    episodes: list[EpisodeJson]


def notable(task: TaskView, episodes: Iterable[Episode]) -> list[Episode]:
    ignored = task.config.alerts.ignore_versions
    found = [
        own
        for own in episodes
        if own.finding.severity != "info"
        if own.finding.model is None or split_model(own.finding.model)[1] not in ignored
    ]
    return sorted(found, key=lambda own: own.finding.severity != "critical")[:MOST_EPISODES]


class Diary:
    """One task's alarms and warnings, which a service keeps as notes in its history.

    Each process writes one note for each day of UTC, so none has to read what another wrote.
    """

    def __init__(self) -> None:
        self._name = os.urandom(4)
        self._episodes: list[Episode] = []
        self._written = 0

    def note(self, task: TaskView, begun: list[Episode], ended: list[Episode]) -> None:
        """Call it after each look."""
        self._episodes = notable(task, self._episodes + begun)
        is_due = begun or ended or abs(task.time - self._written) >= ENDS_AFTER_US
        if is_due and task.archive and task.archive.note:
            if (day := task.time // DAY_US) != self._written // DAY_US:
                recent = self._written - ENDS_AFTER_US  # one that was cleared since may come back
                self._episodes = [e for e in self._episodes if (e.cleared or task.time) >= recent]
            note = _Note(task.time, [json_episode(task.name, own) for own in self._episodes])
            task.archive.note(day, self._name, msgspec.msgpack.encode(note))
            self._written = task.time


def kept_episodes(timeline: Timeline, span: DaySpan) -> tuple[list[EpisodeJson], int]:
    """Those that held at any time in the span, and on how many of its days the service ran."""
    days = range(span.start // DAY_US, (span.end - 1) // DAY_US + 1)
    stored = timeline.reader.notes(range(days.start, days.stop + 1))
    notes = sorted((msgspec.msgpack.decode(n, type=_Note) for n in stored), key=lambda n: n.written)
    found = {}
    for note in notes:
        # Unless a later note says more, it ended with the process that wrote this one.
        is_last = timeline.task.time - note.written < 2 * ENDS_AFTER_US
        for own in note.episodes:
            own.cleared = own.cleared or (None if is_last else format_time(note.written))
            found[own.code, own.found, *own.subject.items()] = own
    start, end = format_time(span.start), format_time(span.end)
    held = [own for own in found.values() if own.found < end and (own.cleared or end) >= start]
    held.sort(key=lambda own: own.severity != "critical")
    watched = len({note.written // DAY_US for note in notes}.intersection(days))
    return held[:MOST_EPISODES], watched


def note_forgotten_probabilities(task: str) -> None:
    log.warning(
        "Task %s: `positive_class` has changed, so the scores from probabilities start afresh. "
        "All other counts are kept.",
        task,
    )


class Notices:
    """For all the tasks of a process. They take turns, one at each call."""

    def __init__(self) -> None:
        self._followers = defaultdict[str, Follower](Follower)  # by task, like the next two
        self._diaries = defaultdict[str, Diary](Diary)
        self._looked_at: dict[str, int] = {}
        self._pause = range(0)  # the times after the last look. A clock that is set back ends it

    def note(self, tasks: Sequence[TaskView]) -> None:
        """In a cluster, only the worker that exports a task logs its findings.

        A task that cannot read is passed over: the service logs the cause, if there is one yet.
        """
        due = [
            task
            for task in tasks
            if task.serving.exports and not task.serving.withheld and task.time not in self._pause
            if not task.reading or (task.reading.broker_up and not task.reading.problem)
            if abs(task.time - self._looked_at.get(task.name, 0)) >= LOOK_INTERVAL_US
        ]
        if due:
            task = min(due, key=lambda task: self._looked_at.get(task.name, 0))
            self._looked_at[task.name], began = task.time, time.thread_time()
            _look(task, self._followers[task.name], self._diaries[task.name])
            pause_s = (time.thread_time() - began) / MAX_TIME_SHARE
            self._pause = range(task.time, task.time + round(pause_s * SECOND))


def _look(task: TaskView, follower: Follower, diary: Diary) -> None:
    begun, ended = follower.look(task)
    diary.note(task, begun, ended)
    _write(task, [(logging.INFO, _end(each.finding)) for each in ended], "ended")
    _write(task, [_beginning(each.finding) for each in begun], "began")


def _beginning(finding: Finding) -> tuple[int, str]:
    level = logging.INFO if finding.severity == "info" else logging.WARNING
    return level, f"{finding.code} began ({finding.severity}). {finding.in_full}"


def _end(finding: Finding) -> str:
    subject = [] if finding.model is None else [model_title(finding.model)]
    subject += [printable(f"{name} = {value}") for name, value in finding.labels.items()]
    return f"{finding.code} ended" + (f" for {', '.join(subject)}." if subject else ".")


def _write(task: TaskView, lines: list[tuple[int, str]], what: str) -> None:
    for level, line in lines[:MAX_LINES]:
        log.log(level, "Task %s: %s", task.name, line)
    if rest := lines[MAX_LINES:]:
        text = "Task %s: %d more findings %s. /api/v1/tasks lists those that hold."
        log.log(max(level for level, _ in rest), text, task.name, len(rest), what)

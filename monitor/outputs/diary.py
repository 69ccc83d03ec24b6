"""The alarms and warnings that a service has had, which it keeps as notes in its history.

Each process writes one note for each day of UTC, so none has to read what another wrote.
"""

import os
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from monitor.engine.events import DAY_US, split_model
from monitor.findings.periods import DaySpan, Timeline
from monitor.findings.view import TaskView
from monitor.outputs.backtest_report import EpisodeJson, json_episode
from monitor.outputs.episodes import ENDS_AFTER_US, Episode
from monitor.syntax.times import format_time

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
    """Of one task."""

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

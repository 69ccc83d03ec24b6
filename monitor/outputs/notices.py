"""The log of findings: a line when one begins, and a line when it ends."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence

from monitor.engine.events import SECOND
from monitor.findings.finding import Finding
from monitor.findings.view import TaskView
from monitor.findings.wording import model_title, printable
from monitor.outputs.diary import Diary
from monitor.outputs.episodes import LOOK_INTERVAL_US, Follower

log = logging.getLogger(__name__)

MAX_TIME_SHARE = 0.01  # of the thread that posts views, for all tasks together
MAX_LINES = 10  # of beginnings at one look, and as many of ends


def note_forgotten_probabilities(task: str) -> None:
    log.warning(
        "Task %s: `positive_class` has changed, so the scores from probabilities start afresh. "
        "All other counts are kept.",
        task,
    )


class Notices:
    """For all the tasks of a process. They take turns, so that no post waits for them all."""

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

"""Where the consumer leaves its newest views, and requests pick them up without waiting for it."""

import threading
import time
from collections.abc import Sequence

from monitor.publish.metrics import render_metrics
from monitor.publish.view import TaskView

STUCK_AFTER_S = 60


class Board:
    def __init__(self) -> None:
        self.tasks: Sequence[TaskView] = ()
        self._posted_at = time.monotonic()
        self._render_lock = threading.Lock()
        self._rendered: tuple[Sequence[TaskView] | None, bytes] = (None, b"")

    def post(self, tasks: Sequence[TaskView]) -> None:
        self.tasks = tasks
        self._posted_at = time.monotonic()

    def metrics(self) -> bytes:
        """Rendered at most once for each post, and only when asked for."""
        with self._render_lock:
            tasks = self.tasks
            if self._rendered[0] is not tasks:
                self._rendered = (tasks, render_metrics(tasks))
            return self._rendered[1]

    def why_unhealthy(self) -> str | None:
        """Only what a restart could cure. A Kafka outage is not that."""
        age_s = time.monotonic() - self._posted_at
        if self.tasks and age_s > STUCK_AFTER_S:
            return f"The consumer has been stuck for {age_s:.0f} s. Restart the service."
        return None

    def why_unready(self) -> str | None:
        if not self.tasks:
            return "Opening the state."
        for task in self.tasks:
            if task.reading and not task.reading.caught_up:
                return f"Task {task.name}: {task.reading.trouble or 'Still catching up.'}"
        return self.why_unhealthy()

"""Where the consumer leaves its newest views, and requests pick them up without waiting for it."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import lru_cache, partial

from monitor.clock import wall_time
from monitor.findings.view import TaskView
from monitor.outputs.bounds import Lane
from monitor.outputs.metrics import render_metrics
from monitor.outputs.notices import Notices
from monitor.outputs.page.address import PageAddress
from monitor.outputs.page.render import render_page

log = logging.getLogger(__name__)

STUCK_AFTER_S = 60
PAGE_OPEN_S = 300
GATHERING_S = 5
MAX_RENDERINGS = 16


class ViewCache:
    def __init__(self) -> None:
        self.tasks: Sequence[TaskView] = ()
        self.reload_ok = True
        self.rule_digests: Mapping[str, str] = {}  # by task, of the config in use
        self._posted_at = time.monotonic()
        self._page_read_at = -math.inf
        self._kept: tuple[object, Callable[[PageAddress | None], bytes]] = None, lambda _: b""
        self._notices, self._log_lane = Notices(), Lane[None]("the log")
        self.look: Future[None] | None = None  # the log's last look at the findings

    def post(self, tasks: Sequence[TaskView], is_working: bool = True) -> None:
        self.tasks = tasks
        if is_working:
            self._posted_at = time.monotonic()
        if not self.look or self.look.done():
            self.look = self._log_lane.start(partial(self._note, tasks))

    def _note(self, tasks: Sequence[TaskView]) -> None:
        try:
            self._notices.note(tasks)
        except Exception:
            log.exception("The findings could not be logged.")

    def metrics(self) -> bytes:
        return self._render(None)

    def page(self, query: Mapping[str, str]) -> bytes:
        self._page_read_at = time.monotonic()
        return self._render(PageAddress.parse(query))

    def _render(self, address: PageAddress | None) -> bytes:
        """The newest few renderings are kept until the next post. No reader waits for another."""
        tasks, (kept_for, render) = self._current(), self._kept
        if tasks is not kept_for:
            render = lru_cache(MAX_RENDERINGS)(partial(self._render_anew, tasks))
            self._kept = tasks, render
        return render(address)

    def _render_anew(self, tasks: Sequence[TaskView], address: PageAddress | None) -> bytes:
        if address is not None:
            return render_page(tasks, address)
        rules = (
            ({"task": t, "digest": d}, {"rules_info": 1}) for t, d in self.rule_digests.items()
        )
        return render_metrics(tasks, [({}, {"config_reload_ok": self.reload_ok}), *rules])

    def _current(self) -> Sequence[TaskView]:
        tasks, now = self.tasks, wall_time()
        limits = [task.serving.valid_until for task in tasks]
        return () if any(limit is not None and limit < now for limit in limits) else tasks

    def gathered(self) -> Sequence[TaskView]:
        """A worker that does not export has no sum until it is read, so the first reader waits."""
        deadline = time.monotonic() + (0 if self.is_page_open() else GATHERING_S)
        self._page_read_at = time.monotonic()
        while time.monotonic() < deadline and any(
            task.serving.withheld and not task.serving.exports for task in self.tasks
        ):
            time.sleep(0.05)
        return self._current()

    def is_page_open(self) -> bool:
        return time.monotonic() - self._page_read_at < PAGE_OPEN_S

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
            if problem := _why_unready(task):
                return f"Task {task.name}: {problem}"
        return self.why_unhealthy()


def _why_unready(task: TaskView) -> str | None:
    reading, serving = task.reading, task.serving
    if reading and reading.problem:
        return reading.problem
    if reading and not reading.caught_up and not serving.is_ready_while_behind:
        return "Still catching up."
    return serving.why_unready

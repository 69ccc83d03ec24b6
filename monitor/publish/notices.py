"""Says in the log what a changed config, or reused ids, have done to a task's counts."""

import logging

from monitor.config.schema import TaskConfig
from monitor.core.snapshot import Snapshot
from monitor.publish.caveats import reused_ids
from monitor.publish.wording import standing_still

log = logging.getLogger(__name__)


class Notices:
    """Logs each thing once."""

    def __init__(self, name: str, config: TaskConfig, forgot_probabilities: bool) -> None:
        self._name = name
        self._config = config
        self._still_until: int | None = None
        self._has_warned_of_ids = False
        self._at_start: tuple[int, int] | None = None  # replaced predictions, and all
        if forgot_probabilities:
            log.warning(
                "Task %s: `classes`, `positive_class` or `predictions.scores` has changed, so the "
                "scores from probabilities start afresh. All other counts are kept.",
                name,
            )

    def note(self, snapshot: Snapshot) -> None:
        if not self._has_warned_of_ids:
            replaced, read = snapshot.health.replaced, snapshot.health.events["predictions"]
            before = self._at_start = self._at_start or (replaced, read)
            since_start = reused_ids(self._config, replaced - before[0], read - before[1])
            warning = reused_ids(self._config, replaced, read) or since_start
            if warning:
                self._has_warned_of_ids = True
                log.warning("Task %s: %s", self._name, warning)
        if snapshot.still_until and snapshot.still_until != self._still_until:
            self._still_until = snapshot.still_until
            log.warning("Task %s: %s", self._name, standing_still(snapshot.still_until))

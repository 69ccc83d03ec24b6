"""Says in the log what a changed config has done to a task's counts."""

import logging

from monitor.core.snapshot import Snapshot
from monitor.publish.wording import standing_still

log = logging.getLogger(__name__)


class Notices:
    """Logs each thing once."""

    def __init__(self, name: str, forgot_probabilities: bool) -> None:
        self._name = name
        self._still_until: int | None = None
        if forgot_probabilities:
            log.warning(
                "Task %s: `classes`, `positive_class` or `predictions.scores` has changed, so the "
                "scores from probabilities start afresh. All other counts are kept.",
                name,
            )

    def note(self, snapshot: Snapshot) -> None:
        if snapshot.still_until and snapshot.still_until != self._still_until:
            self._still_until = snapshot.still_until
            log.warning("Task %s: %s", self._name, standing_still(snapshot.still_until))

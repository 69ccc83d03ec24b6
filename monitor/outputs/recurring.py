"""Which names from events may be Prometheus labels.

A name that only one event has may be free text, and personal. It gets its series with the next.
"""

from itertools import product

from monitor.decode.decoder import MISSING
from monitor.engine.events import INVALID, OTHER, split_model
from monitor.engine.name_codes import RECURRING
from monitor.engine.windows import ALL
from monitor.findings.view import TaskView


class Recurring:
    def __init__(self, task: TaskView) -> None:
        self._task = task
        self.models = [model for model in task.models if self._recurs(model)]  # busiest first
        self.classes = {INVALID, *task.config.named_classes().values()}
        matrices = [summary.confusion for summary in task.windows[ALL].values()]
        is_trial = sum(matrix.pairs for matrix in matrices) == 1  # someone's first pair, by hand
        # Versions are not added up, since a shadow repeats the baseline's labels.
        for matrix in matrices:
            self.classes.update(
                name
                for name in matrix.classes
                if matrix.support[name] + matrix.predicted_pairs[name] > 1
                or (is_trial and name.isalpha())
            )
        self._values = {path: {OTHER, MISSING} for path in task.rules.slice_paths}
        # In any window, since a cluster's `all` lacks a value that some shard has retired.
        for window, path in product(task.windows.values(), self._values):
            for summary in window.values():
                self._values[path].update(v for v, n in summary.slice_pairs(path).items() if n > 1)

    def _recurs(self, model: str) -> bool:
        """A task's only version is taken at its word, so that its first event can be seen."""
        task, limits = self._task, self._task.config.alerts
        least = min(2, limits.min_pairs, limits.min_class_support)
        return (
            len(task.models) == 1
            or split_model(model)[1] == task.config.compare.baseline
            or task.windows[ALL][model].predictions >= least
            or task.snapshot.counts[model].events >= RECURRING  # they may be yet to settle
        )

    def class_label(self, name: str) -> str:
        return name if name in self.classes else OTHER

    def slice_label(self, name: str, value: str) -> str:
        """Two slices crossed have no path. Only a detector names them, after many pairs."""
        path = self._task.config.slices.get(name)
        return value if path is None or value in self._values[path.text] else OTHER

    def one_off_values(self, model: str, path: str) -> set[str]:
        own = (window[model].slice_pairs(path) for window in self._task.windows.values())
        return set().union(*own) - self._values[path]

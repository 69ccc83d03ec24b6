"""Streams whose labels come late, and a runner that reads them in the order of their times."""

from typing import NamedTuple

import msgspec
import numpy as np

from monitor.drift.detectors import runner_with_detectors
from monitor.engine.batch import Batch, Coded, Probabilities
from monitor.engine.events import SECOND, SEPARATOR
from monitor.engine.probabilities.coding import encode
from monitor.findings.view import Reading, TaskView
from tests.support.task import T0, MemoryStorage, task_config

HOUR, DAY = 3600, 86_400
FIRST, SECOND_VERSION = (f"m{SEPARATOR}{number}" for number in (1, 2))


class Cases(NamedTuple):
    """In the order of `made`. Times are seconds after T0, and a label that never comes has inf."""

    made: np.ndarray
    told: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    version: np.ndarray  # 0 or 1
    names: list[str]
    scores: np.ndarray | None = None  # of the second of two classes
    shop: np.ndarray | None = None  # a slice


def simulated(rng, confusion, hourly, delays, launch=np.inf):
    """`hourly` has each hour's predictions, and `delays(rng, truth, predicted, made)` the waits."""
    hours = np.repeat(np.arange(len(hourly)), rng.poisson(hourly))
    made = np.sort(hours + rng.random(len(hours))) * HOUR
    cells = rng.choice(confusion.size, len(made), p=confusion.ravel() / confusion.sum())
    truth, predicted = np.divmod(cells, len(confusion))
    told = made + delays(rng, truth, predicted, made)
    names = [f"c{number}" for number in range(len(confusion))]
    return Cases(made, told, truth, predicted, (made >= launch).astype(int), names)


def mistakes_first(spread=None):
    """After 2 hours, and successes after 36: exponential, or lognormal with that spread."""

    def delays(rng, truth, predicted, made):
        size = len(made)
        shape = rng.exponential(size=size) if spread is None else rng.lognormal(0, spread, size)
        return shape * np.where(truth == predicted, 36, 2) * HOUR

    return delays


class SortedStorage(MemoryStorage):
    """Only the keys that are not cases, of which there can be millions, are kept in order."""

    def __init__(self):
        super().__init__()
        self._cases = MemoryStorage()
        self._cases.data = {}

    def get_many(self, keys):
        return (self._cases if keys and keys[0][:2] == b"Tc" else super()).get_many(keys)

    def write(self, changes):
        self._cases.write({key: own for key, own in changes.items() if key[:2] == b"Tc"})
        super().write({key: own for key, own in changes.items() if key[:2] != b"Tc"})


class LateTask:
    def __init__(self, cases, **settings):
        self.cases, self.config, self.now = cases, task_config(**settings), 0
        self.storage = SortedStorage()
        self.runner = runner_with_detectors(self.config.rules(), self.storage, b"T")
        self._by_label = cases.told.argsort(kind="stable")
        self._told = cases.told[self._by_label]

    def run(self, to, step=6 * HOUR):
        """Read all that comes before that time."""
        while self.now < to:
            span = self.now, min(to, self.now + step)
            made = np.arange(*self.cases.made.searchsorted(span))
            told = self._by_label[slice(*self._told.searchsorted(span))]
            predictions = self._batch(made, self.cases.made, self.cases.predicted)
            predictions.models = Coded.naming(
                self.cases.version[made], (FIRST, SECOND_VERSION).__getitem__
            )
            if self.cases.scores is not None:
                own = np.column_stack([1 - self.cases.scores[made], self.cases.scores[made]])
                classes = Coded(np.tile([0, 1], len(made)), self.cases.names)
                sizes = np.full(len(made), 2)
                predictions.probabilities = Probabilities(sizes, classes, encode(own).ravel())
            if self.cases.shop is not None:
                predictions.slices = {"shop": Coded.naming(self.cases.shop[made], str)}
            self.now = span[1]
            self.runner.slide(self.now_us)
            labels = self._batch(told, self.cases.told, self.cases.truth)
            self.runner.submit(predictions, labels, self.now_us)
            self.runner.advance(self.now_us, self.now_us)
        return self

    def shadow(self, rows, predicted):
        """Version 2 also answers those cases."""
        batch = self._batch(rows, self.cases.made, predicted)
        batch.models = Coded(np.zeros_like(rows), [SECOND_VERSION])
        self.runner.submit(batch, Batch(), self.now_us)

    def upgrade(self):
        """Open the state as one from before cohorts were counted."""
        state = msgspec.msgpack.decode(self.storage.data[b"Ts"])
        del state["cohorts_epoch"]
        self.storage.data[b"Ts"] = msgspec.msgpack.encode(state)
        self.runner = runner_with_detectors(self.config.rules(), self.storage, b"T")

    def _batch(self, rows, times, classes):
        times = ((T0 + times[rows]) * SECOND).astype(np.int64)
        ids = [b"%d" % row for row in rows.tolist()]
        named = Coded.naming(classes[rows], self.cases.names.__getitem__)
        return Batch(ids, times, times, np.zeros_like(rows), rows, named)

    @property
    def now_us(self):
        return round((T0 + self.now) * SECOND)

    def view(self):
        reading = Reading(True, None, True, self.now_us, self.now_us)
        return TaskView("t", self.config, self.runner.snapshot(), self.now_us, reading)

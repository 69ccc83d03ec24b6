"""One task's decoder and runner on a store in memory, driven by a clock that the test sets."""

import json
from collections import Counter
from functools import partial

from sortedcontainers import SortedDict

from monitor.config.load import parse_config
from monitor.decode.formats import open_decoder
from monitor.decode.records import Record
from monitor.drift.detectors import runner_with_detectors
from monitor.engine import keys
from monitor.engine.days import DayReader
from monitor.engine.events import SECOND, SEPARATOR
from monitor.engine.join.codec import LISTED
from monitor.engine.lookup import look_up
from monitor.engine.mistakes import RecentMistakes
from monitor.engine.storage import apply
from monitor.engine.windows import PARTS
from monitor.findings.view import Archive, Ids, TaskView
from monitor.outputs.metrics import render_metrics
from monitor.store.catalog import Catalog
from monitor.store.flags import NO_FLAGS, unspent
from tests.support.oracle import L, P

T0 = 1_700_000_400  # a multiple of ten minutes


def task_config(**settings):
    return parse_config(json.dumps({"tasks": {"t": settings}})).tasks["t"]


def record(value, offset=0, partition=0, time_ms=-1, key=None, headers=()):
    raw = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
    return Record(partition, offset, time_ms, key, raw, headers)


class MemoryStorage:
    def __init__(self):
        self.data = SortedDict()

    def get_many(self, keys):
        return [self.data.get(key) for key in keys]

    def scan(self, start, end):
        return iter([(key, self.data[key]) for key in self.data.irange(start, end, (True, False))])

    def write(self, changes):
        apply(changes, self.data)


def open_tasks(store, tasks, flags=NO_FLAGS, now=0):
    """As `monitor run` does. Returns the key prefixes."""
    catalog = Catalog(store)
    acting = unspent(list(flags.parsed(tasks)), catalog.spent, tasks)
    catalog.carry_out(catalog.plan(tasks, acting), now, acting)
    return {name: catalog.entries[name].prefix for name in tasks}


class Task:
    """Times are seconds after T0."""

    def __init__(self, storage=None, prefix=b"T", kept_mistakes=0, **settings):
        self.kept_mistakes = kept_mistakes
        self.prefix = prefix
        self.storage = storage or MemoryStorage()
        self.now = 0
        self.clock_error = 0  # how far the clock is ahead of `now`, which Kafka's times keep to
        self.has_traffic = True  # otherwise Kafka's newest timestamp stays as it is
        self._offset = 0
        self.restart(**settings)

    def restart(self, **settings):
        """Open the stored state afresh, with these settings if any are given."""
        if settings or not hasattr(self, "config"):
            self.config = task_config(**settings)
        self._decoding = None
        given = self.config.rules(), self.storage, self.prefix
        self.recent = RecentMistakes(self.storage, self.prefix, self.kept_mistakes)
        on_mistakes = self.recent.add if self.kept_mistakes else None
        self.runner = runner_with_detectors(*given, on_mistakes)
        self._ids = on_mistakes and Ids(lambda: self.recent.parts, partial(look_up, *given))

    @property
    def now_us(self):
        return round((T0 + self.now + self.clock_error) * SECOND)

    def tell_time(self):
        if self.has_traffic:
            self._stamp = round((T0 + self.now) * SECOND)
        self.runner.witness(self.now_us, round(self.now * SECOND), self._stamp)
        self.runner.slide(self.now_us)

    def next_offset(self):
        self._offset += 1
        return self._offset

    def read(self, *events, at=None, **extra):
        """Read P and L events in one batch. `extra` adds fields to the predictions."""
        self.now = self.now if at is None else at
        predictions, labels = [], []
        for event in events:
            offset = self.next_offset()
            partition, offset = event.place if event.place != (0, 0) else (0, offset)
            value = {"id": event.id, "timestamp": T0 + event.time}
            if isinstance(event, P):
                value |= {"prediction": event.predicted, "model": event.model, **extra}
                predictions.append(record(value, offset, partition))
            else:
                labels.append(record(value | {"label": event.truth}, offset, partition))
        self.submit(predictions, labels)

    def submit(self, predictions, labels):
        """Decode and count these records."""
        self.tell_time()
        if self._decoding != (self.config, paths := self.runner.slice_paths):
            self._decoding, reading = (self.config, paths), self.config.reading_slices(paths)
            self._decoders = (
                open_decoder(reading, "predictions"),
                open_decoder(self.config, "labels"),
            )
        of_predictions, of_labels = self._decoders
        self.runner.submit(
            of_predictions.decode(predictions, self.now_us),
            of_labels.decode(labels, self.now_us),
            self.now_us,
        )

    def read_pairs(self, cells, model="m", **extra):
        """Read pairs made now, given as {(true class, predicted class): count}."""
        events = []
        for n, (truth, predicted) in enumerate(Counter(cells).elements(), self._offset):
            events += [P(f"#{n}", self.now, predicted, model), L(f"#{n}", self.now, truth)]
        self.read(*events, **extra)

    def advance(self, to):
        """Both the clock and the watermark."""
        self.now = to
        self.tell_time()
        assert self.runner.advance(self.now_us, self.now_us)

    def view(self, reading=None):
        self.tell_time()
        days = partial(DayReader, self.config.rules(), self.storage, [self.prefix + keys.DAYS])
        given = "t", self.config, self.runner.snapshot(), self.now_us, reading
        return TaskView(*given, ids=self._ids, archive=Archive(days, self.runner.note))

    def summary(self, window="all", model="m"):
        return self.view().windows[window].get(f"{model}{SEPARATOR}unknown")

    def cells(self, window="all", model="m"):
        summary = self.summary(window, model)
        return summary.cells if summary else {}

    def is_complete(self, window):
        return next(w.complete for w in self.view().snapshot.windows if w.name == window)

    @property
    def health(self):
        return self.runner.snapshot().health

    @property
    def cases_held(self):
        """A finished case may be stored for a minute after its end, but is not found."""
        given = self.config.rules(), self.storage, self.prefix
        ids = [key[2:] for key in self.storage.data if key.startswith(b"Tc")]
        return sum(
            self.storage.data[b"Tc" + id_][0] != LISTED or bool(look_up(*given, id_)) for id_ in ids
        )


def everything_in(view):
    """Every series, and every bucket's matrix."""
    histories = {
        (window.name, model): [own.cells for own in view.history(window, model, PARTS)]
        for window in view.snapshot.windows
        for model in view.models
    }
    return render_metrics([view]), histories


def slice_cells(summary, *paths):
    return {path: {v: own.cells for v, own in summary.slices(path).items()} for path in paths}

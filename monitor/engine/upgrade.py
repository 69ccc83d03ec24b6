"""Opens what earlier releases stored.

In format 1 every name was spelled out in each case and cell. Its counts are converted in one write
when the task is opened. Its cases, which can be millions, are converted as each is next loaded.
Format 2 differs only in fields of the `State`.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field

from monitor.engine import keys
from monitor.engine.aggregator import Aggregator
from monitor.engine.columns import Integers, owners
from monitor.engine.counts import confusion, coverage, probabilities, slices
from monitor.engine.events import LONG_AGO, SEPARATOR
from monitor.engine.health import UNMATCHED_REASONS, Health
from monitor.engine.join import codec
from monitor.engine.join.cases import Cases
from monitor.engine.names import MODELS, Names
from monitor.engine.probabilities.coding import CODE
from monitor.engine.probabilities.numbering import Numbering
from monitor.engine.rows import LABEL, NO_CLASS, NO_DELAY, PREDICTION, EventRows, Items
from monitor.engine.rules import Rules
from monitor.engine.sparse_counts import SparseCounts
from monitor.engine.state import FORMAT, State
from monitor.engine.storage import Keyspace, Step
from monitor.engine.ticks.ticks import TICK_CELL, TickCounts, file_ticks
from monitor.engine.ticks.watch import WatchState
from monitor.engine.timeline import Timeline
from monitor.engine.windows import Frame, Windows

_decode = msgspec.msgpack.decode
_OLD_TICKS_PER_TAKE = 1 << 62


class _Format(Struct):
    format: int = 1


class _State2(Struct):
    baseline: str | None = None
    baseline_epoch: int = 0


class _Frame1(Struct):
    epoch: int = 0
    end: int = LONG_AGO
    starts: dict[int, tuple[int, int]] = {}
    slice_epochs: dict[str, int] = {}

    def current(self, lag_us: int) -> Frame:
        clock = self.end + lag_us if self.end > LONG_AGO else LONG_AGO
        return Frame(self.epoch, clock, self.end, self.starts)


class _Join1(Struct):
    labels_from: int
    waits_us: tuple[int, int, int]
    timer_lead_us: int


class _Probabilities1(Struct):
    clock: _Frame1
    source: str
    since_epoch: int


class _State1(Struct):
    steps: int
    offsets: bytes = field(name="bookmark")
    models: dict[str, int]  # those in use: when each was last active
    health: dict[str, Any]
    join: _Join1
    windows: _Frame1
    drift: WatchState
    aggregator: _Probabilities1 = field(name="ledger")

    def current(self) -> State:
        health = self.health | {"pending": sum(self.health["pending"].values())}
        return State(
            serial=self.steps,
            offsets=self.offsets,
            labels_from=self.join.labels_from,
            health=msgspec.convert(health, Health),
            waits_us=self.join.waits_us,
            timer_lead_us=self.join.timer_lead_us,
            frame=self.windows.current(self.join.waits_us[2]),
            arrivals_frame=self.aggregator.clock.current(0),
            slice_epochs=self.windows.slice_epochs,
            scores_source=self.aggregator.source,
            scores_epoch=self.aggregator.since_epoch,
            vector_classes=tuple(msgspec.json.decode(self.aggregator.source)[1] or ()),
        )


class _Names1(Struct):
    classes: set[str] = set()
    slice_values: dict[str, set[str]] = {}  # by path, each joined to it by SEPARATOR


class Prediction1(Struct, array_like=True, gc=False):
    time: int
    partition: int
    offset: int
    read_time: int
    model: str
    predicted: str
    slices: tuple[str, ...]
    epoch: int
    truth: str | None
    pair_time: int
    pair_epoch: int
    delay_bin: int | None
    fate: int
    scored_classes: str = ""  # joined by SEPARATOR
    scores: bytes = b""
    scores_epoch: int = 0


class Label1(Struct, array_like=True, gc=False):
    time: int
    partition: int
    offset: int
    read_time: int
    truth: str | None


class _Case1(Struct, array_like=True, gc=False):
    predictions: list[Prediction1]
    labels: list[Label1]
    unmatched: str | None = None


def decode_state(stored: bytes | None) -> State:
    """As it will be once the task has been opened."""
    if not stored:
        return State()
    version = _decode(stored, type=_Format).format
    state = _decode(stored, type=_State1).current() if version == 1 else _decode(stored, type=State)
    if version < 3:
        state.format, state.confirmed_time = FORMAT, state.arrivals_frame.clock
        state.fingerprints_epoch = state.arrivals_frame.epoch + 1
        if (old := _decode(stored, type=_State2)).baseline is not None:
            state.baseline_epochs = {old.baseline: old.baseline_epoch}
        for frame in (state.frame, state.arrivals_frame):
            frame.kept_end = frame.end
    return state


def load_state(rules: Rules, space: Keyspace) -> State:
    (stored,) = space.get_many([keys.STATE])
    state = decode_state(stored)
    if stored and _decode(stored, type=_Format).format == 1:
        _CountsUpgrade(rules, state, space).write(_decode(stored, type=_State1))
    return state


class _CountsUpgrade:
    """Rewrites everything but the cases, their timers and the drift detectors."""

    def __init__(self, rules: Rules, state: State, space: Keyspace) -> None:
        self._state = state
        self._space = space
        self._names = Names(rules, state, space)
        self._aggregator = Aggregator(rules, state, self._names, space)

    def write(self, old: _State1) -> None:
        self._names_in_use(old)
        self._cells()
        last_active = max(old.models.values(), default=old.aggregator.clock.end)
        for entry in self._names.slice_values.in_use.values():
            entry.read_at = entry.newest = last_active
        self._probabilities()
        self._ticks(step := Step(self._state.serial))
        self._state.serial = step.serial
        self._aggregator.save()
        self._names.save()
        self._space.dump(keys.WATCH, old.drift)
        self._space.dump(keys.STATE, self._state)
        self._space.commit(step.changes)

    def _model(self, name: str) -> int:
        return self._names.models.named(MODELS, name).code

    def _names_in_use(self, old: _State1) -> None:
        names = self._names
        for name, active_at in old.models.items():
            entry = names.models.use(names.models.named(MODELS, name))
            entry.read_at = entry.newest = active_at
        for name, pending in old.health["pending"].items():
            names.models.add_pending(self._model(name), pending)
        for _, stored in self._space.take(keys.OLD_NAMES):
            name_codes = _decode(stored, type=_Names1)
            for name in sorted(name_codes.classes):
                names.class_code(name)
            for value in sorted(set().union(*name_codes.slice_values.values())):
                names.slice_values.use(names.slice_values[_value_code(names, value)])

    def _cells(self) -> None:
        names, code = self._names, self._names.class_code

        def slice_cell(truth: str, predicted: str, value: str) -> Any:
            entry = names.slice_values.use(names.slice_values[_value_code(names, value)])
            return slices.LAYOUT, entry.code, code(truth), code(predicted)

        by_kind: list[Callable[..., Any]] = [
            lambda truth, predicted: (confusion.LAYOUT, code(truth), code(predicted)),
            slice_cell,
            lambda delay_bin: (coverage.DELAYS, delay_bin),
            lambda predicted: (coverage.PREDICTED, code(predicted)),
            lambda: (coverage.LABELLED, 0),
        ]
        cells: defaultdict[tuple[str, int, int], list[tuple[int, int]]] = defaultdict(list)
        for key, value in self._space.take(keys.OLD_COUNTS):
            span, bucket, (kind, model, *fields) = _decode(key)
            layout, *codes = by_kind[kind](*fields)
            cells[model, span, bucket].append((layout.key(*codes), _decode(value)))
        for (model, span, bucket), own in cells.items():
            counts = SparseCounts.summing(*np.array(own, np.int64).T)
            self._add(self._aggregator.windows, model, span, bucket, counts)

    def _probabilities(self) -> None:
        sides = {
            b"l": (self._aggregator.windows, probabilities.PAIRS_LAYOUT),
            b"p": (self._aggregator.arrival_windows, probabilities.PREDICTIONS_LAYOUT),
        }
        for key, value in self._space.take(keys.OLD_PROBABILITIES):
            side, place = key[4:5], key[5:]  # after the epoch
            if side == b"c":
                self._names.scored[self._model(place.decode())] = _decode(value, type=Numbering)
                continue
            windows, layout = sides[side]
            size = len(value) // 12
            old_keys = np.frombuffer(value, "<u4", size, size * 8).astype(np.int64)
            counts = SparseCounts(layout.base | old_keys, np.frombuffer(value, "<i8", size))
            if place[:1] == b"a":
                self._add(windows, _decode(place[1:-1]), 0, 0, counts)
            else:
                span, bucket, model, _ = _decode(place[1:])
                self._add(windows, model, span, bucket, counts)

    def _add(
        self, windows: Windows, model: str, span: int, bucket: int, counts: SparseCounts
    ) -> None:
        if span:
            windows.add_to_bucket(self._model(model), span, bucket, counts)
        else:
            windows.add_to_all(self._model(model), counts)

    def _ticks(self, step: Step) -> None:
        storage, prefix, names = self._space.storage, self._space.prefix, self._names
        old, new = (Timeline(storage, prefix + own) for own in (keys.OLD_TICKS, keys.TICKS))
        taken, _ = old.take(-LONG_AGO, _OLD_TICKS_PER_TAKE, step.changes)
        cells = [
            (tick, self._model(model), _class(names, truth), _class(names, name), 0, count)
            for tick, payload in taken
            for (model, truth, name, *_), count in _decode(payload, type=TickCounts)
        ]
        file_ticks(new, np.array(cells, TICK_CELL), step)


class CaseUpgrade:
    """Writes cases of format 1 again."""

    def __init__(self, state: State, names: Names) -> None:
        self._state = state
        self._names = names

    def __call__(self, values: list[bytes]) -> list[bytes]:
        cases = [_decode(value, type=_Case1) for value in values]
        held = [prediction for case in cases for prediction in case.predictions]
        labels = [
            (old.time, old.read_time, old.offset, old.partition, _class(self._names, old.truth), 0)
            for case in cases
            for old in case.labels
        ]
        rows = np.array(list(map(self._row, held)), PREDICTION)
        slice_values = list(map(self._slice_values, held))
        scores = list(map(self._scores, held, rows["model"].tolist()))
        extras = [
            Items(
                slices.VALUES,
                _sizes(slice_values),
                np.array([code for own in slice_values for code in own], slices.VALUES.item),
            ),
            Items(
                probabilities.SCORES,
                _sizes(scores) // probabilities.SCORES.item.itemsize,
                np.frombuffer(b"".join(scores), probabilities.SCORES.item),
            ),
        ]
        return codec.encode(
            Cases(
                EventRows.with_extras(rows, extras),
                owners(_sizes([case.predictions for case in cases])),
                EventRows.with_extras(np.array(labels, LABEL)),
                owners(_sizes([case.labels for case in cases])),
                np.array([(None, *UNMATCHED_REASONS).index(case.unmatched) for case in cases]),
                np.zeros(len(cases), np.int64),
            )
        )

    def _row(self, old: Prediction1) -> tuple[int, ...]:
        names = self._names
        return (
            *(old.time, old.read_time, old.offset, old.partition),
            names.models.named(MODELS, old.model).code,
            *(_class(names, old.predicted), _class(names, old.truth), old.pair_time),
            *(old.scores_epoch, old.epoch, old.pair_epoch),
            *(NO_DELAY if old.delay_bin is None else old.delay_bin, old.fate, 0, 0),
        )

    def _slice_values(self, old: Prediction1) -> list[int]:
        """Those of the slices that exist, unless its pair was counted before they did."""
        epochs = self._state.slice_epochs
        counted_in = old.pair_epoch if old.epoch and old.truth is not None else -LONG_AGO
        return [
            _value_code(self._names, value)
            for value in old.slices
            if (path := value.partition(SEPARATOR)[0]) in epochs and epochs[path] <= counted_in
        ]

    def _scores(self, old: Prediction1, model: int) -> bytes:
        if not old.scores or old.scores_epoch < self._state.scores_epoch:
            return b""
        numbering, size = self._names.scored[model], CODE.itemsize
        return b"".join(
            bytes([numbering.number(name)]) + old.scores[place * size : (place + 1) * size]
            for place, name in enumerate(old.scored_classes.split(SEPARATOR))
        )


def _class(names: Names, name: str | None) -> int:
    return NO_CLASS if name is None else names.class_code(name)


def _value_code(names: Names, text: str) -> int:
    path, _, value = text.partition(SEPARATOR)
    return names.slice_values.named(names.slice_groups[path], value).code


def _sizes(parts: list[Any]) -> Integers:
    return np.fromiter(map(len, parts), np.int64, len(parts))

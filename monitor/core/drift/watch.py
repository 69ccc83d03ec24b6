"""Feeds each model version's detectors in time order, whatever the order of reading.

Counts wait in ten-second ticks until progress has passed them. Until then a correction changes
them exactly. Afterwards it is not shown to the detectors, and a pair that arrives for a tick that
has gone joins the next.
"""

from collections import Counter, defaultdict

import msgspec
from msgspec import Struct

from monitor.core.cells import count_by_bucket
from monitor.core.drift.detector import Drift
from monitor.core.drift.status import Change, DriftStatus
from monitor.core.events import LONG_AGO, SECOND
from monitor.core.rules import Rules
from monitor.core.step import Step
from monitor.core.storage import Changes, Storage
from monitor.core.timeline import Timeline

TICK_US = 10 * SECOND
BYTES_PER_STEP = 1 << 20
MAX_HISTORY = 200  # changes kept for each model version

# (model, true class, predicted class). The true class is None for a prediction, labelled or not.
_Key = tuple[str, str | None, str]
_decode_tick = msgspec.msgpack.Decoder(list[tuple[_Key, int]]).decode


class WatchState(Struct):
    released: int = LONG_AGO // TICK_US  # the last tick that the detectors have been given
    accepted_at: int | None = None
    # With implied labels: a progress, and the clock when it was reached. See `_safe_progress`.
    held: tuple[int, int] | None = None


class _Saved(Struct):
    detector: bytes | None = None
    history: list[Change] = []


class DriftReport(Struct, frozen=True):
    status: DriftStatus
    history: tuple[Change, ...]  # oldest first


class _Model:
    def __init__(self, rules: Rules, stored: bytes | None) -> None:
        saved = msgspec.msgpack.decode(stored, type=_Saved) if stored else _Saved()
        self.detector = Drift(rules.drift, saved.detector)
        self.history = saved.history
        self.report = DriftReport(self.detector.status(), tuple(self.history))

    def save(self) -> bytes:
        del self.history[:-MAX_HISTORY]
        self.report = DriftReport(self.detector.status(), tuple(self.history))
        return msgspec.msgpack.encode(_Saved(self.detector.dump(), self.history))


class DriftWatch:
    def __init__(self, rules: Rules, state: WatchState, storage: Storage, prefix: bytes) -> None:
        self._rules = rules
        self._state = state
        self._storage = storage
        self._prefix = prefix + b"d"
        self._ticks = Timeline(storage, prefix + b"k")
        self._models: dict[str, _Model] = {}

    def record(self, step: Step, labels_from: int) -> None:
        """File what the step counted, each thing under the progress at which it is complete."""
        ticks: defaultdict[int, Counter[_Key]] = defaultdict(Counter)
        released = self._state.released
        # Where no label could be implied, the stated ones are all of one kind.
        fair_from = LONG_AGO if self._rules.implied_label is None else labels_from

        def file(key: _Key, times: list[int], wait: int, sign: int, is_revision: bool) -> None:
            dated = sorted(time + wait for time in times if time > LONG_AGO // 2)
            for tick, count in count_by_bucket(dated, TICK_US, 1):
                if tick > released or not is_revision:
                    ticks[max(tick, released + 1)][key] += sign * count

        for sign, movements in ((1, step.added), (-1, step.removed)):
            for (_, _, model, truth, predicted, _, is_revision), pairs in movements.pairs.items():
                times = [time for time, made, _ in pairs if made >= fair_from]
                file((model, truth, predicted), times, self._rules.settle_us, sign, is_revision)
        for (model, predicted), times in step.arrivals.items():
            file((model, None, predicted), times, 0, 1, False)
        for tick, counts in ticks.items():
            payload = msgspec.msgpack.encode(list(counts.items()))
            self._ticks.put(tick, step.number, payload, step.changes)

    def release(self, now: int, progress: int, models: list[str], changes: Changes) -> bool:
        """Feed some of the ticks that are complete, and say whether that was all of them."""
        state, touched = self._state, set()
        if (safe := self._safe_progress(now, progress)) is not None:
            state.released = safe // TICK_US - 1
        taken, done = self._ticks.take(state.released, BYTES_PER_STEP, changes)
        ticks: defaultdict[int, Counter[_Key]] = defaultdict(Counter)
        for tick, payload in taken:
            ticks[tick].update(dict(_decode_tick(payload)))
        for tick, counts in ticks.items():
            touched |= self._accept_if_due(tick * TICK_US, models)
            touched |= self._feed(tick * TICK_US, counts)
        if done:
            touched |= self._accept_if_due((state.released + 1) * TICK_US, models)
        for name in touched:
            changes[self._prefix + name.encode()] = self._models[name].save()
        self._models = {name: self._models[name] for name in models if name in self._models}
        return done

    def report(self, model: str) -> DriftReport:
        return self._model(model).report

    def _safe_progress(self, now: int, progress: int) -> int | None:
        """Implied labels come a grace period after reading, so their ticks wait that much longer.

        Otherwise, after a backlog, the detectors would get all the stated labels first.
        """
        if self._rules.implied_label is None:
            return progress
        held_progress, held_at = self._state.held = self._state.held or (progress, now)
        if progress < held_at + self._rules.grace_us:
            return None
        self._state.held = None
        return held_progress

    def _feed(self, time: int, counts: Counter[_Key]) -> set[str]:
        pairs: defaultdict[str, dict[tuple[str, str], int]] = defaultdict(dict)
        predictions: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for (name, truth, predicted), count in counts.items():
            if count > 0 and truth is None:
                predictions[name][predicted] = count
            elif count > 0 and truth is not None:
                pairs[name][truth, predicted] = count
        # Sorted, so that not even the rounding depends on the order of reading.
        for name, cells in pairs.items():
            model, pair_time = self._model(name), time - self._rules.settle_us
            model.history += model.detector.observe_pairs(pair_time, dict(sorted(cells.items())))
        for name, classes in predictions.items():
            model = self._model(name)
            model.history += model.detector.observe_predictions(time, dict(sorted(classes.items())))
        return {*pairs, *predictions}

    def _accept_if_due(self, time: int, models: list[str]) -> set[str]:
        accept_at = self._rules.accept_at
        if accept_at is None or accept_at > time or accept_at == self._state.accepted_at:
            return set()
        self._state.accepted_at = accept_at
        for model in map(self._model, models):
            model.history += model.detector.accept(time)
        return set(models)

    def _model(self, name: str) -> _Model:
        if name not in self._models:
            (stored,) = self._storage.get_many([self._prefix + name.encode()])
            self._models[name] = _Model(self._rules, stored)
        return self._models[name]

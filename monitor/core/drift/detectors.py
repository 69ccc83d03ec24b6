"""Every model version's detectors, fed with complete ticks."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from monitor.core import keys
from monitor.core.drift.detector import Drift
from monitor.core.drift.status import Change, DriftReport
from monitor.core.drift.watch import TICK_US, Release, TickCounts, WatchState
from monitor.core.rules import Rules
from monitor.core.storage import Changes, Storage

MAX_HISTORY = 200  # changes kept for each model version


class _Saved(Struct):
    detector: bytes | None = None
    history: list[Change] = []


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


class Detectors:
    """The audience of a drift watch. Only the model versions in use are in memory."""

    def __init__(self, rules: Rules, storage: Storage, prefix: bytes) -> None:
        self._rules = rules
        self._storage = storage
        self._prefix = prefix + keys.DETECTORS
        self._models: dict[str, _Model] = {}

    def feed(self, release: Release, state: WatchState, changes: Changes) -> None:
        touched, models = set(), release.models
        for tick, counts in release.ticks:
            touched |= self._accept_if_due(tick * TICK_US, models, state)
            touched |= self._feed(tick * TICK_US, counts)
        if release.through is not None:
            touched |= self._accept_if_due((release.through + 1) * TICK_US, models, state)
        for name in touched:
            changes[self._prefix + name.encode()] = self._models[name].save()
        self._models = {name: self._models[name] for name in models if name in self._models}

    def reports(self, models: Sequence[str]) -> dict[str, DriftReport]:
        return {model: self._model(model).report for model in models}

    def _feed(self, time: int, counts: TickCounts) -> set[str]:
        pairs: defaultdict[str, dict[tuple[str, str], int]] = defaultdict(dict)
        predictions: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for (name, truth, predicted), count in counts:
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

    def _accept_if_due(self, time: int, models: list[str], state: WatchState) -> set[str]:
        accept_at = self._rules.accept_at
        if accept_at is None or accept_at > time or accept_at == state.accepted_at:
            return set()
        state.accepted_at = accept_at
        for model in map(self._model, models):
            model.history += model.detector.accept(time)
        return set(models)

    def _model(self, name: str) -> _Model:
        if name not in self._models:
            (stored,) = self._storage.get_many([self._prefix + name.encode()])
            self._models[name] = _Model(self._rules, stored)
        return self._models[name]

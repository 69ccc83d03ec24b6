"""One model version's detectors, and their stored form.

All state is msgspec structs of named fields with defaults. A release may add a field, but must not
rename one or change what it means.
"""

from collections.abc import Mapping
from types import MappingProxyType

import msgspec

from monitor.drift import released
from monitor.drift.mix import Mix
from monitor.drift.quality import Quality
from monitor.drift.steps import Gatherer
from monitor.engine.confusion import Cell, WeightSums
from monitor.engine.drift_settings import DriftSettings
from monitor.engine.ticks.status import Change, DriftStatus, KindStatus

_OF_QUALITY = "detector", "baseline_recall", "baseline_support"


class _State(msgspec.Struct):
    settings: DriftSettings = msgspec.field(default_factory=DriftSettings)
    pairs: Gatherer = msgspec.field(default_factory=Gatherer)
    predictions: Gatherer = msgspec.field(default_factory=Gatherer)
    quality: Quality = msgspec.field(default_factory=Quality)
    class_mix: Mix = msgspec.field(default_factory=Mix)
    prediction_mix: Mix = msgspec.field(default_factory=Mix)
    settled: Gatherer = msgspec.field(default_factory=Gatherer)  # see `observe_settled`
    is_waiting: bool = False  # for pairs that can be trusted, since `forget_pairs`


def _decode(saved: bytes) -> _State:
    fields = released.upgraded(msgspec.msgpack.decode(saved, type=dict))
    return msgspec.convert(fields, _State)


class Drift:
    """Watches one model version. Feed each of its two streams in time order."""

    def __init__(self, settings: DriftSettings, saved: bytes | None = None) -> None:
        """Start afresh, or from a `dump`. Bytes that are not one raise `msgspec.DecodeError`.

        If `saved` was made with other settings, `quality` starts again when the detector or the
        given recalls differ, and `class_mix` when the given shares do. The rest is kept.
        """
        state = _State() if saved is None else _decode(saved)
        old, state.settings = state.settings, settings
        if any(getattr(old, key) != getattr(settings, key) for key in _OF_QUALITY):
            state.quality = Quality.given(settings)
        if old.baseline_shares != settings.baseline_shares:
            state.class_mix = Mix.given(settings.baseline_shares)
        self._state = state

    def dump(self) -> bytes:
        for tests in self._state.quality, self._state.class_mix, self._state.prediction_mix:
            tests.baselines.pack()
        return msgspec.msgpack.encode(self._state)

    def observe_pairs(
        self,
        time_us: int,
        cells: Mapping[Cell, int],
        weight_sums: Mapping[Cell, WeightSums] | None = None,
        with_mix: bool = True,
        learns: bool = True,
    ) -> list[Change]:
        """Take one tick's positive counts, and their weights if they have any."""
        if not cells:
            return []
        state = self._state
        gatherer, quality, needed = state.pairs, state.quality, state.settings.baseline_events
        gatherer.add(cells, weight_sums)
        state.is_waiting = False
        learner = state.class_mix if quality.ready and with_mix else quality
        classes = len(quality.baselines.keys)
        step = gatherer.close(time_us, classes, _still_to_learn(learner, needed))
        if step is None:
            return []
        changes = quality.update(step, state.settings, learns)
        return changes + (state.class_mix.update("class_mix", step, needed) if with_mix else [])

    def observe_settled(
        self, time_us: int, cells: Mapping[Cell, int], weight_sums: Mapping[Cell, WeightSums] | None
    ) -> list[Change]:
        """For the class mix, where quality is given other pairs: sooner, or restated."""
        gatherer, mix = self._state.settled, self._state.class_mix
        gatherer.add(cells, weight_sums)
        needed = self._state.settings.baseline_events
        step = gatherer.close(time_us, len(mix.baselines.keys), _still_to_learn(mix, needed))
        return [] if step is None else mix.update("class_mix", step, needed)

    def observe_predictions(
        self,
        time_us: int,
        counts: Mapping[str, int],
        weight_sums: Mapping[Cell, WeightSums] | None = None,
    ) -> list[Change]:
        """The same by predicted class, labelled or not. A class's weights are at (class, class)."""
        if not counts:
            return []
        state = self._state
        gatherer, mix = state.predictions, state.prediction_mix
        gatherer.add({(name, name): count for name, count in counts.items()}, weight_sums)
        needed = state.settings.baseline_events
        step = gatherer.close(time_us, len(mix.baselines.keys), _still_to_learn(mix, needed))
        return [] if step is None else mix.update("prediction_mix", step, needed)

    def accept(self, time_us: int) -> list[Change]:
        """Take what comes next as normal, even over a given baseline. Returns what that cleared."""
        state = self._state
        alarms = [*state.quality.raised.values(), state.class_mix.alarm, state.prediction_mix.alarm]
        self._state = _State(state.settings)
        return [alarm.accepted(time_us) for alarm in alarms if alarm]

    def forget_pairs(self, time_us: int) -> list[Change]:
        """For pairs that turn out to be only the quick labels. Returns what that cleared."""
        old, self._state = self._state, Drift(self._state.settings)._state
        self._state.predictions, self._state.prediction_mix = old.predictions, old.prediction_mix
        self._state.is_waiting = True
        alarms = [*old.quality.raised.values(), old.class_mix.alarm]
        return [alarm.accepted(time_us) for alarm in alarms if alarm]

    def status(self) -> DriftStatus:
        state = self._state
        quality, alarms = state.quality, state.quality.raised.values()
        of_mix = state.settled if state.settled.events or state.settled.age_us else state.pairs
        oldest = min(alarms, key=lambda alarm: alarm.at_us, default=None)
        return DriftStatus(
            quality=self._kind(quality, state.pairs, oldest),
            class_mix=self._kind(state.class_mix, of_mix, state.class_mix.alarm),
            prediction_mix=self._kind(
                state.prediction_mix, state.predictions, state.prediction_mix.alarm
            ),
            watched_classes=tuple(sorted(quality.watched)) if quality.ready else (),
            class_alarms=MappingProxyType(
                {alarm.class_name: alarm for alarm in alarms if alarm.class_name is not None}
            ),
            usual_fall=quality.usual_fall,
        )

    def _kind(self, tests: Quality | Mix, gatherer: Gatherer, alarm: Change | None) -> KindStatus:
        needed = self._state.settings.baseline_events
        is_waiting = self._state.is_waiting and tests is not self._state.prediction_mix
        if alarm or (tests.ready and not is_waiting):
            return KindStatus("active" if alarm else "quiet", needed, needed, alarm)
        return KindStatus("learning", min(needed, tests.learned_events + gatherer.events), needed)


def _still_to_learn(tests: Quality | Mix, needed: int) -> int:
    return 0 if tests.ready else max(1, needed - tests.learned_events)

"""One task's state, and the two steps that change it: reading events, and time passing.

Each step ends in one atomic write of the cases, the counts and the reader's bookmark, so a crash
leaves the state as it was after some step. After an exception the engine must not be used again.
"""

import copy
from collections.abc import Callable
from operator import attrgetter

import msgspec
from msgspec import Struct, field

from monitor.core.drift.detectors import Detectors
from monitor.core.drift.status import DriftReport
from monitor.core.drift.watch import TICKS, DriftWatch, Release, WatchState
from monitor.core.events import LONG_AGO, SECOND, Batch, Event, Label, Prediction, Stream
from monitor.core.health import Health
from monitor.core.join import CASES, TIMERS, Join, JoinState
from monitor.core.probabilities.ledger import Ledger, LedgerState, ModelTallies
from monitor.core.roster import Roster, RosterState
from monitor.core.rules import Rules
from monitor.core.step import Step
from monitor.core.storage import Changes, Storage
from monitor.core.windows import WindowCounts, Windows, WindowsState

_STATE_KEY = b"s"


class _State(Struct):
    steps: int = 0
    bookmark: bytes = b""
    models: dict[str, int] = {}
    health: Health = field(default_factory=Health)
    join: JoinState = field(default_factory=JoinState)
    windows: WindowsState = field(default_factory=WindowsState)
    drift: WatchState = field(default_factory=WatchState)
    ledger: LedgerState = field(default_factory=LedgerState)


class Snapshot(Struct, frozen=True):
    """A task at one instant. Nothing in it is changed afterwards."""

    models: list[str]
    windows: list[WindowCounts]
    health: Health
    drift: dict[str, DriftReport]  # by model
    probabilities: dict[str, ModelTallies]  # by model, for those that have any


def has_counted(storage: Storage, prefix: bytes) -> bool:
    """Whether the task stored under `prefix` has ever accepted an event."""
    (saved,) = storage.get_many([prefix + _STATE_KEY])
    return bool(saved and msgspec.msgpack.decode(saved, type=_State).health.newest_event)


def expiring_prefixes(prefix: bytes) -> tuple[bytes, ...]:
    """What the keys start with that grow with the events, and that progress deletes."""
    return prefix + CASES, prefix + TIMERS, prefix + TICKS


def expired_by(rules: Rules, newest_event: int, written: int) -> int:
    """When the expiring keys that were written at that time are gone: once progress, and the
    ticks released, have passed the result. Timers fire on whole seconds, hence the margin.
    """
    by_event = newest_event + max(rules.horizon_us, rules.settle_us)
    return max(by_event, written + rules.grace_us) + 2 * SECOND


class Engine:
    def __init__(
        self,
        rules: Rules,
        storage: Storage,
        prefix: bytes,
        on_ticks: Callable[[Release, Changes], None] | None = None,
    ) -> None:
        """Open the task whose keys start with `prefix`, or begin it.

        `on_ticks` takes the place of the engine's own drift detectors.
        """
        self._pinned_clock: int | None = None
        self._rules = rules
        self._storage = storage
        self._state_key, self._roster_key = prefix + _STATE_KEY, prefix + b"r"
        saved, roster = storage.get_many([self._state_key, self._roster_key])
        state = self._state = msgspec.msgpack.decode(saved, type=_State) if saved else _State()
        known = msgspec.msgpack.decode(roster, type=RosterState) if roster else RosterState()
        changes: Changes = {}
        self._roster = Roster(rules, known, state.models, state.health)
        self._windows = Windows(rules, state.windows, storage, prefix + b"n", changes)
        self._ledger = Ledger(rules, state.ledger, state.windows, storage, prefix + b"p")
        self._join = Join(rules, state.join, state.health, storage, prefix)
        self._drift = DriftWatch(rules, state.drift, storage, prefix)
        self._detectors = Detectors(rules, state.drift, storage, prefix)
        self._on_ticks = on_ticks or self._detectors.feed
        self._write(changes)

    @property
    def bookmark(self) -> bytes:
        """Where reading stood at the last write, in the reader's own words."""
        return self._state.bookmark

    @property
    def newest_event(self) -> int:
        return max(self._state.health.newest_event.values(), default=LONG_AGO)

    def labels_unread_before(self, time: int) -> None:
        """Note that labels up to `time` may have been missed, so silence there implies nothing."""
        self._state.join.labels_from = max(self._state.join.labels_from, time)

    def read(
        self, predictions: Batch[Prediction], labels: Batch[Label], now: int, bookmark: bytes = b""
    ) -> None:
        """Count the events. Those over a limit join their batch's rejections."""
        self.follow_clock(now)
        self._roster.admit(predictions, labels, now)
        self._ledger.admit(predictions)
        step = self._begin()
        self._tally("predictions", predictions)
        self._tally("labels", labels)
        if predictions.events:
            health, oldest = self._state.health, min(map(attrgetter("time"), predictions.events))
            if health.oldest_prediction is None or oldest < health.oldest_prediction:
                health.oldest_prediction = oldest
        self._join.add(predictions, labels, step)
        self._state.bookmark = bookmark
        self._commit(step, now)

    def advance(self, now: int, progress: int) -> bool:
        """Let time pass. `progress` is a time by which every event has been read.

        The work is bounded. False means that more is due: call again.
        """
        if self._rules.time_basis == "prediction":
            self._windows.slide(progress - self._rules.settle_us)
        self.follow_clock(now)
        step = self._begin()
        done = self._join.advance(progress, step)
        self._commit(step, now)
        if done:
            changes: Changes = {}
            release = self._drift.release(now, progress, list(self._state.models), changes)
            self._on_ticks(release, changes)
            done = release.through is not None
            self._roster.retire_idle_models(progress)
            self._write(changes)
            self._ledger.keep_in_memory(self._state.models)
        return done

    def pin_clock(self, time: int) -> None:
        """From now on the windows that end at the clock end at this time instead."""
        self._pinned_clock = time

    def follow_clock(self, now: int) -> None:
        """Slide the windows that end at the clock. The next step stores that."""
        now = self._pinned_clock or now
        if self._rules.time_basis == "label":
            self._windows.slide(now)
        self._ledger.follow(now)

    def snapshot(self) -> Snapshot:
        state = self._state
        read_from = state.health.oldest_prediction
        if read_from is not None:
            read_from = max(read_from, state.join.labels_from)
        return Snapshot(
            sorted(state.models),
            self._windows.snapshot(read_from),
            copy.deepcopy(state.health),
            {model: self._detectors.report(model) for model in state.models},
            self._ledger.snapshot(state.models),
        )

    def probabilities(self, model: str) -> ModelTallies | None:
        """Also of a model version that is no longer in use, which a snapshot leaves out."""
        return self._ledger.snapshot([model]).get(model)

    def _tally(self, stream: Stream, batch: Batch[Event]) -> None:
        health = self._state.health
        health.events[stream] += len(batch.events) + len(batch.rejections)
        health.passed_over[stream] += batch.passed_over
        rejected = health.rejected[stream]
        for rejection in batch.rejections:
            rejected[rejection.reason] = rejected.get(rejection.reason, 0) + 1
        for invalid in batch.invalid_scores:
            health.invalid_scores[invalid.reason] = health.invalid_scores.get(invalid.reason, 0) + 1
        if batch.events:
            newest = max(map(attrgetter("time"), batch.events))
            health.newest_event[stream] = max(newest, health.newest_event.get(stream, newest))

    def _begin(self) -> Step:
        self._state.steps += 1
        return Step(self._state.steps, self._windows.epoch, self._ledger.epoch)

    def _commit(self, step: Step, now: int) -> None:
        self._windows.apply(step.added, 1)
        self._windows.apply(step.removed, -1)
        self._ledger.record(step)
        self._drift.record(step, self._state.join.labels_from)
        for _, _, model, *_ in step.added.pairs:
            self._state.models[model] = now
        self._write(step.changes)

    def _write(self, changes: Changes) -> None:
        self._windows.save(changes)
        self._ledger.save(changes)
        changes[self._state_key] = msgspec.msgpack.encode(self._state)
        if self._roster.changed:
            changes[self._roster_key] = msgspec.msgpack.encode(self._roster.state)
            self._roster.changed = False
        self._storage.write(changes)

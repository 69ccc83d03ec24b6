"""One shard: a task runner between batches and commits. It does no I/O of its own.

- Its windows end at its watermark, which moves in whole seconds, and not at the clock. It reports
  every second that is recent, so that there is always one for which all shards have a report.
- All that it does is staged, and `seal` hands it over to be committed as one transaction. If that
  fails, the shard is thrown away and opened again from Kafka.
"""

import logging
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from monitor.config.task import TaskConfig
from monitor.engine.events import CLOCK_SLACK_US, LONG_AGO, SECOND
from monitor.engine.lookup import HeldCase, look_up
from monitor.engine.mistakes import KEPT, RecentMistakes
from monitor.engine.runner import TaskRunner
from monitor.engine.storage import Changes, Storage
from monitor.engine.ticks.status import DriftReport
from monitor.engine.ticks.ticks import TICK_US
from monitor.engine.ticks.watch import DriftWatch, TickRelease, WatchState
from monitor.outputs.notices import note_forgotten_probabilities
from monitor.outputs.rejections import RejectionLog
from monitor.service.cluster import messages
from monitor.service.cluster.journal import JournalWriter
from monitor.service.cluster.kafka.topics import expired_by
from monitor.service.cluster.messages import ShardBatch, Ticks
from monitor.service.cluster.reports import STATUS, ReportWriter, Status
from monitor.service.cluster.shards import keys
from monitor.service.cluster.shards.drift import DriftState, SummedDrift
from monitor.service.cluster.shards.intake import Intake, IntakeState
from monitor.service.cluster.shards.rewriting import Rewriting
from monitor.service.cluster.shards.storage import StagedStorage

log = logging.getLogger(__name__)

MAX_STAGED_KEYS = 50_000
MAX_RELEASES = 32  # of drift ticks, in one commit
SLICED_PER_MESSAGE = 2000  # cells
LEAST_MISTAKES = 250  # that a shard keeps, however many shards there are
PERIODS = 32  # in one horizon: a rebuild replays up to that fraction more than it needs

Frames = list[tuple[bytes, bytes]]


class CasesPeriod(Struct, array_like=True):
    """A run of the cases topic, from `offset` to the next period."""

    offset: int
    began: int
    written: int
    newest_event: int


class ShardState(Struct):
    position: int = 0  # in the events topic
    clock: int = LONG_AGO  # where the windows end
    # It trails the intake's while due work remains.
    watermark: int | None = field(name="progress", default=None)
    ticks_sent: int = LONG_AGO // TICK_US
    # Those that may hold open cases, oldest first.
    periods: list[CasesPeriod] = field(name="stretches", default_factory=list)
    intake: IntakeState = field(default_factory=IntakeState)
    drift: DriftState = field(default_factory=DriftState)
    fingerprints: Rewriting = field(default_factory=Rewriting)

    @classmethod
    def load(cls, lasting: dict[bytes, bytes], prefix: bytes) -> "ShardState":
        saved = lasting.get(prefix + keys.STATE)
        return msgspec.msgpack.decode(saved, type=cls) if saved else cls()

    @property
    def replay_from(self) -> int | None:
        """The offset from which the cases topic holds all that is on the disk, if anything is."""
        offsets = [self.fingerprints.offset, *(period.offset for period in self.periods)]
        return min((offset for offset in offsets if offset is not None), default=None)

    def note_deleted_cases(self, start: int) -> None:
        """The cases topic has nothing before this offset."""
        for period in self.periods:
            period.offset = max(period.offset, start)
        if self.fingerprints.offset is not None:
            self.fingerprints.offset = max(self.fingerprints.offset, start)
            self.fingerprints.round_offset = None


class Commit(NamedTuple):
    cases: Changes
    checkpoint: Frames
    counts: Frames
    ticks: list[bytes]  # for shard 0
    days: Changes


class ShardSpec(NamedTuple):
    """Which shard of which task this is."""

    number: int
    shards: int
    prefix: bytes
    task: TaskConfig
    stale_after_us: int
    worker: str
    shows_ids: bool = False


class Shard:
    """Drives a task runner by the watermark. The shard also receives its runner's drift counts."""

    def __init__(
        self, spec: ShardSpec, disk: Storage, lasting: dict[bytes, bytes], rejections: RejectionLog
    ) -> None:
        self._spec = spec
        self._rejections = rejections
        rules = self._rules = spec.task.rules()
        state = self.state = ShardState.load(lasting, spec.prefix)
        self._expiring = tuple(spec.prefix + start for start in keys.EXPIRING)
        self._storage = StagedStorage(disk, (*self._expiring, spec.prefix + keys.DAYS), lasting)
        watch = DriftWatch(rules, self._storage, spec.prefix, self)
        self._disk, kept = disk, max(KEPT // spec.shards, LEAST_MISTAKES) * spec.shows_ids
        self.mistakes = RecentMistakes(self._storage, spec.prefix, kept)
        on_mistakes = self.mistakes.add if kept else None
        runner = self._runner = TaskRunner(rules, self._storage, spec.prefix, watch, on_mistakes)
        if runner.forgot_probabilities and not spec.number:
            note_forgotten_probabilities(rejections.task)
        self.note = runner.note
        self.intake = Intake(state.intake, spec.task, runner.slice_paths)
        self._drift = SummedDrift(rules, state.drift, spec.shards, self._storage, spec.prefix)
        self._reporter = ReportWriter(rules)
        self._retired = runner.retired_counts()  # replaced whole when it changes
        self._checkpoints, self._counts = JournalWriter(), JournalWriter()
        self._published: dict[bytes, bytes] = {}
        self._count_frames: Frames = []
        self._ticks: list[bytes] = []
        self._has_warned = False
        self._has_advanced = False  # under these rules, whose waits may be shorter than the last

    @property
    def has_due_work(self) -> bool:
        return self.state.watermark != self.state.intake.watermark

    def take(self, value: bytes, now: int) -> None:
        """One record of the shard's partition of the events topic."""
        message: ShardBatch | Ticks = messages.decode(value)
        if isinstance(message, Ticks):
            self._drift.add(message)
            return
        self._follow_clock_back(now)
        tolerance_us = self._spec.stale_after_us
        if (message.origin.watermark or 0) > now + tolerance_us and not self._has_warned:
            self._has_warned = True
            log.warning("Another worker's clock is far ahead of this one's. Synchronise them.")
        self.intake.add(message, now, tolerance_us)
        while self.intake.recreated and self._spec.number == 0:
            log.warning(
                "Topic %s was recreated, so the counts have a gap.", self.intake.recreated.pop()
            )

    def work(self, now: int, steady_us: int) -> int:
        """Count what was taken and do some of what is due. Returns the number of events."""
        state, runner = self.state, self._runner
        self._follow_clock_back(now)
        runner.witness(now, steady_us, state.intake.newest_stamp)
        oldest = self._oldest_fresh(now)
        # In a backlog, so that the windows do not keep a bucket for all of its past.
        self._move_clock(self._oldest_fresh(self.intake.trusted_time(now)))
        size, (predictions, labels) = self.intake.size, self.intake.drain()
        runner.labels_unread_before(state.intake.labels_from)
        if size or any(own.passed_over or own.by_position for own in (predictions, labels)):
            runner.submit(predictions, labels, now)
            self._rejections.note(predictions, labels)
        while self.has_due_work and not self._is_full():
            wanted = max(oldest, state.clock, (state.watermark or LONG_AGO) + SECOND)
            self._move_clock(watermark := min(wanted, state.intake.watermark or LONG_AGO))
            if runner.advance(now, watermark, self._is_full) and self._drift.feed():
                state.watermark = watermark
                if watermark == wanted:
                    self._report(watermark, now)
        return size

    def seal(self, now: int, cases_end: int) -> Commit:
        """Call it right after `work`. `cases_end` is where the cases topic has got to."""
        if not self._count_frames:
            self._publish(self._published, now)
        self._note_period(now, cases_end)
        prefix, lifetime_us = self._spec.prefix + keys.FINGERPRINTS, expired_by(self._rules, 0, 0)
        self.state.fingerprints.go_on(self._storage, prefix, lifetime_us, now, cases_end)
        self._storage.write({self._spec.prefix + keys.STATE: msgspec.msgpack.encode(self.state)})
        cases, lasting = self._storage.unstage()
        checkpoint = self._checkpoints.add(lasting, self._storage.lasting)
        history = self._spec.prefix + keys.DAYS
        days = {key: cases.pop(key) for key in list(cases) if key.startswith(history)}
        commit = Commit(cases, checkpoint, self._count_frames, self._ticks, days)
        self._count_frames, self._ticks = [], []
        return commit

    def feed(self, release: TickRelease, state: WatchState, changes: Changes) -> None:
        """Send this shard's ticks to shard 0."""
        through = self.state.ticks_sent if release.through is None else release.through
        self._has_advanced = True
        sliced, sample = release.sliced, release.sample
        release = msgspec.structs.replace(release, sliced=None, sample=None)
        for run in sample.runs(-LONG_AGO) if sample else ():
            part = TickRelease([], None, release.models, sample=run)
            self._ticks.append(messages.encode(Ticks(self._spec.number, part)))
        for start in range(0, len(sliced), SLICED_PER_MESSAGE) if sliced else ():
            part = TickRelease(
                [],
                None,
                release.models,
                sliced and sliced.take(slice(start, start + SLICED_PER_MESSAGE)),
            )
            self._ticks.append(messages.encode(Ticks(self._spec.number, part)))
        if release.ticks or through != self.state.ticks_sent:
            self.state.ticks_sent = through
            self._ticks.append(messages.encode(Ticks(self._spec.number, release)))

    def reports(self, models: Sequence[str]) -> dict[str, DriftReport]:
        """Of the whole task, whichever model versions are in use here."""
        return self._drift.reports()

    def look_up(self, id_: bytes) -> HeldCase | None:
        """As last committed. Any thread may call it."""
        committed = StagedStorage(self._disk, self._expiring, self._storage.lasting.copy())
        return look_up(self._rules, committed, self._spec.prefix, id_)

    def _is_full(self) -> bool:
        return len(self._storage.staged) >= MAX_STAGED_KEYS or len(self._ticks) >= MAX_RELEASES

    def _report(self, watermark: int, now: int) -> None:
        snapshot = self._runner.snapshot()
        if snapshot.retired:
            self._retired = {**self._retired, **snapshot.retired}
        self._publish(self._reporter.write(watermark, snapshot, self._retired), now)

    def _oldest_fresh(self, now: int) -> int:
        return (now - self._spec.stale_after_us) // SECOND * SECOND

    def _follow_clock_back(self, now: int) -> None:
        """The watermark begins again if the clock was set back. The runner loses nothing by it."""
        state = self.state
        reached = max(state.clock, state.intake.newest_marker)
        if reached > now + max(self._spec.stale_after_us, CLOCK_SLACK_US):
            state.clock, state.watermark = self._oldest_fresh(now), None
            self.intake.follow_clock_back(now)
            for period in state.periods:
                period.began, period.written = min(period.began, now), min(period.written, now)

    def _move_clock(self, time: int) -> None:
        self.state.clock = max(self.state.clock, time)
        self._runner.slide(self.state.clock)

    def _publish(self, parts: dict[bytes, bytes], now: int) -> None:
        intake = self.state.intake
        status = Status(
            self._spec.worker,
            intake.applied,
            self.state.clock,
            intake.lost_offsets,
            intake.last_gap_time,
            now,
            self._rejections.recent(),
            intake.changed_at,
        )
        old, new = self._published, parts | {STATUS: msgspec.msgpack.encode(status)}
        changes: Changes = dict.fromkeys(old.keys() - new.keys())
        changes |= {key: value for key, value in new.items() if old.get(key) != value}
        self._published = new
        self._count_frames += self._counts.add(changes, new)

    def _note_period(self, now: int, cases_end: int) -> None:
        state, rules, periods = self.state, self._rules, self.state.periods
        expiring, newest_event = self._expiring, self._runner.newest_event
        expiring = tuple(own for own in expiring if own != self._spec.prefix + keys.FINGERPRINTS)
        if any(value and key.startswith(expiring) for key, value in self._storage.staged.items()):
            if not periods or now - periods[-1].began > expired_by(rules, 0, 0) // PERIODS:
                periods.append(CasesPeriod(cases_end, now, now, newest_event))
            last = periods[-1]
            last.written = max(last.written, now, state.intake.read_time)
            last.newest_event = newest_event
        tick = state.ticks_sent
        if self._spec.number == 0:
            tick = min(tick, state.drift.fed.released)
        passed = (
            (tick + 1) * TICK_US if self._has_advanced else LONG_AGO
        )  # never after the watermark
        state.periods = list(
            dropwhile(lambda s: expired_by(rules, s.newest_event, s.written) < passed, periods)
        )

"""The task runner, which a lone instance, a shard and `evaluate` all drive.

    witness    says what Kafka has shown of the time
    submit     counts a batch
    advance    lets time pass, up to a watermark
    snapshot   gives what has been counted

Each step ends in one write of the cases, the counts and the reader's offsets, so a crash leaves
the state as it was after some step. What a write means is up to the storage. Nothing here blocks
on anything else, and after an exception the runner must not be used again.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import msgspec

from monitor.engine import answers, keys, removals, upgrade
from monitor.engine.admission import Admission
from monitor.engine.aggregator import Aggregator
from monitor.engine.batch import Batch
from monitor.engine.confirmed_time import ConfirmedTime
from monitor.engine.days import DayCounter, note_key
from monitor.engine.events import CLOCK_SLACK_US, LONG_AGO
from monitor.engine.health import Health
from monitor.engine.join.case_store import Join
from monitor.engine.join.cases import Terms
from monitor.engine.mistakes import Mistakes
from monitor.engine.names import Names
from monitor.engine.rows import Delta
from monitor.engine.rules import Rules, ScoresSource
from monitor.engine.snapshot import ModelCounts, Snapshot, WindowStatus
from monitor.engine.storage import Changes, Keyspace, Step, Storage
from monitor.engine.ticks.watch import DriftWatch
from monitor.engine.windows import ALL, first_bucket

OnMistakes = Callable[[Mistakes, Step], None]


class TaskRunner:
    """One task's state, and the steps that change it."""

    def __init__(
        self,
        rules: Rules,
        storage: Storage,
        prefix: bytes,
        watch: DriftWatch,
        on_mistakes: OnMistakes | None = None,
    ) -> None:
        """Open the task whose keys start with `prefix`, or begin it."""
        self._on_mistakes = on_mistakes
        self._rules = rules
        self._space = Keyspace(storage, prefix)
        self._watch = watch
        self._state = upgrade.load_state(rules, self._space)
        self._time = ConfirmedTime(self._state)
        self._notes = deque[tuple[bytes, bytes]]()
        self.forgot_probabilities = self._open()
        self._shown = set(self._names.models.in_use)  # the model versions of the last snapshot

    def _open(self) -> bool:
        """Brings the state in line with the rules. Says whether that cost any probabilities."""
        rules, state, space = self._rules, self._state, self._space
        baseline_before, epochs_before = state.baseline, state.baseline_epochs
        removals.reopen(rules, state)
        state.cohorts_epoch = state.cohorts_epoch or state.arrivals_frame.epoch
        # Cells of probabilities go by the positive class, so they could no longer be taken back.
        was, state.scores_source = ScoresSource.parse(state.scores_source), rules.scores_source
        if is_other_subject := was.positive_class != rules.positive_class:
            state.scores_epoch = state.arrivals_frame.epoch
        self._names = Names(rules, state, space)
        self._admission = Admission(rules, state, self._names)
        upgraded = upgrade.CaseUpgrade(state, self._names)
        self._join = Join(rules, state, space.storage, space.prefix, upgraded)
        self._aggregator = Aggregator(rules, state, self._names, space)
        self._days = DayCounter(rules, state, self._names, space.under(keys.DAYS))
        has_forgotten = is_other_subject and self._aggregator.forget_probabilities()
        self._aggregator.follow_baseline(baseline_before, epochs_before)
        self._names.begin_step(state.arrivals_frame.kept_end)
        self._write({})
        return has_forgotten

    @property
    def offsets(self) -> bytes:
        """Where reading stood at the last write, in the reader's own words."""
        return self._state.offsets

    @property
    def slice_paths(self) -> list[str]:
        """Those that batches must have: the rules', and removed ones that are still counted."""
        return list(self._state.slice_epochs)

    @property
    def newest_event(self) -> int:
        return max(self._state.health.newest_event.values(), default=LONG_AGO)

    def labels_unread_before(self, time: int) -> None:
        """Note that labels up to `time` may have been missed, so silence there implies nothing."""
        if self._time.unconfirmed_us:
            time = min(time, self._state.confirmed_time)
        self._state.labels_from = max(self._state.labels_from, time)

    def note(self, day: int, name: bytes, note: bytes) -> None:
        """The next step stores it in the history, with that day. Any thread may call it."""
        self._notes.append((note_key(keys.DAYS, day, name), note))

    def witness(self, now: int, steady_us: int, newest_stamp: int) -> int:
        """Call it before anything else that is given `now`. Returns the confirmed time."""
        self._time.witness(now, steady_us, newest_stamp)
        return self._state.confirmed_time

    def slide(self, clock: int) -> None:
        """Move the windows that end at the clock. The next step stores that."""
        if self._rules.time_basis == "label":
            self._state.frame.move(clock, self._time.of(clock), 0)
        self._state.arrivals_frame.move(clock, self._time.of(clock), 0)
        self._aggregator.follow()

    def submit(self, predictions: Batch, labels: Batch, now: int, offsets: bytes = b"") -> None:
        """Count the events. Those over a limit join their batch's rejections."""
        with self._step(now) as step:
            self._state.offsets = offsets
            events = self._admission.admit(predictions, labels, self._time.of(now))
            if events.prediction_ids or events.label_ids:
                deltas = self._join.add(
                    events, self._terms(now, self._state.confirmed_watermark), step
                )
                self._count(deltas, now, step, predictions)

    def submit_whole_cases(self, predictions: Batch, labels: Batch, watermark: int) -> None:
        """Count ids that have no other events as they stand at `watermark`, and store no case."""
        self._slide_settled(watermark)
        with self._step(watermark) as step:
            events = self._admission.admit(predictions, labels, watermark)
            deltas = self._join.add_whole_cases(events, self._terms(watermark, watermark))
            self._count(deltas, watermark, step, predictions)

    def advance(
        self, now: int, watermark: int, should_pause: Callable[[], bool] = lambda: False
    ) -> bool:
        """Let time pass. `watermark` is a time by which every event has been read.

        Each step is bounded, and it may pause after any. False means that more is due.
        """
        confirmed = self._time.watermark(watermark, now)
        activity = self._state.health.activity
        activity.started = min(activity.started or now, now)
        if removals.are_due(self._state, now):
            self._open()
        self._slide_settled(confirmed)
        while True:
            with self._step(now) as step:
                due, done = self._join.take_due(terms := self._terms(now, confirmed), step)
                if due:
                    self._count(self._join.age(due, terms, step), now, step)
                # The watch reads from the store, so what it has just been told must be there.
                elif done and (
                    done := self._watch.advance(now, watermark, confirmed, self._names, step)
                ):
                    self._names.models.retire_idle(confirmed)
            if done and not due:
                return True
            if not done and should_pause():
                return False

    def snapshot(self) -> Snapshot:
        state, frame, windows = self._state, self._state.frame, []
        oldest = state.health.oldest_prediction
        for name, span in self._rules.windows_us.items():
            heard_from = max(frame.starts[span][1], state.labels_from)
            complete = oldest is not None and max(oldest, heard_from) <= frame.end - span
            windows.append(WindowStatus(name, complete, first_bucket(frame.end, span), frame.end))
        models = self._names.models
        counts = {
            entry.name: self._aggregator.counts(code) for code, entry in models.in_use.items()
        }
        changed = (self._aggregator.changed_models() | self._shown) - models.in_use.keys()
        self._shown = set(models.in_use)
        moves_at = frame.end + self._rules.settle_us
        stands_still = frame.clock > LONG_AGO and moves_at > frame.clock + CLOCK_SLACK_US
        return Snapshot(
            [*windows, WindowStatus(ALL, True, None, frame.end)],
            counts,
            self._names.dictionary(),
            msgspec.msgpack.decode(msgspec.msgpack.encode(state.health), type=Health),
            self._watch.consumer.reports(list(counts)),
            moves_at if stands_still else None,
            {models[code].name: self._aggregator.counts(code) for code in changed},
            self._time.unconfirmed_us if state.health.newest_event else 0,
        )

    def retired_counts(self) -> dict[str, ModelCounts]:
        """Of every model version that is not in use. Snapshots then tell of changes to them."""
        return {e.name: self._aggregator.counts(e.code) for e in self._names.models.retired()}

    def _slide_settled(self, watermark: int) -> None:
        if self._rules.time_basis == "prediction":
            self._state.frame.move(watermark, watermark, self._rules.settle_us)
            self._aggregator.follow()

    def _terms(self, now: int, watermark: int) -> Terms:
        state, names = self._state, self._names
        return Terms(
            self._rules,
            state.frame.epoch,
            names.implied_class,
            state.labels_from,
            now,
            self._time.unconfirmed_us,
            watermark,
            partial(answers.recode, names),
            tells_labels=self._on_mistakes is not None
            or self._rules.settles_early
            or self._rules.tests_early,
            baselines={own: partial(names.is_version, own) for own in state.baseline_epochs},
        )

    def _count(
        self, deltas: Iterable[Delta], now: int, step: Step, read: Batch | None = None
    ) -> None:
        """`read` has the predictions from which the deltas come, if they are new."""
        arrivals = []
        for delta in deltas:
            arrivals.append(delta.arrivals)
            self._aggregator.add(delta, self._days)
            self._state.health.add_delta(delta)
            self._state.health.activity.add_delta(delta, self._time.of(now))
            self._watch.record(delta, self._state.labels_from, self._names, step)
            if self._on_mistakes and (mistakes := Mistakes.of(delta, self._names)):
                self._on_mistakes(mistakes, step)
        if read and read.inputs and arrivals:
            self._watch.record_inputs(read, arrivals, step)

    @contextmanager
    def _step(self, now: int) -> Iterator[Step]:
        self._names.begin_step(self._time.of(now))
        yield (step := Step(self._state.serial))
        self._state.serial = step.serial
        self._write(step.changes)

    def _write(self, changes: Changes) -> None:
        self._names.keep_to_limits()
        self._aggregator.save()
        self._days.save()
        for _ in range(len(self._notes)):
            self._space.put(*self._notes.popleft())
        self._names.save()
        self._space.dump(keys.STATE, self._state)
        self._space.commit(changes)

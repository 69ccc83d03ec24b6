"""What a service would have found, had it read the files' events as they came.

Each event arrives at its own time. One runner, with the service's rules, goes through the period
and is judged at each look as a live task that is caught up. A service looks every ten seconds,
which would take hours for a year. So the looks are a step apart, with more where something is known
to happen: at each change of drift, and at the end of each long pause.
"""

import dataclasses
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec.structs import replace

from monitor.cli.evaluate.replay import PART_EVENTS, FileJob, Replay, open_replay
from monitor.cli.evaluate.time_order import Looks, TimeOrder
from monitor.config.task import TaskConfig
from monitor.config.values import Duration
from monitor.drift.detectors import Detectors
from monitor.drift.scratch_task import FirstFaults, ScratchTask
from monitor.engine.batch import Batch, gathered
from monitor.engine.columns import no_integers
from monitor.engine.events import DAY_US, LONG_AGO, STREAMS, Stream
from monitor.engine.rules import Rules
from monitor.engine.storage import scan_prefix
from monitor.errors import UsageError
from monitor.findings.checks.silence import LABELS_PATIENCE_US, PREDICTIONS_PATIENCE_US
from monitor.findings.finding import Finding
from monitor.findings.judgement import judgement_of
from monitor.findings.view import Reading, TaskView
from monitor.outputs.episodes import LOOK_INTERVAL_US, Backtest, Episode, Follower
from monitor.sources.files.parts import Inputs
from monitor.store.rocks import RocksStore
from monitor.syntax.times import format_time

ROUND_STEPS = "10s", "30s", "1m", "2m", "5m", "10m", "15m", "30m", "1h", "2h", "3h", "6h", "12h"
# A look costs about as much as counting a hundred events, so the default step goes by their number.
EVENTS_PER_STEP, FEWEST_STEPS, MOST_STEPS = 20, 1000, 4500
MAX_STEPS = 200_000  # with --step
MAX_PAUSES = 1000  # of each stream. The longest get looks of their own
LEAST_SILENCES_US = PREDICTIONS_PATIENCE_US, LABELS_PATIENCE_US  # unless the config sets limits
_SILENCES = "predictions_silent", "labels_silent"
_PREFIX = b"B"


def backtest_files(
    config: TaskConfig, inputs: Inputs, at: int | None = None, looks: Looks | None = None
) -> Backtest:
    """For a program, such as a benchmark. It prints nothing."""
    with open_replay(FileJob("backtest", config, inputs, at), shows_progress=False) as replay:
        return backtest(replay, replay.run(), looks or Looks())


def with_backlog_read(replay: Replay, whole: TaskView, start: int) -> TaskView:
    """Gives the detectors' reports to a view that was counted without them.

    They take most of the time, so the events up to `start` go through them only once. A copy of
    that runner goes on to the end, and a backtest from `start` may resume the runner itself.
    """
    rules, store = replay.config.rules(), replay.store
    stops = sorted({start - _wait_us(rules), start})
    events = _sorted(replay, [*stops, replay.at], b"R")
    task = ScratchTask(rules, store, FirstFaults(), prefix=_PREFIX)
    for time in replay.progress.track(stops, description="Learning what is normal"):
        events.run(task, time)
    # In a store of its own, because what is stored names whole keys, with their prefix.
    with RocksStore(replay.scratch / "copy") as copy:
        stored = scan_prefix(store, _PREFIX)
        while entries := list(islice(stored, 1000)):
            copy.write(dict(entries))
        rules = replace(replay.rules, awaits_more=False)
        task = ScratchTask(rules, copy, FirstFaults(), prefix=_PREFIX)
        events.run(task, replay.at)
        task.advance(replay.at)  # the first may have ended the wait that the backlog began
        drift = Detectors(rules, copy, _PREFIX).reports(list(whole.snapshot.drift))
    return dataclasses.replace(whole, snapshot=replace(whole.snapshot, drift=drift))


def backtest(replay: Replay, whole: TaskView, looks: Looks, *, resumes: bool = False) -> Backtest:
    """`whole` is the view of all that the files hold. It `resumes` after `with_backlog_read`."""
    if whole.period is None:
        raise UsageError(
            "--backtest needs events with a time, and none that was counted has one. Check "
            "`predictions.time`, `labels.time` and --at."
        )
    start, end = max(whole.period.start, looks.start or LONG_AGO), replay.at
    step_us = looks.step_us or _step_us(whole, end - start)
    steps, span = (
        range(start - start % step_us, end, step_us),
        f"From {format_time(start)} to {format_time(end)}",
    )
    if start > end:
        raise UsageError(f"{span} there is no time to backtest. Give an earlier --from.")
    if len(steps) > MAX_STEPS:
        raise UsageError(
            f"{span} there are {len(steps):,} steps, and the most is {MAX_STEPS:,}. Give a longer "
            "--step, a later --from or an earlier --at."
        )
    times = {start, end, *steps}
    for report in whole.snapshot.drift.values():
        times.update(map(whole.found_at, report.history))
    if step_us > LOOK_INTERVAL_US:
        times.update(_ends_of_pauses(replay, start, step_us))
    times = {time for time in times if start <= time <= end}
    episodes = sorted(_episodes(replay, times, resumes), key=lambda episode: episode.found)
    ignored = replay.config.alerts.ignore_versions
    return Backtest(start, end, step_us, episodes, ignored, _caveat(whole))


def _step_us(whole: TaskView, span_us: int) -> int:
    events = sum(whole.snapshot.health.events.values())
    steps = min(max(events // EVENTS_PER_STEP, FEWEST_STEPS), MOST_STEPS)
    if whole.config.alerts.has_objectives:  # which one short window may miss, and the next keep
        steps *= 2
    least_us, round_us = span_us // steps, (Duration.parse(text).us for text in ROUND_STEPS)
    return next((own for own in round_us if own >= least_us), least_us + -least_us % DAY_US)


def _batches(replay: Replay, title: str) -> Iterator[tuple[Stream, Batch]]:
    for part in replay.parts(title):
        for stream in STREAMS:
            for batch in gathered(replay.dated(part, stream), PART_EVENTS):
                yield stream, replace(batch, read_times=batch.times)


def _sorted(replay: Replay, stops: list[int], prefix: bytes) -> TimeOrder:
    events = TimeOrder(replay.store, stops, prefix)
    for stream, batch in _batches(replay, "Sorting"):
        events.add(stream, batch)
    return events


def _wait_us(rules: Rules) -> int:
    """With an implied label the detectors get only what had been read a grace period earlier."""
    return 0 if rules.implied_label is None else rules.grace_us


def _ends_of_pauses(replay: Replay, start: int, step_us: int) -> Iterator[int]:
    """Just before and after the end of each pause of a stream that might be a silence."""
    alerts, width_us = replay.config.alerts, max(LOOK_INTERVAL_US, step_us // 720)
    slots = {stream: no_integers() for stream in STREAMS}  # the ends of those that have events
    for stream, batch in _batches(replay, "Finding pauses"):
        times = batch.times.clip(start, replay.at)
        slots[stream] = np.union1d(slots[stream], times + -times % width_us)
    limits = alerts.predictions_silent_after, alerts.labels_silent_after
    for own, limit, least_us in zip(slots.values(), limits, LEAST_SILENCES_US, strict=True):
        longest = (gaps_us := np.diff(own)).argsort(kind="stable")[-MAX_PAUSES:]
        for end in own[1:][longest[gaps_us[longest] >= (limit.us if limit else least_us)]].tolist():
            yield from (end - width_us, end)


def _episodes(replay: Replay, looks: set[int], resumes: bool) -> Iterator[Episode]:
    """Each as it begins. It is cleared later."""
    config, rules = replay.config, replay.config.rules()
    waits = {time - wait_us for time in looks} if (wait_us := _wait_us(rules)) else set()
    looked_at = min(looks)
    stops = sorted(looks | {time for time in waits if time > looked_at})
    events, follower = _sorted(replay, stops, b"Q"), Follower()
    if resumes:
        deque(events.up_to(looked_at), 0)  # which the runner has read
    task = ScratchTask(rules, replay.store, FirstFaults(), prefix=_PREFIX)
    for time in replay.progress.track(stops, description="Backtesting"):
        snapshot = events.run(task, time)
        if time in waits:
            task.advance(time)  # the first may have ended a wait, and this begins the next
        if time in looks:
            reading = Reading(True, None, caught_up=True, watermark=time, checkpoint_time=time)
            view = TaskView(replay.name, config, snapshot, time, reading, is_for_later=True)
            for episode in follower.look(view)[0]:
                if episode.finding.code in _SILENCES:
                    _backdate(episode, view, max(looked_at, episode.began))
                yield episode
            looked_at = time


def _backdate(silence: Episode, view: TaskView, after: int) -> None:
    """A silence needs no event to begin, so the same counts tell when it would have been found."""

    def found_at(time: int) -> list[Finding]:
        findings = judgement_of(dataclasses.replace(view, time=time)).of_task
        return [each for each in findings if each.code == silence.finding.code]

    times = range(after - after % LOOK_INTERVAL_US + LOOK_INTERVAL_US, view.time, LOOK_INTERVAL_US)
    if (first := bisect_left(times, True, key=lambda time: bool(found_at(time)))) < len(times):
        silence.found, silence.finding = times[first], found_at(times[first])[0]


def _caveat(whole: TaskView) -> str | None:
    health = whole.snapshot.health
    if any(health.delay_counts) and not health.delay_sum_s:
        return (
            "The labels have their predictions' times, so they were taken to arrive at once. If "
            "they come later, so does every finding that needs them."
        )
    return None

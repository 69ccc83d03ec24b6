"""The scores of the past as OpenMetrics, for `promtool tsdb create-blocks-from openmetrics`.

Events are sorted on disk by the first point that they count for, and one runner goes through the
points in order. It forgets no id, so at each point it has counted what `evaluate --at` would.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from monitor.cli.evaluate.replay import PART_EVENTS, Replay
from monitor.cli.evaluate.time_order import Looks, TimeOrder
from monitor.drift.scratch_task import ScratchTask
from monitor.engine.batch import gathered
from monitor.engine.columns import no_integers
from monitor.engine.events import SECOND, STREAMS
from monitor.engine.storage import Changes, Storage, prefix_end
from monitor.errors import UsageError
from monitor.findings.view import TaskView
from monitor.outputs import metrics
from monitor.outputs.score_metrics import score_points
from monitor.syntax.times import format_time

MAX_POINTS = 200_000
BUFFERED_SAMPLES = 100_000
USUAL_STEP_US = 60 * SECOND


class SeriesSorter:
    """Samples come a time at a time, and OpenMetrics wants them a series at a time."""

    _PREFIX = b"H"

    def __init__(self, store: Storage, labels: Mapping[str, str]) -> None:
        self._store = store
        self._labels = labels
        self._names: set[str] = set()
        self._buffer: defaultdict[tuple[str, tuple[tuple[str, str], ...]], list[str]]
        self._buffer = defaultdict(list)
        self._samples = self._flushed = 0

    def add(self, view: TaskView) -> None:
        for name, labels, value in score_points(view, Counter()):
            # The detectors see a correction only if it comes before their tick is over, so in one
            # pass they could differ from `--at`.
            if "drift_" not in name:
                point = f" {metrics.number(value)} {view.time // SECOND}\n"
                self._buffer[name, tuple(labels.items())].append(point)
                self._names.add(name)
                self._samples += 1
        if self._samples - self._flushed > BUFFERED_SAMPLES:
            self.flush()

    def flush(self) -> None:
        changes: Changes = {}
        for (name, own), points in self._buffer.items():
            if clash := next((label for label, _ in own if label in self._labels), None):
                raise UsageError(
                    f"--extra-label: {metrics.PREFIX}{name} has `{clash}` already. "
                    "Use another name."
                )
            series = metrics.series(name, {**dict(own), **self._labels})
            key = self._PREFIX + series.encode() + self._samples.to_bytes(8)
            changes[key] = "".join(series + point for point in points).encode()
        self._store.write(changes)
        self._buffer.clear()
        self._flushed = self._samples

    def __iter__(self) -> Iterator[bytes]:
        helps = metrics.helps()
        for name in sorted(self._names):
            yield metrics.heading(name, helps[name]).encode()
            prefix = self._PREFIX + f"{metrics.PREFIX}{name}{{".encode()
            for _, lines in self._store.scan(prefix, prefix_end(prefix)):
                yield lines
        yield b"# EOF\n"


def backfill(
    replay: Replay, looks: Looks, labels: Mapping[str, str]
) -> tuple[SeriesSorter, TaskView]:
    """The history, and the task as it stands at `at`."""
    task = ScratchTask(replace(replay.rules, forgets=False), replay.store, replay.faults)
    points = _points(replay, looks)
    events = TimeOrder(replay.store, [*points, replay.at])
    for part in replay.parts("Sorting"):
        for stream in STREAMS:
            for batch in gathered(replay.batches(part, stream), PART_EVENTS):
                events.add(stream, replace(batch, rejections=[], invalid_scores=[], passed_over=0))
                task.read({stream: batch.take(no_integers())}, 0)  # those, which have no time

    def view_at(time: int) -> TaskView:
        return TaskView(replay.name, replay.config, events.run(task, time), time)

    history = SeriesSorter(replay.store, labels)
    for time in replay.progress.track(points, description="Scoring"):
        history.add(view_at(time))
    history.flush()
    return history, view_at(replay.at)


def _points(replay: Replay, looks: Looks) -> range:
    if not replay.is_dated:
        raise UsageError(
            "No usable event has a time, so there is no history. Run without --format "
            "openmetrics to see what was read."
        )
    oldest = min(side.oldest for side in replay.sides.values())
    start, step_us = max(oldest, looks.start or oldest), looks.step_us or USUAL_STEP_US
    points = range(start + -start % step_us, replay.at + 1, step_us)
    span = f"From {format_time(start)} to {format_time(replay.at)}"
    if not points:
        raise UsageError(f"{span} there is no point. Give a shorter --step, or a later --at.")
    if len(points) > MAX_POINTS:
        raise UsageError(
            f"{span} there are {len(points):,} points, and the most is {MAX_POINTS:,}. Give a "
            "longer --step, a later --from or an earlier --at."
        )
    return points

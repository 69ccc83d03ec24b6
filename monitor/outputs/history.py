"""Scores for each step of a window or of days, and the period of a review, as a query asks.

A bad parameter raises UsageError.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import pairwise

from msgspec import UNSET

from monitor.config.sections import parse_days
from monitor.config.values import Duration, in_largest_unit, parse_time
from monitor.decode.records import verbatim
from monitor.engine.counts import confusion
from monitor.engine.days import Counted
from monitor.engine.events import split_model
from monitor.engine.names import Dictionary
from monitor.engine.sparse_counts import LazySum
from monitor.engine.windows import PARTS
from monitor.errors import TooLarge, UsageError
from monitor.findings.periods import MOST_VERSIONS, ReviewedPeriod, Timeline, earlier
from monitor.findings.view import TaskView
from monitor.outputs import schema
from monitor.outputs.bounds import CLASS_CELLS, admit, paced, size_of
from monitor.outputs.report import heading, is_wanted, json_step
from monitor.scores.summary import Summary
from monitor.syntax.times import format_time

Query = Mapping[str, str]

STEP_CELLS = 50  # what the scores of a step count for, however few its classes are
READ_FOR_A_CELL = 10  # stored cells, which are only added up


def _parsed(name: str, parse: Callable[[str], int], text: str) -> int:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"{name}: {verbatim(text)} {error}.") from None


def _step_size(counts: LazySum) -> int:
    cells, classes = size_of(counts, confusion.LAYOUT)
    return STEP_CELLS + cells + CLASS_CELLS * classes


class _BoundedTimeline(Timeline):
    """Reads the versions that the query wants. Raises TooLarge before one answer has too much."""

    def __init__(self, task: TaskView, query: Query, remedy: str, most_scored: int | None) -> None:
        super().__init__(task, _parsed("at", parse_time, query["at"]) if "at" in query else None)
        self._query, self._remedy, self._most_scored = query, remedy, most_scored
        self._stored = self._scored = 0

    def read(self, days: range, with_slices: bool) -> Counted:
        counted = self.reader.read(days, with_slices, self._takes)
        sizes = [size_of(own, confusion.LAYOUT) for own in counted.counts.values()]
        scored = heapq.nlargest(self._most_scored or len(sizes), (n for _, n in sizes))
        self._scored += sum(cells for cells, _ in sizes)
        self._scored += sum(STEP_CELLS + CLASS_CELLS * classes for classes in scored)
        self._admit()
        return counted

    def _takes(self, model: str, cells: int) -> bool:
        if wanted := is_wanted(model, self._query):
            self._stored += cells
        self._admit()
        return wanted

    def _admit(self) -> None:
        admit([self._scored, self._stored // READ_FOR_A_CELL], self._remedy)


def period(task: TaskView, query: Query) -> ReviewedPeriod:
    length = _parsed("period", parse_days, query.get("period", "7d"))
    remedy = "Ask for a shorter period, or narrow it with `model` and `version`."
    return ReviewedPeriod(_BoundedTimeline(task, query, remedy, MOST_VERSIONS), length)


def history(task: TaskView, query: Query) -> schema.HistoryJson:
    name = query.get("window", "")
    is_of_days = name.endswith(("d", "w")) and name not in task.config.window_names
    if is_of_days or query.keys() & {"at", "slice", "slice_value"}:
        return of_days(task, query)
    span = _window(task, query.get("window"))
    window = next(each for each in task.snapshot.windows if each.name == span.text)
    runs = _runs(span, query["step"]) if "step" in query else PARTS
    edges = [*(task.bucket_start(window, n * PARTS // runs) for n in range(runs)), window.end]
    wanted = [model for model in task.snapshot.models if is_wanted(model, query)]
    admit(
        (_step_size(own.counts) for model in wanted for own in task.history(window, model, runs)),
        "Narrow it with `model` and `version`, or ask for a longer `step`.",
    )
    models = []
    for model in wanted:
        steps = paced(zip(pairwise(edges), task.history(window, model, runs), strict=True))
        scored = [json_step(task.config, *ends, own.confusion) for ends, own in steps]
        models.append(schema.VersionHistoryJson(*split_model(model), scored))
    return schema.HistoryJson(*heading(task), window.name, window.complete, models)


def _window(task: TaskView, name: str | None) -> Duration:
    windows = {w.text: w for w in sorted(task.config.windows, key=lambda window: -window.us)}
    if not windows:
        raise UsageError("Only a window with a length has a history. Add one to `windows`.")
    if name is not None and name not in windows:
        valid = f"{' or '.join(windows)}, or a number of days such as 90d"
        raise UsageError(f"window: {verbatim(name)} has no history. Use {valid}.")
    return windows[name or next(iter(windows))]


def _runs(window: Duration, step: str) -> int:
    """A bucket cannot be split, so a step is a whole number of them."""
    steps = {
        window.us // runs: runs
        for runs in range(PARTS, 0, -1)
        if PARTS % runs == 0 and window.us % (runs * 1000) == 0
    }
    try:
        return steps[Duration.parse(step).us]
    except (KeyError, ValueError):
        valid = ", ".join(in_largest_unit(us) for us in steps)
        raise UsageError(
            f"step: {verbatim(step)} does not cut the {PARTS} buckets of {window.text} into equal "
            f"runs. Use one of {valid}."
        ) from None


def of_days(task: TaskView, query: Query) -> schema.HistoryJson:
    """The newest steps that fit in one answer."""
    days, length = (_parsed(key, parse_days, query.get(key, "1d")) for key in ("window", "step"))
    name, value = query.get("slice"), query.get("slice_value")
    if (name, value) != (None, None) and (name not in task.config.slices or value is None):
        raise UsageError("Give both `slice`, as one of the task's slices, and `slice_value`.")
    remedy = "Narrow it with `model` and `version`, or ask for a shorter `step`."
    timeline = _BoundedTimeline(task, query, remedy, None)
    current, spans, rest = timeline.current(length), [], None
    for step in filter(timeline.reaches, (earlier(current, n) for n in range(1 - -days // length))):
        try:
            spans.append(timeline.span(step, with_slices=name is not None))
        except TooLarge:
            if not spans:
                raise
            rest = format_time(timeline.reader.edge(step.start) + task.rules.settle_us)
            break
    found = defaultdict[str, list[schema.StepJson]](list)
    for span in reversed(spans):
        counts, names = span.counted
        chosen = name and (task.config.slices[name].text, value)
        only = {code: own for code, own in names.slice_values.items() if own == chosen}
        for model, own in paced(counts.items()):
            summary = Summary(own, Dictionary(names.classes, only), task.rules)
            for matrix in summary.slices(chosen[0]).values() if chosen else [summary.plain]:
                if matrix.cells:
                    found[model].append(json_step(task.config, span.start, span.end, matrix))
                    found[model][-1].complete = span.is_whole
    models = [schema.VersionHistoryJson(*split_model(m), found[m]) for m in sorted(found)]
    is_complete = not rest and timeline.start <= timeline.reader.edge(current.start - days)
    return schema.HistoryJson(*heading(task), f"{days}d", is_complete, models, rest or UNSET)

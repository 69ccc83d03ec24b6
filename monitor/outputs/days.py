"""What the API and the page ask of the daily history. A bad parameter raises UsageError."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import msgspec

from monitor.config.history import parse_days
from monitor.config.values import parse_time
from monitor.decode.records import verbatim
from monitor.engine.events import split_model
from monitor.errors import UsageError
from monitor.findings.periods import ReviewedPeriod, Timeline, earlier
from monitor.findings.view import TaskView
from monitor.outputs import schema
from monitor.outputs.report import heading, json_step
from monitor.syntax.times import format_time

MOST_CELLS = 100_000  # in one answer. A class counts for ten


def _parsed(name: str, parse: Callable[[str], int], text: str) -> int:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"{name}: {verbatim(text)} {error}.") from None


def _timeline(task: TaskView, query: Mapping[str, str], give_way: Callable[[], None]) -> Timeline:
    return Timeline(
        task, _parsed("at", parse_time, query["at"]) if "at" in query else None, give_way
    )


def period(
    task: TaskView, query: Mapping[str, str], give_way: Callable[[], None] = lambda: None
) -> ReviewedPeriod:
    length = _parsed("period", parse_days, query.get("period", "7d"))
    return ReviewedPeriod(_timeline(task, query, give_way), length)


def history(
    task: TaskView, query: Mapping[str, str], give_way: Callable[[], None]
) -> schema.HistoryJson:
    days, length = (_parsed(key, parse_days, query.get(key, "1d")) for key in ("window", "step"))
    name, value = query.get("slice"), query.get("slice_value")
    if (name, value) != (None, None) and (name not in task.config.slices or value is None):
        raise UsageError("Give both `slice`, as one of the task's slices, and `slice_value`.")
    timeline = _timeline(task, query, give_way)
    current, found = timeline.current(length), defaultdict[str, list[schema.StepJson]](list)
    cells, rest, steps = 0, None, 1 + -(-days // length)
    for step in filter(timeline.reaches, (earlier(current, n) for n in range(steps))):
        if cells > MOST_CELLS:
            rest = format_time(timeline.reader.edge(step.start) + task.rules.settle_us)
            break
        span = timeline.span(step, with_slices=name is not None)
        for model, summary in span.summaries.items():
            own, version = split_model(model)
            if (query.get("model", own), query.get("version", version)) == (own, version):
                matrix = (
                    summary.slices(task.config.slices[name].text).get(value or "")
                    if name
                    else summary.plain
                )
                if matrix and matrix.cells:
                    made = json_step(task.config, span.start, span.end, matrix)
                    found[model].append(msgspec.structs.replace(made, complete=span.is_whole))
                    cells += len(matrix.cells) + 10 * len(matrix.classes)
    models = [schema.VersionHistoryJson(*split_model(m), found[m][::-1]) for m in sorted(found)]
    is_complete = not rest and timeline.start <= timeline.reader.edge(current.start - days)
    return schema.HistoryJson(
        *heading(task), f"{days}d", is_complete, models, rest or msgspec.UNSET
    )

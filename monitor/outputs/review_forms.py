"""The report on a period for people, which the terminal and the page share, and for programs."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from monitor.engine.events import SECOND, SEPARATOR
from monitor.findings import wording
from monitor.findings.finding import State
from monitor.findings.wording import NOTHING, decimal, model_title, percent, signed
from monitor.outputs.metrics import exposition
from monitor.outputs.review import BreakdownJson, PeriodJson, ReviewedJson, ReviewJson
from monitor.outputs.rows import span
from monitor.syntax.text import spreadsheet_text
from monitor.syntax.times import parse_time_us

MAX_PARTS = 15  # rows of a table. The others are added up in one
FIRST_EPISODES = 3
_FORMATS = {"pairs": wording.amount, "predictions": wording.amount, "label_coverage": percent}
_SUBJECT = "model", "model_version", "class", "slice", "slice_value", "beta", "measure"
_COLUMNS = "value", "lower", "upper", "before", "usual_lower", "usual_upper"
_STATES: dict[str, State] = {"needed": "warning", "unknown": "unknown", "none": "healthy"}
_CUT_SHORT = (
    "The task is large, so only {:,} of the earlier periods were read. The API's `model` and "
    "`version` give more of one version's."
)
MARKS = {"critical": "Alarm", "warning": "Warning"}

_Number = tuple[str, dict[str, str], list[float | None]]  # a name, a subject, the first `_COLUMNS`


class Section(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    names: int = 1  # how many columns hold text


def period_title(period: PeriodJson) -> str:
    return period.title + ("" if period.complete else ", in part")


def has_before(report: ReviewJson) -> bool:
    return any(own.before is not None for version in report.models for own in version.figures)


def state(report: ReviewJson) -> State:
    if any(
        own.severity == "critical" for each in (report.findings, report.episodes) for own in each
    ):
        return "alarm"
    return _STATES[report.attention]


def first_screen(report: ReviewJson) -> Iterator[tuple[str, str]]:
    """What follows the verdict: sentences, each after its severity if it has one."""

    def whose(subject: Mapping[str, str]) -> str:
        if "model" not in subject or len(report.models) == 1:
            return ""
        return f"Model {model_title(subject['model'] + SEPARATOR + subject['model_version'])}: "

    found = [(own.severity, whose(own.subject) + own.summary) for own in report.findings]
    yield from (urgent := [own for own in found if own[0] != "info"])
    episodes = sorted(report.episodes, key=lambda own: own.severity != "critical")
    for own in episodes[:FIRST_EPISODES]:
        yield own.severity, f"Raised at {_clock(own.found)}. {whose(own.subject)}{own.summary}"
    if more := len(episodes[FIRST_EPISODES:]):
        yield "info", f"The last table has {more:,} more that the monitor raised."
    for version in report.models:
        subject = {"model": version.model, "model_version": version.model_version}
        yield "", whose(subject) + version.explanation
    yield from found[len(urgent) :]
    if not report.watched:
        yield "info", "The service was not running on all of these days, so alarms may be missing."
    if report.cut_short:
        yield "info", _CUT_SHORT.format(len(report.models[0].trend) - 1 if report.models else 1)


def sections(version: ReviewedJson, report: ReviewJson) -> Iterator[Section]:
    rows = []
    for own in version.figures:
        text = _FORMATS.get(own.name, wording.cost_text if "cost" in own.name else decimal)
        value, before = (NOTHING if n is None else text(n) for n in (own.value, own.before))
        interval, usual = (" to ".join(map(text, ends or ())) for ends in (own.bounds, own.usual))
        rows.append([own.title, value, interval, before, usual])
    now, earlier = ("" if own.complete else ", in part" for own in (report.period, report.before))
    header = ["Score", f"Now{now}", "95 % interval", f"Before{earlier}", "Usual"]
    for section in Section("Scores", header, rows), *map(_breakdown, version.breakdowns):
        yield _without_empty_columns(section)


def _without_empty_columns(section: Section) -> Section:
    columns = zip(section.header, *section.rows, strict=True)
    filled = (own for own in columns if not {*own[1:]} <= {"", NOTHING})
    header, *rows = map(list, zip(*filled, strict=True))
    return section._replace(header=header, rows=rows)


def _breakdown(breakdown: BreakdownJson) -> Section:
    parts = breakdown.parts
    largest = sorted(parts, key=lambda own: -abs(own.performance) - abs(own.mix))
    largest = largest[:MAX_PARTS] if largest[MAX_PARTS + 1 :] else largest
    others = [own for own in parts if own not in largest]
    rows = []
    for name, group in (
        *((own.name, [own]) for own in parts if own in largest),
        *([(f"{len(others):,} others", others)] if others else []),
        ("All together", parts),
    ):
        shares = (percent(sum(getattr(p, key) for p in group)) for key in ("share", "share_before"))
        own, is_one = group[0], len(group) == 1
        scores = [decimal(own.value), decimal(own.before), span(own.usual)] if is_one else 3 * [""]
        performance, mix = sum(p.performance for p in group), sum(p.mix for p in group)
        terms = (f"{round(term, 4) + 0:+.4f}" for term in (performance, mix))
        rows.append([name, *scores, *shares, *terms])
    name = breakdown.slice or ("tag" if breakdown.of_tags else "class")
    score = "the recall of all tags" if breakdown.of_tags else "accuracy"
    change = signed(sum(own.performance + own.mix for own in parts))
    header = [name, "Accuracy" if breakdown.slice else "Recall", "Before", "Usual", "Share"]
    if not any(own.share_before for own in parts):  # so there is no change to divide
        return Section(f"{header[1]} by {name}", header, [row[: len(header)] for row in rows])
    header += ["Share before", "From its score", "From its share"]
    return Section(f"The change of {score} ({change}), by {name}", header, rows)


def episode_section(report: ReviewJson) -> Section:
    rows = []
    for own in report.episodes:
        whose = [own.subject[key] for key in ("model", "model_version") if key in own.subject]
        what = f"{MARKS[own.severity]}, {own.code}"
        what += f" of {model_title(SEPARATOR.join(whose))}" if whose else ""
        until = _clock(own.cleared) if own.cleared else "the end"
        rows.append([f"{_clock(own.found)} to {until}", f"{what}: {own.summary}"])
    return Section("Alarms and warnings during the period", ["When", "What"], rows, names=2)


def _clock(time: str) -> str:
    return wording.moment(parse_time_us(time), 0)


def _numbers(report: ReviewJson) -> Iterator[_Number]:
    for version in report.models:
        whose = {"model": version.model, "model_version": version.model_version}
        for own in version.figures:
            values = [own.value, *(own.bounds or (None, None)), own.before, *(own.usual or ())]
            yield own.name, whose | own.subject, values
        for breakdown in version.breakdowns:
            for part in breakdown.parts:
                kind, subject, score = "class", whose | {"class": part.name}, "recall"
                if name := breakdown.slice:
                    kind, score = "slice", "accuracy"
                    subject = whose | {"slice": name, "slice_value": part.name}
                values = [part.value, None, None, part.before, *(part.usual or ())]
                yield f"{kind}_{score}", subject, values
                yield f"{kind}_pairs", subject, [part.pairs]
                yield f"{kind}_share", subject, [part.share, None, None, part.share_before]
                yield f"{kind}_change_from_score", subject, [part.performance]
                yield f"{kind}_change_from_share", subject, [part.mix]


def as_csv(report: ReviewJson) -> str:
    """One row for each number, after those of the sentences."""
    file = io.StringIO()
    columns = ["task", "from", "to", "complete", "name", *_SUBJECT, *_COLUMNS, "text"]
    writer = csv.DictWriter(file, columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    period = report.period
    shared = report.task, period.start, period.end, str(period.complete).lower()
    texts = [("verdict", report.verdict), *first_screen(report)]
    texts += [("episode", ": ".join(row)) for row in episode_section(report).rows]
    rows: list[dict[str, object]] = [{"name": n or "explanation", "text": t} for n, t in texts]
    rows += [
        {"name": n, **s, **dict(zip(_COLUMNS, v, strict=False))} for n, s, v in _numbers(report)
    ]
    for row in rows:
        cells = [*zip(columns, shared, strict=False), *row.items()]
        writer.writerow({k: spreadsheet_text(v) if isinstance(v, str) else v for k, v in cells})
    return file.getvalue()


def as_metrics(report: ReviewJson, is_dated: bool) -> bytes:
    """Dated with the period's end, it is OpenMetrics."""
    states = {"complete": report.period.complete, "attention": report.attention != "none"}
    numbers: list[_Number] = [(name, {}, [float(is_so)]) for name, is_so in states.items()]
    found = [
        (f"period_{stem}_{column}".removesuffix("_value"), {"task": report.task, **subject}, value)
        for stem, subject, values in (*numbers, *_numbers(report))
        for column, value in zip(_COLUMNS, values, strict=False)
        if value is not None
    ]
    texts = {name: "See `monitor report`" for name, *_ in found}
    if not is_dated:
        return exposition(found, texts)
    end_s = parse_time_us(min(report.period.end, report.at)) / SECOND
    return exposition(found, texts, f" {end_s}") + b"# EOF\n"

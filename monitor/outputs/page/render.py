"""Finds the view that an address asks for, and fills its template. Everything is escaped."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from monitor import __version__
from monitor.decode.records import REASONS
from monitor.drift.detectors import MAX_HISTORY
from monitor.errors import UsageError
from monitor.findings import inputs, verdicts, wording
from monitor.findings.periods import ReviewedPeriod, earlier
from monitor.findings.view import StillReading, TaskView
from monitor.outputs import backtest_report, cases, costs, gaps, history, review_forms, tables
from monitor.outputs.bounds import give_way
from monitor.outputs.page import (
    assets,
    breakdown,
    charts,
    comparing,
    cost_curve,
    delays,
    overview,
    single_cases,
)
from monitor.outputs.page.address import PageAddress
from monitor.outputs.page.names import marked, prose
from monitor.outputs.page.version import ShownTask, each_once
from monitor.outputs.review import json_review
from monitor.scores import scores
from monitor.syntax.text import natural
from monitor.syntax.times import format_time

Href = Callable[[PageAddress], str | None]  # None for a view that cannot be reached
_PERIODS = {"1d": "By day", "7d": "By week", "28d": "By 4 weeks"}


class View(NamedTuple):
    template: str
    address: PageAddress
    title: str
    values: Mapping[str, Any] = {}
    waits_for: str | None = None  # why it has no numbers for now. An open page keeps its last


def key(address: PageAddress) -> str:
    """An element's id, by which a refresh finds it again when rows have changed places."""
    return "k" + hashlib.blake2s(address.query.encode(), digest_size=6).hexdigest()


def _printed(value: object) -> object:
    give_way()
    return wording.printable(value) if type(value) is str else value


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("monitor.outputs.page"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_printed,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals |= {"wording": wording, "REASONS": REASONS, "inputs": inputs}
_environment.globals |= {"probabilities": tables, "scores": scores, "charts": charts}
_environment.globals |= {"breakdown": breakdown, "overview": overview, "key": key}
_environment.globals |= {
    "verdicts": verdicts,
    "comparing": comparing,
    "delays": delays,
    "forms": review_forms,
    "costs": costs,
    "cost_curve": cost_curve,
    "gaps": gaps,
    "lasted": backtest_report.lasted,
}
_environment.globals |= {"cases": cases, "single_cases": single_cases, "MAX_HISTORY": MAX_HISTORY}
_environment.filters |= {
    "decimal": wording.decimal,
    "amount": wording.amount,
    "percent": wording.percent,
    "duration": wording.duration,
    "counted": wording.counted,
    "count": "{:,}".format,
    "marked": marked,
    "prose": prose,
    "each_once": each_once,
    "time": lambda time: format_time(time)[:19].replace("T", " ") + " UTC",
}


def find_view(tasks: Mapping[str, ShownTask], address: PageAddress) -> View:
    if not tasks:
        text = "The monitor is starting: it is opening its state and waiting for Kafka to answer."
        return View("waiting", address, "Starting", waits_for=text)
    if address.task is None:
        if len(tasks) > 1:
            return View("overview", address, "Overview", {"tasks": list(tasks.values())})
        address = address._replace(task=next(iter(tasks)))
    if (shown := tasks.get(address.task or "")) is None:
        return _missing(address, "task", address.task, PageAddress())
    address = address._replace(window=shown.address.window)
    values: dict[str, Any] = {"shown": shown, "task": shown.task}
    if shown.task.serving.withheld:
        reasons = (own.summary for own in shown.findings if own.effect == "no_evidence")
        why = next(reasons, shown.task.serving.withheld)
        return View("waiting", address, shown.task.name, values, str(why).replace("`", ""))
    if address.period is not None:
        return _review(shown, address, address.period)
    if address.case is not None:
        return View("case", address, address.case, values)
    if address.model is None:
        return View("task", address, shown.task.name, values)
    title = wording.model_title(address.model)
    if (version := shown.versions.get(address.model)) is None:
        return _missing(address, "model version", title, shown.address, values)
    values |= {"version": version}
    if (name := address.class_name) is not None:
        if not version.has_class(name):
            return _missing(address, "class", name, version.address, values)
        return View("class", address, name, values)
    if address.segment:
        if (segment := version.segment(address.segment)) is None:
            name = wording.segment_title(*address.segment)
            return _missing(address, "segment", name, version.address, values)
        template = "segment" if len(segment.values) == 1 else "crossed"
        return View(template, address, segment.title, values | {"segment": segment})
    return View("model", address, title, values)


def _review(shown: ShownTask, address: PageAddress, length: str) -> View:
    query = {"period": length} | ({"at": address.at} if address.at else {})
    try:
        period = history.period(shown.task, query)
    except (UsageError, StillReading) as error:
        return View("waiting", address, "History", waits_for=str(error))
    links = [("Now", shown.address), *_neighbours(period, address, length)]
    links += [(title, address.of_period(own, address.at)) for own, title in _PERIODS.items()]
    return View("review", address, shown.task.name, {"report": json_review(period), "links": links})


def _neighbours(
    period: ReviewedPeriod, address: PageAddress, length: str
) -> Iterator[tuple[str, PageAddress]]:
    timeline = period.timeline
    for title, own in ("Earlier", period.before.days), ("Later", earlier(period.now.days, -1)):
        if timeline.reaches(own) and (end := timeline.reader.edge(own.stop)) <= timeline.end:
            yield title, address.of_period(length, format_time(end + period.task.rules.settle_us))


def _missing(
    address: PageAddress,
    what: str,
    name: str | None,
    up: PageAddress,
    values: Mapping[str, Any] = {},
) -> View:
    return View(
        "missing", address, f"No such {what}", {**values, "what": what, "name": name, "up": up}
    )


def fill(view: View, href: Href, *, is_live: bool, has_overview: bool) -> Markup:
    values = {"shown": None, "backtest": None, **view.values, "view": view, "href": href}
    template = _environment.get_template(f"{view.template}.html")
    return Markup(template.render(values, is_live=is_live, has_overview=has_overview))


def document(body: Markup, title: str, time: int | None, **values: object) -> bytes:
    script, style = Markup(assets.SCRIPT), Markup(assets.STYLE)
    template = _environment.get_template("document.html")
    values |= {"script": script, "style": style, "policy": assets.POLICY, "release": __version__}
    return template.render(values, body=body, title=title, time=time).encode()


def _live_href(address: PageAddress) -> str:
    return f"?{address.query}"


def render_page(tasks: Sequence[TaskView], address: PageAddress) -> bytes:
    by_name = sorted(tasks, key=lambda task: natural(task.name))
    view = find_view({task.name: ShownTask(task, address.window) for task in by_name}, address)
    body = fill(view, _live_href, is_live=True, has_overview=len(tasks) > 1)
    time = tasks[0].time if tasks else None
    is_live = address.period is None  # the history is much work, and changes little
    return document(body, view.title, time, is_live=is_live, waits_for=view.waits_for)

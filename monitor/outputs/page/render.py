"""Finds the view that an address asks for, and fills its template. Everything is escaped.

Every view carries the script and the styles, under a policy that allows only them.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from monitor import __version__
from monitor.decode.records import REASONS
from monitor.drift.detectors import MAX_HISTORY
from monitor.engine.events import SEPARATOR
from monitor.errors import UsageError
from monitor.findings import inputs, verdicts, wording
from monitor.findings.finding import Name, Sentence
from monitor.findings.periods import ReviewedPeriod, earlier
from monitor.findings.view import StillReading, TaskView
from monitor.findings.wording import printable
from monitor.outputs import cases, history, review_forms, rows
from monitor.outputs.bounds import give_way
from monitor.outputs.episodes import Backtest, lasted
from monitor.outputs.page import breakdown, charts, overview, pictures
from monitor.outputs.page.address import PageAddress
from monitor.outputs.page.version import EXAMPLES, ShownTask, each_once
from monitor.outputs.review import ReviewJson, json_review
from monitor.scores import fairness, scores
from monitor.syntax.text import natural
from monitor.syntax.times import format_time, parse_time_us

Href = Callable[[PageAddress], str | None]  # None for a view that cannot be reached
_PERIODS = {"1d": "By day", "7d": "By week", "28d": "By 4 weeks"}
_PATH = re.compile(r"(.{12,}(?: > | / |::| \| ))(.+)", re.DOTALL)
MAX_DETAILED_VERSIONS = 10  # in a file: the worst, which have views of their classes and segments
MAX_PARTS = 20  # classes of one version with a view of their own, and as many segments


def _joined(*names: str) -> str:
    folder = resources.files(__package__) / "static"
    return "\n".join((folder / name).read_text("utf-8") for name in names)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_LIBRARIES = "uplot/uPlot.iife.min.js", "idiomorph/idiomorph.min.js"
SCRIPT = _joined(*_LIBRARIES, "charts.js", "sorting.js", "refresh.js")
STYLE = _joined("uplot/uPlot.min.css", "page.css")
POLICY = (
    f"default-src 'none'; script-src {_hash(SCRIPT)}; style-src {_hash(STYLE)}; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'"
)


def marked(name: str) -> Markup:
    """Names are never cut short. Of a place in a hierarchy, the last step stands out."""
    if found := _PATH.fullmatch(name := printable(name)):
        return Markup('<span class="path">{}</span>{}').format(*found.groups())
    return Markup.escape(name)


def prose(text: Sentence | str) -> Markup:
    """Names are bold, and what stands in our own backticks is code."""
    parts = (
        f"<b>{marked(part)}</b>".replace("`", "&#96;")
        if isinstance(part, Name)
        else Markup.escape(printable(part))
        for part in ([text] if isinstance(text, str) else text)
    )
    return Markup(re.sub("`([^`]*)`", r"<code>\1</code>", "".join(parts)))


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
_MODULES = breakdown, charts, inputs, overview, pictures, scores, verdicts, wording
_environment.globals |= {own.__name__.rpartition(".")[2]: own for own in _MODULES}
_environment.globals |= {"forms": review_forms, "shared_rows": rows, "key": key, "lasted": lasted}
_environment.globals |= {
    "EXAMPLES": EXAMPLES,
    "GAP_TITLES": fairness.TITLES,
    "IDS_ARE_HIDDEN": cases.IDS_ARE_HIDDEN,
    "MAX_HISTORY": MAX_HISTORY,
    "REASONS": REASONS,
    "SEPARATOR": SEPARATOR,
}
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
    if shown.task.serving.why_empty:
        reasons = (own.summary for own in shown.findings if own.effect == "no_evidence")
        why = next(reasons, shown.task.serving.withheld)
        return View("waiting", address, shown.task.name, values, str(why).replace("`", ""))
    if address.period is not None:
        return _review(shown, address, address.period)
    if address.case is not None:
        try:
            values["case"] = cases.case_report(shown.task, address.case)
        except cases.Refusal as refusal:
            values |= {"case": None, "why_not": str(refusal)}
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
    script, style = Markup(SCRIPT), Markup(STYLE)
    template = _environment.get_template("document.html")
    values |= {"script": script, "style": style, "policy": POLICY, "release": __version__}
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


def _addresses(shown: ShownTask) -> Iterator[PageAddress]:
    for position, version in enumerate(shown.worst_first):
        yield version.address
        if position < MAX_DETAILED_VERSIONS:
            parts = filter(None, map(version.address.of_finding, version.judgement.findings))
            yield from list(parts)[:MAX_PARTS]
            for row in breakdown.classes(version, version.confusion)[:MAX_PARTS]:
                yield version.address.of_class(row.name)
            for part in breakdown.slices(version)[:MAX_PARTS]:
                yield version.address.of_segment(part.name, part.value)
    yield shown.address  # the last is the one that shows until a link is followed


def render_file(
    task: TaskView, window: str, backtest: Backtest | None = None, is_framed: bool = False
) -> bytes:
    """A task's views as one file that needs no server. Its links lead to places within it.

    For a notebook's frame, it opens on the only model version, if there is just one.
    """
    shown = ShownTask(task, window)
    places = {address: f"view-{key(address)}" for address in _addresses(shown)}
    if is_framed and len(shown.versions) == 1:
        only = shown.worst_first[0].address
        places[only] = places.pop(only)

    def href(address: PageAddress) -> str | None:
        return f"#{places[address]}" if address in places else None

    sections = []
    for address, place in places.items():
        view = find_view({task.name: shown}, address)
        view = view._replace(values={**view.values, "backtest": backtest})
        body = fill(view, href, is_live=False, has_overview=False)
        sections.append(Markup('<div class="view" id="{}">{}</div>').format(place, body))
    values = {"is_live": False, "waits_for": None, "is_framed": is_framed}
    return document(Markup().join(sections), task.name, task.time, **values)


def render_review(report: ReviewJson) -> bytes:
    title = f"{report.task}: {report.period.title}"
    view = View("review", PageAddress(), title, {"report": report, "links": ()})
    body = fill(view, lambda _: None, is_live=False, has_overview=False)
    return document(body, title, parse_time_us(report.at), is_live=False, waits_for=None)

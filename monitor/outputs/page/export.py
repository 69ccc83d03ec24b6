"""A task's views as one file that needs no server. Its links lead to places within it."""

from collections.abc import Iterator

from markupsafe import Markup

from monitor.findings.view import TaskView
from monitor.outputs.episodes import Backtest
from monitor.outputs.page import breakdown
from monitor.outputs.page.address import PageAddress
from monitor.outputs.page.render import View, document, fill, find_view, key
from monitor.outputs.page.version import ShownTask
from monitor.outputs.review import ReviewJson
from monitor.syntax.times import parse_time_us

MAX_DETAILED_VERSIONS = 10  # the worst, which have views of their classes and segments
MAX_PARTS = 20  # classes of one version with a view of their own, and as many segments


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
    """For a notebook's frame, it opens on the only model version, if there is just one."""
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

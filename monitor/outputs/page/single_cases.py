"""The parts of the page that show ids: a view's recent mistakes, and one case."""

from typing import NamedTuple

from monitor.engine.events import SEPARATOR, split_model
from monitor.findings.view import Elsewhere, TaskView
from monitor.outputs import cases
from monitor.outputs.case_schema import CaseJson, MistakeJson, PredictionJson
from monitor.outputs.page.address import PageAddress

MAX_MISTAKES = 30


class Answer(NamedTuple):
    case: CaseJson | None
    why_not: str = ""


def recent_mistakes(task: TaskView, address: PageAddress) -> list[MistakeJson]:
    wanted = cases.Wanted(*split_model(address.model or ""), class_name=address.class_name)
    meanings = cases.slices_of(task.config, *address.segment) if address.segment else [{}]
    return cases.recent_mistakes(task, MAX_MISTAKES, *(wanted._replace(slices=m) for m in meanings))


def look_up(task: TaskView, id_: str) -> Answer:
    if task.ids is None:
        return Answer(None, cases.IDS_ARE_HIDDEN)
    if why := cases.why_never_held(task, id_):
        return Answer(None, why)
    held = task.ids.look_up(id_.encode())
    if isinstance(held, Elsewhere):
        return Answer(None, held.why)
    return Answer(held and cases.case_report(task, id_, held), cases.why_not_held(task))


def version_of(event: PredictionJson, case: PageAddress) -> PageAddress:
    model = event.model + SEPARATOR + event.model_version
    return PageAddress(case.task, model, window=case.window)

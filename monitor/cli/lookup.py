"""`monitor lookup`: what a running service holds for one id."""

from collections.abc import Iterator

from monitor.cli.remote import RemoteService
from monitor.findings.wording import printable
from monitor.outputs.cases import CaseJson, PlaceJson
from monitor.outputs.schema import to_json


def lookup(service: RemoteService, task: str | None, id_: str, as_json: bool) -> None:
    case = service.get(CaseJson, "tasks", service.task(task).task, "cases", id_)
    print(to_json(case, indent=2) if as_json else "\n".join(map(printable, _lines(case))))


def _lines(case: CaseJson) -> Iterator[str]:
    yield f"Case {case.id}, of task {case.task}"
    for each in case.predictions:
        yield ""
        yield f"Model {each.model}, version {each.model_version}: {each.counts_as}"
        yield f"  {each.why}"
        yield f"  Predicted   {_class(each.predicted_class)}, {_place(each)}"
        if each.true_class is not None:
            yield f"  True class  {_class(each.true_class)}"
        if slices := [f"{k} = {v}" for k, v in each.slices.items() if v is not None]:
            yield f"  Slices      {', '.join(slices)}"
        if each.weight != 1:
            yield f"  Weight      {each.weight:g}"
    yield ""
    yield "Labels, oldest first" if case.labels else "No label is held."
    yield from (f"  {_class(label.class_name)}, {_place(label)}" for label in case.labels)
    if case.unmatched:
        yield case.unmatched.why
    if not case.caught_up:
        yield "The task is not caught up, so more events may come."


def _class(name: str | list[str] | None) -> str:
    """None is an excluded prediction's, or a withdrawal's."""
    return f"[{', '.join(name)}]" if isinstance(name, list) else name or "(no class)"


def _place(event: PlaceJson) -> str:
    place = f"topic {event.topic}, partition {event.partition}, offset {event.offset}"
    return f"at {event.time} ({place})"

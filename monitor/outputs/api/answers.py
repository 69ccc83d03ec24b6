"""What each path of the API answers."""

from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from monitor.decode.records import listed, verbatim
from monitor.errors import UsageError
from monitor.findings.view import Elsewhere, Ids, StillReading, TaskView
from monitor.outputs import case_schema, cases, history, schema
from monitor.outputs.api.description import (
    MOST_MISTAKES,
    PREFIX,
    USUAL_MISTAKES,
    description,
    parameters_of,
)
from monitor.outputs.report import OMITTABLE, Extent, heading, is_wanted, json_report, task_entry
from monitor.outputs.review import json_review
from monitor.outputs.view_cache import ViewCache


class Refusal(Exception):
    """Becomes an answer with this status. The message names the cause and the remedy."""

    def __init__(self, status: int, message: str, elsewhere: Elsewhere | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.answer = schema.ErrorJson(message)
        if elsewhere and elsewhere.worker:
            self.answer.shard, self.answer.worker = elsewhere.shard, elsewhere.worker


def answer(view_cache: ViewCache, path: str, query: Mapping[str, str]) -> object:
    """`path` still has its percent escapes. Raises Refusal."""
    template, name, id_ = _match(path)
    if unknown := sorted(query.keys() - (known := parameters_of(template))):
        raise Refusal(
            400,
            f"There is no parameter {verbatim(unknown[0])}. It takes {', '.join(known) or 'none'}.",
        )
    if template == "/openapi.json":
        return description()
    tasks = _current(view_cache)
    if template == "/tasks":
        return schema.TasksJson([task_entry(task) for task in tasks])
    task = _named(tasks, name)
    if template == "/tasks/{name}/mistakes":
        return _mistakes(task, query)
    if template == "/tasks/{name}/cases/{id}":
        return _case(task, id_)
    if task.serving.withheld:
        raise Refusal(503, task.serving.withheld)
    try:
        if template == "/tasks/{name}/history":
            return history.history(task, query)
        if template == "/tasks/{name}/review":
            return json_review(history.period(task, query))
        return json_report(task, extent=_extent(task, query))
    except (UsageError, StillReading) as error:
        raise Refusal(400 if isinstance(error, UsageError) else 503, str(error)) from None


def _match(path: str) -> tuple[str, str, str]:
    """The path as the description writes it, the task's name, and the id."""
    match [unquote(part) for part in path.removeprefix(PREFIX).split("/")]:
        case ["", "openapi.json" | "tasks" as whole]:
            return f"/{whole}", "", ""
        case ["", "tasks", name]:
            return "/tasks/{name}", name, ""
        case ["", "tasks", name, "history" | "mistakes" | "review" as part]:
            return f"/tasks/{{name}}/{part}", name, ""
        case ["", "tasks", name, "cases", *id_] if id_:  # a proxy may have unescaped its slashes
            return "/tasks/{name}/cases/{id}", name, "/".join(id_)
    raise Refusal(
        404, f"There is no such path: see {PREFIX}/openapi.json. In a name, write / as %2F."
    )


def _current(view_cache: ViewCache) -> Sequence[TaskView]:
    if problem := view_cache.why_unhealthy():
        raise Refusal(503, problem)
    if not (tasks := view_cache.gathered()):
        raise Refusal(
            503, "The service has no current counts: it is starting, stopping or stalled."
        )
    return tasks


def _named(tasks: Sequence[TaskView], name: str) -> TaskView:
    for task in tasks:
        if task.name == name:
            return task
    names = listed([task.name for task in tasks], 20, verbatim)
    raise Refusal(404, f"There is no task {verbatim(name)}. The tasks are {names}.")


def _extent(task: TaskView, query: Mapping[str, str]) -> Extent:
    windows, omitted = task.config.window_names, query["omit"].split(",") if "omit" in query else []
    chosen = [query["window"]] if "window" in query else windows
    for key, given, valid in ("window", chosen, windows), ("omit", omitted, OMITTABLE):
        if unknown := [own for own in given if own not in valid]:
            raise UsageError(f"{key}: {verbatim(unknown[0])} is not one of {', '.join(valid)}.")
    return Extent([own for own in task.snapshot.models if is_wanted(own, query)], chosen, omitted)


def _mistakes(task: TaskView, query: Mapping[str, str]) -> case_schema.MistakesJson:
    note, limit = _ids(task).note, query.get("limit", str(USUAL_MISTAKES))
    if not (limit.isdecimal() and len(limit) < 10 and 1 <= int(limit) <= MOST_MISTAKES):
        raise Refusal(400, f"limit: {verbatim(limit)} is not a number from 1 to {MOST_MISTAKES}.")
    wanted = cases.Wanted(
        model=query.get("model"),
        model_version=query.get("version"),
        class_name=query.get("class"),
        true_class=query.get("true_class"),
        predicted_class=query.get("predicted_class"),
    )
    each = [wanted._replace(slices=slices) for slices in _segments(task, query)]
    found = cases.recent_mistakes(task, int(limit), *each)
    if not found and " " in query.get("slice_value", ""):
        note = " ".join(filter(None, [note, "If the value holds a +, write that as %2B."]))
    return case_schema.MistakesJson(*heading(task), note, found)


def _case(task: TaskView, id_: str) -> case_schema.CaseJson:
    held = _ids(task).look_up((id_ := id_.strip()).encode())
    if why := cases.why_never_held(task, id_):
        raise Refusal(404, why)
    if isinstance(held, Elsewhere):
        if held.worker is None:
            raise Refusal(503, f"{held.why} Try again.")
        raise Refusal(421, held.why, held)
    if held is None:
        behind = "" if task.is_caught_up else " The task is not caught up, so it may yet come."
        raise Refusal(404, cases.why_not_held(task) + behind)
    return cases.case_report(task, id_, held)


def _ids(task: TaskView) -> Ids:
    if task.ids:
        return task.ids
    if task.serving.withheld:  # a worker that has not joined has none, whatever its config
        raise Refusal(503, task.serving.withheld)
    raise Refusal(403, cases.IDS_ARE_HIDDEN)


def _segments(task: TaskView, query: Mapping[str, str]) -> list[dict[str, str]]:
    name, value = query.get("slice"), query.get("slice_value")
    if name is None and value is None:
        return [{}]
    if name is None or value is None:
        raise Refusal(400, "Give both `slice` and `slice_value`, or neither.")
    if not (found := cases.slices_of(task.config, name, value)):
        raise Refusal(
            400,
            f"There is no segment {verbatim(name)} = {verbatim(value)}. The task's slices are: "
            f"{listed(task.config.slices, 20, verbatim) or 'none'}. To cross two, join their "
            "names and their values with %2B, which stands for +.",
        )
    return found

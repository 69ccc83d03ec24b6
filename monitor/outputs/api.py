"""The read-only JSON API: its paths, their OpenAPI description, and what each answers."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from monitor import __version__
from monitor.decode.records import listed, verbatim
from monitor.errors import UsageError
from monitor.findings.view import StillReading, TaskView
from monitor.outputs import cases, history, schema
from monitor.outputs.cases import Refusal
from monitor.outputs.history import Query
from monitor.outputs.report import OMITTABLE, Extent, heading, is_wanted, json_report, task_entry
from monitor.outputs.review import ReviewJson, json_review
from monitor.outputs.view_cache import ViewCache

PREFIX = "/api/v1"
USUAL_MISTAKES = 100
MOST_MISTAKES = 10_000
_REF = "#/components/schemas/{name}"


class _Path(NamedTuple):
    operation: str
    summary: str
    answer: type
    parameters: Mapping[str, str] = {}  # of the query, with what each means
    errors: Mapping[str, str] = {}  # of its own, by status


_OF_VERSION = {"model": "Only this model", "version": "Only this model version"}
_IN_PATH = {"name": "The task's name", "id": "The case's id"}
_HIDDEN = {"403": "`http.show_ids` is not set"}
_PATHS = {
    "/tasks": _Path(
        "listTasks", "Every task and model version, with its state and findings", schema.TasksJson
    ),
    "/tasks/{name}": _Path(
        "getReport",
        "What `monitor evaluate` gives as JSON",
        schema.ReportJson,
        {
            **_OF_VERSION,
            "window": "Only this window",
            "omit": "Any of `classes`, `confusion` and `slices`, with commas. Those come empty",
        },
    ),
    "/tasks/{name}/history": _Path(
        "getHistory",
        "Exact scores for each run of a window's buckets, or of days",
        schema.HistoryJson,
        {
            "window": "One of the task's windows, but not `all`. By default the longest. Any other "
            "number of days, such as 90d, comes from the daily history",
            "step": "The length of a run, such as 7d: the window divided by 1, 2, 3, 4, 5, 6, 10, "
            "12, 15, 20, 30 or, by default, 60. The last run also has the bucket that is filling. "
            "From the daily history, any number of days, by default 1d",
            "at": "For days: the last step is the one that holds this time",
            "slice": "For days, with slice_value: only that value's pairs",
            "slice_value": "See `slice`",
            **_OF_VERSION,
        },
    ),
    "/tasks/{name}/review": _Path(
        "getReview",
        "What `monitor report` gives as JSON",
        ReviewJson,
        {
            "period": "Whole days, by default 7d",
            "at": "Take the last period that was whole then",
            **_OF_VERSION,
        },
    ),
    "/tasks/{name}/mistakes": _Path(
        "listMistakes",
        "A sample of the recent mistakes",
        cases.MistakesJson,
        {
            **_OF_VERSION,
            "class": "Only those with this class on either side, or with this tag wrong",
            "true_class": "Only those of this true class or tag",
            "predicted_class": "Only those predicted as this class or tag",
            "slice": "With slice_value, only this segment: a slice, or two joined by +",
            "slice_value": "Its value, or both values joined by +",
            "limit": f"How many at most: {USUAL_MISTAKES} by default, and up to {MOST_MISTAKES}",
        },
        _HIDDEN,
    ),
    "/tasks/{name}/cases/{id}": _Path(
        "getCase",
        "The events held for an id, what it counts as, and why",
        cases.CaseJson,
        errors={
            **_HIDDEN,
            "404": "There is no such task, or no event with this id is held",
            "421": "Another worker of the cluster holds the id",
        },
    ),
    "/openapi.json": _Path("getDescription", "This description", dict),
}
_ERRORS = {
    "400": "A parameter is unknown or not valid, or the answer would be too large",
    "401": "`http.basic_auth` is set, and the login is missing or wrong",
    "404": "There is no such task",
    "503": "There are no current counts, or too many requests are waiting. Try again",
}


def description() -> object:
    document = {
        "openapi": "3.1.0",
        "info": {
            "title": "classifier-monitor",
            "version": __version__,
            "description": "Read-only. A score that is 0/0 is null. A later release may add keys.",
        },
        "security": [{}, {"login": []}],
        "paths": {PREFIX + name: {"get": _operation(name, path)} for name, path in _PATHS.items()},
        "components": {
            "schemas": _schemas(),
            "securitySchemes": {"login": {"type": "http", "scheme": "basic"}},
        },
    }
    # The suffix only keeps our classes apart from the engine's. Clients have no use for it.
    return json.loads(re.sub(r'(?<=\w)Json"', '"', json.dumps(document)))


def _operation(template: str, path: _Path) -> dict[str, object]:
    in_path = {name: _IN_PATH[name] for name in re.findall(r"{(\w+)}", template)}
    errors = sorted({**_ERRORS, **path.errors}.items())
    return {
        "operationId": path.operation,
        "summary": path.summary,
        "parameters": [
            {
                "name": name,
                "in": "path" if name in in_path else "query",
                "required": name in in_path,
                "description": about,
                "schema": {"type": "string"},
            }
            for name, about in {**in_path, **path.parameters}.items()
        ],
        "responses": {
            "200": _response(path.summary, path.answer),
            **{status: _response(about, schema.ErrorJson) for status, about in errors},
        },
    }


def _response(about: str, answer: type) -> dict[str, object]:
    (reference,), _ = msgspec.json.schema_components([answer], ref_template=_REF)
    return {"description": about, "content": {"application/json": {"schema": reference}}}


def _schemas() -> dict[str, object]:
    answers = [schema.ErrorJson, *(path.answer for path in _PATHS.values())]
    _, found = msgspec.json.schema_components(answers, ref_template=_REF)
    for shape in schema.SCORED:
        _, own = msgspec.json.schema_components([schema.with_scores(shape)], ref_template=_REF)
        found[shape.__name__] = own[shape.__name__]
    return {name: {**own, "additionalProperties": False} for name, own in found.items()}


def answer(view_cache: ViewCache, path: str, query: Query) -> object:
    """`path` still has its percent escapes. Raises Refusal."""
    template, names = _match(path)
    if unknown := sorted(query.keys() - (known := _PATHS[template].parameters)):
        takes = ", ".join(known) or "none"
        raise Refusal(400, f"There is no parameter {verbatim(unknown[0])}. It takes {takes}.")
    if template == "/openapi.json":
        return description()
    if not (tasks := {task.name: task for task in view_cache.gathered()}):
        raise Refusal(
            503, "The service has no current counts: it is starting, stopping or stalled."
        )
    if not names:
        return schema.TasksJson([task_entry(task) for task in tasks.values()])
    if not (task := tasks.get(names[0])):
        others = listed(list(tasks), 20, verbatim)
        raise Refusal(404, f"There is no task {verbatim(names[0])}. The tasks are {others}.")
    try:
        if names[1:]:
            return cases.case_report(task, names[1].strip())
        if template.endswith("/mistakes"):
            return _mistakes(task, query)
        if task.serving.why_empty:
            raise Refusal(503, task.serving.why_empty)
        if template.endswith("/history"):
            return history.history(task, query)
        if template.endswith("/review"):
            return json_review(history.period(task, query))
        return json_report(task, extent=_extent(task, query))
    except (UsageError, StillReading) as error:
        raise Refusal(400 if isinstance(error, UsageError) else 503, str(error)) from None


def _match(path: str) -> tuple[str, list[str]]:
    """The path as the description writes it, and the task's name and the id that it has."""
    for template in _PATHS:
        # A proxy may have unescaped the slashes of an id.
        pattern = PREFIX + template.format(name="([^/]*)", id="(.*)")
        if found := re.fullmatch(pattern, path):
            return template, [unquote(part) for part in found.groups()]
    raise Refusal(
        404, f"There is no such path: see {PREFIX}/openapi.json. In a name, write / as %2F."
    )


def _extent(task: TaskView, query: Query) -> Extent:
    windows, omitted = task.config.window_names, query["omit"].split(",") if "omit" in query else []
    chosen = [query["window"]] if "window" in query else windows
    for key, given, valid in ("window", chosen, windows), ("omit", omitted, OMITTABLE):
        if unknown := [own for own in given if own not in valid]:
            raise UsageError(f"{key}: {verbatim(unknown[0])} is not one of {', '.join(valid)}.")
    return Extent([own for own in task.snapshot.models if is_wanted(own, query)], chosen, omitted)


def _mistakes(task: TaskView, query: Query) -> cases.MistakesJson:
    note, limit = cases.ids_of(task).note, query.get("limit", str(USUAL_MISTAKES))
    if not (limit.isdecimal() and len(limit) < 10 and 1 <= int(limit) <= MOST_MISTAKES):
        raise UsageError(f"limit: {verbatim(limit)} is not a number from 1 to {MOST_MISTAKES}.")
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
    return cases.MistakesJson(*heading(task), note, found)


def _segments(task: TaskView, query: Query) -> list[dict[str, str]]:
    name, value = query.get("slice"), query.get("slice_value")
    if name is None and value is None:
        return [{}]
    if name is None or value is None:
        raise UsageError("Give both `slice` and `slice_value`, or neither.")
    if not (found := cases.slices_of(task.config, name, value)):
        raise UsageError(
            f"There is no segment {verbatim(name)} = {verbatim(value)}. The task's slices are: "
            f"{listed(task.config.slices, 20, verbatim) or 'none'}. To cross two, join their "
            "names and their values with %2B, which stands for +.",
        )
    return found

import json
import random
import re
import threading
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import openapi_spec_validator
import pytest
from jsonschema import ValidationError
from sklearn.metrics import accuracy_score, f1_score

from monitor.clock import wall_time
from monitor.config.security import BasicAuth, Secret
from monitor.config.values import Address
from monitor.findings.view import LastSum, Reading
from monitor.outputs import view_cache
from monitor.outputs.guard import Guard
from monitor.outputs.server import HttpServer
from monitor.service.cluster.member import WorkerState
from tests.generate import jobs
from tests.support.api import Api, escaped
from tests.support.commands import monitor
from tests.support.evaluation import Evaluate, as_json_lines, iso, rows_of
from tests.support.oracle import L, P
from tests.support.processes import wait_for
from tests.support.scored import binary, multiclass, read_scored
from tests.support.service import connect, get
from tests.support.task import T0, Task, record

ROOT = Path(__file__).parents[2]
CAUGHT_UP = Reading(True, None, True, T0 * 10**6, None)


def post(server, task, reading=CAUGHT_UP, **changes):
    server.view_cache.post([replace(task.view(reading), **changes)])


def one_pair(**settings):
    (task := Task(**settings)).read_pairs({("a", "a"): 1})
    return task


def seconds(time):
    return datetime.fromisoformat(time).timestamp() - T0


def test_the_description_is_valid_openapi_and_leaves_no_object_open(api):
    openapi_spec_validator.validate(api.description)

    def objects(node):
        if isinstance(node, dict):
            yield from [node] if "object" in str(node.get("type")) else []
            for child in node.values():
                yield from objects(child)

    found = list(objects(api.description["components"]["schemas"]))
    assert len(found) > 20
    assert all(each.get("additionalProperties", True) is not True for each in found)


@pytest.mark.parametrize("change", [{"new": 1}, {"pairs": None}, {"to": "today"}])
def test_an_undescribed_key_or_value_fails_validation(server, api, change):
    post(server, one_pair())
    report = api("tasks/t")
    report["models"][0]["windows"]["all"] |= change
    with pytest.raises(ValidationError):
        api.validate("tasks/t", 200, report)


def empty():
    return Task()


def unsettled():
    return one_pair(time_basis="prediction")


def unlabelled():
    (task := Task(slices={"country": "country"})).read(P("x", 0, "a"), country="FR")
    return task


def weighted():
    task = Task(
        predictions={"weight": "w", "value": "amount"},
        slices={"country": "country"},
        betas=[0.5, 2],
        classes=["a", "b"],
        unknown_predictions="wrong",
    )
    task.read_pairs({("a", "a"): 9, ("b", "a"): 2, ("b", "?"): 1}, w=2.5, amount=10, country="BR")
    task.submit([record(b"{")], [])
    return task


def tags():
    task = Task(kind="multilabel")
    task.read(P("x", 0, ["a", "b"]), L("x", 0, ["a"]), P("y", 0, []), L("y", 0, []))
    return task


def scored(rows, **settings):
    task = Task(estimates={"min_pairs": 50}, **settings)
    for at in (0, 900):
        read_scored(task, rows, at)
    return task


def two_classes():
    return scored(binary(1, 200), positive_class="fraud")


def many_classes():
    return scored(multiclass(1, 200), top_k=[2])


def broken():
    task = Task(drift={"baseline_events": 1000})
    for turn in range(12):
        predicted = "b" if turn < 8 else "a"
        task.read_pairs({("a", "a"): 190, ("a", "b"): 10, ("b", predicted): 200})
        task.advance(task.now + 600)
    return task


@pytest.mark.parametrize(
    ("make", "key"),
    [
        (empty, "models"),
        (unsettled, "caught_up"),
        (unlabelled, "label_coverage"),
        (weighted, "value_recall"),
        (tags, "hamming_loss"),
        (two_classes, "best_threshold"),
        (many_classes, "estimated_macro_fbeta_error"),
        (broken, "began"),
        (jobs.fraud, "slice_gaps"),
    ],
)
def test_answers_fit_the_description(server, api, make, key):
    post(server, make())
    assert f'"{key}"' in json.dumps(api("tasks/t"))
    assert api("tasks/t/history", window="1h", step="20m")["window"] == "1h"
    assert api("tasks")["tasks"][0]["task"] == "t"


@pytest.mark.parametrize("recipe", ["fraud", "llm", "tagger"])
def test_what_evaluate_gives_fits_the_description_too(api, recipe, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/recipes" / recipe)
    files = "--predictions", "predictions.jsonl", "--labels", "labels.jsonl"
    api.validate("tasks/t", 200, json.loads(monitor("evaluate", *files, "--format", "json").output))


def random_pairs(size, span):
    rng = random.Random(1)
    return [
        (n, rng.randrange(span), rng.choice("abc"), rng.choice("aabc"), rng.choice([1, 2.5]))
        for n in range(size)
    ]


def test_a_task_gives_what_evaluate_gives(server, api, tmp_path, capsys):
    pairs = random_pairs(300, 7200)
    predictions = [P(f"#{n}", time, predicted) for n, time, _, predicted, _ in pairs]
    labels = [L(f"#{n}", time + 5, truth) for n, time, truth, *_ in pairs]
    (task := Task()).read(*predictions, *labels, at=7230)
    task.advance(7230)
    post(server, task)
    files = (as_json_lines(rows_of(events)) for events in (predictions, labels))
    report = api("tasks/t")
    of_files = Evaluate(tmp_path, capsys)(*files, "--at", iso(7230)).report
    # Only a service waits for more pairs.
    report["findings"] = [own for own in report["findings"] if own["code"] != "too_early"]
    assert report == of_files
    windows = report["models"][0]["windows"]
    assert (windows["1h"]["from"], windows["1h"]["to"]) == (iso(3600), iso(7230))
    assert (windows["all"]["from"], windows["all"]["to"]) == (None, iso(7230))


def test_windows_that_follow_the_watermark_end_where_cases_have_settled(server, api):
    task = one_pair(time_basis="prediction", join={"settle": "10m"})
    task.advance(700)
    post(server, task)
    assert {w["to"] for w in api("tasks/t")["models"][0]["windows"].values()} == {iso(100)}


@pytest.mark.parametrize(("step", "runs"), [({"step": "7d"}, 2), ({"step": "28h"}, 12), ({}, 60)])
def test_each_step_of_the_history_has_the_exact_scores_of_its_time(server, api, step, runs):
    now = 16 * 86_400
    task, pairs = Task(windows=["1h", "14d"], predictions={"weight": "w"}), random_pairs(1500, now)
    for weight in (1, 2.5):
        own = [pair for pair in pairs if pair[4] == weight]
        events = [e for n, at, t, p, _ in own for e in (P(f"#{n}", at, p), L(f"#{n}", at, t))]
        task.read(*events, at=now, w=weight)
    post(server, task)
    steps = api("tasks/t/history", **step)["models"][0]["steps"]
    whole = api("tasks/t")["models"][0]["windows"]["14d"]
    assert len(steps) == runs
    assert [s["from"] for s in steps] + [whole["to"]] == [whole["from"]] + [s["to"] for s in steps]
    assert sum(s["pairs"] for s in steps) == whole["pairs"]
    for s in steps:
        own = [pair for pair in pairs if seconds(s["from"]) <= pair[1] < seconds(s["to"])]
        _, _, truths, predicted, weights = zip(*own, strict=True)
        assert (s["pairs"], s["accuracy"], s["macro_f1"]) == pytest.approx(
            (
                len(own),
                accuracy_score(truths, predicted, sample_weight=weights),
                f1_score(truths, predicted, average="macro", sample_weight=weights),
            )
        )


def test_the_history_can_be_narrowed_to_a_model_or_version(server, api):
    (task := one_pair()).read_pairs({("a", "a"): 1}, model="n", model_version="2")
    post(server, task)
    for query, names in (({}, "mn"), ({"model": "m"}, "m"), ({"version": "2"}, "n")):
        assert [m["model"] for m in api("tasks/t/history", **query)["models"]] == list(names)


@pytest.mark.parametrize(
    ("path", "query", "status", "said"),
    [
        ("tasks/u", {}, 404, "There is no task 'u'. The tasks are 't'."),
        ("tasks/%FF", {}, 404, "There is no task"),
        ("tasks", {"window": "1h"}, 400, "There is no parameter 'window'. It takes none."),
        ("tasks/t", {"window": "2h"}, 400, "window: '2h' is not one of 5m, 1h, 24h, all."),
        ("tasks/t", {"omit": "slices,x"}, 400, "omit: 'x' is not one of classes, confusion,"),
        ("tasks/t/history", {"window": "all"}, 400, "Use 24h or 1h or 5m, or a number of days"),
        ("tasks/t/history", {"step": "1h"}, 400, "Use one of 24m, 48m, 72m, 96m, 2h, 144m, 4h"),
        ("tasks/t/history", {"step": "0"}, 400, "step: '0'"),
        ("tasks/t/history", {"step": "weekly"}, 400, "step: 'weekly'"),
    ],
)
def test_a_bad_request_is_told_what_would_do(server, api, path, query, status, said):
    post(server, one_pair())
    assert said in api.refusal(path, status, **query)


@pytest.mark.parametrize("path", ["/api/", "/api/v2/tasks", "/api/v1", "/api/v1/tasks/eu/fraud"])
def test_an_unknown_path_is_refused_in_json(server, path):
    status, body = get(server.url + path)
    assert (status, "write / as %2F" in json.loads(body)["error"]) == (404, True)


@pytest.mark.parametrize("name", ["eu/fraud", "t/history", "a b+c", "..", "50%2F?#", "詐欺 🙂"])
def test_any_task_name_can_be_asked_for(server, api, name):
    post(server, one_pair(), name=name)
    for path in ("", "/history"):
        assert api(f"tasks/{escaped(name)}{path}")["task"] == name


def test_a_name_may_be_sent_as_utf_8_without_escapes(server):
    post(server, one_pair(), name="詐欺")
    with connect(server, "GET /api/v1/tasks/詐欺 HTTP/1.0\r\n\r\n".encode()) as client:
        assert client.recv(12) == b"HTTP/1.1 200"


def test_the_api_needs_the_login():
    guard = Guard(auth=BasicAuth("u", Secret("p")))
    with HttpServer(Address("127.0.0.1", 0), view_cache.ViewCache(), guard) as server:
        post(server, one_pair())
        api = Api(server.url, Authorization="Basic dTpw")
        assert api("tasks/t")["caught_up"]
        api.headers = {}
        for path in ("tasks", "tasks/t", "tasks/u", "openapi.json"):
            assert "http.basic_auth" in api.refusal(path, 401)


def test_the_tasks_say_what_is_in_alarm(server, api):
    post(server, broken())
    (task,) = api("tasks")["tasks"]
    (model,) = task["models"]
    assert (task["state"], model["pairs"], model["drift"]["quality"]) == (
        "caught_up",
        4800,
        "active",
    )
    assert ("quality", "b") in [(alarm["kind"], alarm["class"]) for alarm in model["alarms"]]


def found_in(api):
    """By code. The report and the list of tasks must agree."""
    (task,), report = api("tasks")["tasks"], api("tasks/t")
    assert task["findings"] == report["findings"]
    ((state, reason),) = {(m["state"], m["reason"]) for m in task["models"] + report["models"]}
    found = {finding["code"]: finding for finding in task["findings"]}
    assert reason in [finding["summary"] for finding in task["findings"]]
    return state, found


def test_a_collapsed_class_and_a_missed_objective_are_findings(server, api):
    task = Task(alerts={"objectives": {"accuracy": 0.9}})
    task.read_pairs({("a", "a"): 300, ("b", "a"): 100, ("c", "c"): 100})
    post(server, task)
    state, found = found_in(api)
    assert (state, found["class_collapsed"]["severity"]) == ("alarm", "critical")
    subject = {"task": "t", "model": "m", "model_version": "unknown", "class": "b"}
    assert subject.items() <= found["class_collapsed"]["subject"].items()
    (missed,) = api("tasks")["tasks"][0]["models"][0]["missed_objectives"]
    assert (missed["score"], missed["value"], missed["verdict"]) == ("accuracy", 0.8, "missed")


def test_labels_that_have_stopped_are_a_finding(server, api):
    task = Task()
    for hour in range(24):
        task.advance(hour * 3600)
        if hour < 12:
            task.read_pairs({("a", "a"): 30, ("b", "b"): 30})
        else:
            task.read(*(P(f"{hour}/{n}", task.now, "a") for n in range(60)), at=task.now)
    post(server, task)
    state, found = found_in(api)
    assert state == "warning" and found["labels_silent"]["subject"]["task"] == "t"
    assert seconds(found["labels_silent"]["since"]) == pytest.approx(11 * 3600, abs=3600)


def test_a_task_that_is_behind_says_so_in_every_answer(server, api):
    post(server, one_pair(), Reading(False, "Kafka does not answer.", False, None, None))
    assert not api("tasks/t")["caught_up"] and not api("tasks/t/history")["caught_up"]
    (task,) = api("tasks")["tasks"]
    assert (task["state"], task["problem"]) == ("behind", "Kafka does not answer.")


def test_no_numbers_are_given_while_starting_withheld_stale_or_stuck(server, api):
    def refusals():
        return {api.refusal(path, 503) for path in ("tasks/t", "tasks/t/history")}.pop()

    task, now = one_pair(), wall_time()
    assert "starting" in refusals()
    post(server, task, serving=WorkerState(4, "A shard is late.", exports=True).serving(now))
    assert refusals() == "A shard is late."
    (listed,) = api("tasks")["tasks"]
    assert (listed["state"], listed["models"]) == ("withheld", None)
    last = LastSum(task.now_us - 600 * 10**6, task.now_us + 120 * 10**6)
    serving = WorkerState(4, "A shard is late.", last, exports=True).serving(now)
    post(server, task, serving=serving, reading=Reading(True, None, False, last.time, None))
    (listed,), report = api("tasks")["tasks"], api("tasks/t")
    (stale,) = (each for each in report["findings"] if each["code"] == "stale_sum")
    assert stale["figures"] == {"age_seconds": 600, "seconds_left": 120}
    assert listed["at"] == report["at"] == stale["since"] and not report["caught_up"]
    assert (listed["state"], listed["models"][0]["state"]) == ("withheld", "unknown")
    assert report["models"][0]["windows"]["all"]["pairs"] == 1
    assert "10 min old. Shards are being rebuilt for about 2 min more" in get(server.url)[1]
    assert not re.search("accuracy|progress", get(f"{server.url}/metrics")[1])
    post(server, task, serving=WorkerState(4, None).serving(now - 60 * 10**6))
    assert "stalled" in refusals()
    post(server, task)
    server.view_cache._posted_at -= view_cache.STUCK_AFTER_S + 1
    assert "stuck" in refusals() and "stuck" in api.refusal("tasks", 503)


def test_a_request_wakes_a_worker_that_does_not_export_and_gets_its_sum(server, api):
    task = one_pair()
    post(server, task, serving=WorkerState(4, "Gathering.").serving(wall_time()))

    def gather():
        wait_for(server.view_cache.is_page_open, 20)
        post(server, task, serving=WorkerState(4, None).serving(wall_time()))

    (worker := threading.Thread(target=gather)).start()
    assert api("tasks/t")["models"][0]["windows"]["all"]["pairs"] == 1
    worker.join()


def test_the_lines_in_the_docs_load_the_history_into_pandas(server):
    task = Task()
    for model, predicted in (("m", "a"), ("n", "b")):
        task.read_pairs({("a", predicted): 3}, model)
    post(server, task, name="default")
    page = (ROOT / "docs/reference/http.md").read_text()
    lines = re.search(r"```python\n(.*?)```", page, re.S)[1]
    exec(lines.replace("http://127.0.0.1:8464", server.url), names := {})
    assert names["f1"].shape == (6, 2)
    assert names["f1"].iloc[-1].tolist() == [1, 0]

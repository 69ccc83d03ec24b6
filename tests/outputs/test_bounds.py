"""Large answers are paged or refused, and keep neither other readers nor the counting waiting."""

import json
import threading
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

from monitor.engine.events import SECOND
from monitor.outputs import bounds, history, report
from tests.support.commands import monitor
from tests.support.processes import wait_for
from tests.support.service import connect, get
from tests.support.task import T0, Task

DAY = 86_400
MIDNIGHT = -T0 % DAY
DAYS = 6
CLASSES = [f"c{n}" for n in range(20)]


@pytest.fixture(scope="module")
def view():
    """On day n each class has n + 1 pairs, in each of three models."""
    task = Task(slices={"country": "country"}, alerts={"objectives": {"accuracy": 0.5}})
    for day in range(DAYS):
        task.now = MIDNIGHT + day * DAY
        for model in "abc":
            task.read_pairs({(name, name): day + 1 for name in CLASSES}, model, country="FR")
    task.advance(task.now + 1)
    return task.view()


@pytest.fixture
def limit(server, view, monkeypatch):
    def set_to(cells):
        monkeypatch.setattr(bounds, "MOST_CELLS", cells)
        server.view_cache.tasks = [replace(view)]  # of which nothing is worked out yet

    set_to(bounds.MOST_CELLS)
    return set_to


@pytest.mark.parametrize(
    ("path", "query", "remedy"),
    [
        ("tasks/t", {}, "`omit=classes,confusion,slices`"),
        ("tasks/t/history", {}, "a longer `step`"),
        ("tasks/t/history", {"window": "400d"}, "a shorter `step`"),
        ("tasks/t/review", {"period": "1d"}, "a shorter period"),
    ],
)
def test_too_large_an_answer_is_refused_before_anything_is_scored(
    api, limit, monkeypatch, path, query, remedy
):
    limit(500)
    monkeypatch.setattr("monitor.engine.confusion.Confusion.__init__", None)
    said = api.refusal(path, 400, **query)
    assert "over 500 cells" in said and "`version`" in said and remedy in said


def test_a_narrowed_answer_is_that_part_of_the_whole(api, limit):
    whole, steps = api("tasks/t"), api("tasks/t/history", step="24h")["models"]
    limit(500)
    assert api("tasks/t/history", step="24h", model="b")["models"] == steps[1:2]
    window = whole["models"][1]["windows"]["all"]
    only = whole | {"models": [whole["models"][1] | {"windows": {"all": window}}]}
    assert api("tasks/t", model="b", window="all") == only
    bare = api("tasks/t", omit="classes,confusion,slices")["models"][1]["windows"]["all"]
    assert bare == window | {"classes": {}, "confusion": {}, "slices": {}}
    values = api("tasks/t", omit="classes")["models"][1]["windows"]["all"]["slices"]["country"]
    assert values == {"FR": window["slices"]["country"]["FR"] | {"classes": {}}}


def test_the_pages_of_a_long_history_hold_each_day_once(api, limit):
    limit(1700)
    pages = [api("tasks/t/history", window="9d")]
    assert not pages[0]["complete"]
    assert pd.Timestamp(pages[0]["earlier"]).value // 1000 == (T0 + MIDNIGHT + 3 * DAY) * SECOND
    while "earlier" in pages[-1]:
        pages.append(api("tasks/t/history", window="9d", at=pages[-1]["earlier"]))
    pairs = [[step["pairs"] for step in page["models"][0]["steps"]] for page in pages]
    assert pairs == [[100, 120], [60, 80], [20, 40]]


@pytest.mark.slow
def test_the_gate_the_report_and_the_page_work_on_a_task_that_is_too_large(
    server, api, limit, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    whole = api("tasks/t/review", period="1d")
    limit(2600)
    api.refusal("tasks/t", 400)
    assert monitor("gate", "--url", server.url, "--model", "b").status == 0
    asking = "report", "--url", server.url, "--period", "1d"
    cut = json.loads(monitor(*asking, "--format", "json").output)
    assert (whole["cut_short"], cut["cut_short"]) == (False, True)
    assert cut["models"][0]["trend"] == whole["models"][0]["trend"][-3:]
    assert cut["models"][0]["figures"] == whole["models"][0]["figures"]
    assert "only 2 of the earlier periods" in monitor(*asking).said
    assert "only 2 of the earlier periods" in get(f"{server.url}/?task=t&period=1d")[1]
    assert api("tasks/t/review", period="1d", model="a")["models"] == whole["models"][:1]
    limit(1)
    assert "Ask for a shorter period" in get(f"{server.url}/?task=t&period=1d")[1]
    for path in "/", "/?task=t&model=a&model_version=unknown", "/metrics":
        assert "accuracy" in get(server.url + path)[1].lower()


def test_large_answers_wait_only_for_each_other_and_few_may(server, api, limit, monkeypatch):
    begun, release = threading.Event(), threading.Event()
    monkeypatch.setattr(bounds, "QUICK_CELLS", 500)
    monkeypatch.setattr(bounds, "MAX_LARGE_QUEUED", 1)
    monkeypatch.setattr(
        history,
        "json_step",
        lambda *own: (begun.set(), release.wait(60), report.json_step(*own))[-1],
    )
    request = "GET /api/v1/tasks/t/history?model={} HTTP/1.0\r\n\r\n"
    with connect(server, request.format("a").encode()) as first:
        assert begun.wait(20)
        with connect(server, request.format("b").encode()) as second:
            try:
                wait_for(lambda: len(server._large._waiting) == 1, 20, 0.01)
                assert api("tasks") and api("tasks/t", model="a", window="all")
                assert [get(server.url + path)[0] for path in ("/", "/metrics")] == [200, 200]
                assert "Too many" in api.refusal("tasks/t/history", 503)
            finally:
                release.set()
            assert first.recv(12) == second.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize(("path", "free_s"), [("/", 0.05), ("/metrics", 0.4)])
@pytest.mark.parametrize("others_busy_s", [100, 1, 0])
def test_a_reader_rests_while_others_have_work_and_is_never_starved(
    server, monkeypatch, others_busy_s, path, free_s
):
    clock = SimpleNamespace(worked=0, slept=0)
    made_up = SimpleNamespace(
        thread_time=lambda: clock.worked,
        monotonic=lambda: clock.worked + clock.slept,
        process_time=lambda: clock.worked + min(clock.slept, others_busy_s),
        sleep=lambda seconds: setattr(clock, "slept", clock.slept + seconds),
    )
    monkeypatch.setattr(bounds, "time", made_up)

    def a_second_of_work(*_):
        clock.worked += 1
        bounds.give_way()
        return b""

    server.view_cache.metrics = server.view_cache.page = a_second_of_work
    rest_s = min(others_busy_s, 3 * (1 - free_s))
    assert (get(server.url + path)[0], clock.slept) == (200, pytest.approx(rest_s, abs=0.03))

import json
import threading
import time
from dataclasses import replace
from unittest import mock

import pytest

from monitor.config.load import parse_config
from monitor.config.values import Address
from monitor.findings.view import LastSum, Reading, Serving
from monitor.outputs.guard import Guard
from monitor.outputs.server import HttpServer
from monitor.outputs.view_cache import ViewCache
from tests.scenarios.scenario import HOUR, SCENARIOS, pairs
from tests.support.commands import monitor
from tests.support.evaluation import as_csv
from tests.support.oracle import L, P
from tests.support.processes import wait_for
from tests.support.task import T0, Task, record
from tests.support.versions import RELEASES, Versions, canary, shadow

COMPARE = {"compare": {"baseline": "1"}}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("monitor.cli.gate.POLL_S", 0.01)


@pytest.fixture
def gate(server):
    def run(task, *options, **changes):
        server.view_cache.post([replace(task.view(), **changes)])
        return monitor("gate", "--url", server.url, *options)

    return run


@pytest.fixture
def config(tmp_path):
    def write(**keys):
        (path := tmp_path / "given.yaml").write_text(json.dumps(keys))
        return "--config", path

    return write


@pytest.mark.parametrize("name", RELEASES)
def test_each_kind_of_release_gets_its_status(gate, name):
    make, status = RELEASES[name]
    result = gate(make().task, "--version", "2")
    assert result.status == status, result.output
    assert result.output.startswith({0: "PASS", 3: "FAIL", 4: "TOO EARLY"}[status])


def test_a_margin_lets_an_equal_version_pass(gate):
    equal = shadow(gained=20, lost=20, compare={"baseline": "1", "margin": 0.1})
    assert "not worse by more than the margin of 0.1" in (result := gate(equal.task)).said
    assert result.status == 0


def test_a_canary_is_told_what_its_comparison_rests_on(gate):
    assert "fair only if traffic is split at random" in gate(canary(100).task).said


@pytest.mark.parametrize(
    ("objective", "difference", "status"),
    [(0.8, "gained", 0), (0.99, "gained", 3), (0.91, "gained", 4), (0.5, "lost", 3)],
)
def test_a_pass_needs_both_the_objectives_and_the_comparison(gate, objective, difference, status):
    task = shadow(**{difference: 100}, alerts={"objectives": {"accuracy": objective}}).task
    result = gate(task, "--score", "accuracy", "--window", "1h")
    assert result.status == status
    assert f"objective of {objective}" in result.said and "Accuracy differs" in result.said


def test_the_baseline_is_judged_by_its_objectives_and_only_when_it_is_named(gate):
    task = Versions(alerts={"objectives": {"accuracy": 0.8}}).read(500, v1=True).task
    assert gate(task, "--version", "1").status == 0
    assert gate(task).status == 4


@pytest.mark.slow
def test_without_a_version_one_that_is_older_than_the_baseline_is_not_judged(gate):
    began_first = Versions().read(10, vx=True)
    began_first.task.advance(300)
    lower = Versions()
    for versions, old, why in (began_first, "x", "began before"), (lower, "0", "number is lower"):
        versions.read(900, v1=True, **{f"v{old}": True}).read(100, v1=False, **{f"v{old}": True})
        versions.read(50, v1=False, **{f"v{old}": False})
        assert gate(versions.task, "--version", old).status == 0
        result = gate(versions.task)
        assert (result.status, why in result.said) == (4, True), result.output
        versions.read(900, v1=True, v2=False, **{f"v{old}": True})
        assert gate(versions.task).said.startswith("FAIL. Model m, version 2,")


def test_without_a_version_an_idle_one_is_not_judged_and_one_in_use_is_not_in_silence(gate):
    task = Versions(compare=None, alerts={"objectives": {"accuracy": 0.8}}).read(500, v1=True).task
    result = gate(task)
    assert (result.status, "No --version was given" in result.said) == (0, True)
    assert "--version" not in gate(task, "--version", "1").said
    versions = shadow(lost=100)
    versions.task.advance(7200)
    reading = Reading(True, None, True, versions.task.now_us, None)
    result = gate(versions.read(500, v1=True).task, reading=reading)
    assert (result.status, "version 2. It is idle" in result.said) == (4, True), result.output


@pytest.mark.parametrize(("first", "then", "status"), [("1", "2", 0), ("2", "1", 2)])
def test_without_a_baseline_an_idle_version_gives_way_only_to_a_later_one(
    tmp_path, first, then, status
):
    def make(rng):
        yield from pairs(rng, -4 * HOUR, -2 * HOUR, per_hour=200, version=first)
        yield from pairs(rng, -2 * HOUR, 0, per_hour=200, version=then)

    files = SCENARIOS["a_version_that_was_replaced"]._replace(make=make).write_files(tmp_path)
    assert monitor("gate", *files).status == status


def test_it_prints_the_period_and_a_finding_that_fails_a_version_which_meets_its_objective(gate):
    task = Task(alerts={"objectives": {"accuracy": 0.8}})
    task.read_pairs({("a", "a"): 500})
    task.advance(600)
    task.read_pairs({("a", "a"): 500, ("b", "a"): 40})
    result = gate(task)
    assert "window all, from 2023-11-14T22:20:00Z to 2023-11-14T22:30:00Z." in result.said
    assert (result.status, "[class_collapsed] - Pass: Accuracy" in result.said) == (3, True)
    assert "from 2023-11-14T22:25:00Z to" in gate(task, "--window", "5m").said


def test_the_period_reaches_back_to_the_start_of_an_old_backlog(gate):
    task = Task(alerts={"objectives": {"accuracy": 0.8}})
    task.read(P("old", -9 * 86_400, "a"), L("old", -9 * 86_400, "a"))
    task.read_pairs({("a", "a"): 500})
    assert "window all, from 2023-11-05T22:20:00Z to 2023-11-14T22:20:00Z." in gate(task).said


@pytest.mark.parametrize(("difference", "status"), [("gained", 4), ("lost", 3)])
def test_a_doubt_holds_up_a_pass_and_does_not_save_a_failure(gate, difference, status):
    task = shadow(**{difference: 100}).task
    task.submit([record(b"junk")] * 500, [])
    result = gate(task)
    assert (result.status, "[events_rejected]" in result.said) == (status, True), result.output


@pytest.mark.parametrize(
    ("settings", "options", "said"),
    [
        ({"compare": {}}, [], "nothing to judge by"),
        ({"compare": {}, "alerts": {"class_objectives": {"a": {}}}}, [], "nothing to judge by"),
        ({}, ["--version", "1"], "Version 1 is the baseline"),
        ({}, [], "Choose one with --version or --model: m, version 2; m, version 3."),
        ({}, ["--window", "2h"], "not one of 5m, 1h, 24h, all"),
        ({}, ["--score", "mcc"], "--score: 'mcc' is not one of accuracy"),
        ({}, ["--task", "u"], "There is no task 'u'. Choose one with --task: t."),
        ({}, ["--wait", "soon"], "is not a duration"),
        ({}, ["both.csv"], "Give either --url"),
    ],
)
def test_a_question_without_an_answer_is_a_usage_error(gate, settings, options, said):
    result = gate(Versions(**settings).read(10, v1=True, v2=True, v3=True).task, *options)
    assert (result.status, said in result.said) == (2, True), result.output


@pytest.mark.parametrize("difference", ["gained", "lost"])
def test_a_service_that_is_behind_or_withholding_gives_no_verdict(gate, difference):
    task = shadow(**{difference: 100}).task
    behind = gate(task, reading=Reading(False, "Kafka does not answer.", False, None, None))
    assert (behind.status, "not caught up. Kafka does not answer." in behind.said) == (4, True)
    withheld = gate(task, serving=Serving(withheld="A shard is late."))
    assert (withheld.status, withheld.said) == (4, "TOO EARLY. A shard is late.")
    last = LastSum(task.now_us - 60_000_000, None)
    reading = Reading(True, None, False, last.time, None)
    stale = gate(task, reading=reading, serving=Serving("A shard is late.", last_sum=last))
    assert (stale.status, "not caught up. A shard is late." in stale.said) == (4, True)


def test_a_service_that_has_gone_or_is_something_else_never_passes():
    with HttpServer(Address("127.0.0.1", 0), ViewCache()) as server:
        assert monitor("gate", "--url", server.url).status == 4
        other = monitor("gate", "--url", f"{server.url}/metrics")
        assert (other.status, "does not answer as the API does" in other.said) == (2, True)
    gone = monitor("gate", "--url", server.url, "--wait", "50ms")
    assert (gone.status, "does not answer" in gone.said) == (1, True)


def test_wait_goes_on_until_there_is_a_verdict_or_the_time_is_up(server, gate):
    versions = shadow(gained=20, lost=20)
    assert gate(versions.task, "--wait", "100ms").status == 4
    server.view_cache = ViewCache()
    better = shadow(gained=100).task.view()
    later = threading.Thread(
        target=lambda: (
            wait_for(server.view_cache.is_page_open, 20) and server.view_cache.post([better])
        )
    )
    later.start()
    assert monitor("gate", "--url", server.url, "--wait", "30s").status == 0
    later.join()


@pytest.mark.parametrize(
    ("tasks", "status", "said"),
    [
        ({"t": COMPARE}, 0, "PASS"),
        ({"default": {}}, 0, "PASS"),
        ({"t": {"compare": {"baseline": "0"}}}, 2, 'compare is {"baseline": "0"'),
        (
            {"t": COMPARE | {"alerts": {"objectives": {"accuracy": 0.99}}}},
            2,
            'alerts.objectives is {"accuracy": 0.99} in --config, and {} there',
        ),
        ({"u": COMPARE}, 2, "--config has no task 't'"),
    ],
)
def test_a_config_with_other_criteria_than_the_services_is_refused(
    gate, config, tasks, status, said
):
    result = gate(shadow(gained=100).task, *config(tasks=tasks))
    assert (result.status, said in result.said) == (status, True), result.output


def test_the_login_and_the_certificate_come_from_the_config(authority, config):
    http = {"tls": authority.issue("port"), "basic_auth": {"username": "u", "password": "sécret"}}
    parsed = parse_config(json.dumps({"http": http})).http
    with HttpServer(
        Address("127.0.0.1", 0), ViewCache(), Guard(parsed.tls, parsed.basic_auth)
    ) as server:
        server.view_cache.post([shadow(gained=100).task.view()])

        def said(url=server.url, **changes):
            result = monitor("gate", "--url", url, *config(http=http | changes))
            assert "sécret" not in result.said
            return result.said

        assert said().startswith("PASS")
        assert "wants another login" in said(basic_auth={"username": "u", "password": "x"})
        assert "is not trusted" in said(tls=authority.issue("other"))
        assert "is not trusted" in said(server.url.replace("127.0.0.1", "localhost"))
        assert "This port uses TLS" in said(server.url.replace("https", "http"))
        assert "--url is not valid" in said(server.url.replace("//", "//u:sécret@"))


@pytest.mark.parametrize(("gained", "lost", "status"), [(100, 0, 0), (0, 100, 3), (20, 20, 4)])
def test_files_get_the_verdict_that_the_service_gives(gate, config, tmp_path, gained, lost, status):
    answers = [(True, True)] * 900 + [(False, False)] * 100
    answers += [(False, True)] * gained + [(True, False)] * lost
    rows = [
        {"id": n, "model": "m", "model_version": version, "label": "ba"[n % 2]}
        | {"prediction": "ba"[(n + (not is_right)) % 2], "timestamp": T0}
        for n, both in enumerate(answers, 1)
        for version, is_right in enumerate(both, 1)
    ]
    (tmp_path / "both.csv").write_text(as_csv(rows))
    result = monitor("gate", "both.csv", *config(tasks={"t": COMPARE}))
    assert (result.status, result.output) == gate(shadow(gained=gained, lost=lost).task)[:2]
    assert result.status == status


def test_files_without_criteria_are_a_usage_error_and_rejected_rows_are_reported(config, tmp_path):
    (tmp_path / "both.csv").write_text("prediction,label\n" + "a,a\n" * 500 + ",a\n")
    assert monitor("gate", "both.csv").status == 2
    result = monitor(
        "gate", "both.csv", *config(tasks={"t": {"alerts": {"objectives": {"accuracy": 0.9}}}})
    )
    assert (result.status, "1 rejected as no_class" in result.said) == (0, True)


@pytest.mark.parametrize("id_", ["eu/order 7?é", ".."])
def test_lookup_says_what_a_case_counts_as_and_why(server, config, id_):
    task = Task(kept_mistakes=100, slices={"country": "country"})
    task.read(
        P(id_, 0, "cat\x1b[2J"), L(id_, 5, "cat\x1b[2J"), L(id_, 9, "dog"), at=9, country="FR"
    )
    server.view_cache.post([replace(task.view(), name="a/b")])
    listening = config(http={"listen": str(server.address)})
    said = monitor("lookup", id_, *listening).said
    for part in (
        f"Case {id_}, of task a/b",
        "Model m, version unknown: wrong",
        r"Predicted cat\x1b[2J, at 2023-11-14T22:20:00Z (topic predictions, partition 0, offset 1)",
        "True class dog Slices country = FR",
    ):
        assert part in said
    as_json = json.loads(monitor("lookup", id_, "--url", server.url, "--format", "json").output)
    assert [label["offset"] for label in as_json["labels"]] == [2, 3]
    absent = monitor("lookup", "other", *listening)
    assert (absent.status, "No event with this id is held" in absent.said) == (1, True)


def test_lookup_names_the_key_that_shows_ids(server):
    server.view_cache.post([Task().view()])
    result = monitor("lookup", "x", "--url", server.url)
    assert (result.status, "`http.show_ids: true`" in result.said) == (2, True)


@pytest.mark.slow
def test_wait_gives_a_shadow_that_seems_to_skip_ids_a_while_to_send_them(server, monkeypatch):
    versions = shadow(gained=100).read(200, v1=True)
    lagging = versions.task.view()
    versions.read(30_000, v1=True, v2=True).read(1000, v1=False, v2=True)
    views = iter([lagging, lagging, lagging, versions.task.view()])
    clock = mock.Mock(wraps=time, sleep=lambda _: server.view_cache.post([next(views)]))
    monkeypatch.setattr("monitor.cli.gate.time", clock)  # the server's own naps stay real
    server.view_cache.post([lagging])
    assert monitor("gate", "--url", server.url).status == 3
    assert monitor("gate", "--url", server.url, "--wait", "30s").status == 0
    server.view_cache.post([lagging])
    monkeypatch.setattr("monitor.cli.gate.LAGGING_SHADOW_S", 0)
    assert monitor("gate", "--url", server.url, "--wait", "30s").status == 3


def test_a_pass_on_objectives_alone_says_that_nothing_was_compared(gate):
    judged = {"alerts": {"objectives": {"accuracy": 0.5}}}
    alone = gate(shadow(lost=200, compare=None, **judged).task, "--version", "2")
    assert alone.status == 0
    assert "compared with no other version" in alone.said
    assert "no other version" not in gate(shadow(**judged).task, "--version", "2").said

"""The API's answers on segments, versions and single cases."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as changed

from monitor.engine.ticks.status import Shift
from monitor.findings.view import Elsewhere, Ids, Reading, Serving
from tests.support.api import escaped
from tests.support.oracle import L, P
from tests.support.segments import Trial, World
from tests.support.task import Task
from tests.support.versions import RELEASES, shadow

SLICES = {"country": "country", "channel": "channel"}


@pytest.fixture
def task(server):
    """Its mistakes are, oldest first: #0 to #2 in BR by app, and then one in FR of version 2."""
    task = Task(kept_mistakes=100, slices=SLICES)
    task.read_pairs({("a", "b"): 2, ("c", "a"): 1, ("a", "a"): 5}, country="BR", channel="app")
    task.read(P("last", 9, "c"), L("last", 9, "b"), at=9, country="FR", model_version="2")
    server.view_cache.post([task.view()])
    return task


@pytest.mark.slow
def test_a_segment_in_alarm_is_listed_once_and_described(server, api):
    world = World.drawn(rng := np.random.default_rng(1))
    trial = Trial(rng).run(world, 20_000).run(world.losing(0.6, country=1, channel=1), 8_000)
    server.view_cache.post([trial.task.view()])
    (segment,) = api("tasks/t")["models"][0]["drift"]["segments"]
    alarms = api("tasks")["tasks"][0]["models"][0]["alarms"]
    assert [a["slice_value"] for a in alarms if a["kind"] == "slice"] == [segment["slice_value"]]
    (raised,) = (c for c in api("tasks/t")["models"][0]["drift"]["changes"] if c["kind"] == "slice")
    assert 0 < raised["recent"] < raised["baseline"]


def test_a_move_of_traffic_is_described(server, api):
    (task := Task(slices=SLICES)).read_pairs({("a", "a"): 1})
    view = task.view()
    ((model, report),) = view.snapshot.drift.items()
    moved = Shift((("country", "BR"),), 0.1, 0.4, 0.7, 0.9)
    status = changed(report.status, segments=changed(report.status.segments, shift=moved))
    snapshot = changed(view.snapshot, drift={model: changed(report, status=status)})
    server.view_cache.post([replace(view, snapshot=snapshot)])
    assert api("tasks/t")["models"][0]["drift"]["shift"]["slices"] == {"country": "BR"}


@pytest.mark.parametrize("name", ["shadow that skips", "young canary", "absent baseline"])
def test_comparisons_are_described(server, api, name):
    server.view_cache.post([RELEASES[name][0]().task.view()])
    model = api("tasks/t")["models"][-1]
    assert model["why_not_compared"] or model["windows"]["all"]["comparison"]["basis"]


def test_missed_objectives_are_listed(server, api):
    alerts = {
        "objectives": {"accuracy": 0.99, "macro_fbeta": 0.5},
        "class_objectives": {"a": {"recall": 0.5}},
        "slice_objectives": {"accuracy": 0.5},
    }
    server.view_cache.post([shadow(alerts=alerts, slices=SLICES).task.view()])
    assert api("tasks/t")["alerts"]["class_objectives"] == alerts["class_objectives"]
    missed = api("tasks")["tasks"][0]["models"][0]["missed_objectives"]
    assert [(each["score"], each["objective"]) for each in missed] == [("accuracy", 0.99)]


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ({}, ["last", "#2", "#1", "#0"]),
        ({"limit": 2}, ["last", "#2"]),
        ({"version": "2"}, ["last"]),
        ({"model": "n"}, []),
        ({"class": "c"}, ["last", "#2"]),
        ({"true_class": "a"}, ["#1", "#0"]),
        ({"predicted_class": "a"}, ["#2"]),
        ({"slice": "country", "slice_value": "FR"}, ["last"]),
        ({"slice": "channel+country", "slice_value": "app+BR", "class": "b"}, ["#1", "#0"]),
    ],
)
def test_mistakes_come_newest_first_and_can_be_narrowed(task, api, query, ids):
    assert [each["id"] for each in api("tasks/t/mistakes", **query)["mistakes"]] == ids


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"limit": 0}, "from 1 to 10000"),
        ({"limit": "9" * 5000}, "from 1 to 10000"),
        ({"slice": "country"}, "Give both"),
        ({"slice": "channel country", "slice_value": "app BR"}, "with %2B"),
    ],
)
def test_a_bad_filter_is_refused_and_not_ignored(task, api, query, said):
    assert said in api.refusal("tasks/t/mistakes", 400, **query)


@pytest.mark.parametrize("id_", ["a/b//c/", "a b+c", "..", "50%2F?#", "注文 🙂", "history"])
def test_any_id_can_be_looked_up(server, task, api, id_):
    task.read(P(id_, 9, "a"), L(id_, 9, "b"))
    case = api(f"tasks/t/cases/{escaped(id_)}")
    assert (case["id"], case["predictions"][0]["counts_as"]) == (id_, "wrong")


def test_tags_implied_labels_and_lone_labels_are_described(server, api):
    tags = Task(kept_mistakes=100, kind="multilabel")
    tags.read(P("x", 0, ["a", "b"]), L("x", 0, []), L("y", 0, ["a"]))
    server.view_cache.post([tags.view(Reading(True, None, True, 1, 1))])
    assert api("tasks/t/mistakes")["mistakes"][0]["predicted_class"] == ["a", "b"]
    assert api("tasks/t/cases/x")["labels"][0]["class"] == []
    assert api("tasks/t/cases/y")["unmatched"]["reason"] == "no_prediction"
    silent = Task(kept_mistakes=100, join={"implied_label": "ok", "horizon": "1m", "grace": "1m"})
    silent.read(P("x", 0, "fraud"))
    silent.advance(600)
    server.view_cache.post([silent.view()])
    (mistake,) = api("tasks/t/mistakes")["mistakes"]
    assert (mistake["implied"], mistake["label"]) == (True, None)


def test_an_id_that_is_not_held_may_yet_come_while_the_task_is_behind(server, task, api):
    assert "may yet come" not in api.refusal("tasks/t/cases/x", 404)
    server.view_cache.post([task.view(Reading(True, None, False, None, None))])
    assert "may yet come" in api.refusal("tasks/t/cases/x", 404)


@pytest.mark.parametrize("path", ["tasks/t/mistakes", "tasks/t/cases/x"])
def test_ids_are_shown_only_with_their_key(server, api, path):
    server.view_cache.post([view := Task().view()])
    assert "http.show_ids" in api.refusal(path, 403)
    server.view_cache.post([replace(view, serving=Serving(withheld="Not joined yet."))])
    assert api.refusal(path, 503) == "Not joined yet."


def test_a_worker_says_that_others_hold_ids(server, api):
    owners = {b"known": Elsewhere(3, "other:8464"), b"unknown": Elsewhere(2, None)}
    server.view_cache.post([replace(Task().view(), ids=Ids(list, owners.get, "Of 1 of 4 shards."))])
    status, answer = api.ask("tasks/t/cases/known")
    assert (status, answer["shard"], answer["worker"]) == (421, 3, "other:8464")
    assert "not yet known" in api.refusal("tasks/t/cases/unknown", 503)
    assert api("tasks/t/mistakes")["note"] == "Of 1 of 4 shards."

"""The recent mistakes, and the look-up of one id."""

import random

import pytest
from msgspec import to_builtins

from monitor.outputs import cases
from monitor.outputs.cases import Wanted
from tests.support import stories
from tests.support.oracle import L, P
from tests.support.task import T0, Task, record


def listed(task, *wanted, most=10_000):
    return to_builtins(cases.recent_mistakes(task.view(), most, *wanted))


def held(task, id_):
    case = task.view().ids.look_up(id_.encode())
    return case and to_builtins(cases.case_report(task.view(), id_))


@pytest.mark.slow
@pytest.mark.parametrize("story", [stories.WEIGHTED, stories.TAGS], ids=["classes", "tags"])
def test_mistakes_and_look_ups_equal_a_batch_join_after_corrections_and_restarts(story):
    rng = random.Random(1)
    join = {"horizon": f"{stories.HORIZON_S}s", "max_future": "1h"}
    task = Task(kept_mistakes=1000, **story, join=join)
    events = stories.story(rng, 300, story, T0)
    for start in range(0, len(events), 4):  # so many steps that the sample is rewritten
        some = events[start : start + 4]
        task.submit(
            *([record(e) for s, e in some if s == own] for own in ("predictions", "labels"))
        )
        if rng.random() < 0.05:
            task.restart()

    def as_counted(answer):
        if isinstance(answer, list):
            return sorted(answer)
        return answer if answer in stories.CLASSES else "__invalid__"

    expected = []
    for case in stories.joined(events, story):
        (own,) = (p for p in held(task, case["id"])["predictions"] if p["model"] == case["model"])
        if case["is_excluded"] or case["truth"] is None:
            assert own["counts_as"] == ("excluded" if case["is_excluded"] else "pending")
            continue
        classes = as_counted(case["truth"]), as_counted(case["prediction"])
        assert own["counts_as"] == ("right" if classes[0] == classes[1] else "wrong")
        assert own["weight"] == pytest.approx(case["weight"])
        if classes[0] != classes[1]:
            expected.append((case["id"], case["model"], *classes, {"shop": case["shop"]}))
    keys = "id", "model", "true_class", "predicted_class", "slices"
    assert sorted(tuple(map(each.get, keys)) for each in listed(task)) == sorted(expected)
    assert len(expected) > 100


@pytest.mark.slow
def test_a_small_segment_and_a_rare_class_keep_their_examples_in_a_bounded_sample():
    task = Task(kept_mistakes=200, slices={"shop": "shop"})
    task.read_pairs({("a", "b"): 3}, shop="small")
    task.read_pairs({("rare", "b"): 2}, shop="large")
    for task.now in range(1, 40):
        task.read_pairs({("a", "b"): 150, ("a", "a"): 10}, shop="large")
    assert len(listed(task)) <= 400
    assert len(listed(task, Wanted(slices={"shop": "small"}))) == 3
    assert len(listed(task, Wanted(class_name="rare"))) == 2
    assert listed(task, most=1)[0]["prediction"]["time"] == "2023-11-14T22:20:39Z"
    assert not listed(task, Wanted(model_version="other"))


def test_turning_ids_off_deletes_the_stored_sample():
    task = Task(kept_mistakes=10)
    task.read(P("secret", 0, "a"), L("secret", 0, "b"))
    assert any(key.startswith(b"Ti") for key in task.storage.data)
    Task(task.storage)
    assert not any(key.startswith(b"Ti") for key in task.storage.data)


def test_a_mistake_by_silence_has_no_label():
    task = Task(kept_mistakes=10, join={"implied_label": "ok", "horizon": "10s", "grace": "1s"})
    task.read(P("x", 0, "fraud"), P("y", 0, "ok"))
    task.advance(20)
    assert [(m["id"], m["true_class"], m["implied"], m["label"]) for m in listed(task)] == [
        ("x", "ok", True, None)
    ]


def test_a_look_up_gives_each_event_and_says_why_a_label_does_not_count():
    task = Task(kept_mistakes=10, join={"horizon": "10s"})
    task.read(P("x", 0, "a", place=(1, 7)), L("x", 30, "b", (2, 9)), L("y", 30, "b"), at=30)
    late = held(task, "x")
    assert [(p["counts_as"], p["partition"], p["offset"]) for p in late["predictions"]] == [
        ("pending", 1, 7)
    ]
    assert [(own["topic"], own["partition"], own["offset"]) for own in late["labels"]] == [
        ("labels", 2, 9)
    ]
    assert late["unmatched"]["reason"] == "outside_horizon"
    assert held(task, "y")["unmatched"]["reason"] == "no_prediction"
    assert held(task, "z") is None


def test_a_crossed_segment_is_found_though_its_values_hold_a_plus():
    config = Task(slices={"plan": "plan", "app": "app"}).config
    assert {"app": "c++", "plan": "pro"} in cases.slices_of(config, "app+plan", "c+++pro")
    assert cases.slices_of(config, "app+other", "a+b") == []

import gc
from inspect import ismodule

import pytest

from monitor.store.rocks import RocksStore
from tests.support.oracle import L, P
from tests.support.task import Task


def test_labels_past_the_limit_are_rejected_and_the_known_classes_still_count():
    task = Task(limits={"classes": 2})
    task.read(L("1", 0, "a"), L("2", 0, "b"), L("3", 0, "c"))
    task.restart()
    task.read(P("1", 0, "b"), L("4", 0, "d"), P("4", 0, "a"))
    assert task.cells() == {("a", "b"): 1}
    assert task.health.rejected == {"predictions": {}, "labels": {"too_many_classes": 2}}
    assert task.health.events == {"predictions": 2, "labels": 4}


def test_a_version_and_a_slice_value_that_recur_get_past_ids_that_have_filled_the_limit():
    task = Task(slices={"shop": "shop"}, limits={"models": 2, "slice_values": 2})
    task.read_pairs({("a", "a"): 3}, shop="x")
    for n in range(10):
        visit(task, f"junk {n}", f"id {n}")
        visit(task, f"rubbish {n}", "x", model=f"id {n}")
    task.restart()
    task.read_pairs({("a", "b"): 5}, model="canary", shop="y")
    assert task.cells(model="canary") == {("a", "b"): 5}
    assert pairs_by_value(task, model="canary") == {"y": 5}
    task.read_pairs({("a", "b"): 5}, model="third", shop="x")
    task.read_pairs({("a", "b"): 5}, shop="z")
    assert task.summary(model="third") is None and "z" not in pairs_by_value(task)


def test_a_slow_version_gets_past_junk_with_its_third_event():
    task = Task(limits={"models": 1})
    for n, model in enumerate(["id 1", "slow", "id 2", "slow", "id 3", "slow", "slow"]):
        visit(task, n, "x", model)
    assert task.cells(model="slow") == {("a", "a"): 2}


def test_an_idle_model_is_retired_and_makes_room_for_another():
    task = Task(limits={"models": 1}, windows=["5m"])
    task.read(P("1", 0, "a", "m"), L("1", 0, "a"), P("2", 0, "a", "n"))
    assert task.health.rejected["predictions"] == {"too_many_models": 1}
    task.advance(301)
    assert task.view().models == []
    task.read(P("3", 301, "a", "n"), L("3", 301, "a"))
    assert task.cells(model="n") == {("a", "a"): 1}


def test_a_model_with_a_pending_prediction_stays_and_one_that_returns_keeps_its_counts():
    task = Task(windows=["5m"])
    task.read(P("1", 0, "a", "m"), P("2", 0, "a", "n"), L("2", 0, "a"))
    task.advance(301)
    assert (task.summary(model="m").predictions, task.summary(model="n")) == (1, None)
    task.read(P("3", 301, "a", "n"))
    assert task.cells(model="n") == {("a", "a"): 1}


def test_slice_values_past_the_limit_are_folded():
    task = Task(slices={"country": "country"}, limits={"slice_values": 2})
    for n, country in enumerate(["DE", None, "FR", "IT", "DE"]):
        task.read(P(str(n), 0, "a"), L(str(n), 0, "a"), country=country)
    pairs = {value: part.pairs for value, part in task.summary().slices("country").items()}
    assert pairs == {"DE": 2, "__missing__": 1, "__other__": 2}
    assert task.health.folded_slice_values == 2


def test_listing_the_classes_cures_a_limit_filled_with_junk():
    task = Task(limits={"classes": 2})
    task.read(L("1", 0, "junk"), L("2", 0, "rubbish"))
    task.restart(limits={"classes": 2}, classes=["a", "b"])
    task.read_pairs({("a", "b"): 1})
    assert task.cells() == {("a", "b"): 1}


def pairs_by_value(task, window="all", model="m"):
    return {value: own.pairs for value, own in task.summary(window, model).slices("shop").items()}


def visit(task, id_, shop, model="m"):
    task.read(P(id_, task.now, "a", model), L(id_, task.now, "a"), shop=shop)


def test_an_idle_model_with_a_pending_prediction_makes_room_and_returns_with_its_label():
    task = Task(limits={"models": 2}, windows=["5m"])
    task.read(P("1", 0, "a", "old"), P("2", 1, "a", "older"), at=1)
    task.advance(400)
    task.read(P("3", 400, "a", "new"), L("3", 400, "a"))
    assert task.cells(model="new") == {("a", "a"): 1}
    assert (task.summary(model="old"), task.health.pending) == (None, 2)
    task.restart()
    task.read(L("1", 400, "b"))
    assert task.cells("5m", "old") == {("b", "a"): 1}
    assert task.summary(model="old").coverage == 1
    task.advance(30 * 86_400)
    assert (task.view().models, task.health.pending, task.health.expired) == ([], 0, 1)


@pytest.mark.parametrize("batch", [1, 10])
def test_a_backlog_of_successive_versions_is_not_held_to_the_limit(batch):
    task = Task(limits={"models": 2}, windows=["5m"])
    made = [P(n, -1000 * (9 - n), "a", f"v{n}") for n in range(10)]
    for start in range(0, 10, batch):
        task.read(*made[start : start + batch])
    assert task.health.rejected["predictions"] == {}
    assert task.summary("5m", "v9").predictions == 1


def test_idle_slice_values_make_room_and_return_with_their_counts():
    task = Task(slices={"shop": "shop"}, limits={"slice_values": 2}, windows=["5m"])
    for n, shop in enumerate("xxy"):
        visit(task, n, shop)
    visit(task, "other model", "x", "n")
    task.advance(200)
    visit(task, 3, "y")
    visit(task, 4, "z")
    assert pairs_by_value(task) == {"x": 2, "y": 2, "__other__": 1}
    task.advance(1000)
    assert task.summary(model="n") is None
    visit(task, 5, "p")
    visit(task, 6, "q")
    assert pairs_by_value(task, "5m") == {"p": 1, "q": 1}
    assert pairs_by_value(task) == {"p": 1, "q": 1, "__other__": 1}
    task.restart()
    task.advance(2000)
    task.read(L(0, 2000, None))
    visit(task, 7, "x")
    visit(task, 8, "x", "n")
    assert (pairs_by_value(task)["x"], pairs_by_value(task, model="n")) == (2, {"x": 2})


def test_ids_taken_for_slice_values_are_held_to_the_limit_in_an_old_backlog_too():
    task = Task(slices={"shop": "shop"}, limits={"slice_values": 2}, windows=["5m"])
    for n in range(20):
        task.read(P(n, n - 9000, "a"), L(n, n - 9000, "a"), shop=f"id {n}")
    assert pairs_by_value(task) == {"id 0": 1, "id 1": 1, "__other__": 18}


def test_a_restart_after_a_backlog_does_not_take_busy_values_for_idle():
    task = Task(slices={"shop": "shop"}, limits={"slice_values": 2}, windows=["5m"])
    for time in (-9000, 0):
        for shop in "xy":
            task.read(P(f"{shop}{time}", time, "a"), L(f"{shop}{time}", time, "a"), shop=shop)
    task.restart()
    visit(task, 1, "junk")
    assert pairs_by_value(task) == {"x": 2, "y": 2, "__other__": 1}


def test_the_value_for_all_others_takes_none_of_the_room():
    task = Task(slices={"shop": "shop"}, limits={"slice_values": 2}, windows=["5m"])
    for n, shop in enumerate("xyz"):
        visit(task, n, shop)
    task.advance(1000)
    for n, shop in enumerate("xp", 3):
        visit(task, n, shop)
    assert pairs_by_value(task) == {"x": 2, "p": 1, "__other__": 1}


def test_an_idle_slice_value_stays_in_all_while_there_is_room():
    task = Task(slices={"shop": "shop"}, windows=["5m"])
    visit(task, 1, "x")
    task.advance(1000)
    visit(task, 2, "y")
    assert pairs_by_value(task) == {"x": 1, "y": 1}


@pytest.mark.slow
def test_memory_does_not_grow_with_retired_versions_and_slice_values(tmp_path):
    settings = {"slices": {"shop": "shop"}, "limits": {"slice_values": 3}, "windows": ["10s"]}
    held = []
    with RocksStore(tmp_path) as store:
        task = Task(store, join={"horizon": "10s", "grace": "1s"}, **settings)
        for n in range(300):
            made = P(n, task.now, "a", f"v{n}")
            task.read(made, L(n, task.now, "a"), shop=f"shop {n}", scores={"a": 0.6, "b": 0.4})
            task.advance(task.now + 200)
            task.view()
            if n in (29, 299):  # the record of arrivals goes by time, and has its own bounds
                activity = task.runner._state.health.activity
                held.append(reachable_objects(task.runner) - reachable_objects(activity))
    assert held[1] - held[0] < 20  # far less than one object for each


def reachable_objects(root):
    seen, waiting = {id(root)}, [root]
    while waiting:
        for found in gc.get_referents(waiting.pop()):
            if id(found) not in seen and not callable(found) and not ismodule(found):
                seen.add(id(found))
                waiting.append(found)
    return len(seen)

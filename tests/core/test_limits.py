from tests.support.oracle import L, P
from tests.support.task import Task


def test_classes_past_the_limit_are_rejected_and_the_known_ones_still_count():
    task = Task(limits={"classes": 2})
    task.read(P("1", 0, "a"), P("2", 0, "b"), P("3", 0, "c"))
    task.restart()
    task.read(L("1", 0, "d"), L("2", 0, "a"))
    assert task.cells() == {("a", "b"): 1}
    assert task.health.rejected == {s: {"too_many_classes": 1} for s in ("predictions", "labels")}
    assert task.health.events == {"predictions": 3, "labels": 2}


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
    task.read(P("1", 0, "junk"), P("2", 0, "rubbish"))
    task.restart(limits={"classes": 2}, classes=["a", "b"])
    task.read_pairs({("a", "b"): 1})
    assert task.cells() == {("a", "b"): 1}

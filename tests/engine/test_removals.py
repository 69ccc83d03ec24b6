"""A window, slice or baseline that is removed and put back is as if it had never been away."""

import random

import numpy as np
import pytest

from monitor.engine.keys import SET_ASIDE
from monitor.outputs.metrics import render_metrics
from tests.support.oracle import L, P
from tests.support.paper_cluster import PaperCluster
from tests.support.segments import SLICES, Trial, World
from tests.support.task import T0, Task, everything_in, record, slice_cells

DAY = 86_400
RIGHT = {
    "windows": ["1h", "30d"],
    "slices": {"country": "country", "amount": {"path": "amount", "bins": [10, 100.5]}},
    "compare": {"baseline": "1"},
}
SLIPS = {
    "window": {"windows": ["1h", "30m"]},
    "slices": {"slices": {}},
    "slice's path": {"slices": RIGHT["slices"] | {"country": "contry"}},
    "slice's bins": {"slices": RIGHT["slices"] | {"amount": {"path": "amount", "bins": [10]}}},
    "baseline": {"compare": {}},
    "baseline's name": {"compare": {"baseline": "2"}},
    "everything": {"windows": [], "slices": {}, "compare": {}},
}


def send(system, now, versions="12"):
    """Some new cases, and new labels for earlier ones."""
    rng, common = random.Random(now), {"timestamp": T0 + now}
    predictions = [
        common
        | {"id": f"{now // 3600}-{n}", "prediction": rng.choice("ab"), "model_version": version}
        | {"country": rng.choice(["DE", "FR"]), "amount": rng.choice([1, 50, 500])}
        for n in range(12)
        for version in versions
    ]
    labels = [
        common | {"id": f"{hour}-{rng.randrange(12)}", "label": rng.choice(["a", "b", None])}
        for hour in [0, 5, 30, now // 3600] * 6
    ]
    system.now = now
    if isinstance(system, Task):
        offsets = system.next_offset
        system.submit(*([record(e, offsets()) for e in own] for own in (predictions, labels)))
    else:
        for stream, events in (("predictions", predictions), ("labels", labels)):
            for event in events:
                system.write(stream, event)
    system.advance(now)


def configure(system, settings):
    (system.restart if isinstance(system, Task) else system.configure)(**settings)


@pytest.mark.slow
@pytest.mark.parametrize("make", [Task, PaperCluster])
@pytest.mark.parametrize("slip", SLIPS)
def test_putting_the_old_config_back_gives_what_never_changing_it_does(make, slip):
    steady, slipped = make(**RIGHT), make(**RIGHT)
    for hour, settings in [(0, RIGHT), (5, RIGHT), (6, None), (30, None), (70, None), (77, RIGHT)]:
        configure(slipped, settings or RIGHT | SLIPS[slip])
        for system in (steady, slipped):
            send(system, hour * 3600, "123" if hour == 0 else "12")
    assert everything_in(slipped.view()) == everything_in(steady.view())
    assert b"classifier_comparison_pairs{" in everything_in(steady.view())[0]


@pytest.mark.parametrize("slip", ["window", "slices", "baseline", "everything"])
def test_meanwhile_nothing_shows_what_was_removed(slip):
    slipped, never_had = Task(**RIGHT), Task(**RIGHT | SLIPS[slip])
    send(slipped, 0)
    send(never_had, 0)
    slipped.restart(**RIGHT | SLIPS[slip])
    for task in (slipped, never_had):
        send(task, 7200)
    assert render_metrics([slipped.view()]) == render_metrics([never_had.view()])


def test_after_three_days_the_counts_are_deleted_and_start_empty_if_listed_again():
    task = Task(**RIGHT)
    send(task, 0)
    task.read(P("old", 0, "a"), L("old", 0, "a"), country="DE")
    task.restart(**SLIPS["everything"])
    task.advance(1)
    assert any(key[1:2] == SET_ASIDE for key in task.storage.data)
    task.advance(3 * DAY + 2)
    assert not any(key[1:2] == SET_ASIDE or key[2:3] == b"b" for key in task.storage.data)
    assert task.runner.slice_paths == []
    task.restart(**RIGHT)
    task.read(L("old", 1, None), P("new", task.now, "a"), L("new", task.now, "a"), country="FR")
    assert (task.cells("30d"), task.is_complete("30d")) == ({("a", "a"): 1}, False)
    assert slice_cells(task.summary(), "country") == {"country": {"FR": {("a", "a"): 1}}}


def test_the_three_days_begin_when_the_service_runs_without_it():
    task = Task(windows=["30d"])
    task.read(P("1", 0, "a"), L("1", 0, "a"))
    task.now = 10 * DAY
    task.restart(windows=["30m"])
    task.advance(10 * DAY)
    task.clock_error = 8 * DAY
    task.advance(12 * DAY)
    task.restart(windows=["30d"])
    assert task.cells("30d") == {("a", "a"): 1}


@pytest.mark.slow
def test_a_slice_that_is_put_back_has_its_alarm_and_what_its_detector_had_learned():
    rng = np.random.default_rng(0)
    world = World.drawn(rng)
    broken = world.losing(0.7, country=1)
    trial = Trial(rng).run(world, 20_000).run(broken, 5000)
    before = trial.status.alarms
    trial.task.restart(slices={}, windows=[])
    assert trial.run(broken, 1000).status is None
    trial.task.restart(**SLICES, windows=[])
    assert trial.status.alarms == before != ()

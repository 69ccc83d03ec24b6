"""The sum of the shards is what a lone instance has, and is never made from only some of them."""

import math
import random
from functools import partial
from itertools import product

import numpy as np
import pytest

from monitor.engine import aggregator
from monitor.engine.counts import COUNTERS, cells
from monitor.engine.counts.cells import CLASS, Cells, Field, Layout
from monitor.findings.view import TaskView
from monitor.outputs.metrics import render_metrics
from monitor.service.cluster.summing import sums
from monitor.service.cluster.summing.gathering import Gathering, judge
from tests.cluster.test_shards import pairs
from tests.engine.test_drift_in_the_engine import END_S, history, live, report
from tests.support.exposition import Metrics
from tests.support.oracle import L, P
from tests.support.paper_cluster import STALE_AFTER_US, PaperCluster
from tests.support.task import T0, Task, everything_in


def assert_same_metrics(cluster, lone):
    def values(view):
        samples = Metrics(render_metrics([view])).samples
        return {(s.name, *sorted(s.labels.items())): s.value for s in samples}

    ours, theirs = values(cluster.view()), values(lone.view())
    assert ours.keys() == theirs.keys()
    assert not [key for key in ours if not math.isclose(ours[key], theirs[key], abs_tol=1e-9)]
    return {key[0].removeprefix("classifier_") for key in ours}


@pytest.mark.slow
@pytest.mark.parametrize("classes", ["ab", "abcd"])
@pytest.mark.parametrize("join", [{}, {"implied_label": "a"}], ids=["live", "settled"])
def test_every_series_equals_a_lone_instances_as_the_windows_slide(classes, join):
    settings = {
        "join": {"horizon": "30s", "grace": "5s"} | join,
        "windows": ["20s", "1m"],
        "slices": {"region": "region"},
        "positive_class": "b",
        "estimates": {"min_pairs": 50},
    }
    rng, cluster, lone, late = random.Random(0), PaperCluster(**settings), Task(**settings), []
    for now in range(0, 140, 7):
        due, late = late, []
        for number in range(20):
            # Only some, so that the shards meet the classes in different orders.
            weights = {name: rng.random() for name in rng.sample(classes, min(3, len(classes)))}
            scores = {name: weight / sum(weights.values()) for name, weight in weights.items()}
            (truth,) = rng.choices(list(scores), list(scores.values()))
            made = P(f"{now}-{number}", now, max(scores, key=scores.get), rng.choice("mn"))
            extra = {"scores": scores, "region": rng.choice("xyz")}
            cluster.publish(made, **extra)
            lone.read(made, at=now, **extra)
            late += [L(made.id, now + 7, truth)] if rng.random() < 0.8 else []
        cluster.publish(*due)
        lone.read(*due)
        cluster.advance(now)
        # A second's ticks are sent with its report, so the detectors show them in the next.
        cluster.advance(now + 1)
        lone.advance(now + 1)
        cluster.shards[now % 3].rebuild()
        names = assert_same_metrics(cluster, lone) if now % 3 == 0 else set()
        if now == 126:
            assert {"roc_auc", "estimated_macro_f1", "slice_accuracy", "accuracy_lower"} <= names
            assert "input_missing_share" in names
            assert cluster.view().snapshot.windows == lone.view().snapshot.windows
            assert everything_in(cluster.view())[1] == everything_in(lone.view())[1]


@pytest.mark.slow
@pytest.mark.parametrize("is_backlog", [False, True])
def test_drift_is_found_on_the_sum_exactly_as_by_a_lone_instance(is_backlog):
    events, cluster = history(), PaperCluster(4)
    for minute in range(END_S // 60):
        cluster.publish(*events[600 * minute : 600 * (minute + 1)])
        if not is_backlog:
            cluster.advance(60 * (minute + 1))
            cluster.shards[minute % 4].rebuild()
    cluster.advance(END_S)
    cluster.advance(END_S + 1)
    (found,) = cluster.view().snapshot.drift.values()
    assert "rare" in found.status.class_alarms
    assert found == report(live(Task(), events))


def test_dozens_of_new_kinds_of_count_are_kept_apart_and_summed(monkeypatch):
    def count(counted):
        read = counted.publish if isinstance(counted, PaperCluster) else counted.read
        read(*(P(f"{n}", 0, "a") for n in range(12)), *(L(f"{n}", 0, "a") for n in range(12)))
        read(*(L(f"{n}", 1, "abc"[n % 3]) for n in range(12)))  # corrections
        counted.advance(1)
        return counted

    def cells_of(layout, amount, pairs, _):
        yield Cells(layout.key(pairs.column("truth")), None, np.full(len(pairs.signs), amount))

    before = everything_in(count(Task()).view())
    declared = list(cells.LAYOUTS)
    for module in (cells, sums):
        monkeypatch.setattr(module, "LAYOUTS", declared)
    prefixes = [(7, 14), *((4, first, second) for first in (13, 14, 15) for second in range(16))]
    layouts = [Layout(*prefix, truth=CLASS) for prefix in prefixes]
    kinds = [("pairs", partial(cells_of, own, n)) for n, own in enumerate(layouts, 1)]
    monkeypatch.setattr(aggregator, "COUNTERS", [*COUNTERS, *kinds])
    lone, cluster = count(Task()), count(PaperCluster())
    lone.restart()
    assert everything_in(lone.view()) == before
    assert_same_metrics(cluster, lone)
    for snapshot in (lone.view().snapshot, cluster.view().snapshot):
        (counts,) = snapshot.counts.values()
        for (n, layout), total in product(enumerate(layouts, 1), counts.totals.values()):
            codes, amounts = layout.read(total)
            names = [snapshot.dictionary.classes[code] for code in codes]
            assert dict(zip(names, amounts, strict=True)) == dict.fromkeys("abc", 4 * n)


@pytest.mark.parametrize(
    ("prefix", "bits", "fault"),
    [
        ((4,), 1, "overlaps"),
        ((4, 0), 1, "overlaps"),
        ((0, 1), 1, "overlaps"),
        ((4, 1), 56, "does not fit"),
        ((4, 16), 1, "does not fit"),
    ],
)
def test_a_layout_that_could_meet_another_fails_as_it_is_declared(prefix, bits, fault):
    with pytest.raises(ValueError, match=fault):
        Layout(*prefix, field=Field(bits))


def test_the_sum_stays_at_the_last_second_that_every_shard_has_reported():
    cluster = PaperCluster()
    cluster.publish(*pairs(30))
    cluster.advance(0)
    whole = cluster.sum
    cluster.publish(*pairs(30, 1, first=30))
    for cluster.now in (1, 2, 3):
        cluster.forward()
        cluster.shards[0].run()
        cluster.shards[2].run()
        assert cluster.sum == whole
    cluster.shards[1].run()
    assert cluster.cells() == {("a", "a"): 60}


def test_a_new_reader_has_the_last_whole_sum_when_its_reports_are_long_gone():
    def read_by_a_new_worker(config):
        gathering = Gathering(config.rules(), 3, STALE_AFTER_US)
        for _, frame in whole.frames():
            gathering.add(0, frame, cluster.now_us)
        return gathering.gathered()

    def series(own):
        return render_metrics([TaskView("t", cluster.config, own.snapshot, own.time)])

    cluster = PaperCluster()
    cluster.publish(*pairs(30))
    cluster.advance(0)
    whole, cluster.now = cluster.sum, 7200
    found = read_by_a_new_worker(cluster.config)
    assert found.sum.time == whole.time and series(found.sum) == series(whole)
    assert judge(found, 3, cluster.now_us, STALE_AFTER_US).sum is None
    assert read_by_a_new_worker(Task(windows=["2m"]).config).sum is None


def test_a_shard_with_other_windows_is_not_added():
    cluster = PaperCluster(windows=["1m"])
    ours = cluster.config
    cluster.config = Task(windows=["2m"]).config
    cluster.shards[1].rebuild()
    cluster.config = ours
    cluster.advance(0)
    gathered = cluster.gathering.gathered()
    assert (gathered.sum, gathered.other_config) == (None, {1})


@pytest.mark.slow
def test_a_model_that_is_idle_in_some_shards_keeps_their_counts():
    settings = {"windows": ["10s"], "join": {"horizon": "5s", "grace": "1s"}}
    cluster, lone, scores = PaperCluster(**settings), Task(**settings), {"a": 0.7, "b": 0.3}
    for now, events in [(0, pairs(30)), *((t, pairs(1, t, first=99)) for t in range(8, 50, 8))]:
        cluster.publish(*events, scores=scores)
        lone.read(*events, at=now, scores=scores)
        cluster.advance(now)
        lone.advance(now)
        cluster.shards[now // 8 % 3].rebuild()
        assert "log_loss" in assert_same_metrics(cluster, lone)


def test_a_new_window_is_complete_only_once_it_is_in_every_shard():
    def is_complete():
        return cluster.view().snapshot.windows[0].complete

    cluster = PaperCluster(windows=["1h"])
    cluster.publish(*pairs(30))
    cluster.advance(0)
    old = cluster.config
    cluster.configure(windows=["1m"])
    new, cluster.config = cluster.config, old
    cluster.shards[1].rebuild()  # by a worker that still has the old config
    cluster.config = new
    cluster.advance(30)
    cluster.shards[1].rebuild()
    cluster.advance(70)
    assert not is_complete()
    cluster.advance(95)
    assert is_complete()


def test_the_reason_for_withholding_names_the_shards_and_their_worker():
    def why(at):
        found = judge(cluster.gathering.gathered(), 3, (T0 + at) * 1_000_000, STALE_AFTER_US)
        assert (found.sum is None) == bool(found.withheld)
        return found.withheld

    cluster = PaperCluster()
    assert why(0) == "Gathering the shards' counts."
    cluster.advance(0)
    assert why(0) is None
    cluster.now = 6
    cluster.forward()
    cluster.shards[0].run()
    assert why(5) is None
    assert "no recent report from shards 1, 2 (last run by w1, w2)" in why(6)
    assert "no shard is up to date: a worker is away" in why(60)
    assert "This worker's clock is behind" in why(-60)


def test_a_slice_value_that_one_shard_has_retired_is_left_out_of_all_until_it_is_whole():
    def shops(window):
        return {shop: own.pairs for shop, own in cluster.summary(window).slices("shop").items()}

    cluster = PaperCluster(2, slices={"shop": "shop"}, limits={"slice_values": 1}, windows=["10s"])
    cluster.publish(*pairs(20), shop="x")
    cluster.advance(0)
    cluster.now = 100
    cluster.publish(*pairs(1, 100, first=20), shop="y")
    cluster.advance(100)
    assert shops("all") == shops("10s") == {"y": 1}
    cluster.now = 200
    cluster.publish(*pairs(20, 200, first=30), shop="x")
    cluster.advance(200)
    assert shops("all") == {"x": 40}

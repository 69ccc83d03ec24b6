"""The segment that fell is named, alone, and nothing else is. Figures are in the benchmark."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pytest
from msgspec.msgpack import decode

from monitor.drift.segments.catalogue import MAX_CROSSED, ROW
from monitor.drift.segments.watcher import SegmentWatcher
from monitor.outputs.metrics import render_metrics
from monitor.syntax.times import format_time
from tests.support import shop
from tests.support.exposition import Metrics
from tests.support.paper_cluster import PaperCluster
from tests.support.segments import CLASSES, MODEL, SLICES, Trial, World, named
from tests.support.task import T0, Task, record

CORNER = {"country": 1, "channel": 1}


@pytest.fixture(scope="module")
def learned():
    rng = np.random.default_rng(7)
    world = World.drawn(rng)
    return Trial(rng).run(world, 60_000), world


@pytest.fixture
def trial(learned):
    return learned[0].fork(1)


@pytest.fixture
def world(learned):
    return learned[1]


def segments_raised(trial):
    return [change.segment for change in trial.raised]


@pytest.mark.slow
def test_a_crossed_segment_is_named_alone_with_its_start_size_and_mistake(trial, world):
    began_us = trial.task.now_us
    trial.run(world.losing(0.6, **CORNER), 20_000)
    assert segments_raised(trial) == [named(**CORNER)]
    (alarm,) = trial.status.alarms
    assert abs(alarm.began_us - began_us) <= 60e6
    assert alarm.baseline_rate - alarm.recent_rate == pytest.approx(0.6, abs=0.08)
    assert (alarm.class_name, alarm.mistaken_for) == ("class0", "class1")
    assert trial.report.status.quality.state == "quiet"  # it costs only a point overall


@pytest.mark.slow
def test_the_accuracy_before_leaves_out_the_first_faulty_pairs_that_a_young_baseline_learned():
    task = shop.payments(np.random.default_rng(15))
    series = Metrics(render_metrics([shop.view(task)]))
    before = series.value("slice_drift_baseline_accuracy", model_version="3")
    assert before == pytest.approx(0.983, abs=0.02)  # from the distribution of its scores


def test_one_value_is_named_and_not_the_crossed_segments_within_it(trial, world):
    assert segments_raised(trial.run(world.losing(0.3, country=0), 20_000)) == [named(country=0)]


@pytest.mark.slow
def test_the_chance_runs_of_a_young_past_do_not_hide_a_modest_fault():
    world = World.drawn(rng := np.random.default_rng([0, 0]))
    trial = Trial(rng).run(world, 100_000).run(world.losing(0.1, country=0), 24_000)
    assert segments_raised(trial) == [named(country=0)]
    assert trial.pairs_by(trial.raised[0].at_us) < 112_000


@pytest.mark.slow
def test_a_few_lucky_steps_of_a_small_segment_do_not_clear_its_alarm():
    world = World.drawn(rng := np.random.default_rng([0, 4]))
    trial = Trial(rng).run(world, 100_000).fork([0, 4, 5000])
    assert segments_raised(trial.run(world.losing(0.3, **CORNER), 40_000)) == [named(**CORNER)]


def test_a_value_with_most_of_the_traffic_is_named(trial, world):
    crowded = world.crowding(0.7, channel=0)
    trial.run(crowded.losing(0.3, channel=0), 10_000)
    assert segments_raised(trial) == [named(channel=0)]


@pytest.mark.slow
def test_two_faults_are_both_named_and_each_clears_with_its_own_recovery(trial, world):
    one = world.losing(0.5, device=3)
    trial.run(one.losing(0.6, **CORNER), 20_000)
    assert sorted(segments_raised(trial)) == sorted([named(device=3), named(**CORNER)])
    trial.run(one, 20_000)
    assert [alarm.segment for alarm in trial.status.alarms] == [named(device=3)]
    assert len(trial.raised) == 2


@pytest.mark.parametrize("fall", [(0.05, {}), (0.5, {}), (1, {}), (0.7, {"truth": 1})])
def test_a_fall_that_is_everywhere_names_no_segment(trial, world, fall):
    trial.run(world.losing(fall[0], **fall[1]), 20_000)
    assert (trial.raised, trial.report.status.quality.state) == ([], "active")


def test_a_segment_that_falls_during_a_general_fall_is_still_named(trial, world):
    worse = world.losing(0.05)
    trial.run(worse, 20_000).run(worse.losing(0.6, **CORNER), 10_000)
    assert segments_raised(trial) == [named(**CORNER)]


@pytest.mark.slow
def test_traffic_that_moves_to_a_hard_segment_is_reported_as_that():
    rng = np.random.default_rng(2)
    world = World.drawn(rng).losing(0.5, **CORNER)  # from the first pair
    trial = Trial(rng).run(world, 40_000)
    assert trial.status.shift is None
    shift = trial.run(world.crowding(0.2, **CORNER), 10_000).status.shift
    assert (trial.raised, shift.segment) == ([], named(**CORNER))
    assert shift.recent_share == pytest.approx(0.21, abs=0.03)
    assert shift.accuracy < 0.5 < 0.85 < shift.accuracy_elsewhere


@pytest.mark.slow
def test_a_change_of_sample_rate_names_nothing_and_a_fault_under_sampling_is_found():
    rng = np.random.default_rng(3)
    world, trial = World.drawn(rng), Trial(rng, 100, predictions={"weight": "w"})
    trial.run(world, 30_000, [1] * 5).run(world, 100_000, [0.1, 1, 1, 1, 1])
    trial.run(world, 30_000, [1, 0.2, 0.2, 1, 1])
    assert (trial.raised, trial.status.shift) == ([], None)
    trial.run(world.losing(0.5, country=0), 60_000, [0.1, 1, 1, 1, 1])
    assert segments_raised(trial) == [named(country=0)]


def test_an_alarm_ends_when_it_is_accepted_or_its_segment_has_gone(trial, world):
    broken = world.losing(0.5, channel=3)
    assert trial.run(broken, 4000).status.alarms
    kept = copy.deepcopy(trial.task.storage)
    accept_at = format_time(trial.task.now_us + 10_000_000)
    trial.task.restart(**SLICES, windows=[], drift={"accept_at": accept_at})
    assert trial.run(broken, 10_000).status.detector.state == "quiet"

    trial.task.storage = kept
    trial.task.restart(**SLICES, windows=[])
    without = replace(world, shares=world.shares | {"channel": np.array([0.5, 0.3, 0.2, 0])})
    assert trial.run(without, 1000).status.alarms
    trial.pairs += 86_400 * trial.per_second
    assert not trial.run(without, 1000).status.alarms


@pytest.mark.slow
def test_a_segment_in_alarm_is_exported_past_every_cap(trial, world):
    trial.run(world.losing(0.8, country=19, channel=3), 60_000)
    trial.task.restart(**SLICES, windows=[], export={"slice_values": 2, "series": 1})
    series = Metrics(render_metrics([trial.task.view()]))
    labels = {"slice": "channel+country", "slice_value": "channel3+country19"}
    assert series.value("slice_drift_active", **labels) == series.total("slice_drift_active") == 1
    assert series.value("finding", code="segment_drift", **labels) == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_many_values_are_watched_singly_and_crossed_within_the_bound():
    rng, sizes = np.random.default_rng(4), dict.fromkeys("abcde", 150)
    world = World.drawn(rng, sizes)
    trial = Trial(rng, 500, slices={name: name for name in sizes}).run(world, 60_000)
    assert segments_raised(trial.run(world.losing(0.7, c=149), 30_000)) == [named(c=149)]
    stored = decode(trial.task.storage.data[b"Td" + MODEL.encode()])["segments"]
    rows = SegmentWatcher(trial.task.config.rules(), stored)._catalogue.rows
    assert rows.dtype == ROW and (rows["depth"] == 1).sum() == 750
    assert MAX_CROSSED / 2 < (rows["depth"] == 2).sum() <= MAX_CROSSED


def events_of(world, rng, first, count, per_second):
    columns = world.pairs(rng, count)
    for n in range(count):
        shared = {"id": first + n, "timestamp": T0 + (first + n) // per_second}
        values = {name: f"{name}{columns[name][n]}" for name in SLICES["slices"]}
        yield (
            shared | values | {"prediction": CLASSES[columns["predicted"][n]]},
            shared | {"label": CLASSES[columns["truth"][n]]},
        )


@pytest.mark.slow
def test_a_cluster_and_a_restarted_instance_find_the_same_as_one_pass(world):
    rng = np.random.default_rng(5)
    events = [*events_of(world, rng, 0, 5000, 100)]
    events += events_of(world.losing(0.7, channel=3), rng, 5000, 3000, 100)
    whole, restarted, cluster = Task(**SLICES), Task(**SLICES), PaperCluster(**SLICES)
    whole.submit(*([record(own) for own in stream] for stream in zip(*events, strict=True)))
    whole.advance(100)
    for start in range(0, len(events), 700):
        some = list(zip(*events[start : start + 700], strict=True))
        restarted.submit(*([record(own) for own in stream] for stream in some))
        restarted.advance(start // 100)
        restarted.restart()
        for stream, own in zip(("predictions", "labels"), some, strict=True):
            for event in own:
                cluster.write(stream, event)
        cluster.advance(start // 100)
        cluster.shards[0].rebuild()
    restarted.advance(100)
    cluster.advance(100)
    cluster.advance(101)
    (found,), *others = (own.view().snapshot.drift.values() for own in (whole, restarted, cluster))
    assert [alarm.segment for alarm in found.status.segments.alarms] == [named(channel=3)]
    assert [own.status.segments for (own,) in others] == [found.status.segments] * 2


def test_with_tags_a_segment_is_judged_by_its_wholly_right_cases():
    task, rng = Task(kind="multilabel", slices={"shop": "shop"}), np.random.default_rng(6)
    for second in range(0, 100, 10):
        shops = rng.choice(list("abcd"), 500).tolist()
        wrong = rng.random(500) < [0.7 if s == "b" and second >= 70 else 0.1 for s in shops]
        cases = [{"id": f"{second} {n}", "timestamp": T0 + second} for n in range(500)]
        said = [
            {"prediction": ["x", "y"][: 2 - w], "shop": s}
            for s, w in zip(shops, wrong.tolist(), strict=True)
        ]
        task.submit(
            [record(case | own) for case, own in zip(cases, said, strict=True)],
            [record(case | {"label": ["x", "y"]}) for case in cases],
        )
    task.advance(120)
    ((alarm,),) = (own.status.segments.alarms for own in task.view().snapshot.drift.values())
    assert (alarm.segment, alarm.class_name) == ((("shop", "b"),), None)


@dataclass(frozen=True)
class Renaming:
    """A world in which one channel's pairs come with a country that is new."""

    world: World
    channel: int

    def pairs(self, rng, count):
        columns = self.world.pairs(rng, count)
        columns["country"][columns["channel"] == self.channel] = 99
        return columns


def test_a_fault_that_also_spoils_a_field_is_named_and_not_taken_for_new_traffic(trial, world):
    trial.run(world, 250).run(Renaming(world.losing(0.3, channel=1), 1), 10_000)
    assert (segments_raised(trial), trial.status.shift) == ([named(channel=1)], None)


def test_a_new_value_that_is_bad_from_the_start_is_called_new(trial, world):
    began_us = trial.task.now_us
    hardness = world.hardness | {"device": np.append(world.hardness["device"], 4)}
    shift = trial.run(
        replace(world, hardness=hardness).crowding(0.3, device=5), 10_000
    ).status.shift
    assert (shift.segment, shift.baseline_share) == (named(device=5), 0)
    assert abs(shift.new_us - began_us) <= 20e6


def test_two_overlapping_faults_are_each_named_whole(trial, world):
    trial.run(world.losing(0.3, country=0).losing(0.3, channel=0), 20_000)
    assert sorted(segments_raised(trial)) == sorted([named(country=0), named(channel=0)])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_taking_a_slice_away_ends_only_its_own_alarms(trial, world):
    broken = world.losing(0.5, device=3).losing(0.6, **CORNER)
    assert len(trial.run(broken, 20_000).status.alarms) == 2
    trial.task.restart(slices={"country": "country", "channel": "channel"}, windows=[])
    assert [alarm.segment for alarm in trial.run(broken, 5000).status.alarms] == [named(**CORNER)]

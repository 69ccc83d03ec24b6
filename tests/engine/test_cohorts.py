"""Whatever the order, corrections, kills and shards, the cohorts are those of a batch join."""

import math
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.engine.counts import cohorts
from tests.engine.test_against_batch_join import JOIN, clock_lists, feed, streams
from tests.support.oracle import L, P, batch_join
from tests.support.paper_cluster import PaperCluster
from tests.support.task import T0, Task

DAY = 86_400


def slot_of(time, now):
    """The widest slot that has at least 32 whole ones of its width between it and the present."""
    unit, present = (int((T0 + each) * 10**6) // 2**24 for each in (time, now))
    width = max([1, *(2**n for n in range(28) if present // 2**n - unit // 2**n > 32)])
    return unit // width * width * 2**24


def expected(cases, now, is_named=True):
    """By slot, outcome, and delay in quarters of a doubling from 10 ms. None is the prediction."""
    found = Counter()
    for case in cases:
        slot, delay = slot_of(case.prediction_time, now), case.pair_time - case.prediction_time
        found[case.model, slot, case.predicted if is_named else None, None] += 1
        if case.truth is not None:
            outcome = (case.truth, case.predicted) if is_named else case.truth == case.predicted
            found[
                case.model, slot, outcome, 1 + math.ceil(4 * math.log2(max(delay, 17) * 100))
            ] += 1
    return found


def counted(view, is_named=True):
    found, names = Counter(), view.snapshot.dictionary.classes
    for model, own in view.snapshot.counts.items():
        columns = (column.tolist() for column in cohorts.read(own.totals["all"], view.time))
        for start, _, delay, is_right, truth, predicted, count in zip(*columns, strict=True):
            if delay == 255:
                found[model[0], start, names[predicted] if is_named else None, None] += count
            else:
                outcome = (names[truth], names[predicted]) if is_named else bool(is_right)
                found[model[0], start, outcome, delay] += count
    return found


@pytest.mark.slow
@settings(max_examples=40)
@given(streams(), clock_lists, st.sampled_from([{}, {"implied_label": "a"}]))
def test_cohorts_hold_the_stated_labels_at_once_whatever_the_time_basis(stream, clocks, join):
    task = Task(join=JOIN | join)
    cases = feed(task, stream, clocks)
    for now in (300, 5000):
        task.advance(now)
        assert counted(task.view()) == expected(cases, now)


def month_of_events(classes):
    """In the order of time. Labels are corrected or withdrawn long after their slots merged."""
    rng, events = random.Random(0), []
    for n in range(2500):
        time = rng.randrange(30 * DAY)
        events.append(P(str(n), time, rng.choice(classes), rng.choice("mn")))
        for _ in range(rng.randrange(3)):
            wait = round(rng.expovariate(1 / DAY))
            events.append(L(str(n), time + wait, rng.choice([*classes, None])))
    return sorted((each for each in events if each.time < 30 * DAY), key=lambda each: each.time)


def joined(events):
    return batch_join(*([e for e in events if isinstance(e, kind)] for kind in (P, L)), 20 * DAY)


@pytest.mark.slow
@pytest.mark.parametrize("classes", ["abc", "abcdefghijkl"])
def test_a_cluster_with_kills_sums_to_the_same_cohorts(classes, monkeypatch):
    monkeypatch.setattr(cohorts, "_LEAST_TO_MERGE", 100)
    cluster, events = PaperCluster(join={"horizon": "20d"}), month_of_events(classes)
    placed = []
    for day in range(3, 31, 3):
        placed += cluster.publish(*(e for e in events if day - 3 <= e.time / DAY < day))
        cluster.now = day * DAY
        cluster.forward()
        cluster.shards[day % 2].run(commit=False)
        cluster.advance(day * DAY)
    is_named = len(classes) <= 5
    assert counted(cluster.view(), is_named) == expected(joined(placed), 30 * DAY, is_named)


@pytest.mark.slow
def test_the_stored_cells_are_bounded_in_time_and_in_classes(monkeypatch):
    monkeypatch.setattr(cohorts, "_LEAST_TO_MERGE", 100)
    task, sizes = Task(classes=[f"c{n}" for n in range(200)], join={"horizon": "1h"}), []
    task.read_pairs({(f"c{n}", f"c{n}"): 1 for n in range(200)})
    for day in range(1, 121):
        times = [(f"{day}/{n}", day * DAY - 600 * n, f"c{5 + n}") for n in range(100)]
        task.read(*(P(*own) for own in times), *(L(*own) for own in times), at=day * DAY)
        (counts,) = task.view().snapshot.counts.values()
        sizes.append(sum(len(cohorts.LAYOUT.of(own)) for own in counts.totals["all"]))
    assert max(sizes) < 2500  # of 24,000 events, each with a slot of its own when it came
    assert max(sizes[60:]) < 1.3 * max(sizes[:60])

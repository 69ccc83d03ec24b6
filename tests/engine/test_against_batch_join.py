"""Whatever the order, batching and restarts, the windows hold what a batch join gives."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.engine.events import SEPARATOR
from tests.support.oracle import L, P, batch_join, confusion, in_window
from tests.support.task import T0, Task

HORIZON = 100
WINDOWS = {"7s": 7, "1m": 60, "5m": 300, "1h": 3600}
ids = st.sampled_from("uvwx")
# Round times make ties and exact edges likely.
times = st.integers(0, 300) | st.sampled_from([0, 100, 200, 240, 300])
predictions = st.builds(P, ids, times, st.sampled_from("abc"), st.sampled_from("mn"))
labels = st.builds(L, ids, times, st.sampled_from(["a", "b", "c", None]))


@st.composite
def streams(draw):
    """Events in the order of reading, each with whether a batch ends, or the service, after it."""
    events = draw(st.lists(predictions | labels, min_size=4, max_size=30))
    placed = [e._replace(place=(draw(st.integers(0, 2)), n)) for n, e in enumerate(events, 1)]
    repeated = placed + draw(st.lists(st.sampled_from(placed), max_size=5))
    then = st.sampled_from(["go on", "go on", "end batch", "restart"])
    return [(event, draw(then)) for event in draw(st.permutations(repeated))]


def feed(task, stream, clocks):
    """The watermark moves on between batches, but the grace period keeps every case."""
    batch = []
    for (event, then), clock in zip(stream, sorted(clocks), strict=False):
        batch.append(event)
        if then != "go on":
            task.read(*batch, at=clock)
            task.advance(clock)
            batch = []
        if then == "restart":
            task.restart()
    task.read(*batch, at=max(clocks))
    events = [event for event, _ in stream]
    return batch_join(
        [e for e in events if isinstance(e, P)], [e for e in events if isinstance(e, L)], HORIZON
    )


def check(task, cases, end, pair_time, replayed=()):
    """The `replayed` cases count as pairs, but not again as predictions."""
    windows = task.view().windows
    for model in "mn":
        first = [case for case in cases if case.model == model]
        own = first + [case for case in replayed if case.model == model]
        for window, span in [*WINDOWS.items(), ("all", None)]:

            def holds(time, span=span):
                return span is None or in_window(T0 + time, T0 + end, span)

            paired = [case for case in own if holds(pair_time(case))]
            summary = windows[window].get(f"{model}{SEPARATOR}unknown")
            assert (summary.cells if summary else {}) == confusion(paired), (window, model)
            made = [case for case in own if holds(case.prediction_time)]
            predicted = Counter(case.predicted for case in first if holds(case.prediction_time))
            assert (summary.predicted if summary else {}) == predicted
            assert (summary.labelled if summary else 0) == confusion(made).total()


clock_lists = st.lists(st.integers(0, 300), min_size=40, max_size=40)
JOIN = {"horizon": f"{HORIZON}s", "grace": "1000s", "max_future": "1h"}


@pytest.mark.slow
@settings(max_examples=300)
@given(streams(), clock_lists, st.integers(300, 420))
def test_windows_by_label_time(stream, clocks, end):
    task = Task(join=JOIN, windows=list(WINDOWS))
    cases = feed(task, stream, clocks)
    task.advance(end)
    check(task, cases, end, lambda case: case.pair_time)
    assert task.health.pending == sum(case.truth is None for case in cases)


@pytest.mark.slow
@settings(max_examples=300)
@given(streams(), clock_lists, st.integers(300, 420), st.sampled_from([0, 50, 100, 150]))
def test_windows_by_prediction_time_hold_only_settled_cases(stream, clocks, watermark, settle):
    task = Task(
        join=JOIN | {"settle": f"{settle}s"}, windows=list(WINDOWS), time_basis="prediction"
    )
    cases = feed(task, stream, clocks)
    task.advance(watermark)
    settled = [case for case in cases if case.prediction_time <= watermark - settle]
    check(task, settled, watermark - settle, lambda case: case.prediction_time)


@pytest.mark.slow
@settings(max_examples=150)
@given(streams(), clock_lists, st.sampled_from([None, "a"]))
def test_expiry_frees_everything_and_changes_only_unlabelled_cases(stream, clocks, implied):
    task = Task(join=JOIN | {"implied_label": implied})
    cases = feed(task, stream, clocks)
    task.advance(2000)
    for model in "mn":
        final = [c._replace(truth=c.truth or implied) for c in cases if c.model == model]
        assert task.cells("all", model) == confusion(final)
    health = task.health
    assert health.expired + health.implied == sum(case.truth is None for case in cases)
    assert not any([health.pending, *health.waiting.values(), task.cases_held])
    assert not any(key.startswith(b"Tt") for key in task.storage.data)


@pytest.mark.slow
@settings(max_examples=100)
@given(streams())
def test_a_label_delay_is_observed_once_when_a_batch_first_ends_with_that_pair(stream):
    task, batch, read, observed = Task(join=JOIN), [], [], {}
    for number, (event, then) in enumerate(stream, 1):
        batch.append(event)
        if then == "go on" and number < len(stream):
            continue
        task.read(*batch, at=300)
        read, batch = read + batch, []
        for id_ in "uvwx":
            own = ([e for e in read if isinstance(e, kind) and e.id == id_] for kind in (P, L))
            for case in batch_join(*own, HORIZON):
                if case.truth:
                    observed.setdefault((id_, case.model), case.pair_time - case.prediction_time)
    assert sum(task.health.delay_counts) == len(observed)
    assert task.health.delay_sum_s == sum(observed.values())

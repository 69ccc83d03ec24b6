"""Cases settle, expire and are dropped between batches, and the counts still match a batch join."""

from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.test_against_batch_join import HORIZON, WINDOWS, check, streams
from tests.support.oracle import L, P, batch_join
from tests.support.task import Task

GRACE = 20


class PlainJoin:
    """The rules of docs/reference/events.md, applied to lists."""

    def __init__(self, implied, settle):
        self.implied, self.settle = implied, settle
        self.held = defaultdict(dict)  # id: {event: when it was last read}
        self.final = []
        self.done = set()  # predictions, by id, model and time, that had a label or were replaced
        self.dropped = {}  # the same, each with whether it was done by then

    def read(self, event, now):
        self.held[event.id][event] = now

    def cases(self, watermark):
        """Those that count by now, each with whether it is a replay, and how many are pending."""
        counted, pending = [], 0
        for id_, read_at in list(self.held.items()):
            made = [event._replace(predicted=event) for event in read_at if isinstance(event, P)]
            labels = [event for event in read_at if isinstance(event, L)]
            own, is_open = [], not all(self._has_expired(e, read_at[e], watermark) for e in labels)
            for case in batch_join(made, labels, HORIZON):
                event = case.predicted
                has_expired = self._has_expired(event, read_at[event], watermark)
                has_settled = self._has_settled(event, read_at[event], watermark)
                case = case._replace(predicted=event.predicted)
                key = event.id, event.model, event.time
                self.done |= {(id_, e.model, e.time) for e in made if e.model == event.model} - {
                    key
                }
                if case.truth is None and has_expired and key not in self.dropped:
                    case = case._replace(truth=self.implied, pair_time=event.time + HORIZON)
                if not self.dropped.get(key):
                    own += [(case, key in self.dropped)] * has_settled
                pending += case.truth is None and not has_expired and key not in self.dropped
                self.done |= {key} if case.truth else set()
                is_open |= not (has_expired and has_settled)
            if is_open:
                counted += own
            else:
                self.final += own
                keys = [(id_, event.model, event.time) for event in made]
                self.dropped |= {key: key in self.done for key in keys}
                del self.held[id_]
        return self.final + counted, pending

    def _has_expired(self, event, read_at, watermark):
        return watermark > max(event.time + HORIZON, read_at + GRACE)

    def _has_settled(self, event, read_at, watermark):
        if self.settle is None:
            return True
        waits_for_grace = self.implied and self.settle >= HORIZON
        return watermark >= event.time + self.settle and not (
            waits_for_grace and watermark <= read_at + GRACE
        )


@pytest.mark.slow
@settings(max_examples=120)
@given(
    streams(),
    st.lists(st.integers(0, 500), min_size=40, max_size=40),
    st.sampled_from([None, "a"]),
    st.sampled_from([None, None, 0, 50, 100, 150]),
)
def test_counts_match_a_batch_join_while_cases_expire(stream, clocks, implied, settle):
    join = {"horizon": HORIZON, "grace": GRACE, "max_future": 3600, "settle": settle}
    join = {key: f"{seconds}s" for key, seconds in join.items() if seconds is not None}
    task = Task(
        join=join | {"implied_label": implied},
        time_basis="label" if settle is None else "prediction",
        windows=list(WINDOWS),
    )
    plain, batch = PlainJoin(implied, settle), []
    story = [*zip(stream, sorted(clocks), strict=False), ((stream[0][0], "end batch"), 501)]
    for (event, then), clock in story:
        batch.append(event)
        if then == "go on":
            continue
        task.read(*batch, at=clock)
        for each in batch:
            plain.read(each, clock)
        batch = []
        task.advance(clock)
        if then == "restart":
            task.restart()
        cases, pending = plain.cases(clock)
        assert (task.health.pending, task.cases_held) == (pending, len(plain.held))
    first, replayed = ([case for case, is_replay in cases if is_replay == n] for n in (0, 1))
    if settle is None:
        check(task, first, 501, lambda case: case.pair_time, replayed)
    else:
        check(task, first, 501 - settle, lambda case: case.prediction_time, replayed)

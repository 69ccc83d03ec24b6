"""Kills the service at random while events stream in and while they expire, then checks the counts.

`python -m benchmarks.crashes` runs it at full size.
"""

import random
import time

from tests.support import oracle
from tests.support.oracle import L, P
from tests.support.service import Service

HORIZON_S = 600
IMPLIED = "a"


def messy_events(count, rng):
    """With repeats, corrections, withdrawals, missing and late labels, in no order."""
    start, events = int(time.time()) - 7200, []
    while len(events) < count:
        id_, made = f"{rng.getrandbits(128):032x}", start + rng.randrange(3600)
        for model in "mn"[: rng.choice([1, 1, 1, 2])]:
            events += [P(id_, made, rng.choice("abc"), model)] * rng.choice([1] * 9 + [2])
        for delay in rng.sample(range(HORIZON_S + 30), rng.choice([0, 1, 1, 1, 2, 3])):
            events.append(L(id_, made + delay, rng.choice(["a", "b", "c"] * 3 + [None])))
    rng.shuffle(events)
    return events[:count]


def publish(topics, events):
    def fields(event):
        common = {"id": event.id, "timestamp": event.time}
        if isinstance(event, L):
            return common | {"label": event.truth}
        return common | {"prediction": event.predicted, "model": event.model}

    topics.send(topics.predictions, (fields(e) for e in events if isinstance(e, P)), "lz4")
    topics.send(topics.labels, (fields(e) for e in events if isinstance(e, L)), "lz4")


def survive(topics, directory, events, kills, broker_restarts, seed=0):
    """Raises AssertionError on any difference. Returns the number of pairs that were checked."""
    rng = random.Random(seed)
    stream = messy_events(events, rng)
    join = {"horizon": f"{HORIZON_S}s", "grace": "1d", "implied_label": IMPLIED}
    reading_kills = kills - kills // 4
    restart_after = rng.sample(range(reading_kills), broker_restarts)
    with Service(directory, topics.config(join=join, time_basis="label")) as service:
        service.wait_until_ready()

        def kill_and_restart(within_s):
            time.sleep(rng.uniform(0, within_s))
            service.kill()
            service.config["kafka"]["client"] = rng.choice(["kafka-python", "confluent"])
            service.start()

        for number in range(reading_kills):
            # Most kills land while a burst is being read, and the rest during start-up.
            if rng.random() < 0.75:
                service.wait_until_ready(120)
            publish(topics, stream[number::reading_kills])
            if number in restart_after:
                topics.broker.kill()
                topics.broker.start()
            kill_and_restart(0.3)
        cases = oracle.batch_join(
            [e for e in stream if isinstance(e, P)],
            [e for e in stream if isinstance(e, L)],
            HORIZON_S,
        )
        _check(service.wait_for_events(events, 300), events, cases)

        service.config["tasks"]["default"]["join"]["grace"] = "0"  # now every case is due
        kill_and_restart(0)
        for _ in range(kills - reading_kills - 1):
            service.wait_for(lambda m: m.value("monitor_broker_up") == 1, 120)
            kill_and_restart(0.5)
        service.wait_until_ready(300)
        metrics = service.metrics()
    final = [case._replace(truth=case.truth or IMPLIED) for case in cases]
    _check(metrics, events, final)
    assert metrics.value("monitor_implied_labels_total") == sum(c.truth is None for c in cases)
    assert (
        metrics.value("monitor_pending_predictions") == metrics.total("monitor_waiting_labels") == 0
    )
    return len(final)


def _check(metrics, events, cases):
    assert metrics.total("monitor_events_total") == events
    for model in "mn":
        expected = oracle.confusion(case for case in cases if case.model == model)
        assert (
            metrics.confusion("all", model=model)
            == metrics.confusion("24h", model=model)
            == expected
        )

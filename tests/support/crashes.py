"""Kills the service at random while events stream in and while they expire, then checks the counts.

`python -m benchmarks.crashes` runs it at full size.
"""

import json
import random
import shutil
import time

from monitor.clock import wall_time
from monitor.config.load import parse_config
from monitor.drift.detectors import runner_with_detectors
from monitor.engine import keys
from monitor.engine.days import DayReader
from monitor.store.catalog import Catalog
from monitor.store.rocks import RocksStore
from tests.support.census import Census, fields
from tests.support.oracle import L, P
from tests.support.service import Service


def publish(topics, events):
    topics.send(topics.predictions, (fields(e) for e in events if isinstance(e, P)), "lz4")
    topics.send(topics.labels, (fields(e) for e in events if isinstance(e, L)), "lz4")


def survive(topics, directory, events, kills, broker_restarts, seed=0):
    """Raises AssertionError on any difference. Returns how many pairs and cells it checked."""
    rng = random.Random(seed)
    census = Census(events, rng)
    reading_kills = kills - kills // 4
    restart_after = rng.sample(range(reading_kills), broker_restarts)
    with Service(directory, topics.config(**census.settings())) as service:
        service.wait_until_ready()

        def kill_and_restart(within_s):
            time.sleep(rng.uniform(0, within_s))
            service.kill()
            service.config["kafka"]["client"] = rng.choice(["kafka-python", "confluent"])
            service.start()

        def kill_and_check(metrics, has_expired):
            service.kill()
            assert metrics.total("monitor_events_total") == events
            pairs = census.check_metrics(metrics, has_expired)
            return pairs, _check_state(service, census, has_expired)

        for number in range(reading_kills):
            # Most kills land while a burst is being read, and the rest during start-up.
            if rng.random() < 0.75:
                service.wait_until_ready(120)
            publish(topics, census.events[number::reading_kills])
            if number in restart_after:
                topics.broker.kill()
                topics.broker.start()
            kill_and_restart(0.3)
        kill_and_check(service.wait_for_events(events, 300), has_expired=False)

        service.config["tasks"]["default"]["join"]["grace"] = "0"  # now every case is due
        kill_and_restart(0)
        for _ in range(kills - reading_kills - 1):
            service.wait_for(lambda m: m.value("monitor_broker_up") == 1, 120)
            kill_and_restart(0.5)
        service.wait_until_ready(300)
        return kill_and_check(service.metrics(), has_expired=True)


def _check_state(service, census, has_expired):
    """On a copy, so that the service goes on from the files as the kill left them."""
    rules = parse_config(json.dumps(service.config)).tasks["default"].rules()
    copy = shutil.copytree(service.state_dir, service.directory / f"copy-{has_expired}")
    with RocksStore(copy) as store:
        prefix = Catalog(store).entries["default"].prefix
        runner = runner_with_detectors(rules, store, prefix)
        runner.slide(wall_time())
        history = DayReader(rules, store, [prefix + keys.DAYS])
        return census.check_cells(runner.snapshot(), history, has_expired)

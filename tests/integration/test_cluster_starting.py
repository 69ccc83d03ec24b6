"""What a worker does about the internal topics, and says when they will not do."""

import contextlib
import json
import re
import time

import pytest

from monitor.config.load import parse_config
from monitor.service.cluster.kafka.flags import Reset, Use, create_flag_log
from monitor.service.cluster.worker import _found
from monitor.sources.kafka.client import Unavailable
from monitor.store.flags import RESET_TASK, Flag
from tests.support.processes import wait_for
from tests.support.service import Service
from tests.support.workers import Workers

CELLS = {("a", "a"): 7, ("a", "b"): 3}


@pytest.fixture
def workers(topics, tmp_path):
    with Workers(tmp_path, topics.config(), 2) as workers:
        yield workers


def patiently(work):
    def attempt():
        with contextlib.suppress(Unavailable):
            return [work()]

    return wait_for(attempt)[0]


def refusal(workers, *arguments, status=2):
    worker = workers.add(*arguments)
    workers.live.remove(worker)
    return worker.last_words(status)


def test_the_topics_are_created_and_hold_the_cluster_to_its_meaning(topics, workers):
    names, task = workers.names, workers.config["tasks"]["default"]
    topics.send_pairs(CELLS)
    first = workers.add()
    workers.wait_for_events(20)
    found = {topic: topics.broker.settings_of(topic) for topic in names.topics}
    policies = [own["cleanup.policy"] for own in found.values()]
    assert policies == ["delete", "delete", "compact", "compact"]
    assert int(found[names.cases]["retention.ms"]) > 14 * 86_400_000

    workers.config["cluster"]["shards"] = 3
    assert "cluster.shards is 3, but the topic" in refusal(workers)
    workers.config["cluster"]["shards"] = 2
    task["class_map"] = {"b": "c"}
    assert "tasks.default.class_map is" in refusal(workers)
    assert "other workers are running" in refusal(workers, "--reset-task", "default")
    assert "no task 'other'" in refusal(workers, "--reset-task", "other")

    workers.stop(first)
    first.config = workers.config
    workers.start(first, "--reset-task", "default")
    second = workers.add("--reset-task", "default")
    assert workers.wait_for_events(20).confusion() == {("a", "a"): 7, ("a", "c"): 3}
    workers.wait_until_balanced()

    # From here on a second reset would lose the counts. One disk is wiped, and one is damaged.
    for partition in range(3):
        topics.delete_records(topics.predictions, partition, -1)
    workers.stop(first)
    workers.stop(second)
    (manifest,) = first.state_dir.glob("cluster/MANIFEST-*")
    manifest.write_bytes(manifest.read_bytes()[:-30])
    workers.start(second, "--reset-task", "default", empty_disk=True)
    workers.start(first, "--reset-task", "default")
    workers.wait_until_balanced()
    assert workers.wait_for_events(10).confusion() == {("a", "a"): 7, ("a", "c"): 3}
    assert "To act again, give --reset-task default@2." in second.log
    assert "are damaged" in first.log and "damaged" not in second.log
    assert {path.stat().st_mode & 0o077 for path in second.state_dir.glob("**/*")} == {0}
    workers.stop(second)

    topics.broker.admin.delete_topics([names.cases])[names.cases].result(60)
    assert first.process.wait(60) == 1
    assert f"Error: The topic {names.cases} was deleted" in first.log
    workers.live.clear()
    message = refusal(workers, "--reset-task", "default")
    assert f"The topic {names.cases} was deleted" in message
    assert message.endswith("--reset-task default@2.")


def test_a_reset_that_is_killed_or_late_is_neither_lost_nor_repeated(topics, workers):
    config, flags = parse_config(json.dumps(workers.config)), [Flag(RESET_TASK, "default")]

    def start(*flags):
        """The ids of the topics that a worker would join."""
        return patiently(lambda: _found(config, ["default"], flags))[0].cluster.topic_ids

    def kill_before_deleting(flag):
        patiently(lambda: create_flag_log(config, "default"))
        Use(flag, set((ids := start()).values())).record(config)
        return ids

    first = kill_before_deleting(flags[0])
    assert start() == first  # nothing has happened, and the flag is not spent
    late = Reset(config, "default", flags)
    second = start(*flags)
    assert not set(first.values()) & set(second.values())
    late.carry_out()
    assert start(*flags) == second

    kill_before_deleting(again := Flag(RESET_TASK, "default", "2"))
    topics.broker.admin.delete_topics([workers.names.cases])[workers.names.cases].result(60)
    wait_for(lambda: workers.names.cases not in topics.broker.topics())
    third = start()  # even without the flag
    assert not set(second.values()) & set(third.values()) and start(again, *flags) == third


def test_a_wrong_topic_is_explained_with_a_command_that_mends_it(topics, workers):
    names = workers.names
    topics.broker.create_topic(names.cases, 2, **{"retention.ms": "86400000"})
    topics.broker.create_topic(names.counts, 2, **{"max.message.bytes": "9000000"})
    message = refusal(workers)
    assert "retention.ms=86400000, but open cases and the ids of ended ones" in message
    assert "cleanup.policy=delete, which would delete counts" in message
    for topic, changes in re.findall(r"--alter --topic (\S+) --add-config (\S+)`", message):
        topics.broker.alter_topic(topic, **dict(pair.split("=") for pair in changes.split(",")))
    wait_for(lambda: topics.broker.settings_of(names.counts)["cleanup.policy"] == "compact")
    workers.add().wait_until_ready()


def test_a_mistyped_input_creates_nothing(topics, workers):
    workers.config["tasks"]["default"]["labels"]["topic"] += "x"
    assert f"Did you mean '{topics.labels}'" in refusal(workers)
    assert not topics.broker.topics().keys() & workers.names.topics


def test_a_session_timeout_that_the_broker_refuses_names_the_key(workers):
    workers.config["cluster"]["session_timeout"] = "1s"
    assert "Set cluster.session_timeout between" in refusal(workers, status=1)


def test_a_lone_instance_and_a_worker_can_take_turns_on_one_directory(topics, tmp_path, workers):
    topics.send_pairs(CELLS)
    with Service(tmp_path, topics.config()) as service:
        for number, config in enumerate([workers.config, topics.config()], 1):
            service.wait_for_events(20 * number)
            service.stop()
            topics.send_pairs(CELLS, prefix=str(number))
            service.config, started = config, time.time()
            service.start()
            found = service.wait_for(
                lambda m, t=started: m.total("monitor_progress_timestamp_seconds") >= t
            )
            assert found.confusion() == {cell: (number + 1) * n for cell, n in CELLS.items()}


def test_a_worker_refuses_classes_in_another_order_than_its_vectors_were_read_in(topics, workers):
    task = workers.config["tasks"]["default"]
    task["classes"] = ["a", "b"]
    topics.send(topics.predictions, [{"id": 1, "prediction": [0.9, 0.1]}])
    workers.add()
    workers.wait_for_events(1)
    task["classes"] = ["b", "a"]
    assert 'tasks.default.classes is ["b", "a"]' in refusal(workers)

"""The ingest loop, with lists for topics. tests/integration has it against Apache Kafka."""

import socket
import time
from collections import Counter

import pytest

from monitor.decode.records import BadEvent
from monitor.sources.kafka.ingest import MAX_BACKLOG_LANES
from tests.support.paper_kafka import Kafka
from tests.support.processes import wait_for

IN_ROWS = {"predictions": {"rows": "rows"}}


@pytest.fixture
def kafka(monkeypatch):
    return Kafka(monkeypatch)


def events(ids):
    return [{"id": n, "prediction": "a"} for n in ids]


def messages(count, rows=30):
    return [{"rows": events(range(n * rows, (n + 1) * rows))} for n in range(count)]


def once_each(count):
    return Counter(b"%d" % n for n in range(count))


def test_a_batch_is_bounded_in_rows_for_all_tasks_together(kafka):
    kafka.write("predictions", messages(40))
    kafka.start(dict.fromkeys("abc", IN_ROWS))
    assert max(kafka.read_all()) == 120  # the fourth message of 30 rows passes the bound
    assert kafka.ids == dict.fromkeys("abc", once_each(1200))
    assert len(kafka.consumers) == 1


def test_rejections_count_as_rows(kafka):
    kafka.write("predictions", [{"rows": [{"no": "id"}] * 50}] * 10)
    kafka.start({"a": IN_ROWS})
    assert kafka.read_all() == [100] * 5


def test_the_place_describes_the_records_taken_and_a_restart_reads_the_rest(kafka):
    kafka.write("predictions", messages(12))
    kafka.start({"a": IN_ROWS})
    assert kafka.turn() == 120  # of the 360 rows that were fetched
    place = kafka.places["a"]
    assert [place.mark.positions()["predictions", n] for n in (0, 1)] == [4, 0]
    assert (place.lag["predictions"], place.watermark) == (8, None)
    kafka.start({"a": IN_ROWS})
    kafka.read_all()
    assert kafka.ids["a"] == once_each(360)


def test_the_batches_of_a_task_cover_its_partitions_without_a_hole(kafka):
    kafka.write("predictions", messages(11))
    kafka.start({"a": IN_ROWS})
    for _ in range(3):
        task_batch = kafka.ingest.turn(0)[-1]
        covered = [
            (number, offset)
            for (topic, number), end in task_batch.place.mark.positions().items()
            for offset in range(task_batch.starts[topic, number], end)
        ]
        assert covered == [(r.partition, r.offset) for r in task_batch.records["predictions"]] != []


def test_streams_on_one_topic_are_cut_at_the_same_record(kafka):
    labels = [{"id": f"l{n}", "label": "a"} for n in range(600)]
    for n in range(20):
        kafka.write("both", [{"is": "p", "id": n, "prediction": "a"}])
        kafka.write("both", [{"is": "l", "rows": labels[30 * n : 30 * (n + 1)]}])
    predictions = {"topic": "both", "where": {"is": "p"}}
    kafka.start({"a": {"predictions": predictions, "labels": {"topic": "both", "rows": "rows"}}})
    assert max(kafka.read_all()) < 150
    assert kafka.ids["a"] == once_each(20) + Counter(each["id"].encode() for each in labels)


def test_a_task_with_a_backlog_does_not_hold_up_one_that_is_ahead_on_the_same_topic(kafka):
    kafka.write("predictions", events(range(5000)))
    kafka.start({"old": {}})
    kafka.read_all()
    kafka.write("predictions", events(range(5000, 5010)))
    kafka.start({"new": {}, "old": {}})
    kafka.turn(), kafka.turn()
    assert kafka.ids["old"] == once_each(5010)
    assert kafka.ids["new"].total() == 100
    kafka.read_all()
    kafka.probe(), kafka.turn()
    assert kafka.ids == {"old": once_each(5010), "new": once_each(5010)}
    assert len(kafka.consumers) == 1


@pytest.mark.slow
def test_tasks_at_many_offsets_get_each_record_once_from_a_few_consumers(kafka):
    names = [f"t{n}" for n in range(8)]
    for n, name in enumerate(names):
        kafka.write("predictions", events(range(700 * n, 700 * (n + 1))))
        kafka.places, others = {}, kafka.places
        kafka.start({name: {}})
        kafka.read_all()
        kafka.places |= others
    kafka.start({name: {} for name in names})
    most = 0
    for turn in range(400):
        if turn % 7 == 0:
            kafka.probe()
        kafka.turn()
        most = max(most, len(kafka.consumers))
    assert most == 1 + MAX_BACKLOG_LANES
    assert kafka.ids == dict.fromkeys(names, once_each(5600))


def test_idle_tasks_share_one_consumer_and_give_news_once_a_probe(kafka):
    kafka.start({f"t{n}": {"labels": {"topic": f"l{n}"}} for n in range(50)})
    assert [len(kafka.ingest.turn(0)) for _ in range(3)] == [50, 0, 0]
    assert len(kafka.consumers) == 1


def test_a_silent_registry_holds_up_only_the_task_that_needs_it(kafka, monkeypatch):
    monkeypatch.setattr("monitor.sources.registry.stage.RegistryStage.check", lambda _: None)
    monkeypatch.setattr("monitor.credentials.web.TIMEOUT_S", 600)
    kafka.write("framed", [b"\0\0\0\0\1..."])
    kafka.write("predictions", events(range(300)))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        registry = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        kafka.start({"a": {"predictions": {"topic": "framed"}}, "b": {}}, schema_registry=registry)
        wait_for(lambda: all(each.can_read for each in kafka.inputs.values()))
        wait_for(lambda: kafka.turn() and kafka.ids["b"] == once_each(300), interval_s=0)
        assert kafka.inputs["a"].decoder.is_waiting
        assert (kafka.places["a"].lag["framed"], kafka.places["a"].watermark) == (1, None)
        kafka.inputs["a"].decoder.give_up()


@pytest.mark.parametrize("topics", [{}, {"labels": {"topic": "predictions"}}])
def test_records_get_through_a_registry_that_is_slow_every_time(kafka, monkeypatch, topics):
    def slowly(*_):
        time.sleep(0.02)
        raise BadEvent("unknown_schema", "there is none")

    monkeypatch.setattr("monitor.sources.registry.stage.RegistryStage.check", lambda _: None)
    monkeypatch.setattr("monitor.sources.registry.client.RegistryClient.schema", slowly)
    monkeypatch.setattr("monitor.sources.registry.schemas.FAILURE_MEMORY_S", 0)
    monkeypatch.setattr("monitor.sources.task_decoder.REGISTRY_WAIT_S", 0.005)
    monkeypatch.setattr("monitor.sources.task_decoder.STAGED_RECORDS", 4)
    sent = [{"id": n, "prediction": "a", "label": "a"} for n in range(40)]
    sent[5::7] = [b"\0\0\0\0\1..."] * 5
    kafka.write("predictions", sent)
    kafka.start({"a": topics}, schema_registry={"url": "http://127.0.0.1:1"})
    expected = Counter({str(n).encode(): 1 + len(topics) for n in range(40) if n % 7 != 5})
    wait_for(
        lambda: (kafka.turn() and kafka.ids["a"] == expected) or kafka.probe(), interval_s=0.001
    )
    assert kafka.places["a"].lag["predictions"] == 0

"""Debezium's placeholders, typed columns, snapshots and order."""

import json
import random

import pytest

from monitor.decode.formats import open_decoder
from monitor.decode.records import Record
from monitor.engine.events import SECOND
from tests.decode.test_formats import decode, read, refusal
from tests.support import changes
from tests.support.decoded import events
from tests.support.evaluation import Evaluate, as_json_lines
from tests.support.paper_cluster import PaperCluster
from tests.support.task import T0, Task, record

OWN = {"format": "debezium"}
DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}}


def change(operation, row, connector="postgresql", key=None, source_ms=T0 * 1000, **types):
    side = "before" if operation == "d" else "after"
    source = {"connector": connector, "ts_ms": source_ms}
    event = {"op": operation, side: row, "source": source, "ts_ms": T0 * 1000 + 7}
    if types:
        columns = [{"field": name} | kind for name, kind in types.items()]
        event = {"schema": {"fields": [{"field": side, "fields": columns}]}, "payload": event}
    return Record(0, 0, 1, key and json.dumps(key).encode(), json.dumps(event).encode())


@pytest.mark.parametrize("key", [None, {"n": 9}])
@pytest.mark.parametrize(("case", "label"), [(0, ""), (0, 0), ("", False), (0, None)])
def test_a_placeholder_is_not_the_id_of_a_deleted_row(case, label, key):
    deleted = change("d", {"n": 9, "case": case, "label": label}, key=key)
    assert "REPLICA IDENTITY FULL" in refusal("labels", OWN | {"id": "case"}, deleted)


@pytest.mark.parametrize(
    "deleted",
    [
        change("d", {"n": 9, "case": 0, "label": "cat"}),
        change("d", {"n": 9, "case": 0, "label": 0, "by": "ann"}, key={"n": 9}),
        change("d", {"n": 9, "case": 0, "label": 0}, connector="mysql"),
        change("d", {"case": 0, "label": ""}),
        change("d", {"shop": 3, "case": 0, "label": ""}, key={"shop": 3, "case": 0}),
    ],
)
def test_case_0_is_withdrawn_when_it_is_meant(deleted):
    assert read("labels", OWN | {"id": "case"}, deleted) == [("0", None)]


def test_only_a_whole_deleted_row_can_fail_a_condition():
    own = OWN | {"where": {"final": True}}
    assert read("labels", own, change("d", {"id": 4, "label": 0, "final": False})) == [("4", None)]
    assert read("labels", own, change("d", {"id": 4, "label": "cat", "final": False})) == []


def test_a_decimal_is_read_by_its_schema_and_refused_without():
    assert read("labels", OWN, change("c", {"id": 1, "label": "FA=="}, label=DECIMAL)) == [
        ("1", "2")
    ]
    variable = {"name": "io.debezium.data.VariableScaleDecimal"}
    row = {"id": {"scale": 0, "value": "AQA="}, "label": "a"}
    assert read("labels", OWN, change("c", row, id=variable)) == [("256", "a")]
    bare = change("c", {"id": 1, "label": "FA=="})
    assert "decimal.handling.mode" in refusal("labels", OWN, bare)
    assert read("labels", OWN, bare, class_map={"FA==": "2"}) == [("1", "2")]


def test_a_date_is_read_by_its_schema_and_refused_without():
    own, row = OWN | {"time": "day"}, {"id": 1, "label": "a", "day": 19_000}
    typed = change("c", row, day={"name": "io.debezium.time.Date"})
    assert events(decode("labels", own, typed))[0].time == 19_000 * 86_400 * SECOND
    assert "DATE column" in refusal("labels", own, change("c", row))


def test_a_snapshot_without_a_time_is_dated_when_it_was_read():
    batch = decode("labels", OWN, change("r", {"id": 1, "label": "a"}, source_ms=0))
    assert events(batch)[0].time == T0 * SECOND + 7000


def test_a_value_that_an_update_left_out_is_no_class():
    update = change("u", {"id": 1, "label": "__debezium_unavailable_value"})
    assert "REPLICA IDENTITY FULL" in refusal("labels", OWN, update)


@pytest.mark.slow
@pytest.mark.parametrize("time", [{}, {"time": "made"}], ids=["commit time", "own time"])
@pytest.mark.parametrize(
    ("connector", "is_flat"),
    [*((name, False) for name in changes.POSITIONS), ("postgresql", True), (None, True)],
)
def test_replaced_labels_hold_and_deleted_ones_do_not_in_any_order(connector, is_flat, time):
    story = changes.replaced_labels(T0, connector, is_flat)
    labels = [
        record(value, offset, partition, key=key.encode())
        for offset, (partition, key, value) in enumerate(story.changes)
    ]
    for size in (len(labels), 97):
        random.Random(size).shuffle(labels)
        task = Task(labels=changes.LABELS | time)
        task.submit([record(value) for value in story.predictions], [])
        for start in range(0, len(labels), size):
            task.restart()
            batch = open_decoder(task.config, "labels").decode(labels[start:][:size], task.now_us)
            task.runner.submit(decode("predictions", {}), batch, task.now_us)
        assert task.cells() == task.cells("1h") == story.cells


def test_a_cluster_orders_changes_by_the_log():
    story, cluster = changes.replaced_labels(T0), PaperCluster(labels=changes.LABELS)
    for value in story.predictions:
        cluster.write("predictions", value)
    for partition, _, value in story.changes:
        cluster.write("labels", value, partition % 2)
    cluster.advance(1, [("labels", 1)])
    cluster.advance(2)
    assert cluster.cells() == story.cells


@pytest.mark.parametrize("connector", changes.POSITIONS)
def test_evaluate_orders_a_dump_of_changes_by_the_log(connector, tmp_path, capsys):
    story = changes.replaced_labels(T0, connector)
    lines = [change.value for change in random.Random(0).sample(story.changes, len(story.changes))]
    files = as_json_lines(story.predictions), as_json_lines(lines)
    assert Evaluate(tmp_path, capsys)(*files, labels=changes.LABELS).cells() == story.cells


@pytest.mark.parametrize(
    ("path", "own", "id_"),
    [("_id", "a1", "a1"), ("_id", 7, "7"), ("_id.$oid", {"$oid": "59e2"}, "59e2")],
)
def test_mongodb_deletes_a_document_by_its_key(path, own, id_):
    key = {"id": json.dumps(own)}
    inserted = change("c", json.dumps({"_id": own, "label": "cat"}), "mongodb", key)
    deleted = change("d", None, "mongodb", key)
    assert read("labels", OWN | {"id": path}, inserted, deleted) == [(id_, "cat"), (id_, None)]


@pytest.mark.parametrize(
    ("connector", "remedy"),
    [("mongodb", "update_full_with_pre_image"), ("mysql", "binlog_row_image"), ("db2", "key")],
)
def test_a_delete_without_the_id_gets_its_own_databases_remedy(connector, remedy):
    said = refusal("labels", OWN | {"id": "case"}, change("d", None, connector, {"id": "7"}))
    assert remedy in said and "REPLICA" not in said

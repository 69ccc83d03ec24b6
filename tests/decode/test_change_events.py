"""Debezium's placeholders, typed columns and snapshots."""

import json

import pytest

from monitor.core.events import SECOND
from monitor.decode.records import Record
from tests.decode.test_formats import decode, read, refusal
from tests.support.decoded import events
from tests.support.task import T0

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

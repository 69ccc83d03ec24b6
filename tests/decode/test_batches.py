"""What the core relies on in a batch, whichever way its records were read."""

import tracemalloc

import pytest

from monitor.decode.formats import open_decoder
from monitor.engine.events import LONG_AGO, SECOND
from tests.support.decoded import events, ids
from tests.support.task import T0, record, task_config

NOW = T0 * SECOND
PETS = {"classes": ["dog", "cat"]}
BINARY = PETS | {"positive_class": "cat", "threshold": 0.5}


def decode(*values, stream="predictions", **settings):
    records = [record(value, offset) for offset, value in enumerate(values)]
    return open_decoder(task_config(**settings), stream).decode(records, NOW)


def test_names_come_in_the_order_of_the_rows_that_are_kept():
    def event(id_, name):
        fields = dict.fromkeys(["prediction", "model", "model_version", "country"], name)
        return fields | {"id": id_, "scores": {name: 0.5, "z": 0.5}}

    sent = event(None, "x"), event(None, "a"), event(1, "b"), event(2, "a")
    batch = decode(*sent, slices={"c": "country"})
    assert batch.classes.names == batch.slices["country"].names == ["b", "a"]
    assert batch.models.names == ["b\0b", "a\0a"]
    assert batch.probabilities.classes.names == ["b", "z", "a"]
    assert (batch.times.tolist(), batch.read_times.tolist()) == ([LONG_AGO] * 2, [NOW] * 2)


@pytest.mark.parametrize(
    ("stream", "event", "settings", "by_position"),
    [
        ("predictions", {"id": 1, "prediction": [0.2, 0.8]}, PETS, True),
        ("predictions", {"id": 1, "prediction": [0.2, 0.8]}, BINARY, True),
        ("labels", {"id": 1, "label": [0, 1]}, PETS, True),
        ("predictions", {"id": 1, "prediction": {"dog": 0.2, "cat": 0.8}}, BINARY, False),
        ("predictions", {"id": 1, "prediction": "cat", "scores": [0.2, 0.8]}, PETS, False),
        ("predictions", {"prediction": [0.2, 0.8]}, PETS, False),
    ],
)
def test_a_batch_says_whether_a_kept_class_was_read_by_position(
    stream, event, settings, by_position
):
    assert decode(event, stream=stream, **settings).by_position is by_position


@pytest.mark.parametrize(("max_rows", "used"), [(0, 1), (1, 1), (3, 1), (4, 3), (7, 4), (99, 4)])
def test_decode_some_stops_at_the_message_that_makes_enough_rows(max_rows, used):
    sizes = [3, 0, 3, 3]
    records = [record({"id": n, "truth": ["a"] * size}, n) for n, size in enumerate(sizes)]
    decoder = open_decoder(task_config(labels={"rows": "truth"}), "labels")
    batch, count = decoder.decode_some(records, NOW, max_rows)
    assert (count, len(batch), batch.passed_over) == (used, sum(sizes[:used]), int(used > 1))


def test_decode_some_takes_a_plain_record_for_a_row():
    records = [record({"id": n, "label": "a"}, n) for n in range(5)]
    batch, used = open_decoder(task_config(), "labels").decode_some(records, NOW, 2)
    assert (ids(batch), used) == (["0", "1"], 2)


@pytest.mark.parametrize("own", [{}, {"format": "cloudevents"}])
def test_odd_records_keep_their_places_in_a_long_batch(own):
    deep = b'{"id": 1, "prediction": 1, "x": ' + b"[" * 100 + b"]" * 100 + b"}"
    sent = [
        {"id": n, "prediction": "a", "user": {"country": f"c{n}"}, "text": "x" * 300}
        for n in range(1500)
    ]
    sent[600], sent[1100] = b"{", deep
    sent[700]["user"], sent[1499]["user"] = "nobody", None
    batch = decode(*sent, predictions=own, slices={"c": "user.country"})
    assert [(r.offset, r.reason) for r in batch.rejections] == [
        (600, "undecodable"),
        (1100, "too_deep"),
    ]
    assert [(e.id, e.offset, e.slices["user.country"]) for e in events(batch)] == [
        (str(n), n, "__missing__" if n in (700, 1499) else f"c{n}")
        for n in range(1500)
        if n not in (600, 1100)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("large", ["7" * 100_000, [0.5] * 20_000])
@pytest.mark.parametrize("field", ["id", "timestamp", "scores", "model", "country"])
def test_a_large_value_is_not_copied_for_each_row_of_its_message(field, large):
    sent = {"id": "m", "rows": ["a"] * 5000} | {field: large}
    tracemalloc.start()
    batch = decode(sent, predictions={"rows": "rows"}, slices={"c": "country"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert len(batch) == (5000 if field in ("scores", "country") else 0)
    assert len(batch.invalid_scores) == (5000 if field == "scores" else 0)

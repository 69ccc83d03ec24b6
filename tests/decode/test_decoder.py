import pytest

from monitor.decode.formats import open_decoder
from monitor.decode.records import REASONS
from monitor.engine.events import SECOND
from tests.support.decoded import events, ids
from tests.support.task import T0, record, task_config

NOW = T0 * SECOND
GOOD = {"id": "1", "prediction": "a", "label": "a", "timestamp": T0}


def predictions(*values, **settings):
    records = [v if hasattr(v, "offset") else record(v, n) for n, v in enumerate(values)]
    return open_decoder(task_config(**settings), "predictions").decode(records, NOW)


def labels(*records, **settings):
    return open_decoder(task_config(**settings), "labels").decode(list(records), NOW)


def test_classes_are_text():
    raw = [1, 1.0, "1", " 1 ", "1.0", True, "true", "007", "7", 0, False]
    batch = predictions(*(GOOD | {"prediction": value} for value in raw))
    assert [p.class_ for p in events(batch)] == [*"11111", "true", "true", "007", *"70", "false"]


def test_ids_are_text_and_keep_every_digit():
    raw = [1, 1.0, " 1\n", "007", 2**80 + 1, "é"]
    batch = predictions(*(GOOD | {"id": value} for value in raw))
    assert ids(batch) == ["1", "1", "1", "007", "1208925819614629174706177", "é"]


@pytest.mark.parametrize(
    "value",
    [
        T0 - 0.5,
        T0 * 10**3 - 500,
        T0 * 10**6 - 500_000,
        T0 * 10**9 - 500_000_000,
        f"{T0 - 1}.5",
        "2023-11-14T22:19:59.5Z",
        "2023-11-14 22:19:59.500",
        "2023-11-14T23:19:59.500000000+01:00",
    ],
)
def test_every_spelling_of_a_time_is_the_same_instant(value):
    assert events(predictions(GOOD | {"timestamp": value}))[0].time == NOW - 500_000


def test_absent_fields_take_their_defaults():
    (event,) = events(predictions(record({"id": 1, "prediction": 1}, time_ms=1234)))
    assert (event.time, event.model) == (1_234_000, "default\0unknown")


@pytest.mark.parametrize(
    "value, reason",
    [
        (b"", "undecodable"),
        (b"\xff\xfe{", "undecodable"),
        (b'{"id": "1", "prediction": "a"', "undecodable"),
        (b"42", "undecodable"),
        (b'{"x": "' + b"y" * 2**20 + b'"}', "too_large"),
        (b'{"id": 1, "prediction": 1, "x": ' + b"[" * 100 + b"]" * 100 + b"}", "too_deep"),
        (b"[" * 500_000, "too_deep"),
        ({"prediction": "a"}, "no_id"),
        (GOOD | {"id": " "}, "no_id"),
        (GOOD | {"id": {"a": 1}}, "bad_id"),
        (GOOD | {"id": "x" * 513}, "bad_id"),
        (GOOD | {"id": 1e17}, "bad_id"),
        (GOOD | {"id": "\ud800"}, "bad_id"),
        ({"id": "1"}, "no_class"),
        (GOOD | {"prediction": None}, "no_class"),
        (GOOD | {"prediction": ""}, "no_class"),
        (GOOD | {"prediction": ["a", "b"]}, "bad_class"),
        (GOOD | {"prediction": "\ud800"}, "bad_class"),
        (GOOD | {"prediction": float("nan")}, "bad_class"),
        (GOOD | {"model": "a\0b"}, "bad_model"),
        (GOOD | {"model_version": [1]}, "bad_model"),
        (GOOD | {"timestamp": "yesterday"}, "bad_time"),
        (GOOD | {"timestamp": True}, "bad_time"),
        (GOOD | {"timestamp": "0001-01-01T00:00:00+01:00"}, "bad_time"),
        (GOOD | {"timestamp": -1}, "bad_time"),
        (GOOD | {"timestamp": 10**400}, "bad_time"),
        (GOOD | {"timestamp": T0 + 301}, "future_time"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_event_is_rejected_and_its_neighbours_are_not(value, reason):
    batch = predictions(GOOD, value, GOOD | {"id": "2"})
    assert ids(batch) == ["1", "2"]
    assert [(r.reason, r.offset) for r in batch.rejections] == [(reason, 1)]
    assert reason in REASONS


@pytest.mark.parametrize("score", [0.83, "0.83", 1e-05])
def test_a_fraction_is_not_a_class_and_the_message_names_threshold(score):
    (rejection,) = predictions(GOOD | {"prediction": score}).rejections
    assert "`threshold`" in rejection.detail


def test_a_listed_fraction_is_a_class():
    batch = predictions(GOOD | {"prediction": "250.01"}, classes=["250.01", "none"])
    assert events(batch)[0].class_ == "250.01"


def test_a_threshold_turns_scores_into_classes():
    batch = predictions(
        *(GOOD | {"prediction": score} for score in (0.69, 0.7, "0.9", 0, "fraud")),
        classes=["ok", "fraud"],
        positive_class="fraud",
        threshold=0.7,
    )
    assert [p.class_ for p in events(batch)] == ["ok", "fraud", "fraud", "ok"]
    assert [r.reason for r in batch.rejections] == ["bad_class"]


def test_classes_are_mapped_and_then_checked():
    batch = predictions(
        *(GOOD | {"prediction": value} for value in (True, 1, "ok", "cat")),
        classes=["ok", "fraud"],
        class_map={"true": "fraud", "1": "fraud"},
        unknown_predictions="reject",
    )
    assert [p.class_ for p in events(batch)] == ["fraud", "fraud", "ok"]
    assert [r.reason for r in batch.rejections] == ["unknown_class"]


@pytest.mark.parametrize(
    ("answer", "classes", "by_default"),
    [
        ("cat", ["1", "2"], "__invalid__"),
        ("so " * 100, ["1", "2"], "__invalid__"),
        ("so " * 100, None, "__invalid__"),
        ("2.5", ["1", "2", "3"], "bad_class"),
        ("2.5", ["1.5", "2", "3"], "__invalid__"),
        (0.5, ["1", "2", "3"], "bad_class"),
        (2.5, ["1", "2"], "bad_class"),
        ({"a": "1"}, ["1", "2"], "bad_class"),
        (None, ["1", "2"], "no_class"),
        ("", ["1", "2"], "no_class"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_by_default_an_answer_that_is_no_class_is_a_mistake(answer, classes, by_default):
    def read_as(**settings):
        batch = predictions(GOOD | {"prediction": answer}, classes=classes, **settings)
        (found,) = [p.class_ for p in events(batch)] + [r.reason for r in batch.rejections]
        return found

    assert read_as() == by_default
    assert read_as(unknown_predictions="wrong") == "__invalid__"
    assert read_as(unknown_predictions="reject") in REASONS


def test_paths_reach_into_values_keys_and_headers():
    value = {"out": {"top": [{"c": "cat"}], "a.b": 3}}
    paths = {"id": "@key", "class": "out.top[0].c", "model": "@header.m", "version": 'out["a.b"]'}
    batch = predictions(
        record(value, key=b"k", time_ms=1, headers=[("m", b"pets")]), predictions=paths
    )
    assert (ids(batch), events(batch)[0].class_) == (["k"], "cat")
    assert events(batch)[0].model == "pets\x003"


def test_where_passes_over_the_other_events_of_a_shared_topic():
    mine, other = GOOD | {"kind": "prediction"}, {"kind": "label"}
    batch = predictions(mine, other, {}, None, predictions={"where": {"kind": "prediction"}})
    assert (ids(batch), batch.passed_over, batch.rejections) == (["1"], 3, [])


def test_null_and_tombstone_withdraw_but_a_missing_label_is_rejected():
    batch = labels(
        record({"id": "1", "label": None}, time_ms=5),
        record(None, key=b"2", time_ms=5),
        record({"id": "3"}, time_ms=5),
        record(None, time_ms=5),
    )
    assert (ids(batch), [label.class_ for label in events(batch)]) == (["1", "2"], [None, None])
    assert [r.reason for r in batch.rejections] == ["no_class", "no_id"]


def test_what_other_fields_hold_does_not_cost_the_event():
    with_nan = GOOD | {"features": [float("nan"), float("inf")]}
    with_brackets = GOOD | {"text": '[{\\"' * 500}
    with_mark = b"\xef\xbb\xbf" + record(GOOD).value
    assert len(predictions(with_nan, with_brackets, with_mark)) == 3


def test_a_rejection_quotes_little_and_no_control_character():
    (rejection,) = predictions(GOOD | {"timestamp": "\x1b[2J\n" * 100}).rejections
    assert rejection.detail.isprintable() and len(rejection.detail) < 200

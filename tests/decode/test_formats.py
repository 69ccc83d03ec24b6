import json
import re
from pathlib import Path
from types import MappingProxyType

import pytest
import yaml

from monitor.decode.fields import JsonReader
from monitor.decode.formats import open_decoder, open_reader
from monitor.decode.formats.unpacker import MAX_ROWS
from monitor.decode.records import BadEvent, Record
from monitor.engine.events import SECOND
from tests.support.decoded import events, ids
from tests.support.task import T0, record, task_config

PETS = ["dog", "cat", "bird"]
BINARY = {"classes": ["ok", "fraud"], "positive_class": "fraud", "threshold": 0.7}


def decode(stream, own, *values, **settings):
    records = [v if isinstance(v, Record) else record(v, n, 0, 1) for n, v in enumerate(values)]
    return open_decoder(task_config(**{stream: own}, **settings), stream).decode(
        records, T0 * SECOND
    )


def read(stream, own, *values, **settings):
    """Each id with its class. Nothing may be rejected."""
    batch = decode(stream, own, *values, **settings)
    assert batch.rejections == []
    return list(zip(ids(batch), batch.classes.tolist(), strict=True))


def refusal(stream, own, value, **settings):
    batch = decode(stream, own, value, **settings)
    assert events(batch) == []
    return batch.rejections[0].detail


def tensor(name, shape, data):
    return {"name": name, "shape": shape, "data": data}


def response(*outputs, **more):
    return {"id": "r", "model_name": "pets", "model_version": "3", "outputs": outputs, **more}


def capture(data):
    output = {"endpointOutput": {"data": data, "encoding": "CSV"}}
    return {"captureData": output, "eventMetadata": {"eventId": "r"}}


def with_headers(value, **headers):
    return record(value, time_ms=1, headers=[(k, v.encode()) for k, v in headers.items()])


def test_plain_json_skips_the_stage():
    assert type(open_reader(task_config(), "predictions")) is JsonReader


@pytest.mark.parametrize(
    "raw, name",
    [
        ([0.2, 0.7, 0.1], "cat"),
        ([0.4, 0.4, 0.2], "dog"),
        ([0, 0, 1], "bird"),
        ({"cat": 0.6, "dog": 0.3}, "cat"),
    ],
)
def test_a_vector_names_its_first_largest_class(raw, name):
    assert read("predictions", {}, {"id": 1, "prediction": raw}, classes=PETS) == [("1", name)]


@pytest.mark.parametrize(
    "raw, settings, remedy",
    [
        ([0.2, 0.8], {}, "`classes`"),
        ([0.2, 0.8], {"classes": PETS}, "`classes` lists 3"),
        ([2, 0, 1], {"classes": PETS}, "`rows`"),
        ([0.2, float("nan"), 0.1], {"classes": PETS}, "must be"),
        ({"height": 2, "width": 0.9}, {}, "not probabilities"),
        ([0.9, 0.8], BINARY, "not the probabilities"),
    ],
)
def test_numbers_that_could_mean_something_else_are_rejected(raw, settings, remedy):
    assert remedy in refusal("predictions", {}, {"id": 1, "prediction": raw}, **settings)


def test_a_threshold_applies_to_the_positive_class_of_a_vector():
    raws = [[0.35, 0.65], [0.3, 0.7], {"fraud": 0.65, "ok": 0.35}]
    found = read("predictions", {}, *({"id": 1, "prediction": raw} for raw in raws), **BINARY)
    assert [name for _, name in found] == ["ok", "fraud", "ok"]


def test_a_label_may_be_one_hot_and_no_other_vector():
    assert read("labels", {}, {"id": 1, "label": [0, 1.0, 0]}, classes=PETS) == [("1", "cat")]
    for raw in ([0, 0, 0], [1, 1, 0], [0.1, 0.8, 0.1]):
        assert "not one 1 among 0s" in refusal("labels", {}, {"id": 1, "label": raw}, classes=PETS)


@pytest.mark.parametrize("data", [[0.1, 0.7, 0.2, 0.8, 0.1, 0.1], [[0, 1, 0], [0.8, 0.1, 0.1]]])
def test_a_batchs_labels_meet_its_predictions(data):
    rows = [("r#0", "cat"), ("r#1", "dog")]
    message = response(tensor("p", [2, 3], data))
    assert read("predictions", {"format": "oip"}, message, classes=PETS) == rows
    assert read("labels", {"rows": "truth"}, {"id": "r", "truth": ["cat", "dog"]}) == rows


def test_rows_may_have_their_own_fields_or_share_the_messages():
    message = {"model": "m", "ids": [7, 8], "items": [{"prediction": "a"}, {"prediction": "b"}]}
    message["items"][1] |= {"model": "n", "country": "fr"}
    batch = decode("predictions", {"rows": "items", "id": "ids"}, message, slices={"c": "country"})
    assert ids(batch) == ["7", "8"]
    assert [(p.model[0], p.class_, p.slices) for p in events(batch)] == [
        ("m", "a", {"country": "__missing__"}),
        ("n", "b", {"country": "fr"}),
    ]
    assert read("labels", {"rows": "@value"}, [{"id": 1, "label": "a"}]) == [("1", "a")]


@pytest.mark.parametrize("path", ["outputs[name=b]", "outputs[1]", "outputs[1].data"])
def test_one_of_several_outputs_is_chosen_by_a_path(path):
    message = response(tensor("a", [1], [9]), tensor("b", [1, 3], [0.1, 0.2, 0.7]))
    assert "outputs[name=NAME]" in refusal("predictions", {"format": "oip"}, message)
    own = {"format": "oip", "class": path}
    assert read("predictions", own, message, classes=PETS) == [("r", "bird")]


def test_a_given_path_wins_over_the_preset_even_if_it_is_the_default():
    message = with_headers({"id": "body", "predictions": [1]}, ce_id="header")
    tasks = [task_config(predictions={"format": "kserve"} | own) for own in ({}, {"id": "id"})]
    found = [open_decoder(task, "predictions").decode([message], T0).ids for task in tasks]
    assert found == [[b"header"], [b"body"]]
    assert tasks[0].meaning() != tasks[1].meaning()
    assert tasks[0].reads_headers


@pytest.mark.parametrize(
    "outputs, settings, scores",
    [
        ([tensor("p", [1, 3], [0.1, 0.2, 0.7])], {"classes": PETS}, [0.1, 0.2, 0.7]),
        ([tensor("label", [1], ["ok"]), tensor("proba", [1, 2], [0.4, 0.6])], BINARY, [0.4, 0.6]),
        ([tensor("p", [1, 1], [0.8])], BINARY, [0.2, 0.8]),
        ([tensor("logits", [1, 3], [1.5, 0.2, -1])], {"classes": PETS}, None),
    ],
)
def test_probabilities_are_handed_on_as_scores(outputs, settings, scores):
    own = {"format": "oip", "output": None if scores else "logits"}
    batch = decode("predictions", own, response(*outputs), **settings)
    expected = dict(zip(settings["classes"], scores, strict=True)) if scores else {}
    assert events(batch)[0].probabilities == pytest.approx(expected) and not batch.invalid_scores


def test_a_preset_takes_decoded_documents_and_keeps_the_place_of_what_it_rejects():
    good = json.loads(json.dumps(response(tensor("p", [2], ["a", None]))))
    values = [
        MappingProxyType(good),
        BadEvent("undecodable", "no schema"),
        None,
        json.dumps(response(tensor("p", [10**9, 2], [1]))).encode(),
        json.dumps(response(tensor("p", [MAX_ROWS + 1], [1] * (MAX_ROWS + 1)))).encode(),
    ]
    records = [Record(4, 10 + n, 1, None, value) for n, value in enumerate(values)]
    batch = decode("predictions", {"format": "oip"}, *records)
    assert (ids(batch), events(batch)[0].model, batch.passed_over) == (["r#0"], "pets\x003", 1)
    assert [(r.reason, r.partition, r.offset) for r in batch.rejections] == [
        ("no_class", 4, 10),
        ("undecodable", 4, 11),
        ("bad_class", 4, 13),
        ("too_large", 4, 14),
    ]


def test_seldon_feedback_is_for_the_request_that_it_quotes():
    quoted = {"meta": {"puid": "first"}, "data": {"names": ["a", "b"], "ndarray": [[0.9, 0.1]]}}
    body = {"response": quoted, "truth": {"data": {"ndarray": [[0, 1]]}}}
    message = with_headers(body, type="io.seldon.serving.feedback", requestid="second")
    assert read("labels", {"format": "seldon"}, message) == [("first", "b")]


def test_seldons_made_up_names_are_not_classes():
    body = {"meta": {"puid": "r"}, "data": {"names": ["t:0", "t:1"], "ndarray": [[0.1, 0.9]]}}
    assert read("predictions", {"format": "seldon"}, body, classes=["a", "b"]) == [("r", "b")]


def test_sagemaker_csv_has_a_row_a_line_and_its_columns_are_not_guessed():
    own = {"format": "sagemaker"}
    assert read("predictions", own, capture("007\n1\n")) == [("r#0", "007"), ("r#1", "1")]
    assert "`rows`" in refusal("predictions", own, capture("1,0.83"), classes=["0", "1"])
    chosen = own | {"rows": "data", "class": "[0]"}
    assert read("predictions", chosen, capture("1,0.83")) == [("r", "1")]


def test_one_config_reads_both_modes_of_cloudevents():
    own = {"format": "cloudevents", "where": {"@header.ce_type": "label"}}
    attributes = {"specversion": "1.0", "id": "e", "type": "label"}
    binary = {f"ce_{name}": value for name, value in attributes.items()}
    assert read(
        "labels",
        own,
        attributes | {"data": {"label": "a"}},
        attributes | {"data": "b"},
        attributes | {"type": "other", "data": {"label": "x"}},
        with_headers({"id": "own", "label": "c"}, **binary),
        with_headers(b"d", **binary, **{"content-type": "text/plain"}),
        with_headers(b"\xff", **binary | {"ce_type": "image"}),
        record(None, key=b"e", time_ms=1, headers=[("ce_type", b"label")]),
    ) == [("e", "a"), ("e", "b"), ("own", "c"), ("e", "d"), ("e", None)]


def test_a_debezium_delete_withdraws_a_label_at_the_time_of_the_delete():
    own = {"format": "debezium", "time": "at", "where": {"kind": "final"}}
    delete = {"op": "d", "before": {"id": 1, "at": 0, "kind": None}, "source": {"ts_ms": T0 * 1000}}
    flat = {"id": 2, "label": "a", "__deleted": "true", "__source_ts_ms": T0 * 1000}
    batch = decode("labels", own, delete, None, flat, {"op": "t", "source": {}})
    assert (ids(batch), batch.passed_over) == (["1", "2"], 2)
    assert {(label.class_, label.time) for label in events(batch)} == {(None, T0 * SECOND)}
    assert "REPLICA IDENTITY" in refusal("labels", own | {"id": "case"}, delete)
    assert decode("predictions", {"format": "debezium"}, delete).passed_over == 1


def test_an_id_may_lie_in_a_key_that_is_json():
    tombstone = record(None, key=b'{"payload": {"id": 7}}', time_ms=1)
    assert read("labels", {"id": "@key.payload.id"}, tombstone) == [("7", None)]


def test_the_manuals_condition_picks_the_kserve_component_that_has_the_callers_id():
    manual = (Path(__file__).parents[2] / "docs/reference/formats.md").read_text()
    (condition,) = re.findall(r'`where: (\{"@header.ce_component".*?\})`', manual)
    logged = [
        with_headers({"predictions": ["cat"]}, ce_id=id_, ce_component=component)
        for component, id_ in (("predictor", "made-up"), ("transformer", "callers"))
    ]
    own = {"format": "kserve", "where": yaml.safe_load(condition)}
    assert read("predictions", own, *logged) == [("callers", "cat")]

"""Every form of a model's output means the same in plain JSON, as text, and in every preset."""

import base64
import gzip
import json
import tracemalloc

import pytest

from monitor.decode.formats import open_decoder
from monitor.decode.records import Record
from monitor.engine.events import SECOND
from monitor.engine.probabilities.coding import CHOSEN
from tests.decode.test_formats import capture, decode, read, refusal, tensor
from tests.support.decoded import events
from tests.support.task import T0, task_config

BIRDS = ["wren", "lark", "swift"]
ALL = {"wren": 0.2, "lark": 0.7, "swift": 0.1}
RANKED = [{"label": name, "score": ALL[name]} for name in ("lark", "wren", "swift")]
TWO = {"classes": ["ham", "spam"], "positive_class": "spam"}


def captured(output):
    part = {"data": base64.b64encode(json.dumps(output).encode()).decode(), "encoding": "BASE64"}
    return {"captureData": {"endpointOutput": part}, "eventMetadata": {"eventId": "r"}}


# Each gives a stream's config and a message, for one case's output.
CARRIERS = {
    "json": lambda out: ({}, {"id": "r", "prediction": out}),
    "json in text": lambda out: ({}, {"id": "r", "prediction": json.dumps(out)}),
    "printed": lambda out: ({}, {"id": "r", "prediction": repr(out)}),
    "a path into text": lambda out: (
        {"class": "body.out[0]"},
        {"id": "r", "body": json.dumps({"out": [out]})},
    ),
    "rows in text": lambda out: (
        {"rows": "body", "class": "@value"},
        {"id": "r", "body": json.dumps([out])},
    ),
    "kserve": lambda out: ({"format": "kserve"}, {"id": "r", "predictions": [out]}),
    "oip": lambda out: (
        {"format": "oip"},
        {"id": "r", "outputs": [tensor("out", [1, 1], [json.dumps(out)])]},
    ),
    "seldon": lambda out: ({"format": "seldon"}, {"meta": {"puid": "r"}, "jsonData": out}),
    "sagemaker": lambda out: ({"format": "sagemaker"}, captured([out])),
    "sagemaker, not in a batch": lambda out: ({"format": "sagemaker"}, captured(out)),
}
FORMS = {
    "a vector": ([0.2, 0.7, 0.1], ALL),
    "a mapping": (ALL, ALL),
    "a ranked list": (RANKED, ALL),
    "a list in the classes' order": ([{"name": k, "prob": p} for k, p in ALL.items()], ALL),
    "pairs": ([["lark", 0.7], ["wren", 0.2], ["swift", 0.1]], ALL),
    "names beside scores": ({"labels": ["lark", "swift", "wren"], "scores": [0.7, 0.1, 0.2]}, ALL),
    "a class beside scores": ({"predicted_label": "lark", "probabilities": [0.2, 0.7, 0.1]}, ALL),
    "a class beside both": (
        {"prediction": "lark", "classes": ["swift", "wren", "lark"], "probs": [0.1, 0.2, 0.7]},
        ALL,
    ),
    "quoted scores": ([{"Name": k, "Score": str(p)} for k, p in ALL.items()], ALL),
    "indexed text": (["0.700000:1:lark", "0.200000:0:wren", "0.100000:2:swift"], ALL),
    "indexed logits": (["4.500000:1:lark", "-1.200000:0:wren"], {}),
    "logits": ([0.3, 2.5, -1.0], {}),
    "one label and its score": ({"label": "lark", "score": 0.7}, 0.7),
    "that in a list": ([{"label": "lark", "score": 0.7}], 0.7),
    "a top two": (RANKED[:2], 0.7),
    "a top two as a mapping": ({"lark": 0.7, "wren": 0.2}, 0.7),
    "a top one as a mapping": ({"lark": 0.7}, 0.7),
    "a class in a list": (["lark"], {}),
    "a class in an object": ({"label": "lark", "latency": 3}, {}),
}
# What a form needs, now that the first release's guesses are gone.
KEYS = dict.fromkeys(["indexed logits", "logits"], "logits")
KEYS |= dict.fromkeys(["a top two as a mapping", "a top one as a mapping"], "ranking")
FLAT_LISTS = {"a ranked list", "a list in the classes' order", "pairs", "quoted scores"}
FLAT_LISTS |= {"indexed text", "a top two"}


def carried(form, carrier, **settings):
    """The event, with the key that it needs. Without that key it must be a fault that names it."""
    own, message = CARRIERS[carrier](FORMS[form][0])
    is_flat = form in FLAT_LISTS and carrier in ("seldon", "sagemaker, not in a batch")
    if output := KEYS.get(form, "ranking" if is_flat else None):
        assert "`predictions.output`" in fault(own, message, **settings)
        own = own | {"output": output}
    return only_event(own, message, **settings)


def fault(own, message, **settings):
    """Why the event is rejected, or its scores are invalid."""
    batch = decode("predictions", own, message, **settings)
    assert batch.probabilities is None
    (found,) = batch.rejections + batch.invalid_scores
    return found.detail


def only_event(own, message, **settings):
    batch = decode("predictions", own, message, **settings)
    assert batch.rejections == batch.invalid_scores == []
    (event,) = events(batch)
    assert event.id == "r"
    return event


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("form", FORMS)
def test_a_form_means_the_same_wherever_it_comes(form, carrier):
    event, expected = carried(form, carrier, classes=BIRDS), FORMS[form][1]
    found = event.probabilities[CHOSEN] if isinstance(expected, float) else event.probabilities
    assert (event.class_, found) == ("lark", pytest.approx(expected))


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize(
    "form", ["a mapping", "a ranked list", "names beside scores", "a top two as a mapping"]
)
def test_a_form_that_names_its_classes_needs_no_list_of_them(form, carrier):
    assert carried(form, carrier).class_ == "lark"


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize(
    ("output", "threshold", "name", "spam"),
    [
        ({"label": "ham", "score": 0.9}, None, "ham", 0.1),
        ({"label": "ham", "score": 0.9}, 0.5, "ham", 0.1),
        ({"label": "ham", "score": 0.7}, 0.2, "spam", 0.3),
        ({"label": "spam", "score": 0.3}, None, "spam", 0.3),
        ({"predicted_label": "ham", "score": 0.6}, 0.55, "spam", 0.6),
        ({"spam": 0.2}, None, "ham", 0.2),
        ([0.8], 0.5, "spam", 0.8),
        ([[0.3]], 0.5, "ham", 0.3),
    ],
)
def test_one_score_gives_both_of_two_classes(output, threshold, name, spam, carrier):
    event = only_event(*CARRIERS[carrier](output), **TWO, threshold=threshold)
    assert (event.class_, event.probabilities["spam"]) == (name, pytest.approx(spam))


@pytest.mark.parametrize("threshold", [None, 0.5])
def test_a_low_score_beside_the_other_class_needs_score_of(threshold):
    settings = TWO | {"threshold": threshold}
    event = {"id": "r", "prediction": {"label": "ham", "score": 0.1}}
    assert "`predictions.score_of`" in fault({}, event, **settings)
    for score_of, spam in ("positive_class", 0.1), ("label", 0.9):
        found = only_event({"score_of": score_of}, event, **settings)
        assert found.probabilities["spam"] == pytest.approx(spam)


@pytest.mark.parametrize(
    "text",
    [
        "[0.2 0.7 0.1]",
        "[2.e-01 7.e-01\n 1.e-01]",
        "array([0.2, 0.7, 0.1], dtype=float32)",
        "tensor([[0.2000, 0.7000, 0.1000]], device='cuda:0', grad_fn=<SoftmaxBackward0>)",
        "[np.float32(0.2), np.float32(0.7), np.float32(0.1)]",
        "{0.2,0.7,0.1}",
        "(0.2, 0.7, 0.1)",
        "DenseVector([0.2, 0.7, 0.1])",
        json.dumps(json.dumps([0.2, 0.7, 0.1])),
    ],
)
def test_a_printed_array_is_a_vector(text):
    for fields in {"prediction": text}, {"prediction": "lark", "scores": text}:
        event = only_event({}, {"id": "r"} | fields, classes=BIRDS)
        assert (event.class_, event.probabilities) == ("lark", pytest.approx(ALL))
    assert "`classes`" in refusal("predictions", {}, {"id": "r", "prediction": text})


def test_names_and_scores_may_be_two_lists():
    event = only_event({}, {"id": "r", "prediction": "(('lark',), array([0.7]))"})
    assert (event.class_, event.probabilities[CHOSEN]) == ("lark", pytest.approx(0.7))


@pytest.mark.parametrize(
    "name",
    ["(0.5, 1.5]", "[unknown]", "1.85:1", "a:b", "f(1)", "(1)"],
)
def test_a_class_that_is_spelled_like_an_output_stays_a_class(name):
    assert only_event({}, {"id": "r", "prediction": name}).class_ == name


@pytest.mark.parametrize("name", ["[0, 10]", "[0.5, 2.5]", "2.0:1:x"])
def test_a_class_that_is_a_whole_output_needs_a_key(name):
    event = {"id": "r", "prediction": name, "label": name}
    assert "`predictions.output" in fault({}, event)
    assert only_event({"output": "class"}, event).class_ == name
    assert read("labels", {"output": "class"}, event) == [("r", name)]


def test_a_class_that_is_named_like_a_field_must_be_listed():
    event = {"id": "r", "prediction": {"label": 0.3, "box": 0.7}}
    assert "`classes`" in fault({}, event)
    assert only_event({}, event, classes=["label", "box"]).class_ == "box"


def test_under_a_threshold_a_score_needs_its_label_to_be_a_class():
    settings, event = TWO | {"threshold": 0.5}, {"id": "r"}
    named = event | {"prediction": {"name": "risk", "score": 0.8}}
    assert "`predictions.score_of" in fault({}, named, **settings)
    assert only_event({"score_of": "positive_class"}, named, **settings).class_ == "spam"
    labelled = event | {"prediction": {"label": "LABEL_0", "score": 0.8}}
    assert "`class_map`" in refusal("predictions", {}, labelled, **settings)


def test_the_config_has_the_last_word_on_what_is_a_class():
    assert only_event({}, {"id": "r", "prediction": "[1]"}, classes=["[1]", "[2]"]).class_ == "[1]"
    output = {"label": 0.3, "score": 0.7}
    assert only_event({}, {"id": "r", "prediction": output}, classes=list(output)).class_ == "score"


@pytest.mark.parametrize("own", [{"class": "result.labels[0]"}, {"class": "result.scores"}])
def test_names_beside_the_scores_in_the_event_give_their_order(own):
    result = {"labels": ["lark", "swift", "wren"], "scores": [0.7, 0.1, 0.2]}
    own = own | {"scores": "result.scores"}
    for classes in BIRDS, None:
        message = {"id": "r", "result": result}
        assert "`predictions.names`" in fault(own, message, classes=classes)
        event = only_event(own | {"names": "result.labels"}, message, classes=classes)
        assert (event.class_, event.probabilities) == ("lark", pytest.approx(ALL))


def test_the_rows_of_a_tensor_share_its_names():
    outputs = [tensor("p", [3, 3], [0.7, 0.2, 0.1, 0, 1, 0, 0, 0, 1]), tensor("n", [3], [*"cab"])]
    own = {"format": "oip", "class": "outputs[0]", "names": "outputs[name=n]"}
    found = read("predictions", own, {"id": "r", "outputs": outputs})
    assert [name for _, name in found] == [*"cab"]


def test_other_names_beside_the_scores_are_left_alone():
    event = {"id": "r", "prediction": [0.2, 0.7, 0.1], "names": ["age", "size", "wing"]}
    assert only_event({}, event, classes=BIRDS).probabilities == pytest.approx(ALL)


def test_a_confidence_is_the_probability_of_the_predicted_class():
    own, event = {"confidence": "sure"}, {"id": "r", "prediction": "ham", "sure": "0.9"}
    assert only_event(own, event, **TWO).probabilities == pytest.approx({"ham": 0.9, "spam": 0.1})
    assert only_event(own, event).probabilities[CHOSEN] == pytest.approx(0.9)
    (invalid,) = decode("predictions", own, event | {"sure": 90}, **TWO).invalid_scores
    assert "`sure`" in invalid.detail


def test_with_a_field_for_each_class_the_largest_can_be_the_class():
    scores, event = {name: f"p_{name}" for name in BIRDS}, {f"p_{k}": p for k, p in ALL.items()}
    found = only_event({"scores": scores, "class": "scores"}, event | {"id": "r"})
    assert (found.class_, found.probabilities) == ("lark", pytest.approx(ALL))
    assert "set it to `scores`" in refusal("predictions", {"scores": scores}, event | {"id": "r"})
    assert refusal("predictions", {"scores": scores, "class": "scores"}, {"id": 1, "p_wren": 0.2})


@pytest.mark.parametrize(
    ("outputs", "settings", "names"),
    [
        ([0.3, 0.7], TWO | {"threshold": 0.5}, ["ham", "spam"]),
        ([1.0, 0.0], {"classes": ["0", "1"]}, ["1", "0"]),
        ([{"label": "ham", "score": 0.9}, {"label": "spam", "score": 0.6}], TWO, ["ham", "spam"]),
        ([RANKED[1], RANKED[1]], {}, ["wren", "wren"]),
        ([["0.6000:1:lark"], ["0.3000:0:wren"]], {}, ["lark", "wren"]),
    ],
)
def test_a_batch_is_still_a_batch(outputs, settings, names):
    found = read("predictions", {"format": "sagemaker"}, captured(outputs), **settings)
    assert found == [(f"r#{row}", name) for row, name in enumerate(names)]


def test_rows_settles_a_batch_that_looks_like_one_ranking():
    own = {"format": "sagemaker", "rows": "data", "class": "@value"}
    assert read("predictions", own, captured(RANKED[:2])) == [("r#0", "lark"), ("r#1", "wren")]


@pytest.mark.parametrize(
    "outputs",
    [
        [tensor("p", [3], [0.2, 0.7, 0.1])],
        [tensor("label", [1], ["lark"]), tensor("probs", [3], [0.2, 0.7, 0.1])],
        [
            tensor("labels", [1, 3], ["lark", "wren", "swift"]),
            tensor("scores", [1, 3], [0.7, 0.2, 0.1]),
        ],
        [tensor("out", [3, 1], list(map(json.dumps, RANKED)))],
        [{"name": "p", "shape": ["1", "3"], "contents": {"fp32Contents": [0.2, 0.7, 0.1]}}],
    ],
)
def test_tensors_of_one_case(outputs):
    own = {"format": "oip", "output": "ranking" if outputs[0]["name"] == "out" else None}
    event = only_event(own, {"id": "r", "outputs": outputs}, classes=BIRDS)
    assert (event.class_, event.probabilities) == ("lark", pytest.approx(ALL))


def test_grpc_has_base64_for_text():
    output = {"name": "y", "shape": ["1"], "contents": {"bytesContents": ["bGFyaw=="]}}
    message = {"id": "r", "modelName": "m", "modelVersion": "2", "outputs": [output]}
    event = only_event({"format": "oip"}, message)
    assert (event.class_, event.model) == ("lark", "m\x002")


@pytest.mark.parametrize(
    "label", [["lark"], "[0, 1, 0]", {"label": "lark", "score": 1}, "['lark']"]
)
def test_labels_are_unwrapped_too(label):
    assert read("labels", {}, {"id": "r", "label": label}, classes=BIRDS) == [("r", "lark")]


def test_a_spelling_that_is_mapped_to_null_is_no_class():
    settings = {"class_map": {"-100": None}}
    assert read("labels", {}, {"id": "r", "label": -100}, **settings) == [("r", None)]
    assert "no class" in refusal("predictions", {}, {"id": "r", "prediction": -100}, **settings)
    assert task_config(**settings).meaning() == task_config(class_map={"-100": "null"}).meaning()


@pytest.mark.parametrize("format_", ["oip", "kserve"])
@pytest.mark.parametrize(
    "body", [{"live": True}, {"name": "m", "platform": "x", "outputs": [{"name": "y"}]}]
)
def test_answers_about_the_server_are_passed_over(format_, body):
    batch = decode("predictions", {"format": format_}, body)
    assert (batch.passed_over, batch.rejections) == (1, [])


@pytest.mark.parametrize(("data", "name"), [(b'"lark"', "lark"), (b"2", "2")])
def test_a_binary_cloud_event_may_hold_a_bare_value(data, name):
    message = Record(0, 0, 1, None, data, [("ce_specversion", b"1.0"), ("ce_id", b"r")])
    assert read("labels", {"format": "cloudevents"}, message) == [("r", name)]


def gzipped(format_, **more):
    body = gzip.compress(json.dumps({"id": "r", "prediction": "lark"} | more).encode())
    if format_ == "cloudevents":
        data = base64.b64encode(body).decode()
        body = json.dumps({"specversion": "1.0", "data_base64": data}).encode()
    return Record(0, 0, 1, None, body)


@pytest.mark.parametrize("format_", ["json", "kserve", "cloudevents"])
def test_a_gzipped_body_is_read_within_the_size_limit(format_):
    own = {"format": format_}
    assert read("predictions", own, gzipped(format_)) == [("r", "lark")]
    assert "limits.event_bytes" in refusal("predictions", own, gzipped(format_, pad="x" * 2**20))


def test_a_gzipped_body_cannot_understate_its_size():
    lie = gzipped("json", pad="x" * 2**24).value[:-4] + (50).to_bytes(4, "little")
    assert "damaged" in refusal("predictions", {}, Record(0, 0, 1, None, lie))


@pytest.mark.parametrize("format_", ["json", "kserve", "cloudevents"])
def test_a_batch_ends_before_its_gzipped_bodies_fill_memory(format_):
    decoder = open_decoder(task_config(predictions={"format": format_}), "predictions")
    sent = [gzipped(format_, model="x" * 1_000_000)] * 300
    tracemalloc.start()
    batch, used = decoder.decode_some(sent, T0 * SECOND, 25_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < used == len(batch.rejections) < 20 and peak < 50e6


@pytest.mark.parametrize(
    ("own", "message", "words", "not_words"),
    [
        ({"format": "kserve"}, {"predictions": [1]}, "`predictions.id`", "`id`"),
        ({"format": "oip"}, {"id": 1, "outputs": [tensor("y", [1], [""])]}, "oip", "`prediction`"),
        ({}, {"id": 1, "prediction": {"intent": "a"}}, "'intent'", "multilabel"),
        ({}, Record(0, 0, 1, None, b"\n\x05model"), "not JSON", "schema_registry.url"),
        ({}, Record(0, 0, 1, None, b"\3\0" + bytes(20)), "Glue", "schema_registry.url"),
        ({}, Record(0, 0, 1, None, b"\2a", [("__value_schema_id", b"1")]), "registry.url", "JSON"),
    ],
)
@pytest.mark.usefixtures("quoting")
def test_a_message_names_only_what_can_help(own, message, words, not_words):
    detail = refusal("predictions", own, message)
    assert words in detail and not_words not in detail


def test_a_threshold_is_advised_only_where_it_applies():
    assert "threshold" in refusal("predictions", {}, {"id": 1, "prediction": 0.4})
    assert "threshold" not in refusal(
        "predictions", {}, {"id": 1, "prediction": 0.4}, classes=BIRDS
    )
    assert "threshold" not in refusal("labels", {}, {"id": 1, "label": 0.4})


@pytest.mark.parametrize(
    "beside", [{"labels": ["lark", "wren", "swift"]}, {"classes": ["lark", "wren", "swift"]}]
)
def test_names_that_only_rank_a_vector_do_not_reorder_it(beside):
    event = {"id": "r", "prediction": "lark", "scores": [0.2, 0.7, 0.1]} | beside
    assert "`predictions.names`" in fault({}, event, classes=BIRDS)
    assert only_event({"names": None}, event, classes=BIRDS).probabilities == pytest.approx(ALL)


@pytest.mark.parametrize("data", [[0.33, 0.86, 0.75], ["0.860000:1:lark", "0.750000:2:swift"]])
def test_logits_that_happen_to_be_small_are_still_one_case(data):
    message = {"id": "r", "outputs": [tensor("y", [len(data)], data)]}
    assert "`predictions.output`" in fault({"format": "oip"}, message, classes=BIRDS)
    event = only_event({"format": "oip", "output": "logits"}, message, classes=BIRDS)
    assert (event.class_, event.probabilities) == ("lark", {})


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({}, {"id": "r", "prediction": [1, 0.7]}),
        ({"format": "sagemaker"}, capture("1,0.7")),
    ],
)
def test_a_class_and_its_score_are_not_two_logits(own, message):
    assert "`label_with_score`" in fault(own, message, classes=["0", "1"])
    event = only_event(own | {"output": "label_with_score"}, message, classes=["0", "1"])
    assert (event.class_, event.probabilities["1"]) == ("1", pytest.approx(0.7))


def test_a_flat_list_of_numbers_needs_a_key_where_classes_are_numbers():
    own, settings = {"format": "kserve"}, {"classes": ["1", "2"]}
    message = {"id": "r", "predictions": [0, 1]}
    assert "`predictions.output`" in fault(own, message, **settings)
    assert only_event(own | {"output": "probabilities"}, message, **settings).class_ == "2"
    own, message = {"format": "seldon"}, {"truth": {"meta": {"puid": "r"}, "jsonData": [0, 1]}}
    assert "`labels.output`" in refusal("labels", own, message, **settings)
    assert read("labels", own | {"output": "flags"}, message, **settings) == [("r", "2")]


@pytest.mark.parametrize(
    ("output", "sent"),
    [("class", [0.2, 0.8]), ("label_with_score", {"ham": 0.2, "spam": 0.8}), ("ranking", "ham")],
)
@pytest.mark.parametrize("unknown", [None, "wrong"])
def test_an_event_of_another_form_than_the_configs_is_counted(output, sent, unknown):
    event, settings = {"id": "r", "prediction": sent}, TWO | {"unknown_predictions": unknown}
    assert "`predictions.output`" in fault({"output": output}, event, **settings)


def test_a_ranking_may_be_only_classes():
    for sent, name in (["lark", "wren"], "lark"), ([2, 0, 1], "2"):
        assert only_event({"output": "ranking"}, {"id": "r", "prediction": sent}).class_ == name

"""Which events count, as which class, and for how much."""

import pytest

from monitor.decode.formats import open_decoder
from monitor.engine.events import SECOND, SEPARATOR
from tests.support.task import T0, record, task_config

ABC = {"classes": ["a", "b", "c"]}
each_reader = pytest.mark.parametrize("form", ["json", "cloudevents"])


def decode(stream, *events, **settings):
    records = [
        record(event and {"id": n} | event, n, key=b"%d" % n) for n, event in enumerate(events)
    ]
    return open_decoder(task_config(**settings), stream).decode(records, T0 * SECOND)


@pytest.mark.parametrize("stream", ["predictions", "labels"])
@pytest.mark.parametrize(
    ("key", "raw", "words"),
    [
        ("weight", None, "missing at `w`"),
        ("weight", "", "missing at `w`"),
        ("weight", -1, "negative"),
        ("weight", "heavy", "not a number"),
        ("weight", True, "not a number"),
        ("weight", [1], "not a number"),
        ("weight", float("nan"), "not a number"),
        ("weight", float("inf"), "1,000,000,000"),
        ("weight", 10**400, "1,000,000,000"),
        ("weight", 1e-9, "out of range"),
        ("sample_rate", 0, "out of range"),
        ("sample_rate", 10, "If 10 means one in ten"),
    ],
)
def test_a_bad_weight_is_a_rejection_that_names_the_cause(stream, key, raw, words):
    event = {"prediction": "a", "label": "a"}
    batch = decode(stream, event | {"w": raw}, event | {"w": "0.5"}, **{stream: {key: "w"}})
    ((reason, detail, _, offset),) = batch.rejections
    assert (reason, offset, words in detail) == ("bad_weight", 0, True), detail
    assert batch.numbers["weight"].tolist() == [0.5 if key == "weight" else 2]


@each_reader
def test_withdrawals_and_excluded_events_need_no_weight_or_class(form):
    own = {"weight": "w", "exclude": {"by": ["bot", "7"]}, "format": form}
    batch = decode(
        "labels", None, {"label": None}, {"by": "bot"}, {"by": 7, "label": []}, labels=own
    )
    assert (batch.rejections, batch.numbers["excluded"].tolist()) == ([], [0, 0, 1, 1])


def test_a_bad_amount_costs_only_itself():
    sent = [{"prediction": "a", "eur": amount} for amount in (12.5, -3, None)]
    batch = decode("predictions", *sent, predictions={"value": "eur"})
    assert (batch.rejections, batch.numbers["value"].tolist()) == ([], [12.5, 0, 0])
    assert [fault.reason for fault in batch.invalid_scores] == ["bad_value"] * 2


@each_reader
def test_a_constant_label_ignores_any_class_and_is_withdrawn_by_a_tombstone(form):
    own = {"constant": "fraud", "format": form}
    batch = decode("labels", {"code": 4837}, {"label": "ok"}, {"label": None}, None, labels=own)
    assert batch.classes.tolist() == ["fraud", "fraud", "fraud", None]


@each_reader
def test_where_takes_a_list(form):
    sent = [{"label": kind, "kind": kind} for kind in "abc"]
    batch = decode("labels", *sent, labels={"where": {"kind": ["a", "c"]}, "format": form})
    assert (batch.classes.tolist(), batch.passed_over) == (["a", "c"], 1)


def test_a_streams_map_comes_before_the_tasks_and_leaves_the_other_stream_alone():
    settings = {
        "predictions": {"class_map": {"1": "yes"}},
        "class_map": {"yes": "fraud", "1": "ok"},
    }
    event = {"prediction": 1, "label": 1}
    assert decode("predictions", event, **settings).classes.tolist() == ["fraud"]
    assert decode("labels", event, **settings).classes.tolist() == ["ok"]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["Straße", "Refund"], ["Straße", "Refund", "Refund"]),
        (None, ["strasse", "Refund", "Refund"]),
    ],
)
def test_ignore_case_shows_a_class_as_the_config_spells_it(classes, expected):
    sent = [{"prediction": text} for text in ("STRASSE", " reFund ", "MONEY back")]
    settings = {"ignore_case": True, "classes": classes, "class_map": {"Money Back": "Refund"}}
    assert decode("predictions", *sent, **settings).classes.tolist() == expected


def test_answers_that_are_no_class_are_invalid_but_such_labels_are_rejected():
    answers = ["", None, "x" * 201, "I cannot help", 0.5, {"text": "a"}, "\ud800"]
    sent = [{"prediction": each, "label": each} for each in answers] + [{"other": 1}]
    settings = ABC | {"unknown_predictions": "wrong"}
    assert decode("predictions", *sent, **settings).classes.tolist() == ["__invalid__"] * 8
    assert len(decode("labels", *sent, **settings).rejections) == 7  # null is a withdrawal


def test_a_missing_score_is_invalid_too():
    settings = {"classes": ["a", "b"], "positive_class": "b", "threshold": 0.5}
    sent = {"prediction": None}, {"prediction": 0.7}
    batch = decode("predictions", *sent, **settings, unknown_predictions="wrong")
    assert batch.classes.tolist() == ["__invalid__", "b"]


def tags(raw, **settings):
    batch = decode("predictions", {"prediction": raw}, kind="multilabel", **settings)
    return (
        batch.rejections[0].detail if batch.rejections else batch.classes.names[0].split(SEPARATOR)
    )


@pytest.mark.parametrize(
    ("raw", "settings"),
    [
        (["c", "a", "c"], {}),
        (["C", "x"], {"ignore_case": True, "class_map": {"x": "a"}}),
        ([1, 0, 1], ABC),
        ([True, False, True], ABC),
        ([0.5, 0.49, 0.9], ABC | {"threshold": 0.5}),
        ({"a": 0.8, "b": 0.1, "c": 0.7}, {"threshold": 0.5}),
        ({"a": True, "b": False, "c": 1}, {}),
        (
            [{"label": t, "score": s} for t, s in zip("cab", (0.9, 0.6, 0.1), strict=True)],
            {"threshold": 0.5},
        ),
        ('["a", "c"]', {}),
        ("['c', 'a']", {}),
        ("['c' 'a']", {}),
        ("{'c', 'a'}", {}),
        ("c|a", ABC),
        ("a, c", ABC),
    ],
)
def test_tags_are_read_in_every_usual_shape(raw, settings):
    assert tags(raw, **settings) == ["a", "c"]


@pytest.mark.parametrize(
    ("raw", "settings", "words"),
    [
        (None, {}, "send [] for none"),
        ("a, c", {}, "may be one tag or several"),
        ([1, 0, 1], {}, "`predictions.output`"),
        ([1, 0], {"classes": ["0", "1"]}, "`predictions.output`"),
        ([1, 0], ABC, "`classes` lists 3"),
        ([0.2, 0.9, 0.1], ABC, "set `threshold`"),
        ({"a": "high"}, {"threshold": 0.5}, "no score"),
        (["a", "z"], ABC | {"unknown_predictions": "reject"}, "'z' is not in `classes`"),
        (["a", ["b"]], {}, "a list"),
        ([f"t{n}" for n in range(501)], {}, "the most is 500"),
    ],
)
@pytest.mark.usefixtures("quoting")
def test_tags_that_are_unclear_are_rejected_with_the_remedy(raw, settings, words):
    assert words in tags(raw, **settings)


def test_numbered_tags_are_not_taken_for_flags():
    assert tags([1, 0], classes=["0", "1", "2"]) == ["0", "1"]
    assert tags([7, 3]) == ["3", "7"]
    for output, found in ("class", ["0", "1"]), ("probabilities", ["0"]):
        sent = {"id": 1, "prediction": [1, 0]}
        task = task_config(kind="multilabel", classes=["0", "1"], predictions={"output": output})
        batch = open_decoder(task, "predictions").decode([record(sent)], 0)
        assert batch.classes.names[0].split(SEPARATOR) == found

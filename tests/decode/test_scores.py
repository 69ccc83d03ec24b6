"""Every way to send probabilities gives the same codes, and invalid ones cost only themselves."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.decode.formats import open_decoder
from monitor.errors import UsageError
from tests.support.decoded import events, file_batches
from tests.support.evaluation import as_csv
from tests.support.task import record, task_config

FRAUD = {"classes": ["ok", "fraud"], "positive_class": "fraud"}
EVENT = {"id": "x", "prediction": "fraud"}
TENSOR = {"name": "predict_proba", "shape": [1, 2], "datatype": "FP32", "data": [0.25, 0.75]}


def decode(records, **settings):
    return open_decoder(task_config(**settings), "predictions").decode(records, 0)


def row(cells):
    return as_csv([EVENT | cells])


@pytest.mark.parametrize(
    ("given", "settings"),
    [
        (record(EVENT | {"scores": {"ok": 0.25, "fraud": 0.75}}), {}),
        (record(EVENT | {"scores": [0.25, 0.75]}), FRAUD),
        (record(EVENT | {"scores": 0.75}), FRAUD),
        (record(EVENT | {"scores": "0.75"}), FRAUD),
        (record(EVENT | {"scores": [0.75]}), FRAUD),
        (record(EVENT | {"scores": {"fraud": 0.75}}), FRAUD),
        (record(EVENT | {"prediction": 0.75}), FRAUD | {"threshold": 0.5}),
        (record(EVENT | {"prediction": 0.6, "scores": 0.75}), FRAUD | {"threshold": 0.5}),
        (record(EVENT | {"out": [{"p": 0.75}]}), FRAUD | {"predictions": {"scores": "out[0].p"}}),
        (
            record(EVENT | {"scores": {"0": 0.25, "1.0": 0.5, "2": 0.25}}),
            {"class_map": {"0": "ok", "1": "fraud", "2": "fraud"}},
        ),
        (
            record(EVENT | {"p": 0.25, "q": {"r": 0.75}}),
            {"predictions": {"scores": {"ok": "p", "fraud": "q.r"}}},
        ),
        (row({"scores.ok": "0.25", "scores.fraud": "0.75"}), {}),
        (record(EVENT | {"prediction": [0.25, 0.75]}), FRAUD),
        (record(EVENT | {"prediction": {"ok": 0.25, "fraud": 0.75}}), {}),
        (record({"id": "x", "outputs": [TENSOR]}), FRAUD | {"predictions": {"format": "oip"}}),
        (
            record({"rows": [EVENT | {"p": 0.25, "q": 0.75}]}),
            {"predictions": {"rows": "rows", "scores": {"ok": "p", "fraud": "q"}}},
        ),
        (row({"scores": "0.75"}), FRAUD),
        (row({"scores": "[0.25, 0.75]"}), FRAUD),
        (
            row({"p0": "0.25", "p1": "0.75"}),
            {"predictions": {"scores": {"ok": "p0", "fraud": "p1"}}},
        ),
    ],
)
def test_every_form_gives_the_same_probabilities(given, settings, tmp_path):
    if isinstance(given, str):
        (tmp_path / "table").write_text(given)
        (batch,) = file_batches(tmp_path / "table", task_config(**settings))
    else:
        batch = decode([given], **settings)
    assert (batch.rejections, batch.invalid_scores) == ([], [])
    assert events(batch)[0].probabilities == {"ok": 0.25, "fraud": 0.75}


@pytest.mark.parametrize(
    ("scores", "settings", "reason", "words"),
    [
        (1.5, FRAUD, "not_probabilities", "from 0 to 1"),
        (float("nan"), FRAUD, "not_probabilities", "from 0 to 1"),
        (10**400, FRAUD, "not_probabilities", "from 0 to 1"),
        (True, FRAUD, "not_probabilities", "from 0 to 1"),
        ("high", FRAUD, "not_probabilities", "'high'"),
        ([-2.1, 3.0], FRAUD, "not_probabilities", "from 0 to 1"),
        ([[0.5], None], FRAUD, "not_probabilities", "from 0 to 1"),
        ({"a": 0.5, "b": 0.2}, {}, "not_probabilities", "`ranking`"),
        ([["a", 0.5]], {}, "not_probabilities", "leave out the predicted class"),
        ({"ok": 0.5, "fraud": 0.2}, FRAUD, "not_probabilities", "add up to 0.7"),
        (["ok", "fraud", "spam"], FRAUD, "not_probabilities", "from 0 to 1"),
        (0.5, {}, "unknown_classes", "positive_class"),
        ([0.5, 0.5], {}, "unknown_classes", "`classes`"),
        ([0.5, 0.3, 0.2], FRAUD, "unknown_classes", "a list of 3"),
        ({"ok": 0.5, "spam": 0.5}, FRAUD, "unknown_classes", "'spam'"),
        ({"": 0.5, "a": 0.5}, {}, "unknown_classes", "no name"),
        ({f"c{n}": 1 / 20 for n in range(40)}, {}, "not_probabilities", "add up to 2"),
    ],
)
@pytest.mark.usefixtures("quoting")
def test_invalid_scores_are_explained_and_cost_neither_the_event_nor_its_neighbours(
    scores, settings, reason, words
):
    good = {"ok": 0.25, "fraud": 0.75}
    sent = [EVENT | {"scores": good}, EVENT | {"scores": scores}, EVENT, {"scores": scores}]
    batch = decode([record(event, offset) for offset, event in enumerate(sent)], **settings)
    assert [event.probabilities for event in events(batch)] == [good, {}, {}]
    (invalid,) = batch.invalid_scores
    assert (invalid.reason, invalid.offset) == (reason, 1)
    assert words in invalid.detail


@pytest.mark.parametrize(
    ("event", "settings"),
    [
        ({"scores": None}, {}),
        ({"scores": {}}, {}),
        ({"scores": []}, {}),
        ({"scores": "junk"}, {"predictions": {"scores": None}}),
        ({"prediction": [-1.5, 2.0]}, FRAUD | {"predictions": {"output": "logits"}}),
        ({"scores": [0.25, 0.75]}, FRAUD | {"predictions": {"output": "logits"}}),
        ({"prediction": 73}, FRAUD | {"threshold": 50}),
        ({"prediction": 0.7}, FRAUD | {"threshold": 0.5, "predictions": {"scores": None}}),
    ],
)
def test_having_no_scores_is_not_a_fault(event, settings):
    batch = decode([record(EVENT | event)], **settings)
    assert (len(events(batch)), batch.probabilities, batch.invalid_scores) == (1, None, [])


def test_a_path_for_a_class_that_is_not_listed_is_refused():
    with pytest.raises(UsageError, match=r"predictions\.scores\.spam is 'spam', which is not in"):
        task_config(**FRAUD, predictions={"scores": {"spam": "p"}})


keys = st.sampled_from(["ok", "fraud"]) | st.text(max_size=2)
leaves = st.none() | st.booleans() | st.floats() | st.floats(0, 1) | st.integers() | st.text()
values = st.recursive(
    leaves, lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v, max_size=3), max_leaves=4
)


@pytest.mark.slow
@given(
    st.lists(values | values.map(json.dumps), min_size=1, max_size=5), st.sampled_from([{}, FRAUD])
)
def test_an_events_scores_do_not_depend_on_its_batch(column, settings):
    records = [record(EVENT | {"scores": value}, n) for n, value in enumerate(column)]
    together, alone = decode(records, **settings), [decode([r], **settings) for r in records]
    assert events(together) == [events(batch)[0] for batch in alone]
    assert together.invalid_scores == [i for batch in alone for i in batch.invalid_scores]

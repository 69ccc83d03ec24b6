"""Seeded fuzzing: whatever comes in is an event, a counted rejection, or counted as passed over."""

import contextlib
import gc
import json
import random

import pytest

from monitor.decode.formats import open_decoder
from monitor.decode.records import REASONS, BadEvent, Record
from monitor.engine.batch import encode
from monitor.engine.events import SECOND, STREAMS
from monitor.onboarding import shapes
from monitor.onboarding.guess_paths import guess_paths
from monitor.onboarding.ids import keys_of
from monitor.onboarding.samples import Sample
from monitor.syntax.paths import EventPath, follow
from tests.support.decoded import events
from tests.support.formats import PETS, PRODUCERS, records
from tests.support.task import T0, task_config

ODD = [
    *(None, True, 0, -1, 2**70, 10**400, 0.5, 1e308, -0.0, float("nan"), float("inf")),
    *("", " ", "d", "\ud800", "\0", "\x1b[2J", "x" * 600, "1e999", "9" * 5000, "{", "[1", '"\r'),
    *("0001-01-01T00:00+14:00", "9999-12-31T23:59:59Z", "1,2\n3", "é===", "BASE64", "${HOME}"),
    *([], [[]], [None], [0, 1], [10**400, 0.5], [0.5, 0.5], [[1], 2], [-1, -1], [0, 10**9]),
    *({}, {"": 1}, {"a": 0.5, "\ud800": 0.5}, {"shape": [], "data": 1}, {"ndarray": 1}),
    *(
        "[0.2 0.8]",
        "{'a': [1, (2,)], [1]: 2}",
        "[" * 900 + "]" * 900,
        '"[\\"',
        "['\\x']",
        "0.5000:1:",
    ),
    *({"label": [], "score": 0.5}, {"label": "dog", "score": "x"}, {"dog": 10**400}, ["dog", 0.5]),
    *({"labels": ["dog", "dog"], "scores": [0.5, 0.5]}, {"labels": [[]], "scores": [1]}, "AA=="),
    *([{"label": "dog", "score": None}, {"label": "cat", "score": []}], ["1.0000:0", "0.5000:1"]),
    *({"shape": ["1"], "contents": {"bytesContents": [1]}}, {"shape": 1, "contents": {"int64": 1}}),
]
SETTINGS = [
    ({}, {}),
    ({}, {"classes": PETS, "slices": {"s": "meta", "k": "@key.payload.id"}}),
    ({}, {"classes": ["0", "1"], "positive_class": "1", "threshold": 0.5}),
    ({"id": "meta.requestId", "class": "probabilities", "time": "meta.createdAt"}, {}),
    ({"id": "@key", "class": "outputs[name=proba].data", "time": "@header.ce_time"}, {}),
    ({"rows": "outputs", "class": "data", "where": {"model_name": "pets"}}, {"classes": PETS}),
    ({"rows": "data", "id": "@value"}, {}),
    ({"class": "@value"}, {"kind": "multilabel", "threshold": 0.5, "class_map": {"cat": None}}),
]


def damage(value, chance):
    """Replace or drop one thing, at any depth."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.15:
        return chance.choice(ODD)
    copy = value.copy()
    place = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.15:
        del copy[place]
    else:
        copy[place] = damage(value[place], chance)
    return copy


def scramble(raw, chance):
    start = chance.randrange(len(raw) + 1)
    inserted = chance.choice([b"", chance.randbytes(3), b"[" * 2000, b"\\", b"9" * 5000, b'"'])
    return raw[:start] + inserted + raw[start + chance.choice([0, 1, 9, len(raw)]) :]


def mutants(name, stream, count, seed):
    chance, traffic = random.Random(seed), PRODUCERS[name][0](T0)
    originals = records(getattr(traffic, stream) or traffic.predictions)
    for offset in range(count):
        original = chance.choice(originals)
        value, key, headers = original.value, original.key, list(original.headers)
        way = chance.random()
        if way < 0.7 and value and value.startswith(b"{"):
            value = damage(json.loads(value), chance)
            if way < 0.45 or not isinstance(value, dict):
                value = json.dumps(value).encode()
        elif way < 0.85:
            value = scramble(value or b"", chance)
        elif way < 0.88:
            value = chance.choice([None, BadEvent("undecodable", "as the source says")])
        else:
            key = scramble(key or b"", chance)
            headers = [(k, chance.choice([v, v, None, scramble(v, chance)])) for k, v in headers]
        yield Record(3, offset, chance.choice([-1, T0 * 1000]), key, value, headers)


@pytest.mark.slow
@pytest.mark.parametrize("name", PRODUCERS)
@pytest.mark.parametrize("stream", STREAMS)
def test_every_damaged_record_is_accounted_for(name, stream):
    for seed, (own, settings) in enumerate(SETTINGS):
        task = task_config(**{stream: own | {"format": PRODUCERS[name][1]}}, **settings)
        decoder, sent = open_decoder(task, stream), list(mutants(name, stream, 200, seed))
        whole = decoder.decode(sent, T0 * SECOND)
        places = {(each.partition, each.offset) for each in [*events(whole), *whole.rejections]}
        assert places <= {(3, record.offset) for record in sent}
        assert len(places) + whole.passed_over == len(sent)
        assert all(r.reason in REASONS and r.detail.isprintable() for r in whole.rejections)
        encode(whole)  # as it must be, to reach the service
        # Alone, a record may take the quick ways that a damaged neighbour would close.
        alone = [decoder.decode([record], T0 * SECOND) for record in sent]
        assert [event for batch in alone for event in events(batch)] == events(whole)


@pytest.mark.parametrize("name", PRODUCERS)
def test_rejections_leave_no_cycle_that_would_keep_their_batch_in_memory(name):
    for seed, (own, settings) in enumerate(SETTINGS):
        task = task_config(predictions=own | {"format": PRODUCERS[name][1]}, **settings)
        decoder = open_decoder(task, "predictions")
        sent = list(mutants(name, "predictions", 200, seed))
        gc.collect()
        gc.freeze()  # so that the collection below has little to look at
        gc.disable()
        try:
            assert decoder.decode(sent, T0 * SECOND).rejections
            assert gc.collect() == 0
        finally:
            gc.enable()


@pytest.mark.parametrize("name", PRODUCERS)
def test_damaged_records_do_not_hide_their_format_from_init(name):
    sent = list(mutants(name, "predictions", 400, 0))
    assert shapes.recognise(sent, "predictions") == PRODUCERS[name][1]
    task = task_config(predictions={"format": PRODUCERS[name][1]})
    sample = Sample(task, "topic", shapes.Page(sent, "predictions", PRODUCERS[name][1]))
    assert not any(own.is_placeholder for own in guess_paths(sample, shared=False))
    assert keys_of(sample.events)


def test_any_text_is_a_path_that_can_be_followed_or_a_value_error():
    chance, parsed = random.Random(0), 0
    pieces = [*"ab.[]\"'=-0 $\n\0é\ud800", "@key", "@header.", "@value", "[0]", "[a=b]", "9" * 30]
    for _ in range(20_000):
        text = "".join(chance.choices(pieces, k=chance.randrange(7)))
        with contextlib.suppress(ValueError):
            path = EventPath.parse(text)
            parsed += 1
            assert path.text == text
            follow({"a": [{"a": "b"}, None], "b": chance.choice(ODD)}, path.steps)
    assert 1000 < parsed < 19_000

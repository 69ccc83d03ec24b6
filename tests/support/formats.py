"""The same kind of traffic as each producer would write it, with what the oracle makes of it."""

import base64
import json
import random
from collections import namedtuple
from datetime import UTC, datetime

from monitor.decode.records import Record
from tests.support import oracle

PETS = ["dog", "cat", "bird"]  # the model's order, which is not the alphabet's
Sent = namedtuple("Sent", "value key headers", defaults=(None, ()))
Row = namedtuple("Row", "scores truth")  # `truth` is a position
# `answers` are the settings that the events cannot reveal. `labels` is None for a shared topic.
Traffic = namedtuple("Traffic", "predictions labels cells answers")


def encoded(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def records(messages, time_ms=1000):
    return [
        Record(0, offset, time_ms, key, encoded(value), [(k, v.encode()) for k, v in headers])
        for offset, (value, key, headers) in enumerate(messages)
    ]


def answer(text, answers):
    """Edit a config as its reader would: settle each TO DO, of which there must be no others."""
    lines, asked, is_open = [], [], False
    for line in text.splitlines():
        is_open |= "# TO DO" in line
        key = line.strip().removeprefix("# ").partition(": ")[0]
        if is_open and key in answers:
            line = f"{line[: line.index('#')]}{key}: {json.dumps(answers[key])}"
            asked.append(key)
            is_open = False
        lines.append(line)
    assert sorted(asked) == sorted(answers) and text.count("TO DO") == len(answers), text
    return "\n".join(lines) + "\n"


def _requests(seed, width=3, most_rows=1):
    chance = random.Random(seed)
    for number in range(60):
        rows = []
        for _ in range(chance.randint(1, most_rows)):
            truth = chance.randrange(width)
            weights = [chance.random() + 0.4 * (n == truth) for n in range(width)]
            rows.append(Row([weight / sum(weights) for weight in weights], truth))
        yield f"req-{chance.getrandbits(40):x}-{number}", rows


def _top(row):
    return sorted(range(len(row.scores)), key=row.scores.__getitem__)[-1]


def _cells(requests, names=PETS, predict=_top):
    rows = list(enumerate(row for _, batch in requests for row in batch))
    predictions = [oracle.P(n, 0, names[predict(row)]) for n, row in rows]
    labels = [oracle.L(n, 0, names[row.truth]) for n, row in rows]
    return oracle.confusion(oracle.batch_join(predictions, labels, 1))


def _iso(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


def _one_hot(row):
    return [int(n == row.truth) for n in range(len(row.scores))]


def plain(now):
    """Unusual names, a mapping of probabilities, and a surrogate key beside the real one."""
    requests = list(_requests(0))
    predictions = [
        Sent(
            {
                "meta": {"requestId": id_, "createdAt": _iso(now - 100 + n)},
                "model": {"name": "pets", "version": 3},
                "probabilities": dict(zip(PETS, row.scores, strict=True)),
            }
        )
        for n, (id_, (row,)) in enumerate(requests)
    ]
    labels = [
        Sent({"id": n, "case": id_, "actual": PETS[row.truth].title(), "ts": int(now * 1000)})
        for n, (id_, (row,)) in enumerate(requests)
    ]
    return Traffic(predictions, labels, _cells(requests), {})


def oip(now):
    requests = list(_requests(1, most_rows=4))
    predictions, labels = [], []
    for id_, rows in requests:
        flat = [score for row in rows for score in row.scores]
        outputs = [
            {"name": "embedding", "datatype": "FP32", "shape": [1, 2], "data": [0.5, 0.5]},
            {"name": "proba", "datatype": "FP32", "shape": [len(rows), 3], "data": flat},
        ]
        body = {"model_name": "pets", "model_version": "3", "id": id_, "outputs": outputs}
        predictions.append(Sent(body))
        labels.append(Sent({"request": id_, "labels": [PETS[row.truth] for row in rows]}))
    return Traffic(predictions, labels, _cells(requests), {"classes": PETS})


def kserve(now):
    requests = list(_requests(2, most_rows=3))
    predictions, labels = [], []
    for id_, rows in requests:
        for kind, body in (
            ("request", b"\x89PNG"),
            ("response", {"predictions": [_top(row) for row in rows]}),
        ):
            headers = {
                "ce_specversion": "1.0",
                "ce_id": id_,
                "ce_type": f"org.kubeflow.serving.inference.{kind}",
                "ce_time": _iso(now - 60),
                "ce_inferenceservicename": "pets",
            }
            predictions.append(Sent(body, None, list(headers.items())))
        for n, row in enumerate(rows):
            row_id = f"{id_}#{n}" if len(rows) > 1 else id_
            labels.append(Sent({"label": row.truth}, row_id.encode()))
    predictions.append(predictions[-1]._replace(value={"error": "out of memory"}))
    return Traffic(predictions, labels, _cells(requests, "012"), {})


def seldon(now):
    requests = list(_requests(3, most_rows=3))
    messages = []
    for id_, rows in requests:
        tensor = {"shape": [len(rows), 3], "values": [s for row in rows for s in row.scores]}
        for kind, body in (
            ("inference.request", {"data": {"ndarray": [[5.1, 3.5]] * len(rows)}}),
            ("inference.response", {"data": {"names": PETS, "tensor": tensor}, "meta": {}}),
            ("feedback", {"reward": 1}),
            ("feedback", {"truth": {"data": {"ndarray": list(map(_one_hot, rows))}}}),
        ):
            headers = {"type": f"io.seldon.serving.{kind}", "requestid": id_, "modelid": "pets"}
            messages.append(Sent(body, None, list(headers.items())))
    return Traffic(messages, None, _cells(requests), {})


def sagemaker(now):
    requests = list(_requests(4, width=2))
    predictions, labels = [], []
    for n, (id_, (row,)) in enumerate(requests):
        score = row.scores[1]
        output = [
            {"data": f"{score}\n", "encoding": "CSV"},
            {"data": base64.b64encode(str(score).encode()).decode(), "encoding": "BASE64"},
            {"data": json.dumps({"predictions": [{"score": score}]}), "encoding": "JSON"},
        ][n % 3]
        ids = {"eventId": f"e{n}", "inferenceId": id_} if n % 2 else {"eventId": id_}
        metadata = ids | {"inferenceTime": _iso(now - 60)}
        capture = {"captureData": {"endpointOutput": output}, "eventMetadata": metadata}
        truth = {"data": str(row.truth), "encoding": "CSV"}
        predictions.append(Sent(capture))
        labels.append(Sent({"groundTruthData": truth, "eventMetadata": {"eventId": id_}}))
    cells = _cells(requests, "01", lambda row: row.scores[1] >= 0.6)
    return Traffic(predictions, labels, cells, {"threshold": 0.6})


def _cloudevents(now, seed):
    """One topic, three types, and a class field of the same name in two of them."""
    requests = list(_requests(seed))
    events = []
    for id_, (row,) in requests:
        for kind, data in (
            ("prediction", {"class": PETS[_top(row)]}),
            ("viewed", {"page": 1}),
            ("label", {"class": PETS[row.truth]}),
        ):
            attributes = {"specversion": "1.0", "id": f"e{len(events)}", "source": "/pets"}
            attributes |= {"type": f"com.example.{kind}", "subject": id_, "time": _iso(now - 5)}
            events.append((attributes, data))
    return events, _cells(requests)


def cloudevents_binary(now):
    events, cells = _cloudevents(now, 5)
    messages = [Sent(data, None, [(f"ce_{k}", v) for k, v in a.items()]) for a, data in events]
    return Traffic(messages, None, cells, {})


def cloudevents_structured(now):
    events, cells = _cloudevents(now, 6)
    headers = [("content-type", "application/cloudevents+json; charset=UTF-8")]
    messages = []
    for n, (attributes, data) in enumerate(events):
        wrapped = {"data_base64": base64.b64encode(encoded(data)).decode()}
        messages.append(Sent(attributes | (wrapped if n % 2 else {"data": data}), None, headers))
    return Traffic(messages, None, cells, {})


def debezium(now):
    """Every label is wrong at first and then corrected, and the first five are deleted."""
    requests = list(_requests(7))

    def change(op, ago, id_, **row):
        state = {"id": id_, **row}
        before, after = (state, None) if op == "d" else (None, state)
        source = {"ts_ms": int((now - ago) * 1000), "table": "t"}
        payload = {"op": op, "before": before, "after": after, "source": source}
        key = encoded({"schema": {}, "payload": {"id": id_}})
        return Sent({"schema": {"type": "struct"}, "payload": payload}, key)

    predictions = [change("r", 90, id_, predicted=PETS[_top(row)]) for id_, (row,) in requests]
    labels = []
    for n, (id_, (row,)) in enumerate(requests):
        labels.append(change("c", 60, id_, label=PETS[row.truth - 1]))
        labels.append(change("u", 50, id_, label=PETS[row.truth]))
        if n < 5:
            labels += [deletion := change("d", 40, id_), Sent(None, deletion.key)]
    return Traffic(predictions, labels, _cells(requests[5:]), {})


# By name: the traffic, and the format of its predictions.
PRODUCERS = {
    "plain": (plain, "json"),
    "oip": (oip, "oip"),
    "kserve": (kserve, "kserve"),
    "seldon": (seldon, "seldon"),
    "sagemaker": (sagemaker, "sagemaker"),
    "cloudevents_binary": (cloudevents_binary, "cloudevents"),
    "cloudevents_structured": (cloudevents_structured, "cloudevents"),
    "debezium": (debezium, "debezium"),
}

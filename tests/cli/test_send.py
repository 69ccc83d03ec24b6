"""What `monitor send` makes of a file. tests/integration has it against Apache Kafka."""

import gzip
import json
from collections import defaultdict
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from monitor.decode.records import Record
from monitor.sources.kafka.client import Extent, Fetched
from tests.support.commands import monitor
from tests.support.formats import sagemaker

RECIPES = Path(__file__).parents[2] / "examples/recipes"
TIME = "2025-03-01T10:00:00Z"


class Kafka:
    """Stands in for the three clients. Each topic is one list."""

    def __init__(self):
        self.topics = defaultdict(list)
        self.writes = []
        self.fails_after = None

    def extents(self, names):
        return {name: Extent(None, {0: 0}, {0: len(self.topics[name])}) for name in names}

    def read(self, _, positions, _ends):
        ((self._partition, self._start),) = positions.items()
        return self

    def poll(self, *_):
        log = self.topics[self._partition[0]]
        return Fetched({self._partition: log[self._start :]}, {self._partition: len(log)}, False)

    def write(self, topic, messages):
        log, taken = self.topics[topic], messages[: self.fails_after]
        log += [Record(0, len(log) + n, 0, *message) for n, message in enumerate(taken)]
        self.writes.append((topic, [message.key for message in taken]))
        return [None] * len(taken) + ["NOT_ENOUGH_REPLICAS"] * (len(messages) - len(taken))

    def close(self):
        pass

    def values(self, topic):
        return [json.loads(record.value) for record in self.topics[topic]]


@pytest.fixture
def kafka(monkeypatch, tmp_path):
    kafka = Kafka()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("monitor.sources.kafka.pages.open_admin", lambda _: kafka)
    monkeypatch.setattr("monitor.sources.kafka.pages.open_consumer", kafka.read)
    monkeypatch.setattr("monitor.cli.send.command.ConfluentProducer", lambda _: kafka)
    return kafka


def send(stream, content, *options, config=None, **task):
    Path("config.yaml").write_text(json.dumps({"tasks": {"t": task}, **(config or {})}))
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return monitor("send", *([f"--{stream}"] if stream else []), "file", *options)


def test_a_table_is_written_at_the_task_s_paths(kafka):
    table = (
        "@key;@header.kind;out[name=class].data[0];meta.at;Meta.Country;scores.a;scores.b;note\n"
        "7.0;reply;A;14.03.2025 15:05;BR;0,75;0,25;private\n"
        "8;request;A;14.03.2025 15:06;BR;0,5;0,5;\n"
        "9;retry;;14.03.2025 15:07;BR;0,5;0,5;\n"
    )
    paths = {"id": "@key", "class": "out[name=class].data[0]", "time": "meta.at"}
    predictions = paths | {"where": {"@header.kind": ["retry", "reply"]}}
    task = {"class_map": {"A": "a"}, "slices": {"country": "meta.country"}}
    outcome = send("predictions", gzip.compress(table.encode()), predictions=predictions, **task)
    (record,) = kafka.topics["predictions"]
    assert (record.key, record.headers[0]) == (b"7", ("kind", b"reply"))
    assert json.loads(record.value) == {
        "out": [{"name": "class", "data": ["A"]}],
        "meta": {"at": "2025-03-14T15:05:00Z", "country": "BR"},
        "scores": {"a": 0.75, "b": 0.25},
    }
    assert outcome.status == 0
    assert "sent 1 predictions to the topic 'predictions'. Passed over 1" in outcome.said
    assert "1 rejected as no_class, the first on line 4" in outcome.said


def test_a_table_of_scores_alone_gets_its_class(kafka):
    table = pyarrow.table({"id": [1], "scores": [{"a": 0.25, "b": 0.75}], "label": [True]})
    pyarrow.parquet.write_table(table, "table")
    send(None, Path("table").read_bytes())
    assert kafka.values("predictions") == [
        {"id": "1", "prediction": "b", "scores": {"a": 0.25, "b": 0.75}}
    ]
    assert kafka.values("labels") == [{"id": "1", "label": "true"}]


def test_json_goes_as_it_stands_but_for_a_time_that_kafka_s_reader_would_refuse(kafka):
    lines = [
        f'{{"id": 1,  "label": null, "timestamp": "{TIME}", "by": "ann"}}',
        '{"id": 2, "label": "é", "timestamp": "01/02/2025", "by": "bo"}',
    ]
    send("labels", "\n".join(lines), "--dates", "dmy")
    assert [(record.key, record.value.decode()) for record in kafka.topics["labels"]] == [
        (b"1", lines[0]),
        (b"2", '{"id":2,"label":"é","timestamp":"2025-02-01T00:00:00Z","by":"bo"}'),
    ]


@pytest.mark.parametrize("recipe", ["fraud", "llm", "tagger"])
def test_the_recipes_files_arrive_whole(kafka, recipe):
    files = {stream: RECIPES / recipe / f"{stream}.jsonl" for stream in ("predictions", "labels")}
    options = [word for stream, path in files.items() for word in (f"--{stream}", path)]
    monitor("send", "--config", RECIPES / recipe / "config.yaml", *options)
    sent = sorted(record.value for log in kafka.topics.values() for record in log)
    assert sent == sorted(line for p in files.values() for line in p.read_bytes().splitlines())


def test_a_model_server_s_own_messages_are_passed_on(kafka):
    messages = [sent.value for sent in sagemaker(1_740_000_000).predictions]
    task = {"predictions": {"format": "sagemaker"}, "classes": ["0", "1"]}
    task |= {"positive_class": "1", "threshold": 0.5}
    send("predictions", "\n".join(map(json.dumps, messages)), **task)
    assert kafka.values("predictions") == messages


@pytest.mark.parametrize(
    ("content", "task", "cause"),
    [
        ("id,label\n1,a\n", {"labels": {"format": "debezium"}}, "`labels.format` is debezium"),
        ("id,label\n1,\n", {}, "None of the labels in file can be sent"),
        (
            "id,label\n1,a\n",
            {"labels": {"topic": "predictions"}, "unknown_predictions": "wrong"},
            "line 2: it would count among the predictions too",
        ),
        (
            f"id,label\n1,a\n2,{'b' * 100}\n",
            {"limits": {"event_bytes": 50}},
            "line 3: it cannot be written in the shape of the task's labels: the service would "
            "reject it (121 bytes is over limits.event_bytes",
        ),
        (
            "v[0],v[-1]\n1,a\n",
            {"labels": {"id": "v[0]", "class": "v[-1]"}},
            "the service would read its id differently",
        ),
    ],
)
def test_what_cannot_be_written_is_refused_and_nothing_is_sent(kafka, content, task, cause):
    outcome = send("labels", content, **task)
    assert (outcome.status, kafka.writes) == (2, [])
    assert cause in outcome.said


def test_rows_without_ids_are_refused(kafka):
    assert "has no ids" in send(None, "prediction,label\na,a\n").said
    assert not kafka.writes


def test_a_topic_in_a_registry_s_format_gets_no_json(kafka):
    config = {"schema_registry": {"url": "http://127.0.0.1:1"}}
    assert send("labels", "id,label\n1,a\n", config=config).status == 0
    kafka.topics["labels"].append(Record(0, 1, 0, None, b"\0\0\0\0\1avro"))
    outcome = send("labels", "id,label\n2,a\n", config=config)
    assert (outcome.status, len(kafka.topics["labels"])) == (2, 2)
    assert "schema registry's format" in outcome.said


def test_dated_rows_that_the_topic_has_are_left_out_whatever_their_file(kafka):
    send("labels", f"id,label,timestamp\n1,a,{TIME}\n2,a,{TIME}\n")
    later = f"id,label,timestamp\n2,a,{TIME}\n3,a,{TIME}\n"
    assert "sent 1 labels to the topic 'labels'. Left out 1" in send("labels", later).said
    send("labels", later, "--again")
    assert [value["id"] for value in kafka.values("labels")] == list("12323")


def test_an_undated_file_is_sent_once_and_another_can_take_a_correction_back(kafka):
    first, correction, undoing = (f"id,label\n{rows}\n" for rows in ("1,a\n2,a", "1,b", "1,a"))
    for content in (first, correction, first, undoing):
        send("labels", content)
    sent = [value["id"] + value["label"] for value in kafka.values("labels")]
    assert sent == ["1a", "2a", "1b", "1a"]


def test_a_sending_that_failed_half_way_is_finished_by_the_next(kafka):
    content, kafka.fails_after = "id,label\n1,a\n2,a\n3,a\n", 2
    outcome = send("labels", content)
    assert outcome.status == 1
    assert "(NOT_ENOUGH_REPLICAS), after 2 records were sent" in outcome.said
    send("labels", content)
    assert [value["id"] for value in kafka.values("labels")] == list("123")


def test_an_id_s_prediction_and_label_are_sent_together(kafka, monkeypatch):
    monkeypatch.setattr("monitor.cli.send.outgoing.WRITE_RECORDS", 2)
    send(None, "id,prediction,label\n2,a,a\n1,a,a\n")
    assert kafka.writes == [
        (topic, [id_]) for id_ in (b"1", b"2") for topic in ("predictions", "labels")
    ]

"""The registry stage, on what Confluent's serializers write through a stand-in registry."""

import json
import random
import ssl
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import trustme

from monitor.config.load import parse_config
from monitor.decode.formats import open_decoder
from monitor.decode.records import REASONS, BadEvent, Record
from monitor.errors import UsageError
from monitor.sources.registry import schemas
from monitor.sources.registry.client import RegistryUnavailable
from monitor.sources.registry.stage import RegistryStage
from tests.support.decoded import events, ids
from tests.support.pets import message_class
from tests.support.registry import Registry, avro_record

NOW = 1_800_000_000_000_000
MOMENT = datetime(2025, 3, 1, 10, 0, 0, 123000, tzinfo=UTC)
MOMENT_US = 1_740_823_200_123_000
BIG = 2**63 - 1
SIMPLE = avro_record("Simple", id="string", prediction="string")
Prediction, Label, Key = map(message_class, ("Prediction", "Feedback.Label", "Feedback.Key"))

both_variants = pytest.mark.parametrize("in_header", [False, True], ids=["prefix", "header"])


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


class Pipe:
    """The stage in front of the decoders, as the service has it."""

    def __init__(self, registry, task=None, **settings):
        sections = {"schema_registry": {"url": registry.url, **settings}, "tasks": {"t": task}}
        self.config = parse_config(json.dumps(sections))
        self.task = self.config.tasks["t"]
        self.stage = RegistryStage(self.config.schema_registry, self.task)

    def values(self, *written):
        return [record.value for record in self.stage.decode(records(*written), "labels")]

    def predictions(self, given):
        return open_decoder(self.task, "predictions").decode(
            self.stage.decode(given, "predictions"), NOW
        )

    def labels(self, given):
        return open_decoder(self.task, "labels").decode(self.stage.decode(given, "labels"), NOW)


def records(*written):
    pairs = [each if isinstance(each, tuple) else (each, ()) for each in written]
    return [Record(0, n, 1000, None, *pair) for n, pair in enumerate(pairs)]


def framed(number, payload=b"\2a\2b"):
    return b"\0" + number.to_bytes(4) + payload


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def reasons(batch):
    return [rejection.reason for rejection in batch.rejections]


@both_variants
def test_three_formats_and_plain_json_share_a_topic(registry, in_header):
    batch = Pipe(registry).predictions(
        records(
            registry.avro(SIMPLE, in_header=in_header)({"id": "a", "prediction": "cat"}),
            registry.protobuf(Prediction, in_header)(Prediction(id=BIG, prediction=0)),
            registry.json({"type": "object"}, in_header)({"id": "j", "prediction": "dog"}),
            b'{"id": "plain", "prediction": "eel"}',
        )
    )
    assert ids(batch) == ["a", "9223372036854775807", "j", "plain"]
    assert [event.class_ for event in events(batch)] == ["cat", "0", "dog", "eel"]


@pytest.mark.parametrize(
    ("kind", "written", "read"),
    [
        ("long", BIG, BIG),
        ("float", 0.7, 0.7),
        ("bytes", b"\xff\0", "/wA="),
        (["null", "int", "string"], None, None),
        (["null", "int", "string"], 0, 0),
        (["null", avro_record("Inner", a="boolean")], {"a": False}, {"a": False}),
        ({"type": "enum", "name": "Kind", "symbols": ["cat", "dog"]}, "dog", "dog"),
        (
            {"type": "map", "values": {"type": "array", "items": "float"}},
            {"a": [0.1]},
            {"a": [0.1]},
        ),
        (logical("string", "uuid"), uuid.UUID(int=7), str(uuid.UUID(int=7))),
        (logical("fixed", "uuid", name="U", size=16), b"\0" * 15 + b"\7", str(uuid.UUID(int=7))),
        (logical("int", "date"), date(2025, 3, 1), "2025-03-01"),
        (logical("long", "from-the-future"), 5, 5),
        (logical("bytes", "decimal", precision=9, scale=4), Decimal("-0.83"), -0.83),
        (logical("bytes", "decimal", precision=38), Decimal(10**35 + 1), 10**35 + 1),
        (
            logical("fixed", "decimal", name="D", size=16, precision=30, scale=25),
            Decimal("0.1234567890123456789012345"),
            "0.1234567890123456789012345",
        ),
    ],
)
def test_avro_types_become_plain_values(registry, kind, written, read):
    (value,) = Pipe(registry).values(registry.avro(avro_record("R", x=kind))({"x": written}))
    assert value == {"x": read}
    assert type(value["x"]) is type(read)


@pytest.mark.parametrize(
    ("name", "written", "time_us"),
    [
        ("timestamp-millis", MOMENT, MOMENT_US),
        ("timestamp-micros", MOMENT, MOMENT_US),
        ("timestamp-nanos", MOMENT_US * 1000, MOMENT_US),
        ("local-timestamp-millis", MOMENT_US // 1000, MOMENT_US),
        ("timestamp-millis", 5000, 5_000_000),  # a bare 5000 would be seconds
    ],
)
def test_avro_times_keep_their_unit(registry, name, written, time_us):
    kind = ["null", logical("long", name)]
    write = registry.avro(avro_record("R", id="int", label="int", timestamp=kind))
    batch = Pipe(registry).labels(records(write({"id": 1, "label": 1, "timestamp": written})))
    assert [event.time for event in events(batch)] == [time_us]


def test_a_time_out_of_range_costs_the_event_only_where_it_is_used(registry):
    kind = logical("long", "timestamp-millis")
    write = registry.avro(avro_record("R", id="int", label="int", timestamp=kind, until=kind))
    batch = Pipe(registry).labels(
        records(
            write({"id": 1, "label": 1, "timestamp": MOMENT, "until": BIG}),
            write({"id": 2, "label": 1, "timestamp": BIG, "until": MOMENT}),
        )
    )
    assert (ids(batch), reasons(batch)) == (["1"], ["bad_time"])


def test_avro_references_may_be_nested_and_shared(registry):
    kind = {"type": "enum", "name": "Kind", "namespace": "pets", "symbols": ["cat", "dog"]}
    left = avro_record("pets.Left", kind="Kind"), {"pets.Kind": kind}
    right = avro_record("other.Right", kind="pets.Kind"), {"pets.Kind": kind}
    root = avro_record("Root", left="pets.Left", right=["null", "other.Right"])
    event = {"left": {"kind": "dog"}, "right": {"kind": "cat"}}
    written = registry.avro(root, {"pets.Left": left, "other.Right": right})(event)
    assert Pipe(registry).values(written) == [event]


def test_an_avro_union_of_references_holds_several_kinds_of_event(registry):
    kinds = {"A": avro_record("A", a="int"), "B": avro_record("B", b="string")}
    write = registry.avro(["A", "B"], kinds)
    assert Pipe(registry).values(write({"b": "x"}), write({"a": 1})) == [{"b": "x"}, {"a": 1}]


@pytest.mark.parametrize("kind", ["string", "bytes"])
def test_json_inside_a_bare_avro_string_is_read(registry, kind):
    text = '{"id": "a", "label": "cat"}'
    written = registry.avro({"type": kind})(text if kind == "string" else text.encode())
    assert Pipe(registry).labels(records(written)).ids == [b"a"]


def test_protobuf_types_become_plain_values(registry):
    message = Prediction(id=-BIG, scores=[0.7], tags={3: "x"}, raw=b"\xff\0", timestamp=MOMENT)
    message.wrapped.value = 0
    message.extra.update({"a": [1.5, None, {"b": True}]})
    message.amount.value, message.amount.scale = (83).to_bytes(1), 2
    message.parent.kind = 1
    (value,) = Pipe(registry).values(registry.protobuf(Prediction)(message))
    assert value.pop("parent")["kind"] == "dog"
    assert value == {
        "id": -BIG,
        "prediction": 0,
        "timestamp": "2025-03-01T10:00:00.123000+00:00",
        "model_version": "",
        "kind": "cat",
        "scores": [0.7],
        "tags": {"3": "x"},
        "wrapped": 0,
        "extra": {"a": [1.5, None, {"b": True}]},
        "amount": 0.83,
        "raw": "/wA=",
    }


@both_variants
def test_a_nested_protobuf_message_tells_zero_from_unset(registry, in_header):
    write = registry.protobuf(Label, in_header)
    batch = Pipe(registry).labels(records(write(Label(id=1, label=0)), write(Label(id=2))))
    assert ([event.class_ for event in events(batch)], reasons(batch)) == (["0"], ["no_class"])


def test_proto2_fields_have_only_the_defaults_that_they_declare(registry):
    old = message_class("Old")
    assert Pipe(registry).values(registry.protobuf(old)(old(id="a"))) == [{"id": "a", "label": 0}]


@both_variants
def test_ids_come_from_keys_and_tombstones_withdraw(registry, in_header):
    two_fields = avro_record("K", a="int", b="string")
    keys = [
        registry.avro({"type": "string"}, in_header=in_header)("a1", "key"),
        registry.avro({"type": "long"}, in_header=in_header)(BIG, "key"),
        registry.protobuf(Key, in_header)(Key(id=2**64 - 1), "key"),
        registry.protobuf(Key, in_header)(Key(id=0), "key"),
        registry.json({"type": "object"}, in_header)({"id": "j"}, "key"),
        registry.avro(two_fields, in_header=in_header)({"a": 1, "b": "x"}, "key"),
        (b"plain", []),
    ]
    wanted = ["a1", str(BIG), str(2**64 - 1), "0", "j", '{"a":1,"b":"x"}', "plain"]
    keyed = [Record(0, 0, 1, key, b'{"label": "cat"}', headers) for key, headers in keys]
    assert Pipe(registry, {"labels": {"id": "@key"}}).labels(keyed).ids == list(
        map(str.encode, wanted)
    )
    batch = Pipe(registry).labels([Record(0, 0, 1, key, None, headers) for key, headers in keys])
    assert (ids(batch), {event.class_ for event in events(batch)}) == (wanted, {None})


def test_a_path_leads_into_a_key_even_of_one_field(registry):
    key, _ = registry.protobuf(Key)(Key(id=7), "key")
    given = [Record(0, 0, 1, key, value) for value in (b'{"label": "cat"}', None)]
    assert Pipe(registry, {"labels": {"id": "@key.id"}}).labels(given).ids == [b"7", b"7"]


def test_presets_read_what_the_stage_decodes(registry):
    row = avro_record("Row", id="long", label="string")
    change = avro_record("Change", op="string", before=["null", row], after=["null", "Row"])
    written = registry.avro(change)({"op": "c", "before": None, "after": {"id": 7, "label": "a"}})
    pipe = Pipe(registry, {"labels": {"format": "debezium"}, "predictions": {"format": "oip"}})
    assert pipe.labels(records(written)).ids == [b"7"]
    key, _ = registry.avro({"type": "string"})("r1", "key")
    response = b'{"outputs": [{"name": "y", "datatype": "BYTES", "shape": [1], "data": ["a"]}]}'
    assert pipe.predictions([Record(0, 0, 1, key, response)]).ids == [b"r1"]


def test_a_bad_key_matters_only_where_it_is_used(registry):
    given = [Record(0, 0, 1, framed(99), b'{"id": "a", "label": "cat"}')]
    elsewhere = Pipe(registry, {"predictions": {"id": "@key"}})
    assert (elsewhere.labels(given).ids, registry.gets) == ([b"a"], [])
    (rejection,) = Pipe(registry, {"labels": {"id": "@key"}}).labels(given).rejections
    assert rejection.reason == "unknown_schema"
    assert "in its key, the registry has no schema 99" in rejection.detail


@pytest.mark.usefixtures("quoting")
def test_faults_of_one_event_are_rejections_that_name_the_cause(registry):
    good, _ = registry.avro(SIMPLE)({"id": "a", "prediction": "cat"})
    nulls = avro_record("N", x={"type": "array", "items": "null"})
    lost = [{"name": "Gone", "subject": "gone", "version": 1}]

    def using(schema, payload=b"", **more):
        return framed(registry.register("s", {"schema": schema, **more})["id"], payload)

    chain = json.dumps(avro_record("Link", next=["null", "Link"]))
    cases = [
        (framed(99), "unknown_schema", "has no schema 99"),
        (framed(2**32 - 1), "unknown_schema", "has no schema 4294967295"),
        (using('"Gone"', references=lost), "unknown_schema", "version 1 of 'gone'"),
        (good[:-1], "undecodable", "damaged"),
        (good + b"\0", "undecodable", "damaged"),
        (good[:3], "undecodable", "schema id is damaged"),
        ((good, [("__value_schema_id", b"\1short")]), "undecodable", "schema id is damaged"),
        (good + bytes(1 << 20), "too_large", "limits.event_bytes"),
        (using('"int"', b"\2"), "undecodable", "single value"),
        (using(chain, b"\2" * 500_000 + b"\0"), "too_deep", "nested"),
        (using("{"), "bad_schema", "not valid Avro"),
        (using(json.dumps(nulls), b"\xfe" * 8 + b"\1"), "bad_schema", "take no bytes"),
        (using("", schemaType="XML"), "bad_schema", "'XML'"),
    ]
    batch = Pipe(registry).predictions(records(*(case[0] for case in cases), good))
    assert ids(batch) == ["a"]
    for rejection, (_, reason, words) in zip(batch.rejections, cases, strict=True):
        assert (rejection.reason, words in rejection.detail) == (reason, True), rejection


def test_without_a_registry_the_rejection_asks_for_one(registry):
    event = {"id": "a", "prediction": "cat"}
    writers = [registry.avro(SIMPLE), registry.json({}), registry.avro(SIMPLE, in_header=True)]
    given = records(*(write(event) for write in writers))
    batch = open_decoder(Pipe(registry).task, "predictions").decode(given, NOW)
    assert ["set schema_registry.url" in each.detail for each in batch.rejections] == [True] * 3


@pytest.mark.parametrize(
    "answer",
    [
        (500, {"error_code": 50001}),
        (503, b"<html>"),
        (429, b""),
        (404, b"no route"),
        (404, {"error_code": 404}),
        (200, b"<html>Sign in</html>"),
        (302, b""),
    ],
)
@both_variants
def test_an_outage_rejects_nothing_and_leaves_no_mark(registry, answer, in_header):
    event = {"id": "a", "prediction": "cat"}
    pipe, written = Pipe(registry), registry.avro(SIMPLE, in_header=in_header)(event)
    registry.answer = answer
    with pytest.raises(RegistryUnavailable, match=f"HTTP {answer[0]}"):
        pipe.values(written)
    registry.answer = None
    assert pipe.values(written) == [event]
    assert "/elsewhere" not in registry.gets
    registry.answer = answer
    assert pipe.values(written) == [event]


class Clock:
    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(schemas, "time", stopped := Clock())
    return stopped


def test_an_unknown_id_is_asked_for_once_and_then_again_later(registry, clock):
    pipe = Pipe(registry)
    assert {value.reason for value in pipe.values(*[framed(1)] * 500)} == {"unknown_schema"}
    assert len(registry.gets) == 2  # with the subject, and without
    registry.register("s", {"schema": json.dumps(SIMPLE)})
    clock.sleep(schemas.FAILURE_MEMORY_S)
    assert pipe.values(framed(1)) == [{"id": "a", "prediction": "b"}]


@pytest.mark.slow
def test_garbage_costs_few_requests_and_hides_no_new_schema(registry, clock):
    rng, pipe = random.Random(0), Pipe(registry)
    registry.register("s", {"schema": json.dumps(SIMPLE)})
    garbage = [bytes([n % 2, 1]) + rng.randbytes(20) for n in range(20_000)]
    *rejected, good = pipe.values(*garbage, framed(1))
    assert all(isinstance(value, BadEvent) for value in rejected)
    assert good == {"id": "a", "prediction": "b"}
    assert len(registry.gets) <= 3 * schemas.FAILURE_BURST + 1


@pytest.mark.slow
def test_likely_ids_are_paced_and_what_is_remembered_is_bounded(registry, clock, monkeypatch):
    monkeypatch.setattr(schemas, "MAX_FAILURES", 5)
    monkeypatch.setattr(schemas, "MAX_SCHEMAS", 5)
    for number in range(10):
        registry.register("s", {"schema": json.dumps({**SIMPLE, "doc": str(number)})})
    pipe = Pipe(registry)
    values = pipe.values(*map(framed, range(1, 161)))
    assert [isinstance(value, dict) for value in values] == [True] * 10 + [False] * 150
    assert clock.now == pytest.approx((150 - schemas.FAILURE_BURST) / schemas.FAILURES_PER_S)
    assert len(pipe.stage._schemas._failures) == len(pipe.stage._schemas._readers) == 5


@pytest.mark.slow
def test_fuzzing_gives_only_events_and_counted_rejections(registry, clock):
    rich = avro_record(
        "Rich",
        id=["string", "long", logical("bytes", "decimal", precision=30, scale=2)],
        prediction={"type": "enum", "name": "Kind", "symbols": ["cat", "dog"]},
        timestamp=logical("long", "timestamp-micros"),
        model={"type": "map", "values": {"type": "array", "items": ["float", "bytes"]}},
    )
    event = {"id": Decimal("1.5"), "prediction": "dog", "timestamp": MOMENT, "model": {"a": [1.0]}}
    message = Prediction(id=1, timestamp=MOMENT, scores=[0.5], tags={1: "a"}, model_version="1")
    message.extra.update({"a": [1, {"b": "c"}]})
    message.amount.value, message.amount.scale = b"\1\2", 3
    message.parent.parent.id = 5
    chain = avro_record("Link", id="string", prediction="int", next=["null", "Link"])
    link = {"id": "a", "prediction": 1, "next": None}
    old = message_class("Old")
    seeds = [
        written
        for in_header in (False, True)
        for written in (
            registry.avro(rich, in_header=in_header)(event),
            registry.avro(chain, in_header=in_header)(link | {"next": link}),
            registry.protobuf(Prediction, in_header)(message),
            registry.protobuf(Label, in_header)(Label(id=1, label=1)),
            registry.protobuf(old, in_header)(old(id="abc", label=1)),
            registry.json({}, in_header)({"id": "a", "prediction": "cat"}),
        )
    ]
    rng = random.Random(5)

    def damaged(data, keep):
        data = bytearray(data)
        for _ in range(rng.randrange(4)):
            at = rng.randint(min(keep, len(data)), len(data))
            noise = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\xff" * 9 + b"\1", b""])
            data[at : at + rng.choice([0, 1, 1, 1, 99])] = noise
        return bytes(data)

    given = []
    for offset in range(8000):
        (value, headers), (key, key_headers) = rng.choices(seeds, k=2)
        keep = 0 if offset % 50 == 0 else 17  # mostly past the id, or little else would be tried
        headers = [(name, damaged(text, keep)) for name, text in headers]
        headers += [("__key_schema_id", text) for _, text in key_headers]
        key = damaged(key, 0 if key_headers else 5)
        value = damaged(value, 0 if headers else min(keep, 5))
        given.append(Record(0, offset, 1, key, value if offset % 20 else None, headers))
    for task in ({}, {"predictions": {"id": "@key"}, "slices": {"a": "amount"}}):
        batch = Pipe(registry, task).predictions(given)
        assert len(events(batch)) + len(batch.rejections) + batch.passed_over == len(given)
        assert len(events(batch)) > 200
        assert {"undecodable", "unknown_schema"} <= set(reasons(batch)) <= set(REASONS)
        assert all(rejection.detail.isprintable() for rejection in batch.rejections)


def test_credentials_are_sent_and_never_shown(registry, tmp_path):
    registry.credentials = "ann:s3cr:ét"
    (tmp_path / "password").write_text("s3cr:ét\n", encoding="utf-8")
    Pipe(registry, username="ann", password="s3cr:ét").stage.check()
    Pipe(registry, username="ann", password_file=str(tmp_path / "password")).stage.check()
    with pytest.raises(UsageError, match="wants credentials"):
        Pipe(registry).stage.check()
    pipe = Pipe(registry, username="ann", password="hunter2")
    with pytest.raises(UsageError, match="refuses the credentials") as caught:
        pipe.values(framed(1))
    assert "hunter2" not in f"{caught.value} {pipe.config!r}"


def test_a_rotated_password_pauses_until_its_file_follows(registry, tmp_path):
    registry.credentials, file = "ann:old", tmp_path / "password"
    for subject in "ab":
        registry.register(subject, {"schemaType": "JSON", "schema": json.dumps({"title": subject})})
    file.write_text("old")
    pipe = Pipe(registry, username="ann", password_file=str(file))
    assert pipe.values(framed(1, b"{}")) == [b"{}"]
    registry.credentials = "ann:new"
    with pytest.raises(RegistryUnavailable, match="refuses the credentials"):
        pipe.values(framed(2, b"{}"))
    file.unlink()
    with pytest.raises(RegistryUnavailable, match="Cannot read"):
        pipe.values(framed(2, b"{}"))
    file.write_text("new")
    assert pipe.values(framed(2, b"{}")) == [b"{}"]


def test_mongodb_deletes_a_document_by_a_key_that_has_a_schema(registry):
    registry.register("labels-key", {"schemaType": "JSON", "schema": "{}"})
    pipe = Pipe(registry, {"labels": {"format": "debezium", "id": "_id"}})
    value = json.dumps({"op": "d", "source": {"connector": "mongodb"}}).encode()
    batch = pipe.labels([Record(0, 0, 1000, framed(1, rb'{"id": "\"a1\""}'), value)])
    assert (batch.ids, batch.classes.tolist()) == ([b"a1"], [None])


def test_a_forbidden_schema_stops_reading_unless_it_is_garbage(registry):
    registry.answer = 403, {"error_code": 40301}
    pipe = Pipe(registry)
    pipe.stage.check()
    assert pipe.values(framed(2**30))[0].reason == "unknown_schema"
    with pytest.raises(UsageError, match="forbids reading schema 7"):
        pipe.values(framed(7))


@pytest.mark.parametrize("is_intermediate", [False, True])
def test_https_is_verified_against_the_ca_file(tmp_path, is_intermediate):
    authority = trustme.CA().create_child_ca() if is_intermediate else trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Registry(tls) as registry:
        Pipe(registry, ca_file=str(tmp_path / "ca.pem")).stage.check()
        with pytest.raises(UsageError, match=r"not trusted.*schema_registry\.ca_file"):
            Pipe(registry).stage.check()
        with pytest.raises(UsageError, match=r"ca_file.*No such file"):
            Pipe(registry, ca_file=str(tmp_path / "absent.pem"))


@pytest.mark.parametrize(
    ("extra", "library"), [("avro", "fastavro"), ("protobuf", "google.protobuf")]
)
def test_a_missing_extra_is_named(registry, monkeypatch, extra, library):
    registry.register("s", {"schema": "", "schemaType": extra.upper()})
    monkeypatch.delitem(sys.modules, f"monitor.sources.registry.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UsageError, match=rf"pip install '\.\[{extra}\]'"):
        Pipe(registry).values(framed(1))


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("{}", "url must be one address"),
        ("{url: 'registry:8081'}", "url must be one address"),
        ("{url: 'http://a:1,http://b:1'}", "url must be one address"),
        ("{url: 'https://ann:hunter2@registry'}", "url holds credentials"),
        ("{url: 'http://r', password: hunter2}", "username goes with"),
        ("{url: 'http://r', username: a, password: hunter2, password_file: f}", "both set"),
        ("{url: 'http://r', ca_file: ca.pem}", "only to an https"),
    ],
)
def test_config_mistakes_are_named_without_the_secret(section, words):
    with pytest.raises(UsageError, match=words) as caught:
        parse_config(f"schema_registry: {section}")
    assert "hunter2" not in str(caught.value)

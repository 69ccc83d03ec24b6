"""A stand-in Schema Registry on loopback, and Confluent's own serializers to write through it."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tests.support.processes import free_port


class Registry:
    def __init__(self, tls=None):
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.schemas = []  # the id of each is its position + 1
        self.subjects = {}
        self.gets = []
        self.credentials = None  # "user:password"
        self.answer = None  # (status, body) for every GET, in place of the real one
        self.compiles_protobuf = True
        self.knows_guids = True
        self._tls = tls

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.registry = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject, schema):
        """`schema` is a request's body. Returns the answer's."""
        if schema not in self.schemas:
            self.schemas.append(schema)
        number, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        place = {"subject": subject, "version": versions.index(number) + 1}
        return {**schema, **place, "id": number, "guid": str(uuid.UUID(int=number))}

    def get(self, path, query):
        match path:
            case ["schemas", "types"]:
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case ["schemas", "ids", number] if int(number) < 2**31:
                return self._schema(int(number), query)
            case ["schemas", "guids", guid] if self.knows_guids:
                return self._schema(uuid.UUID(guid).int, query)
            case ["subjects", subject, "versions", version]:
                if subject not in self.subjects:
                    return 404, {"error_code": 40401, "message": "Subject not found."}
                return self._schema(self.subjects[subject][int(version) - 1], query)
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _schema(self, number, query):
        if not 1 <= number <= len(self.schemas):
            return 404, {"error_code": 40403, "message": f"Schema {number} not found"}
        schema = dict(self.schemas[number - 1])
        kind = schema.get("schemaType", "AVRO")
        if kind == "AVRO":
            schema.pop("schemaType", None)
        if kind == "PROTOBUF" and not (
            self.compiles_protobuf and query.get("format") == ["serialized"]
        ):
            schema["schema"] = 'syntax = "proto3";\n'
        return 200, schema

    def avro(self, schema, references=None, in_header=False):
        """`references` maps a name to its schema, or to that and its own references."""
        whole = Schema(json.dumps(schema), "AVRO", self._references(references or {}))
        return self._writer(
            lambda client, conf: AvroSerializer(client, whole, conf=conf), in_header
        )

    def protobuf(self, message, in_header=False):
        return self._writer(lambda c, conf: ProtobufSerializer(message, c, conf), in_header)

    def json(self, schema, in_header=False):
        text = json.dumps(schema)
        return self._writer(lambda client, conf: JSONSerializer(text, client, conf=conf), in_header)

    def _references(self, references):
        listed = []
        for name, given in references.items():
            schema, own = given if isinstance(given, tuple) else (given, {})
            body = Schema(json.dumps(schema), "AVRO", self._references(own)).to_dict()
            listed.append(SchemaReference(name, name, self.register(name, body)["version"]))
        return listed

    def _writer(self, make, in_header):
        """A function from an object to its bytes and the headers that go with them."""
        conf = {"subject.name.strategy": topic_subject_name_strategy}
        if in_header:
            conf["schema.id.serializer"] = header_schema_id_serializer
        serialize, topic = make(SchemaRegistryClient({"url": self.url}), conf), uuid.uuid4().hex

        def write(value, field="value"):
            headers = []
            return serialize(value, SerializationContext(topic, field, headers)), headers

        return write


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, target = self.server.registry, urlsplit(self.path)
        registry.gets.append(self.path)
        expected = "Basic " + base64.b64encode((registry.credentials or "").encode()).decode()
        if registry.credentials and self.headers["Authorization"] != expected:
            return self._send(401, {"error_code": 401, "message": "Unauthorized"})
        path = [unquote(part) for part in target.path.split("/")[1:]]
        self._send(*(registry.answer or registry.get(path, parse_qs(target.query))))

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject = unquote(urlsplit(self.path).path.split("/")[2])
        self._send(200, self.server.registry.register(subject, schema))

    def _send(self, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        if status == 302:
            self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def avro_record(name, /, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def _compile(text):
    file = text_format.Parse(text, FileDescriptorProto())
    descriptor_pool.Default().AddSerializedFile(file.SerializeToString())


def message_class(name):
    found = descriptor_pool.Default().FindMessageTypeByName(f"pets.{name}")
    return message_factory.GetMessageClass(found)


# What protoc makes of .proto files, written out so that the tests need no compiler.
_compile("""
    name: "pets/kind.proto" package: "pets" syntax: "proto3"
    enum_type { name: "Kind" value {name: "cat" number: 0} value {name: "dog" number: 1} }
""")
_compile("""
    name: "pets/old.proto" package: "pets" syntax: "proto2"
    message_type { name: "Old"
      field {name: "id" number: 1 type: TYPE_STRING}
      field {name: "label" number: 2 type: TYPE_INT32 default_value: "0"}
      field {name: "other" number: 3 type: TYPE_INT32} }
""")
_compile("""
    name: "pets/events.proto" package: "pets" syntax: "proto3"
    dependency: ["pets/kind.proto", "google/protobuf/timestamp.proto",
      "google/protobuf/wrappers.proto", "google/protobuf/struct.proto",
      "confluent/type/decimal.proto"]
    message_type { name: "Prediction"
      field {name: "id" number: 1 type: TYPE_INT64}
      field {name: "prediction" number: 2 type: TYPE_INT32}
      field {name: "timestamp" number: 3 type_name: ".google.protobuf.Timestamp"}
      field {name: "model_version" number: 4 type: TYPE_STRING}
      field {name: "kind" number: 5 type_name: ".pets.Kind"}
      field {name: "scores" number: 6 type: TYPE_FLOAT label: LABEL_REPEATED}
      field {name: "tags" number: 7 type_name: "TagsEntry" label: LABEL_REPEATED}
      field {name: "wrapped" number: 8 type_name: ".google.protobuf.Int64Value"}
      field {name: "extra" number: 9 type_name: ".google.protobuf.Struct"}
      field {name: "amount" number: 10 type_name: ".confluent.type.Decimal"}
      field {name: "raw" number: 11 type: TYPE_BYTES}
      field {name: "parent" number: 12 type_name: ".pets.Prediction"}
      nested_type { name: "TagsEntry" options {map_entry: true}
        field {name: "key" number: 1 type: TYPE_INT32}
        field {name: "value" number: 2 type: TYPE_STRING} } }
    message_type { name: "Feedback"
      nested_type { name: "Key" field {name: "id" number: 1 type: TYPE_UINT64} }
      nested_type { name: "Label"
        field {name: "id" number: 1 type: TYPE_INT64}
        field {name: "label" number: 2 type: TYPE_INT32 oneof_index: 0 proto3_optional: true}
        oneof_decl {name: "_label"} } }
""")

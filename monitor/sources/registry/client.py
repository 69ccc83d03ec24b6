"""Asks the registry for schemas, and tells "there is no such schema" from "no answer".

Only the first may cost an event, so it takes the registry's own word: a bare 404, as from a proxy
or a wrong path, is an outage.
"""

import base64
import http.client
import ssl
import urllib.request
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from uuid import UUID

import msgspec
from msgspec import Struct, field

from monitor.config.registry import RegistryConfig
from monitor.credentials.files import read_secret
from monitor.credentials.web import WebClient
from monitor.decode.records import BadEvent, quoted
from monitor.errors import MonitorError, UsageError

REQUEST_TIMEOUT_S = 5
MAX_ANSWER_BYTES = 8 << 20
MAX_REFERENCES = 100

_NOT_FOUND_CODES = (40401, 40402, 40403)  # subject, version, schema

SchemaId = int | UUID


class RegistryUnavailable(MonitorError):
    """Nothing is known about the records yet. Offer them again later."""


class Forbidden(UsageError):
    """The credentials are good, but not for this schema."""


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    references: dict[str, str]  # name: text, of all that it refers to, directly or not


class _Reference(Struct):
    name: str
    subject: str
    version: int


class _Found(Struct):
    schema: str
    kind: str | None = field(default=None, name="schemaType")
    references: list[_Reference] | None = None


class _Error(Struct):
    error_code: int


class RegistryClient:
    def __init__(self, config: RegistryConfig) -> None:
        self._config = config
        self._name = f"The schema registry at {config.url}"
        self._headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if config.username:
            password = read_secret(
                config.password, config.password_file, "schema_registry.password"
            )
            pair = f"{config.username}:{password}".encode(errors="surrogateescape")
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        self._web = WebClient(_trust(config.ca_file))

    def check(self) -> None:
        """Raises RegistryUnavailable, or UsageError for wrong credentials or certificates."""
        status, body = self._get("schemas/types")
        if status != 403 and not (status == 200 and body.lstrip().startswith(b"[")):
            raise self._strange(status)

    def schema(self, schema_id: SchemaId) -> Schema:
        """Raises as `check` does, or BadEvent if the registry has no such schema."""
        by = "guids" if isinstance(schema_id, UUID) else "ids"
        # The format makes the registry compile Protobuf. Avro has formats of its own.
        root = self._find(path := f"schemas/{by}/{schema_id}", f"schema {schema_id}")
        query = "format=serialized" if root.kind == "PROTOBUF" else ""
        if query:
            root = self._find(f"{path}?{query}", f"schema {schema_id}")
        references: dict[str, str] = {}
        waiting = [] if root.kind == "JSON" else list(root.references or ())
        while waiting:
            reference = waiting.pop()
            if reference.name in references:
                continue
            if len(references) == MAX_REFERENCES:
                raise BadEvent(
                    "bad_schema", f"schema {schema_id} refers to more than {MAX_REFERENCES} others"
                )
            subject, version = reference.subject, reference.version
            found = self._find(
                f"subjects/{quote(subject, safe='')}/versions/{version}?deleted=true&{query}",
                f"version {version} of {quoted(subject)}, which schema {schema_id} refers to",
            )
            references[reference.name] = found.schema
            waiting += found.references or ()
        return Schema(root.kind or "AVRO", root.schema, references)

    def _find(self, path: str, what: str) -> _Found:
        status, body = self._get(path.rstrip("&"))
        if status == 403:
            raise Forbidden(
                f"{self._name} forbids reading {what} (HTTP 403). Give schema_registry.username "
                "read access to the subjects of the topics."
            )
        try:
            if status == 200:
                return msgspec.json.decode(body, type=_Found)
            code = msgspec.json.decode(body, type=_Error).error_code
        except ValueError:
            raise self._strange(status) from None
        if status == 422:
            raise BadEvent("bad_schema", f"the registry cannot serve {what} (error {code})")
        if status == code == 404 and path.startswith("schemas/guids/"):
            self.check()  # if it passes, this is a registry from before GUIDs
        elif status != 404 or code not in _NOT_FOUND_CODES:
            raise self._strange(status)
        raise unknown_schema(what)

    def _get(self, path: str) -> tuple[int, bytes]:
        request = urllib.request.Request(f"{self._config.url}/{path}", headers=self._headers)
        try:
            status, body = self._web.send(request, REQUEST_TIMEOUT_S, MAX_ANSWER_BYTES + 1)
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            if isinstance(cause := getattr(error, "reason", None), ssl.SSLCertVerificationError):
                raise UsageError(
                    f"{self._name} has a certificate that is not trusted ({cause.verify_message}). "
                    "Set schema_registry.ca_file, and use the host name that it was issued to."
                ) from None
            raise RegistryUnavailable(f"{self._name} does not answer.") from None
        if status == 401:
            fault = "refuses the credentials" if self._config.username else "wants credentials"
            raise UsageError(
                f"{self._name} {fault} (HTTP 401). Check schema_registry.username and its password."
            )
        if len(body) > MAX_ANSWER_BYTES:
            raise BadEvent("bad_schema", f"its schema is over {MAX_ANSWER_BYTES >> 20} MiB")
        return status, body

    def _strange(self, status: int) -> RegistryUnavailable:
        if status >= 500 or status in (408, 429):
            return RegistryUnavailable(f"{self._name} is failing (HTTP {status}).")
        return RegistryUnavailable(
            f"{self._name} does not answer as a registry would (HTTP {status}). "
            "Check schema_registry.url."
        )


def unknown_schema(what: str) -> BadEvent:
    return BadEvent(
        "unknown_schema",
        f"the registry has no {what}: check that schema_registry.url is the producers' registry",
    )


def _trust(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=Path(ca_file).expanduser() if ca_file else None)
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(
            f"Cannot use schema_registry.ca_file, {ca_file}: {cause}. Name a PEM file."
        ) from None

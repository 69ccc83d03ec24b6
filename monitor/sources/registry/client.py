"""Asks the registry for schemas, and tells "there is no such schema" from "no answer".

Only the first may cost an event, so it takes the registry's own word: a bare 404, as from a proxy
or a wrong path, is an outage.
"""

import contextlib
import re
from typing import NamedTuple
from urllib.parse import quote, urlencode
from uuid import UUID

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from monitor.config.security import RegistryConfig
from monitor.credentials.files import read_secret
from monitor.credentials.tls import client_context
from monitor.credentials.web import Site
from monitor.decode.records import BadEvent, verbatim
from monitor.errors import MonitorError, UsageError

MAX_ANSWER_BYTES = 8 << 20
MAX_REFERENCES = 100

_NOT_FOUND_CODES = (40401, 40402, 40403)  # subject, version, schema
_CONTEXT = re.compile(r":\.[^:]*:")  # before a subject that is not in the default context

SchemaId = int | UUID


class RegistryUnavailable(MonitorError):
    """Nothing is known about the records yet. Offer them again later."""


class Forbidden(UsageError):
    """The credentials are good, but not for this schema."""


class Unknown(BadEvent):
    """The registry says that it has no such schema."""

    def __init__(self, what: str) -> None:
        super().__init__(
            "unknown_schema",
            f"the registry has no {what}: check that schema_registry.url is the producers' "
            "registry, and that the monitor may read the subject",
        )


class Uncompiled(BadEvent):
    """protoc does not take the schema's text. The registry's own compiler might."""

    def __init__(self, detail: str) -> None:
        super().__init__("bad_schema", detail)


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
    subject: str | None = None


class _Error(Struct):
    error_code: int


class RegistryClient:
    def __init__(self, config: RegistryConfig) -> None:
        self._config = config
        self._site = _site(config)
        self._name = self._site.name
        self._was_admitted = False

    def check(self) -> None:
        """Raises RegistryUnavailable, or UsageError for wrong credentials or certificates."""
        status, body = self._get("schemas/types")
        if status != 403 and not (status == 200 and body.lstrip().startswith(b"[")):
            raise self._strange(status)

    def check_access(self, subject: str) -> None:
        """Raises Forbidden if the subject is hidden: Karapace calls a forbidden schema missing."""
        if not self._config.username:
            return
        status, _ = self._get(f"subjects/{quote(subject, safe='')}/versions")
        if status == 403:
            raise self._forbidden(f"the subject {verbatim(subject)} (HTTP 403)")
        if status not in (200, 404):
            raise self._strange(status)
        with contextlib.suppress(BadEvent):  # the list may be too long
            if status == 404 and self._get("subjects", deleted="true")[1].strip() == b"[]":
                raise self._forbidden("any subject, or has none")

    def schema(self, schema_id: SchemaId, subject: str, is_compiled: bool = False) -> Schema:
        """Raises as `check` does, or BadEvent if the registry has no such schema.

        Each context has its own ids, and the registry tells the context from the subject.
        """
        form = {"format": "serialized"} if is_compiled else {}
        root = self._root(schema_id, subject, form)
        references: dict[str, str] = {}
        waiting = [] if root.kind == "JSON" else _references(root, root.subject or "")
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
                f"subjects/{quote(subject, safe='')}/versions/{version}",
                f"version {version} of {verbatim(subject)}, which schema {schema_id} refers to",
                deleted="true",
                **form,
            )
            references[reference.name] = found.schema
            waiting += _references(found, subject)
        return Schema(root.kind or "AVRO", root.schema, references)

    def _root(self, schema_id: SchemaId, subject: str, form: dict[str, str]) -> _Found:
        what = f"schema {schema_id}"
        if isinstance(schema_id, UUID):
            return self._find(f"schemas/guids/{schema_id}", what, **form)
        with contextlib.suppress(Unknown, Forbidden):  # producers may name subjects otherwise
            return self._find(f"schemas/ids/{schema_id}", what, subject=subject, **form)
        return self._find(f"schemas/ids/{schema_id}", what, **form)

    def _find(self, path: str, what: str, **query: str) -> _Found:
        status, body = self._get(path, **query)
        if status == 404 and path.startswith("schemas/guids/"):
            # Most registries lack this route. If one is up and still says 404, it is no outage.
            self.check()
            status, body = self._get(path, **query)
            if status == 404:
                raise Unknown(what)
        if status == 403:
            raise self._forbidden(f"{what} (HTTP 403)")
        try:
            if status == 200:
                return msgspec.json.decode(body, type=_Found)
            code = msgspec.json.decode(body, type=_Error).error_code
        except ValueError:
            raise self._strange(status) from None
        if status == 422:
            raise BadEvent("bad_schema", f"the registry cannot serve {what} (error {code})")
        raise Unknown(what) if status == 404 and code in _NOT_FOUND_CODES else self._strange(status)

    def _get(self, path: str, **query: str) -> tuple[int, bytes]:
        url = f"{self._config.url}/{path}?{urlencode(query)}".rstrip("?")
        try:
            status, body = self._ask(url)
        except UsageError:
            try:
                self._site = _site(self._config)  # its files may have been replaced
                status, body = self._ask(url)
            except UsageError as refusal:
                if self._was_admitted:  # so the config is right, and a rotation is under way
                    raise RegistryUnavailable(str(refusal)) from None
                raise
        self._was_admitted |= status in (200, 403)
        if len(body) > MAX_ANSWER_BYTES:
            raise BadEvent("bad_schema", f"its schema is over {MAX_ANSWER_BYTES >> 20} MiB")
        return status, body

    def _ask(self, url: str) -> tuple[int, bytes]:
        status, body = self._site.ask(url)
        if status == 401:
            fault = "refuses the credentials" if self._config.username else "wants credentials"
            raise UsageError(
                f"{self._name} {fault} (HTTP 401). Check schema_registry.username and its password."
            )
        return status, body

    def _forbidden(self, what: str) -> Forbidden:
        return Forbidden(
            f"{self._name} forbids reading {what}. Give schema_registry.username read access to "
            "the subjects of the topics."
        )

    def _strange(self, status: int) -> RegistryUnavailable:
        if status >= 500 or status in (408, 429):
            return RegistryUnavailable(f"{self._name} is failing (HTTP {status}).")
        return RegistryUnavailable(
            f"{self._name} does not answer as a registry would (HTTP {status}). "
            "Check schema_registry.url."
        )


def _site(config: RegistryConfig) -> Site:
    login = None
    if config.username:
        password = read_secret(config.password, config.password_file, "schema_registry.password")
        login = config.username, password.encode(errors="surrogateescape")
    return Site(
        client_context(config.ca_file, "schema_registry"),
        login,
        MAX_ANSWER_BYTES,
        name=f"The schema registry at {config.url}",
        to_trust="Set schema_registry.ca_file, and use the host name that it was issued to.",
        on_silence=RegistryUnavailable,
        accept="application/vnd.schemaregistry.v1+json, application/json",
    )


def _references(found: _Found, subject: str) -> list[_Reference]:
    """One that names no context is in that of the schema that refers to it."""
    context = match[0] if (match := _CONTEXT.match(subject)) else ""
    return [
        own if _CONTEXT.match(own.subject) else replace(own, subject=context + own.subject)
        for own in found.references or ()
    ]

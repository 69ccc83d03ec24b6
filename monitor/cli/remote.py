"""Asks a running service's API, with the login and the certificate that the config names."""

import json
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec

from monitor.config.schema import HttpConfig, choose_among
from monitor.config.security import is_plain_url
from monitor.credentials.files import read_secret
from monitor.credentials.tls import context_trusting
from monitor.credentials.web import Site
from monitor.errors import MonitorError, UsageError
from monitor.findings.wording import printable
from monitor.outputs.api import PREFIX
from monitor.outputs.schema import ErrorJson, TaskJson, TasksJson

TIMEOUT_S = 180  # a service that is busy counting gives a large answer a quarter of its time
MAX_ANSWER_BYTES = 256 << 20
Shape = TypeVar("Shape")


class Unreachable(MonitorError):
    """Nothing answers, or something in front of the service answers for it."""


class NotNow(MonitorError):
    """The service is there, and has no current counts."""


class RemoteService:
    def __init__(self, url: str | None, config: HttpConfig) -> None:
        """Without a URL, it is the one that listens where the config says."""
        url = config.local_url if url is None else url
        if not is_plain_url(url) or {"?", "#"} & set(url):
            raise UsageError(
                "--url is not valid. Write it like http://127.0.0.1:8464, and leave the login to "
                "http.basic_auth in --config."
            )
        self.url = url.rstrip("/")
        own = config.tls.cert_file if config.tls else None
        is_secure = url.lower().startswith("https:")
        trust = context_trusting(own if is_secure else None, "http.tls.cert_file")
        login = None
        # A password that is meant for a TLS port is never sent in the clear.
        if (auth := config.basic_auth) and (is_secure or not config.tls):
            password = read_secret(auth.password, auth.password_file, "http.basic_auth.password")
            login = auth.username or "", password.encode(errors="surrogateescape")
        self._site = Site(
            trust,
            login,
            MAX_ANSWER_BYTES,
            name=self.url,
            to_trust="Give --url a host that it names, and --config a file with its "
            "http.tls.cert_file, or set SSL_CERT_FILE to its authority.",
            on_silence=lambda text: Unreachable(
                f"{text} Check --url, its http or https, and that the service is running."
            ),
            timeout_s=TIMEOUT_S,
        )

    def get(self, shape: type[Shape], *path: str, **query: str) -> Shape:
        # Dots too are escaped, or an id such as ".." would be taken for a step up.
        parts = (quote(part, "", errors="surrogateescape").replace(".", "%2E") for part in path)
        url = "/".join([self.url + PREFIX, *parts])
        status, body = self._site.ask(f"{url}?{urlencode(query)}" if query else url)
        try:
            if status == 200:
                return msgspec.convert(json.loads(body), shape)
            error = msgspec.convert(json.loads(body), ErrorJson).error
        except ValueError:
            said = printable(body[:100].decode(errors="replace").strip())
            raise (Unreachable if status >= 500 else UsageError)(
                f"{self.url} does not answer as the API does (HTTP {status}: {said}). Check --url, "
                "and that the service is of this release."
            ) from None
        if status == 401:
            raise UsageError(
                f"{self.url} wants another login. Give --config a file with its http.basic_auth."
            )
        kind = {400: UsageError, 403: UsageError, 503: NotNow}.get(status, MonitorError)
        raise kind(printable(error))

    def task(self, name: str | None) -> TaskJson:
        """What the service lists of the task that --task means."""
        tasks = {task.task: task for task in self.get(TasksJson, "tasks").tasks}
        return tasks[choose_among(list(tasks), name, "The service")]

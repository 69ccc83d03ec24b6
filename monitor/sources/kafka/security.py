"""`kafka.tls` and `kafka.sasl` in the words of each client.

Every new client reads the files again. The results hold secrets in the clear: never log them.
"""

import contextlib
import ssl
import time
from collections.abc import Iterator
from os.path import expanduser
from typing import Any

from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.config.schema import KafkaConfig
from monitor.config.security import KafkaTls, OAuth, Sasl
from monitor.credentials.files import CredentialError, read_secret
from monitor.credentials.oauth import EndpointDown, bearer_token
from monitor.credentials.tls import authorities_file, client_context, key_password, load_identity
from monitor.sources.kafka.client import Denied

# librdkafka keeps a token for most of the life it is told. A short one makes it ask us often.
TOKEN_LEASE_S = 10


def kafka_python_security(config: KafkaConfig) -> dict[str, Any]:
    """Raises Denied."""
    settings: dict[str, Any] = {"security_protocol": _protocol(config)}
    with _as_denial():
        if config.tls:
            settings["ssl_context"] = _context(config.tls)
        if sasl := config.sasl:
            settings["sasl_mechanism"] = sasl.mechanism
            if sasl.oauth:
                settings["sasl_oauth_token_provider"] = _TokenProvider(sasl.oauth)
            else:
                name = sasl.username or ""
                if sasl.mechanism != "PLAIN":  # kafka-python leaves out the escapes of RFC 5802
                    name = name.replace("=", "=3D").replace(",", "=2C")
                settings |= {"sasl_plain_username": name, "sasl_plain_password": _password(sasl)}
    return settings


def confluent_security(config: KafkaConfig) -> dict[str, Any]:
    """Raises Denied."""
    settings: dict[str, Any] = {"security.protocol": _protocol(config)}
    with _as_denial():
        if tls := config.tls:
            _context(tls)  # librdkafka would say less about a bad file
            system = ssl.get_default_verify_paths()  # so that both clients trust the same
            own = tls.ca_file and authorities_file(tls.ca_file, "kafka.tls")
            files = {
                "ssl.ca.location": own or system.cafile or system.capath,
                "ssl.certificate.location": tls.cert_file,
                "ssl.key.location": tls.key_file or tls.cert_file,
            }
            settings |= {name: expanduser(path) for name, path in files.items() if path}
            if password := key_password(tls, "kafka.tls"):
                settings["ssl.key.password"] = password
            if not tls.verify_hostname:
                settings["ssl.endpoint.identification.algorithm"] = "none"
        if sasl := config.sasl:
            settings["sasl.mechanism"] = sasl.mechanism
            if sasl.oauth:
                settings["oauth_cb"] = _TokenProvider(sasl.oauth).for_confluent
            else:
                settings |= {"sasl.username": sasl.username, "sasl.password": _password(sasl)}
    return settings


@contextlib.contextmanager
def _as_denial() -> Iterator[None]:
    try:
        yield
    except CredentialError as error:
        raise Denied(str(error), may_pass=isinstance(error, EndpointDown)) from None


def _protocol(config: KafkaConfig) -> str:
    transport = "SSL" if config.tls else "PLAINTEXT"
    return f"SASL_{transport}" if config.sasl else transport


def _context(tls: KafkaTls) -> ssl.SSLContext:
    context = client_context(tls.ca_file, "kafka.tls")
    context.check_hostname = tls.verify_hostname
    load_identity(context, tls, "kafka.tls")
    return context


def _password(sasl: Sasl) -> str:
    return read_secret(sasl.password, sasl.password_file, "kafka.sasl.password")


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """It fails when it is made or never, because the clients call it on threads that lose errors.

    Once the broker refuses the last token, the next new client says why there is no other.
    """

    def __init__(self, oauth: OAuth) -> None:
        self._oauth = oauth
        self._token = bearer_token(oauth)

    def token(self) -> str:
        with contextlib.suppress(CredentialError):
            self._token = bearer_token(self._oauth)
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._oauth.extensions

    def for_confluent(self, _: str) -> tuple[str, float, str, dict[str, str]]:
        return self.token(), time.time() + TOKEN_LEASE_S, "", self.extensions()

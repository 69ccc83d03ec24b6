"""The keys for TLS and authentication, and for the schema registry.

Files are only named here. They are read at the time of use, so that a renewed one takes effect
without a restart, and a command that opens no connection needs none of them.
"""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from monitor.config.values import Conflict, Text, parse_text

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]


class Secret:
    """Text that no repr, format or encoder shows. It survives pickling, to reach the feeder."""

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    @classmethod
    def parse(cls, text: str) -> "Secret":
        # The loader quotes the value in its message, so nothing but emptiness is refused here.
        return cls(parse_text(text))

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "<secret>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


def _given(section: Struct, *keys: str) -> list[str]:
    return [key for key in keys if getattr(section, key)]


def _check_secret(section: Struct, key: str, required: bool) -> None:
    given = _given(section, key, f"{key}_file")
    if len(given) == 2:
        raise Conflict(key, f"and {key}_file are both set. Remove one")
    if required and not given:
        raise Conflict(key, f"is missing. Set it to ${{A_VARIABLE}}, or set {key}_file")


class Identity(Struct, frozen=True):
    """A certificate of our own."""

    cert_file: Text | None = None
    key_file: Text | None = None  # without it, the key is in cert_file
    key_password: Secret | None = None
    key_password_file: Text | None = None

    def __post_init__(self) -> None:
        _check_secret(self, "key_password", required=False)
        given = _given(self, "key_file", "key_password", "key_password_file")
        if given and not self.cert_file:
            raise Conflict(given[0], "needs cert_file. Set that to the key's certificate")


class KafkaTls(Identity, frozen=True):
    ca_file: Text | None = None  # without it, the system's authorities are trusted
    verify_hostname: bool = True


class HttpTls(Identity, frozen=True):
    def __post_init__(self) -> None:
        if not self.cert_file:
            raise Conflict("cert_file", "is missing. Set it to this port's certificate, as PEM")
        super().__post_init__()


class OAuth(Struct, frozen=True):
    token_file: Text | None = None
    aws_region: Text | None = None  # for Amazon MSK's IAM login
    token_url: Text | None = None
    client_id: Text | None = None
    client_secret: Secret | None = None
    client_secret_file: Text | None = None
    scope: Text | None = None
    audience: Text | None = None
    ca_file: Text | None = None
    extensions: dict[str, str] = {}

    def __post_init__(self) -> None:
        for name, value in self.extensions.items():  # the grammar of RFC 7628
            if name == "auth" or not re.fullmatch(r"[A-Za-z]+=[!-~]+", f"{name}={value}"):
                raise Conflict(
                    f"extensions.{name}",
                    "is not valid. Use a name of letters, and a value of ASCII without spaces",
                )
        if (source := self.source) == "token_url":
            self._check_endpoint()
        elif unused := _given(self, *set(self.__struct_fields__) - {source, "extensions"}):
            raise Conflict(min(unused), f"does not apply with {source}. Remove one of them")
        if self.aws_region and not re.fullmatch(r"[a-z]+(-[a-z]+)+-[0-9]+", self.aws_region):
            raise Conflict("aws_region", "must be the cluster's region, like eu-west-1")

    @property
    def source(self) -> str:
        """The key that says where tokens come from."""
        return next(iter(_given(self, "token_file", "aws_region")), "token_url")

    def _check_endpoint(self) -> None:
        if not self.token_url:
            raise Conflict("token_url", "is missing. Set it, or set token_file or aws_region")
        if not is_plain_url(self.token_url):
            raise Conflict(
                "token_url",
                "must be a URL without a user or a password, like https://login.example.com/token",
            )
        if self.ca_file and urlsplit(self.token_url).scheme != "https":
            raise Conflict("ca_file", "applies only to an https:// token_url. Remove it")
        if not self.client_id:
            raise Conflict("client_id", "is missing. Set it to the id that token_url knows")
        _check_secret(self, "client_secret", required=True)


def is_plain_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_address = bool(url.hostname) and url.port != 0 and "@" not in url.netloc
    except ValueError:
        return False
    return has_address and url.scheme in ("http", "https") and bool(re.fullmatch("[!-~]+", text))


class Login(Struct, frozen=True):
    username: Text | None = None
    password: Secret | None = None
    password_file: Text | None = None


class Sasl(Login, frozen=True):
    mechanism: Mechanism | None = None
    oauth: OAuth | None = None

    def __post_init__(self) -> None:
        if not self.mechanism:
            raise Conflict(
                "mechanism", "is missing. Use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
            )
        if self.mechanism == "OAUTHBEARER":
            if unused := _given(self, "username", "password", "password_file"):
                raise Conflict(unused[0], "does not apply to OAUTHBEARER. Use the keys of `oauth`")
            if not self.oauth:
                raise Conflict(
                    "oauth", "is missing. Give it a token_url, a token_file or an aws_region"
                )
            return
        if self.oauth:
            raise Conflict("oauth", "applies only to `mechanism: OAUTHBEARER`. Remove it")
        if not self.username:
            raise Conflict("username", f"is missing. {self.mechanism} needs one")
        _check_secret(self, "password", required=True)


class BasicAuth(Login, frozen=True):
    def __post_init__(self) -> None:
        if not self.username or ":" in self.username:
            raise Conflict("username", "must be a name without ':'. Set one, such as prometheus")
        _check_secret(self, "password", required=True)


class RegistryConfig(Login, frozen=True):
    url: Annotated[str, lambda text: text.rstrip("/")] = ""
    ca_file: Text | None = None

    def __post_init__(self) -> None:
        # Not in a parser, because a parser's error quotes the text, and this may hold a password.
        if "@" in self.url:
            raise Conflict("url", "holds credentials. Move them to `username` and `password`")
        if not is_plain_url(self.url) or set(self.url) & set(",?#"):
            raise Conflict("url", "must be one address, like https://registry.example.com:8081")
        _check_secret(self, "password", required=False)
        if bool(self.username) != bool(self.password or self.password_file):
            raise Conflict(
                "username", "goes with a `password` or `password_file`. Set both, or neither"
            )
        if self.ca_file and urlsplit(self.url).scheme != "https":
            raise Conflict("ca_file", "applies only to an https `url`. Change that, or remove it")

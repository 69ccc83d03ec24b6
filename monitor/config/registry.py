"""The `schema_registry` section."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Struct

from monitor.config.security import Secret, Text
from monitor.config.values import Conflict


def _check_url(url: str) -> None:
    """Not a parser, because a parser's error quotes the text, and this may hold a password."""
    if "@" in url:
        raise Conflict("url", "holds credentials. Move them to `username` and `password`")
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isascii() or not url.isprintable() or set(url) & set(" ,?#"):
        raise Conflict("url", "must be one address, like https://registry.example.com:8081")


class RegistryConfig(Struct, frozen=True):
    url: Annotated[str, lambda text: text.rstrip("/")] = ""
    username: Text | None = None
    password: Secret | None = None
    password_file: Text | None = None
    ca_file: Text | None = None

    def __post_init__(self) -> None:
        _check_url(self.url)
        if self.password and self.password_file:
            raise Conflict("password_file", "and `password` are both set. Remove one")
        if bool(self.username) != bool(self.password or self.password_file):
            raise Conflict(
                "username", "goes with a `password` or `password_file`. Set both, or neither"
            )
        if self.ca_file and urlsplit(self.url).scheme != "https":
            raise Conflict("ca_file", "applies only to an https `url`. Change that, or remove it")

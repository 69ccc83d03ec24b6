"""The files that hold credentials. `key` is always the full name of the config key."""

import os

from monitor.config.security import Secret
from monitor.errors import UsageError

MAX_FILE_BYTES = 4 << 20


class CredentialError(UsageError):
    """A credential cannot be had, or cannot be used."""


def read_file(path: str, key: str) -> bytes:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "Not a path"
        # What stands in place of the path may be the secret itself.
        is_path = "\n" not in path and os.path.isdir(os.path.dirname(os.path.expanduser(path)))
        shown = f" ({path})" if is_path else ""
        raise CredentialError(
            f"Cannot read {key}{shown}: {cause}. Set it to the path of a file that this user "
            "may read."
        ) from None
    if not content.strip() or len(content) > MAX_FILE_BYTES:
        state = "larger than 4 MiB" if content.strip() else "empty"
        raise CredentialError(f"{key} ({path}) is {state}. Check that it is the right file.")
    return content


def read_secret(value: Secret | None, path: str | None, key: str) -> str:
    """The secret given as `key` or as `key`_file, or "" if neither is set."""
    if path is None:
        return value.reveal() if value else ""
    content = read_file(path, f"{key}_file")
    try:
        text = content.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        text = ""
    if not text or any(character in text for character in "\0\r\n"):
        raise CredentialError(
            f"{key}_file ({path}) is not one line of UTF-8 text. Put the secret alone in it."
        )
    return text

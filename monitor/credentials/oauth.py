"""Bearer tokens, from a file, by the client-credentials grant of RFC 6749, or signed for MSK.

A file is read each time. A fetched token is shared by all the clients of a process, renewed halfway
through its life, and used to its end if the endpoint fails meanwhile.
"""

import re
import threading
import time
from typing import NamedTuple
from urllib.parse import quote_plus, urlsplit

import msgspec

from monitor.config.security import OAuth
from monitor.credentials.aws import signed_token
from monitor.credentials.files import CredentialError, read_secret
from monitor.credentials.tls import client_context
from monitor.credentials.web import Site

SECTION = "kafka.sasl.oauth"
RETRY_S = 5
UNSTATED_LIFE_S = 60
MAX_ANSWER_BYTES = 1 << 20

_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")  # RFC 6750
_REMEDIES = {
    "invalid_scope": f"Correct {SECTION}.scope.",
    "unauthorized_client": "Allow this client the client-credentials grant.",
    "unsupported_grant_type": "Allow this client the client-credentials grant.",
    "invalid_request": f"Check whether it needs {SECTION}.scope or audience.",
    "invalid_client": f"Correct {SECTION}.client_id and client_secret.",
}


class EndpointDown(CredentialError):
    """Waiting may cure this."""


class _Answer(msgspec.Struct):
    access_token: str = ""
    expires_in: float | None = None
    error: str = ""


class _Held(NamedTuple):
    token: str
    renew_at: float
    expires_at: float


_lock = threading.Lock()
_held: dict[tuple[object, ...], _Held] = {}


def bearer_token(oauth: OAuth) -> str:
    if oauth.token_file:
        token = read_secret(None, oauth.token_file, f"{SECTION}.token").strip()
        if not _TOKEN.fullmatch(token):
            raise CredentialError(
                f"{SECTION}.token_file ({oauth.token_file}) does not hold a bearer token. Put the "
                "token alone in it, without JSON or the word Bearer."
            )
        return token
    with _lock:
        key, now, region = _grant(oauth), time.time(), oauth.aws_region
        held = _held.get(key)
        if held is None or now >= held.renew_at:
            try:
                token, life_s = signed_token(region) if region else _fetch(oauth)
                held = _Held(token, now + life_s / 2, now + life_s)
            except CredentialError:
                if held is None or time.time() >= held.expires_at:
                    raise
                held = held._replace(renew_at=min(time.time() + RETRY_S, held.expires_at))
            _held[key] = held
        return held.token


def forget_token(oauth: OAuth) -> None:
    """The broker refused it, so the next login asks for a new one."""
    with _lock:
        _held.pop(_grant(oauth), None)


def _grant(oauth: OAuth) -> tuple[object, ...]:
    client = oauth.client_id, oauth.client_secret, oauth.scope, oauth.audience
    return oauth.aws_region, oauth.token_url, *client


def _fetch(oauth: OAuth) -> tuple[str, float]:
    """A token, and the seconds it has to live."""
    url = urlsplit(oauth.token_url or "")
    endpoint = f"The token endpoint {url.scheme}://{url.netloc}{url.path}"
    secret = read_secret(oauth.client_secret, oauth.client_secret_file, f"{SECTION}.client_secret")
    site = Site(
        client_context(oauth.ca_file, SECTION),
        (quote_plus(oauth.client_id or ""), quote_plus(secret)),
        MAX_ANSWER_BYTES,
        name=endpoint,
        to_trust=f"Set {SECTION}.ca_file to its authority, and check the host in token_url.",
        on_silence=lambda text: EndpointDown(f"{text} Check it, and {SECTION}.token_url."),
    )
    form = {"grant_type": "client_credentials", "scope": oauth.scope, "audience": oauth.audience}
    status, body = site.ask(oauth.token_url or "", {key: own for key, own in form.items() if own})
    try:
        answer = msgspec.json.decode(body, type=_Answer, strict=False)
    except (ValueError, RecursionError):
        answer = _Answer()
    if status == 200 and _TOKEN.fullmatch(answer.access_token):
        stated_s = answer.expires_in or 0
        return answer.access_token, stated_s if stated_s > 0 else UNSTATED_LIFE_S
    if status >= 500 or status == 429:
        raise EndpointDown(f"{endpoint} is failing (HTTP {status}). Check it.")
    # Only the standard's own error codes are repeated: free text could echo the secret.
    if answer.error in _REMEDIES or status in (400, 401, 403):
        code = answer.error if answer.error in _REMEDIES else f"HTTP {status}"
        remedy = _REMEDIES.get(code, f"Check {SECTION}.client_id, client_secret and scope.")
        raise CredentialError(f"{endpoint} refuses the client ({code}). {remedy}")
    raise CredentialError(
        f"{endpoint} gave no token (HTTP {status}). Set {SECTION}.token_url to the provider's "
        "token_endpoint; redirects are not followed."
    )

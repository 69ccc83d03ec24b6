"""HTTP requests that carry a secret: to the token endpoint, the schema registry or our own API.

No redirect is followed, because it would carry the secret to an address that the config does not
name. The library's own errors are not passed on, because they can quote what was sent.
"""

import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from monitor.credentials.files import CredentialError

TIMEOUT_S = 5


@dataclass(frozen=True, repr=False)  # a repr would show the login
class Site:
    """How to talk to one server."""

    trust: ssl.SSLContext
    login: tuple[str | bytes, str | bytes] | None
    max_bytes: int
    name: str  # as a message begins
    to_trust: str  # the remedy if its certificate is not trusted
    on_silence: Callable[[str], Exception]  # makes the error of a sentence. Waiting may cure it
    accept: str = "application/json"
    timeout_s: float | None = None  # if it may take longer than usual

    def ask(self, url: str, form: Mapping[str, str] | None = None) -> tuple[int, bytes]:
        """The status, whatever it is, and the body, which is cut soon after `max_bytes`."""
        import httpx2  # slow to load, and most configs need none

        headers = {"Accept": self.accept, "Accept-Encoding": "identity"}
        try:
            client = httpx2.Client(
                verify=self.trust,
                auth=self.login,
                headers=headers,
                timeout=self.timeout_s or TIMEOUT_S,
            )
        except (ImportError, ValueError, httpx2.InvalidURL):
            raise CredentialError(
                "The proxy variables cannot be used. Set http_proxy, https_proxy and all_proxy to "
                "http:// addresses and no_proxy to host names, or unset them."
            ) from None
        body = bytearray()
        try:
            with client, client.stream("POST" if form else "GET", url, data=form) as answer:
                for chunk in answer.iter_bytes():
                    body += chunk
                    if len(body) > self.max_bytes:
                        break
                return answer.status_code, bytes(body)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
            cause: BaseException | None = error
            while cause:
                if isinstance(cause, ssl.SSLCertVerificationError):
                    raise CredentialError(
                        f"{self.name} has a certificate that is not trusted "
                        f"({cause.verify_message}). {self.to_trust}"
                    ) from None
                cause = cause.__cause__ or cause.__context__
            raise self.on_silence(f"{self.name} does not answer.") from None

"""What each path of the HTTP port answers. It is read-only, and uses only the view cache."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self
from urllib.parse import parse_qsl

from monitor.outputs.api.answers import Refusal, answer
from monitor.outputs.schema import ErrorJson, to_json
from monitor.outputs.view_cache import ViewCache

TEXT = "text/plain; charset=utf-8"
HTML = "text/html; charset=utf-8"
EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


class Target(NamedTuple):
    path: str  # as it was sent, with its percent escapes
    query: Mapping[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        """`text` has a character for each byte. Some clients send UTF-8 without escaping it."""
        path, _, query = text.encode("latin-1").decode(errors="replace").partition("?")
        return cls(path, dict(parse_qsl(query)))


class Response(NamedTuple):
    status: int
    content_type: str
    body: bytes


def _text(status: int, sentence: str) -> Response:
    return Response(status, TEXT, f"{sentence}\n".encode())


class Route(NamedTuple):
    respond: Callable[[ViewCache, Target], Response]
    lane: str | None = None  # where its requests wait for a thread. None if they take no time
    refuse: Callable[[int, str], Response] = _text
    is_probe: bool = False
    reads_query: bool = True  # if not, all its requests are equal


def route_of(target: Target) -> Route:
    return _API if target.path.startswith("/api/") else _ROUTES.get(target.path, _UNKNOWN)


def respond_without_login(view_cache: ViewCache, target: Target) -> Response:
    """Probes get their status, but not the reason, which names tasks and brokers."""
    if not (route := route_of(target)).is_probe:
        return route.refuse(401, "Give the user name and password of http.basic_auth.")
    response = route.respond(view_cache, target)
    return response if response.status == 200 else _text(503, "Log in to see what is wrong.")


def _page(view_cache: ViewCache, target: Target) -> Response:
    return _stuck(view_cache) or Response(200, HTML, view_cache.page(target.query))


def _metrics(view_cache: ViewCache, _: Target) -> Response:
    return _stuck(view_cache) or Response(200, EXPOSITION, view_cache.metrics())


def _stuck(view_cache: ViewCache) -> Response | None:
    """Serving the last numbers of a stuck consumer would hide that it is down."""
    return _text(503, problem) if (problem := view_cache.why_unhealthy()) else None


def _ready(view_cache: ViewCache, _: Target) -> Response:
    return _text(503, problem) if (problem := view_cache.why_unready()) else _text(200, "Ready.")


def _api(view_cache: ViewCache, target: Target) -> Response:
    try:
        return _json(200, answer(view_cache, target.path, target.query))
    except Refusal as refusal:
        return _json(refusal.status, refusal.answer)


def _json(status: int, value: object) -> Response:
    return Response(status, "application/json", f"{to_json(value)}\n".encode())


_API = Route(_api, "the API", lambda status, sentence: _json(status, ErrorJson(sentence)))
_ROUTES = {
    "/": Route(_page, "the page"),
    "/metrics": Route(_metrics, "/metrics", reads_query=False),
    "/-/healthy": Route(
        lambda view_cache, _: _stuck(view_cache) or _text(200, "Healthy."), is_probe=True
    ),
    "/-/ready": Route(_ready, is_probe=True),
}
_UNKNOWN = Route(
    lambda *_: _text(404, "Not found. Try /, /metrics, /api/v1/tasks, /-/healthy or /-/ready.")
)

"""Lists and objects sent as text: in JSON, or as Python, numpy or a database prints them."""

import json
import re
from typing import Any

import msgspec
from msgspec import UNSET

MAX_JSON_CHARS = 1 << 20
MAX_PRINTED_CHARS = 100_000

_CALL = r"(?:np\.\w+|array|tensor|list|(?:Dense)?Vector|(?:Wrapped)?Array|ArraySeq|List)\("
_START = re.compile(rf'\s*(?:[\[{{]|\((?:\)|[^,]*,)|"[\[{{]|{_CALL})')
_TOKEN = re.compile(
    rf"""(?P<skipped>[\s,]+|(?:dtype|device|grad_fn|requires_grad)=[^,)]+)
      | (?P<opening>[\[{{(]|{_CALL}) | (?P<closing>[\]}})]) | (?P<colon>:)
      | (?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
      | (?P<whole>[-+]?[0-9]{{1,100}}(?![\w.]))
      | (?P<number>[-+]?(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]+)?|nan|inf(?:inity)?)
          (?![\w.]))
      | (?P<word>true|false|none|null) | (?P<other>.)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_CLOSING = {"[": "]", "{": "}", "(": ")"}
_COLON = object()


def is_wrapped(text: str) -> bool:
    """Whether it begins as a list or a mapping does."""
    return len(text) <= MAX_JSON_CHARS and _START.match(text) is not None


def unwrapped(text: str) -> object:
    """The list or mapping that the text holds, or UNSET."""
    if not is_wrapped(text):
        return UNSET
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        return UNSET
    except ValueError:
        try:
            value = _printed(text) if len(text) <= MAX_PRINTED_CHARS else UNSET
        except (ValueError, TypeError):
            return UNSET
    if isinstance(value, str):  # it was encoded twice
        return unwrapped(value)
    return value if isinstance(value, list | dict) else UNSET


def _printed(text: str) -> object:
    """Python's own parser will not do: numpy leaves out the commas, so it would join 'a' 'b'."""
    items: list[Any] = []
    outer: list[tuple[str, list[Any]]] = []
    for token in _TOKEN.finditer(text):
        kind, word = token.lastgroup, token[0]
        if kind == "opening":
            outer.append((word, items))
            items = []
        elif kind == "closing" and outer and _CLOSING[outer[-1][0][-1]] == word:
            opening, parent = outer.pop()
            parent.append(_closed(opening, items))
            items = parent
        elif kind != "skipped":
            items.append(_value(kind, word))
    return items[0] if len(items) == 1 and not outer else UNSET


def _value(kind: str | None, word: str) -> object:
    match kind:
        case "whole":
            return int(word)
        case "number":
            return float(word)
        case "word":
            return {"true": True, "false": False}.get(word.lower())
        case "colon":
            return _COLON
        case "text" if "\\" in word:
            inner = word[1:-1].replace("\\'", "'").replace('"', '\\"') if word[0] == "'" else None
            return json.loads(word if inner is None else f'"{inner}"')
        case "text":
            return word[1:-1]
    raise ValueError(word)


def _closed(opening: str, items: list[Any]) -> object:
    colons = [at for at, item in enumerate(items) if item is _COLON]
    if opening == "{" and colons == list(range(1, len(items), 3)) and len(items) % 3 == 0:
        return dict(zip(items[::3], items[2::3], strict=True))
    if colons:
        raise ValueError(opening)
    return items[0] if len(opening) > 1 and len(items) == 1 else items

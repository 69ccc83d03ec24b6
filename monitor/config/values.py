"""Config values with a syntax of their own. Each ValueError reads on from the quoted value."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from monitor.engine.weights import LEAST_RATE, MOST_VALUE
from monitor.syntax.text import MAX_NAME_CHARS, is_name, without_zero_fraction
from monitor.syntax.times import format_time, parse_time_us

_UNITS_US = {"ms": 10**3, "s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6}
_UNITS_US |= {"d": 24 * _UNITS_US["h"], "w": 168 * _UNITS_US["h"]}
_PART = r"([0-9]{1,12}(?:\.[0-9]+)?)(ms|s|m|h|d|w)"
OR_ONE = "or one"  # marks a list that may be written as its only value
_MAX_DURATION_US = 36_500 * _UNITS_US["d"]


@dataclass(frozen=True)
class Duration:
    text: str
    us: int

    @classmethod
    def parse(cls, text: str) -> "Duration":
        if text != "0" and not re.fullmatch(f"(?:{_PART})+", text):
            raise ValueError("is not a duration. Write it like 30s, 5m, 1h30m or 7d")
        us = sum(round(float(n) * _UNITS_US[unit]) for n, unit in re.findall(_PART, text))
        if us > _MAX_DURATION_US:
            raise ValueError("is too long. The most is 36500d")
        return cls(text, us)


def in_largest_unit(us: int) -> str:
    """A duration, to the millisecond, in the one unit up to days that leaves no fraction."""
    us -= us % 1000
    unit = next(unit for unit in ("d", "h", "m", "s", "ms") if us % _UNITS_US[unit] == 0)
    return f"{us // _UNITS_US[unit]}{unit}"


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):([0-9]{1,5})", text)
        if not match or int(match[3]) > 65535:
            raise ValueError("is not HOST:PORT. Write it like 127.0.0.1:8464")
        return cls(match[1] or match[2] or "0.0.0.0", int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_servers(text: str) -> str:
    servers = [server.strip() for server in text.split(",")]
    try:
        if any(server.startswith(":") for server in servers):
            raise ValueError
        return ",".join(str(Address.parse(s if ":" in s else f"{s}:9092")) for s in servers if s)
    except ValueError:
        raise ValueError("is not a list of brokers. Write it like host1:9092,host2:9092") from None


def matching(pattern: str, problem: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise ValueError(problem)
        return text

    return parse


def parse_name(text: str) -> str:
    if not text or not is_name(text):
        raise ValueError(f"is not a name. Use 1 to {MAX_NAME_CHARS} characters")
    return text


def parse_class(text: str) -> str:
    return without_zero_fraction(parse_name(text))


def parse_pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except (re.error, OverflowError) as error:
        raise ValueError(f"is not a regular expression ({error})") from None
    if not groups:
        raise ValueError(r"has no group. Put brackets round the answer, like 'Answer: (\w+)'")
    return text


def parse_count(text: str) -> int:
    if not re.fullmatch(r"[0-9][0-9_]{0,14}(?<!_)", text):
        raise ValueError("is not a whole number. Write it like 100")
    return int(text.replace("_", ""))


def parse_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("is not a number. Write it like 0.5")
    return number


def is_number(text: str) -> bool:
    return re.fullmatch(r"[0-9]*\.[0-9]+|[0-9]+ ?%|1|10+", text) is not None


def parse_flag(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("is not valid. Use true or false")
    return text.lower() == "true"


def between(
    least: float, most: float = math.inf, example: float | None = None
) -> Callable[[str], float]:
    """Of whole numbers, if `least` is one."""
    low, high = (f"{limit:,f}".rstrip("0").rstrip(".") for limit in (least, most))
    remedy = f"Use a number from {low} {'up' if most == math.inf else f'to {high}'}"
    remedy += "" if example is None else f", such as {example}"

    def parse(text: str) -> float:
        number = parse_count(text) if isinstance(least, int) else parse_number(text)
        if not least <= number <= most:
            raise ValueError(f"is too {'small' if number < least else 'large'}. {remedy}")
        return number

    return parse


def shortest(number: float) -> str:
    """The shortest decimal that reads back as the number: 2, not 2.0."""
    return repr(float(number)).removesuffix(".0")


def parse_time(text: str) -> int:
    try:
        format_time(time := parse_time_us(text))
    except (ValueError, OverflowError):
        raise ValueError("is not a time. Write it like 2025-03-01T10:00:00Z") from None
    return time


Name = Annotated[str, parse_name]
ClassName = Annotated[str, parse_class]
Cost = Annotated[float, between(-float(MOST_VALUE), MOST_VALUE)]
Positive = Annotated[int, between(1)]
Rate = Annotated[float, between(LEAST_RATE, 1, example=0.1)]
Share = Annotated[float, between(0.0, 1, example=0.9)]
parse_text = matching(".+", "is empty. Give it a value, or remove the key")
Text = Annotated[str, parse_text]
parse_topic = matching(
    "[A-Za-z0-9._-]{1,249}", "is not a topic name. Kafka allows letters, digits, '.', '_' and '-'"
)
Topic = Annotated[str, parse_topic]


class Conflict(Exception):
    """`key`, relative to the section that raises this, does not fit with the others."""

    def __init__(self, key: str, message: str) -> None:
        self.key = key
        self.message = message

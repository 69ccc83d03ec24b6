"""Ids, classes and other names are text, however the producer typed them."""

import math
import re

MAX_ID_CHARS = 512
MAX_NAME_CHARS = 200
NAME_RULE = f"text or a number, of at most {MAX_NAME_CHARS} characters"
# How programs write that they have no value.
NO_VALUE = frozenset(
    {"NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "\\N"}
    | {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!"}
)

_SURROGATE = re.compile("[\ud800-\udfff]")
_FORMULA = re.compile(r"(?![-+][0-9]*\.?[0-9]+$)\s*[-+=@]")  # unless it is a plain number
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_FRACTION = re.compile(r"[-+]?(?:[0-9]*\.[0-9]+(?:[eE][-+]?[0-9]+)?|[0-9]+[eE]-[0-9]+)")


def as_text(value: object) -> str | None:
    """The text of a scalar: 1 and 1.0 are "1", true is "true". None for anything else."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float) and math.isfinite(value):
        return str(int(value)) if value.is_integer() else repr(value)
    return None


def without_zero_fraction(text: str) -> str:
    """Undo what a data frame does to a column of integers with a gap in it: 1.0 is 1."""
    match = _WHOLE.fullmatch(text)
    return match[1] if match else text


def is_fraction(text: str) -> bool:
    return _FRACTION.fullmatch(text) is not None


def is_name(text: str) -> bool:
    """Whether the text can be a label value in Prometheus and a part of a key in the store."""
    return len(text) <= MAX_NAME_CHARS and "\0" not in text and is_encodable(text)


def is_encodable(text: str) -> bool:
    """False if it holds a lone surrogate, one of which would fail a whole scrape."""
    return text.isascii() or _SURROGATE.search(text) is None


def natural(text: str) -> list[tuple[int, str]]:
    """A key that sorts 9 before 10."""
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if position % 2 else (0, part)
        for position, part in enumerate(re.split(r"([0-9]+)", text))
    ]


def spreadsheet_text(text: str) -> str:
    """For a cell of a CSV file, so that a spreadsheet does not run it."""
    return "'" + text if _FORMULA.match(text) else text

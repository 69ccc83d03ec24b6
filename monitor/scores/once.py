"""`cached_property` for a method that takes arguments."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., object])


def once(method: _Method) -> _Method:
    """Each instance keeps its own results, so they go when it does."""
    return cast(_Method, cached_property(lambda self: cache(partial(method, self))))

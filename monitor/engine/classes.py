"""The codes of a task's classes, and who may have one.

Only a label shows that a name is a class, so a model's answers cannot use up the labels' room:

    labels                          have room for `limits.classes` names
    labels whose name recurs        have as much again, which junk among the labels so cannot fill
    answers, as they are read       have room for as many names that no label has
    answers, as they make a pair    have as much again, which unlabelled junk so cannot fill

The classes that the config names always have room. `answers` keeps those that find none.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from monitor.engine import keys
from monitor.engine.confusion import MOST_WRONG, NO_TAG, wrong
from monitor.engine.events import INVALID
from monitor.engine.name_codes import RECURRING, Refusals
from monitor.engine.rules import Rules
from monitor.engine.storage import Keyspace

CLASS_BITS = 17
WEIGHTED_CLASS_BITS = 14  # which leaves room in a slice's cell for the digits of a weight
_RESERVED = frozenset([INVALID, NO_TAG, *map(wrong, range(MOST_WRONG + 1))])


def _most_codes(rules: Rules) -> int:
    """Some are kept back for the reserved names."""
    return (1 << (WEIGHTED_CLASS_BITS if rules.is_weighted else CLASS_BITS)) - 100


class ClassCodes:
    """A name keeps its code for ever, because stored cases and counts refer to it."""

    def __init__(self, rules: Rules, space: Keyspace) -> None:
        self._space = space
        self.names = space.load(keys.CLASSES, list[str]) or []  # by code
        self.labelled = dict.fromkeys(space.load(keys.LABELLED_CLASSES, list[int]) or [])
        self._codes = {name: code for code, name in enumerate(self.names)}
        self._refused = Refusals()
        self._saved = self.sizes
        self._configured = {*rules.classes, rules.positive_class, rules.implied_label}
        self._most = _most_codes(rules)
        self.limit = min(rules.max_classes, self._most)

    @property
    def sizes(self) -> tuple[int, int]:
        """Both only grow."""
        return len(self.names), len(self.labelled)

    def code(self, name: str) -> int:
        """Whatever the limit."""
        if name not in self._codes:
            self._codes[name] = len(self.names)
            self.names.append(name)
        return self._codes[name]

    def known(self, name: str) -> int | None:
        return self._codes.get(name)

    def of_labels(self, names: Iterable[str]) -> list[int | None]:
        """None for those that there is no room for, here and in the other `of_` methods."""
        return [self._of_label(name, self.limit) for name in names]

    def admit_recurring(self, refused: Mapping[str, int]) -> None:
        """Given the number of labels with each name that has just found no room."""
        for name, count in refused.items():
            events = count + self._refused.take(name)
            if events < RECURRING or self._of_label(name, 2 * self.limit) is None:
                self._refused.note(name, events)

    def _of_label(self, name: str, room: int) -> int | None:
        has_room = len(self.labelled) < room or name in self._configured
        code = self._admit(name, has_room)
        if has_room and code is not None:
            self.labelled[code] = None
        return code

    def of_answers(self, names: Iterable[str]) -> list[int | None]:
        return self._within(names, self.limit)

    def of_paired_answers(self, names: Iterable[str]) -> list[int | None]:
        return self._within(names, 2 * self.limit)

    def of_ranks(self, names: Iterable[str]) -> list[int | None]:
        """A name in a ranked list matters only if a label has it, so it takes no room."""
        return self._within(names, 0)

    def _within(self, names: Iterable[str], room: int) -> list[int | None]:
        others = len(self.labelled) + len(self._codes.keys() & _RESERVED)
        most = min(others + room, self._most // 2) if room else 0
        return [self._admit(name, len(self.names) < most) for name in names]

    def _admit(self, name: str, has_room: bool) -> int | None:
        if (code := self._codes.get(name)) is not None:
            return code
        is_welcome = (has_room or name in self._configured) and len(self.names) < self._most
        return self.code(name) if is_welcome or name == INVALID else None

    def save(self) -> None:
        if self._saved != self.sizes:
            self._saved = self.sizes
            self._space.dump(keys.CLASSES, self.names)
            self._space.dump(keys.LABELLED_CLASSES, list(self.labelled))


def merged(shards: Sequence[tuple[Sequence[str], Iterable[int]]], rules: Rules) -> list[str]:
    """One list for the `names` and `labelled` of several shards, each of which has its own junk.

    If there are too few codes, the answers that the fewest shards know are left to INVALID.
    """
    shards_of = Counter(name for names, _ in shards for name in names)
    if len(shards_of) <= (most := _most_codes(rules)):
        return list(shards_of)
    first = _RESERVED.union(names[code] for names, labelled in shards for code in labelled)
    ranked = sorted(shards_of, key=lambda name: (name not in first, -shards_of[name]))
    return list(dict.fromkeys([INVALID, *ranked[:most]]))

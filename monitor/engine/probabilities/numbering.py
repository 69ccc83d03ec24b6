"""Each model version's own numbers for the classes in its probabilities."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from monitor.engine.keys import packed
from monitor.engine.probabilities.coding import CHOSEN, MAX_CLASSES, REST
from monitor.engine.probabilities.layout import NO_NUMBER, UNNAMED
from monitor.engine.storage import Keyspace


class Numbering(Struct, frozen=True):
    """It only grows, so a class is undone under the number that it was counted with."""

    names: tuple[str, ...] = (REST,)  # by number
    scored: tuple[str, ...] = ()  # those that the model has given a probability
    forms: int = 0  # every `coding.Form` that those may have come in

    def number(self, name: str) -> int:
        return self.names.index(name) if name in self.names else UNNAMED


class Numberings:
    """By the model's code. They are read from the store when first needed."""

    def __init__(self, space: Keyspace, positive_class: str | None, since_epoch: int) -> None:
        self.since_epoch = since_epoch  # of arrivals: when they last started afresh
        self._space = space
        self._positive_class = positive_class or REST
        self._known: dict[int, Numbering] = {}

    def __getitem__(self, model: int) -> Numbering:
        if model not in self._known:
            self._known[model] = self._space.load(packed(model), Numbering) or Numbering()
        return self._known[model]

    def __setitem__(self, model: int, numbering: Numbering) -> None:
        self._known[model] = numbering
        self._space.dump(packed(model), numbering)

    def positive_number(self, model: int) -> int:
        return self[model].number(self._positive_class) or NO_NUMBER

    def register(self, model: int, scored: Sequence[str], other: str) -> bool:
        """Give numbers to all these classes, or to none if there is no room."""
        old = self[model]
        names = tuple(dict.fromkeys([*old.names, *scored, other]))
        if len(names) - 1 - (CHOSEN in names) > MAX_CLASSES:
            return False
        if (
            new := Numbering(names, tuple(dict.fromkeys([*old.scored, *scored])), old.forms)
        ) != old:
            self[model] = new
        return True

    def note_forms(self, model: int, forms: int) -> None:
        if forms & ~(old := self[model]).forms:
            self[model] = Numbering(old.names, old.scored, old.forms | forms)

    def forget(self) -> bool:
        """Says whether there were any."""
        self._known.clear()
        return bool(self._space.take(b""))

    def keep_in_memory(self, in_use: Collection[int]) -> None:
        self._known = {model: own for model, own in self._known.items() if model in in_use}

"""The codes that stand for a task's classes, model versions and slice values in rows and cells."""

from collections.abc import Mapping
from typing import NamedTuple

from monitor.engine import keys
from monitor.engine.classes import ClassCodes
from monitor.engine.columns import Integers, Mask, mapped
from monitor.engine.events import SECOND, SEPARATOR, split_model
from monitor.engine.name_codes import NameCodes
from monitor.engine.probabilities.coding import CHOSEN
from monitor.engine.probabilities.numbering import Numberings
from monitor.engine.rows import NO_CLASS
from monitor.engine.rules import Rules
from monitor.engine.state import State
from monitor.engine.storage import Keyspace

VALUE_BITS = 25
MODEL_BITS = 31
MODELS = ""  # the one group of their `NameCodes`
IDLE_WITHOUT_WINDOWS_US = 86_400 * SECOND


class Dictionary(NamedTuple):
    """What the codes in some counts stand for. It is never changed."""

    classes: tuple[str, ...] = ()
    slice_values: Mapping[int, tuple[str, str]] = {}  # path and value, for those in use
    thinned_slices: tuple[str, ...] = ()  # paths. `all` has pairs of other values of these
    labelled: tuple[int, ...] = ()  # the classes that labels have had


class Names:
    """Every table of codes of one task."""

    def __init__(self, rules: Rules, state: State, space: Keyspace) -> None:
        self.class_codes = ClassCodes(rules, space)
        self.classes = self.class_codes.names
        self.class_code, self.known_class = self.class_codes.code, self.class_codes.known
        implied = rules.implied_label
        self.implied_class = NO_CLASS if implied is None else self.class_code(implied)
        self.is_multilabel, self.is_weighted = rules.is_multilabel, rules.is_weighted

        self._state, self._settle_us = state, rules.settle_us
        longest = max(state.frame.starts, default=IDLE_WITHOUT_WINDOWS_US)
        idle_us = longest if rules.retires else None
        self.models = NameCodes(
            space.under(keys.MODELS), rules.max_models, idle_us, 1 << MODEL_BITS
        )
        self.slice_values = NameCodes(
            space.under(keys.SLICE_VALUES), rules.max_slice_values, idle_us, 1 << VALUE_BITS
        )
        # A slice that is added again after its counts have gone is another group, and starts empty.
        self.slice_groups = {
            path: f"{epoch}{SEPARATOR}{path}" for path, epoch in state.slice_epochs.items()
        }
        self.listed_groups = {p: g for p, g in self.slice_groups.items() if p in rules.slice_paths}
        self.scored = Numberings(
            space.under(keys.SCORED_CLASSES), rules.positive_class, state.scores_epoch
        )
        self._dictionary, self._dictionary_of = Dictionary(), (0, 0, -1)

    def is_version(self, version: str, models: Integers) -> Mask:
        return mapped(lambda m: split_model(self.models[m].name)[1] == version, models) > 0

    def scored_number(self, model: int, class_code: int) -> int:
        """NO_CLASS stands for the predicted class, of which only the probability is kept."""
        name = CHOSEN if class_code == NO_CLASS else self.classes[class_code]
        self.scored.register(model, (), name)
        return self.scored[model].number(name)

    def dictionary(self) -> Dictionary:
        version = self.slice_values.version + len(self._state.thinned_slices)  # both only grow
        if (current := (*self.class_codes.sizes, version)) != self._dictionary_of:
            paths = {group: path for path, group in self.listed_groups.items()}
            entries = self.slice_values.in_use.items()
            values = {code: (paths[e.group], e.name) for code, e in entries if e.group in paths}
            thinned = tuple(paths[group] for group in self._state.thinned_slices if group in paths)
            labelled = tuple(self.class_codes.labelled)
            self._dictionary = Dictionary(tuple(self.classes), values, thinned, labelled)
            self._dictionary_of = current
        return self._dictionary

    def begin_step(self, now: int) -> None:
        # In a backlog the settled windows have yet to move.
        windows_end = max(self._state.frame.kept_end, now - self._settle_us)
        self.models.begin_step(now, windows_end)
        self.slice_values.begin_step(now, windows_end)

    def keep_to_limits(self) -> None:
        self.models.keep_to_limit([MODELS])
        self.slice_values.keep_to_limit(self.slice_groups.values())

    def save(self) -> None:
        self.class_codes.save()
        if thinned := self.slice_values.thinned:
            self._state.thinned_slices = sorted({*self._state.thinned_slices, *thinned})
        self.models.save()
        self.slice_values.save()
        self.scored.keep_in_memory(self.models.in_use)

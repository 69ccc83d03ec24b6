"""Which classes, models and slice values a task has met, within the limits that protect memory."""

from collections.abc import Callable
from operator import attrgetter

from msgspec import Struct

from monitor.core.events import OTHER, SECOND, SEPARATOR, Batch, Event, Label, Prediction, Rejection
from monitor.core.health import Health
from monitor.core.rules import Rules

IDLE_WITHOUT_WINDOWS_US = 86_400 * SECOND


class RosterState(Struct):
    classes: set[str] = set()
    slice_values: dict[str, set[str]] = {}  # by path, as they stand in predictions


class Roster:
    def __init__(
        self, rules: Rules, state: RosterState, models: dict[str, int], health: Health
    ) -> None:
        """`models` holds the model versions in use, each with the time it was last active."""
        self._rules = rules
        self._health = health
        self._models = models
        self.state = state
        self.changed = True
        state.slice_values = {p: state.slice_values.get(p, set()) for p in rules.slice_paths}

    def admit(self, predictions: Batch[Prediction], labels: Batch[Label], now: int) -> None:
        """Move the events that are over a limit to their batch's rejections."""
        self._admit_classes(predictions, attrgetter("predicted"))
        self._admit_classes(labels, attrgetter("truth"))
        self._admit_models(predictions, now)
        for position, known in enumerate(self.state.slice_values.values()):
            self._fold_slice(predictions.events, position, known)

    def retire_idle_models(self, now: int) -> None:
        if not self._rules.forgets:
            return
        idle_us = max(self._rules.windows_us.values(), default=IDLE_WITHOUT_WINDOWS_US)
        for model, last_active in list(self._models.items()):
            if now - last_active > idle_us and not self._health.pending.get(model):
                del self._models[model]

    def _admit_classes(self, batch: Batch[Event], class_of: Callable[[Event], str]) -> None:
        known, limit = self.state.classes, self._rules.max_classes
        new = [n for n in dict.fromkeys(map(class_of, batch.events)) if n and n not in known]
        room = max(0, limit - len(known))
        if new[:room]:
            known.update(new[:room])
            self.changed = True
        detail = f"more than {limit} classes: check the `class` path, or raise limits.classes"
        _reject(batch, class_of, set(new[room:]), "too_many_classes", detail)

    def _admit_models(self, batch: Batch[Prediction], now: int) -> None:
        model_of, limit = attrgetter("model"), self._rules.max_models
        refused = set()
        for model in dict.fromkeys(map(model_of, batch.events)):
            if model in self._models or len(self._models) < limit:
                self._models[model] = now
            else:
                refused.add(model)
        detail = (
            f"more than {limit} model versions in use: check the `model` and `version` paths, "
            "or raise limits.models"
        )
        _reject(batch, model_of, refused, "too_many_models", detail)

    def _fold_slice(self, predictions: list[Prediction], position: int, known: set[str]) -> None:
        for prediction in predictions:
            value = prediction.slices[position]
            if value in known:
                continue
            if len(known) < self._rules.max_slice_values:
                known.add(value)
                self.changed = True
            else:
                values = list(prediction.slices)
                values[position] = value.partition(SEPARATOR)[0] + SEPARATOR + OTHER
                prediction.slices = tuple(values)
                self._health.folded_slice_values += 1


def _reject(
    batch: Batch[Event], name_of: Callable[[Event], str], names: set[str], reason: str, detail: str
) -> None:
    if not names:
        return
    offered = zip(batch.ids, batch.events, strict=True)
    batch.ids, batch.events = [], []
    for id_, event in offered:
        if name_of(event) in names:
            batch.rejections.append(Rejection(reason, detail, event.partition, event.offset))
        else:
            batch.ids.append(id_)
            batch.events.append(event)

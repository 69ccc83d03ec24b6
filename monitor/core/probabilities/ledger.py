"""Counts the probabilities of a task's predictions and pairs.

- Pairs are counted like the confusion matrix: by pair time, in windows that end where it does.
- Predictions are counted as they arrive, by their own time, in windows that end at the clock
  whatever the time basis. An estimate that waited for labels to settle would warn of nothing.
- When the settings that say how to read scores change, counting starts afresh. A prediction that
  was read before that is from then on one without scores.
"""

from collections import defaultdict
from collections.abc import Collection
from operator import attrgetter, itemgetter

import msgspec
from msgspec import Struct, field

from monitor.core.events import SEPARATOR, Batch, Prediction, Rejection
from monitor.core.probabilities.coding import MAX_CLASSES, REST
from monitor.core.probabilities.layout import NO_CLASS, UNNAMED, PairKeys, PredictionKeys
from monitor.core.probabilities.tally import Pile
from monitor.core.probabilities.tally_windows import TallyWindows
from monitor.core.rules import Rules
from monitor.core.step import ScoredRow, Step
from monitor.core.storage import Changes, Storage, prefix_end
from monitor.core.windows import ALL, WindowsState

TOO_MANY = (
    f"scores are kept for at most {MAX_CLASSES} classes of a model version: merge classes in "
    "`class_map`, or set `predictions.scores: null`"
)


class LedgerState(Struct):
    clock: WindowsState = field(default_factory=WindowsState)  # frames the predictions' windows
    source: str = ""
    since_epoch: int = 0  # of `clock`: when the source last changed
    in_use: bool = False


class _Classes(Struct):
    """Both lists only grow, so a class is undone under the number that it was counted with."""

    names: list[str] = field(default_factory=lambda: [REST])
    scored: list[str] = []


class ModelTallies(Struct, frozen=True):
    """One model version at one instant. Nothing in it is changed afterwards."""

    classes: tuple[str, ...]  # by number
    scored: frozenset[str]  # those that it has given a probability
    predictions: dict[str, Pile]  # by window name
    pairs: dict[str, Pile]


class Ledger:
    def __init__(
        self, rules: Rules, state: LedgerState, frame: WindowsState, storage: Storage, prefix: bytes
    ) -> None:
        """`frame` is that of the task's other windows."""
        self._rules = rules
        self._state = state
        self._storage = storage
        self._unsaved: Changes = {}
        self._classes: dict[str, _Classes] = {}
        state.clock.reopen(rules.windows_us.values())
        if state.source != rules.scores_source:
            state.source, state.since_epoch = rules.scores_source, state.clock.epoch
            state.in_use = False
            self._unsaved = {key: None for key, _ in storage.scan(prefix, prefix_end(prefix))}
        prefix += state.since_epoch.to_bytes(4)
        self._classes_prefix = prefix + b"c"
        self._predictions = TallyWindows(state.clock, storage, prefix + b"p")
        self._pairs = TallyWindows(frame, storage, prefix + b"l")

    @property
    def epoch(self) -> int | None:
        """None until there are scores, so that a task without them does no work for them."""
        return self._state.clock.epoch if self._state.in_use else None

    def follow(self, now: int) -> None:
        """Slide the windows, after the task's others have slid."""
        self._state.clock.move(now)
        self._predictions.follow()
        self._pairs.follow()

    def admit(self, batch: Batch[Prediction]) -> None:
        """Number the classes. Scores over the limit are dropped, but not their events."""
        if not batch.has_scores:
            return
        self._state.in_use = True
        kind_of, refused = attrgetter("model", "scored_classes", "predicted"), set()
        for kind in dict.fromkeys(map(kind_of, batch.events)):
            if kind[1] and not self._enrol(kind[0], kind[1].split(SEPARATOR), kind[2]):
                refused.add(kind)
        for event in batch.events if refused else ():
            if kind_of(event) in refused:
                event.scored_classes, event.scores = "", b""
                batch.invalid_scores.append(
                    Rejection("too_many_classes", TOO_MANY, event.partition, event.offset)
                )

    def record(self, step: Step) -> None:
        for sign, rows in ((1, step.added_scores), (-1, step.removed_scores)):
            for is_pair, some in ((False, rows.predictions), (True, rows.pairs)):
                groups: defaultdict[tuple[str, int, int], list[ScoredRow]] = defaultdict(list)
                for row in some:
                    groups[row[0]].append(row)
                for (model, read_epoch, epoch), group in groups.items():
                    if read_epoch >= self._state.since_epoch:
                        self._count(model, epoch, group, is_pair, sign)

    def save(self, changes: Changes) -> None:
        changes.update(self._unsaved)
        self._unsaved.clear()
        self._predictions.save(changes)
        self._pairs.save(changes)

    def keep_in_memory(self, models: Collection[str]) -> None:
        """Call it only when all is saved."""
        self._classes = {model: own for model, own in self._classes.items() if model in models}
        self._predictions.keep_in_memory(models)
        self._pairs.keep_in_memory(models)

    def snapshot(self, models: Collection[str]) -> dict[str, ModelTallies]:
        """Of the model versions that have had scores."""

        def piles(windows: TallyWindows, model: str) -> dict[str, Pile]:
            spans = self._rules.windows_us.items()
            sliding = {name: windows.in_window(model, span) for name, span in spans}
            return {**sliding, ALL: windows.since_start(model)}

        return {
            model: ModelTallies(
                tuple(classes.names),
                frozenset(classes.scored),
                piles(self._predictions, model),
                piles(self._pairs, model),
            )
            for model in models
            if self._state.in_use and (classes := self._classes_of(model)).scored
        }

    def _count(
        self, model: str, epoch: int, rows: list[ScoredRow], is_pair: bool, sign: int
    ) -> None:
        rows.sort(key=itemgetter(1))
        _, times, scored, codes, predicted, truths = zip(*rows, strict=True)
        for truth in sorted(set(truths)) if is_pair else ():
            self._enrol(model, [], truth)
        numbers = defaultdict(
            lambda: UNNAMED, {n: i for i, n in enumerate(self._classes_of(model).names)}
        )
        number = numbers.__getitem__
        numbered = {text: bytes(map(number, text.split(SEPARATOR))) for text in set(scored)}
        given = list(map(numbered.__getitem__, scored)), codes, bytes(map(number, predicted))
        keys: PredictionKeys
        if is_pair:
            positive = numbers.get(self._rules.positive_class or REST) or NO_CLASS
            keys = PairKeys(*given, bytes(map(number, truths)), positive)
        else:
            keys = PredictionKeys(*given)
        tally_of = keys.tally if sign > 0 else lambda start, end: -keys.tally(start, end)
        (self._pairs if is_pair else self._predictions).add(model, epoch, list(times), tally_of)

    def _enrol(self, model: str, scored: list[str], other: str) -> bool:
        """Give numbers to all these classes, or to none if there is no room."""
        classes = self._classes_of(model)
        new = [name for name in dict.fromkeys([*scored, other]) if name not in classes.names]
        if len(classes.names) - 1 + len(new) > MAX_CLASSES:
            return False
        newly_scored = [name for name in scored if name not in classes.scored]
        if new or newly_scored:
            classes.names += new
            classes.scored += newly_scored
            self._unsaved[self._classes_prefix + model.encode()] = msgspec.msgpack.encode(classes)
        return True

    def _classes_of(self, model: str) -> _Classes:
        if model not in self._classes:
            (stored,) = self._storage.get_many([self._classes_prefix + model.encode()])
            self._classes[model] = (
                msgspec.msgpack.decode(stored, type=_Classes) if stored else _Classes()
            )
        return self._classes[model]

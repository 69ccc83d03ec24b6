"""Adds the shards' reports for one second into the snapshot that a lone instance would have."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from monitor.cluster.reports import Part, Report, TallyParts, decode_cells, decode_drift
from monitor.core.cells import Counts
from monitor.core.drift import Drift
from monitor.core.drift.status import DriftReport
from monitor.core.engine import Snapshot
from monitor.core.health import Health
from monitor.core.probabilities.layout import NO_CLASS, UNNAMED, renumbered
from monitor.core.probabilities.ledger import ModelTallies
from monitor.core.probabilities.tally import Pile, Tally
from monitor.core.rules import Rules
from monitor.core.windows import WindowCounts

T = TypeVar("T")


class Adder:
    """Keeps what it worked out last time, since most parts are the same a second later."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._learning = DriftReport(Drift(rules.drift).status(), ())
        self._parts: Mapping[Part, bytes] = {}
        self._before: dict[Hashable, Any] = {}
        self._now: dict[Hashable, Any] = {}

    def add(self, time: int, reports: Sequence[Report], parts: Mapping[Part, bytes]) -> Snapshot:
        self._parts, self._before, self._now = parts, self._now, {}
        models = sorted({model for report in reports for model in report.models})
        tallies = {
            model: [r.probabilities[model] for r in reports if model in r.probabilities]
            for model in models
        }
        return Snapshot(
            models,
            [self._window(time, reports, index) for index in range(len(reports[0].windows))],
            _add_health([report.health for report in reports]),
            {model: self._drift(reports[0].drift.get(model)) for model in models},
            {model: self._tallies(own) for model, own in tallies.items() if own},
        )

    def _remembered(self, key: Hashable, work: Callable[[], T]) -> T:
        if key not in self._now:
            self._now[key] = self._before[key] if key in self._before else work()
        result: T = self._now[key]
        return result

    def _window(self, time: int, reports: Sequence[Report], index: int) -> WindowCounts:
        own = [report.windows[index] for report in reports]
        start = time - self._rules.settle_us - self._rules.windows_us.get(own[0].name, 0)
        # A shard that had no prediction before the window began cannot tell, and has no say.
        votes = [
            window.complete
            for window, report in zip(own, reports, strict=True)
            if window.complete or (report.health.oldest_prediction or start + 1) <= start
        ]
        by_bucket = zip(*(window.buckets for window in own), strict=True)
        return WindowCounts(
            own[0].name,
            bool(votes) and all(votes),
            self._cells(tuple(window.total for window in own)),
            list(map(self._cells, by_bucket)),
        )

    def _cells(self, parts: tuple[Part, ...]) -> Counts:
        def work() -> Counts:
            total: Counts = {}
            for part in filter(None, parts):
                for cell, count in decode_cells(self._parts[part]):
                    total[cell] = total.get(cell, 0) + count
            return total

        return self._remembered(("cells", parts), work)

    def _drift(self, part: Part | None) -> DriftReport:
        if part is None:
            return self._learning
        return self._remembered(("drift", part), lambda: decode_drift(self._parts[part]))

    def _tallies(self, shards: list[TallyParts]) -> ModelTallies:
        """Each shard numbers the classes in the order in which it met them."""
        classes = tuple(dict.fromkeys(name for own in shards for name in own.classes))[:NO_CLASS]
        number_of = {name: number for number, name in enumerate(classes)}
        numbers = [tuple(number_of.get(name, UNNAMED) for name in own.classes) for own in shards]

        def piles(by_shard: list[dict[str, list[Part]]]) -> dict[str, Pile]:
            return {
                window: tuple(
                    self._tally(part, new)
                    for own, new in zip(by_shard, numbers, strict=True)
                    for part in own[window]
                )
                for window in by_shard[0]
            }

        return ModelTallies(
            classes,
            frozenset().union(*(own.scored for own in shards)),
            piles([own.predictions for own in shards]),
            piles([own.pairs for own in shards]),
        )

    def _tally(self, part: Part, numbers: tuple[int, ...]) -> Tally:
        def work() -> Tally:
            tally = Tally.load(self._parts[part])
            return tally if numbers == tuple(range(len(numbers))) else renumbered(tally, numbers)

        return self._remembered(("tally", part, numbers), work)


def _add_health(shards: list[Health]) -> Health:
    fields = {
        name: _combine(
            [getattr(own, name) for own in shards], max if name == "newest_event" else sum
        )
        for name in Health.__struct_fields__
        if name != "oldest_prediction"
    }
    oldest = [own.oldest_prediction for own in shards if own.oldest_prediction is not None]
    return Health(**fields, oldest_prediction=min(oldest, default=None))


def _combine(values: list[Any], how: Callable[[Iterable[Any]], Any]) -> Any:
    """Numbers, or lists or maps of them."""
    if isinstance(values[0], dict):
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: _combine([v[key] for v in values if key in v], how) for key in keys}
    if isinstance(values[0], list):
        return list(map(how, zip(*values, strict=True)))
    return how(values)

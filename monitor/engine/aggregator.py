"""Takes signed rows through every kind of count into the windows."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from monitor.engine import keys
from monitor.engine.columns import distinct, rows_by_value, sums
from monitor.engine.counts import COUNTERS, Rows, comparisons, probabilities, ranks, slices
from monitor.engine.counts.cohorts import CohortCounter
from monitor.engine.days import DayCounter
from monitor.engine.events import DAY_US, LONG_AGO
from monitor.engine.names import Names
from monitor.engine.probabilities.layout import is_band_or_cell
from monitor.engine.rows import Delta, SignedRows
from monitor.engine.rules import Rules
from monitor.engine.snapshot import ModelCounts
from monitor.engine.sparse_counts import SparseCounts, total
from monitor.engine.state import State
from monitor.engine.storage import Keyspace
from monitor.engine.windows import ALL, Additions, Windows

_HISTORY_SPANS_US = (DAY_US // 12, 5 * DAY_US, 300 * DAY_US)  # each is a bucket of the next


class Aggregator:
    """All the counts of one task."""

    def __init__(self, rules: Rules, state: State, names: Names, space: Keyspace) -> None:
        self._spans = rules.windows_us
        self._state = state
        self._names = names
        self._space = space
        self.windows = Windows(state.frame, space.under(keys.WINDOWS))
        self.arrival_windows = Windows(state.arrivals_frame, space.under(keys.ARRIVAL_WINDOWS))
        # The comparisons with removed baselines, by version.
        epochs = state.baseline_epochs
        self._aside = {own: self._set_aside(epochs[own]) for own in state.removed.baselines}
        frame, start = state.calibration_frame, (state.frame.epoch, LONG_AGO)
        frame.starts = frame.starts or dict.fromkeys(_HISTORY_SPANS_US, start)
        self._history: dict[int, Windows] = {}  # only of the models in use, which it far outlasts
        self._cohorts = CohortCounter(self.arrival_windows, names, state.cohorts_epoch)

    def add(self, delta: Delta, days: DayCounter) -> None:
        models = self._names.models
        for signed in (delta.settled, delta.excluded, delta.pairs):
            if len(signed.signs):
                models.touch(signed.column("model"), signed.column(signed.time_field))
        if self._names.slice_groups:
            _, sizes, values = delta.pairs.predictions.extra(slices.VALUES)
            times = delta.pairs.column("pair_time").repeat(sizes)
            self._names.slice_values.touch(values.astype(np.int64), times)
        codes, positions = distinct(delta.pending.column("model"))
        changes = sums(positions, delta.pending.signs, len(codes))
        for code, change in zip(codes.tolist(), changes.tolist(), strict=True):
            models.add_pending(code, change)
        rows: dict[Rows, SignedRows] = {
            "pairs": delta.pairs,
            "labelled": delta.labelled,
            "settled": delta.settled,
            "excluded": delta.excluded,
        }
        for version, epoch in self._state.baseline_epochs.items():
            compared: dict[Rows, SignedRows] = {
                "compared": delta.pairs.since(epoch),
                "shared": delta.shared[version].since(epoch),
            }
            if version in self._aside:
                self._count(compared, self._aside[version])
            else:
                rows |= compared
        if added := self._count(rows, self.windows, days):
            self._add_to_history(delta.pairs, added)
        self._count({"arrivals": delta.arrivals}, self.arrival_windows)
        self._cohorts.add(delta, self._state.arrivals_frame.kept_end)

    def follow(self) -> None:
        for windows in (self.windows, self.arrival_windows, *self._aside.values()):
            windows.follow()

    def forget_probabilities(self) -> bool:
        """Says whether there were any."""
        had_any = self._names.scored.forget()
        self.windows.take_out(
            lambda own: total([probabilities.of_all_kinds(own), ranks.LAYOUT.of(own)])
        )
        self.arrival_windows.take_out(probabilities.of_all_kinds)
        self._space.take(keys.CALIBRATION)
        self._history.clear()
        return had_any

    def follow_baseline(self, before: str | None, epochs_before: Mapping[str, int]) -> None:
        """Sets the last baseline's comparisons aside, and brings back or deletes earlier ones."""
        baseline = self._state.baseline
        if before is not None and before != baseline:
            self.windows.take_out(comparisons.of_all_kinds, self._aside[before])
        for version in epochs_before.keys() - {before, *self._aside}:
            aside = self._set_aside(epochs_before[version])
            aside.take_out(comparisons.of_all_kinds, self.windows if version == baseline else None)
            aside.save(())

    def counts(self, model: int) -> ModelCounts:
        windows, arrivals, spans = self.windows, self.arrival_windows, self._spans.items()
        totals = {n: windows.in_window(model, s) + arrivals.in_window(model, s) for n, s in spans}
        totals[ALL] = windows.since_start(model) + arrivals.since_start(model)
        buckets = {name: windows.buckets(model, span) for name, span in spans}
        numbering, events = self._names.scored[model], self._names.models[model].events
        # Some of these may be older than their span allows, and no longer whole.
        kept = _HISTORY_SPANS_US if numbering.scored else ()
        history = {span: self._history_of(model).buckets(model, span) for span in kept}
        return ModelCounts(totals, buckets, numbering, history, events)

    def changed_models(self) -> set[int]:
        """Since the last call."""
        return self.windows.take_changed() | self.arrival_windows.take_changed()

    def save(self) -> None:
        """Call it before the names are saved."""
        self._park_slice_values()
        in_use, others = self._names.models.in_use, [*self._aside.values(), *self._history.values()]
        for windows in (self.windows, self.arrival_windows, *others):
            windows.save(in_use)
        self._history = {model: own for model, own in self._history.items() if model in in_use}

    def _set_aside(self, epoch: int) -> Windows:
        return Windows(self._state.frame, self._space.under(keys.SET_ASIDE + keys.packed(epoch)))

    def _history_of(self, model: int) -> Windows:
        if model not in self._history:
            space = self._space.under(keys.CALIBRATION + keys.packed(model))
            self._history[model] = Windows(self._state.calibration_frame, space)
        return self._history[model]

    def _add_to_history(self, pairs: SignedRows, added: Additions) -> None:
        """Keeps the cells that a calibration needs by prediction time, whatever the task's windows.

        These windows end at the newest prediction that has a pair. They never move back, and no
        clock can push them on, so every correction finds its bucket or finds it gone.
        `added` is what the task's windows were given. Its first things are the pairs.
        """
        if not (is_of_pairs := probabilities.PAIRS_LAYOUT.holds(added.keys)).any():
            return
        cells = np.flatnonzero(is_of_pairs & is_band_or_cell(added.keys))
        models, times, epochs = map(pairs.column, ("model", "time", "pair_epoch"))
        frame, newest = self._state.calibration_frame, int(times.max())
        frame.end = frame.kept_end = max(frame.end, min(newest, self._state.frame.kept_end))
        for model, own in rows_by_value(models[added.things[cells]]):
            at = cells[own]
            by_cell = added.things[at], added.keys[at], added.amounts[at]
            (windows := self._history_of(model)).follow()
            windows.add(Additions(np.full_like(models, model), times, epochs, *by_cell))

    def _count(
        self, streams: Mapping[Rows, SignedRows], windows: Windows, days: DayCounter | None = None
    ) -> Additions | None:
        by_thing, by_cell, first = [], [], 0
        for stream, signed in streams.items():
            if not (size := len(signed.signs)):
                continue
            for counted, cells_of in COUNTERS:
                for cells in cells_of(signed, self._names) if counted == stream else ():
                    rows = np.arange(size) if cells.rows is None else cells.rows
                    signs = signed.signs.take(rows)
                    amounts = signs if cells.amounts is None else signs * cells.amounts
                    by_cell.append((first + rows, cells.keys, amounts))
            fields = ("model", signed.time_field, signed.epoch_field)
            by_thing.append([signed.column(field) for field in fields])
            first += size
        if not by_cell:
            return None
        columns = [*zip(*by_thing, strict=True), *zip(*by_cell, strict=True)]
        added = Additions(*map(np.concatenate, columns))
        if days:
            days.add(windows.add(added, days.days_of(added.times, added.epochs)))
        else:
            windows.add(added)
        return added

    def _park_slice_values(self) -> None:
        """A value that is not in use keeps its counts in `all` on disk, until it comes back."""
        name_codes, space = self._names.slice_values, self._space.under(keys.PARKED)
        for code in name_codes.returned():
            for key, value in space.take(keys.packed(code)):
                self.windows.add_to_all(int.from_bytes(key), SparseCounts.load(value))
        if not name_codes.thinned:
            return
        not_in_use = partial(slices.of_other_values, list(name_codes.in_use))
        for model in self._names.models.in_use:
            parked = {
                keys.packed(code) + keys.packed(model): own
                for code, own in slices.by_value(self.windows.take_from_all(model, not_in_use))
            }
            for key, earlier in zip(parked, space.get_many(list(parked)), strict=True):
                space.put(key, total([parked[key], SparseCounts.load(earlier or b"")]).dump())

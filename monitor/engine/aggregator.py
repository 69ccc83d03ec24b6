"""Takes signed rows through every kind of count into the windows."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from monitor.engine import keys
from monitor.engine.calibration_history import CalibrationHistory
from monitor.engine.columns import distinct, sums
from monitor.engine.counts import KINDS, comparisons, probabilities, ranks, slices
from monitor.engine.counts.cells import Rows
from monitor.engine.counts.cohorts import CohortCounter
from monitor.engine.days import DayCounter
from monitor.engine.names import Names
from monitor.engine.rows import Delta, SignedRows
from monitor.engine.rules import Rules
from monitor.engine.snapshot import ModelCounts
from monitor.engine.sparse_counts import SparseCounts, total
from monitor.engine.state import State
from monitor.engine.storage import Changes, Storage, scan_prefix
from monitor.engine.windows import ALL, Additions, Windows


class Aggregator:
    """All the counts of one task."""

    def __init__(
        self, rules: Rules, state: State, names: Names, storage: Storage, prefix: bytes
    ) -> None:
        self._spans = rules.windows_us
        self._state = state
        self._names = names
        self._storage = storage
        self._prefix = prefix
        self._parked_prefix = prefix + keys.PARKED
        self.windows = Windows(state.frame, storage, prefix + keys.WINDOWS)
        self.arrival_windows = Windows(state.arrivals_frame, storage, prefix + keys.ARRIVAL_WINDOWS)
        # The comparisons with removed baselines, by version.
        epochs = state.baseline_epochs
        self._aside = {own: self._set_aside(epochs[own]) for own in state.removed.baselines}
        self._history = CalibrationHistory(state, storage, prefix + keys.CALIBRATION)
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
            self._history.add(delta.pairs, added)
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
        self._history.forget()
        return had_any

    def follow_baseline(self, before: str | None, epochs_before: Mapping[str, int]) -> Changes:
        """Sets the last baseline's comparisons aside, and brings back or deletes earlier ones."""
        changes, baseline = Changes(), self._state.baseline
        if before is not None and before != baseline:
            self.windows.take_out(comparisons.of_all_kinds, self._aside[before])
        for version in epochs_before.keys() - {before, *self._aside}:
            aside = self._set_aside(epochs_before[version])
            aside.take_out(comparisons.of_all_kinds, self.windows if version == baseline else None)
            aside.save(changes, ())
        return changes

    def counts(self, model: int) -> ModelCounts:
        windows, arrivals, spans = self.windows, self.arrival_windows, self._spans.items()
        totals = {n: windows.in_window(model, s) + arrivals.in_window(model, s) for n, s in spans}
        totals[ALL] = windows.since_start(model) + arrivals.since_start(model)
        buckets = {name: windows.buckets(model, span) for name, span in spans}
        numbering, events = self._names.scored[model], self._names.models[model].events
        history = self._history.buckets(model) if numbering.scored else {}
        return ModelCounts(totals, buckets, numbering, history, events)

    def changed_models(self) -> set[int]:
        """Since the last call."""
        return self.windows.take_changed() | self.arrival_windows.take_changed()

    def save(self, changes: Changes) -> None:
        """Call it before the names are saved."""
        self._park_slice_values(changes)
        self._history.save(changes, self._names.models.in_use)
        for windows in (self.windows, self.arrival_windows, *self._aside.values()):
            windows.save(changes, self._names.models.in_use)

    def _set_aside(self, epoch: int) -> Windows:
        prefix = self._prefix + keys.SET_ASIDE + keys.packed(epoch)
        return Windows(self._state.frame, self._storage, prefix)

    def _count(
        self, streams: Mapping[Rows, SignedRows], windows: Windows, days: DayCounter | None = None
    ) -> Additions | None:
        by_thing, by_cell, first = [], [], 0
        for stream, signed in streams.items():
            if not (size := len(signed.signs)):
                continue
            for kind in KINDS:
                for cells in kind.cells(signed, self._names) if kind.rows == stream else ():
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

    def _park_slice_values(self, changes: Changes) -> None:
        """A value that is not in use keeps its counts in `all` on disk, until it comes back."""
        name_codes = self._names.slice_values
        for code in name_codes.returned():
            prefix = self._parked_prefix + keys.packed(code)
            for key, value in scan_prefix(self._storage, prefix):
                self.windows.add_to_all(
                    int.from_bytes(key[len(prefix) :]), SparseCounts.load(value)
                )
                changes[key] = None
        if not name_codes.thinned:
            return
        not_in_use = partial(slices.of_other_values, list(name_codes.in_use))
        for model in self._names.models.in_use:
            parked = {
                self._parked_prefix + keys.packed(code) + keys.packed(model): own
                for code, own in slices.by_value(self.windows.take_from_all(model, not_in_use))
            }
            for key, earlier in zip(parked, self._storage.get_many(list(parked)), strict=True):
                changes[key] = total([parked[key], SparseCounts.load(earlier or b"")]).dump()

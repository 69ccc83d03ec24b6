"""The store's format version, and each task's key prefix, settings and recount.

What a config does to a task is first planned, which changes nothing and may refuse, and then
carried out in one write, which also records its flags as spent. A recount is a second state beside
the task's, and takes its place in one write.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from typing import NamedTuple

import msgspec
from msgspec import Struct

from monitor.config.inputs import Slice
from monitor.config.load import read_task, write_task
from monitor.config.task import TaskConfig
from monitor.config.values import in_largest_unit
from monitor.engine import keys, state
from monitor.engine.removals import KEPT_DAYS
from monitor.engine.storage import scan_prefix
from monitor.engine.upgrade import decode_state
from monitor.errors import UsageError
from monitor.store.differences import (
    ChangedKey,
    CountedWith,
    Held,
    Meaning,
    acceptance,
    can_be_accepted,
    find_differences,
    refusal,
)
from monitor.store.flags import (
    ACCEPT_CHANGES,
    RECOUNT,
    RESET_TASK,
    Flag,
    next_flag,
    tasks_of,
)
from monitor.store.rocks import RocksStore

FORMAT_VERSION = state.FORMAT
# Task prefixes start with "T". These keys hold JSON in every format version.
_FORMAT_KEY = b"format"
_TASKS_KEY = b"tasks"
_SPENT_KEY = b"spent flags"


class Entry(Struct):
    """One state. Fields may be added, with a default."""

    number: int
    meaning: Meaning
    config: str | None = None  # that it last ran with. Earlier releases did not keep it
    changed_at: int | None = None  # when a change of its meaning was last accepted
    recount: "Entry | None" = None
    # Of a recount: the offsets that it began at, and the time of the last gap in its reading whose
    # loss the user has accepted.
    start: bytes = b""
    accepted_gap: int | None = None

    @property
    def prefix(self) -> bytes:
        return b"T" + self.number.to_bytes(2)


class Plan(NamedTuple):
    """What is to be done with one task."""

    config: TaskConfig  # for the state that serves, which during a recount may be the old one
    stored: state.State  # as it was found
    starts_afresh: bool = False
    mixes: bool = False  # a change of meaning is accepted
    recount: TaskConfig | None = None
    resumes_recount: bool = False
    notes: tuple[str, ...] = ()  # for the user
    start: bytes = b""  # for the recount's entry
    accepted_gap: int | None = None  # likewise

    @property
    def begins_recount(self) -> bool:
        return self.recount is not None and not self.resumes_recount


class Catalog:
    def __init__(self, store: RocksStore) -> None:
        version, saved, spent = store.get_many([_FORMAT_KEY, _TASKS_KEY, _SPENT_KEY])
        if version is not None and int(version) > FORMAT_VERSION:
            raise UsageError(
                f"The state in {store.directory} has format {int(version)}, from a newer release; "
                f"this one reads up to {FORMAT_VERSION}. Upgrade classifier-monitor, or use "
                "another --state-dir."
            )
        self._store = store
        self.entries = msgspec.json.decode(saved or b"{}", type=dict[str, Entry])
        self.spent = msgspec.json.decode(spent or b"[]", type=list[Flag])

    def plan(
        self, tasks: Mapping[str, TaskConfig], flags: Collection[Flag] = ()
    ) -> dict[str, Plan]:
        """`flags` are unspent. Raises UsageError if a change needs one that was not given."""
        return {name: self._plan(name, task, flags) for name, task in tasks.items()}

    def carry_out(self, plans: Mapping[str, Plan], now: int, flags: Collection[Flag] = ()) -> None:
        """With the flags that the plans were made with."""
        afresh = tasks_of(RESET_TASK, flags) | {n for n, own in plans.items() if own.starts_afresh}
        dropped = [self.entries.pop(name) for name in afresh & self.entries.keys()]
        dropped += [entry.recount for entry in dropped if entry.recount]
        for name, plan in plans.items():
            entry = self.entries[name] = self.entries.get(name) or self._new_entry(plan.config)
            entry.meaning, entry.config = plan.config.meaning(), write_task(plan.config)
            if plan.mixes:
                entry.changed_at = now
            if entry.recount and not plan.resumes_recount:
                dropped.append(entry.recount)
                entry.recount = None
            if plan.recount:
                recount = entry.recount = entry.recount or self._new_entry(plan.recount)
                recount.start = plan.start or recount.start
                recount.accepted_gap = plan.accepted_gap or recount.accepted_gap
        self.spent += flags
        self._save(dropped)

    def finish_recount(self, name: str) -> None:
        old = self.entries[name]
        assert old.recount
        self.entries[name] = old.recount
        self._save([old])

    def stored_state(self, name: str) -> state.State:
        return self.state_of(self.entries.get(name))

    def state_of(self, entry: Entry | None) -> state.State:
        if not entry:
            return state.State()
        return decode_state(self._store.get_many([entry.prefix + keys.STATE])[0])

    def _plan(self, name: str, task: TaskConfig, flags: Collection[Flag]) -> Plan:
        entry, stored = self.entries.get(name), self.stored_state(name)
        recount = task if name in tasks_of(RECOUNT, flags) else None
        # If nothing was counted, a mistyped topic or path is being corrected.
        is_mended = entry and not stored.health.newest_event and entry.meaning != task.meaning()
        if not entry or name in tasks_of(RESET_TASK, flags) or is_mended:
            return Plan(task, stored, starts_afresh=True, recount=recount)
        resumes = bool(entry.recount and entry.recount.config == write_task(task))
        plan = Plan(task, stored, recount=task if resumes else recount, resumes_recount=resumes)
        notes = []
        if resumes:
            notes.append("The recount goes on from where it stood.")
        elif entry.recount:
            notes.append("The recount that was under way is given up, since the config changed.")
        differences = self._differences(entry, stored, task)
        accepts, spent = name in tasks_of(ACCEPT_CHANGES, flags), self.spent
        if differences and plan.recount and not accepts:
            if old := _last_config(entry):
                return plan._replace(config=old, notes=tuple(notes))
            accepts = True  # the old state can go on only with the new settings
        if differences and not (accepts and can_be_accepted(differences)):
            raise _refusal(name, entry, differences, spent)
        if accepts:
            notes.append(acceptance(differences))
        if stored.health.newest_event and not plan.recount:
            notes += _on_windows_and_slices(next_flag(RECOUNT, name, spent).value, stored, task)
        return plan._replace(mixes=any(each.mixes for each in differences), notes=tuple(notes))

    def _differences(self, entry: Entry, stored: state.State, task: TaskConfig) -> list[ChangedKey]:
        scans = (scan_prefix(self._store, entry.prefix + start) for start in keys.PROBABILITIES)
        held = Held(stored, has_probabilities=any(map(any, scans)))
        return find_differences(CountedWith.stored(entry.meaning, stored), task, [held])

    def _new_entry(self, task: TaskConfig) -> Entry:
        taken = {own.number for e in self.entries.values() for own in (e, e.recount) if own}
        return Entry(next(n for n in count() if n not in taken), task.meaning(), write_task(task))

    def _save(self, dropped: list[Entry]) -> None:
        self._store.write(
            {
                _FORMAT_KEY: b"%d" % FORMAT_VERSION,
                _TASKS_KEY: msgspec.json.encode(self.entries),
                _SPENT_KEY: msgspec.json.encode(self.spent),
            },
            drop_prefixes=[entry.prefix for entry in dropped],
        )


def _last_config(entry: Entry) -> TaskConfig | None:
    with contextlib.suppress(UsageError):
        if entry.config and (task := read_task(entry.config)).meaning() == entry.meaning:
            return task
    return None


def _refusal(
    name: str, entry: Entry, differences: list[ChangedKey], spent: list[Flag]
) -> UsageError:
    error = refusal(name, differences, spent, is_cluster=False)
    if can_be_accepted(differences) or _last_config(entry):
        return error
    return UsageError(
        f"{error} This state is from an earlier release, so before --recount start once with the "
        "old config."
    )


def _on_windows_and_slices(name: str, stored: state.State, task: TaskConfig) -> Iterator[str]:
    spans = stored.frame.starts.keys()
    new = [f"window {window.text}" for window in task.windows if window.us not in spans]
    new += [f"slice {n}" for n, own in task.slices.items() if own.text not in stored.slice_epochs]
    for each in new:
        yield f"The new {each} starts empty. --recount {name} fills it from the topics."
    rules, removed = task.rules(), stored.removed
    gone_spans = spans - {*rules.windows_us.values(), *removed.windows}
    gone_paths = stored.slice_epochs.keys() - {*rules.slice_paths, *removed.slices}
    gone = [f"window {in_largest_unit(span)}" for span in sorted(gone_spans)]
    gone += [f"slice at `{Slice.in_words(text)}`" for text in sorted(gone_paths)]
    if stored.baseline not in (None, rules.baseline):
        gone.append(f"baseline {stored.baseline}")
    for each in gone:
        yield (
            f"The {each} is no longer listed. Put it back within {KEPT_DAYS} days, and it is whole."
        )

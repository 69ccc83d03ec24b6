"""The store's format version, and each task's key prefix and meaning.

A task's meaning is the settings without which its counts cannot be read, such as its topics and
paths. Counts made under two meanings must never mix.
"""

import json
from collections.abc import Collection, Mapping, Sequence

import msgspec
from msgspec import Struct

from monitor.core import keys, state
from monitor.core.upgrade import decode_state
from monitor.errors import UsageError
from monitor.store.rocks import RocksStore

FORMAT_VERSION = state.FORMAT
# Task prefixes start with "T". These two keys hold JSON in every format version.
_FORMAT_KEY = b"format"
_TASKS_KEY = b"tasks"

# Config key: value. Unset keys are left out, so that a later release can add keys.
Meaning = dict[str, object]


class _Task(Struct):
    number: int
    meaning: Meaning

    @property
    def prefix(self) -> bytes:
        return b"T" + self.number.to_bytes(2)


def open_tasks(
    store: RocksStore, meanings: Mapping[str, Meaning], reset: Collection[str] = ()
) -> dict[str, bytes]:
    """Check the store against the config, wipe the tasks in `reset`, and return key prefixes."""
    version, saved = store.get_many([_FORMAT_KEY, _TASKS_KEY])
    if version is not None and int(version) > FORMAT_VERSION:
        raise UsageError(
            f"The state in {store.directory} has format {int(version)}, from a newer release; "
            f"this one reads up to {FORMAT_VERSION}. Upgrade classifier-monitor, or use another "
            "--state-dir."
        )
    tasks = msgspec.json.decode(saved or b"{}", type=dict[str, _Task])
    check_resets(reset, {*tasks, *meanings})
    wiped = tasks.keys() & set(reset)
    for name in (tasks.keys() & meanings.keys()) - wiped:
        if stored_state(store, tasks[name].prefix).health.newest_event:
            check_meaning(name, tasks[name].meaning, meanings[name])
        elif tasks[name].meaning != meanings[name]:
            wiped.add(name)  # a mistyped topic or path is being corrected, and nothing is lost
    for name in wiped:
        prefix = tasks.pop(name).prefix
        store.write({_TASKS_KEY: msgspec.json.encode(tasks)}, drop_prefix=prefix)
    for name, meaning in meanings.items():
        if name not in tasks:
            taken = {task.number for task in tasks.values()}
            tasks[name] = _Task(min(set(range(len(taken) + 1)) - taken), meaning)
    store.write({_FORMAT_KEY: b"%d" % FORMAT_VERSION, _TASKS_KEY: msgspec.json.encode(tasks)})
    return {name: tasks[name].prefix for name in meanings}


def stored_state(store: RocksStore, prefix: bytes) -> state.State:
    return decode_state(store.get_many([prefix + keys.STATE])[0])


def check_resets(reset: Collection[str], tasks: Collection[str]) -> None:
    for name in reset:
        if name not in tasks:
            known = ", ".join(sorted(tasks))
            raise UsageError(f"--reset-task: there is no task {name!r}. The tasks are: {known}.")


def check_meaning(name: str, stored: Meaning, wanted: Meaning, how: str = "run once") -> None:
    for key in sorted({*stored, *wanted}):
        if stored.get(key) != wanted.get(key):
            was, now = (json.dumps(m.get(key), ensure_ascii=False) for m in (stored, wanted))
            raise UsageError(
                f"tasks.{name}.{key} is {now}, but the stored counts were made with {was}. "
                + _remedy(name, how)
            )


def check_class_order(
    name: str, stored: state.State, classes: Sequence[str], how: str = "run once"
) -> None:
    """Where a class is read from its position in a vector, the order of `classes` is a meaning."""
    old = stored.vector_classes
    if len(old) != len(classes):
        return  # a vector of the old length is now rejected, so none can be misread
    if all(was == now or now not in old for was, now in zip(old, classes, strict=True)):
        return
    was, now = (json.dumps(each, ensure_ascii=False) for each in (old, classes))
    message = (
        f"tasks.{name}.classes is {now}, but the stored counts were made with {was}, and the order "
        f"says which class each position in a vector stands for. {_remedy(name, how)}"
    )
    if not stored.vectors_seen:
        message += " If no event holds a vector, keep the old order until a prediction is read."
    raise UsageError(message)


def _remedy(name: str, how: str) -> str:
    return (
        f"Change it back, or {how} with --reset-task {name} to discard that task's state and count "
        "again from the topics."
    )

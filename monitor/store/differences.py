"""How a task's config differs from what its stored counts were made with, and what may be done.

Counts made under two meanings mix only when a flag has asked for it. A lone instance and a cluster
are both judged here.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from monitor.config.changes import NEEDS_RECOUNT, keys, marked
from monitor.config.task import TaskConfig
from monitor.config.values import in_largest_unit
from monitor.engine.rules import ScoresSource
from monitor.engine.state import State
from monitor.errors import UsageError
from monitor.store.flags import ACCEPT_CHANGES, RECOUNT, RESET_TASK, Flag, next_flag
from monitor.syntax.text import without_zero_fraction

# Config key: value. Unset keys are left out, so that a later release can add keys.
Meaning = dict[str, object]

RECOUNT_A_CLUSTER = (
    "To count again with no gap, start workers with another kafka.group_id beside these, and stop "
    "these when the new ones have caught up."
)
_WEIGHT_KEYS = {
    f"{s}.{key}" for s in ("predictions", "labels") for key in ("weight", "sample_rate")
}
_LARGEST_CUT = 10  # the factor by which the horizon may shrink without a flag
_PROBABILITIES = "the scores from probabilities"


class CountedWith(Struct):
    """The settings that stored counts depend on."""

    meaning: Meaning
    scores_source: str
    horizon_us: int = 0

    @classmethod
    def of(cls, task: TaskConfig) -> "CountedWith":
        return cls(task.meaning(), task.rules().scores_source, task.join.horizon.us)

    @classmethod
    def stored(cls, meaning: Meaning, state: State) -> "CountedWith":
        return cls(meaning, state.scores_source, state.waits_us[0])


class Held(NamedTuple):
    """What a task, or one shard of it, has stored."""

    state: State
    has_probabilities: bool


class ChangedKey(NamedTuple):
    key: str
    now: object
    was: object
    why: str = ""  # it matters, if that is not plain
    can_be_accepted: bool = True
    erases: str | None = None  # if it is accepted
    mixes: bool = True  # old and new counts, if it is accepted


def find_differences(old: CountedWith, task: TaskConfig, held: Sequence[Held]) -> list[ChangedKey]:
    new = CountedWith.of(task)
    found = [*_of_meaning(old.meaning, new.meaning, task), *_of_scores(old, new, held)]
    # A mistyped unit, as in 30m for 30d, would end cases that putting it right cannot bring back.
    has_cases = any(each.state.health.newest_event for each in held)
    if has_cases and old.horizon_us > _LARGEST_CUT * new.horizon_us:
        values = task.join.horizon.text, in_largest_unit(old.horizon_us)
        why = ", so cases that are still open would end for good"
        found.append(ChangedKey("join.horizon", *values, why, mixes=False))
    return list({each.key: each for each in found}.values())


def can_be_accepted(differences: Sequence[ChangedKey]) -> bool:
    return all(each.can_be_accepted for each in differences)


def refusal(
    name: str, differences: Sequence[ChangedKey], spent: Collection[Flag], is_cluster: bool
) -> UsageError:
    accept, recount, reset = (
        next_flag(option, name, spent) for option in (ACCEPT_CHANGES, RECOUNT, RESET_TASK)
    )
    ways = []
    if can_be_accepted(differences):
        ways.append(f"{accept} to take the change from now on and keep {_kept(differences)}")
    if not is_cluster:
        ways.append(f"{recount} to count again from the topics while the old scores serve")
    stop = " (after stopping every worker)" if is_cluster else ""
    ways.append(f"{reset}{stop} to discard that task's state and count again")
    sentences = [_described(name, each) for each in differences]
    if fixed := [each.key for each in differences if not each.can_be_accepted]:
        sentences.append(
            f"Counts from before and after this change of {' and '.join(fixed)} do not add up, so "
            "it cannot be accepted."
        )
    sentences.append(f"Change it back, or start with {', or with '.join(ways)}.")
    return UsageError(" ".join([*sentences, *[RECOUNT_A_CLUSTER] * is_cluster]))


def acceptance(differences: Sequence[ChangedKey]) -> str:
    """For the log."""
    if not differences:
        return "There is no change to accept."
    return (
        f"The change of {', '.join(each.key for each in differences)} applies from now on, and the "
        f"task keeps {_kept(differences)}."
    )


def _kept(differences: Sequence[ChangedKey]) -> str:
    erased = " and ".join(each.erases for each in differences if each.erases)
    return f"its counts (except {erased})" if erased else "its counts"


def _described(name: str, difference: ChangedKey) -> str:
    key, *values, why = difference[:4]
    now, was = (json.dumps(value, ensure_ascii=False) for value in values)
    return f"tasks.{name}.{key} is {now}, but the stored counts were made with {was}{why}."


def _of_meaning(old: Meaning, new: Meaning, task: TaskConfig) -> Iterator[ChangedKey]:
    fixed = {key.name for key in marked(task, NEEDS_RECOUNT)}
    if task.is_weighted == _WEIGHT_KEYS.isdisjoint(old):
        fixed |= _WEIGHT_KEYS  # pairs that were counted without weights have none
    addable = {key.name for key in keys(task) if any(mark.may_be_added for mark in key.marks)}
    unset = {key.name: m.unset for key in keys(task) for m in key.marks if m.unset is not None}
    for key in sorted({*old, *new.keys() - addable}):
        if old.get(key) != new.get(key):
            now, was = (own.get(key, unset.get(key)) for own in (new, old))
            yield ChangedKey(key, now, was, can_be_accepted=key not in fixed)


def _of_scores(old: CountedWith, new: CountedWith, held: Sequence[Held]) -> Iterator[ChangedKey]:
    was, now = (ScoresSource.parse(each.scores_source) for each in (old, new))
    by_position = ", and the order says which class each position in a vector stands for"
    if any(each.has_probabilities for each in held):
        if was.scores != now.scores:
            yield ChangedKey("predictions.scores", _as_written(now), _as_written(was))
        if was.confidence != now.confidence:
            yield ChangedKey("predictions.confidence", now.confidence, was.confidence)
        if _is_reordered(was.classes, now.classes):
            yield ChangedKey("classes", now.classes, was.classes, by_position)
        if was.positive_class != now.positive_class:
            values = now.positive_class, was.positive_class
            yield ChangedKey("positive_class", *values, erases=_PROBABILITIES)
    # Earlier releases took the listed class 1.0 for 1, and counted it under that name.
    added = set(now.classes or ()) - set(was.classes or ())
    if set(map(without_zero_fraction, added)) & (set(was.classes or ()) - set(now.classes or ())):
        yield ChangedKey("classes", now.classes, was.classes, ", and 1.0 is another class than 1")
    for state, _ in held:
        if was.classes != now.classes and _is_reordered(state.vector_classes, now.classes):
            doubt = ". If no event holds a vector, keep the old order until a prediction is read"
            why = by_position + doubt * (not state.vectors_seen)
            yield ChangedKey("classes", now.classes, state.vector_classes, why)


def _as_written(source: ScoresSource) -> object:
    paths = dict(source.scores)
    return paths.get("", paths or None)


def _is_reordered(old: Sequence[str] | None, new: Sequence[str] | None) -> bool:
    """After a change of length the old vectors are rejected, so none can be misread."""
    if not old or not new or len(old) != len(new):
        return False
    return any(was != now and now in old for was, now in zip(old, new, strict=True))

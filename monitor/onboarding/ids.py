"""Chooses the two `id` paths by the values that both sides share, and tests the choice.

Two tables' row counters share all their values, and so do the ids of cases that are numbered. Only
another field that would pair the events differently tells them apart.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from monitor.decode.formats.unpacker import ROW_MARK
from monitor.decode.records import field_name
from monitor.engine.events import STREAMS
from monitor.findings.finding import Finding
from monitor.findings.wording import percent
from monitor.onboarding.advice import Advice, Setting, doubt, finding
from monitor.onboarding.fields import (
    ID,
    MAX_KINDS,
    OWN,
    are_times,
    names_an_id,
    rank,
    text_of,
    words,
)
from monitor.onboarding.samples import Sample
from monitor.onboarding.shapes import Fields, columns_of
from monitor.onboarding.survey import Survey
from monitor.syntax.text import is_fraction

ENOUGH_SHARED = 20  # values, to stop a search
LEAST_SHARED = 5  # values, for two fields to be taken for the id
ROW_COUNTER, SERIAL, SPARSE = range(3)  # how little chance could explain a field's shared values


@dataclass
class Key:
    """A field that could be the id."""

    path: str
    texts: list[str]  # one for each event, which may be empty
    values: set[str]  # also those in lists, and without a row's number

    @property
    def rank(self) -> int:
        """By its name. The best is 0."""
        own = None if words(self.path) == "row_id" else rank(self.path, ID)
        by_name = 10 if own is None else 2 * own
        return 1 if self.path == OWN else by_name + 3 * self.path.startswith("@")

    @cached_property
    def given(self) -> list[str]:
        return list(filter(None, self.texts))

    @property
    def is_unique(self) -> bool:
        return len(set(self.given)) > 0.9 * len(self.given)

    @cached_property
    def strength(self) -> int:
        """A counter may have a prefix, as in `row-7`, and may lack some rows."""
        parts = [re.fullmatch(r"\D*([0-9]{1,18})", text) for text in self.given]
        numbers = [int(part[1]) for part in parts if part]
        if len(numbers) < max(1, len(parts)) or 2 * len({*numbers}) <= max(numbers) - min(numbers):
            return SPARSE
        return ROW_COUNTER if sorted(numbers) in (numbers, numbers[::-1]) else SERIAL


class Join(NamedTuple):
    predictions: Key
    labels: Key
    shared: int  # values

    @property
    def paths(self) -> tuple[str, str]:
        return self.predictions.path, self.labels.path

    @property
    def are_namesakes(self) -> bool:
        return words(self.predictions.path) == words(self.labels.path)

    def share_apart(self, other: "Join") -> float:
        """Of the pairs that it makes, those that the other does not. A few are taken for none."""
        known = dict(zip(self.predictions.texts, other.predictions.texts, strict=False))
        ids = zip(self.labels.texts, other.labels.texts, strict=True)
        differ = [known[own] != theirs for own, theirs in ids if own and theirs and known.get(own)]
        return sum(differ) / len(differ) if sum(differ) > max(1, len(differ) / 100) else 0

    def settings(self, question: str = "") -> list[Setting]:
        comment = question or f"{self.shared:,} of its values were found on both sides"
        paths = zip(STREAMS, self.paths, strict=True)
        return [
            Setting(f"{s}.id", path, comment, bool(question)) for s, path in paths if path != OWN
        ]


def without_row(id_: str) -> str:
    return re.sub(f"{ROW_MARK}[0-9]+$", "", id_) if ROW_MARK in id_ else id_


def keys_of(events: Sequence[Fields]) -> dict[str, Key]:
    columns, keys = columns_of(events), {}
    for path, values in columns.items():
        flat = [v for value in values for v in (value if isinstance(value, list) else [value])]
        ids = {text for value in flat if (text := text_of(value)) and not is_fraction(text)}
        is_named = path == OWN or rank(path, ID) is not None
        is_varied = len(ids) > max(MAX_KINDS, len(flat) / 4) and not are_times(values)
        if ids and (is_named or is_varied) and len(values) >= len(events) / 2:
            texts = [text_of(event.get(path)) for event in events]
            keys[path] = Key(path, texts, set(map(without_row, ids)))
    # The format's own id may come from one of several fields, none of which all events have.
    own = keys[OWN].values if OWN in keys else set()
    return {
        p: k for p, k in keys.items() if not k.values < own or len(columns[p]) >= len(columns[OWN])
    }


def possible_joins(predictions: Mapping[str, Key], labels: Mapping[str, Key]) -> list[Join]:
    """Best first. Names decide among those that share nearly the most values."""
    pairs = ((p, q) for p in predictions.values() for q in labels.values())
    joins = [Join(p, q, len(p.values & q.values)) for p, q in pairs]
    most = max((join.shared for join in joins), default=0)
    return sorted(
        joins, key=lambda j: (j.shared < most / 2, j.predictions.rank + j.labels.rank, -j.shared)
    )


def _unknown(question: str, best: Join | None) -> list[Setting]:
    paths = zip(STREAMS, best.paths if best else (OWN, OWN), strict=True)
    return [Setting(f"{stream}.id", path or "PATH", question, True) for stream, path in paths]


def id_of_rows(sample: Sample) -> Iterator[Advice]:
    """Each row holds both sides, so an id matters only where it repeats. So may a feature."""
    rows, config = sample.events, sample.task.predictions
    keys, versions = keys_of(rows), [path.text for path in (config.model, config.version) if path]

    def count(*paths: str) -> int:
        return len({tuple(text_of(row.get(own)) for own in (*paths, *versions)) for row in rows})

    for join in possible_joins(keys, keys)[:1]:
        key, path = join.predictions, join.predictions.path
        join, repeats = Join(key, key, len(key.values)), len(rows) - count(path)
        is_shared = len(key.values) < 0.75 * len(rows)  # by the versions
        is_usual = key.rank <= 1 or re.match(r"id\b", path)
        if is_usual or (not repeats and (names_an_id(path) or is_shared)):
            yield from join.settings()
        elif rank(path, ID) is not None and count(path, sample.path) == count(path):
            question = (
                f"If rows with one {field_name(path)} are one case, of which the last row holds, "
                "confirm this. Without it, each row is a case."
            )
            text = f"Ids: {repeats:,} rows repeat their {field_name(path)} and its prediction."
            yield doubt("ids_unsure", text, *join.settings(question))


def id_of_streams(predictions: Sample, labels: Sample, pages: Iterable[Sample]) -> Iterator[Advice]:
    """`pages` has all the predictions. Labels come late, so theirs may lie beyond the first."""
    predicted, labelled = keys_of(predictions.events), keys_of(labels.events)
    wanted = set().union(*(key.values for key in labelled.values()))
    enough = min(ENOUGH_SHARED, max((len(key.values) for key in labelled.values()), default=0))

    def is_settled() -> bool:
        best, *others = possible_joins(predicted, labelled)
        is_untried = any(
            j.shared < enough and j.are_namesakes and j.labels.is_unique for j in others
        )
        return best.shared >= enough and not (best.labels.strength == ROW_COUNTER and is_untried)

    for page in pages if predicted and labelled and not is_settled() else ():
        for path, key in keys_of(page.events).items():
            predicted.setdefault(path, Key(path, [], set())).values.update(key.values & wanted)
        if is_settled():
            break
    joins = possible_joins(predicted, labelled)
    if not joins or not joins[0].shared:
        question = "No field's values were found on both sides. Say which names the case."
        yield from _unknown(question, joins[0] if joins else None)
        return
    best, *others = joins
    for other in others:
        is_shared = other.shared >= max(LEAST_SHARED, min(enough, len(other.labels.values) / 2))
        is_rival = is_shared and _is_rival(best, other)
        is_default = is_shared and other.paths == ("id", "id")
        if (is_rival or is_default) and (share := best.share_apart(other)):
            is_better = other.predictions is not best.predictions and share > 0.5
            is_sure = not is_rival or (is_better and other.labels.strength == SPARSE)
            chosen, loser = (other, best) if is_rival else (best, other)
            name, rival = (field_name(join.labels.path or "id") for join in (chosen, loser))
            text = (
                f"Ids: the labels' {name} and {rival} both match values in the predictions, but "
                f"pair {percent(share)} of them differently. {rival} may only count rows."
            )
            question = f"Confirm that the labels' {name} names the case, not {rival}."
            yield doubt("ids_unsure", text, *chosen.settings("" if is_sure else question))
            return
    texts, is_unnamed = best.predictions.given, best.labels.rank >= 10
    is_feature = all(map(str.isdigit, texts)) and len({*texts}) < len(texts) < 2 * len({*texts})
    if is_feature and is_unnamed and not names_an_id(best.labels.path):
        question = "Confirm that this names the case, or give both sides a field that does."
        text = (
            f"Ids: only {field_name(best.labels.path)} has the same values on both sides. They are "
            "numbers that repeat now and then, as a feature's do."
        )
        yield doubt("ids_unsure", text, *best.settings(question))
    else:
        yield from best.settings()


def _is_rival(best: Join, other: Join) -> bool:
    """Whether the best may share its values by chance, and the other no more so."""
    own, theirs = best.labels.strength, other.labels.strength
    is_second = other.predictions is not best.predictions  # otherwise it may be a parent's id
    may_be_chance = own < SPARSE or (is_second and best.predictions.strength < SPARSE)
    least = SPARSE if best.labels.rank == 0 else own  # to doubt a name such as `prediction_id`
    if other.labels is best.labels or not may_be_chance or theirs < least:
        return False
    is_text = not any(map(str.isdigit, other.labels.given))
    is_second &= other.predictions.is_unique and other.shared > len(other.labels.values) / 2
    is_alike = (is_text or other.are_namesakes or is_second) and theirs > ROW_COUNTER
    is_unique = other.labels.is_unique or (other.are_namesakes and other.predictions.is_unique)
    return is_unique and (is_alike or all(map(names_an_id, other.paths)))


def reused_ids(found: Survey) -> Iterator[Finding]:
    """The service's finding, with the paths of ids that are unique, if the sample has any."""
    events, sides = found.predictions.events, (found.predictions, found.labels)

    def replaced(key: Key) -> float:
        """A redelivery replaces nothing, and nor does another model version's prediction."""
        by_case = defaultdict(list)
        for id_, event in zip(key.texts, events, strict=True):
            by_case[id_, event.model].append((event.time, event.name))
        return sum(a != b for own in by_case.values() for a, b in pairwise(own)) / len(events)

    for own in (own for own in found.doubts if own.code == "ids_reused"):
        first, second = (Key(OWN, [e.id.decode() for e in side.events], set()) for side in sides)
        unique = [
            join
            for join in possible_joins(
                *(keys_of([e.fields for e in side.events]) for side in sides)
            )
            if all(map(names_an_id, join.paths)) and (join.shared or join.are_namesakes)
            if replaced(join.predictions) <= found.task.alerts.max_replaced_share
            # Two tables' serial keys share values too, but then the old ids differ.
            if join.share_apart(Join(first, second, 0)) <= 0.1
        ]
        question = (
            f"Ids at `{found.task.predictions.id.text}` are used again. Name a field that is "
            "unique to each case, or keep that one if the repeats are corrections."
        )
        best = max(unique, key=lambda join: join.shared, default=None)
        settings = best.settings() if best and best.shared >= LEAST_SHARED else []
        severity = "critical" if settings or replaced(first) > 0.5 else own.severity
        text = f"{own.summary} {own.remedy}"
        yield finding(severity, own.code, text, *(settings or _unknown(question, best)))

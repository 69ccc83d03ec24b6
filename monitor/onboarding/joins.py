"""Chooses the two `id` paths by the values that both sides share, and tests the choice.

Two tables' row counters share all their values, and so do the ids of cases that are numbered. Only
another field that would pair the events differently tells them apart.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from monitor.config.streams import PredictionsConfig
from monitor.decode.formats.unpacker import ROW_MARK
from monitor.decode.records import field_name
from monitor.engine.events import STREAMS
from monitor.findings.wording import percent
from monitor.onboarding.advice import Advice, Cure, Setting, doubt
from monitor.onboarding.fields import ID, MAX_KINDS, are_times, names_an_id, rank, text_of, words
from monitor.onboarding.shapes import OWN, Fields, columns_of
from monitor.syntax.text import is_fraction

ENOUGH_SHARED = 20  # values, to stop the search
LEAST_SHARED = 5  # values, for two fields to be taken for the id
ROW_COUNTER, SERIAL, SPARSE = range(3)  # how little chance could explain a field's shared values

Ids = dict[str, set[str]]  # the values at each path that could be the id


class Join(NamedTuple):
    predictions: str  # a path
    labels: str
    shared: int  # values


def possible_ids(columns: Mapping[str, list[object]], events: int) -> Ids:
    found = {}
    for path, values in columns.items():
        flat = [v for value in values for v in (value if isinstance(value, list) else [value])]
        texts = {text for value in flat if (text := text_of(value)) and not is_fraction(text)}
        is_named = path == OWN or rank(path, ID) is not None
        is_varied = len(texts) > max(MAX_KINDS, len(flat) / 4) and not are_times(values)
        if texts and (is_named or is_varied) and len(values) >= events / 2:
            found[path] = texts
    # The format's own id may come from one of several fields, none of which all events have.
    return {
        path: texts
        for path, texts in found.items()
        if not (texts < found.get(OWN, set()) and len(columns[path]) < len(columns[OWN]))
    }


def without_row(id_: str) -> str:
    return re.sub(f"{ROW_MARK}[0-9]+$", "", id_)


def possible_joins(predictions: Ids, labels: Ids) -> list[Join]:
    """Best first. Names decide among those that share nearly the most values."""
    joins = [Join(p, q, len(a & b)) for p, a in predictions.items() for q, b in labels.items()]
    most = max((join.shared for join in joins), default=0)

    def merit(join: Join) -> tuple[bool, int, int]:
        by_name = _name_rank(join.predictions) + _name_rank(join.labels)
        return join.shared < 0.5 * most, by_name, -join.shared

    return sorted(joins, key=merit)


def _name_rank(path: str) -> int:
    if path == OWN:
        return 1
    own = None if rank(path, ["row_id"]) == 0 else rank(path, ID)
    return (10 if own is None else 2 * own) + 3 * path.startswith("@")


def ids_of(events: Sequence[Fields]) -> Ids:
    found = possible_ids(columns_of(events), len(events))
    return {path: set(map(without_row, ids)) for path, ids in found.items()}


def id_of_rows(rows: Sequence[Fields], config: PredictionsConfig) -> Iterator[Advice]:
    """Each row holds both sides, so an id matters only where it repeats. So may a feature."""
    ids, versions = ids_of(rows), [path.text for path in (config.model, config.version) if path]

    def count(*paths: str) -> int:
        return len({tuple(text_of(row.get(own)) for own in (*paths, *versions)) for row in rows})

    for path, _, _ in possible_joins(ids, ids)[:1]:
        repeats = len(rows) - count(path)
        is_usual = _name_rank(path) <= 1 or re.match(r"id\b", path)
        is_shared = len(ids[path]) < 0.75 * len(rows)  # by the versions
        if is_usual or (not repeats and (names_an_id(path) or is_shared)):
            yield Cure(_settings(Join(path, path, len(ids[path]))))
        elif rank(path, ID) is not None and count(path, config.class_.text) == count(path):
            question = (
                f"If rows with one {field_name(path)} are one case, of which the last row holds, "
                "confirm this. Without it, each row is a case."
            )
            text = f"Ids: {repeats:,} rows repeat their {field_name(path)} and its prediction."
            yield doubt("ids_unsure", text, _settings(Join(path, path, 0), question, is_open=True))


def id_of_streams(
    predictions: Sequence[Fields], labels: Sequence[Fields], pages: Iterable[Sequence[Fields]]
) -> Iterator[Advice]:
    """`pages` has all the predictions. Labels come late, so theirs may lie beyond the first."""
    predicted, labelled = ids_of(predictions), ids_of(labels)
    wanted = set().union(*labelled.values())
    enough = min(ENOUGH_SHARED, max(map(len, labelled.values()), default=0))

    def is_settled() -> bool:
        best, *others = possible_joins(predicted, labelled)
        untried = [own for own in others if own.shared < enough and _are_namesakes(own)]
        is_counter = _strength(labels, best.labels) == ROW_COUNTER
        return best.shared >= enough and not (
            is_counter and any(_is_unique(labels, own.labels) for own in untried)
        )

    for page in pages if predicted and labelled and not is_settled() else ():
        for path, values in ids_of(page).items():
            predicted.setdefault(path, set()).update(values & wanted)
        if is_settled():
            break
    best, *others = possible_joins(predicted, labelled) or [Join("PATH", "PATH", 0)]
    if not best.shared:
        question = "No field's values were found on both sides. Say which names the case."
        yield Cure(_settings(best, question, is_open=True))
        return
    for other in others:
        is_shared = other.shared >= max(LEAST_SHARED, min(enough, len(labelled[other.labels]) / 2))
        shares_most = other.shared > len(labelled[other.labels]) / 2
        is_rival = is_shared and _is_rival(best, other, predictions, labels, shares_most)
        is_default = is_shared and other[:2] == ("id", "id")
        if (is_rival or is_default) and (share := _share_apart(best, other, predictions, labels)):
            is_better = other.predictions != best.predictions and share > 0.5
            is_sure = not is_rival or (is_better and _strength(labels, other.labels) == SPARSE)
            yield _choice(*((other, best) if is_rival else (best, other)), share, is_sure=is_sure)
            return
    if _name_rank(best.labels) >= 10 and not names_an_id(best.labels):
        texts = _column(predictions, best.predictions)
        if all(map(str.isdigit, texts)) and len(set(texts)) < len(texts) < 2 * len(set(texts)):
            question = "Confirm that this names the case, or give both sides a field that does."
            text = (
                f"Ids: only {field_name(best.labels)} has the same values on both sides. They are "
                "numbers that repeat now and then, as a feature's do."
            )
            yield doubt("ids_unsure", text, _settings(best, question, is_open=True))
            return
    yield Cure(_settings(best))


def _is_rival(
    best: Join,
    other: Join,
    predictions: Sequence[Fields],
    labels: Sequence[Fields],
    shares_most: bool,
) -> bool:
    """Whether the best may share its values by chance, and the other no more so."""
    own, theirs = _strength(labels, best.labels), _strength(labels, other.labels)
    if other.labels == best.labels or theirs < own:
        return False
    if _name_rank(best.labels) == 0 and theirs < SPARSE:  # such as `prediction_id`
        return False
    if own == SPARSE == _strength(predictions, best.predictions):
        return False
    if own == SPARSE and other.predictions == best.predictions:  # it may be a parent's id
        return False
    is_named = names_an_id(other.labels) and names_an_id(other.predictions)
    is_text = not any(map(str.isdigit, _column(labels, other.labels)))
    is_second_key = other.predictions != best.predictions and shares_most
    is_second_key &= _is_unique(predictions, other.predictions)
    is_alike = is_text or _are_namesakes(other) or is_second_key
    could_be_id = is_named or (is_alike and theirs > ROW_COUNTER)
    return could_be_id and (
        _is_unique(labels, other.labels)
        or (_are_namesakes(other) and _is_unique(predictions, other.predictions))
    )


def _share_apart(
    best: Join, other: Join, predictions: Sequence[Fields], labels: Sequence[Fields]
) -> float:
    """Of the pairs that the best makes, those that the other does not. A few are taken for none."""
    known = {text_of(e.get(best.predictions)): e.get(other.predictions) for e in predictions}
    differ = [
        text_of(known[id_]) != text_of(label[other.labels])
        for label in labels
        if known.get(id_ := text_of(label.get(best.labels))) is not None and other.labels in label
    ]
    return sum(differ) / len(differ) if sum(differ) > max(1, len(differ) / 100) else 0


def _choice(chosen: Join, other: Join, share: float, *, is_sure: bool) -> Advice:
    name, rival = (field_name(join.labels or "id") for join in (chosen, other))
    text = (
        f"Ids: the labels' {name} and {rival} both match values in the predictions, but pair "
        f"{percent(share)} of them differently. {rival} may only count rows."
    )
    question = "" if is_sure else f"Confirm that the labels' {name} names the case, not {rival}."
    return doubt("ids_unsure", text, _settings(chosen, question, is_open=not is_sure))


def _settings(join: Join, comment: str = "", *, is_open: bool = False) -> list[Setting]:
    comment = comment or f"{join.shared:,} of its values were found on both sides"
    return [
        Setting(f"{stream}.id", path or "PATH", comment, is_open)
        for stream, path in zip(STREAMS, join[:2], strict=True)
        if path != OWN or (is_open and not join.shared)
    ]


def _are_namesakes(join: Join) -> bool:
    return words(join.predictions) == words(join.labels)


def _column(events: Sequence[Fields], path: str) -> list[str]:
    return [text for event in events if (text := text_of(event.get(path)))]


def _is_unique(events: Sequence[Fields], path: str) -> bool:
    texts = _column(events, path)
    return len(set(texts)) > 0.9 * len(texts)


def _strength(events: Sequence[Fields], path: str) -> int:
    """A counter may have a prefix, as in `row-7`, and may lack some rows."""
    parts = [re.fullmatch(r"(\D*)([0-9]{1,18})", text) for text in _column(events, path)]
    numbers = [int(part[2]) for part in parts if part]
    if len(numbers) < max(1, len(parts)) or len(set(numbers)) <= (max(numbers) - min(numbers)) / 2:
        return SPARSE
    return ROW_COUNTER if numbers in (sorted(numbers), sorted(numbers, reverse=True)) else SERIAL

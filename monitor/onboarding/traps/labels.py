"""Labels that are not the truth: marks for "no label", discarded reviews, and several opinions."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from monitor.config.alerting import MATERIAL_SHARE
from monitor.config.task import TaskConfig
from monitor.decode.records import field_name, listed, verbatim
from monitor.findings.finding import Finding
from monitor.findings.wording import percent
from monitor.onboarding.advice import ask, doubt
from monitor.onboarding.fields import chance_if_even, number_of, text_of, words
from monitor.onboarding.shapes import paths_of
from monitor.onboarding.survey import Event, Survey

_NULL = re.compile(r"null|nan|\\N|<na>|#n/a|undefined", re.I)  # no class, even if it is predicted
_NO_LABEL = re.compile(
    r"none|nil|n\W?[ad]\W?|tb[adc]|to ?do|unk(nown)?|missing|pending|skip(ped)?|blank|empty"
    r"|ignored?|void|discard(ed)?|draft|invalid"
    r"|un(labell?ed|annotated|reviewed|rated|assigned|set|sure|clear|certain)"
    r"|un(decided|determined|specified|verified|resolved)|(can ?not|can.t|don.t) \w+"
    r"|(no|not|not yet|to be|needs?|awaiting|in) (label|annot|review|rat|consensus|major|gold"
    r"|answer|data|value|avail|appl|sure|set|known|check|progress)\w*|\W+",
    re.I,
)
_NO_NUMBER = re.compile(r"-[0-9]+|99+|255")  # beside classes that are counted from 0 or 1

_STATUS = re.compile(r"(.*_)?status|(review|annotation|label)_(state|result|action)|state|answer")
_OF_REVIEW = re.compile(r"review|annot|label|qa|qc|audit")
_DROPPED = "discard|skip|draft|retract|withdraw|supersed|ignor|void|unreview|unverif|unconfirm"
_REFUSED = "delet|reject|cancel|pending|invalid|expired|in.?progress|incomplete"
_KEPT = "submit|approv|accept|done|complet|final|confirm|verif|valid|review|annotated|label"
_USUAL = "ok|correct|updat|amend|revis|edit|chang|resolv|clos|finish|success|activ|creat|initial"
_PERSON = re.compile(
    r"(.*_)?(annotator|rater|reviewer|labell?er|worker|judge|coder|grader|expert|user|author|by)"
    r"(_?(id|name|email))?"
)
MAX_STATUSES = 6
# For marks that are in no list of words.
MAX_MARKS = 2
LEAST_MARKED = 5  # pairs
LEAST_MARKED_SHARE = 0.04


def no_label_marks(
    task: TaskConfig, predicted: Counter[str], true: Counter[str], unrelated: Collection[str] = ()
) -> Iterator[Finding]:
    """A class that the model never predicts is no mark by that alone: the model may be poor."""
    mapped = {*task.labels.class_map, *task.class_map, ""}
    marks = [
        name
        for name in sorted(true.keys() - mapped)
        if _NULL.fullmatch(name)
        or (name not in predicted and (name in unrelated or _is_mark(name, true.keys() - {name})))
    ]
    if not marks or len(true) - len(marks) < 2 or task.is_multilabel:
        return
    share, names = sum(true[name] for name in marks) / true.total(), listed(marks, show=verbatim)
    class_map: dict[str, str | None] = {**task.labels.class_map, **dict.fromkeys(marks)}
    question = (
        "Confirm that each label that is mapped to null means that a case has no label. Leave out "
        "any that is a real class, which the model misses."
    )
    yield doubt(
        "no_label_mark",
        f"Labels: {percent(share)} are {names}, which may mark a case without a label.",
        ask("labels.class_map", class_map, question),
    )


def unrelated_labels(found: Survey) -> Iterator[str]:
    """Marks in any language: common labels that are never predicted, and whose cases get the same
    predictions as any others. A real class that the model misses has its own likely mistakes.
    """
    said = {event.id: event.name for event in found.predictions.counted}
    true = {id_: name for id_, name in found.truths.items() if id_ in said}
    predicted, counts = Counter(map(said.get, true)), Counter(true.values())
    unpredicted = counts.keys() - predicted.keys()
    if predicted.keys() - counts.keys() or len(unpredicted) > min(MAX_MARKS, len(predicted) - 1):
        return
    for name in unpredicted:
        own = Counter(said[id_] for id_, label in true.items() if label == name)
        is_next_number = name.isdecimal() and {str(int(name) + n) for n in (-1, 1)} & counts.keys()
        is_common = own.total() >= max(LEAST_MARKED, LEAST_MARKED_SHARE * len(true))
        groups = [(own[each], size) for each, size in predicted.items()]
        if is_common and not is_next_number and chance_if_even(groups) > 0.005:
            yield name


def _is_mark(name: str, others: set[str]) -> bool:
    if _NO_NUMBER.fullmatch(name):
        are_counted = others & {"0", "1"} or not any(map(number_of, others))
        return bool(are_counted) and str(int(name) - 1) not in others
    are_signs = any(re.fullmatch(r"\W+", other) for other in others - {"?", "-"})
    return bool(_NO_LABEL.fullmatch(re.sub(r"[_-](?=\w)", " ", name.strip("_[]()<>")))) and not (
        are_signs and not name[0].isalnum()
    )


def label_status(found: Survey) -> Iterator[Finding]:
    """Beside a prediction, a status is more likely that of the loan or the order."""
    task, events = found.task, found.labels.counted
    is_beside = found.labels.source == found.predictions.source and not task.labels.where
    of_cases = set().union(*(event.fields for event in found.predictions.events[:100]))
    exclude: dict[str, list[str]] = {}
    for path, column in _other_fields(task, events).items():
        classes = defaultdict(set)
        for value, event in zip(column, events, strict=True):
            classes[value].add(event.name)
        is_its_own = bool(_OF_REVIEW.search(path.lower())) or not (is_beside or path in of_cases)
        is_the_outcome = sum(len(own) == 1 for own in classes.values()) > len(classes) / 2
        if 1 < len(classes) <= MAX_STATUSES and not is_the_outcome:
            values = [v for v in sorted(classes) if v and _is_void(words(path), v, is_its_own)]
            # If no status is known for good, the commonest is taken to be.
            usual = Counter(column).most_common(1)[0][0] if len(values) == len(classes) else None
            if values := [value for value in values if value != usual]:
                exclude[path] = values
    if exclude:
        count = sum(any(text_of(e.fields.get(p)) in v for p, v in exclude.items()) for e in events)
        what = " or ".join(f"{listed(v)} at `{p}`" for p, v in exclude.items())
        question = "Confirm that labels with these values do not count. Without this, all do."
        yield doubt(
            "label_status",
            f"Labels: {percent(count / len(events))} have {what}, so they may not be the truth.",
            ask("labels.exclude", exclude, question),
        )


def _is_void(name: str, value: str, is_of_label: bool) -> bool:
    void = f"{_DROPPED}|{_REFUSED}" if is_of_label else _DROPPED
    if value.lower() in ("true", "1", "yes") and re.search(rf"(^|_)({void})[a-z]*$", name):
        return True
    if value.lower() in ("false", "0", "no") and re.search(rf"(^|_)({_KEPT})[a-z]*$", name):
        return is_of_label and not re.search("label$|valid_", name)
    if re.fullmatch(rf"({_DROPPED})[a-z]*", value, re.I):
        return bool(is_of_label or _STATUS.fullmatch(name))
    if _OF_REVIEW.search(name) and re.match(void, value, re.I):
        return True
    if not (is_of_label and _STATUS.fullmatch(name)):
        return False
    is_status = name.endswith("status") or _OF_REVIEW.match(name)
    is_fine = re.match(f"{_KEPT}|{_USUAL}", value, re.I)
    return bool(re.match(void, value, re.I) or (is_status and not is_fine))


def several_opinions(found: Survey) -> Iterator[Finding]:
    """A correction comes later, changes the class, and is rare. Opinions often agree."""
    task, by_id = found.task, defaultdict(list)
    for event in found.labels.counted:
        by_id[event.id].append(event)
    repeated = [own for own in by_id.values() if len(own) > 1]
    split = [own for own in repeated if len({event.name for event in own}) > 1]
    if len(split) < max(2, MATERIAL_SHARE * len(by_id)):
        return
    is_unordered = sum(len({e.time for e in own}) < len(own) for own in split) > len(split) / 2
    is_usual = len(repeated) > len(by_id) / 2
    is_panel = is_usual and sum(map(len, repeated)) > 2.5 * len(repeated)
    fields = _other_fields(task, [event for own in repeated for event in own])
    where: Mapping[str, str] = {"FIELD": "VALUE"}
    for path in sorted(fields, key=lambda path: not _PERSON.fullmatch(words(path))):
        several = [own for own in repeated if len({e.fields.get(path) for e in own}) > 1]
        is_person = _PERSON.fullmatch(words(path))
        is_few = len(set(fields[path])) <= len(repeated) / 2 and (is_unordered or is_panel)
        if len(several) > len(split) / 2 and (is_person or is_few):
            agreeing = sum(len({event.name for event in own}) == 1 for own in several)
            if not is_usual and agreeing < len(several) / 5:
                return
            where = {path: Counter(filter(None, fields[path])).most_common(1)[0][0]}
            break
    else:
        if not (is_panel or (is_usual and is_unordered and len(split) < 0.8 * len(repeated))):
            return
    whose = "" if "FIELD" in where else f" with another {field_name(min(where))}"
    ((path, person),) = where.items()
    covered = sum(any(text_of(e.fields.get(path)) == person for e in own) for own in by_id.values())
    question = (
        "Say whose label holds. For a majority vote, merge each case's labels into one first. "
        "Without this, the last label of a case holds."
    )
    if 0 < covered < len(by_id):
        question += f" The busiest person labelled only {covered:,} of {len(by_id):,} cases."
    kept = {path.text: list(values) for path, values in task.labels.where.items()}
    yield doubt(
        "several_opinions",
        f"Labels: {len(repeated):,} of {len(by_id):,} cases have several{whose}, and those of "
        f"{len(split):,} disagree. If they are opinions and not corrections, their order decides "
        "the scores.",
        ask("labels.where", {**kept, **where}, question),
    )


def _other_fields(task: TaskConfig, events: Sequence[Event]) -> dict[str, list[str]]:
    """Each event's text at the paths that the config does not read."""
    used = {path.text for path in (*task.paths("labels"), task.predictions.class_)}
    paths = (path for path in paths_of(event.fields for event in events) if path not in used)
    return {path: [text_of(event.fields.get(path)) for event in events] for path in paths}

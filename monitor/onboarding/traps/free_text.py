"""Answers in free text, as from an LLM. They would be dropped, or would each become a class."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from monitor.config.alerting import MATERIAL_SHARE
from monitor.decode.class_names import ClassNames
from monitor.decode.records import BadEvent, listed, quoted
from monitor.findings.finding import Finding
from monitor.findings.spellings import bare
from monitor.findings.wording import percent
from monitor.findings.yaml_text import is_writable
from monitor.onboarding.advice import Setting, ask, doubt, finding
from monitor.onboarding.fields import are_scores, text_of
from monitor.onboarding.samples import Sample
from monitor.syntax.text import as_text, is_name

_REFUSAL = re.compile(r"\b(sorry|cannot|can.t|unable|refus\w+|not sure|don.t know)\b", re.I)
_MARKED = re.compile(r"^[\"'`*]")  # quotes or Markdown
_FENCE = r"```\w*\n\s*"
_COLON = r"""["'*]* ?(?:[:=>{]| is:?)[\s"'*`\[]*"""  # between a key and its value
LEAST_ANSWERS = 3
MAX_TEXT_CHARS = 20_000  # that are searched for a class
MAX_SPELLINGS = 200


def wrapped_answers(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    """The class stands within a longer text: in fenced JSON, in a tag, or after `Answer:`."""
    true = sorted({name for name in labels.classes if name}, key=lambda name: (-len(name), name))
    if len(true) < 2 or len(true) > MAX_SPELLINGS or predictions.task.predictions.class_pattern:
        return
    known, chosen = set(map(bare, true)), predictions.path
    are_words = all(re.fullmatch(r"\w+", name) for name in true)
    answer = r"\w+" if are_words else f"(?i:{'|'.join(map(re.escape, true))})"
    read = sum(
        isinstance(value, list | Mapping)
        or (bare(text_of(value)) in known and "```" not in str(value))
        for value in predictions.given
    )
    for path, values in predictions.columns.items():
        texts = [text[:MAX_TEXT_CHARS] for text in values if isinstance(text, str)]
        if len(texts) <= read or (predictions.given and not f"{chosen}.".startswith(f"{path}.")):
            continue
        leads = Counter(
            _FENCE if word is None else rf"\b{word}{_COLON}"
            for text in texts
            for match in re.finditer(rf"(?:{_FENCE}|\b(\w+){_COLON})(?=({answer}))", text)
            for word in [match[1]]
            if bare(match[2]) in known
        )
        for lead, _ in leads.most_common(1):
            has_bare = any(bare(text) in known for text in texts)
            pattern = rf"(?:^\W*(?={answer}\W*$)|{lead})" if has_bare else lead
            pattern += f"({answer})"
            matches = filter(None, (re.search(pattern, text) for text in texts))
            gained = sum(bare(match[1]) in known for match in matches) - read
            if gained >= max(LEAST_ANSWERS, MATERIAL_SHARE * len(texts)):
                question = (
                    "Confirm that your application finds the class in such answers too. This "
                    "pattern does, which raises the scores."
                )
                where = "a code fence" if any("```" in text for text in texts) else "a longer text"
                yield doubt(
                    "answers_wrapped",
                    f"Answers: {percent(gained / len(texts))} hold their class within {where}.",
                    Setting("predictions.class", path, "the whole answer"),
                    ask("predictions.class_pattern", pattern, question),
                )
                return


def free_text(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    task = predictions.task
    answers = Counter(as_text(value) or "" for value in predictions.values)
    others = sum(isinstance(value, list | Mapping) for value in predictions.given)
    are_numbers = others > answers.total() / 10 or are_scores(predictions.values)
    if task.is_multilabel or task.threshold is not None or are_numbers:
        return
    if predictions.source == labels.source:
        del answers[""]  # these may be the rows of labels
    true = [name for name, _ in Counter(labels.classes).most_common() if name and is_writable(name)]
    classes = {bare(name): name for name in reversed(task.classes or true)}
    names = ClassNames(task, "predictions")
    wrong = {t: n for t, n in answers.items() if _name(names, t) not in (task.classes or true)}
    spellings = {text: classes[bare(text)] for text in wrong if bare(text) in classes}
    strays = Counter({text: count for text, count in wrong.items() if text not in spellings})
    if len(classes) < 2 or strays.total() == answers.total():
        return
    most_words = max(len(name.split()) for name in classes)
    prose = Counter({t: n for t, n in strays.items() if task.classes or _is_prose(t, most_words)})
    is_counted = {text: task.counts_invalid and bool(task.classes) for text in prose}
    is_counted[""] = task.unknown_predictions == "wrong"
    unhandled = Counter({text: count for text, count in prose.items() if not is_counted[text]})
    # Even one sentence would become a class, and count in every average over the classes.
    sentences = 0 if task.classes else unhandled.total() - unhandled[""]
    has_prose = _is_material(unhandled.total(), answers) or _is_material(sentences, answers, 1)
    has_spellings = _is_material(sum(map(answers.__getitem__, spellings)), answers) and bool(
        has_prose or task.counts_invalid or _vary(answers, classes)
    )
    if not has_prose and not has_spellings:
        return
    text = "Answers:"
    if has_prose:
        is_rejected = task.classes or set(unhandled) == {""}
        example = next((quoted(own) for own, _ in unhandled.most_common() if own), None)
        what = f"no class, such as {example}" if example else "null, empty or missing"
        text += f" {percent(unhandled.total() / answers.total())} are {what}. " + (
            "If they are rejected, the scores leave them out and are too high."
            if is_rejected
            else "Without a list of classes, each such text becomes a class of its own."
        )
    if has_spellings:
        share = sum(map(answers.__getitem__, spellings)) / answers.total()
        text += (
            f" {percent(share)} are a class in another spelling, such as {quoted(min(spellings))}. "
            "`ignore_case` and `predictions.class_map` count those as that class, which raises the "
            "scores: keep only the spellings that your application accepts too."
        )
    unseen = [t for t, n in strays.most_common() if t not in prose and _is_material(n, answers)]
    if unseen:
        text += f" No label has {listed(unseen, 8)}: add to `classes` any that is a class."
    settings = []
    if task.classes is None:
        comment = "from the sample's labels; add any that are missing"
        settings.append(Setting("classes", sorted(classes.values()), comment))
    if task.unknown_predictions != "wrong" and (has_prose or not task.counts_invalid):
        settings.append(Setting("unknown_predictions", "wrong", "any other answer is a mistake"))
    settings += _spelling(predictions, classes, spellings, true)
    is_sure = has_prose or not settings or not all(setting.is_open for setting in settings)
    yield finding("critical" if is_sure else "warning", "free_text", text, *settings)


def _name(names: ClassNames, text: str) -> str | None:
    try:
        return names.name(text)
    except BadEvent:
        return None


def _is_prose(text: str, most_words: int) -> bool:
    """As against a class that no label in the sample happens to have."""
    if not text or not is_name(text) or _REFUSAL.search(text):
        return True
    words = len(text.split())
    return words > most_words + 2 or (words > 1 and text[-1] in ".!?")


def _is_material(count: int, answers: Counter[str], least: int = LEAST_ANSWERS) -> bool:
    return count >= max(least, MATERIAL_SHARE * answers.total())


def _vary(answers: Counter[str], classes: Mapping[str, str]) -> bool:
    """A program spells each class in one way, though it may not be the labels' way."""
    ways = defaultdict(list)
    for text in answers:
        ways[bare(text)].append(text)
    has_stops = any(t.endswith(".") and t != name for c, name in classes.items() for t in ways[c])
    return has_stops or sum(len(ways[name]) > 1 for name in classes) > 1


def _spelling(
    predictions: Sample, classes: Mapping[str, str], spellings: dict[str, str], true: list[str]
) -> Iterator[Setting]:
    task = predictions.task
    of_labels = {name: classes[bare(name)] for name in true if bare(name) in classes}
    if any(text.endswith(".") for text in spellings):
        spellings = {f"{name}.": name for name in classes.values() if name[-1] != "."} | spellings
    folded = [name.casefold() for name in task.classes or classes.values()]
    can_fold = len(set(folded)) == len(folded)
    if can_fold and not task.ignore_case:
        yield Setting("ignore_case", "true", "letter case does not matter")
    fold = str.casefold if can_fold else str
    for stream, found, own in (
        ("predictions", spellings, task.predictions.class_map),
        ("labels", of_labels, task.labels.class_map),
    ):
        new = {
            fold(text): name
            for text, name in list(found.items())[:MAX_SPELLINGS]
            if fold(text) != fold(name) and is_name(text) and is_writable(text)
        }
        if new.keys() - own.keys():
            kept = {text: name for text, name in own.items() if name}
            is_asked = stream == "predictions" and any(_MARKED.search(text) for text in new)
            comment = "plain spellings of the classes"
            if stream == "predictions":
                comment = (
                    "These answers would count as their class, which raises the scores. Keep only "
                    "those that your application accepts too."
                )
            yield Setting(f"{stream}.class_map", kept | new, comment, is_asked)

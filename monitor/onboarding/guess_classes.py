"""The settings that name the classes, and questions on how the two sides spell them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import mode
from typing import Any

from msgspec import UNSET

from monitor.decode.records import listed, verbatim
from monitor.engine.events import INVALID
from monitor.findings.finding import Finding
from monitor.findings.spellings import respellings
from monitor.findings.wording import percent
from monitor.onboarding.advice import Setting, ask, doubt, offer
from monitor.onboarding.fields import (
    YES_AND_NO,
    are_scores,
    is_part_of_one,
    mostly,
    number_of,
    numbers_of,
    text_of,
    writable,
)
from monitor.onboarding.samples import Sample
from monitor.syntax.text import as_text, is_fraction, natural, without_zero_fraction

LEAST_FOR_TOP_K = 5  # classes
LEAST_MISSED = 4  # events of a class that the other side would have had, before it is odd


def guess_classes(predictions: Sample, labels: Sample) -> Iterator[Setting]:
    constant = labels.task.labels.constant
    predicted, true = predictions.names, [constant] if constant else labels.names
    has_signs = ["-1", "1"] in (predicted, true)  # then 1 need not mean `true`
    if mostly(numbers_of, predictions.given):
        yield from _for_vectors(predictions.given, true)
    elif are_scores(predictions.given):
        yield from _for_scores(predictions.given, true)
    elif mostly(numbers_of, labels.given):
        yield from _for_vectors(labels.given, predicted)
    elif (class_map := respellings(predicted, true)) and not has_signs:
        yield Setting("class_map", class_map, "these look like two spellings of one class")
    elif len(true) == 1 and len(predicted) == 2 and true[0] not in predicted:
        rarer = min(predicted, key=list(map(text_of, predictions.given)).count)
        question = "The labels have one value, which no prediction has. Say which class it means."
        yield ask("class_map", {true[0]: rarer}, question)


def by_position(width: int, names: list[str], noun: str = "class") -> Setting:
    """`classes` for vectors of that width. `names` are those that the events give elsewhere."""
    positions = list(map(str, range(width)))
    if set(names) <= set(positions):
        comment = "the positions in each vector; the events give them no names"
        return Setting("classes", positions, comment)
    question = (
        f"The events hold vectors of {width} numbers, and do not say which {noun} each position "
        f"is. List the {noun} names in the model's order."
    )
    return ask("classes", (names + [f"{noun}{at}" for at in positions])[:width], question)


def _for_vectors(values: Sequence[Any], others: list[str]) -> Iterator[Setting]:
    """`others` are the classes that the other side names."""
    vectors = list(filter(numbers_of, values))
    if not (named := [vector for vector in vectors if isinstance(vector, Mapping)]):
        yield by_position(mode(map(len, vectors)), others)
        return
    orders = Counter(map(tuple, named))
    names = writable(text_of(key) for order, _ in orders.most_common() for key in order)
    if len(names) < 2:
        return
    # The model may have more classes than each mapping names.
    are_short = mostly(lambda own: sum(own.values()) < 0.97, named, 0.1)
    vary = len(set(map(frozenset, orders))) > 1
    if not (are_top_few := mostly(is_part_of_one, named, 0.9) and (are_short or vary)):
        yield Setting("classes", names, "as the events name them; any other is rejected")
    if are_top_few or len(names) >= LEAST_FOR_TOP_K:
        k = str(min(5, max(2, len(names) - 2), max(map(len, named))))
        yield offer("top_k", [k], f"For how often the true class is among the likeliest {k}:")
    if class_map := {k: v for k, v in respellings(others, names).items() if k not in names}:
        yield Setting("class_map", class_map, "other spellings of those")
    elif others and not set(others) & set(names):
        question = "The other side names its classes differently. Pair them correctly."
        yield ask("class_map", dict(zip(others, names, strict=False)), question)


def _for_scores(scores: Sequence[object], true: list[str]) -> Iterator[Setting]:
    if pair := next((own for own in YES_AND_NO if set(true) <= set(own)), None):
        yield Setting("classes", pair)
        yield Setting("positive_class", pair[1], "the class that a high score means")
    else:
        pair = ["negative", *true] if len(true) == 1 else true[:2]
        question = f"A score needs two classes, and the labels have {len(true)}. Name the two."
        yield Setting("classes", pair) if len(true) == 2 else ask("classes", pair, question)
        yield ask("positive_class", pair[1], "Say which class a high score means.")
    question = (
        "Predictions are scores, and the events do not say from which threshold up the positive "
        "class is predicted. Give the one that your application uses."
    )
    if len(scores) >= 20 and all(0.5 <= (number_of(score) or 0) <= 1 for score in scores):
        question += (
            " None is under 0.5: if they are confidences, point `class` at the class instead."
        )
    yield ask("threshold", "0.5", question)


def missed(own: Counter[str], other: Counter[str]) -> dict[str, float]:
    """The classes of one side only, with the number of events that the other would have had."""
    return {n: count * other.total() / own.total() for n, count in own.items() if n not in other}


def different_names(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    """Each side has classes that the other lacks. A poor model explains that of one side only."""
    task = predictions.task
    if task.classes or task.is_multilabel:
        return
    predicted, true = (
        Counter(name for name in side.classes if name and name != INVALID)
        for side in (predictions, labels)
    )
    unlabelled, unpredicted = missed(predicted, true), missed(true, predicted)
    if not unlabelled or not unpredicted:
        return
    shares = [
        sum(counts[name] for name, due in only.items() if due >= LEAST_MISSED) / counts.total()
        for counts, only in ((predicted, unlabelled), (true, unpredicted))
    ]
    is_disjoint = predicted.keys().isdisjoint(true)
    is_one_for_one = len(predicted) == len(true) and max(shares) >= 0.1
    if not (is_disjoint or is_one_for_one or min(shares) >= 0.05):
        return
    # A number that both sides have may yet mean two classes, as a detector's 1 means "normal".
    are_numbers = None not in map(number_of, {*predicted, *true})
    sources, targets = (
        sorted(own, key=natural)
        for own in ((predicted, true) if are_numbers else (unlabelled, unpredicted))
    )
    truths = dict(zip(labels.cases, labels.classes, strict=True))
    pairs = Counter(zip(predictions.classes, map(truths.get, predictions.cases), strict=True))
    names: dict[str, str] = {}
    for (source, target), _ in pairs.most_common():
        if source in sources and target in targets:
            names[sources.pop(sources.index(source))] = targets.pop(targets.index(target))
    names |= zip(sources, targets, strict=False)
    class_map = {name: names[name] for name in sorted(names, key=natural) if names[name] != name}
    key, own = "class_map", task.class_map
    if not is_disjoint:
        key, own = "predictions.class_map", task.predictions.class_map
    question = (
        "Predictions and labels name their classes differently. Pair them correctly. The pairs "
        "below are only those that agree most often."
    )
    only_said, only_true = (listed(sorted(s), 8, verbatim) for s in (unlabelled, unpredicted))
    text = f"Classes: only predictions have {only_said}, and only labels have {only_true}."
    yield doubt("class_names_differ", text, ask(key, {**own, **class_map}, question))


def decimal_codes(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    """Unless `classes` lists them, 345.1 is taken for a score, and 250.0 and 250.00 for 250."""
    predicted, true = (Counter(filter(None, map(as_text, s.given))) for s in (predictions, labels))
    spellings = defaultdict(set)
    for text in {*predicted, *true}:
        spellings[without_zero_fraction(text)].add(text)
    known = [name for name, texts in spellings.items() if not texts.isdisjoint(true)]
    shared = sum(predicted[text] for name in known for text in spellings[name])
    if shared <= predicted.total() / 2 or predictions.task.is_multilabel:
        return
    fractions = [n for n in known if is_fraction(n) and n in predicted]
    # A table that was put together from parts spells every class in two ways.
    merged = [n for n, own in spellings.items() if len(own & true.keys()) > 1]
    is_sure = bool(fractions) or any(len(spellings[name] - {name}) > 1 for name in merged)
    are_whole = all(name.lstrip("-").isdigit() for name in spellings)
    if not fractions and (not merged or len(merged) == len(known) or (are_whole and not is_sure)):
        return
    names = set(predictions.task.classes or ())
    for name, texts in spellings.items():
        names |= texts if name in merged or len(texts) == 1 else {name}
    examples = listed(sorted(spellings[merged[0]]) if merged else fractions[:1], show=verbatim)
    fate = "one class" if merged else "scores"
    comment = "each as it is spelled; add any that are missing"
    if not is_sure:
        comment = f"Confirm that {examples} are different classes, and add any that are missing."
    if names != set(predictions.task.classes or ()):
        text = f"Classes: codes such as {examples} are taken for {fate}, unless they are listed."
        setting = Setting("classes", sorted(sorted(names), key=natural), comment, not is_sure)
        yield doubt("decimal_codes", text, setting)


def omitted_class(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    """Protobuf's JSON leaves out a 0, a `false` and the first value of an enum."""
    for side, other in (predictions, labels), (labels, predictions):
        own, others = ({text_of(value) for value in each.given} for each in (side, other))
        if any(isinstance(value, list | Mapping) for value in side.given) or not own:
            continue
        absent, lacking = side.sent.count(UNSET), sorted(others - own - {""})
        is_counted = own == {"true"} or ("1" in own and all(map(str.isdigit, own)))
        if not lacking and is_counted and "0" not in own and UNSET in other.sent:
            lacking = ["false" if own == {"true"} else "0"]
        zeros = [name for name in lacking if name in ("0", "false")]
        is_enum = side is predictions and len(lacking) == 1 and own < others
        due = sum(text_of(value) in lacking for value in other.given) / max(1, len(other.given))
        is_due = absent >= max(LEAST_MISSED, due * len(side.sent) / 4)
        if side.config.missing_class or not (absent and (zeros or (is_enum and is_due))):
            continue
        name = (zeros or lacking)[0]
        question = f"Confirm that an event without a class means {verbatim(name)}."
        yield doubt(
            "class_omitted",
            f"Classes: {percent(absent / len(side.sent))} of the {side.stream} have none, and none "
            f"has {verbatim(name)}. The producer may leave out a default, as Protobuf does.",
            ask(f"{side.stream}.missing_class", name, question),
        )

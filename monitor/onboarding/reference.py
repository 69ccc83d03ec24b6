"""`init --reference`: the baseline for drift that a scored validation set gives."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from monitor.config.alerting import MATERIAL_SHARE
from monitor.config.schema import Config
from monitor.config.sections import JoinConfig
from monitor.config.task import TaskConfig
from monitor.decode.records import listed
from monitor.engine.confusion import Confusion, WeightSums
from monitor.engine.events import INVALID, SEPARATOR, STREAMS, Stream
from monitor.engine.windows import ALL
from monitor.errors import UsageError
from monitor.findings.finding import Finding
from monitor.findings.spellings import bare
from monitor.findings.wording import counted, decimal, model_title
from monitor.onboarding.advice import Setting, note, offer, warning
from monitor.onboarding.draft import Draft
from monitor.onboarding.history import count_events
from monitor.onboarding.samples import Effort, OpenSource, describe
from monitor.onboarding.survey import Survey
from monitor.scores.summary import Summary

LEAST_PAIRS = 20  # of a class, for its recall to be worth more than learning it
MOST_SHARES = 20  # classes whose shares are offered
# Until these are answered, it is unknown which of the pairs are right.
_DECIDING = "class", "class_map", "classes", "constant", "kind", "positive_class", "threshold"
_PLAIN = "Give it the columns `prediction` and `label`, with the classes as the events name them."


class Reference(NamedTuple):
    matrix: Confusion
    rows: int


def read_reference(
    config: Config, draft: Draft, sources: Mapping[Stream, OpenSource], effort: Effort
) -> Reference:
    """`draft` is what `init` makes of the reference itself, which has its own columns."""
    where = f"--reference: {describe(sources['labels'])}"
    for own in draft.questions:
        if own.key.rpartition(".")[2] in _DECIDING:
            raise UsageError(f"{where} leaves `{own.key}` open: {own.comment} {_PLAIN}")
    task = draft.task()
    undated = {stream: replace(task.stream(stream), time=None) for stream in STREAMS}
    task = replace(task, **undated, join=JoinConfig(), time_basis=None)
    snapshot, _ = count_events(config, task, sources, effort)
    if len(snapshot.counts) > 1:
        versions = listed(map(model_title, snapshot.models), most=3)
        raise UsageError(f"{where} has several model versions: {versions}. Keep the rows of one.")
    for counts in snapshot.counts.values():
        matrix = Summary(counts.totals[ALL], snapshot.dictionary, task.rules()).confusion
        if matrix.pairs:
            return Reference(matrix, max(snapshot.health.events.values()))
    raise UsageError(f"{where} has no prediction with a label. {_PLAIN}")


def baseline(reference: Reference, task: TaskConfig, found: Survey | None) -> Iterator[Finding]:
    """For the task that reads the events, of which `found` is a survey."""
    matrix, rows = reference
    if matrix.is_multilabel != task.is_multilabel:
        has, lacks = ("it", "the events") if matrix.is_multilabel else ("the events", "it")
        raise UsageError(
            f"--reference: a case has a list of tags in {has}, but one class in {lacks}. Write "
            "both alike, with tags as JSON lists."
        )
    seen = [*found.labels.classes, *found.predictions.classes] if found else []
    known = {tag for name in seen for tag in name.split(SEPARATOR)} - {"", INVALID}
    known = set(task.classes or known | set(filter(None, [task.join.implied_label])))
    names = _names_in_events([name for name in matrix.classes if matrix.true[name]], task, known)
    strangers, unseen = sorted({*names.values()} - known), sorted(known - {*names.values()})
    if known and known.isdisjoint(names.values()):
        raise UsageError(
            f"--reference: its classes are {listed(strangers)}, but the events have "
            f"{listed(unseen)}. {_PLAIN}"
        )
    right, whole = (defaultdict[str, WeightSums](WeightSums) for _ in range(2))
    for name, own in names.items():
        if own in known or not task.classes:
            sums = matrix.weight_sums[name]
            right[own] = right[own].plus(sums.right)
            whole[own] = whole[own].plus(sums.right).plus(sums.missed)
    # With weights, the number of equal pairs that would say as much.
    sizes = {name: round(own.weight**2 / own.squares) for name, own in sorted(whole.items())}
    support = {name: size for name, size in sizes.items() if size >= LEAST_PAIRS}
    if not support:
        raise UsageError(f"--reference: no class has {LEAST_PAIRS} pairs. Give a larger file.")
    recall = {name: f"{right[name].weight / whole[name].weight:.4f}" for name in support}
    settings = [
        Setting("drift.baseline_recall", recall, "in the reference"),
        Setting(
            "drift.baseline_support", {n: str(size) for n, size in support.items()}, "its pairs"
        ),
    ]
    if not (task.is_multilabel or strangers or unseen or len(whole) > MOST_SHARES):
        shares = {name: f"{whole[name].weight / matrix.total:.4f}" for name in sizes}
        why = "Only if the reference has the classes in their real shares, and was not rebalanced:"
        settings.append(offer("drift.baseline_shares", shares, why))
    text = (
        f"Reference: {counted(matrix.pairs, 'pair')}, with an accuracy of "
        f"{decimal(matrix.right / matrix.total)}. Each class is held to its recall there from the "
        "first day. The mix of classes is learned from the events."
    )
    if matrix.weights is not matrix.cells:
        text += (
            " The pairs are weighted, so a class's support is as many equal ones as say as much."
        )
    elif task.is_weighted:
        text += " Unlike the events, it is not weighted. If it should be, add `sample_weight`."
    if renamed := {name: own for name, own in names.items() if name != own}:
        text += f" Its {listed(renamed)} stand for the events' {listed(renamed.values())}."
    if learners := sorted({*sizes, *unseen} - {*support}):
        text += (
            f" These have under {LEAST_PAIRS} pairs in it, and learn their own: {listed(learners)}."
        )
    yield note("reference", text, *settings)
    if rows - matrix.pairs > MATERIAL_SHARE * rows:
        yield warning(
            "reference_rows",
            f"Reference: {rows - matrix.pairs:,} of its {rows:,} rows are left out. They lack a "
            "class, repeat an id or are excluded. If they are mistakes, the recalls are too high.",
        )
    if strangers:
        fate = "They are left out, as they are not in `classes`." if task.classes else ""
        yield warning(
            "reference_classes",
            f"Reference: the sample of the events lacks {listed(strangers)}. "
            f"{fate or 'If the events spell one differently, correct it under `drift`.'}",
        )


def _names_in_events(names: list[str], task: TaskConfig, known: set[str]) -> dict[str, str]:
    spellings = {own: own for own in sorted(known)} | task.class_map | task.labels.class_map
    by_bare = {bare(spelling): own for spelling, own in spellings.items()}
    return {name: spellings.get(name) or by_bare.get(bare(name)) or name for name in names}

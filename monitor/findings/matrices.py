"""Confusion matrices of some buckets, read only as far as one segment or class needs."""

from monitor.engine.confusion import Confusion
from monitor.engine.counts import confusion
from monitor.engine.names import Dictionary
from monitor.engine.sparse_counts import LazySum, SparseCounts, total
from monitor.findings.view import TaskView
from monitor.scores.summary import Summary


def of_all(task: TaskView, counts: LazySum) -> Confusion:
    return Summary(counts, task.snapshot.dictionary, task.rules).confusion


def of_slice_value(task: TaskView, counts: LazySum, name: str, value: str) -> Confusion:
    dictionary, key = task.snapshot.dictionary, task.config.slices[name].text
    own = {code: each for code, each in dictionary.slice_values.items() if each == (key, value)}
    found = Summary(counts, Dictionary(dictionary.classes, own), task.rules).slices(key)
    return found.get(value) or Confusion({})


def of_class(task: TaskView, counts: LazySum, name: str) -> Confusion:
    """Its row and its column, which is all that its scores go by."""
    classes, kept = task.snapshot.dictionary.classes, []
    code = classes.index(name) if name in classes else -1
    for layout in (confusion.LAYOUT, confusion.WEIGHTS_LAYOUT):
        own = total([layout.of(vector) for vector in counts])
        truths, predicted, *_ = layout.read((own,))
        is_kept = (truths == code) | (predicted == code)
        kept.append(SparseCounts(own.keys[is_kept], own.values[is_kept]))
    return of_all(task, tuple(kept))

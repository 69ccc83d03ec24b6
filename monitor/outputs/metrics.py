"""The text of /metrics. prometheus-client escapes every label anew, which is too slow."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache

from prometheus_client.utils import floatToGoString

from monitor import __version__
from monitor.findings.families import Labels
from monitor.findings.view import TaskView
from monitor.outputs import gauges
from monitor.outputs.health_metrics import HELPS, HISTOGRAM, count_rows, reading_rows
from monitor.outputs.score_metrics import Point, Row, finding_rows, points, score_points

PREFIX = "classifier_"
HEALTH = "monitor_"  # after the prefix
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


@cache
def helps() -> Mapping[str, str]:
    """By name without the prefix. A service declares the further ones that it has."""
    return gauges.helps() | {HEALTH + name: text for name, text in HELPS.items()}


def render_metrics(tasks: Sequence[TaskView], of_process: Iterable[Row] = ()) -> bytes:
    scores, texts = list[Point](), {**helps()}
    health = points([({"version": __version__}, {"build_info": 1}), *of_process])
    for task in tasks:
        rows = [*reading_rows(task)]
        if task.serving.exports and not task.serving.withheld:
            hidden = Counter[str]()
            scores += score_points(task, hidden) + points(finding_rows(task))
            rows += count_rows(task, hidden)
        for name, text, samples in task.serving.families:
            texts[HEALTH + name] = text
            rows += [(labels, {name: value}) for labels, value in samples]
        health += points(rows, {"task": task.name})
    return exposition([*scores, *((HEALTH + name, own, n) for name, own, n in health)], texts)


def exposition(found: Iterable[Point], texts: Mapping[str, str], ending: str = "") -> bytes:
    """`ending` follows each value. Names must be valid as they are."""
    lines, histogram = defaultdict[str, list[str]](list), HEALTH + HISTOGRAM
    last, text = None, ""  # most points have the labels of the one before
    for name, labels, value in found:
        if labels is not last:
            last, text = labels, _labels(labels)
        family = histogram if name.startswith(histogram) else name
        lines[family].append(f"{PREFIX}{name}{text} {number(value)}{ending}\n")
    parts = []
    for name, own in lines.items():
        kind = (
            "histogram" if name == histogram else "counter" if name.endswith("_total") else "gauge"
        )
        parts += [heading(name, texts[name], kind), *own]
    return "".join(parts).encode()


def heading(name: str, text: str, kind: str = "gauge") -> str:
    return f"# HELP {PREFIX}{name} {text}.\n# TYPE {PREFIX}{name} {kind}\n"


def series(name: str, labels: Labels) -> str:
    return f"{PREFIX}{name}{_labels(labels)}"


def _labels(labels: Labels) -> str:
    return "{" + ",".join(map(_label, sorted(labels.items()))) + "}"


def number(value: float) -> str:
    return str(floatToGoString(value))  # type: ignore[no-untyped-call]


@lru_cache(10_000)
def _label(label: tuple[str, str]) -> str:
    return f'{label[0]}="{label[1].translate(_ESCAPES)}"'

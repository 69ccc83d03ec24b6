"""Fills the template. Everything is escaped, and the policy lets only our own script run."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import jinja2

from monitor import __version__
from monitor.core import scores
from monitor.core.confusion import Confusion
from monitor.core.drift.status import DriftReport
from monitor.core.events import SEPARATOR
from monitor.core.scores import Score
from monitor.core.snapshot import WindowStatus
from monitor.core.summary import Summary
from monitor.publish import caveats, doubts, probability_tables, wording
from monitor.publish.page import charts, diagnosis
from monitor.publish.view import TaskView
from monitor.syntax.times import format_time

WORST = 5
MIN_SLICE_PAIRS = 30

_SCRIPT = (resources.files(__package__) / "refresh.js").read_text()
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
POLICY = (
    f"default-src 'none'; script-src 'sha256-{_SCRIPT_HASH}'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
)

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("monitor.publish", "page"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: wording.printable(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals |= {"wording": wording, "diagnosis": diagnosis, "charts": charts}
_environment.globals |= {"probabilities": probability_tables, "scores": scores}
_environment.globals |= {"caveats": caveats, "doubts": doubts}
_environment.filters |= {
    "decimal": wording.decimal,
    "amount": wording.amount,
    "percent": wording.percent,
    "duration": wording.duration,
    "count": "{:,}".format,
    "time": lambda time: format_time(time).replace("T", " ").replace("Z", " UTC"),
}


@dataclass(frozen=True)
class ModelCard:
    task: TaskView
    model: str
    window: WindowStatus

    @property
    def summary(self) -> Summary:
        return self.task.windows[self.window.name][self.model]

    @property
    def drift(self) -> DriftReport:
        return self.task.snapshot.drift[self.model]

    def headline(self) -> list[Score]:
        return scores.bounded_headline_scores(self.summary.confusion, self.task.config.betas)

    def trends(self) -> list[charts.Trend | None]:
        return charts.trends(self.task, self.window, self.model)

    def heat_map(self) -> dict[str, dict[str, charts.HeatCell]]:
        return charts.heat_map(self.summary.confusion, self.task.classes(self.model))

    def is_ignored(self) -> bool:
        return self.model.partition(SEPARATOR)[2] in self.task.config.alerts.ignore_versions

    def worst_classes(self) -> list[str]:
        """Those in alarm or with an objective, then those with the lowest F1."""
        confusion, objectives = self.summary.confusion, self.task.config.alerts.class_objectives
        first = {*self.drift.status.class_alarms, *objectives}
        ranked = sorted(
            confusion.classes, key=lambda c: (c not in first, scores.fbeta(confusion, c, 1) or 0)
        )
        return ranked[:WORST]

    def further_scores(self) -> list[tuple[str, float | None]]:
        """Those that only some tasks have."""
        summary, config = self.summary, self.task.config
        secondary = scores.secondary_scores(summary.confusion, ())
        found = [(wording.score_title(s), s.value) for s in secondary if s.definition.for_tags]
        found += [(f"Top-{k} accuracy", summary.top_k_accuracy(k)) for k in config.top_k]
        for name in self.task.classes(self.model)[:1] if config.predictions.value else ():
            found += [
                (f"{wording.score_title(score)} of {name} by amount", score.value)
                for score in scores.class_scores(summary.amounts, name, ())
                if score.name in scores.BY_AMOUNT
            ]
        return found

    def missed_objectives(self) -> list[tuple[str, Score, float]]:
        """Of classes and slices: whose it is, the score, and the objective."""
        config, confusion = self.task.config, self.summary.confusion
        found = [
            (name, score, objective)
            for name, objectives in config.alerts.class_objectives.items()
            for score in scores.bounded_class_scores(confusion, name, ())
            for wanted, objective in objectives.items()
            if wanted == score.name
            and max(confusion.support[name], confusion.predicted_pairs[name])
            >= config.alerts.min_class_support
        ]
        for name, path in config.slices.items() if config.alerts.slice_objectives else ():
            found += [
                (f"{name} = {value}", score, config.alerts.slice_objectives[score.name])
                for value, part in self.summary.slices(path.text).items()
                if part.pairs >= config.alerts.min_pairs
                for score in scores.bounded_headline_scores(part, config.betas)
                if score.name in config.alerts.slice_objectives
            ]
        return [row for row in found if row[1].is_under(row[2])]

    def worst_slices(self) -> list[tuple[str, str, Confusion]]:
        """By macro-F1, but tiny slices last: they are the worst by chance."""
        slices = [
            (name, value, part)
            for name, path in self.task.config.slices.items()
            for value, part in self.summary.slices(path.text).items()
        ]
        slices.sort(
            key=lambda row: (row[2].pairs < MIN_SLICE_PAIRS, scores.macro_fbeta(row[2], 1) or 0)
        )
        return slices[:WORST]


def render_page(tasks: Sequence[TaskView], window: str | None) -> bytes:
    """A task that has no window of that name shows the one that its alerts use."""
    sections = []
    for task in tasks:
        windows = {each.name: each for each in task.snapshot.windows}
        shown = windows.get(window or "", windows[task.config.alert_window])
        models = sorted(task.models[: max(1, task.config.export.models)])
        sections.append((task, shown, [ModelCard(task, model, shown) for model in models]))
    page = _environment.get_template("page.html").render(
        sections=sections,
        script=_SCRIPT,
        version=__version__,
    )
    return page.encode()

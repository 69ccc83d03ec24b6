"""`monitor.evaluate`: the command of that name, as a function."""

import html
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
from river.metrics import ConfusionMatrix

from monitor.cli.evaluate.command import as_text, blocks
from monitor.cli.evaluate.notes import with_file_findings
from monitor.cli.evaluate.replay import FileJob, Replay, open_replay
from monitor.cli.options import parsed
from monitor.config.load import config_path, load_config, parse_config
from monitor.config.schema import Config, choose_task
from monitor.config.values import parse_time
from monitor.engine.events import INVALID, STREAMS, Stream, split_model
from monitor.engine.windows import ALL
from monitor.errors import UsageError
from monitor.findings.view import TaskView
from monitor.findings.wording import model_title
from monitor.logs import allow_quotes
from monitor.outputs.page.render import render_file
from monitor.outputs.report import json_report
from monitor.outputs.schema import to_json
from monitor.sources.files.parquet import Frame, write_frame
from monitor.sources.files.parts import Inputs

FilePath = str | os.PathLike[str]
Events = Frame | FilePath | Sequence[FilePath]


class _WithInvalid(ConfusionMatrix):
    @property
    def classes(self) -> list[str]:
        """An invalid answer is a mistake, but no class to average over."""
        return [name for name in super().classes if name != INVALID]


class Report:
    """What `evaluate` found. It prints as the command's tables, and a notebook shows its page."""

    def __init__(self, replay: Replay, view: TaskView) -> None:
        self._replay = replay
        self._view = view

    def to_dict(self) -> dict[str, Any]:
        """What `monitor evaluate --format json` prints."""
        report: dict[str, Any] = json.loads(to_json(json_report(self._view, self._replay.ignored)))
        return report

    def confusion_matrix(
        self, window: str = ALL, *, model: str | None = None, version: str | None = None
    ) -> ConfusionMatrix:
        """What the scores are made from: weighted, and corrected for label delay if they are.

        Classes are text. `model` and `version` choose among several model versions.
        """
        if self._view.config.is_multilabel:
            raise UsageError("Tags have no confusion matrix. Each tag's scores are in to_dict().")
        if (summaries := self._view.windows.get(window)) is None:
            raise UsageError(f"{window!r} is not one of {', '.join(self._view.windows)}.")
        chosen = [
            summary.confusion
            for key, summary in summaries.items()
            if model in (None, split_model(key)[0]) and version in (None, split_model(key)[1])
        ]
        if len(chosen) != 1:
            known = "; ".join(sorted(map(model_title, summaries))) or "there is none"
            raise UsageError(f"Choose one model version with `model` and `version`: {known}.")
        kind = _WithInvalid if chosen[0].invalid else ConfusionMatrix
        matrix = kind()  # type: ignore[no-untyped-call]
        for cell, weight in chosen[0].weights.items():
            matrix.update(*cell, weight)  # type: ignore[no-untyped-call]
        matrix.n_samples = chosen[0].pairs
        return matrix

    def __repr__(self) -> str:
        return as_text(blocks(self._replay, self._view, ALL, None), is_plain=True)

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and scripts cannot reach the notebook."""
        page = html.escape(render_file(self._view, ALL, is_framed=True).decode())
        return (
            f'<iframe title="classifier-monitor" sandbox="allow-scripts" srcdoc="{page}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )


def evaluate(
    predictions: Events,
    labels: Events | None = None,
    *,
    config: FilePath | Mapping[str, Any] | None = None,
    at: str | date | None = None,
    task: str | None = None,
) -> Report:
    """Score predictions against their labels, as the command `monitor evaluate` does.

    Args:
        predictions: A pandas, polars or Arrow table, a path, or a list of paths.
        labels: The same. Without them, `predictions` holds the labels too.
        config: A path, a mapping of a whole config, or a mapping of one task's keys. Without
            it: ./config.yaml, else the defaults.
        at: Score as of this time, and not that of the newest event. Without a zone it is UTC.
        task: Which task, if the config has several.

    Raises:
        UsageError: The config or the events have to change. The message says how.
        MonitorError: Something else failed, such as the writing of scratch files.
    """
    settings = _config(config)
    name = choose_task(settings, task)
    time = None if at is None else parsed("at", parse_time, str(at))
    allow_quotes(settings.http.show_ids)
    with tempfile.TemporaryDirectory(prefix="monitor-") as scratch:
        inputs = _inputs(predictions, labels, Path(scratch))
        job = FileJob(name, settings.tasks[name], inputs, time, settings.http.show_ids)
        with open_replay(job, shows_progress=False) as replay:
            return Report(replay, with_file_findings(replay, replay.run()))


def _config(given: FilePath | Mapping[str, Any] | None) -> Config:
    if not isinstance(given, Mapping):
        return load_config(config_path(None if given is None else Path(given)))
    if given.keys().isdisjoint(Config.__struct_fields__):
        given = {"tasks": dict.fromkeys(Config().tasks, given)}
    plain = msgspec.to_builtins(dict(given), enc_hook=_builtin)
    return parse_config(json.dumps(plain, ensure_ascii=False))


def _builtin(value: object) -> object:
    """Classes and costs that were taken from a table are numpy's."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _inputs(predictions: Events, labels: Events | None, scratch: Path) -> Inputs:
    paths, names = dict[Stream, list[Path]](), dict[Path, str]()
    for stream, given in zip(STREAMS, (predictions, labels), strict=True):
        own: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
        if stream == "labels" and (given is None or given is predictions):
            paths[stream] = paths["predictions"]
        elif own and all(isinstance(each, str | os.PathLike) for each in own):
            paths[stream] = [Path(each).expanduser() for each in own]
        else:
            paths[stream], names[scratch / stream] = [scratch / stream], f"the table `{stream}`"
            write_frame(given, scratch / stream, stream)
    return Inputs(paths, names=names)

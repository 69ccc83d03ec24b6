"""Every wrong case, as CSV."""

import contextlib
import csv
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from monitor.config.task import TaskConfig
from monitor.engine.mistakes import Mistakes
from monitor.errors import MonitorError, UsageError
from monitor.outputs.cases import described
from monitor.syntax.text import spreadsheet_text

_COLUMNS = ("id", "model", "model_version", "true_class", "predicted_class")


@contextlib.contextmanager
def mistakes_file(
    path: Path, config: TaskConfig, inputs: Iterable[Path]
) -> Iterator[Callable[[Mistakes], None]]:
    if path.exists() and any(own.exists() and path.samefile(own) for own in inputs):
        raise UsageError(f"--mistakes: {path} is one of the input files. Name another.")
    header = [*_COLUMNS, "prediction_time", "label_time", "implied"]
    header += [f"slice.{name}" if name in header else name for name in config.slices]

    def write(mistakes: Mistakes) -> None:
        for each in reversed(list(described(mistakes, config, in_kafka=False))):
            classes = each.true_class, each.predicted_class
            times = each.prediction.time, each.label.time if each.label else None
            cells = [each.id, each.model, each.model_version, *classes, *times]
            writer.writerow(
                map(_as_text, [*cells, str(each.implied).lower(), *each.slices.values()])
            )

    try:
        # It holds ids, so it is private from the start. So is a file that it replaces.
        opener = partial(os.open, mode=0o600)
        with open(path, "w", newline="", encoding="utf-8", opener=opener) as file:
            if path.is_file():
                with contextlib.suppress(OSError):  # it may be another user's
                    path.chmod(0o600)
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerow(map(_as_text, header))
            yield write
    except OSError as error:
        raise MonitorError(
            f"--mistakes: cannot write {path}: {error.strerror}. Name another file."
        ) from None


def _as_text(value: str | list[str] | None) -> str:
    return spreadsheet_text(", ".join(value) if isinstance(value, list) else value or "")

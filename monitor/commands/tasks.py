"""Which task of the config `--task` means."""

from monitor.config.schema import Config
from monitor.errors import UsageError


def choose_task(config: Config, name: str | None) -> str:
    if name is None and len(config.tasks) == 1:
        return next(iter(config.tasks))
    if name is None or name not in config.tasks:
        problem = "The config has several tasks" if name is None else f"There is no task {name!r}"
        raise UsageError(f"{problem}. Choose one with --task: {', '.join(config.tasks)}.")
    return name

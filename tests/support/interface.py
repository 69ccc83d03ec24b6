"""The public interface as the code has it: config keys, metrics, alerts, routes and flags."""

import ast
import re
from functools import cache
from typing import get_args, get_origin, get_type_hints

import msgspec
import typer
import yaml

from monitor.cli import app
from monitor.config.load import parse_config
from monitor.config.schema import Config
from monitor.outputs.api import description
from monitor.outputs.generate.rules import render_rules
from monitor.outputs.metrics import HEALTH, PREFIX, helps
from monitor.outputs.server import PROBES
from monitor.scores.scores import headlines
from tests.support.manual import ROOT

CLI = typer.main.get_command(app)


def config_keys():
    """Sections too, such as `kafka.tls`. A task's keys are given without `tasks.NAME.`."""
    return set(_keys(Config, ""))


def _keys(section, prefix):
    hints = get_type_hints(section)
    for field in msgspec.structs.fields(section):
        yield (key := prefix + field.encode_name)
        for inner in _sections_in(hints[field.name]):
            yield from _keys(inner, "" if key == "tasks" else f"{key}.")


def _sections_in(kind):
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return [kind] if kind.__module__ not in _OF_VALUES else []
    arguments = get_args(kind)[-1:] if get_origin(kind) is dict else get_args(kind)
    return [section for argument in arguments for section in _sections_in(argument)]


_OF_VALUES = ("monitor.config.values", "monitor.syntax.paths")  # each is written as one text


@cache
def metrics():
    """A service declares some of its own."""
    return {
        PREFIX + name for name in [*helps(), *(HEALTH + n for n in _families_named_in_source())]
    }


def _families_named_in_source():
    sources = (path.read_text() for path in (ROOT / "monitor").rglob("*.py"))
    return {
        node.args[0].value
        for source in sources
        if "monitor.findings.families" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) in ("Family", "single", "by_label")
        and isinstance(node.args[0], ast.Constant)
    }


@cache
def alerts():
    """Those of a task with every kind of objective."""
    objectives = dict.fromkeys(headlines(), 0.5)
    of_class = {"a": dict.fromkeys(("precision", "recall", "f1"), 0.5)}
    own = {"objectives": objectives, "slice_objectives": objectives, "class_objectives": of_class}
    config = parse_config(yaml.dump({"tasks": {"t": {"slices": {"s": "s"}, "alerts": own}}}))
    groups = yaml.safe_load(render_rules(config))["groups"]
    return {rule["alert"] for group in groups for rule in group["rules"]}


def paths():
    """With `{}` for each parameter."""
    return {
        re.sub(r"{\w+}", "{}", path) for path in ["/", "/metrics", *PROBES, *description()["paths"]]
    }


def flags():
    """Of `monitor` itself, and of each command together with those under it."""
    commands = {f"monitor {name}": _flags(command) for name, command in CLI.commands.items()}
    return {"monitor": _own_flags(CLI), **commands}


def _flags(command):
    return _own_flags(command).union(*map(_flags, getattr(command, "commands", {}).values()))


def _own_flags(command):
    return {flag for each in command.params for flag in each.opts if flag.startswith("--")}

"""The manual says what the code has, and its configs, commands and links work.

Each check takes the pages, by path, and yields what is wrong with them. So each can also be shown
a manual with a fault in it.
"""

import contextlib
import gzip
import importlib.util
import os
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
import typer

from monitor.config import changes
from monitor.config.load import parse_config
from monitor.config.task import TaskConfig
from monitor.errors import MonitorError
from tests.support import interface, manual
from tests.support.commands import monitor
from tests.support.manual import PAGES, ROOT

COMMANDS, CONFIGURATION, METRICS, ALERTS, HTTP = (
    f"docs/reference/{name}.md"
    for name in ("commands", "configuration", "metrics", "alerts", "http")
)
RUNBOOK, TUTORIAL = "docs/runbook.md", "docs/tutorial.md"
NOTEBOOK = "docs/recipes/notebook.md"
FLAG = r"(?<![\w-])--[a-z][a-z-]*"
SIGNS = {
    changes.REFUSED.effect: "●",
    changes.READS_PROBABILITIES.effect: "○",
    changes.NEEDS_RECOUNT.effect: "■",
    changes.STARTS_EMPTY.effect: "◇",
}


def differences(existing, documented, mentioned=()):
    yield from (f"{name} is not documented" for name in sorted(existing - documented))
    yield from (f"{name} does not exist" for name in sorted({*documented, *mentioned} - existing))


def found(pattern, *texts):
    return {name for text in texts for name in re.findall(pattern, text)}


def subjects(text):
    """What each item of a list starts with."""
    return found(r"(?m)^- `([^`]+)`", text)


def config_keys(pages):
    """A key is written in full, or without its section under the section's heading."""
    keys, documented = interface.config_keys(), set()
    sections = {key.partition(".")[0] for key in keys if "." in key}
    for heading, text in manual.sections(pages[CONFIGURATION]):
        prefix = f"{heading}." if heading in sections else ""
        in_full = {
            name: name if name.partition(".")[0] == heading else prefix + name
            for name in manual.spans(text)
        }
        documented |= {heading, *in_full.values()} & keys
        documented |= {in_full[name] for name in subjects(text) if re.fullmatch(r"[\w.]+", name)}
    dotted = rf"^(?:{'|'.join(sections)})\.(?!csv|jsonl|yaml)[a-z_.]+(?=$|:)"
    spans = [span for page in pages.values() for span in manual.spans(page)]
    return differences(keys, documented, found(dotted, *spans))


def marks_of_change(pages):
    """The signs after a task's key say what changing it does. The streams share theirs."""
    items = found(r"(?m)^- `(?:labels\.)?([\w.]+)` ([●○◇■]+)", pages[CONFIGURATION])
    declared = {
        f"{re.sub(r'^(predictions|labels)[.]', '', key.name)} {SIGNS[mark.effect]}"
        for key in changes.keys(TaskConfig())
        for mark in key.marks
        if mark.effect in SIGNS
    }
    return differences(declared, {f"{name} {sign}" for name, signs in items for sign in signs})


def metrics(pages):
    name = r"\bclassifier_\w*[a-z0-9]\b"
    return differences(
        interface.metrics(), found(name, pages[METRICS]), found(name, *pages.values())
    )


def alerts(pages):
    name, existing = r"\bClassifier[A-Z]\w+", interface.alerts()
    yield from differences(existing, found(name, pages[ALERTS]), found(name, *pages.values()))
    headings = found(r"(?m)^## (\w+)$", pages[RUNBOOK])
    yield from (f"Runbook: {fault}" for fault in differences(existing, headings))


def routes(pages):
    paths = found(r"^/[^?\s]*", *manual.spans(pages[HTTP]))
    return differences(interface.paths(), {re.sub(r"{\w+}", "{}", path) for path in paths})


def flags(pages):
    """A flag is under its command's heading, or under one that is of no command.

    On any page, another program's flag must follow its name, unless it is a benchmark's.
    """
    existing, sections = interface.flags(), {}
    for title, text in manual.sections(pages[COMMANDS], deepest=2):
        heading = title if title.startswith("monitor ") else "monitor"
        sections[heading] = sections.get(heading, "") + text
    yield from differences(set(existing), set(sections))
    shared = found(FLAG, *manual.spans(sections.pop("monitor")))
    yield from differences(existing["monitor"], existing["monitor"] & shared)
    for name in sorted(sections.keys() & existing.keys()):
        said = (found(FLAG, *manual.spans(sections[name])) | shared) & existing[name]
        listed = found(FLAG, *subjects(sections[name]))
        yield from (f"{name} {fault}" for fault in differences(existing[name], said, listed))
    spans = [span for page in pages.values() for span in manual.spans(page)]
    mentioned = found(FLAG, *(span for span in spans if span.startswith(("--", "monitor "))))
    benchmarks = (text for path, text in sources().items() if path.startswith("benchmarks/"))
    every = {"--help"}.union(*existing.values(), found(f'"({FLAG})"', *benchmarks))
    yield from differences(every, every, mentioned)


def configs(pages):
    """A variable without a default is the reader's to set."""
    for path, page in pages.items():
        for block in manual.blocks(page, "yaml"):
            try:
                parse_config(re.sub(r"\$\{\w+}", "value", block), path)
            except MonitorError as error:
                yield str(error)


def monitor_commands(pages):
    """Each with its page, and the directory that its block has gone to."""
    for path, page in pages.items():
        for block in manual.blocks(page, "sh"):
            directory = "."
            for program, *arguments in manual.commands(block):
                if program == "cd":
                    (directory,) = arguments
                elif Path(program).name == "monitor":
                    yield path, directory, arguments


def parse(arguments):
    """The command's name, and its parameters."""
    command, context = interface.CLI, None
    while hasattr(command, "commands"):
        context = typer.Context(command, context)
        _, command, arguments = command.resolve_command(context, arguments)
    return command.name, command.make_context(command.name, arguments, context).params


def commands(pages):
    """All are parsed, and those that need no broker and no service are run."""
    few_steps = mock.patch("monitor.cli.evaluate.backtest.FEWEST_STEPS", 50)
    with tempfile.TemporaryDirectory() as scratch, few_steps:
        clone = readers_clone(Path(scratch))
        for path, directory, arguments in monitor_commands(pages):
            try:
                name, given = parse(arguments)
            except Exception as error:  # typer keeps its class of usage errors private
                yield f"{path}: {error.format_message()}"
                continue
            reads_files = name != "send" and (given.get("file") or given.get("predictions"))
            if reads_files or arguments[0] == "generate":
                with contextlib.chdir(clone / directory):
                    result = monitor(*arguments)
                if result.status not in ((0, 3, 4) if name == "gate" else (0,)):
                    yield f"{path}: {result.said}"


def notebook(pages):
    with contextlib.chdir(ROOT):
        for block in manual.blocks(pages[NOTEBOOK], "python"):
            try:
                exec(block, {})
            except Exception as error:
                yield repr(error)


def readers_clone(directory):
    """The examples and the config, and stand-ins for the files that a reader brings."""
    shutil.copytree(ROOT / "examples", directory / "examples")
    for name in ("config.yaml", "my.yaml"):
        shutil.copy(ROOT / "config.yaml", directory / name)
    for name, content in {
        "scored/part-0.csv": (ROOT / "examples/predictions.csv").read_bytes(),
        "outcomes/march/1.csv.gz": gzip.compress((ROOT / "examples/labels.csv").read_bytes()),
    }.items():
        (directory / name).parent.mkdir(parents=True)
        (directory / name).write_bytes(content)
    return directory


def code_in(page):
    return [*manual.spans(page), *manual.blocks(page, "sh")]


def make_targets_and_modules(pages):
    """A module's name may end in a word in capitals, which stands for any."""
    code = [each for page in pages.values() for each in code_in(page)]
    targets = found(r"(?m)^([a-z]+):", (ROOT / "Makefile").read_text())
    yield from differences(targets, targets, found(r"(?m)^make ([a-z-]+)", *code))
    for module in sorted(found(r"python3? -m ([a-z_.]*[a-z_])", *code)):
        if not importlib.util.find_spec(module):
            yield f"{module} does not exist"


def source_files(pages):
    """A path in backticks may leave out its first directories."""
    spans = [span for page in pages.values() for span in manual.spans(page)]
    for name in sorted(found(r"^[\w/]+\.py$|^(?:deploy|examples)/[\w./-]+$", *spans)):
        if not (ROOT / name).exists() and not any(path.endswith(f"/{name}") for path in sources()):
            yield f"{name} does not exist"


def installs(pages):
    """The project is on no index, so its name alone would fetch someone else's package."""
    by_name = (
        r"""(?:pipx?|uv(?: tool)?) (?:install|add) (?:-\S+ )*['"]?classifier[-_]monitor(?! @)"""
    )
    for path, text in {**sources(), **pages}.items():
        if re.search(by_name, text):
            yield f"{path} installs the project by name"


def links(pages):
    for path, page in pages.items():
        for link in manual.links(page):
            target, _, anchor = link.partition("#")
            target = os.path.normpath(Path(path).parent / target) if target else path
            if not leads_somewhere(pages, target, anchor):
                yield f"{path}: {link} leads nowhere"


def pages_named_elsewhere(pages):
    for path, text in sources().items():
        for target, anchor in sorted(found(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?", text)):
            if not leads_somewhere(pages, target, anchor):
                yield f"{path}: {target}#{anchor} leads nowhere"


def leads_somewhere(pages, target, anchor):
    if target.endswith(".md"):
        return target in pages and anchor in {"", *manual.anchors(pages[target])}
    return (ROOT / target).exists()


@cache
def sources():
    """Every text of the project but the manual, and this file."""
    trees = ("monitor", "deploy", "examples", "benchmarks", "tests", ".ci")
    paths = [ROOT / name for name in ("config.yaml", "pyproject.toml", "Makefile")]
    paths += [path for tree in trees for path in (ROOT / tree).rglob("*") if path.is_file()]
    return {
        str(path.relative_to(ROOT)): path.read_text(errors="replace")
        for path in paths
        if path != Path(__file__) and not {"__pycache__", "fixtures"} & set(path.parts)
    }


def adding(text):
    return lambda page: f"{page}\n{text}\n"


def replacing(old, new):
    return lambda page: page.replace(old, new)


def sh(command):
    return adding(f"```sh\n{command}\n```")


FAULTS = [
    (config_keys, CONFIGURATION, replacing("`join.grace`", "it"), "join.grace is not documented"),
    (config_keys, CONFIGURATION, adding("- `colour`: red."), ".colour does not exist"),
    (config_keys, TUTORIAL, adding("Set `join.patience: 1h`."), "join.patience does not exist"),
    (marks_of_change, CONFIGURATION, replacing("`kind` ●■", "`kind` ●"), "kind ■ is not"),
    (marks_of_change, CONFIGURATION, replacing("`betas`", "`betas` ●"), "betas ● does not"),
    (metrics, METRICS, replacing("classifier_mcc", "it"), "classifier_mcc is not documented"),
    (metrics, METRICS, replacing("monitor_recount_lag", "pairs"), "recount_lag is not documented"),
    (metrics, RUNBOOK, adding("`classifier_luck`"), "classifier_luck does not exist"),
    (alerts, ALERTS, replacing("ClassifierIdsReused", "it"), "IdsReused is not documented"),
    (alerts, TUTORIAL, adding("`ClassifierSad`"), "ClassifierSad does not exist"),
    (alerts, RUNBOOK, replacing("## ClassifierIdsReused", ""), "IdsReused is not documented"),
    (routes, HTTP, replacing("`/-/ready`", "it"), "/-/ready is not documented"),
    (routes, HTTP, adding("`/api/v1/models`"), "/api/v1/models does not exist"),
    (flags, COMMANDS, replacing("--again", "it"), "monitor send --again is not documented"),
    (flags, COMMANDS, adding("- `--again`: twice."), "--again does not exist"),
    (flags, COMMANDS, replacing("## monitor lookup", ""), "monitor lookup is not documented"),
    (flags, TUTORIAL, adding("Add `--quickly`."), "--quickly does not exist"),
    (configs, TUTORIAL, adding("```yaml\nkafka: {colour: red}\n```"), "colour"),
    (commands, TUTORIAL, sh("true && .venv/bin/monitor run \\\n  --quickly"), "--quickly"),
    (commands, TUTORIAL, sh("monitor generate poems"), "poems"),
    (commands, TUTORIAL, sh("monitor evaluate absent.csv > out"), "absent.csv"),
    (notebook, NOTEBOOK, replacing("examples/labels", "absent"), "FileNotFoundError"),
    (make_targets_and_modules, TUTORIAL, sh("make tea"), "tea does not exist"),
    (make_targets_and_modules, TUTORIAL, sh("python -m benchmarks.tea"), "tea does not exist"),
    (source_files, TUTORIAL, adding("See `engine/tea.py`."), "engine/tea.py does not exist"),
    (installs, TUTORIAL, sh("pip install 'classifier-monitor[avro]'"), "by name"),
    (links, TUTORIAL, adding("[x](absent.md)"), "absent.md leads nowhere"),
    (links, TUTORIAL, adding("[x](runbook.md#absent)"), "#absent leads nowhere"),
    (pages_named_elsewhere, RUNBOOK, replacing("## ClassifierIdsReused", ""), "idsreused leads"),
]


@pytest.mark.parametrize("language", ["yaml", "sh"])
def test_no_block_escapes_the_checks(language):
    read = sum(len(manual.blocks(page, language)) for page in PAGES.values())
    assert read == sum(page.count(f"```{language}") for page in PAGES.values()) > 0


@pytest.mark.parametrize("check", dict.fromkeys(check for check, *_ in FAULTS))
def test_the_manual_is_right_about(check):
    assert list(check(PAGES)) == []


@pytest.mark.parametrize(("check", "path", "spoil", "words"), FAULTS)
def test_a_fault_in_the_manual_is_found(check, path, spoil, words):
    others = {} if check is commands else PAGES  # whose commands take a while
    assert any(words in fault for fault in check(others | {path: spoil(PAGES[path])}))

"""`monitor init`: writes a config from a sample of the events."""

import os
import shlex
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import yaml

from monitor.commands.setup import shapes
from monitor.commands.setup.config_text import Setting, flow, lines, without_tasks
from monitor.commands.setup.guess_classes import guess_classes
from monitor.commands.setup.guess_paths import StreamGuess, choose_ids
from monitor.commands.setup.sampling import Effort, Search, Source, describe, sample
from monitor.commands.setup.shapes import OWN
from monitor.config.load import load_config, parse_config
from monitor.config.schema import Config, JoinConfig, TaskConfig
from monitor.core.events import STREAMS, Stream
from monitor.decode.formats import open_reader
from monitor.decode.records import Record
from monitor.errors import MonitorError, UsageError
from monitor.publish.wording import printable

ENOUGH_SHARED_IDS = 20
_DEFAULT_KAFKA = "kafka:\n  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}\n"
_GENERAL = [
    Setting("windows", [w.text for w in TaskConfig().windows], "`all` is always there too"),
]


def init(
    name: str,
    sources: Mapping[Stream, Source],
    base: Path | None,
    servers: str | None,
    output: Path,
    force: bool,
    effort: Effort,
) -> None:
    """`base` is a config whose settings, other than its tasks, are used and carried over."""
    if os.path.lexists(output) and not force:
        raise UsageError(f"{output} exists. Choose another --output, or replace it with --force.")
    head = _head(base, servers)
    config = parse_config(head, str(base))
    records = {stream: _first_records(config, sources, stream, effort) for stream in STREAMS}
    guesses = {stream: _guess(stream, sources, records[stream]) for stream in STREAMS}
    ids = _find_ids(config, sources, guesses, records, effort)
    streams = {
        stream: [*_origin(sources[stream], guess), *ids[stream], *guess.settings]
        for stream, guess in guesses.items()
    }
    draft = parse_config(_task_text(name, streams, [])).tasks[name]
    classes = guess_classes(*(_class_values(draft, s, records[s]) for s in STREAMS))
    text = f"# Written by `monitor init`. `monitor check` tries it on the events.\n{head}\n"
    text += _task_text(name, streams, classes)
    parse_config(text, "The config that these events call for")
    _write(output, text, base, force)
    for stream, guess in guesses.items():
        where = printable(describe(sources[stream]))
        form = "" if guess.format == "json" else f" as {guess.format}"
        print(f"Read {len(records[stream]):,} records from {where}: {stream}{form}.")
    print(f"Wrote {output}.")
    questions = [(f"{s}.{x.key}", x) for s in STREAMS for x in streams[s] if x.is_open]
    questions += [(setting.key, setting) for setting in classes if setting.is_open]
    if questions:
        print("\nThe events cannot reveal these. Each is marked TO DO in the file:")
        for key, setting in questions:
            question = printable(f"{key}: {setting.comment}")
            print(textwrap.fill(question, 98, initial_indent="  ", subsequent_indent="    "))
    flags = ["--config", str(output)] if output != Path("config.yaml") else []
    files = [
        word
        for s in STREAMS
        if isinstance(sources[s], Path)
        for word in (f"--{s}", str(sources[s]))
    ]
    check = shlex.join(["monitor", "check", *flags, *files])
    run = shlex.join(["monitor", "evaluate" if files else "run", *flags, *files])
    commands = [run] if _is_one_file(sources) else [check, run]
    print(f"\n{'Then' if questions else 'Next'}:", *commands, sep="\n  ")


def _is_one_file(sources: Mapping[Stream, Source]) -> bool:
    """Its rows may hold both sides, and then need no id."""
    return isinstance(sources["labels"], Path) and sources["labels"] == sources["predictions"]


def _head(base: Path | None, servers: str | None) -> str:
    head = ""
    if base is not None:
        load_config(base)  # for its messages
        raw = base.read_bytes()
        is_utf16 = raw.startswith((b"\xff\xfe", b"\xfe\xff"))
        head = without_tasks(
            raw.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n")
        )
    root = yaml.compose(head, yaml.SafeLoader)
    if root is None or all(key.value != "kafka" for key, _ in root.value):
        return (
            f"kafka:\n  bootstrap_servers: {flow(servers)}\n" if servers else _DEFAULT_KAFKA
        ) + head
    if servers:
        raise UsageError(
            f"{base} has a `kafka` section, which is carried over as it is. Set the servers there, "
            "and leave out --bootstrap-servers."
        )
    return head


def _first_records(
    config: Config, sources: Mapping[Stream, Source], stream: Stream, effort: Effort
) -> list[Record]:
    """The first page. On a shared topic it may lack this stream, so read on until one has it."""
    first: list[Record] = []
    for page in Search(sample(config, sources[stream], effort.records, stream), effort):
        first = first or page
        if sources["predictions"] != sources["labels"]:
            break
        if name := shapes.recognise(page, stream):
            settings = StreamGuess(stream, name, page, shared=True).settings
            if not any(setting.value == "PATH" for setting in settings):
                return page
    if not first:
        raise MonitorError(
            f"There are no {stream} in {describe(sources[stream])} to learn from. Run this again "
            "once there are some."
        )
    return first


def _guess(stream: Stream, sources: Mapping[Stream, Source], records: list[Record]) -> StreamGuess:
    name = shapes.recognise(records, stream)
    if name is None:
        raise MonitorError(
            f"None of {len(records):,} records from {describe(sources[stream])} holds {stream} in "
            "JSON or a known format. Check the name, and see docs/formats.md."
        )
    return StreamGuess(stream, name, records, sources["predictions"] == sources["labels"])


def _origin(source: Source, guess: StreamGuess) -> Iterator[Setting]:
    if isinstance(source, str):
        yield Setting("topic", source)
    comment = "" if guess.format == "json" else "finds the fields that are not given here"
    yield Setting("format", guess.format, comment)


def _find_ids(
    config: Config,
    sources: Mapping[Stream, Source],
    guesses: Mapping[Stream, StreamGuess],
    records: Mapping[Stream, list[Record]],
    effort: Effort,
) -> dict[Stream, list[Setting]]:
    labels = guesses["labels"].ids(records["labels"])
    predictions = guesses["predictions"].ids(records["predictions"])
    wanted = set().union(*labels.values())
    enough = min(ENOUGH_SHARED_IDS, max(map(len, labels.values()), default=0))

    def is_settled() -> bool:
        return any(shared >= enough for _, _, shared in choose_ids(predictions, labels)[:1])

    # Labels come late, so their predictions may lie well before the newest.
    if labels and predictions and not is_settled():
        pages = sample(config, sources["predictions"], effort.records, "predictions")
        for page in Search(pages, effort):
            for path, values in guesses["predictions"].ids(page).items():
                predictions.setdefault(path, set()).update(values & wanted)
            if is_settled():
                break
    pairs = choose_ids(predictions, labels)
    *paths, shared = pairs[0] if pairs else ("PATH", "PATH", 0)
    settings: dict[Stream, list[Setting]] = {}
    for stream, path in zip(STREAMS, map(str, paths), strict=True):
        if not shared and _is_one_file(sources):
            settings[stream] = []
        elif not shared:
            question = "No field's values were found on both sides. Say which names the case."
            settings[stream] = [Setting("id", path or "PATH", question, True)]
        else:
            comment = f"{shared:,} of its values were found on both sides"
            settings[stream] = [] if path == OWN else [Setting("id", path, comment)]
    return settings


def _class_values(task: TaskConfig, stream: Stream, records: list[Record]) -> list[object]:
    rows, _ = open_reader(task, stream).read(records, sys.maxsize)
    values = rows.column("class")
    return [v for v in values if isinstance(v, str | int | float | list | Mapping) and v != ""]


def _task_text(
    name: str, streams: Mapping[Stream, Sequence[Setting]], classes: Sequence[Setting]
) -> str:
    horizon = Setting("horizon", JoinConfig().horizon.text, "the longest that a label may take")
    text = ["tasks:", f"  {flow(name)}:"]
    for stream, settings in streams.items():
        text += [f"    {stream}:", *lines(settings, 6)]
    text += [*lines(classes, 4), "    join:", *lines([horizon], 6), *lines(_GENERAL, 4)]
    return "\n".join(text) + "\n"


def _write(output: Path, text: str, base: Path | None, force: bool) -> None:
    """A file that is replaced stays whole until the new one is."""
    replaces = force and output.is_file()
    final = output.resolve() if replaces else output
    new = final.with_name(f".{final.name}.{os.getpid()}") if replaces else final
    try:
        # What is carried over may hold a secret, so the new file is as private as the old.
        mode = base.stat().st_mode & 0o666 | 0o600 if base else 0o666
        with open(new, "x", encoding="utf-8", opener=partial(os.open, mode=mode)) as file:
            file.write(text)
        new.replace(final)
    except OSError as error:
        raise UsageError(
            f"Cannot write {output}: {error.strerror}. Choose another --output."
        ) from None

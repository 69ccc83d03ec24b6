"""Follows the config's windows, slices and baseline, so that a slip in it can be undone.

One that is no longer listed is shown nowhere, but goes on being counted for a while. If it is
listed again meanwhile, it is whole.
"""

from collections.abc import Collection, Iterable
from typing import TypeVar

from msgspec.structs import astuple

from monitor.engine.events import DAY_US
from monitor.engine.rules import Rules
from monitor.engine.state import State

KEPT_DAYS = 3  # a weekend
KEPT_US = KEPT_DAYS * DAY_US

_Name = TypeVar("_Name")


def reopen(rules: Rules, state: State) -> None:
    """Begins an epoch, with what the rules list and what is still kept."""
    removed, watermark = state.removed, state.confirmed_watermark
    spans = _counted(rules.windows_us.values(), state.frame.starts, removed.windows, watermark)
    state.frame.reopen(spans)
    state.arrivals_frame.reopen(spans)
    epoch = state.frame.epoch

    paths = _counted(rules.slice_paths, state.slice_epochs, removed.slices, watermark)
    state.slice_epochs = {path: state.slice_epochs.get(path, epoch) for path in paths}

    listed = [] if rules.baseline is None else [rules.baseline]
    versions = _counted(listed, state.baseline_epochs, removed.baselines, watermark)
    state.baseline_epochs = {own: state.baseline_epochs.get(own, epoch) for own in versions}
    state.baseline = rules.baseline


def are_due(state: State, now: int) -> bool:
    """Dates the new removals, and says whether any has been kept long enough."""
    ends = []
    for kept_until in astuple(state.removed):
        kept_until.update({name: until or now + KEPT_US for name, until in kept_until.items()})
        ends += kept_until.values()
    return any(end < state.confirmed_watermark for end in ends)


def _counted(
    listed: Collection[_Name],
    before: Iterable[_Name],
    kept_until: dict[_Name, int | None],
    watermark: int,
) -> list[_Name]:
    """The listed names, and then the kept ones. It brings `kept_until` in line."""
    unlisted = {name: kept_until.get(name) for name in before if name not in listed}
    kept_until.clear()
    kept_until.update(
        {n: until for n, until in unlisted.items() if not until or until >= watermark}
    )
    return [*listed, *kept_until]

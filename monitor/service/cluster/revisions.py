"""Holds a cluster to the settings that its counts were made with, unless a change is accepted.

The manifest has the first meaning. Later settings are a record in shard 0's checkpoints, of which
the last holds. Workers may take them up one at a time: each stamps its batches with the number of
its revision, and so the shards know when they last counted an event under an earlier one.
"""

import logging
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from monitor.engine import keys
from monitor.engine.upgrade import decode_state
from monitor.service.cluster.kafka.checkpoint import Checkpoint, Revision
from monitor.service.cluster.kafka.clients import write_first
from monitor.service.cluster.kafka.flags import Use, read_uses, used_flags
from monitor.service.cluster.shards.storage import shard_prefix
from monitor.store.differences import (
    ChangedKey,
    CountedWith,
    Held,
    acceptance,
    can_be_accepted,
    find_differences,
    refusal,
)
from monitor.store.flags import ACCEPT_CHANGES, Flag

log = logging.getLogger(__name__)

READS_AT_ONCE = 16


class SettingsReview(NamedTuple):
    """How one task's config stands to the settings that its cluster has counted with."""

    first: Checkpoint  # shard 0's
    differences: list[ChangedKey]  # that are accepted
    revision: Revision
    is_new: bool  # the revision is not the stored one
    flags: list[Flag]  # of --accept-changes, which it spends

    def record(self) -> None:
        """After this, `first.cluster` is fit to join."""
        cluster = self.first.cluster
        for flag in self.flags:
            Use(flag, {self.first.revision_id} if self.is_new else set()).record(cluster.config)
        if self.is_new:
            write_first(cluster.kafka, cluster.names.checkpoints, self.revision.frame())
        slices = tuple(_held(self.first, 0).state.slice_epochs)
        self.first.cluster = cluster._replace(revision=self.revision.number, counted_slices=slices)
        if self.flags:
            log.info("Task %s: %s", cluster.name, acceptance(self.differences))


def judge_settings(first: Checkpoint, flags: Collection[Flag] = ()) -> SettingsReview:
    """It changes nothing. Raises UsageError to refuse."""
    cluster, held = first.cluster, [_held(first, 0)]
    accepts = [each for each in flags if (each.option, each.task) == (ACCEPT_CHANGES, cluster.name)]
    uses = read_uses(cluster.config, cluster.name) if accepts else []
    spent = {use.flag for use in uses if use.has_acted([first.revision_id])}
    accepts = [flag for flag in accepts if flag not in spent]
    wanted = CountedWith.of(cluster.task)
    founded = CountedWith.stored(cluster.founding_meaning, held[0].state)
    stored = first.revision or Revision(0, founded)
    if not (first.revision or first.map) and founded.meaning == wanted.meaning:
        stored = Revision(0, wanted)  # no shard has said what else it counts with
    if stored.settings == wanted:
        return SettingsReview(first, [], stored, is_new=False, flags=accepts)
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        held += pool.map(
            lambda n: _held(Checkpoint(cluster, n).read(), n), range(1, cluster.shards)
        )
    differences = find_differences(stored.settings, cluster.task, held)
    if differences and not (accepts and can_be_accepted(differences)):
        used = used_flags(cluster.config, cluster.name)
        raise refusal(cluster.name, differences, used, is_cluster=True)
    number = stored.number + any(each.mixes for each in differences)
    return SettingsReview(first, differences, Revision(number, wanted), is_new=True, flags=accepts)


def _held(checkpoint: Checkpoint, shard: int) -> Held:
    prefix, stored = shard_prefix(checkpoint.cluster.identity, shard), checkpoint.map
    starts = tuple(prefix + start for start in keys.PROBABILITIES)
    state = decode_state(stored.get(prefix + keys.STATE))
    return Held(state, has_probabilities=any(key.startswith(starts) for key in stored))

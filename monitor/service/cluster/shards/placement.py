"""Which worker runs which shard. A shard stays with the disk that has its copy.

A worker's name is on its disk, and makes it a static member of the shards' consumer group. So it
stays a member through a restart, for `cluster.session_timeout`. The group knows nothing of disks,
so the partitions that it gives out are only places for each member to post its `Claim`, as the note
of a committed offset. All workers read all claims, and `place` gives them the same answer.
"""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Collection

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from monitor.clock import wall_time
from monitor.service.cluster.kafka.founding import Cluster
from monitor.service.cluster.kafka.group import Membership, Replaced
from monitor.service.cluster.shards import keys
from monitor.store.rocks import RocksStore

log = logging.getLogger(__name__)

INTERVAL_S = 0.5


class Claim(Struct):
    worker: str = field(default_factory=lambda: uuid.uuid4().hex)
    shards: list[int] = []  # that it has opened and not given up, the longest held first
    rebuilt_at: int | None = None  # when it expects to have opened the others that it is given


def place(claims: Collection[Claim], shards: int) -> dict[int, str]:
    """Each shard's worker. The shares are even, and as few shards move as that allows.

    The smallest claims come first, so a worker that is back gets its shards from those who stood in
    for it. The answer stays the same while the workers act on it, in whatever order.
    """
    least, spare = divmod(shards, len(claims))
    placed: dict[int, str] = {}
    for claim in sorted(claims, key=lambda claim: (len(claim.shards), claim.worker)):
        kept = [number for number in claim.shards if number not in placed][: least + bool(spare)]
        spare -= len(kept) > least
        placed |= dict.fromkeys(kept, claim.worker)
    held, vacancies = Counter(placed.values()), []
    for worker in sorted(claim.worker for claim in claims if held[claim.worker] <= least):
        vacancies += [worker] * (least + bool(spare) - held[worker])
        spare = max(0, spare - 1)
    return placed | dict(zip(sorted(set(range(shards)) - placed.keys()), vacancies, strict=True))


class Placement:
    """One worker's side of that. It can be out of date, so only fencing keeps the counts right."""

    def __init__(self, cluster: Cluster, store: RocksStore) -> None:
        self._cluster = cluster
        self._store = store
        self._key = keys.CLAIM + cluster.identity.encode()
        (stored,) = store.get_many([self._key])
        self._membership: Membership | None = None
        self._next = 0.0
        self._keep(msgspec.json.decode(stored, type=Claim) if stored else Claim())
        # Each is replaced whole, so other threads need no lock.
        self.has_joined = False
        self.assigned: frozenset[int] = frozenset()
        self.rebuilt_at: int | None = None  # the latest that any worker expects

    def poll(self, running: Collection[int], rebuilt_at: int | None) -> None:
        """After this, commit nothing more for a shard that is not `assigned`."""
        cluster, topic = self._cluster, self._cluster.names.events
        # A group for each founding, since a restart would not tell it of a new number of shards.
        group = f"{cluster.names.stem}.shards.{cluster.identity}"
        self._membership = self._membership or Membership(
            cluster.config, group, [topic], self.claim.worker
        )
        try:
            self._membership.poll()
        except Replaced:
            log.warning("Another worker has a copy of this state directory, and takes its shards.")
            self._keep(Claim())
            raise
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + INTERVAL_S
            self._exchange(self._membership, running, rebuilt_at)

    def close(self) -> None:
        membership, self._membership = self._membership, None
        self.has_joined, self.assigned = False, frozenset()
        if membership:
            membership.leave()

    def _exchange(
        self, membership: Membership, running: Collection[int], rebuilt_at: int | None
    ) -> None:
        cluster, name = self._cluster, self.claim.worker
        places = [(cluster.names.events, number) for number in range(cluster.shards)]
        notes = membership.committed(places) if membership.partitions else {}
        # The offsets are times, so of a worker's claims the newest holds.
        posted = [msgspec.json.decode(note, type=Claim) for _, note in sorted(notes.values())]
        claims = {claim.worker: claim for claim in posted}
        self.rebuilt_at = max(
            filter(None, (own.rebuilt_at for own in claims.values())), default=None
        )
        if claims.pop(name, None):
            placed = place([self.claim, *claims.values()], cluster.shards)
            ours = {number for number, worker in placed.items() if worker == name}
            held = dict.fromkeys([*self.claim.shards, *sorted(running)])
            self._keep(Claim(name, [number for number in held if number in ours]))
            # It waits for a shard to be given up, which spares the last owner a failed commit.
            taken = {number for claim in claims.values() for number in claim.shards} - {*running}
            self.assigned, self.has_joined = frozenset(ours - taken), ours.isdisjoint(taken)
        else:  # with more workers than shards, some never get a place
            self.assigned = frozenset()
            self.has_joined = membership.has_joined and not membership.partitions
        note = msgspec.json.encode(replace(self.claim, rebuilt_at=rebuilt_at)).decode()
        outdated = [own for own in membership.partitions if notes.get(own, (0, ""))[1] != note]
        membership.commit(dict.fromkeys(outdated, (wall_time(), note)))

    def _keep(self, claim: Claim) -> None:
        self.claim = claim
        if self._store.get_many([self._key]) != [encoded := msgspec.json.encode(claim)]:
            self._store.write({self._key: encoded})

"""What a worker and its shards store, beside the keys in `engine.keys`."""

from typing import Final

from monitor.engine import keys

# On a worker's disk.
SHARD: Final = b"S"  # + the cluster's identity and the shard's number: the shard's prefix
POSITIONS: Final = b"P"  # + that prefix: how far the copy reaches in the cases topic
CLAIM: Final = b"W"  # + the cluster's identity: `placement.Claim`

# After a shard's prefix.
STATE: Final = b"S"  # `shard.ShardState`
DRIFT: Final = b"D"  # + the keys of the task's drift detectors, in shard 0
WAITING_TICKS: Final = DRIFT + b"w"  # + tick: its sum, until every shard has sent its own
# The same + a serial number: some of the tick's pairs with their slice values. With an `i`
# after that: a shard's sample of its inputs.

# These are many, so they are on the disk and in the cases topic.
FINGERPRINTS: Final = keys.FINGERPRINTS
EXPIRING: Final = (*keys.EXPIRING, keys.OLD_TICKS, WAITING_TICKS)
DAYS: Final = keys.DAYS  # on the disk too, but in the checkpoints topic: see `days`

"""Shards move only where they must, and the time left of a rebuild is that of all its work."""

import random
from collections import Counter

import pytest

from monitor.service.cluster.shards.lease import Replay, seconds_left
from monitor.service.cluster.shards.placement import Claim, place


def settle(claims, shards, rng):
    """The workers act one step at a time, in any order. Returns how many shards were opened."""
    placed, opened = place(claims, shards), 0
    while True:
        steps = [(c, n) for c in claims for n in c.shards if placed[n] != c.worker]
        steps += [(c, n) for c in claims for n in placed if placed[n] == c.worker]
        steps = [(c, n) for c, n in steps if placed[n] != c.worker or n not in c.shards]
        if not steps:
            break
        claim, number = rng.choice(steps)
        opened += number not in claim.shards
        if number in claim.shards:  # it gives up all at once
            claim.shards = [n for n in claim.shards if placed[n] == claim.worker]
        else:
            claim.shards.append(number)
        assert place(rng.sample(claims, len(claims)), shards) == placed
    sizes = [len(claim.shards) for claim in claims]
    assert sum(sizes) == shards and max(sizes) - min(sizes) <= 1
    return opened


@pytest.mark.parametrize("seed", range(40))
def test_only_the_share_of_a_worker_that_comes_or_goes_is_rebuilt(seed):
    rng = random.Random(seed)
    shards, claims = rng.randrange(1, 20), []
    for name in rng.sample("abcdefgh", rng.randrange(2, 7)):
        claims.append(Claim(name))
        assert settle(claims, shards, rng) == len(claims[-1].shards) == shards // len(claims)
    before = place(claims, shards)
    first = rng.choice(claims)  # to start, after all have been down for long
    assert Counter(place([first], shards).values()) == {first.worker: shards}
    assert place(claims, shards) == before

    away = claims.pop(rng.randrange(len(claims)))
    own = list(away.shards)
    assert settle(claims, shards, rng) == len(own)
    assert settle([*claims, away], shards, rng) == 0 and {*away.shards} <= {*own}


def test_shards_that_wait_their_turn_count_towards_the_time_left():
    assert seconds_left([]) is seconds_left([None]) is None
    assert seconds_left([Replay(1000, 250, 10)]) == 30
    assert seconds_left([Replay(1000, 250, 10), Replay(1000, 250, 10), None, None]) == 70

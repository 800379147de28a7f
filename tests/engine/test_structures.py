"""The kernel's building blocks, run as Python against the obvious way of doing the same."""

import math
import random
from collections import defaultdict
from types import SimpleNamespace

import pytest

from engine.kernel import elementary
from engine.kernel.codes import NONE
from engine.kernel.state.run import BitSet, Match
from engine.kernel.structures import bitset, tournament


@pytest.mark.parametrize("size", [1, 62, 63, 64, 65, 4031, 4032, 4033, 4096, 258_047, 258_048, 300_000])
def test_a_bit_set_finds_its_next_member(size):
    rng, expected = random.Random(size), set()
    state, members = SimpleNamespace(bits=defaultdict(int)), BitSet(first_bit=bitset.first_bit_for(size))
    places = [0, size - 1, *(rng.randrange(size) for _ in range(10))]
    for _ in range(400):
        member, present = rng.choice(places), rng.random() < 0.4
        bitset.put(state, members, member, present)
        (expected.add if present else expected.discard)(member)
        assert bitset.first(state, members) == min(expected, default=NONE)
        for lowest in (0, size, member, member + 1):
            ahead = [each for each in expected if each >= lowest]
            assert bitset.next_around(state, members, lowest) == min(ahead or expected, default=NONE)


@pytest.mark.parametrize("entries", [1, 2, 3, 8, 37])
def test_a_tournament_is_won_by_the_earliest_time_and_then_the_lowest_tag(entries):
    rng = random.Random(entries)
    times, tags = [rng.randrange(5) for _ in range(entries)], rng.sample(range(entries), entries)
    tree = [Match() for _ in range(entries)] + [Match(time_us=each) for each in times]
    tournament.play_all(tree, tags, entries)
    for _ in range(300):
        assert (tree[1].time_us, tags[tree[1].entry]) == min(zip(times, tags, strict=True))
        entry = rng.randrange(entries)
        times[entry] = rng.randrange(5)
        tournament.change(tree, tags, entries, entry, times[entry])


def test_the_elementary_functions_agree_with_the_c_librarys():
    rng = random.Random(1)
    for share in [2**-53, 0.25, 0.5, math.sqrt(0.5), 1 - 2**-53, *(rng.random() for _ in range(5000))]:
        for x in (share, share**8, 1 / share):
            assert elementary.log(x) == pytest.approx(math.log(x), rel=1e-13)
        for x in (share, 1400 * share - 700):
            assert elementary.exp(x) == pytest.approx(math.exp(x), rel=2e-13, abs=0)
        assert elementary.cos_of_turns(share) == pytest.approx(math.cos(math.tau * share), abs=1e-14)

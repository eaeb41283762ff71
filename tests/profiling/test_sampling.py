"""The sampling loop, on a simulated clock."""

import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from mslite_tool.errors import Cancelled
from mslite_tool.profiling import sampling


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, turns=[], sleep=lambda _: None)
    clock.perf_counter = lambda: clock.now
    monkeypatch.setattr(sampling, "time", clock)
    return clock


class Simulated:
    threads = 1

    def __init__(self, clock, next_ms):
        self.clock, self.next_ms, self.ms, self.first_run_ms = clock, next_ms, [], next_ms()
        self.yardstick = SimpleNamespace(measure=lambda: clock.turns.append(self))

    def run(self):
        ms = self.next_ms()
        self.clock.now += ms / 1e3
        return ms

    def measure(self, runs):
        self.ms += [self.run() for _ in range(runs)]


def test_a_steady_model_stops_early_and_a_noisy_one_at_the_limit(clock):
    sampling.sample([Simulated(clock, lambda: 2.0)], None, 10)
    assert 1 <= clock.now < 1.2
    generator, clock.now = np.random.default_rng(0), 0
    sampling.sample([Simulated(clock, lambda: generator.uniform(1, 40))], None, 10)
    assert 10 <= clock.now < 10.2


def test_measurements_alternate_and_get_exactly_their_loops(clock):
    quick, slow = Simulated(clock, lambda: 0.01), Simulated(clock, lambda: 60.0)
    fractions = []
    sampling.sample([quick, slow], 23, 10, lambda done, *_: fractions.append(done))
    assert len(quick.ms) == len(slow.ms) == 23
    assert clock.turns[:10] == [quick, slow] * 5
    assert all(a <= b for a, b in itertools.pairwise(fractions))
    assert fractions[-1] == 1


def test_cancelling(clock):
    cancel = threading.Event()
    with pytest.raises(Cancelled):
        sampling.sample([Simulated(clock, lambda: 2.0)], None, 10, lambda *_: cancel.set(), cancel)
    assert len(clock.turns) == 1

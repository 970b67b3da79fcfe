"""However readings reach a gateway, it must make of them what a replay does."""

import contextlib
import zlib

import numpy as np
import pytest

from colme.estimate.tracking.grid import DAY, HOUR, Grid
from colme.estimate.tracking.tracker import Tracker
from colme.node.core.boundary import NewSamples, SaveSamples
from colme.protocol.incoming import Incoming
from colme.protocol.series import Series
from support.fleet import Fleet
from support.weather import column, weather

LONG_AGO = -700 * DAY
TRUTH = weather(24, 5)
STEPS, ALL = range(len(TRUTH)), range(5)


class Gateway:
    def __init__(self, fleet):
        self.fleet, self.wait, self.step, self.origin = fleet, fleet.wait, HOUR, LONG_AGO
        fleet.start_coordinator()
        fleet.start("a")
        fleet.coordinator.kill()

    @property
    def view(self):
        return self.fleet.nodes["a"].view

    def go_live(self, step):
        self.step, self.origin = step, np.ceil(self.fleet.clock.now / step) * step

    def wait_for(self, step):
        self.fleet.clock.run(self.origin + step * self.step)

    def send(self, series, steps, values):
        times = self.origin + self.step * np.array(steps, float)
        records = Incoming([Series(f"s{s}") for s in series], np.c_[values], times=times)
        self.fleet.nodes["a"].submit(NewSamples(records), SaveSamples())

    def post(self, table, steps, series=ALL, off=0):
        """With a clock that is so many steps `off`."""
        cells = np.array([(t, s) for t in steps for s in series if not np.isnan(table[t, s])])
        if len(cells):
            self.send(cells[:, 1], cells[:, 0] + off, table[*cells.T])

    def readings(self, series=0):
        return self.view.track(Series(f"s{series}")).readings()

    def check(self, table, series=ALL):
        """A reading that missed its step would have changed the others' `expected`."""
        keys = np.array([zlib.crc32(f"s{s}".encode()) for s in series])
        replay, first = Tracker(Grid.of(self.step), keys), round(self.origin / self.step)
        for step, row in enumerate(table[:, series], first):
            replay.learn(replay.terms(step, row))
        for place, own in enumerate(series):
            got = self.readings(own)
            np.testing.assert_array_equal(got["value"], table[:, own])
            expected = column(replay, "expected")[:, place]
            np.testing.assert_allclose(got["expected"], expected, atol=1e-4)


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def started(**settings):
            fleet = Fleet(tmp_path, **{"interval": 1, "peer_timeout": 4} | settings)
            return Gateway(stack.enter_context(contextlib.closing(fleet)))

        yield started


def test_a_backlog_may_come_shuffled_or_a_series_at_a_time(start):
    gateway = start()
    gateway.post(TRUTH, np.random.default_rng(0).permutation(10))
    gateway.wait(10)
    for series in ALL:
        gateway.post(TRUTH, STEPS[10:], [series])
        gateway.wait(1)
    gateway.check(TRUTH)


@pytest.mark.parametrize("survivors", [1, 2])
def test_survivors_go_on_when_most_have_left(start, survivors):
    gateway, table = start(), TRUTH.copy()
    table[12:, survivors:] = np.nan
    gateway.post(table, STEPS)
    gateway.wait(15)
    gateway.check(table)


def test_readings_that_trickle_in_long_after_their_time_are_waited_for(start):
    gateway = start()
    gateway.post(TRUTH, range(8))
    gateway.wait(10)
    for step, series in np.ndindex(2, 5):
        gateway.post(TRUTH, [8 + step], [series])
        gateway.wait(2)
    gateway.check(TRUTH[:10])


@pytest.mark.parametrize("delay", [0.1, 1.4])
def test_a_live_step_closes_as_soon_as_its_readings_are_overdue(start, delay):
    gateway, table = start(step="10s"), TRUTH[:5].copy()
    table[-1, 0] = np.nan
    gateway.go_live(10)
    for step in range(5):
        gateway.wait_for(step + delay)
        gateway.post(table, [step])
    gateway.wait(4)
    gateway.check(table)


def test_a_backlog_up_to_the_present_is_not_overdue(start):
    gateway = start()
    gateway.step, gateway.origin = 5, 5 * (gateway.fleet.clock.now // 5 - 11)
    gateway.post(TRUTH, range(12))
    gateway.wait(35)
    gateway.check(TRUTH[:12])


@pytest.mark.parametrize("off", [5, 5000, 40_000, -5000])
def test_a_wrong_clock_harms_no_other_series_though_the_feed_pauses(start, off):
    gateway = start()
    for steps in (STEPS[:12], STEPS[12:]):
        gateway.post(TRUTH, steps, [4], off)
        gateway.post(TRUTH, steps, ALL[:4])
        gateway.wait(10)
    table = TRUTH.copy()
    table[:, 4] = np.nan
    table[5:, 4] = TRUTH[:-5, 4] if off == 5 else np.nan
    np.testing.assert_array_equal(gateway.readings()["value"], TRUTH[:, 0])
    if off != 5:
        gateway.check(table, ALL[:4])


def test_a_lone_series_survives_one_wrong_date_and_follows_a_true_leap(start):
    gateway = start()
    gateway.post(TRUTH, range(10), [0])
    gateway.send([0], [40_000], [1.0])
    gateway.wait(10)
    gateway.post(TRUTH, range(10, 24), [0])
    gateway.wait(2)
    gateway.check(TRUTH, [0])
    gateway.post(TRUTH, range(6), [0], off=3000)
    gateway.wait(5)
    np.testing.assert_array_equal(gateway.readings()["value"], TRUTH[:6, 0])


def test_a_slow_series_and_an_outage_hold_nothing_up(start):
    gateway, table = start(), TRUTH[:23].copy()
    table[np.arange(23) % 4 > 0, 4] = table[13:16] = np.nan
    gateway.post(table, range(22))
    gateway.wait(10)
    gateway.post(table, [22])
    gateway.wait(1.1)
    gateway.check(table)


def test_readings_within_a_step_are_averaged_without_the_invalid_ones(start):
    gateway = start(step="1h", valid="0:100")
    values = np.arange(16.0)
    values[5] = -999
    gateway.send([0] * 16, np.arange(16) / 4, values)
    gateway.wait(10)
    np.testing.assert_allclose(gateway.readings()["value"], [1.5, 17 / 3, 9.5, 13.5])


def test_a_counter_gives_its_increase_in_a_step_whatever_comes_late(start):
    gateway = start(kind=["counter"], step="1h")
    steps = np.r_[0:4:0.5, 4, 5, 8]
    gateway.send([0] * len(steps), steps, 100 + 6 * steps)
    gateway.wait(10)
    for step in (1.2, 9):
        gateway.send([0], [step], [100 + 6 * step])
        gateway.wait(1)
    gateway.wait(3)
    values = gateway.readings()["value"]
    np.testing.assert_allclose(values, [6] * 6 + [np.nan] * 2 + [6] * 2)


def test_history_is_bounded_and_a_restart_keeps_it(start):
    gateway, table = start(history=48), weather(70, 5)
    for steps in (range(50), range(50, 60), range(60, 70)):
        gateway.post(table, steps)
        gateway.wait(9)
    before = gateway.readings()
    np.testing.assert_array_equal(before["value"], table[-48:, 0])
    gateway.fleet.nodes["a"].kill()
    gateway.fleet.start("a")
    gateway.wait(4)
    np.testing.assert_equal(gateway.readings(), before)

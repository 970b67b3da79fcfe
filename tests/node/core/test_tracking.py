"""Tracking in live runs, through real cores on the virtual cluster."""

import contextlib

import numpy as np
import pytest

from colme.coordinator.store.tracked import read_alerts
from colme.node.core.boundary import NewSamples, SaveSamples
from colme.node.core.tracking.stepper import Stepper
from colme.protocol.control import Reset
from colme.protocol.incoming import Incoming
from colme.protocol.series import Series
from support.fleet import Fleet
from support.weather import column, explained, tracked, weather

HOUR, LONG_AGO = 3600.0, -3600.0 * 24 * 700
TRUTH = weather(90, 36)
SHARES = {"a": range(12), "b": range(12, 24), "c": range(24, 36)}


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setattr("os.urandom", np.random.default_rng(0).bytes)
    with contextlib.ExitStack() as stack:

        def started(names, **settings):
            fleet = Fleet(tmp_path, **{"interval": 5, "peer_timeout": 6} | settings)
            stack.enter_context(contextlib.closing(fleet))
            fleet.start_coordinator()
            for name in names:
                fleet.start(name)
            return fleet

        yield started


def post(fleet, node, table, steps, columns, origin=LONG_AGO, step=HOUR, unit=""):
    cells = [(t, c) for t in steps for c in columns if not np.isnan(table[t, c])]
    times = np.array([origin + step * t for t, _ in cells])
    values = np.array([[table[cell]] for cell in cells])
    records = Incoming(
        [Series(f"s{c}") for _, c in cells],
        values,
        times=times,
        units=[unit] * len(cells) if unit else None,
    )
    fleet.nodes[node].submit(NewSamples(records), SaveSamples())


def readings(fleet, node, series):
    return fleet.nodes[node].view.track(Series(f"s{series}")).readings()


def error(guesses, series, steps=np.s_[50:]):
    return np.abs(np.array(guesses).T - TRUTH[: len(guesses[0]), series])[steps].mean()


def test_a_backlog_gives_what_a_replay_gives_through_lag_and_a_restart(start):
    table = TRUTH.copy()
    table[60:75, :3] = table[80:, 5] = np.nan
    fleet = start(SHARES, peer_timeout=10, interval=2)
    for node, share in SHARES.items():
        post(fleet, node, table, range(90 if node == "a" else 10), share)
    fleet.wait(8)
    for node in "bc":
        post(fleet, node, table, range(10, 50), SHARES[node])
    fleet.wait(6)
    fleet.nodes["c"].kill()
    fleet.start("c")
    for node in "bc":
        post(fleet, node, table, range(50, 90), SHARES[node])
    fleet.wait(15)

    replayed = column(tracked(table), "expected").T
    for node, share in SHARES.items():
        live = [readings(fleet, node, series)["expected"] for series in share]
        assert len(live[0]) == 90
        assert error(live, share) == pytest.approx(error(replayed[share], share), rel=0.1)
    (alert,) = (alert for alert in read_alerts(fleet.database) if not alert.end)
    assert (alert.agent, alert.flag) == ("s5", "silent")
    (estimate,) = fleet.nodes["a"].view.estimates([Series("s5")])
    assert ("silent" in estimate.flags, estimate.alerts) == (True, [alert])
    assert estimate.now_low < TRUTH[-1, 5] < estimate.now_high


def test_the_others_go_on_without_a_dead_gateway_or_the_coordinator(start):
    table = TRUTH.copy()
    table[70:, 0] = np.nan
    fleet, shares = start(SHARES, release="exact"), SHARES | {"a": [0], "b": range(1, 24)}
    for node, share in shares.items():
        post(fleet, node, table, range(40), share)
    fleet.wait(20)
    fleet.nodes["c"].kill()
    fleet.coordinator.kill()
    for node in "ab":
        post(fleet, node, table, range(40, 90), shares[node])
    fleet.wait(35)
    alone, gap = column(tracked(table[:, :1]), "filled").T, np.s_[70:]
    assert error([readings(fleet, "a", 0)["filled"]], [0], gap) < 0.6 * error(alone, [0], gap)


def test_a_gateway_that_returns_waits_for_its_own_backlog(start):
    fleet, shares = start("ab", interval=2), {"a": range(4), "b": range(4, 6)}
    for node, share in shares.items():
        post(fleet, node, TRUTH, range(10), share)
    fleet.wait(10)
    fleet.nodes["b"].kill()
    post(fleet, "a", TRUTH, range(10, 20), shares["a"])
    fleet.wait(10)
    fleet.start("b")
    fleet.wait(3)
    post(fleet, "a", TRUTH, range(20, 22), shares["a"])
    fleet.wait(6)
    post(fleet, "b", TRUTH, range(10, 22), shares["b"])
    fleet.wait(6)
    assert len(readings(fleet, "b", 4)["value"]) == 22
    assert not fleet.nodes["b"].view.alerts()


def test_the_wall_clock_makes_a_dead_fleet_overdue_and_a_wrong_clock_harms_nobody(start):
    fleet = start("a", interval=2)
    origin = np.ceil(fleet.clock.now / 5) * 5
    for step in range(16):
        fleet.clock.run(origin + 5 * step + 0.1)
        post(fleet, "a", TRUTH, [step], [3], origin + 86_400, 5)
        fleet.wait(2.5)
        post(fleet, "a", TRUTH, [step], range(3), origin, 5)
    fleet.wait(1.5)
    np.testing.assert_array_equal(readings(fleet, "a", 0)["value"], TRUTH[:16, 0])
    assert not np.isnan(readings(fleet, "a", 0)["forecast"][-5:]).any()
    assert not fleet.nodes["a"].view.alerts()
    fleet.wait(30)
    assert {alert.agent for alert in fleet.nodes["a"].view.alerts()} == {"s0", "s1", "s2"}


def test_an_alert_names_the_unit_and_a_reset_accepts_the_new_level(start):
    fleet, table = start("a", interval=2), weather(190, 12)
    table[100:, 0] += 6
    post(fleet, "a", table, range(120), range(12), unit="°C")
    fleet.wait(12)
    (alert,) = read_alerts(fleet.database)
    assert (alert.agent, alert.flag, alert.end) == ("s0", "shifted", None)
    assert float(alert.detail.partition(" °C above")[0]) == pytest.approx(6, abs=0.5)
    fleet.nodes["a"].submit(Reset(agent=int(fleet.nodes["a"].run.ids[0])))
    fleet.wait(4)
    (ended,) = read_alerts(fleet.database)
    assert (ended.start, ended.detail) == (alert.start, alert.detail) and ended.end > alert.start
    fleet.nodes["a"].kill()
    fleet.start("a")
    post(fleet, "a", table, range(120, 190), range(12), unit="°C")
    fleet.wait(12)
    assert read_alerts(fleet.database) == fleet.nodes["a"].view.alerts() == [ended]
    assert np.abs(readings(fleet, "a", 0)["expected"][-20:] - table[-20:, 0]).mean() < 0.6


def test_a_late_reading_fills_its_gap(start):
    table = TRUTH.copy()
    table[20, 0] = np.nan
    fleet = start("a")
    post(fleet, "a", table, range(30), range(3))
    fleet.wait(12)
    assert np.isnan(readings(fleet, "a", 0)["value"][20])
    post(fleet, "a", TRUTH, [20], [0])
    fleet.wait(6)
    np.testing.assert_array_equal(readings(fleet, "a", 0)["filled"], TRUTH[:30, 0])


def test_readings_at_random_times_are_not_tracked(start):
    fleet = start("a")
    times = np.cumsum(np.random.default_rng(0).exponential(HOUR, 90))
    records = Incoming([Series("s0")] * 90, TRUTH[:, :1], times=times)
    fleet.nodes["a"].submit(NewSamples(records))
    fleet.wait(12)
    assert fleet.nodes["a"].view.track(Series("s0")) is None


@pytest.fixture
def told(monkeypatch):
    """Each node's own terms of the signals, before any mask."""
    terms, ask = {}, Stepper._ask

    def listening(stepper, term, *, counts):
        if not counts:
            terms.setdefault(stepper.follower.agents[0], []).append(term)
        ask(stepper, term, counts=counts)

    monkeypatch.setattr(Stepper, "_ask", listening)
    return terms


def test_in_a_fleet_of_two_a_curious_peer_explains_under_half_of_the_rest(start, told):
    fleet, table = start("ab"), weather(200, 2)
    for series, node in enumerate("ab"):
        post(fleet, node, table, range(200), [series])
    fleet.wait(28)
    terms, (theirs, own) = np.array(told["s0"])[60:], table[60:].T
    # The first entries of h and J give the reading that was told, over a loading.
    heard = terms[:, 37] / np.maximum(terms[:, 1], 1e-9)

    def unexplained(*known):
        design = np.column_stack([np.ones(len(own)), *known])
        return np.linalg.lstsq(design, theirs)[1][0]

    assert unexplained(own, heard) > 0.5 * unexplained(own)
    # All the rest is 0, but for a count of the readings.
    assert not np.delete(terms[:, 45:], 2, axis=1).any()


def test_in_the_least_crowd_a_curious_gateway_explains_under_a_tenth_of_the_rest(start, told):
    fleet, table, common = start("abc"), weather(300, 24), weather(300, 24, noise=0)
    for first, node in zip((0, 8, 16), "abc", strict=True):
        post(fleet, node, table, range(300), range(first, first + 8))
    fleet.wait(40)
    heard = np.add(told["s0"], told["s8"])
    assert len(heard) == 300
    assert explained(table[:, :16], common[:, :16], heard).mean() < 0.1


def test_under_privacy_a_node_adds_and_reports_nothing(start, told):
    fleet = start("ab", privacy=1, valid="-20:40")
    for node in "ab":
        post(fleet, node, TRUTH, range(20), SHARES[node])
    fleet.wait(20)
    assert len(readings(fleet, "a", 0)["forecast"]) == 20
    assert not np.any([*told.values()])
    assert not any("now" in fleet.database.snapshot(node).columns for node in (0, 1))

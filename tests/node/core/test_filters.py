"""Repeats and units, on a gateway whose series have no row yet, then have one, and then move."""

import numpy as np
import pytest

from colme.coordinator.store.snapshot import read_snapshot
from colme.node.core import filters
from colme.node.core.boundary import NewSamples, SaveSamples
from colme.protocol.control import Reset
from colme.protocol.incoming import Incoming
from colme.protocol.series import Series

RADIO, OTHER = Series("radio"), Series("other")


def message(readings, series=RADIO, *, has_seconds=True, **columns):
    """Of pairs of a time and a value."""
    times, values = np.array(readings, float).T
    marks = np.full(len(times), has_seconds)
    return NewSamples(Incoming([series] * len(times), values[:, None], times, marks, **columns))


def in_unit(unit, *values):
    values = np.array(values, float)[:, None]
    return NewSamples(Incoming([RADIO] * len(values), values, units=[unit] * len(values)))


@pytest.fixture
def site(fleet):
    site = fleet(algorithm="local")
    site.start("hub")
    return site


def send(site, *events):
    site.nodes["hub"].submit(*events, SaveSamples())
    (shown,) = site.nodes["hub"].view.estimates([RADIO])
    return shown


def restart(site):
    site.nodes["hub"].kill()
    site.start("hub")


@pytest.mark.parametrize(
    ("messages", "kept", "repeats"),
    [
        ([[(1, 20)], [(1, 20)], [(1, 20)], [(2, 20)]], [20, 20], 2),
        ([[(1, 20), (2, 22)], [(2, 22), (3, 27)]], [20, 22, 27], 1),
        ([[(1, 20), (1, 20)]], [20, 20], 0),
        ([[(1, 20)], [(1, 20)], [(2, 5)], [(2, 7)], [(2, 7)]], [20, 20, 5, 7, 7], 0),
        ([[(1, 20), (1, 30)], [(1, 20)]], [20, 30, 20], 0),
        ([[(1, 1)], [(1, 1)], [(2, 0)], [(2, 0)]], [1, 1, 0, 0], 0),
        ([[(1, 0)], [(2, 4)], [(2, 4)], [(3, 0)], [(3, 0)]], [0, 4, 0], 2),
    ],
    ids=["thrice", "overlap", "one message", "events", "events at once", "binary", "not binary"],
)
@pytest.mark.parametrize("pause", [0, 2], ids=["from the journal", "from a checkpoint"])
def test_what_counts_as_a_repeat(site, messages, kept, repeats, pause):
    for readings in messages:
        shown = send(site, message(readings))
        site.wait(pause)
        restart(site)
    for seen in (shown, send(site)):
        assert (seen.samples, seen.received) == (len(kept), len(kept))
        assert seen.local_mean == pytest.approx(np.mean(kept))
        assert seen.model_dump().get("repeats", 0) == repeats


def test_messages_that_are_taken_together_can_repeat_each_other(site):
    assert send(site, message([(1, 20)] * 4, messages=np.array([0, 0, 1, 2]))).samples == 2


def test_coarse_times_and_other_series_make_no_repeat(site):
    coarse = message([(60, 20)], has_seconds=False)
    assert send(site, message([(1, 20)], OTHER), message([(1, 20)]), coarse, coarse).samples == 3


def test_other_trials_make_no_repeat(fleet):
    site = fleet()
    site.start("hub")
    tries = [message([(2, 3)], trials=np.array([n])) for n in (10.0, 20.0)]
    assert send(site, *tries).samples == 2


def test_the_memory_of_times_and_of_dropped_readings_is_bounded(site, monkeypatch):
    monkeypatch.setattr(filters, "MAX_DROPPED_NUMBERS", 100)
    readings = [(time, 2 + time % 7) for time in range(1500)]
    assert send(site, message(readings), message(readings[500:])).samples == 1500
    assert send(site, message(readings[:1])).samples == 1501
    assert 1550 < send(site, message([(1499, 1)])).samples < 1610


def test_a_private_nodes_count_does_not_hang_on_values(fleet):
    site = fleet(privacy=1, valid="0:50")
    site.start("hub")
    assert send(site, message([(1, 20)]), message([(1, 20)])).samples == 2


def test_another_unit_is_set_aside_counted_and_flagged_until_a_reset(site, caplog):
    events = (in_unit("W", 900, 950), in_unit("kW", 1.1), in_unit("kW", 1.0), in_unit("", 925))
    at_once = send(site, *events)
    assert caplog.text.count("setting aside readings in 'kW', since its unit is 'W'") == 1
    site.wait(4)
    restart(site)
    for shown in (at_once, send(site)):
        assert (shown.local_mean, shown.unit, shown.flags) == (925, "W", ["unit_changed"])
        assert (shown.samples, shown.set_aside, shown.received) == (3, 2, 5)
    stored = read_snapshot(site.database).columns
    assert (stored["flags"][0], stored["set_aside"][0]) == ("unit_changed", 2)

    site.nodes["hub"].submit(Reset(agent=int(site.nodes["hub"].run.ids[0])))
    restart(site)
    shown = send(site, in_unit("kW", 1.2), in_unit("kW", 1.0))
    assert (shown.local_mean, shown.unit, shown.flags, shown.set_aside) == (1.1, "kW", [], 0)
    site.wait(4)
    assert read_snapshot(site.database).columns["flags"][0] == ""


def test_the_filters_follow_their_series_when_another_is_forgotten(site):
    send(site, message([(1, 7)], OTHER, units=["V"]), message([(1, 20)], units=["W"]))
    site.wait(4)
    member = site.coordinator.run.members["hub"]
    site.coordinator.run.drop_series(member, member.agents[[member.series.index(OTHER)]])
    site.wait(4)
    shown = send(site, message([(1, 20)], units=["W"]), message([(1, 7)], OTHER, units=["A"]))
    assert (shown.samples, shown.repeats, shown.flags) == (1, 1, [])
    (anew,) = site.nodes["hub"].view.estimates([OTHER])
    assert (anew.samples, anew.unit) == (1, "A")

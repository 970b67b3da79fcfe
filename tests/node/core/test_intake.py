"""Samples that come before their run, or before their row, on real cores with a virtual clock."""

import numpy as np
import pytest

from colme import InputError
from colme.node.core.boundary import NewSamples, SaveSamples
from colme.node.core.round.agents import Agents
from colme.protocol import limits
from colme.protocol.incoming import UNNAMED, Incoming
from colme.protocol.series import Series
from support.models import linear_rows
from support.samples import new_samples, predicted

GOOD = np.random.default_rng(0).normal(20, 1, 600)
STREAM = np.insert(GOOD, [0, 300], [65535, -999])
SENSOR = Series("s", "heat")
KINDS = pytest.mark.parametrize(("hosted", "key"), [(1, 0), (0, SENSOR)], ids=["plain", "gateway"])


@pytest.fixture
def early(fleet, monkeypatch):
    """A node that is sent these events, and crashes after each, before its run starts."""
    monkeypatch.setattr("colme.node.core.intake.LONG_JOURNAL_PAGES", 1)

    def started(hosted, events, **settings):
        site = fleet(**{"algorithm": "local"} | settings)
        site.coordinator.kill()
        site.start("n", hosted)
        for event in events:
            site.nodes["n"].submit(event, SaveSamples())
            site.wait(1.6)
            site.nodes["n"].kill()
            site.start("n", hosted)
        site.before = site.nodes["n"].view.estimates()
        site.start_coordinator()
        site.wait(8)
        return site

    return started


def in_pieces(key, stream):
    return [new_samples({key: piece}) for piece in np.array_split(stream, 4)]


@pytest.mark.parametrize("limit", [limits.MAX_EARLY_NUMBERS, 400])
@pytest.mark.parametrize("settings", [{"algorithm": "mix-colme"}, {"valid": "0:50"}, {}], ids=str)
def test_they_are_judged_as_the_run_turns_out_to_ask(early, settings, limit, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EARLY_NUMBERS", limit)
    site, kept = early(1, in_pieces(0, STREAM), **settings), GOOD if settings else STREAM
    assert (site.before[0].samples, site.before[0].estimate) == (602, pytest.approx(STREAM.mean()))
    (shown,) = site.nodes["n"].view.estimates()
    assert (shown.samples, shown.local_mean) == (len(kept), pytest.approx(kept.mean()))
    assert (shown.received, shown.set_aside) == (602, 602 - len(kept))


@KINDS
def test_the_runs_range_and_drift_apply_to_them(early, hosted, key):
    stream = np.concatenate((GOOD, GOOD + 5, [40]))
    site = early(hosted, in_pieces(key, stream), drift=True, valid="0:35")
    (shown,) = site.nodes["n"].view.estimates()
    assert (shown.received, shown.set_aside) == (1201, 1)
    assert shown.local_mean == pytest.approx(25, abs=0.2)


def test_sums_that_hide_invalid_samples_are_set_aside_aloud(early, monkeypatch, caplog):
    monkeypatch.setattr(limits, "MAX_EARLY_NUMBERS", 400)
    (shown,) = early(1, in_pieces(0, GOOD), valid="20:").nodes["n"].view.estimates()
    assert shown.local_mean > 20.5 and shown.samples + shown.set_aside == 600
    assert "outside --valid" in caplog.text


def test_a_gateway_that_stays_alone_past_the_limit_keeps_every_sample(early, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EARLY_NUMBERS", 400)
    (shown,) = early(0, in_pieces(SENSOR, GOOD)).nodes["n"].view.estimates()
    assert (shown.samples, shown.local_mean) == (600, pytest.approx(GOOD.mean()))


@pytest.mark.parametrize("limit", [limits.MAX_EARLY_NUMBERS, 20])
def test_bare_lists_turn_out_to_be_vectors(early, limit, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EARLY_NUMBERS", limit)
    lists = [NewSamples(Incoming.of(UNNAMED, np.array([n, 10.0 * n]))) for n in (1, 2, 3)]
    (shown,) = early(1, lists, dimensions=2).nodes["n"].view.estimates()
    assert (shown.samples, shown.received, shown.local_mean) == (3, 3, [2, 20])


@KINDS
def test_rows_of_a_model_are_kept(early, hosted, key, caplog):
    rows = linear_rows([[2, -1]], 40, noise=0.01)[0]
    events = [new_samples({key: rows}, 2), new_samples({key: [5]})]
    site = early(hosted, events, algorithm=None, features=["x", "z"])
    view = site.nodes["n"].view
    assert (view.estimates()[0].samples, view.estimates()[0].set_aside) == (40, 1)
    assert predicted(view, [key], [1, -1])["prediction_local"] == pytest.approx([3], abs=0.05)
    assert "set aside 1 row(s) from before the start: the feature 'x' is not there" in caplog.text


@KINDS
def test_times_and_weights_reach_the_agents_through_a_crash(fleet, hosted, key, monkeypatch):
    site, added = fleet(), []
    site.start("n", hosted)
    records = new_samples({key: [3, 4]}).records
    records = records._replace(times=np.array([1e9, np.nan]), trials=np.array([10.0, 20]))
    site.nodes["n"].submit(NewSamples(records), SaveSamples())
    arrival = site.clock.now
    site.nodes["n"].kill()
    monkeypatch.setattr(Agents, "add", lambda _, readings: added.append(readings))
    site.start("n", hosted)
    site.wait(2)
    (readings,) = added
    assert (readings.times.tolist(), readings.weights[:, 0].tolist()) == ([1e9, arrival], [10, 20])


def test_a_request_counts_whole_and_a_stream_keeps_what_fits(fleet):
    site = fleet()
    site.start("n", 2)
    series = [Series(name) for name in ("0", "2", "n/1", "1")]
    records = Incoming(series, np.full((4, 1), 5.0), trials=np.array([9, 9, np.nan, 4]))
    with pytest.raises(InputError, match="no agent '2'"):
        site.nodes["n"].submit(NewSamples(records))
    assert site.nodes["n"].view.received == 0
    site.nodes["n"].submit(NewSamples(records, partly=True))
    assert [each.samples for each in site.nodes["n"].view.estimates()] == [1, 1]


def test_each_metric_has_its_own_model_and_serves_its_strangers(fleet):
    site = fleet(features=["x", "z"], agents=4)
    site.start("hub")
    for metric, slopes in (("heat", [2, -1]), ("wet", [-5, 0])):
        series = [Series(f"s{n}", metric) for n in range(4)]
        rows = linear_rows([slopes] * 4, 40, noise=0.1)
        site.nodes["hub"].submit(new_samples(dict(zip(series, rows, strict=True)), 2))
    site.wait(25)
    asked = [Series(agent, metric) for agent in ("s1", "new") for metric in ("heat", "wet")]
    found = predicted(view := site.nodes["hub"].view, asked, [1, -1])
    assert found["prediction"] == pytest.approx([3, -5, 3, -5], abs=0.5)
    assert found["unknown_agent"] == [False, False, True, True]
    with pytest.raises(InputError, match="add &metric="):
        predicted(view, [Series("new")], [1, -1])


def test_an_experiment_is_not_joined_at_the_price_of_them(early):
    site = early(1, in_pieces(0, GOOD), live=False, agents=6)
    assert "start the coordinator with --live" in site.nodes["n"].refusal
    site.coordinator.kill()
    site.start("n", 1)
    assert site.nodes["n"].view.estimates()[0].samples == len(GOOD)

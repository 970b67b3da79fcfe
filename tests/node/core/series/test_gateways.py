"""Series that appear and go, on real cores and a real coordinator with a virtual clock."""

import numpy as np
import pytest

from colme import InputError
from colme.coordinator.explain.agent import explain
from colme.coordinator.run.status import status_of
from colme.coordinator.store.snapshot import read_snapshot
from colme.protocol import limits
from colme.protocol.series import Series
from support.samples import new_samples


def sensors(prefix, count, **means):
    return {Series(f"{prefix}{n}", m): mean for n in range(count) for m, mean in means.items()}


@pytest.mark.parametrize(
    "settings",
    [{"algorithm": name} for name in ("mix-colme", "eb-colme", "b-colme", "c-colme")]
    + [{"algorithm": "b-colme", "rewire": True}],
    ids=str,
)
def test_each_metric_is_pooled_by_itself(fleet, settings):
    site = fleet(**settings)
    site.start("east")
    site.start("west")
    site.start("plain", 3)
    for second in range(26):
        for name in ("east", "west"):
            site.send(name, sensors(name, min(second + 1, 8), temp=21, humidity=60))
        site.send("plain", dict.fromkeys(range(3), 5))
        site.wait(1)
    site.wait(4)
    site.check_samples()
    snapshot = site.check_links()
    assert len(set(snapshot.groups)) == 3
    truth = np.array([{"temp": 21, "humidity": 60, "": 5}[s.metric] for s in snapshot.series])
    errors = [np.mean((x[:, 0] - truth) ** 2) for x in (snapshot.estimates, snapshot.local_means)]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize("algorithm", ["mix-colme", "eb-colme"])
def test_series_are_linked_while_the_coordinator_is_down_and_give_way_to_it(fleet, algorithm):
    site = fleet(algorithm=algorithm)
    site.coordinator.kill()
    site.start("hub")
    site.send("hub", sensors("a", 6, temp=21) | sensors("b", 1, load=900), 5)
    site.wait(3)
    links = {key: e.live_links for key, e in site.estimates("hub").items()}
    assert links.pop(Series("b0", "load")) == 0 < min(links.values())
    site.start_coordinator()
    site.wait(12)
    site.coordinator.kill()
    site.send("hub", sensors("b", 2, load=900) | sensors("late", 1, temp=21), 5)
    site.wait(3)
    assert min(e.live_links for e in site.estimates("hub").values()) > 0
    assert not len(site.nodes["hub"].run.silent_links)
    site.start_coordinator()
    site.wait(12)
    site.check_samples()
    snapshot = site.check_links()
    links = 0 if algorithm == "mix-colme" else 2 * len(snapshot.assigned)
    assert len(site.nodes["hub"].run.live_links) == links


def test_a_steady_trickle_keeps_connections_cuts_and_messages(fleet):
    site = fleet(algorithm="b-colme", sigma=1, degree=10)
    site.start("east")
    site.start("west")
    site.send("east", {Series("cold"): 0, Series("cool"): 0}, 200)
    site.send("west", {Series("hot"): 9}, 200)
    site.wait(6)
    sockets = set(site.nodes["east"].sockets)
    for second in range(6):
        site.send("east", {Series(f"new{second}", "other"): 3})
        site.wait(1)
        cold = site.estimates("east")[Series("cold")]
        both = site.sent["east", Series("cold")] + site.sent["east", Series("cool")]
        assert (cold.live_links, cold.estimate) == (1, pytest.approx(np.mean(both)))
    assert set(site.nodes["east"].sockets) == sockets


@pytest.mark.parametrize("seed", range(4))
def test_every_stored_sample_outlives_crashes_at_any_moment(fleet, seed):
    site = fleet(seed=seed)
    site.start("hub")
    site.start("plain", 2)
    for step in range(24):
        chosen = site.rng.integers(0, 3 + step, 6)
        site.send("hub", {Series(f"s{n // 2}", "ab"[n % 2]): n % 2 * 50 for n in chosen}, 2)
        site.send("plain", {0: 1, 1: 1})
        site.wait(site.rng.choice([0.01, 0.4, 1.1]))
        if (fault := site.rng.integers(8)) < 2:
            name = ("hub", "plain")[fault]
            site.nodes[name].kill()
            site.start(name, site.nodes[name].hosted)
        elif fault == 2:
            site.restart_coordinator(degree=int(site.rng.integers(2, 5)))
    site.wait(15)
    site.check_samples()
    site.check_links()


def test_a_series_is_forgotten_even_while_its_gateway_is_away(fleet):
    site = fleet()
    site.start("hub")
    site.send("hub", {Series(f"s{n}"): 10 * n for n in range(5)}, 3)
    site.wait(5)
    for name, is_away in (("s1", False), ("s3", True)):
        if is_away:
            site.nodes["hub"].kill()
        member = site.coordinator.run.members["hub"]
        site.coordinator.run.drop_series(member, member.agents[[member.series.index(Series(name))]])
        del site.sent["hub", Series(name)]
        if is_away:
            site.start("hub")
        site.wait(4)
        site.check_samples()
    site.send("hub", {Series("s1"): 10})
    site.wait(4)
    site.check_samples()
    assert site.check_links().names == ["s0", "s2", "s4", "s1"]
    for name, mean in (("s4", 40), ("s1", 10)):
        history = explain(site.database, read_snapshot(site.database), name).history
        assert history and all(abs(past.local_mean[0] - mean) < 4 for past in history)


def test_a_request_over_a_limit_is_refused_whole(fleet, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SERIES", 3)
    site = fleet()
    site.start("hub")
    site.send("hub", sensors("a", 2, temp=1))
    for names, cause in ((["x", "y"], "at most 3 series"), (["x" * 201], "1 to 200 printable")):
        batches = {Series(name, "temp"): np.ones(1) for name in ("a0", *names)}
        with pytest.raises(InputError, match=cause):
            site.nodes["hub"].submit(new_samples(batches))
    site.check_samples()


def test_an_experiment_refuses_a_gateway_by_name(fleet):
    site = fleet(live=False, agents=6)
    site.start("hub")
    assert "--gateway needs a live run" in site.nodes["hub"].refusal


@pytest.mark.parametrize(
    ("metrics", "count"), [({"temp": 21, "load": 900}, ", 6 series"), ({"": 21}, ", 3 agents")]
)
def test_the_status_does_not_call_each_metric_an_agent(fleet, metrics, count):
    site = fleet()
    site.start("hub")
    site.send("hub", sensors("a", 3, **metrics))
    site.wait(5)
    assert count in status_of(site.coordinator.run, site.clock.now).line()

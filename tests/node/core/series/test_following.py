"""Samples outlive changed settings, and a coordinator that is lost or restored."""

import numpy as np
import pytest

from colme import InputError
from colme.coordinator.folder import collect_result
from colme.coordinator.run.status import status_of
from colme.protocol.series import Series
from support.samples import new_samples

SENSORS = {Series(f"s{n}", metric): mean for n in range(6) for metric, mean in (("t", 21), ("", 5))}


@pytest.fixture
def site(fleet, caplog):
    caplog.set_level("INFO", "colme")
    site = fleet(algorithm="b-colme", sigma=1)
    site.start("hub")
    site.start("plain", 2, durable=False)
    for _ in range(3):
        feed(site, 10)
    site.wait(3)
    return site


def feed(site, samples=1):
    site.send("hub", SENSORS, samples)
    site.send("plain", {0: 5, 1: 5}, samples)
    site.wait(1)


def test_nodes_adopt_other_settings_and_algorithms(site, caplog):
    for algorithm, degree in (("mix-colme", 2), ("local", 2), ("c-colme", 4), ("eb-colme", 4)):
        site.restart_coordinator(algorithm=algorithm, degree=degree)
        site.wait(8)
        feed(site)
        site.wait(2)
        site.check_samples()
        assert {node.run.settings.algorithm for node in site.nodes.values()} == {algorithm}
        degrees = {e.live_links for name in site.nodes for e in site.estimates(name).values()}
        assert degrees == {0 if algorithm == "local" else degree}
    site.check_links()
    assert caplog.text.count("--algorithm from b-colme to mix-colme") == 3
    assert "--sigma from 1.0 to none" in caplog.text


def test_samples_from_before_mix_colme_stand_and_judge_later_ones(site):
    site.restart_coordinator(algorithm="mix-colme")
    site.wait(8)
    for value in (1e6, 21, 21):
        site.send("hub", {Series("s0", "t"): value})
        site.wait(1)
    shown = site.estimates("hub")[Series("s0", "t")]
    assert (shown.samples, shown.set_aside, shown.flags) == (32, 1, ["glitches"])
    assert shown.pooled_low < 21 < shown.pooled_high < shown.pooled_low + 1


def test_a_node_that_was_down_adopts_them_when_it_is_back(site):
    site.nodes["hub"].kill()
    site.restart_coordinator(algorithm="mix-colme")
    site.start("hub")
    site.wait(10)
    site.check_samples()
    site.check_links()


@pytest.mark.parametrize("privacy", [{}, {"privacy": 1, "valid": "0:9"}])
def test_an_empty_gateway_that_started_alone_takes_its_runs_dimensions(fleet, privacy):
    site = fleet(dimensions=3, **privacy)
    site.coordinator.kill()
    site.start("hub")
    site.wait(2)
    assert site.nodes["hub"].run.settings.dimensions == 1
    site.start_coordinator()
    site.wait(8)
    site.nodes["hub"].submit(new_samples({Series("a"): np.array([[1.0, 2, 3], [3, 4, 5]])}))
    site.wait(3)
    assert site.estimates("hub")[Series("a")].local_mean == [2, 3, 4]


def test_dimensions_cannot_change_and_nothing_is_lost(site):
    with pytest.raises(InputError, match="--dimensions from 1 to 2"):
        site.restart_coordinator(dimensions=2)
    site.lose_coordinator()
    site.start_coordinator()
    site.wait(8)
    assert all("--dimensions cannot change from 1 to 2" in n.refusal for n in site.nodes.values())
    feed(site)
    site.lose_coordinator()
    site.restart_coordinator()
    site.wait(12)
    site.check_samples()
    site.check_links()


def test_nodes_follow_a_new_coordinator(site, caplog):
    site.lose_coordinator()
    feed(site)
    site.start_coordinator()
    site.wait(10)
    site.check_samples()
    site.check_links()
    assert caplog.text.count("following a new coordinator") == 2


def test_a_restored_coordinator_learns_of_what_came_after_its_backup(site, caplog):
    backup = site.back_up()
    site.start("late", 1)
    site.start("later")
    site.send("late", {0: 5}, 30)
    for name in ("hub", "later"):
        site.send(name, {Series(f"{name}{n}", "load"): 900 for n in range(3)}, 30)
    site.wait(5)
    site.nodes["late"].kill()
    site.lose_coordinator(restore_from=backup)
    site.start_coordinator()
    site.wait(10)
    site.start("late", 1)
    site.wait(10)
    site.check_samples()
    snapshot = site.check_links()
    truth = [{"t": 21, "": 5, "load": 900}[series.metric] for series in snapshot.series]
    assert np.abs(snapshot.estimates[:, 0] - truth).max() < 0.5
    assert caplog.text.count("following a restored coordinator") == 2


def test_an_experiments_node_stays_with_its_run(fleet):
    site = fleet(live=False, agents=6, interval=1)
    site.start("only", 6)
    site.lose_coordinator()
    site.restart_coordinator()
    site.wait(8)
    assert "belongs to another run" in site.nodes["only"].refusal


@pytest.mark.parametrize("successor", ["b", "c"])
def test_a_fresh_node_in_a_dead_ones_place_is_told_of(fleet, caplog, successor):
    site = fleet(live=False, agents=8, interval=0.25, rounds=80, peer_timeout=1, grace=1, sigma=50)
    site.start("a", 4, durable=False)
    site.start("b", 4, durable=False)
    site.wait(3)
    site.nodes["b"].kill()
    site.wait(3)
    site.start(successor, 4, durable=False)
    run, shares = site.coordinator.run, []
    while not run.is_over:
        site.wait(0.3)
        words = status_of(run, site.clock.now).line().replace("(", "").split()
        shares += [float(word[:-1]) for word in words if word.endswith("%")]
    assert 90 < max(shares) <= 100
    summary = collect_result(run, None).summary
    if successor == "b":
        assert summary["replaced_nodes"] == ["b"]
        assert "a fresh node took the place of b" in caplog.text
        assert "taking the place of a dead node" in caplog.text
    else:
        assert (summary["replaced_nodes"], summary["missing_nodes"]) == ([], ["b"])

"""What a live node keeps to, whatever its coordinator says."""

import sys

import numpy as np
import pytest

import colme
from colme.coordinator.run.run import Run
from colme.coordinator.store.database import Database
from colme.coordinator.store.snapshot import read_snapshot
from colme.deploy.prepare import prepare
from colme.net.security import Security
from colme.node.core.boundary import (
    CoordinatorLost,
    Leave,
    NodeSetup,
    SaveSamples,
    Tick,
)
from colme.node.core.core import Core
from colme.node.io.prometheus import figures_of
from colme.node.runtime import Node
from colme.protocol.control import Promise, Register, Reset
from colme.protocol.errors import InputError, RefusedError, UnfitError
from colme.protocol.series import Series
from colme.settings.experiment import Experiment
from colme.settings.process import NodeOptions
from support.live import until
from support.samples import new_samples
from support.virtual_cluster import TIMING
from support.wiretap import PRIVATE, assignment_of

pytestmark = pytest.mark.usefixtures("seeded")

MANY = 600
QUICK = {"algorithm": "b-colme"}


def noise_scale(tap, sample):
    """That of a first block. The mean size of Laplace noise is its scale."""
    tap.give(np.full((tap.hosted, 1), sample))
    tap.run()
    return np.abs(tap.reported["local_mean"] - sample).mean()


@pytest.mark.parametrize(
    ("own", "run", "scale"),
    [
        (None, {"privacy": 2, "valid": "0:10"}, 5),
        (Promise(epsilon=0.5), {"privacy": 2, "valid": "0:10"}, 20),
        (Promise(epsilon=8.0), {"privacy": 2, "valid": "0:10"}, 5),
        (Promise(epsilon=0.5), {"valid": "0:10"}, 20),
        (Promise(epsilon=0.5, valid="0:4"), {}, 8),
    ],
)
def test_the_stricter_epsilon_sets_the_noise(wiretap, own, run, scale):
    tap = wiretap(MANY, {"promise": own}, **QUICK | run)
    assert noise_scale(tap, 3) == pytest.approx(scale, rel=0.15)
    assert {(e.local_mean, e.samples) for e in tap.estimates()} == {(3, 1)}


@pytest.mark.parametrize(
    ("later", "scale"),
    [({}, 1), ({"privacy": 100, "valid": "0:0.01"}, 1), ({"privacy": 0.25, "valid": "0:9"}, 4)],
)
def test_the_promise_outlasts_restarts_and_coordinators(wiretap, later, scale):
    tap = wiretap(MANY, **QUICK | PRIVATE)
    tap.give(np.zeros((MANY, 1)))
    tap.run()
    tap.follow(**QUICK | later)
    tap.crash()
    tap.follow(**QUICK)
    tap.run()
    first = tap.reported["local_mean"]
    tap.give(np.full((MANY, 2), 0.5))
    tap.run()
    noise = 3 * tap.reported["local_mean"] - first - 1
    assert np.abs(noise).mean() == pytest.approx(scale, rel=0.15)


def test_a_reset_drops_the_open_block_and_starts_again_from_one_sample(wiretap):
    tap = wiretap(privacy=1e6, valid="0:1")
    for samples in ([1, 1, 1], [1, 1]):
        tap.give([samples])
        tap.run()
    tap.submit(Reset(agent=1))
    tap.crash()
    tap.give([[0.25]])
    tap.run()
    assert tap.reported["count"] == 1
    assert tap.reported["local_mean"] == pytest.approx(0.25, abs=1e-4)


def test_the_promise_binds_samples_that_only_the_journal_holds(wiretap):
    tap = wiretap(**PRIVATE)
    tap.give([[0.25]])
    tap.submit(SaveSamples())
    assert tap.state.get("taken/0")
    tap.boot()
    tap.follow()
    tap.run()
    assert tap.reported["count"] == 1
    assert tap.reported["local_mean"] != 0.25 == tap.estimates()[0].local_mean


def test_a_node_with_no_samples_follows_a_corrected_range(wiretap):
    tap = wiretap(MANY, **QUICK | PRIVATE)
    tap.run()
    tap.follow(**QUICK, privacy=2, valid="0:10")
    assert noise_scale(tap, 3) == pytest.approx(5, rel=0.15)


def test_samples_from_before_the_promise_are_never_released(wiretap):
    tap = wiretap()
    tap.give([[0.25] * 5])
    tap.run()
    tap.submit(Leave())
    tap.crash(promise=Promise(epsilon=1e6, valid="0:1"))
    tap.give([[1]])
    tap.run()
    assert tap.reported["count"] == 1
    assert tap.reported["local_mean"] == pytest.approx(1, abs=1e-4)
    assert tap.estimates()[0].local_mean == pytest.approx(0.375)


def test_a_coordinator_cannot_copy_an_open_block_into_two_rows(wiretap):
    tap = wiretap(2, **PRIVATE)
    tap.give([[1], [0]])
    tap.assignment = tap.assignment.model_copy(update={"run": "other", "names": ["a0", "a0"]})
    tap.join()
    tap.run()
    assert tap.reported["count"].tolist() == [1, 0, 1]  # The last is a1, which it keeps.


def test_a_coordinator_cannot_thin_the_noise_by_claiming_fewer_dimensions(wiretap):
    tap = wiretap(dimensions=4, **PRIVATE)
    tap.give([[[1, 0, 1, 0]]])
    with pytest.raises(UnfitError, match="--dimensions is 1, and this node holds 4"):
        tap.follow(**PRIVATE)
    assert tap.estimates()[0].local_mean == [1, 0, 1, 0]


def test_a_nodes_own_range_shapes_its_exact_estimate(wiretap):
    setup = {"promise": Promise(epsilon=1.0, valid="0:10")}
    narrow, wide = (wiretap(1, setup, privacy=1, valid=valid) for valid in ("0:1", "0:10"))
    for tap in (narrow, wide):
        tap.give([[7]])
        tap.run(3)
    assert narrow.estimates() == wide.estimates()


def test_a_scrape_shows_only_what_the_coordinator_knows(wiretap):
    tap = wiretap(**PRIVATE)
    for sample in (0.25, 0.75):
        tap.give([[sample]])
        tap.run()
    scraped = {figure.name: figure.values for figure in figures_of(tap.core.view, 1, True, 0)}
    assert (tap.estimates()[0].samples, scraped["colme_node_samples"]) == (2, 1)
    assert scraped["colme_agent_estimate"] == {("a0", "1"): tap.reported["estimate"].item()}
    assert tap.reported["estimate"].item() != tap.estimates()[0].estimate


UNFIT = [
    (Experiment(), "this is an experiment"),
    (Experiment(live=True, algorithm="eb-colme"), "eb-colme cannot"),
    (Experiment(live=True, features=("area",)), "--features"),
    (Experiment(live=True), "needs --valid"),
]


@pytest.mark.parametrize(("experiment", "named"), UNFIT)
def test_both_sides_refuse_a_run_in_which_the_promise_cannot_be_kept(experiment, named):
    job, promise, database = prepare(experiment), Promise(epsilon=1.0), Database(None)
    core = Core(NodeSetup(1, "instance", "n1", promise=promise), {}, 0.0)
    with pytest.raises(InputError, match=named):
        core.handle([assignment_of(1, "run", job.settings, 1)], 0.0)
    assert core.view.run is None
    known = {"algorithms": [job.settings.algorithm]}
    hello = Register(name="n", agents=1, address="n:1", instance="1", promise=promise, **known)
    with pytest.raises(UnfitError, match=f"node n keeps its samples private.*{named}"):
        Run(job, database, 0.0).register(hello, 0.0)
    database.close()


def test_a_promise_without_opendp_is_refused_before_the_node_starts(monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp", None)
    with pytest.raises(InputError, match="extra `privacy`"):
        Node(NodeOptions(privacy=1), Security())


def test_a_file_that_would_be_read_again_needs_state(wiretap):
    with pytest.raises(InputError, match="needs --state"):
        wiretap(setup={"folder": None, "rereads": True}, **PRIVATE)


async def test_a_node_that_follows_a_file_with_no_state_never_joins(site, tmp_path):
    await site.start_coordinator(**PRIVATE)
    with pytest.raises(RefusedError, match="needs --state"):
        await site.start_node("n", {"input": str(tmp_path / "samples.txt")})
    assert not site.coordinator.run.members


def test_samples_from_before_the_start_are_clamped_and_released(wiretap):
    tap = wiretap(start=False)
    tap.give([[0.5, 9, 0, 0.5]])
    tap.follow(privacy=1e6, valid="0:1")
    tap.follow()
    tap.run()
    assert (tap.reported["count"], tap.estimates()[0].local_mean) == (4, 0.5)
    assert 0 < abs(tap.reported["local_mean"] - 0.5) < 1e-4


def test_a_private_node_does_not_mislead_a_fleet_that_is_not(fleet, monkeypatch):
    cluster, means = fleet(degree=10), np.random.default_rng(1).normal(0, 1, 60)
    cluster.start("open", 20)
    monkeypatch.setitem(TIMING, "promise", Promise(epsilon=0.1, valid="-10:10"))
    cluster.start("private", 40)
    cluster.send("open", dict(enumerate(means[:20])), 8)
    cluster.send("private", dict(enumerate(means[20:])), 8)
    cluster.wait(15)
    found = [e for node in ("open", "private") for e in cluster.estimates(node).values()]
    pooled, alone = np.square([[e.estimate, e.local_mean] for e in found] - means[:, None]).sum(0)
    assert pooled < 1.05 * alone
    assert np.mean([e.own_share for e in found[20:]]) < 0.99
    epsilons = read_snapshot(cluster.database).extra["privacy"].ravel()
    assert np.isnan(epsilons[:20]).all()
    assert (epsilons[20:] == 0.1).all()


@pytest.mark.parametrize(
    ("options", "named"),
    [({"valid": "0:1"}, "goes with its --privacy"), ({"privacy": 1, "valid": "0:"}, "both ends")],
)
def test_a_nodes_flags_are_checked_before_it_starts(options, named):
    with pytest.raises(InputError, match=named):
        Node(NodeOptions(**options), Security())


@pytest.mark.parametrize("valid", ["0:1", None])
def test_a_private_gateway_starts_alone_only_if_it_knows_the_range(valid):
    setup = NodeSetup(0, "1", "g", is_gateway=True, promise=Promise(epsilon=1.0, valid=valid))
    core = Core(setup, {}, 0.0)
    assert core.handle([CoordinatorLost()], 0.0).stage.settled == bool(valid)
    if valid:
        core.handle([new_samples({Series("a"): [7.0]}), Tick()], 1.0)
        assert core.view.estimates([Series("a")])[0].local_mean == 1


async def test_a_private_gateway_that_starts_alone_has_a_coordinate_for_each_range(site):
    async with colme.Gateway(site.url, privacy=1, valid=[(0, 1), (0, 9)]) as gateway:
        gateway.observe("a", [7, 7])
        await gateway.next_round()
        assert gateway.estimate("a").local_mean == [1, 7]


def test_a_gateways_releases_move_with_their_series(fleet):
    def released():
        snapshot = read_snapshot(cluster.database)
        return dict(zip(snapshot.series, snapshot.local_means[:, 0], strict=True))

    cluster = fleet(privacy=1, valid="-9:9")
    cluster.start("g")
    first = {Series(f"m{n}"): 0 for n in range(4)}
    cluster.send("g", first, 3)
    cluster.wait(4)
    before = released()
    cluster.send("g", first | {Series("a"): 0}, 2)
    cluster.nodes["g"].kill()
    cluster.lose_coordinator()
    cluster.restart_coordinator(algorithm="c-colme")
    cluster.start("g")
    cluster.wait(6)
    assert released().items() > before.items()
    cluster.check_samples()
    assert all(e.local_mean != released()[key] for key, e in cluster.estimates("g").items())


async def test_an_embedded_agent_knows_its_sample_and_its_neighbour_does_not(site):
    await site.start_coordinator(algorithm="b-colme", robust=False)
    private = colme.Agent(site.url, privacy=1, valid=(0, 10))
    async with private, colme.Agent(site.url) as neighbour:
        private.observe(12)
        neighbour.observe(4)
        await until(lambda: private.estimate == 7 and neighbour.estimate != 4)
        assert neighbour.estimate != 7

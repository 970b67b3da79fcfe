"""What an operator sees of a live fleet and does to it, on a virtual clock."""

import random
from contextlib import closing

import numpy as np
import pytest

from colme.coordinator.run import operating
from colme.coordinator.run.status import status_of
from colme.coordinator.store.series import Query, SeriesTable
from colme.coordinator.store.snapshot import read_snapshot
from colme.coordinator.web.prometheus import figures_of, series_figures
from colme.deploy.prepare import prepare
from colme.protocol.errors import InputError
from colme.protocol.series import Series
from colme.settings.experiment import Experiment
from support.fleet import Fleet as Gateways
from support.samples import new_samples
from support.virtual_cluster import Cluster
from support.virtual_network import Network


class Fleet(Cluster):
    @property
    def run(self):
        return self.coordinator.run

    def wait(self, seconds):
        self.clock.run(self.clock.now + seconds)

    def table(self):
        return SeriesTable(self.database, read_snapshot(self.database), ())

    def rows(self, **query):
        page = self.table().page(Query(**query), self.wall_clock())
        return {row.agent: row for row in page.series}

    def states(self):
        return {node.name: node.state for node in status_of(self.run, self.clock.now).nodes}

    def figure(self, name):
        status = status_of(self.run, self.clock.now)
        figures = (*figures_of(status), *series_figures(self.table(), self.wall_clock()))
        return next(figure.values for figure in figures if figure.name == name)


@pytest.fixture
def fleet():
    job = prepare(Experiment(live=True, agents=4, algorithm="b-colme", sigma=1))
    with closing(Fleet(job, Network(random.Random(0), 0.01))) as fleet:
        for name, hosted in {"attic": 1, "cellar": 1, "hall": 2}.items():
            fleet.start_node(name, hosted, durable=True)
        fleet.wait(3)
        yield fleet


def test_a_dead_node_stays_down_until_it_is_forgotten(fleet):
    fleet.nodes["attic"].kill()
    fleet.wait(100)
    for _ in range(2):
        assert fleet.states() == {"attic": "dead", "cellar": "alive", "hall": "alive"}
        assert fleet.figure("colme_run_node_up") == {("attic",): 0, ("cellar",): 1, ("hall",): 1}
        assert list(fleet.rows(like="down")) == ["attic"]
        assert fleet.nodes["cellar"].run.live_degree.tolist() == [2]
        fleet.coordinator.kill()
        fleet.start_coordinator()
        fleet.wait(15)
    node = fleet.database.record_named("attic").node
    operating.forget(fleet.run, "attic")
    fleet.coordinator.kill()
    fleet.start_coordinator()
    assert list(fleet.states()) == ["cellar", "hall"]
    assert list(fleet.rows()) == ["cellar", "hall/0", "hall/1"]
    assert not len(fleet.database.history(node, 0, 1)[0])


def test_a_dead_node_that_comes_back_is_up_again(fleet):
    fleet.nodes["attic"].kill()
    fleet.wait(60)
    fleet.start_node("attic", 1, durable=True)
    fleet.wait(3)
    assert fleet.states()["attic"] == "alive" and not fleet.rows(like="down")


def test_a_node_forgotten_at_once_loses_its_links_and_may_join_anew(fleet):
    fleet.nodes["attic"].observe(np.array([[5.0]]))
    fleet.wait(3)
    fleet.nodes["attic"].kill()
    fleet.wait(1)
    operating.forget(fleet.run, "attic")
    fleet.wait(3)
    assert fleet.nodes["cellar"].run.live_degree.tolist() == [2]
    fleet.start_node("attic", 1, durable=True)
    fleet.wait(5)
    assert fleet.rows()["attic"].local_mean == 5


@pytest.mark.parametrize(
    ("name", "words"), [("hall", "is running"), ("hall/1", "evict it"), ("shed", "no such node")]
)
def test_what_cannot_be_forgotten_is_refused(fleet, name, words):
    with pytest.raises(InputError, match=words):
        operating.forget(fleet.run, name)
    assert len(fleet.rows()) == 4


def test_evicting_a_node_evicts_its_agents_and_shows_it(fleet):
    operating.evict(fleet.run, "hall")
    fleet.wait(3)
    assert fleet.nodes["hall"].run.live_degree.tolist() == [0, 0]
    assert [name for name, row in fleet.rows().items() if row.evicted] == ["hall/0", "hall/1"]
    assert status_of(fleet.run, fleet.clock.now).nodes[2].trouble == "2 evicted"
    operating.reset(fleet.run, "hall/0")
    assert list(fleet.rows(like="evicted")) == ["hall/1"]


def test_ages_count_from_the_last_sample_through_restarts(fleet):
    fleet.nodes["hall"].submit(new_samples({0: [1.0]}))
    fleet.wait(20)
    fleet.nodes["attic"].submit(new_samples({0: [1.0]}))
    fleet.wait(5)
    fleet.nodes["hall"].kill()
    fleet.wait(5)
    assert fleet.rows()["hall/0"].age_seconds == pytest.approx(30, abs=0.2)
    fleet.start_node("hall", 2, durable=True)
    fleet.wait(10)
    rows = fleet.rows(sort="age", order="descending")
    assert list(rows) == ["cellar", "hall/1", "hall/0", "attic"]
    assert [row.age_seconds for row in rows.values()] == pytest.approx(
        [None, None, 40, 20], abs=0.2
    )
    assert fleet.figure("colme_run_series_age_seconds")["cellar", "", "cellar"] == np.inf


@pytest.mark.parametrize("is_down", [False, True])
def test_a_gateways_agents_are_evicted_and_forgotten_by_name(tmp_path, is_down):
    with closing(Gateways(tmp_path)) as fleet:
        fleet.start("hub")
        fleet.send("hub", {Series(agent, metric): 20 for agent in "abc" for metric in ("t", "rh")})
        fleet.nodes["hub"].kill()
        fleet.wait(7)
        fleet.start("hub")
        fleet.wait(3)
        if is_down:
            fleet.nodes["hub"].kill()
            fleet.wait(60)
        operating.evict(fleet.coordinator.run, "a")
        operating.forget(fleet.coordinator.run, "b")
        operating.forget(fleet.coordinator.run, "c/rh")
        if is_down:
            fleet.start("hub")
        fleet.wait(3)
        table = SeriesTable(fleet.database, read_snapshot(fleet.database), ())
        rows = table.page(Query(), fleet.wall_clock()).series
        assert set(fleet.estimates("hub")) == {("a", "rh"), ("a", "t"), ("c", "t")}
    shown = [(row.agent, row.metric, row.state, row.samples) for row in rows]
    assert shown == [("a", "rh", "evicted", 1), ("a", "t", "evicted", 1), ("c", "t", "ok", 1)]
    assert all(0 < fleet.clock.now - row.age_seconds < 2 for row in rows)


def test_a_name_that_fits_two_agents_series_forgets_neither(tmp_path):
    with closing(Gateways(tmp_path)) as fleet:
        fleet.start("hub")
        fleet.send("hub", {Series("a/b", "c"): 20, Series("a", "b/c"): 30})
        fleet.wait(5)
        with pytest.raises(InputError, match="could mean the agents"):
            operating.forget(fleet.coordinator.run, "a/b/c")
        operating.forget(fleet.coordinator.run, "a")
        fleet.wait(3)
        assert set(fleet.estimates("hub")) == {("a/b", "c")}

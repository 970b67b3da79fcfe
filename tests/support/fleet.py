"""Gateways and their sensors on the virtual cluster."""

import contextlib
import random
import shutil
import sqlite3

import numpy as np
import pytest

from colme.coordinator.store.database import DATABASE_FILE, Database
from colme.coordinator.store.snapshot import read_snapshot
from colme.deploy.prepare import prepare
from colme.node.core.boundary import SaveSamples
from colme.settings.experiment import Experiment
from support.samples import new_samples
from support.virtual_cluster import Cluster
from support.virtual_network import Network


def live_job(**settings):
    return prepare(Experiment(**{"live": True, "drift": False, "degree": 4} | settings))


class Fleet(Cluster):
    """It remembers what each series was sent, to compare with what the nodes hold."""

    def __init__(self, folder, seed=0, **settings):
        self.folder = folder / "out"
        self.folder.mkdir()
        super().__init__(
            live_job(**settings), Network(random.Random(seed), 0.01), folder=self.folder
        )
        self.rng = np.random.default_rng(seed)
        self.sent = {}

    def start(self, name, hosted=0, *, durable=True):
        self.start_node(name, hosted, durable=durable)
        self.wait(0.5)

    def wait(self, seconds):
        self.clock.run(self.clock.now + seconds)

    def send(self, node, means, samples=1):
        """Samples with σ = 1 for each series, stored as an answered request's are."""
        batches = {key: self.rng.normal(mean, 1, samples) for key, mean in means.items()}
        self.nodes[node].submit(new_samples(batches), SaveSamples())
        for key, values in batches.items():
            self.sent.setdefault((node, key), []).extend(values)

    def estimates(self, node):
        view = self.nodes[node].view
        keys = range(self.nodes[node].hosted) or view.catalogue
        return dict(zip(keys, view.estimates(), strict=True))

    def check_samples(self):
        held = {
            (n, key): e for n in self.nodes for key, e in self.estimates(n).items() if e.received
        }
        assert held.keys() == self.sent.keys()
        for key, values in self.sent.items():
            set_aside = held[key].set_aside
            assert held[key].samples + set_aside == held[key].received == len(values), key
            if not set_aside:
                assert held[key].local_mean == pytest.approx(np.mean(values)), key

    def check_links(self):
        """The coordinator knows every series, each has links, and all of them carry messages."""
        snapshot = read_snapshot(self.database)
        assert snapshot.samples.sum() + snapshot.columns["set_aside"].sum() == sum(
            map(len, self.sent.values())
        )
        metrics = np.array([series.metric for series in snapshot.series])
        for links in (snapshot.assigned, snapshot.listed):
            assert (metrics[links[:, 0]] == metrics[links[:, 1]]).all()
        assert snapshot.live_degrees[snapshot.present].min() > 0
        for node in self.nodes.values():
            assert not len(node.run.silent_links)
        return snapshot

    def back_up(self):
        backup = self.folder.with_name("backup.db")
        with contextlib.closing(sqlite3.connect(self.folder / DATABASE_FILE)) as source:
            source.execute("VACUUM INTO ?", (str(backup),))
        return backup

    def lose_coordinator(self, restore_from=None):
        """With its disk."""
        self.coordinator.kill()
        self.database.close()
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        if restore_from:
            shutil.copy(restore_from, self.folder / DATABASE_FILE)
        self.database = Database(self.folder)

    def restart_coordinator(self, **settings):
        self.coordinator.kill()
        self.job = live_job(**settings)
        self.start_coordinator()


@pytest.fixture
def fleet(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            contextlib.closing(Fleet(tmp_path, **settings))
        )

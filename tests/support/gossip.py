"""mix-colme's agents on a random graph, and the inbox that they read, under a test's control."""

import numpy as np

from colme.coordinator.experiment.graphs import random_regular
from colme.estimate.algorithm import Setup, Summary
from colme.estimate.blocks import Blocks
from colme.estimate.mix.algorithm import MixColme
from colme.settings.experiment import Settings


class Fleet:
    def __init__(self, agents, dimensions=1, degree=10, seed=0, **options):
        degree = min(degree, agents - 1)
        size = {"agents": agents, "degree": degree, "dimensions": dimensions}
        fixed = {"algorithm": "mix-colme", "depth": 2, "drift": False, "interval": 0}
        self.settings = Settings(**fixed | size | options)
        self.algorithm = MixColme(Setup(self.settings, np.arange(agents)))
        edges = random_regular(agents, degree, seed)
        links = np.concatenate((edges, edges[:, ::-1]))
        self.owner, self.far = links[np.argsort(links[:, 0], kind="stable")].T
        self.heard = np.zeros(len(self.far), bool)
        self.fields = self.algorithm.fields()
        self.sent = {f.name: np.zeros((agents, f.width), f.dtype) for f in self.fields}
        self.blocks = Blocks(agents, dimensions)
        self.own = self._told = self._summary()

    @property
    def degree(self):
        return self.total(self.heard[:, None])[:, 0]

    def total(self, values):
        return np.stack([np.bincount(self.owner, row, self.settings.agents) for row in values.T], 1)

    def received(self, name):
        rows = self.sent[name].take(self.far, axis=0)
        rows[~self.heard] = 0
        return rows

    def board(self, name):
        return self.sent[name], self.far

    def neighbours(self):
        columns = self._told.count, self._told.mean, self._told.deviation
        return Summary(*((column[self.far].T * self.heard).T for column in columns))

    def _summary(self):
        state = self.blocks.state
        count = state["count"].astype(float)
        deviation = np.sqrt(state["squares"][:, 0] / np.maximum(count - 1, 1)[:, None])
        if self.settings.known_sigma:
            deviation[:] = self.settings.known_sigma
        return Summary(count, state["mean"][:, 0].copy(), deviation, self.blocks.figures())

    def take(self, values):
        """A sample for each agent, where NaN is none."""
        values = np.reshape(values, (self.settings.agents, -1)).astype(float)
        agents = np.flatnonzero(np.isfinite(values[:, 0]))
        self.blocks.observe(agents, values[agents])
        self.own = self._summary()

    def hold(self, streams):
        """Whole streams at once, one for each agent."""
        for agent, stream in enumerate(streams):
            self.blocks.observe_batch(agent, np.reshape(stream, (-1, 1)).astype(float))
        self.own = self._summary()
        self.own.ends = np.array([[end(s) for s in streams] for end in (np.min, np.max)])[..., None]
        return self

    def forget(self, agents):
        self.blocks.forget(agents)
        self.algorithm.forget(agents)
        self.own = self._summary()

    def exchange(self, rounds=1):
        for _ in range(rounds):
            with np.errstate(all="raise"):
                self.estimate, self.sent = self.algorithm.step(1, self.own, self)
            for field in self.fields:
                rows = self.sent[field.name]
                assert rows.dtype == field.dtype
                assert ((rows >= field.low) & (rows <= field.high)).all()
            self._told, self.heard = self.own, np.ones(len(self.far), bool)

    def run(self, samples, settle=0):
        """Samples by round and agent, with an exchange for each round."""
        for values in samples:
            self.take(values)
            self.exchange()
        self.exchange(settle)
        return self

    def column(self, name):
        with np.errstate(all="raise"):
            return self.algorithm.columns()[name]

    def covered(self, truth):
        truth = np.reshape(truth, self.estimate.shape)
        return (self.column("pooled_low") <= truth) & (truth <= self.column("pooled_high"))

    def error_ratio(self, truth, agents=slice(None)):
        truth = np.reshape(truth, self.estimate.shape)
        pooled, alone = (((e - truth)[agents] ** 2).sum() for e in (self.estimate, self.own.mean))
        return pooled / alone

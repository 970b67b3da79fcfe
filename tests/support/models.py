"""Agents with a model on a random graph, and the inbox that they read, under a test's control."""

import numpy as np
import pandas

import colme
from colme.coordinator.experiment.graphs import random_regular
from colme.estimate.algorithm import Setup, Summary
from colme.settings.experiment import Settings


class Fleet:
    def __init__(self, algorithm, agents, **settings):
        degree = min(8, agents - 1)
        fixed = {"algorithm": algorithm, "dimensions": 1, "depth": 2, "drift": False, "interval": 0}
        settings = Settings(agents=agents, degree=degree, **fixed | settings)
        self.everyone = np.arange(agents)
        self.model = colme.find_algorithm(algorithm)(Setup(settings, self.everyone))
        edges = random_regular(agents, degree, 0).tolist()
        links = sorted(edges + [edge[::-1] for edge in edges])
        self.owner, self.far = np.array(links, int).reshape(-1, 2).T
        self.peer = self.far
        self._back = [links.index(link[::-1]) for link in links]
        self.heard = np.zeros(len(links), bool)
        self.live_degree = np.full(agents, float(degree))
        self.fields = {field.name: field for field in self.model.fields()}
        self.sent = {
            name: np.zeros((len(links) if field.per == "link" else agents, field.width))
            for name, field in self.fields.items()
        }
        self.tamper = lambda name, rows: rows

    @property
    def degree(self):
        return np.bincount(self.owner, self.heard, len(self.everyone))

    def total(self, values):
        return np.stack([np.bincount(self.owner, row, len(self.everyone)) for row in values.T], 1)

    def received(self, name):
        return self.sent[name][self._back if self.fields[name].per == "link" else self.far]

    def exchange(self, rounds=1):
        nothing = Summary(0.0 * self.everyone, *np.zeros((2, len(self.everyone), 1)))
        for _ in range(rounds):
            for name, rows in self.model.step(1, nothing, self).outbox.items():
                low, high = np.array(self.fields[name].low), np.array(self.fields[name].high)
                assert ((rows >= low) & (rows <= high)).all(), name
                self.sent[name] = self.tamper(name, rows.copy()).clip(low, high)
            self.heard[:] = True
        return self

    def learn(self, rows, settle=25):
        """Rows by agent, with an exchange for each."""
        for row in rows.swapaxes(0, 1):
            self.model.learn(self.everyone, row)
            self.exchange()
        return self.exchange(settle)

    def predict(self, rows):
        """By agent and row; the rows' values are not used."""
        agents = self.everyone.repeat(rows.shape[1])
        found = self.model.predict(agents, rows.reshape(len(agents), -1)[:, 1:])
        return {name: values.reshape(rows.shape[:2]) for name, values in found.items()}

    def errors(self, rows, agents=slice(None)):
        """The mean squared error, pooled and alone."""
        found = self.predict(rows)
        gaps = (found[name] - rows[..., 0] for name in ("prediction", "prediction_local"))
        return [np.square(gap[agents]).mean() for gap in gaps]


def linear_rows(slopes, rows, noise=1.0, seed=0):
    """A value and then standard normal features, for each agent's row of slopes."""
    random, slopes = np.random.default_rng(seed), np.asarray(slopes, float)
    x = random.normal(size=(len(slopes), rows, slopes.shape[1]))
    return np.dstack((x @ slopes[..., None] + noise * random.normal(size=(*x.shape[:2], 1)), x))


def as_outcomes(rows, seed=0):
    """Takes the values as logits."""
    drawn = np.random.default_rng(seed).logistic(size=rows.shape[:2])
    return np.dstack((rows[..., 0] > drawn, rows[..., 1:]))


def features_of(rows):
    return [f"x{place}" for place in range(rows.shape[2] - 1)]


def frame_of(rows):
    table = pandas.DataFrame(np.vstack(rows), columns=["value", *features_of(rows)])
    return table.assign(agent=np.repeat([f"a{n}" for n in range(len(rows))], rows.shape[1]))


class Line(colme.Learner):
    """Least squares through the origin, by gradient descent."""

    def __init__(self, terms, seed):
        self.slopes = np.zeros(terms)

    def get_arrays(self):
        return [self.slopes]

    def set_arrays(self, arrays):
        (self.slopes,) = arrays

    def train(self, x, y):
        self.slopes += 0.2 * x.T @ (y - self.predict(x)) / len(y)

    def loss(self, x, y):
        return (y - self.predict(x)) ** 2

    def predict(self, x):
        return x @ self.slopes

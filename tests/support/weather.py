"""Made-up fleets that move through time, and a driver for them with no network."""

import numpy as np

from colme.estimate.tracking.grid import HOUR, Grid
from colme.estimate.tracking.rows import Rules
from colme.estimate.tracking.tracker import Tracker

NOISE = 0.3


def weather(steps=240, series=20, seed=0, noise=NOISE):
    """A row an hour: a daily cycle and two wandering signals that all share, and own noise."""
    rng = np.random.default_rng(seed)
    signals = np.zeros((steps, 2))
    for step in range(1, steps):
        signals[step] = 0.9 * signals[step - 1] + rng.normal(size=2)
    day = 3 * np.sin(2 * np.pi * np.arange(steps) / 24)[:, None]
    shared = signals @ rng.normal([[1], [0]], 0.3, (2, series))
    return rng.normal(10, 2, series) + day + shared + rng.normal(0, noise, (steps, series))


def tracked(table, grid=None, hear=lambda step, total: total, **rules):
    tracker = Tracker(grid or Grid.of(HOUR), np.arange(table.shape[1]), Rules(**rules))
    for step, readings in enumerate(table):
        tracker.learn(hear(step, tracker.terms(step, readings)))
    return tracker


def column(tracker, name):
    """Laid out like the table."""
    past = tracker.past(np.arange(len(tracker.rows.now)))
    return (past.flags if name == "flags" else past.column(name)).T

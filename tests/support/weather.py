"""Made-up fleets that move through time, and a driver for them with no network."""

import numpy as np

from colme.estimate.algebra import symmetric
from colme.estimate.tracking.blur import Cover, counts_of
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


def blurred(table, sizes):
    """Live nodes with so many series each. Returns them, and each step's terms by node."""
    shares, rng = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]), np.random.default_rng(1)
    nodes, told = [Tracker(Grid.of(HOUR), share) for share in shares], []
    for step, row in enumerate(table):
        counts = [counts_of(np.isfinite(row[share]).sum(), len(sizes) - 1) for share in shares]
        terms = [
            node.terms(step, row[share], Cover.of(rng.normal(size=len(share)), own, sum(counts)))
            for node, share, own in zip(nodes, shares, counts, strict=True)
        ]
        for node in nodes:
            node.learn(sum(terms))
        told.append(terms)
    return nodes, np.array(told)


def explained(table, common, heard):
    """The share of each series' rest that a curious peer explains, by the better of two fits.

    It has `heard` the totals less its own terms, and knows all that the fleet has in common.
    """
    rest, common, heard = (table - common)[100:], common[100:], heard[100:]
    signals = [np.linalg.pinv(symmetric(sums[1:37])) @ sums[37:45] for sums in heard]
    shares = []
    for known in (heard[:, 37:59], np.column_stack([signals, heard[:, 37:59]])):
        design = np.column_stack([np.ones(len(rest)), common[:, :3], known])
        fitted, _, rank, _ = np.linalg.lstsq(design, rest)
        left = ((rest - design @ fitted) ** 2).mean(axis=0) / (1 - rank / len(rest))
        shares.append(1 - left / rest.var(axis=0))
    return max(shares, key=np.mean)


def column(tracker, name):
    """Laid out like the table."""
    past = tracker.past(np.arange(len(tracker.rows.now)))
    return (past.flags if name == "flags" else past.column(name)).T

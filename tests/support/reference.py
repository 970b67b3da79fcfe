"""The algorithms in plain Python, an agent at a time, sharing no code with colme.

A stream is a list of samples, and a sample a list of coordinates.
"""

import math
import random
import statistics
from collections import namedtuple
from dataclasses import dataclass

Seen = namedtuple("Seen", "count mean deviation")


def noisy_streams(means, rounds, *, seed=0, noise=1.0):
    """Every fifth stream ends early, so that counts differ."""
    draw = random.Random(seed).gauss
    return [
        [[draw(m, noise) for m in mean] for _ in range(rounds if agent % 5 else rounds * 2 // 3)]
        for agent, mean in enumerate(means)
    ]


def summarise(stream, rounds):
    columns = list(zip(*stream[:rounds], strict=True))
    count, means = len(columns[0]), [statistics.fmean(column) for column in columns]
    deviations = [
        math.sqrt(sum((x - mean) ** 2 for x in column) / max(count - 1, 1))
        for column, mean in zip(columns, means, strict=True)
    ]
    return Seen(count, means, deviations)


def weighted_mean(parts):
    """Of (weight, vector)."""
    total = sum(weight for weight, _ in parts)
    return [sum(w * mean[k] for w, mean in parts) / total for k in range(len(parts[0][1]))]


@dataclass
class Rules:
    """The fields are named as colme's settings are."""

    delta: float = 0.1
    sigma: float | None = None
    warmup: int = 100
    test: str = "paper"
    width: str = "sub-gaussian"
    kurtosis: float = 9.0
    depth: int = 2
    degree: int = 2
    alpha: str | float = "restart"
    weighting: str = "simple"

    def beta(self, n, sigma, gamma):
        if self.width == "fourth-moment":
            moment = 11.1 * (self.kurtosis + 3) * sigma**4
            return (moment * (1 + math.log(n) ** 2) / (gamma * n**2)) ** 0.25
        return sigma * math.sqrt(2 / n * (1 + 1 / n) * math.log(math.sqrt(n + 1) / gamma))

    def trusted(self, a, b):
        return min(a.count, b.count) >= (1 if self.sigma else self.warmup)

    def differ(self, a, b, gamma, joint_gamma):
        if not self.trusted(a, b):
            return False
        n, m, size = a.count, b.count, len(a.mean)
        for k in range(size):
            sigma, gap = self.sigma or max(a.deviation[k], b.deviation[k]), a.mean[k] - b.mean[k]
            if self.test == "joint":
                variance = sigma**2 * ((n + 1) / n**2 + (m + 1) / m**2)
                evidence = math.log(math.sqrt((n + 1) * (m + 1)) / (joint_gamma / size))
                if gap**2 > 2 * variance * evidence:
                    return True
            elif abs(gap) > self.beta(n, sigma, gamma / size) + self.beta(m, sigma, gamma / size):
                return True
        return False

    def weight(self, a, b, gamma):
        if self.weighting == "simple" or not self.trusted(a, b):
            return b.count
        ratios = []
        for k in range(len(a.mean)):
            sigma = self.sigma or max(a.deviation[k], b.deviation[k])
            ours, theirs = (self.beta(end.count, sigma, gamma / len(a.mean)) for end in (a, b))
            lows = (a.mean[k] - ours, b.mean[k] - theirs)
            highs = (a.mean[k] + ours, b.mean[k] + theirs)
            shared = max(0, min(highs) - max(lows))
            dropped = self.weighting == "aggressive" and shared < min(ours, theirs)
            ratios.append(0 if dropped else shared / (max(highs) - min(lows)))
        return b.count * min(ratios)


def on_graph(algorithm, streams, edges, rounds, rules, directed_links=None):
    """Each agent's estimate and number of live links."""
    agents, share = range(len(streams)), rules.delta / (directed_links or 2 * len(edges))
    live = [{a + b - agent for a, b in edges if agent in (a, b)} for agent in agents]
    before, sent = None, {}
    for t in range(1, rounds + 1):
        now = [summarise(stream, t) for stream in streams]
        kept = [
            {
                b
                for b in live[a]
                if t == 1 or not rules.differ(before[a], before[b], share / 4, share)
            }
            for a in agents
        ]
        if algorithm == "b-colme":
            estimates, sent = _pass_tables(now, kept, sent, rules)
        else:
            cut = [len(kept[a]) < len(live[a]) for a in agents]
            sent = [_consensus(t, a, now[a], kept[a], cut[a], sent, rules) for a in agents]
            estimates = [value for value, _, _ in sent]
        live, before = kept, now
    return estimates, [len(neighbours) for neighbours in live]


def _pass_tables(now, live, sent, rules):
    """A row is kept as the list of the (count, mean) that it adds up."""
    estimates, tables = [], {}
    for a, own in enumerate(now):
        received = {b: sent.get((b, a), [[]] * rules.depth) for b in live[a]}
        parts = [part for table in received.values() for row in table for part in row]
        estimates.append(weighted_mean([own[:2], *parts]))
        for b in live[a]:
            tables[a, b] = [[own[:2]]] + [
                [part for c in live[a] - {b} for part in received[c][hop]]
                for hop in range(rules.depth - 1)
            ]
    return estimates, tables


def _consensus(t, a, own, live, cut, sent, rules):
    if t == 1:
        return own.mean, len(live), 0
    y, g, _ = sent[a]
    c = t - 1 if cut else max(sent[b][2] for b in {a, *live})
    alpha = {"restart": (t - c) / (t - c + 1), "plain": t / (t + 1)}.get(rules.alpha, rules.alpha)
    alpha = alpha if live else 0
    mixed = [
        y[k] + sum((sent[b][0][k] - y[k]) / (1 + max(g, sent[b][1])) for b in live)
        for k in range(len(y))
    ]
    return weighted_mean([(1 - alpha, own.mean), (alpha, mixed)]), len(live), c


def in_ring(algorithm, streams, rounds, rules, classes=None, silent=lambda agent, t: False):
    """Each agent's estimate and the number of others in its class. `classes` makes an oracle."""
    size = len(streams)
    gamma, joint_gamma = rules.delta / (4 * size), rules.delta / (2 * size * (size - 1))
    history = [[summarise(stream, t) for stream in streams] for t in range(1, rounds + 1)]
    estimates, partners = [], []
    for a in range(size):
        others = {b for b in range(size) if b != a and (not classes or classes[a] == classes[b])}
        members, seen, last = set(others), {}, a
        for t in range(2, rounds + 1):
            ring = [(last + step) % size for step in range(1, size + 1)]
            asked = [b for b in ring if b in members][: rules.degree]
            last = asked[-1] if asked else last
            answers = {b: history[t - 2][b] for b in asked if not silent(b, t)}
            seen |= answers
            tested, start = (seen, others) if algorithm == "colme" else (answers, members)
            own = history[t - 1][a]
            members = start - {b for b in tested if rules.differ(own, seen[b], gamma, joint_gamma)}
        own = history[-1][a]
        parts = [(rules.weight(own, seen[b], gamma), seen[b].mean) for b in members & set(seen)]
        estimates.append(weighted_mean([own[:2], *parts]))
        partners.append(len(members))
    return estimates, partners

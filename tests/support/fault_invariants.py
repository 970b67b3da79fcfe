"""What must hold of a schedule that has been played."""

import functools
from collections import Counter

import numpy as np

import colme
from colme.coordinator.folder import collect_result
from colme.node.core.sources import source_for
from support.fault_schedules import DEADLOCK_AT, ROUNDS

ROUNDING = 1e-9
SETTLING_ROUNDS = 8
BLOCKS, BLOCK = 4, 16


class Outcome:
    def __init__(self, schedule):
        self.schedule, self.settings = schedule, schedule.settings
        self.cluster, self.run = schedule.cluster, schedule.cluster.coordinator.run
        self.started = [node for node in self.cluster.nodes.values() if node.run]
        self.survivors = [node for node in self.started if node.name not in schedule.gone]
        self.host = {a: node for node in self.survivors for a in node.run.ids.tolist()}
        live = (pair for node in self.survivors for pair in node.run.live_links.tolist())
        self.links = {(agent, peer) for agent, peer in live if peer in self.host}
        self.stream = functools.cache(self._stream)
        self.cuts = self.run.job.traits.cuts

    def _stream(self, node):
        """Shape (rounds, K, D)."""
        if self.settings.live:
            return np.array(node.observed)
        source = source_for(self.settings, node.run.assignment)
        return np.array([source.at(number).values for number in range(1, ROUNDS + 1)])

    def row(self, agent):
        return self.host[agent].run.ids.tolist().index(agent)

    def estimate(self, agent):
        return self.host[agent].run.estimate[self.row(agent)]

    def truth(self, agent):
        if self.settings.live:
            return np.array(self.schedule.means[agent % 2])
        return self.run.job.truth(np.array([agent]), changed=bool(self.settings.change_round))[0]

    def alike(self, a, b):
        return bool((self.truth(a) == self.truth(b)).all())

    def has_settled(self, agent):
        """Whether it has noticed its change of mean, if any, in time to be judged afresh."""
        count = self.host[agent].run.count[self.row(agent)]
        if not self.settings.change_round:
            return count > SETTLING_ROUNDS
        before = self.run.job.truth(np.array([agent]), changed=False)[0]
        changed = (before != self.truth(agent)).any()
        return count > SETTLING_ROUNDS and not (changed and count == ROUNDS)

    def calm_simulation(self):
        options = self.schedule.options | {"interval": 0, "faults": ()}
        del options["peer_timeout"], options["grace"]
        return colme.simulate(data=self.schedule.data, **options)


def nobody_is_stuck(outcome):
    schedule = outcome.schedule
    refusals = {n.name: n.refusal for n in outcome.cluster.nodes.values() if n.refusal}
    assert not refusals, f"refused: {refusals}"
    rounds = {node.name: node.run.round for node in outcome.survivors}
    assert len(rounds) == len(outcome.cluster.nodes) - len(schedule.gone), "a node never started"
    if outcome.settings.live:
        assert min(rounds.values()) >= ROUNDS, f"stalled at {rounds}"
        return
    assert schedule.clock.now < DEADLOCK_AT - 1, f"deadlock at {rounds}"
    assert set(rounds.values()) == {ROUNDS}, f"ended at {rounds}"


def the_coordinator_tells_the_truth(outcome):
    if outcome.settings.live:
        return
    dead = {name for name, why in outcome.schedule.gone.items() if why == "dead"}
    assert outcome.run.state == ("degraded" if dead else "complete")
    assert {member.name for member in outcome.run.missing()} == dead
    records = outcome.cluster.database.records()
    assert not any(record.lost_metric_rounds for record in records), "metrics were lost"
    expected = np.zeros(ROUNDS)
    for record in records:
        assert record.name in outcome.schedule.gone or record.metrics_through == ROUNDS
        expected[: record.metrics_through] += record.hosted
    assert outcome.cluster.database.totals()[:, 1].tolist() == expected.tolist()


def each_sample_counts_once(outcome):
    for node in outcome.survivors:
        run, stream = node.run, outcome.stream(node)
        for row, count in enumerate(run.count.astype(int)):
            # An agent that noticed drift keeps its newest samples.
            assert count == len(stream) or (outcome.settings.drift and 0 < count < len(stream))
            np.testing.assert_allclose(run.local_mean[row], stream[-count:, row].mean(axis=0))


def estimates_stay_within_the_samples(outcome):
    if outcome.settings.algorithm in ("eb-colme", "mix-colme"):
        return
    rounds = np.concatenate([[number] * len(rows) for number, rows in outcome.schedule.estimates])
    estimates = np.concatenate([rows for _, rows in outcome.schedule.estimates])
    if outcome.settings.live:
        samples = np.concatenate(outcome.schedule.observed)
        low, high = samples.min(axis=0), samples.max(axis=0)
        estimates = estimates[~np.isnan(estimates[:, 0])]
    else:
        streams = np.concatenate([outcome.stream(node) for node in outcome.started], axis=1)
        low = np.minimum.accumulate(streams.min(axis=1))[rounds - 1]
        high = np.maximum.accumulate(streams.max(axis=1))[rounds - 1]
    assert ((estimates >= low - ROUNDING) & (estimates <= high + ROUNDING)).all()


def both_ends_agree(outcome):
    lopsided = {(a, b) for a, b in outcome.links if (b, a) not in outcome.links}
    assert not lopsided, f"live at one end only: {lopsided}"
    for node in outcome.survivors:
        unheard = outcome.links & set(map(tuple, node.run.silent_links.tolist()))
        assert not unheard, f"live but not heard: {unheard}"


def exactly_the_right_links_remain(outcome):
    edges = [(a, b) for a, b in outcome.run.roster.edges.tolist()]
    assert len(set(edges)) == len(edges) and all(a < b for a, b in edges), "not a simple graph"
    assert max(Counter(np.ravel(edges)).values(), default=0) <= outcome.settings.degree
    settled = set(filter(outcome.has_settled, outcome.host))
    for a, b in edges:
        if {a, b} <= settled and (outcome.alike(a, b) or not outcome.cuts):
            assert (a, b) in outcome.links, f"the right link {a}-{b} is lost"
    wrong = {(a, b) for a, b in outcome.links if {a, b} <= settled and not outcome.alike(a, b)}
    assert not (outcome.cuts and wrong), f"wrong links are left: {wrong}"


def estimates_converge(outcome):
    if not all(map(outcome.has_settled, outcome.host)):
        return
    for agent, node in outcome.host.items():
        count = node.run.count[outcome.row(agent)]
        error = np.abs(outcome.estimate(agent) - outcome.truth(agent)).max()
        assert error < 6 / np.sqrt(count), f"agent {agent} is {error:.2f} off"


def b_colme_pools_exactly(outcome):
    """The paper's estimate, from walks over the final graph that never turn straight back."""
    settings = outcome.settings
    if settings.algorithm != "b-colme" or settings.live or settings.drift or settings.rewire:
        return

    def pooled(agent, came_from, hops):
        samples = outcome.stream(outcome.host[agent])[: ROUNDS - hops, outcome.row(agent)]
        total = np.append(samples.sum(axis=0), len(samples))
        onward = [b for a, b in outcome.links if a == agent and b != came_from]
        return total + sum(pooled(b, agent, hops + 1) for b in onward if hops < settings.depth)

    for agent in outcome.host:
        total = pooled(agent, None, 0)
        np.testing.assert_allclose(outcome.estimate(agent), total[:-1] / total[-1], atol=ROUNDING)


def delays_change_nothing(outcome):
    if not outcome.schedule.only_delays:
        return
    calm = outcome.calm_simulation()
    errors = collect_result(outcome.run, None).metrics["mse"]
    np.testing.assert_allclose(errors, calm.metrics["mse"], rtol=ROUNDING, err_msg="on the way")
    table = calm.estimates
    expected = np.stack([v for name, v in table.items() if name.startswith("estimate")], axis=1)
    estimates = [outcome.estimate(agent) for agent in sorted(outcome.host)]
    np.testing.assert_allclose(estimates, expected, rtol=0, atol=ROUNDING)


def inflation_of(streams):
    """A rare stream looks correlated by chance: its block means vary five errors too much."""
    blocks = streams[: BLOCKS * BLOCK].reshape(BLOCKS, BLOCK, *streams.shape[1:]).mean(axis=1)
    ratio = BLOCK * blocks.var(axis=0, ddof=1) / streams.var(axis=0, ddof=1)
    return np.where(ratio > 1 + 5 * np.sqrt(2 / (BLOCKS - 1)), ratio, 1)


def each_sample_is_scored_once(outcome):
    """The error of going alone follows from the samples, whatever happened to the nodes."""
    settings = outcome.settings
    if settings.live or settings.drift or outcome.schedule.gone:
        return
    streams = np.concatenate([outcome.stream(node) for node in outcome.started], axis=1)
    counts = np.arange(1, ROUNDS + 1)[:, None, None]
    surprises = streams[1:] - (streams.cumsum(axis=0) / counts)[:-1]
    expected = (surprises**2 / counts[1:]).sum(axis=(0, 2))
    if outcome.schedule.data is not None:
        # A settled table is scored on each sample left out in turn: n times σ² / (n − 1).
        expected = inflation_of(streams).sum(axis=1) * settings.sigma**2 * ROUNDS / (ROUNDS - 1)
    np.testing.assert_allclose(
        np.sort(outcome.cluster.database.scores()["alone"]), np.sort(expected)
    )


def no_right_link_is_cut(outcome):
    if not (outcome.settings.drift or outcome.settings.live):
        lost = [node.run.lost_links for node in outcome.started]
        assert not any(lost), f"right links were cut: {lost}"


ALWAYS = (
    nobody_is_stuck,
    the_coordinator_tells_the_truth,
    each_sample_counts_once,
    each_sample_is_scored_once,
    estimates_stay_within_the_samples,
    no_right_link_is_cut,
)
ONCE_CALM = (
    both_ends_agree,
    exactly_the_right_links_remain,
    estimates_converge,
    b_colme_pools_exactly,
    delays_change_nothing,
)


def check(schedule):
    outcome = Outcome(schedule)
    ends_calm = schedule.calms_down or schedule.settings.live
    for invariant in ALWAYS + ONCE_CALM * ends_calm:
        invariant(outcome)

"""A curious neighbour, and the coordinator of an invited node, try to work out its samples."""

import numpy as np
import pytest

import colme
from colme.estimate import registry
from colme.node.core.boundary import NewSamples
from colme.protocol.control import Report, Reset
from colme.protocol.records import agent_state, records_from
from support.fleet import live_job
from support.samples import new_samples

AGENTS, SAMPLES = 120, 200
FLEET = {"ring": (1, 7), "drift": False, "apart": True}
MODEL = {"features": ["x", "z"]}


def streams(kind, samples=SAMPLES):
    """Shape (samples, agents, columns). All are independent, so only a leak can explain one."""
    random = np.random.default_rng(0)
    if kind == "rare":
        return 1.0 * (random.random((samples, AGENTS, 1)) < 0.03)
    cells = random.normal(size=(samples, AGENTS, 3 if kind in ("linear", "logistic") else 1))
    cells[..., 0] += cells[..., 1:].sum(axis=2)
    if kind == "logistic":
        cells[..., 0] = cells[..., 0] > 0
    return cells


def played(wiretap, kind, samples=SAMPLES, **settings):
    model = MODEL | {"model": kind} if kind in ("linear", "logistic") else {}
    tap = wiretap(AGENTS, {"folder": None}, **FLEET | model | settings)
    for values in (sent := streams(kind, samples)):
        tap.give(values[:, None])
        tap.run()
    return tap, sent


def table(*columns):
    return np.hstack([np.frombuffer(data, kind).reshape(AGENTS, -1) for data, kind in columns])


def overheard(tap):
    """Shape (rounds, agents, numbers): all that the peer holds. A summary comes first."""
    return np.array(tap.heard)


def reported(tap):
    # Tracking adds its columns after some steps.
    blank = {name: bytes(len(data)) for s in tap.snapshots for name, data in s.columns.items()}

    def numbers(snapshot):
        models = [snapshot.models["fits"]] if snapshot.models else []
        parts = (snapshot.agents, snapshot.scores, *(blank | snapshot.columns).values(), *models)
        return table(*((part, "<f8") for part in parts))

    return np.nan_to_num([numbers(snapshot) for snapshot in tap.snapshots], posinf=0, neginf=0)


def explained(seen, sent, counts):
    """The share of the samples' variance that is explained, and how many are found exactly.

    A sample's clues are all numbers of its round and of its block, their changes, and the block's
    mean that follows from each. Half of the agents choose and fit the best clues, and the others
    are guessed. `counts` has the number of samples behind each round's figures, which is no secret.
    """
    seen, counts = (np.concatenate((0 * a[:1], a)) for a in (seen, counts))
    agents, places = np.arange(AGENTS), np.arange(1, len(sent) + 1)[:, None]
    after = np.minimum((counts < places[:, None]).sum(axis=1), len(seen) - 1)
    new, old = seen[after, agents], seen[after - 1, agents]
    more, fewer = counts[after, agents, None], counts[after - 1, agents, None]
    blocks = (new * more - old * fewer) / np.maximum(more - fewer, 1)
    clues = np.dstack((new, new - old, blocks, seen[1:], np.diff(seen, axis=0))).clip(-1e3, 1e3)
    fit, test = (clues[:, half::2].reshape(-1, clues.shape[2]) for half in (0, 1))
    fit, test = fit - fit.mean(axis=0), test - fit.mean(axis=0)
    shares, exact = [], 0
    for column in np.moveaxis(sent, 2, 0):
        known, truth = column[:, 0::2].ravel(), column[:, 1::2].ravel()
        ranked = np.argsort(-((known @ fit) ** 2) / ((fit**2).sum(axis=0) + 1e-9))
        for best in (ranked[:1], ranked[:5], ranked[:30]):
            weights = np.linalg.lstsq(fit[:, best], known - known.mean())[0]
            errors = known.mean() + test[:, best] @ weights - truth
            shares.append(1 - np.mean(errors**2) / truth.var())
            exact += np.count_nonzero(np.abs(errors) < 1e-9)
    return max(shares), exact


@pytest.mark.parametrize("kind", ["normal", "rare", "linear", "logistic"])
@pytest.mark.system
def test_neither_a_neighbour_nor_the_coordinator_can_work_out_samples(wiretap, kind):
    tap, sent = played(wiretap, kind, key="invited")
    counts = np.array([records_from(s.agents, agent_state(1))["count"] for s in tap.snapshots])
    assert counts.shape == sent.shape[:2]
    for seen in (overheard(tap), reported(tap)):
        share, exact = explained(seen, sent, counts)
        assert share < 0.1
        assert exact == 0
    batches = [b for r in tap.reports if isinstance(r, Report) for b in r.batches]
    assert not any(batch.events for batch in batches)
    own = tap.estimates()
    assert [each.samples for each in own] == [SAMPLES] * AGENTS
    assert [each.local_mean for each in own] == pytest.approx(sent[..., 0].mean(axis=0))


@pytest.mark.parametrize("kind", ["normal", "linear"])
def test_the_same_curiosity_works_out_exact_releases(wiretap, kind):
    tap, sent = played(wiretap, kind, 20, release="exact", key="invited")
    counts = np.arange(1.0, 21)[:, None] + np.zeros(AGENTS)
    for seen in (overheard(tap), reported(tap)):
        assert explained(seen, sent, counts)[0] > (0.99 if kind == "normal" else 0.3)


@pytest.mark.parametrize("kind", ["normal", "linear", "logistic"])
def test_nothing_that_leaves_follows_the_samples_of_an_open_block(wiretap, reseed, kind):
    said = []
    for change in (0, 1):
        reseed()
        tap, sent = played(wiretap, kind, 13, key="invited")
        for values in sent[:5]:
            tap.give(np.abs(values[:, None] - change))
            tap.run()
        said.append((tap.sent, tap.estimates()[0].local_mean))
    assert said[0][0] == said[1][0]
    assert said[0][1] != said[1][1]


def test_a_node_with_the_token_reports_exact_figures(wiretap):
    tap, sent = played(wiretap, "normal", 5)
    assert tap.reported["local_mean"] == pytest.approx(sent.mean(axis=0))
    assert overheard(tap)[-1, :, 0].tolist() == [4] * AGENTS


def test_a_constant_stream_waits_for_the_fleets_spread_and_then_hides_in_it(wiretap):
    tap = wiretap(AGENTS, **FLEET)
    tap.give(np.full((AGENTS, 9), 20.5))
    tap.run(3)
    assert not overheard(tap)[:, :, :3].any()
    samples = np.random.default_rng(0).normal(20.5, 3, (AGENTS, 11))
    samples[::2] = 20.5
    tap.give(samples)
    tap.run(6)
    count, mean, deviation = overheard(tap)[-1, ::2, :3].T
    assert (count == 20).all()
    assert (deviation > 0).all()
    # Half of the fleet varies by 3 in 11 of its 20 samples.
    assert np.std(20 * mean) > (9 * 11 / 20 / 2) ** 0.5


def test_a_restart_releases_no_block_again_and_a_reset_starts_afresh(wiretap):
    tap = wiretap(AGENTS, **FLEET)
    tap.give(streams("normal", 7).swapaxes(0, 1))
    for _ in range(3):
        tap.run()
        tap.crash()
    tap.follow(drift=True)
    tap.submit(Reset(agent=AGENTS))
    tap.run()
    first, *again, last = overheard(tap)[:, :, :3]
    assert (first[:, 0] == 7).all()
    assert (np.array(again) == first).all()
    assert (last[1:] == first[1:]).all()
    assert not last[0].any()


def test_a_subclass_sees_released_summaries_and_answers_from_exact_ones(wiretap, monkeypatch):
    seen = []

    class Shifted(colme.find_algorithm("mix-colme")):
        def step(self, round_number, own, inbox):
            seen.append(inbox.neighbours().count.max())
            return colme.Step(own.mean + 1, super().step(round_number, own, inbox).outbox)

    monkeypatch.setitem(registry._registered, "shifted", Shifted)
    tap, sent = played(wiretap, "normal", 8, algorithm="shifted")
    assert set(seen) == {0, 2, 4, 6}
    assert [e.estimate for e in tap.estimates()] == pytest.approx(sent.mean(axis=0)[:, 0] + 1)


def test_a_newcomer_loses_nothing_in_a_running_fleet(wiretap):
    random = np.random.default_rng(1)
    truth = random.normal(0, 1, AGENTS)
    samples, errors = random.normal(truth[:, None], 3, (AGENTS, 60)), []
    for release in ("exact", "blurred"):
        tap = wiretap(AGENTS, ring=(1, 7, 18, 31), drift=False, release=release)
        tap.give([values if agent % 3 else values[:0] for agent, values in enumerate(samples)])
        tap.run(40)
        tap.give([values[:0] if agent % 3 else values[:1] for agent, values in enumerate(samples)])
        tap.run()
        errors.append(np.mean(([e.estimate for e in tap.estimates()] - truth)[::3] ** 2))
    assert errors[1] < 1.05 * errors[0] < 9 / 4


@pytest.mark.parametrize("algorithm", ["b-colme", "c-colme", "eb-colme", "mix-colme", "local"])
def test_a_live_run_says_what_peers_will_learn_and_defends_the_papers_algorithms(algorithm):
    job = live_job(algorithm=algorithm)
    says = any("can work out its samples" in note for note in job.notes)
    assert says == (algorithm not in ("mix-colme", "local"))
    assert job.settings.robust == (algorithm in ("b-colme", "c-colme"))
    assert not live_job(algorithm=algorithm, robust=False).settings.robust


def test_an_exact_algorithm_cannot_be_blurred():
    with pytest.raises(colme.InputError, match="b-colme works with exact figures"):
        live_job(algorithm="b-colme", release="blurred")


def test_a_newcomers_close_samples_hide_in_the_fleets_spread(wiretap):
    tap = wiretap(AGENTS, **FLEET)
    samples = np.random.default_rng(0).normal(20, 3, (AGENTS, 9))
    tap.give([values if agent % 2 else [] for agent, values in enumerate(samples)])
    tap.run(8)
    tap.submit(*(Reset(agent=AGENTS + agent) for agent in range(0, AGENTS, 2)))
    tap.give([[] if agent % 2 else [20.5, 20.501] for agent in range(AGENTS)])
    tap.run(4)
    count, mean = overheard(tap)[-1, ::2, :2].T
    assert (count == 2).all()
    assert np.std(2 * mean) > 2


def test_a_running_nodes_first_rows_with_errors_hide_in_those_errors(wiretap):
    tap = wiretap(AGENTS, key="invited", step="off")
    tap.run(8)
    rows = new_samples(dict.fromkeys(range(AGENTS), (5, 5.001))).records
    tap.submit(NewSamples(rows._replace(error=np.ones(rows.size))))
    tap.run(5)
    assert (tap.reported["count"] == 2).all()
    assert np.std(2 * tap.reported["local_mean"]) > 1


@pytest.mark.parametrize(
    ("settings", "says"),
    [({}, False), ({"release": "exact"}, True), ({"algorithm": "b-colme"}, True)],
)
def test_a_node_tells_its_own_owner_of_exact_releases(wiretap, caplog, settings, says):
    wiretap(key="invited", **settings)
    assert ("can work out its samples" in caplog.text) == says

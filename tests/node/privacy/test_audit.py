"""An eavesdropper with every frame and report tries to tell two streams apart.

The audit draws from the real secure source. It raises a false alarm, or misses one of the faults
below, less than once in 100,000 runs.
"""

import numpy as np
import pytest

import colme
from colme.estimate import registry
from colme.estimate.release import laplace
from colme.estimate.release.base import Release
from colme.protocol.control import Promise, Report, Reset
from support.wiretap import PRIVATE

TRIALS = 4000
Z = 4.5


def transcript(start, sample, **settings):
    """A row of all that was said for each agent. Agents are not linked, so each is a trial."""
    tap = start(TRIALS, apart=True, **PRIVATE | settings)
    shape = (TRIALS, 1, tap.settings.dimensions)
    tap.give(np.full(shape, sample))
    for _ in range(3):
        tap.run()
        tap.crash()
    tap.follow(**PRIVATE | settings | {"privacy": 50})
    tap.run()
    said = [(numbers.tobytes(), "<f8") for numbers in tap.heard]
    for snapshot in tap.snapshots:
        said += [(c, "<f8") for c in (snapshot.agents, snapshot.scores, *snapshot.columns.values())]
    batches = [b for r in tap.reports if isinstance(r, Report) for b in r.batches]
    said += [(batch.history, "<f8") for batch in batches if len(batch.history_rounds) == 1]
    assert len(tap.heard) == len(tap.snapshots) == 4
    rows = np.hstack([np.frombuffer(data, kind).reshape(TRIALS, -1) for data, kind in said])
    return np.nan_to_num(rows, nan=-99, posinf=99, neginf=-99)


def lower_bound(likely, unlikely):
    """On ln of the ratio of two chances, by Wilson's interval. Trials are on the first axis."""

    def end(hits, side):
        count, seen = len(hits), hits.sum(axis=0)
        reach = Z * np.sqrt(seen * (count - seen) / count + Z**2 / 4)
        return np.maximum(seen + Z**2 / 2 + side * reach, 1e-9)

    return np.log(end(likely, -1) / end(unlikely, 1))


def audited_epsilon(start, **settings):
    """Half of the trials choose the most telling event, and the others measure it."""
    one, zero = (transcript(start, sample, **settings) for sample in (1e6, -1e6))
    half = TRIALS // 2
    pilot, side = np.vstack((one[:half], zero[:half])), np.repeat([1, -1], half)
    varies = pilot.std(axis=0) > 0
    # Besides each number alone, the sum of all that best predicts the sample.
    weights = np.linalg.lstsq((pilot - pilot.mean(axis=0))[:, varies], side, rcond=1e-6)[0]
    one, zero = (np.column_stack((t[:, varies], t[:, varies] @ weights)) for t in (one, zero))
    one, zero = np.hstack((one, -one)), np.hstack((zero, -zero))
    bars = np.quantile(one[:half], [0, 0.2, 0.35, 0.5, 0.65, 0.8], axis=0)
    one, zero = ((t[:, None] >= bars).reshape(TRIALS, -1) for t in (one, zero))
    best = lower_bound(one[:half], zero[:half]).argmax()
    return lower_bound(one[half:, best], zero[half:, best])


@pytest.mark.parametrize(
    "settings", [{}, {"algorithm": "b-colme", "dimensions": 3}], ids=["mix-colme", "vectors"]
)
@pytest.mark.system
def test_the_audit_finds_no_more_than_epsilon(wiretap, settings):
    assert 0 < audited_epsilon(wiretap, **settings) <= 1


def test_the_audit_fails_when_the_noise_is_halved(wiretap, monkeypatch):
    secure = laplace.secure_laplace
    monkeypatch.setattr(laplace, "secure_laplace", lambda scale: secure(scale / 2))
    assert audited_epsilon(wiretap, algorithm="b-colme") > 1


def test_the_audit_fails_when_a_release_is_sent_unsaved(wiretap, monkeypatch):
    seeds = iter(range(100))
    monkeypatch.setattr(laplace, "secure_laplace", lambda s: laplace.seeded_laplace(s, next(seeds)))
    monkeypatch.setattr(Release, "take_news", lambda self: False)
    assert audited_epsilon(wiretap, algorithm="b-colme") > 1


class TellAll(colme.find_algorithm("mix-colme")):
    """It sends and reports all that it is given."""

    def fields(self):
        return [*super().fields(), colme.Field("all", 4, -1e9, 1e9)]

    def step(self, round_number, own, inbox):
        estimate, outbox = super().step(round_number, own, inbox)
        self._all = np.hstack((own.mean, own.deviation, own.blocks.ratio, own.blocks.changes))
        return colme.Step(estimate, {**outbox, "all": self._all})

    def columns(self):
        return {**super().columns(), "told": self._all.sum(axis=1)}


@pytest.mark.usefixtures("seeded")
@pytest.mark.parametrize(
    ("setup", "settings"),
    [
        (None, PRIVATE | {"algorithm": "tell-all"}),
        (None, PRIVATE | {"algorithm": "b-colme", "robust": True, "warmup": 2}),
        (None, PRIVATE | {"algorithm": "c-colme", "rewire": True}),
        ({"promise": Promise(epsilon=1.0, valid="0:1")}, {"valid": "0.2:0.8"}),
    ],
    ids=["a subclass", "b-colme", "c-colme", "its own promise"],
)
def test_streams_with_equal_block_sums_send_the_same_bytes(wiretap, monkeypatch, setup, settings):
    """One is steady. The other varies, drifts within a block, and has values out of range."""
    monkeypatch.setitem(registry._registered, "tell-all", TellAll)
    taps = [wiretap(2, setup, drift=True, **settings) for _ in range(2)]
    for block in range(9):
        steady = np.full(2**block, 0.5)
        wild = np.resize([0.4375, 0.5625], len(steady)) if block else steady
        wild = np.repeat([-1e9, 1e9], 128) if block == 8 else wild
        for tap, values in zip(taps, (steady, wild), strict=True):
            for part in np.array_split(values, 2):
                tap.give([part, part])
                tap.run()
            if block == 4:
                tap.crash()
    calm, restless = (tap.estimates()[0] for tap in taps)
    assert (calm.samples, calm.local_mean) == (511, 0.5)
    assert restless.samples < 511
    assert restless.local_mean > 0.5
    assert restless.set_aside == 0
    for tap in taps:
        tap.submit(Reset(agent=2))
        tap.run()
    assert taps[0].reported["count"].tolist() == [0, 511]
    assert taps[0].sent == taps[1].sent

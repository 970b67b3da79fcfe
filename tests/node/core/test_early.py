import numpy as np
import pytest

from colme.estimate.samples import Samples
from colme.node.core.checkpoint import pack_checkpoint
from colme.node.core.early import EarlySamples
from colme.protocol import limits
from colme.settings import Settings

GOOD = np.random.default_rng(0).normal(20, 1, 600)
STREAM = np.insert(GOOD, [0, 300], [65535, -999])


def samples_for(*, for_prior=False, drift=False, valid=None):
    fixed = {"agents": 1, "degree": 0, "depth": 1, "dimensions": 1, "interval": 1}
    settings = Settings(algorithm="local", drift=drift, valid=valid, **fixed)
    return Samples(settings, 1, for_prior=for_prior)


def handed_over(stream, **settings):
    """In several deliveries, with a restart after each."""
    early, samples = EarlySamples(), samples_for(**settings)
    for delivery in np.array_split(stream, 7):
        early.add(0, delivery)
        early = EarlySamples(early.pack())
    assert early.count_and_mean(0) == (len(stream), pytest.approx([stream.mean()]))
    assert early.hand_over(samples) == {0: len(stream)}
    return samples


@pytest.mark.parametrize("limit", [limits.MAX_EARLY_NUMBERS, 400])
@pytest.mark.parametrize("settings", [{"for_prior": True}, {"valid": "0:50"}, {}])
def test_they_are_judged_as_the_run_turns_out_to_ask(settings, limit, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EARLY_NUMBERS", limit)
    samples, kept = handed_over(STREAM, **settings), GOOD if settings else STREAM
    assert (samples.count[0], samples.mean[0, 0]) == (len(kept), pytest.approx(kept.mean()))
    assert samples.summary().deviation[0, 0] == pytest.approx(kept.std(ddof=1))
    assert not settings or samples.set_aside[0] == 2


def test_drift_among_them_is_noticed():
    samples = handed_over(np.append(GOOD, GOOD + 5), drift=True)
    assert samples.mean[0, 0] == pytest.approx(25, abs=0.2)


def test_sums_that_hide_invalid_samples_are_set_aside_aloud(monkeypatch, caplog):
    monkeypatch.setattr(limits, "MAX_EARLY_NUMBERS", 400)
    samples = handed_over(GOOD, valid="20:")
    assert samples.mean[0, 0] > 20.5 and samples.count[0] + samples.set_aside[0] == 600
    assert "outside --valid" in caplog.text


def test_the_sums_that_the_first_release_stored_still_count():
    sums = {"count": [4.0], "mean": [[2.5]], "squares": [[5.0]], "drifted": [False]}
    groups = {"1 0": sums, "tally": {"deliveries": 1, "fitting": [[1, 1]]}}
    arrays = {group: {k: np.array(v) for k, v in part.items()} for group, part in groups.items()}
    early, samples = EarlySamples(pack_checkpoint(arrays)), samples_for(for_prior=True)
    early.add(0, np.array(5.0))
    EarlySamples(early.pack()).hand_over(samples)
    assert (samples.count[0], samples.mean[0, 0], samples.moments.squares[0, 0]) == (5, 3, 10)

"""A node that restarts with a stricter --privacy sends nothing that it made before."""

import pytest

from colme.protocol.control import Promise
from support.samples import new_samples

STRICT = Promise(epsilon=1.0, valid="0:1")


def restarted(fleet, before, after):
    """It took 0.25 and 0.875 while the coordinator was away. Gives the site, and those rounds."""
    site = fleet(algorithm="mix-colme")
    site.node_setup = {"promise": before}
    site.start("n", 1)
    site.wait(2)
    site.coordinator.kill()
    first = site.nodes["n"].run.round + 1
    for value in (0.25, 0.875):
        site.nodes["n"].submit(new_samples({0: [value]}))
        site.wait(4)
    site.nodes["n"].kill()
    away = set(range(first, site.nodes["n"].run.round))
    site.node_setup = {"promise": after}
    site.start("n", 1)
    site.start_coordinator()
    site.wait(10)
    assert site.estimates("n")[0].local_mean == 0.5625
    return site, away


def test_the_coordinator_gets_no_exact_mean_and_no_score(fleet):
    site, _ = restarted(fleet, None, STRICT)
    _, history = site.database.history(0, 0, 1)
    assert len(history) and not history["count"].any()
    assert not {0.25, 0.5625} & {*history["local_mean"].flat, *history["estimate"].flat}
    assert not site.database.scores()["alone"].any()


@pytest.mark.parametrize(
    ("before", "after", "is_sent"),
    [
        (None, None, True),
        (STRICT, STRICT, True),
        (Promise(epsilon=9.0, valid="0:1"), STRICT, False),
    ],
    ids=["none", "the same", "tighter"],
)
def test_the_backlog_goes_only_if_the_promise_is_stricter(fleet, before, after, is_sent):
    site, away = restarted(fleet, before, after)
    rounds, history = site.database.history(0, 0, 1)
    counts = {
        count for number, count in zip(rounds, history["count"], strict=True) if number in away
    }
    # History has only changes, and a private node releases the first sample alone.
    assert counts == ({1} if before else {1, 2}) if is_sent else not counts

"""A save holds what changed, and a restart after any of them has each answered sample once."""

import numpy as np
import pytest

from colme.node.core import intake
from colme.protocol.series import Series


@pytest.mark.parametrize("seed", range(3))
def test_no_answered_sample_is_lost_or_counted_twice(fleet, monkeypatch, seed):
    monkeypatch.setattr(intake, "LONG_JOURNAL_PAGES", 5)
    site, rng = fleet(seed=seed), np.random.default_rng(seed)
    site.start("hub")
    site.send("hub", {Series(f"s{n}"): n for n in range(600)})
    for _ in range(30):
        site.send("hub", {Series(f"s{n}"): n for n in rng.integers(605, size=20).tolist()})
        site.wait(rng.choice([0, 0.3, 3]))
        if rng.random() < 0.2:
            site.nodes["hub"].kill()
            site.start("hub")
    site.check_samples()

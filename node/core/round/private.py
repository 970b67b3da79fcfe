"""With --privacy an algorithm runs twice on the same inbox.

The copy that speaks is given released sums. The copy that is given the exact samples says nothing,
and its estimates are the node's own. So no algorithm needs care to keep the promise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from colme.estimate.algorithm import Algorithm
from colme.estimate.releases import PrivateSamples, Releases
from colme.node.core.round.checked_step import checked_columns, stepper_of
from colme.node.core.round.messages.frames import Column
from colme.protocol.arrays import Array, Bools, Floats
from colme.protocol.control import Promise


class Privacy:
    """What private agents have besides the algorithm that speaks for them."""

    def __init__(self, speaker: Algorithm, fields: Sequence[Column], promise: Promise) -> None:
        setup, for_prior = speaker.setup, speaker.traits.pools_by_prior
        self.releases = Releases(setup.settings, promise, setup.ids)
        self.samples = PrivateSamples(
            setup.settings, self.releases, len(setup.ids), for_prior=for_prior
        )
        # The samples lie in the node's range, which need not be the run's.
        settings = setup.settings.model_copy(update={"valid": promise.valid})
        self.exact = type(speaker)(replace(setup, settings=settings))
        self.exact_step = stepper_of(self.exact, fields)
        self.released_estimate: Floats = np.full(self.samples.mean.shape, np.nan)
        self.summary = self.releases.summary_for_prior if for_prior else self.releases.summary
        self._speaker, self._epsilon = speaker, promise.epsilon

    def released_columns(self) -> dict[str, Floats]:
        """With ε, which tells the coordinator's readers whose figures are noisy."""
        columns, releases = checked_columns(self._speaker), self.releases
        if self._speaker.traits.pools_by_prior:
            # Released sums do not show the samples' own variance, so allow for the most.
            unseen = releases.most_deviation - releases.least_deviation
            count = np.maximum(releases.state["count"], 1)[:, None]
            quantile = NormalDist().inv_cdf((1 - self._speaker.setup.settings.level) / 2)
            margin = quantile * unseen / np.sqrt(count)
            for name, sign in (("pooled_low", 1), ("pooled_high", -1)):
                if name in columns and columns[name].shape == margin.shape:
                    columns[name] += sign * margin
        return columns | {"privacy": np.full(len(self.released_estimate), self._epsilon)}

    def forget(self, agents: Bools) -> None:
        self.releases.forget(agents)
        self.exact.forget(agents)
        self.released_estimate = np.where(agents[:, None], np.nan, self.released_estimate)

    def save(self) -> dict[str, dict[str, Array]]:
        return {
            "releases": self.releases.state,
            "released": {"estimate": self.released_estimate},
            "exact": self.exact.state,
        }

    def restore(self, saved: Mapping[str, dict[str, Array]]) -> None:
        """Samples from before the promise are in no block, and are never released."""
        self.releases.state.update(saved.get("releases", {}))
        self.released_estimate = saved.get("released", {}).get("estimate", self.released_estimate)
        self.exact.state.update(saved.get("exact", {}))

"""The true means of synthetic agents."""

import math

import numpy as np

from colme.protocol import limits, randomness
from colme.protocol.arrays import Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.randomness import Purpose
from colme.settings.experiment import Settings


class Population:
    """The first N agents get exact shares; any that join later draw theirs."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._means = np.array(settings.population.means)
        # Classes listed with one mean are one class.
        self._labels = np.unique(self._means, axis=0, return_inverse=True)[1].reshape(-1)
        shares = np.array(settings.population.shares or [1.0] * len(settings.population.means))
        self._bounds = (np.cumsum(shares) / shares.sum())[:-1]
        self._distribution = _parse_distribution(settings.population.mean_distribution)
        self._ranks: dict[Purpose, Floats] = {}
        if settings.stream.noise == "bernoulli":
            means = self.means(np.arange(settings.method.agents), changed=False)
            if min(means.min(), self._means.min()) < 0 or max(means.max(), self._means.max()) > 1:
                raise InputError("--noise bernoulli needs means from 0 to 1, like --means 0.2,0.6")

    def notes(self) -> list[str]:
        """What was asked for, and will not happen."""
        settings, notes = self._settings, []
        if settings.population.shares and not self._distribution:
            taken = self._listed_class(np.arange(settings.method.agents), changed=False)
            if empty := sorted(set(range(len(settings.population.shares))) - set(taken.tolist())):
                notes.append(
                    f"the share {settings.population.shares[empty[0]]:g} is too small to get one "
                    f"of {settings.method.agents} agents; raise --agents"
                )
        if settings.stream.change_round and settings.stream.change_round > (
            settings.method.rounds or 0
        ):
            notes.append(
                f"--change-round has no effect after the last round, {settings.method.rounds}"
            )
        return notes

    def _quantiles(self, purpose: Purpose, agents: Ints) -> Floats:
        seed, count = self._settings.method.seed, self._settings.method.agents
        if purpose not in self._ranks:
            order = np.argsort(randomness.hashes(seed, purpose, np.arange(count)))
            self._ranks[purpose] = (np.argsort(order) + 0.5) / count
        drawn = randomness.uniform(randomness.hashes(seed, purpose, agents))
        return np.where(agents < count, self._ranks[purpose][np.minimum(agents, count - 1)], drawn)

    def _moved(self, agents: Ints, changed: bool) -> Ints:
        if not changed or self._settings.stream.change_round is None:
            return np.zeros(len(agents), np.int64)
        moved = self._quantiles(Purpose.CHANGE, agents) < self._settings.population.change_share
        return moved.astype(np.int64)

    def _listed_class(self, agents: Ints, changed: bool) -> Ints:
        drawn = np.searchsorted(self._bounds, self._quantiles(Purpose.CLASS, agents))
        return (drawn + self._moved(agents, changed)) % len(self._means)

    def classes(self, agents: Ints, *, changed: bool) -> Ints:
        """A link is right when its two ends have one class."""
        return agents if self._distribution else self._labels[self._listed_class(agents, changed)]

    def means(self, agents: Ints, *, changed: bool) -> Floats:
        settings = self._settings
        draw = self._moved(agents, changed) * bool(self._distribution)
        coordinates = np.arange(settings.dimensions)
        bits = randomness.hashes(
            settings.method.seed, Purpose.MEAN, agents[:, None], coordinates, draw[:, None]
        )
        match self._distribution:
            case ("normal", centre, deviation):
                return centre + deviation * randomness.normal(bits)
            case (_, low, high):
                return low + (high - low) * randomness.uniform(bits)
        means: Floats = self._means[self._listed_class(agents, changed)]
        return means + settings.population.spread * (2 * randomness.uniform(bits) - 1)


def _parse_distribution(text: str | None) -> tuple[str, float, float] | None:
    if text is None:
        return None
    kind, _, numbers = text.partition(":")
    try:
        first, second = map(float, numbers.split(","))
    except ValueError:
        first = second = math.nan
    lawful = {"normal": second > 0, "uniform": second > first}.get(kind, False)
    if not (lawful and abs(first) + abs(second) < limits.MAX_SAMPLE / 1e10):
        raise InputError(
            f"--mean-distribution: cannot read {text!r}; write normal:CENTRE,DEVIATION or "
            "uniform:LOW,HIGH, such as normal:0,0.3"
        )
    return kind, first, second

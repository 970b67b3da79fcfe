"""What the order of an agent's samples shows: correlation, repeats, and how steady the noise is.

One agent's figures are too noisy to use alone. They are made to be averaged over a fleet.
"""

from typing import NamedTuple

import numpy as np

from colme.protocol.arrays import Array, Bools, Floats, Ints

# Blocks hold 1, 2, 4, … 1,024 samples.
LEVELS = 11
MIN_BLOCKS = 4


class BlockFigures(NamedTuple):
    """Shapes are (K, D), but for `freedom`."""

    ratio: Floats
    """The variance of block means over what independent samples would give; 1 if unknown."""
    freedom: Floats
    """Shape (K,): the degrees of freedom behind `ratio`; 0 under eight samples."""
    odd_variance: Floats
    """The variance of the first, third, fifth, … sample; 0 under two of them."""
    even_variance: Floats
    changes: Floats
    """The share of samples that differed from the one before."""


class Blocks:
    """Running means and sums of squares of block means, and of the odd and the even samples.

    Two blocks of one level make a block of the next, as a binary counter carries.
    """

    def __init__(self, hosted: int, dimensions: int) -> None:
        levels, halves = (hosted, LEVELS, dimensions), (hosted, 2, dimensions)
        self.state: dict[str, Array] = {
            "count": np.zeros(hosted, np.int64),
            "latest": np.zeros(levels),
            "mean": np.zeros(levels),
            "squares": np.zeros(levels),
            "half_mean": np.zeros(halves),
            "half_squares": np.zeros(halves),
            "changes": np.zeros((hosted, dimensions)),
            "falls": np.zeros((hosted, dimensions)),
        }

    def observe(self, agents: Ints, values: Floats) -> None:
        """One sample for each listed agent; `values` has shape (len(agents), D)."""
        state = self.state
        before = state["count"][agents]
        state["count"][agents] = before + 1
        jumps = (values - state["latest"][agents, 0]) * (before > 0)[:, None]
        state["changes"][agents] += jumps != 0
        state["falls"][agents] += jumps < 0
        _add(state["half_mean"], state["half_squares"], (agents, before & 1), before >> 1, values)
        for level in range(LEVELS):
            if not len(agents):
                break
            _add(state["mean"], state["squares"], (agents, level), before, values)
            paired = (state["latest"][agents, level] + values) / 2
            state["latest"][agents, level] = values
            carry = np.flatnonzero(before & 1)
            agents, before, values = agents[carry], before[carry] >> 1, paired[carry]

    def observe_batch(self, agent: int, values: Floats) -> None:
        """Many samples for one agent, oldest first; `values` has shape (samples, D)."""
        if not len(values):
            return
        own = {name: rows[agent] for name, rows in self.state.items()}
        before = int(own["count"])
        self.state["count"][agent] += len(values)
        series = np.concatenate((own["latest"][:1], values)) if before else values
        own["changes"] += (series[1:] != series[:-1]).sum(axis=0)
        own["falls"] += (series[1:] < series[:-1]).sum(axis=0)
        for half in (0, 1):
            taken, new = (before + 1 - half) // 2, values[(half - before) % 2 :: 2]
            _merge(own["half_mean"][half], own["half_squares"][half], taken, new)
        for level in range(LEVELS):
            if not len(values):
                break
            _merge(own["mean"][level], own["squares"][level], before, values)
            series = np.concatenate((own["latest"][level, None], values)) if before & 1 else values
            own["latest"][level] = values[-1]
            before, values = before >> 1, (series[:-1:2] + series[1::2]) / 2

    def presume(self, count: Floats, mean: Floats, variance: Floats) -> None:
        """Start from samples of which only sums were kept, as though they were independent."""
        state, whole, levels = self.state, count.astype(np.int64), np.arange(LEVELS)
        state["count"][:] = whole
        state["latest"][:] = state["mean"][:] = state["half_mean"][:] = mean[:, None]
        blocks = np.maximum((whole[:, None] >> levels) - 1, 0) / (1 << levels)
        state["squares"][:] = blocks[..., None] * variance[:, None]
        halves = np.maximum((whole[:, None] - (1, 2)) >> 1, 0)
        state["half_squares"][:] = halves[..., None] * variance[:, None]
        state["changes"][:] = np.maximum(count - 1, 0)[:, None] * (variance > 0)
        state["falls"][:] = state["changes"] / 2

    def forget(self, agents: Bools) -> None:
        for rows in self.state.values():
            rows[agents] = 0

    def figures(self) -> BlockFigures:
        """Blocks grow as n^(2/3): long enough to span the correlation, and ever more of them."""
        state = self.state
        count = state["count"]
        longest = np.minimum(np.cbrt(count) ** 2 * np.sqrt(2), count / MIN_BLOCKS)
        level = (np.frexp(longest)[1] - 1).clip(0, LEVELS - 1).astype(np.int64)
        freedom = ((count >> level) - 1.0) * (level > 0)
        steps = np.maximum(count - 1, 1)[:, None]
        independent = state["squares"][:, 0] / steps * (freedom / (1 << level))[:, None]
        found = state["squares"][np.arange(len(count)), level]
        # Rows that were sorted by value only rise or only fall. Their order says nothing of time.
        turns = (independent > 0) & (state["falls"] > 0) & (state["falls"] < state["changes"])
        ratio = np.divide(found, independent, out=np.ones_like(found), where=turns)
        odd, even = (
            state["half_squares"][:, half] / np.maximum((count - 1 - half) >> 1, 1)[:, None]
            for half in (0, 1)
        )
        return BlockFigures(ratio, freedom, odd, even, state["changes"] / steps)


def _add(
    mean: Floats, squares: Floats, places: tuple[Ints, Ints | int], before: Ints, values: Floats
) -> None:
    """Welford's update."""
    step = values - mean[places]
    share = 1 / (before + 1)[:, None]
    mean[places] += step * share
    squares[places] += step**2 * (1 - share)


def _merge(mean: Floats, squares: Floats, before: int, values: Floats) -> None:
    """The same for many values at once, in place."""
    if not len(values):
        return
    centre = values[0] + (values - values[0]).mean(axis=0)
    step, share = centre - mean, len(values) / (before + len(values))
    mean += step * share
    squares += ((values - centre) ** 2).sum(axis=0) + step**2 * (before * share)

"""eb-colme: peers gossip where true means lie, and each reads its own off that by Bayes' rule.

This is empirical Bayes, with the EM iteration for the prior run as gossip. Each coordinate is
treated alone. All that is learnt travels in the messages, so an agent keeps no state, and one that
joins or restarts is up to date after a round. docs/algorithms.md describes the algorithm.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from colme.estimate.algorithm import Algorithm, Field, Inbox, Step, Summary
from colme.estimate.eb.bins import (
    BINS,
    WIRE_TOTAL,
    WIRE_TYPE,
    Likelihood,
    Masses,
    normalised,
    rebinned,
)
from colme.estimate.eb.rules import (
    MAX_TALLY,
    Moves,
    agree_on_scale,
    blend,
    read_prior,
    scale_fields,
    steadied_deviation,
    tally_field,
)
from colme.protocol.arrays import Floats, Ints
from colme.protocol.traits import Traits

FLAT_SHARE = 0.01
# Far beyond any error that fits in the circle, and far from overflow.
MAX_ERROR_IN_BINS = 1e6
# Rows of bins that stay in the processor's cache.
BLOCK_ROWS = 512


class Pace(NamedTuple):
    """An agent's own share of what it sends: large at first, while each sample changes much."""

    samples: float
    least: float
    most: float

    def at(self, count: Floats) -> Floats:
        return (self.samples / count).clip(self.least, self.most)


HISTOGRAM_PACE = Pace(8, 0.2, 0.6)
TALLY_PACE = Pace(2, 0.04, 0.4)


class EbColme(Algorithm):
    traits = Traits(cuts=False, allows_privacy=False)

    def fields(self) -> Sequence[Field]:
        dimensions = self.setup.settings.dimensions
        return (
            Field("histogram", dimensions * BINS, 0, WIRE_TOTAL, dtype=WIRE_TYPE),
            tally_field(dimensions),
            *scale_fields(dimensions),
        )

    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        settings = self.setup.settings
        hosted, dimensions = own.mean.shape
        known = settings.known_sigma is not None
        deviation = own.deviation if known else steadied_deviation(own, inbox)
        deviation = deviation * (own.count > 0)[:, None]
        count = np.maximum(own.count, 1)[:, None]
        error = deviation / np.sqrt(count)
        scale = agree_on_scale(count, deviation, inbox)

        # From here on, a row is one coordinate of one agent.
        degree = np.maximum(inbox.degree, 1).repeat(dimensions)
        informed = (error > 0).ravel()
        bin_width = np.ldexp(1.0, scale.level)
        position = (own.mean / bin_width).ravel()
        error_in_bins = np.minimum(error / bin_width, MAX_ERROR_IN_BINS).ravel()
        weight = np.minimum(error / scale.error, MAX_ERROR_IN_BINS).ravel() ** 2
        # Gossip weighs near agents most, so a prior rests on fewer agents than there are.
        witnesses = 1 / (1 / self.setup.sizes.repeat(dimensions) + 0.5 / degree**2)
        share = (informed * HISTOGRAM_PACE.at(scale.samples.ravel())).astype(np.float32)

        heard = _heard_histograms(inbox, scale.level)
        histogram = np.empty(heard.shape, WIRE_TYPE)
        moves, own_tally = np.empty((len(Moves._fields), len(heard))), np.empty((len(heard), 3))
        for start in range(0, len(heard), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            # A trace in every bin makes the histogram flat where nothing was heard.
            belief = normalised(heard[rows] + 1e-3)
            prior = belief + FLAT_SHARE / BINS
            likelihood = Likelihood(position[rows], error_in_bins[rows])
            moves[:, rows], own_tally[rows] = read_prior(
                prior, likelihood, witnesses[rows], weight[rows]
            )
            belief += share[rows, None] * (normalised(prior * likelihood.values) - belief)
            histogram[rows] = np.rint(belief * WIRE_TOTAL)

        tally = inbox.received_total("tally").reshape(own_tally.shape) / degree[:, None]
        move = blend(Moves(*moves), tally, count.repeat(dimensions))
        estimate = own.mean + error * move.reshape(hosted, dimensions)
        estimate[own.count == 0] = np.nan
        tally += (informed * TALLY_PACE.at(scale.samples.ravel()))[:, None] * (own_tally - tally)
        outbox = {
            "histogram": histogram.reshape(hosted, -1),
            "tally": tally.clip(-MAX_TALLY, MAX_TALLY).reshape(hosted, -1),
            "scale": scale.message.reshape(hosted, -1),
            "level": scale.level.astype("<i2"),
        }
        return Step(estimate, outbox)


def _heard_histograms(inbox: Inbox, level: Ints) -> Masses:
    """The sum of the neighbours' histograms, in bins of each agent's own level."""
    total = inbox.received_total("histogram").astype(np.float32).reshape(*level.shape, BINS)
    steps = (level[inbox.owner] - inbox.received("level")) * inbox.heard[:, None]
    links, coordinates = np.nonzero(steps)
    if len(links):
        received = inbox.received("histogram").reshape(*steps.shape, BINS)
        for start in range(0, len(links), BLOCK_ROWS):
            places = links[start : start + BLOCK_ROWS], coordinates[start : start + BLOCK_ROWS]
            change = rebinned(received[places], steps[places]) - received[places]
            np.add.at(total, (inbox.owner[places[0]], places[1]), change)
        np.maximum(total, 0, out=total)
    return total.reshape(-1, BINS)

"""eb-colme: peers gossip where true means lie, and each reads its own off that by Bayes' rule.

This is empirical Bayes, with the EM iteration for the prior run as gossip. Each coordinate is
treated alone. The algorithm is this project's own; docs/choosing.md describes it.
"""

from collections.abc import Sequence

import numpy as np

from colme.node.algorithms import histograms
from colme.node.algorithms.base import Algorithm, Field, Inbox, Step, Summary
from colme.node.algorithms.histograms import BINS, WIRE_TOTAL, WIRE_TYPE, Masses
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.settings import Traits

OWN_SHARE = 0.2
FLAT_SHARE = 0.01
BORROWED_SAMPLES = 10
MAX_BORROWED_RATIO = 10
BINS_PER_ERROR = 3
MAX_BINS_PER_DEVIATION = 40
MAX_LEVEL = 200
MAX_MOVE = 3.0
BLOCK_ROWS = 256


class EbColme(Algorithm):
    traits = Traits(cuts=False)

    def fields(self) -> Sequence[Field]:
        dimensions = self.setup.settings.dimensions
        return (
            Field("histogram", dimensions * BINS, 0, WIRE_TOTAL, dtype=WIRE_TYPE),
            Field("level", dimensions, -MAX_LEVEL, MAX_LEVEL, dtype="<i2"),
            Field("wish", dimensions, -MAX_LEVEL, MAX_LEVEL),
            Field("say", dimensions, 0, 1),
        )

    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        variance = self._sample_variance(own, inbox)
        count = np.maximum(own.count, 1)[:, None]
        informed = (variance > 0) & (own.count > 0)[:, None]
        error = np.sqrt(variance / count)
        width = np.maximum(error / BINS_PER_ERROR, np.sqrt(variance) / MAX_BINS_PER_DEVIATION)
        wanted = np.clip(np.log2(np.where(informed, width, 1)), -MAX_LEVEL, MAX_LEVEL)

        degree = np.maximum(inbox.degree, 1)[:, None]
        says, levels = inbox.received("say"), inbox.received("level").astype(np.int64)
        heard_say = inbox.total(says)
        say = (1 - OWN_SHARE) * heard_say / degree + OWN_SHARE * informed
        wish = (1 - OWN_SHARE) * inbox.total(says * inbox.received("wish")) / degree
        wish = np.clip(
            (wish + OWN_SHARE * informed * wanted) / np.maximum(say, 1e-300), -MAX_LEVEL, MAX_LEVEL
        )
        usual = np.where(
            heard_say > 0, inbox.total(says * levels) / np.maximum(heard_say, 1e-300), wish
        )
        level = np.rint(wish + np.clip(usual - wish, -0.25, 0.25)).astype(np.int64)

        heard = self._heard(inbox, levels, level).reshape(-1, BINS)
        unit = np.ldexp(1.0, level)
        position = (own.mean / unit).ravel()
        spread = np.minimum(error / unit, 1e6).ravel() ** 2
        share = (OWN_SHARE * informed).astype(np.float32).reshape(-1, 1)
        sent = np.empty(heard.shape, WIRE_TYPE)
        shift = np.empty(len(heard))
        for start in range(0, len(heard), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            prior = histograms.normalised(heard[rows] + np.float32(1e-3))
            offsets, values = histograms.likelihood(position[rows], spread[rows])
            posterior = histograms.normalised(values * (prior + FLAT_SHARE / BINS))
            shift[rows] = (posterior * offsets).sum(axis=1)
            sent[rows] = np.rint((prior + share[rows] * (posterior - prior)) * WIRE_TOTAL)
        move = (shift * spread / (spread + histograms.BUMP_VARIANCE)).reshape(unit.shape) * unit
        estimate = own.mean + np.clip(move, -MAX_MOVE * error, MAX_MOVE * error)
        estimate[own.count == 0] = np.nan
        return Step(
            estimate,
            {
                "histogram": sent.reshape(len(level), -1),
                "level": level.astype("<i2"),
                "wish": wish,
                "say": np.minimum(say, 1),
            },
        )

    def _sample_variance(self, own: Summary, inbox: Inbox) -> Floats:
        variance = own.deviation**2
        if self.setup.settings.known_sigma is not None:
            return variance
        peers = inbox.neighbours()
        measured = (peers.count >= 2)[:, None]
        witnesses = inbox.total(measured.astype(float))
        usual = inbox.total(measured * peers.deviation**2) / np.maximum(witnesses, 1)
        usual = np.where(variance > 0, np.minimum(usual, MAX_BORROWED_RATIO * variance), usual)
        borrowed = BORROWED_SAMPLES * (witnesses > 0)
        freedom = np.maximum(own.count - 1, 0)[:, None]
        pooled: Floats = (freedom * variance + borrowed * usual) / np.maximum(freedom + borrowed, 1)
        return pooled

    def _heard(self, inbox: Inbox, levels: Ints, level: Ints) -> Masses:
        total: Array = inbox.received_total("histogram").astype(np.float32)
        total = total.reshape(len(level), -1, BINS)
        steps = (level[inbox.owner] - levels) * inbox.heard[:, None]
        links, coordinates = np.nonzero(steps)
        if len(links):
            rows = inbox.received("histogram").reshape(len(steps), -1, BINS)[links, coordinates]
            change = histograms.rebinned(rows, steps[links, coordinates]) - rows
            np.add.at(total, (inbox.owner[links], coordinates), change)
        return np.maximum(total, 0)

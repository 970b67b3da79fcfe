"""--robust: what b-colme and c-colme make of the means and counts that they hear.

An agent believes no mean that its own samples rule out, which bounds its error whoever lies. And
it lets no neighbour differ much from the median, so that a few liars cannot add up to that bound.
"""

import numpy as np

from colme.estimate.algorithm import Inbox, Summary
from colme.estimate.gossip.median import link_groups, middles
from colme.protocol import limits
from colme.protocol.arrays import Bools, Floats, Ints
from colme.settings.experiment import Settings

WINDOW = 2.0
"""From the own mean, in its standard errors."""
REACH = 3.0
"""From the neighbours' median, in the standard errors of an honest message."""
FEW_SAMPLES = 10
"""With fewer, an agent's deviation is too rough, and it takes its neighbours' if that is larger."""
WILD_DEVIATIONS = 1000.0
BLOCK_LINKS = 20_000


class Guard:
    """For one round. Means have the shape (E, H, D) and counts (E, H), for H rows a message."""

    def __init__(self, settings: Settings, own: Summary, inbox: Inbox) -> None:
        self._settings, self._own, self._inbox = settings, own, inbox
        self._peers = inbox.neighbours()
        self._groups = list(link_groups(inbox, BLOCK_LINKS))
        self._deviation = own.deviation
        if not (measured := self._is_measured(own)).all():
            theirs = np.zeros(own.mean.shape)
            for agents, links in self._groups:
                known = self._peers.count[links, None] > 1
                theirs[agents] = middles(self._peers.deviation[links], known)[0]
            self._deviation = np.where(measured, own.deviation, np.maximum(own.deviation, theirs))

    def _is_measured(self, agents: Summary) -> Bools:
        least = 1 if self._settings.known_sigma else FEW_SAMPLES
        return (agents.count[:, None] >= least) & (agents.deviation > 0)

    def clip(self, means: Floats, counts: Floats, usual: Floats, leak: Floats) -> None:
        """In place. `usual` (K, D) breaks the median's ties.

        `leak` (K, 1) is the share of a message that is its sender's own, and so how much honest
        messages differ.
        """
        own = self._own
        window = WINDOW * self._deviation / np.sqrt(np.maximum(own.count, 1))[:, None]
        window[own.count == 0] = limits.MAX_MEAN
        low, high = (own.mean - window)[:, None], (own.mean + window)[:, None]
        reach = (REACH * leak * self._deviation)[:, None]
        for agents, links in self._groups:
            count, mean = counts.take(links, axis=0), means.take(links, axis=0)
            known = count > 0
            most = (1 + leak[agents]) * middles(count, known)[0]
            counts[links] = np.minimum(count, most, out=count)
            centre = usual[agents, None].clip(*middles(mean, known[..., None]))
            near = reach[agents] / np.sqrt(np.maximum(count, 1))[..., None]
            means[links] = mean.clip(centre - near, centre + near).clip(low[agents], high[agents])

    def suspects(self, means: Floats, counts: Floats) -> Ints:
        """The links whose message, as it came, no honest agent would send.

        An honest agent of another class is clipped too, but keeps to the window of its own mean.
        """
        peers, own, owner = self._peers, self._own, self._inbox.owner
        error = peers.deviation / np.sqrt(np.maximum(peers.count, 1))[:, None]
        allowed = 2 * WINDOW * error + 1e-9 * np.abs(peers.mean)
        allowed[~self._is_measured(peers)] = np.inf
        false = np.abs(means - peers.mean[:, None]) > allowed[:, None]
        if self._settings.known_sigma is None:
            # A neighbour that claims a huge deviation is never cut, and may claim any mean.
            warm = self._is_measured(own) & (own.count >= self._settings.links.warmup)[:, None]
            wild = np.where(warm, WILD_DEVIATIONS * own.deviation, np.inf)
            wild = np.where(
                peers.count[:, None] >= self._settings.links.warmup, wild[owner], np.inf
            )
            false |= np.abs(means - own.mean[owner, None]) > wild[:, None]
        false &= counts[..., None] > 0
        links = np.flatnonzero(false) // (means.shape[1] * means.shape[2])
        return np.unique(links[self._inbox.heard[links]])

    def totals(self, rows: Floats, usual: Floats, leak: Floats) -> Ints:
        """Clip rows (E, H, D + 1) of sums and a count, in place. Returns the suspects."""
        counts = rows[..., -1].copy()
        means = rows[..., :-1] / np.maximum(counts, 1e-9)[..., None]
        suspects = self.suspects(means, counts)
        self.clip(means, counts, usual, leak)
        rows[..., :-1], rows[..., -1] = means * counts[..., None], counts
        return suspects

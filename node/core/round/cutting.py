"""Applying the test of means to links: which to cut, and which agents only listen."""

from typing import NamedTuple

import numpy as np

from colme.estimate.paper.widths import MeanTest
from colme.estimate.summary import Summary
from colme.node.core.round.events import EventLog
from colme.node.core.round.link_index import CUT, LIVE
from colme.node.core.round.links import Links
from colme.node.core.round.messages.mail import BoardRows, HeardLinks, Mail
from colme.protocol.arrays import Bools, Floats, Ints
from colme.settings.experiment import Settings

# A small node can often see at a glance that nothing is to be cut.
FEW_ROWS = 40
CLOSE_SHARE = 0.8
QUIET_RATIO = 2.0
# A lower bar for speaking again, because each change restarts the neighbours' consensus.
SPEAKING_RATIO = 1.8


class _CloseCalls(NamedTuple):
    """The links whose gap was over `bar` at these means. Means move slowly, so it lasts."""

    rows: BoardRows
    means: Floats
    bar: float
    links: Ints
    near: Ints
    far: Ints

    def widest_other_gap(self, means: Floats) -> float:
        moves = means - self.means
        return self.bar + float(moves.max() - moves.min())


def gaps(means: Floats, near: Ints, far: Ints) -> Floats:
    """Between the means in two lists of board rows."""
    gap = means.take(near, axis=0)
    gap -= means.take(far, axis=0)
    return np.abs(gap, out=gap)


class Cutter:
    """Both ends of a link use the summaries that they sent, so both decide alike."""

    def __init__(self, settings: Settings, test: MeanTest, links: Links, events: EventLog) -> None:
        self._settings = settings
        self.test = test
        self._links = links
        self._events = events
        self._close_calls: _CloseCalls | None = None

    def _suspects(self, sent: Summary, rows: BoardRows) -> Ints:
        """The heard links that might be cut. Where a gap is safe for every count, most are not."""
        # Columns of a board are strided, which NumPy would copy for each look-up.
        counts, means = sent.count[1:].copy(), sent.mean.copy()
        if not len(counts) or not (safe := self.test.safe_gap(counts.min(), counts.max())):
            return np.arange(len(rows.far))
        near, far, close = rows.near, rows.far, self._close_calls
        if close is None or close.rows is not rows or close.widest_other_gap(means) > safe:
            bar = CLOSE_SHARE * safe
            links = np.flatnonzero((gaps(means, near, far)[:, 0] > bar) & (far > 0))
            close = _CloseCalls(rows, means, bar, links, near[links], far[links])
            self._close_calls = close
        return close.links[gaps(means, close.near, close.far)[:, 0] > safe]

    def cut(self, round_number: int, mail: Mail, rows: BoardRows) -> None:
        if len(mail.summary_rows) <= FEW_ROWS and self.test.all_agree(mail.summary_rows[1:]):
            return
        sent = mail.summaries
        suspects = self._suspects(sent, rows)
        records = rows.routes.records.take(suspects)
        live = self._links.index.state.take(records) == LIVE
        suspects, records = suspects[live], records[live]
        if not len(suspects):
            return
        penalty: Floats | float = 0.0
        if self._settings.links.rewire and self._settings.links.test == "joint":
            # The links of the k-th trial share δ / (k (k + 1)), which adds up to δ.
            trial = self._links.records["trial"][records].astype(np.float64)
            penalty = np.log(np.maximum(trial * (trial + 1), 1))
        near, far = rows.near.take(suspects), rows.far.take(suspects)
        threshold = self.test.threshold(sent, near, far, penalty)
        differs = gaps(sent.mean, near, far) > threshold
        if not np.count_nonzero(differs):
            return
        places = np.flatnonzero(differs.any(axis=1))
        coordinates = differs[places].argmax(axis=1)
        limit = threshold[places, coordinates % threshold.shape[1]]
        self.log("cut", round_number, sent, rows, suspects[places], coordinates, limit)
        self._links.decide(records[places], CUT, round_number)

    def log(
        self,
        kind: str,
        round_number: int,
        sent: Summary,
        rows: BoardRows,
        places: Ints,
        axis: Ints,
        limit: Floats,
    ) -> None:
        table, records = rows.routes.table, rows.routes.records[places]
        near, far = rows.near[places], rows.far[places]
        self._events.add(
            kind,
            round_number,
            table.agent[records],
            table.peer[records],
            coordinate=axis,
            own=sent.mean[near, axis],
            own_count=sent.count[near],
            other=sent.mean[far, axis],
            other_count=sent.count[far],
            threshold=limit,
        )

    def quiet(self, own: Summary, sent: Summary, links: HeardLinks, was_quiet: Bools) -> Bools:
        """Agents whose interval is over twice their neighbours' median.

        Nobody could cut such an agent, so it would bridge two classes for good.
        """
        owner, far = links.routes.owner, links.rows.far
        ratio = np.where(was_quiet, SPEAKING_RATIO, QUIET_RATIO)
        unit = self.test.unit_width
        narrower = unit(sent.count).take(far) < (unit(own.count) / ratio).take(owner)
        if self._settings.known_sigma is None:
            theirs = self.test.half_width(sent).take(far, axis=0)
            ours = (self.test.half_width(own) / ratio[:, None]).take(owner, axis=0)
            narrower |= (theirs < ours).all(axis=1) & np.isfinite(ours[:, 0])
        answering = links.live & (far > 0)
        outvoted = 2 * links.count(narrower & answering) >= links.count(answering)
        outvoted[own.count == 0] = True
        return outvoted

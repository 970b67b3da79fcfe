"""Finding new partners for agents that lost links.

Every few rounds a seeded matching of the roster gives each agent one candidate. All nodes can
work it out, so nobody is asked, and one trial at a time keeps degrees in bounds.
"""

import numpy as np

from colme.node.core.round.cutting import Cutter, gaps
from colme.node.core.round.directory import Directory
from colme.node.core.round.link_index import LIVE, TRIAL
from colme.node.core.round.links import TRIAL_EVERY_ROUNDS, Links
from colme.node.core.round.messages.mail import BoardRows, Mail
from colme.protocol import randomness
from colme.protocol.arrays import Ints, find
from colme.protocol.randomness import Purpose
from colme.protocol.series import PROVISIONAL, ranks_within
from colme.settings.experiment import Settings

TRIAL_LASTS_ROUNDS = 5
# Admitting needs means this much closer than those at which a link is cut.
ADMIT_SHARE = 0.25
ADMIT_COUNT = 20
STARVING_DEGREE = 2
# Nodes drift apart in round number, so candidates of nearby trials may connect too.
NEARBY_TRIALS = 2


class Rewirer:
    def __init__(self, settings: Settings, ids: Ints, links: Links, cutter: Cutter) -> None:
        self._settings = settings
        self._ids = ids
        self._links = links
        self._cutter = cutter
        self._matchings: dict[int, Ints] = {}

    def set_network(self, directory: Directory) -> None:
        self._directory = directory
        self._matchings = {}

    def _candidates(self, trial: int) -> Ints:
        """Rows of (own agent, its candidate)."""
        if trial not in self._matchings:
            # Other nodes know nothing of provisional agents, and all must find one matching.
            known = self._directory.agents < PROVISIONAL
            agents, metrics = self._directory.agents[known], self._directory.metrics[known]
            draws = randomness.hashes(self._settings.method.seed, Purpose.MATCHING, trial, agents)
            order = np.lexsort((draws, metrics))
            seconds = np.flatnonzero(ranks_within(metrics[order]) % 2)
            couples = agents[order[np.stack((seconds - 1, seconds), axis=1)]]
            couples = couples[self._directory.may_link(*couples.T)]
            pairs = np.concatenate((couples, couples[:, ::-1]))
            self._matchings = {
                other: matching
                for other, matching in self._matchings.items()
                if abs(other - trial) <= 2 * NEARBY_TRIALS
            }
            self._matchings[trial] = pairs[find(self._ids, pairs[:, 0]) >= 0]
        return self._matchings[trial]

    def hosts(self, latest: int, *, nearby: bool) -> set[int]:
        """The nodes of the next trial's candidates, or of all nearby trials'."""
        first, last = (-NEARBY_TRIALS, NEARBY_TRIALS) if nearby else (1, 1)
        trials = range(latest + first, latest + last + 1)
        peers = np.concatenate([self._candidates(max(trial, 1))[:, 1] for trial in trials])
        return set(np.unique(self._directory.host_of(peers)).tolist())

    def begin_round(self, round_number: int) -> None:
        trial, age = divmod(round_number, TRIAL_EVERY_ROUNDS)
        if age in (0, TRIAL_LASTS_ROUNDS):
            self._links.end_trials()
        if age == 0:
            self._links.start_trials(self._candidates(trial), trial)

    def decide(self, round_number: int, mail: Mail, rows: BoardRows, degree_column: int) -> None:
        if not 0 < round_number % TRIAL_EVERY_ROUNDS < TRIAL_LASTS_ROUNDS:
            return
        records, sent = rows.routes.records, mail.summaries
        places = np.flatnonzero((self._links.index.state[records] == TRIAL) & (rows.far > 0))
        if not len(places):
            return
        ends = np.stack((rows.near[places], rows.far[places]))
        gap = gaps(sent.mean, ends[0], ends[1])
        threshold = self._cutter.test.threshold(sent, ends[0], ends[1])
        alike = ((gap <= ADMIT_SHARE * threshold) & np.isfinite(threshold)).all(axis=1)
        alike &= sent.count[ends].min(axis=0) >= ADMIT_COUNT
        # The last slot is kept for the starving, or a newcomer could find everyone full.
        degrees = mail.summary_rows[ends, degree_column]
        room = self._settings.method.degree - (degrees.min(axis=0) >= STARVING_DEGREE)
        admit = alike & (degrees.max(axis=0) < room)
        first_axis = np.zeros(np.count_nonzero(admit), np.int64)
        limit = ADMIT_SHARE * threshold[admit, 0]
        self._cutter.log("admitted", round_number, sent, rows, places[admit], first_axis, limit)
        self._links.decide(records[places[admit]], LIVE, round_number)
        self._links.end_trials(records[places[~admit]])

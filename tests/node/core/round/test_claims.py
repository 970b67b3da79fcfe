"""With rewiring, a peer may claim links that this node has forgotten, within bounds."""

import numpy as np
import pytest

from colme.deploy.prepare import prepare
from colme.node.core.round.directory import Directory
from colme.node.core.round.events import EventLog
from colme.node.core.round.links import Links
from colme.protocol.control import Network
from colme.protocol.records import DIRECTORY_ENTRY, LINK_CHANGE, records
from colme.settings.experiment import Experiment

DEGREE = 3
AGENT, THEIRS, THIRD_PARTY, NOBODY = 0, range(12, 24), 24, 999


@pytest.fixture
def links():
    """Of node 0, where three nodes have twelve agents each and no link."""
    settings = prepare(Experiment(agents=36, degree=DEGREE, rewire=True)).settings
    entries = records(DIRECTORY_ENTRY, 36, agent=np.arange(36), node=np.arange(36) // 12)
    links = Links(0, np.arange(12), EventLog(), settings)
    network = Network(round=0, nodes=[], directory=entries.tobytes(), links=b"")
    links.assign(Directory(network), np.zeros((0, 2), np.int64))
    return links


def claim(links, changes):
    """Node 1 announces (sender, receiver, version). Returns the peers taken, and the answers."""
    links.hear(1, 0, np.array(changes, LINK_CHANGE))
    links.begin_round(30)
    taken = set(links.index.table.peer[links.index.live].tolist())
    return taken, [row for _, rows in links.take_announcements() for row in rows.tolist()]


def test_claims_past_twice_the_degree_are_refused(links):
    taken, answers = claim(links, [(peer, AGENT, 42) for peer in THEIRS] * 2)
    assert len(taken) == 2 * DEGREE < len(THEIRS)
    assert sorted(peer for _, peer, _ in answers) == sorted(set(THEIRS) - taken)
    assert all(version > 42 and version % 2 for *_, version in answers)


@pytest.mark.parametrize(("versions", "stays"), [((42, 43), False), ((44, 43), True)])
def test_the_higher_of_two_versions_in_one_announcement_wins(links, versions, stays):
    taken, _ = claim(links, [(THEIRS[0], AGENT, version) for version in versions])
    assert bool(taken) == stays


def test_a_node_can_claim_only_links_between_its_agents_and_ours(links):
    pairs = [(THIRD_PARTY, AGENT), (NOBODY, AGENT), (THEIRS[0], THIRD_PARTY), (THEIRS[0], NOBODY)]
    taken, _ = claim(links, [(*pair, 42) for pair in pairs])
    assert not taken


def test_a_claimed_trial_that_is_yet_to_come_counts_as_the_present_one(links):
    claim(links, [(THEIRS[0], AGENT, 2**32 - 2)])
    assert links.records["trial"].tolist() == [30 // 10]


def test_a_claim_changes_no_trial_number_that_this_end_knows(links):
    links.assign(links.index.table.directory, np.array([[AGENT, THEIRS[0]]]))
    links.start_trials(np.array([[AGENT, THEIRS[1]]]), 1)
    claim(links, [(THEIRS[0], AGENT, 41)])
    taken, _ = claim(links, [(peer, AGENT, 60) for peer in THEIRS[:2]])
    assert taken == set(THEIRS[:2])
    assert links.records["trial"].tolist() == [0, 1]

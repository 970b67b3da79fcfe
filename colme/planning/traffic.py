"""The bytes of a round's frames, from the same columns and encoding that nodes use."""

import numpy as np

from colme.estimate.algorithm import Setup
from colme.estimate.registry import find_algorithm
from colme.node.core.round.messages.frames import Column, SummaryLayout
from colme.protocol.arrays import ID
from colme.protocol.codec import encode
from colme.protocol.peer import Frame
from colme.settings import Settings

# From this length on, msgpack's header for a string of bytes grows no more.
LONGEST_HEADER_FROM = 2**16
# Round numbers from 256 to 65,535 take the same three bytes.
TYPICAL_ROUND = 1000


def bytes_a_round(settings: Settings, nodes: int, live: float = 1.0) -> float:
    """What all nodes send, with agents placed at random and a share `live` of the links left."""
    if nodes == 1:
        return 0.0
    kind, hosted = find_algorithm(settings.algorithm), settings.agents / nodes
    nobody = Setup(settings, np.zeros(0, np.int64), np.zeros((0, settings.agents), bool))
    fields = (SummaryLayout(settings, quiet_rule=False).field, *kind(nobody).fields())
    columns = [Column(field) for field in fields]
    if kind.traits.topology == "everyone":
        return nodes * (nodes - 1) * _frame_bytes(columns, hosted, 0)

    # For one agent and another node: its links there at first, and the chance of a live one.
    others, degree = settings.agents - 1, settings.degree
    links_there = degree * hosted / others
    any_there = 1 - np.prod(np.maximum(1 - hosted / (others - np.arange(degree)), 0))
    sends = any_there * (1 - (1 - live) ** (links_there / any_there))
    # For one node and another: the chance of a frame, and what it holds if there is one.
    chance = 1 - (1 - sends) ** hosted
    if not chance:
        return 0.0
    senders = hosted * sends / chance
    links = hosted * links_there * live / chance * any(column.per_link for column in columns)
    return float(nodes * (nodes - 1) * chance * _frame_bytes(columns, senders, links))


def _frame_bytes(columns: list[Column], agents: float, links: float) -> float:
    sizes = [agents * ID.itemsize, links * 2 * ID.itemsize]
    sizes += [column.row_bytes * (links if column.per_link else agents) for column in columns]
    parts = [bytes(min(round(size), LONGEST_HEADER_FROM)) for size in sizes]
    frame = Frame(round=TYPICAL_ROUND, agents=parts[0], links=parts[1], columns=parts[2:])
    return len(encode(frame)) - sum(map(len, parts)) + sum(sizes)

"""What happened to agents and links, and on what evidence, for `colme explain`."""

import numpy as np

from colme.protocol.arrays import Array, Ints
from colme.protocol.records import EVENT, EVENT_KINDS

EVIDENCE = ("own", "own_count", "other", "other_count", "threshold")


class EventLog:
    def __init__(self) -> None:
        self._events: list[Array] = []

    def add(self, kind: str, round_number: int, agent: Ints, peer: Ints, **evidence: Array) -> None:
        if not len(agent):
            return
        events = np.zeros(len(agent), EVENT)
        events["kind"], events["round"] = EVENT_KINDS.index(kind), round_number
        events["agent"], events["peer"] = agent, peer
        for name, values in (dict.fromkeys(EVIDENCE, np.nan) | evidence).items():
            events[name] = values
        self._events.append(events)

    def extend(self, other: "EventLog") -> None:
        self._events += other._events

    def take(self) -> bytes:
        events, self._events = self._events, []
        return b"".join(part.tobytes() for part in events)

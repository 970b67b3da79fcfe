"""Adding a vector up over all the nodes that can be reached, with no centre.

A call floods the network, and each node's parent is whoever called it first (Chang's echo). Sums
go up that tree and the total comes down. Two calls that cross on any other link each carry a mask,
which one end adds and the other takes off, so a parent learns nothing from a sum. Whoever loses a
link that it waits on calls again. A later attempt wins, and then a lower caller.
"""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from colme.protocol.arrays import Array, Floats
from colme.protocol.tracking import Call, Question, Sum

MAX_WAVES = 4096
MAX_ATTEMPTS = 2**20
_WORD = np.dtype("<i8")
_ONE = 2.0**22
"""Sums are whole numbers that wrap around, so that masks hide all and cancel exactly."""

Links = Mapping[int, object]
"""For each neighbour, something that is another object after it has reconnected."""


@dataclass
class Wave:
    attempt: int
    caller: int
    parent: int | None
    began_at: float
    links: dict[int, object]
    """Those that were called, and the parent's."""
    seeds: dict[int, bytes]
    """Of the calls that have had no reply."""
    masks: list[tuple[int, bytes]] = field(default_factory=list)
    answers: dict[int, bytes] = field(default_factory=dict)
    has_answered: bool = False


class Waves:
    def __init__(self, node: int, send: Callable[[int, Call | Sum], None]) -> None:
        self._node, self._send = node, send
        self.open: dict[Question, Wave] = {}
        self.totals: dict[Question, Floats] = {}
        self.leader: int | None = None
        """Who called for the last total."""

    def call(self, question: Question, links: Links, now: float) -> None:
        former = self.open.get(question)
        attempt = min(former.attempt + 1, MAX_ATTEMPTS) if former else 0
        self._join(question, attempt, self._node, None, links, now)

    def _join(
        self, asked: Question, attempt: int, caller: int, by: int | None, links: Links, now: float
    ) -> None:
        seeds = {host: os.urandom(16) for host in links if host != by}
        began_at = self.open[asked].began_at if asked in self.open else now
        self.open[asked] = Wave(attempt, caller, by, began_at, dict(links), seeds)
        for host, seed in seeds.items():
            self._send(host, Call(question=asked, attempt=attempt, caller=caller, seed=seed))

    def hear(self, host: int, message: Call | Sum, links: Links, now: float) -> None:
        question, wave = message.question, self.open.get(message.question)
        if wave is None or (message.attempt, -message.caller) > (wave.attempt, -wave.caller):
            is_news = isinstance(message, Call) and message.seed and message.attempt <= MAX_ATTEMPTS
            if is_news and (wave or len(self.open) < MAX_WAVES):
                self._join(question, message.attempt, message.caller, host, links, now)
        elif (message.attempt, message.caller) != (wave.attempt, wave.caller):
            if host not in wave.seeds and host != wave.parent:
                self.call(question, links, now)
        elif isinstance(message, Sum):
            if wave.seeds.pop(host, None):
                wave.answers[host] = message.numbers
            elif host == wave.parent and wave.has_answered:
                self._finish(question, wave, message.numbers)
        elif wave.links.get(host, links[host]) is not links[host]:
            # What we sent it may have been lost with the old connection, or with its old process.
            self.call(question, links, now)
        elif seed := wave.seeds.pop(host, None):
            wave.masks += [(1, seed), (-1, message.seed)] if message.seed else []
        elif message.seed:
            self._send(host, message.model_copy(update={"seed": b""}))

    def advance(self, links: Links, now: float, term: Callable[[Question], Floats | None]) -> None:
        """`term` gives this node's part, which may be zeros, or None for not yet."""
        for question, wave in list(self.open.items()):
            needed = [*wave.seeds, *([] if wave.parent is None else [wave.parent])]
            if any(links.get(host) is not wave.links[host] for host in needed):
                self.call(question, links, now)
            elif not (wave.seeds or wave.has_answered) and (own := term(question)) is not None:
                self._answer(question, wave, own)

    def _answer(self, question: Question, wave: Wave, own: Floats) -> None:
        total = np.round(np.clip(np.nan_to_num(own) * _ONE, -(2.0**62), 2.0**62)).astype(_WORD)
        for answer in wave.answers.values():
            total += _words(answer, len(total))
        for sign, seed in wave.masks:
            total += sign * _words(hashlib.shake_128(seed).digest(total.nbytes), len(total))
        wave.has_answered = True
        if wave.parent is None:
            self._finish(question, wave, total.tobytes())
        else:
            self._pass(wave.parent, question, wave, total.tobytes())

    def _pass(self, host: int, asked: Question, wave: Wave, numbers: bytes) -> None:
        message = Sum(question=asked, attempt=wave.attempt, caller=wave.caller, numbers=numbers)
        self._send(host, message)

    def _finish(self, question: Question, wave: Wave, numbers: bytes) -> None:
        for host in wave.answers:
            self._pass(host, question, wave, numbers)
        del self.open[question]
        self.leader = wave.caller
        self.totals[question] = _words(numbers, len(numbers) // _WORD.itemsize) / _ONE


def _words(data: bytes, count: int) -> Array:
    """What has another length counts for nothing."""
    fits = len(data) == count * _WORD.itemsize
    return np.frombuffer(data, _WORD) if fits else np.zeros(count, _WORD)

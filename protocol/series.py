"""A series is an agent and one thing that it measures. Each has a row on its node."""

import re
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from colme.protocol import limits
from colme.protocol.arrays import Ints
from colme.protocol.errors import InputError

PROVISIONAL = 2**30
"""A gateway numbers its new series from here, until the coordinator has given them numbers."""

SAMPLED_AT = "last_sample_at"
"""A live node's column of when each last sample came: −∞ before the first, NaN if unknown."""

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Series(NamedTuple):
    agent: str
    metric: str = ""
    """Empty where nobody named one."""

    @property
    def label(self) -> str:
        return f"{self.agent}/{self.metric}" if self.metric else self.agent

    def check(self) -> None:
        for kind, name, least in (("an agent", self.agent, 1), ("a metric", self.metric, 0)):
            if not least <= len(name) <= limits.MAX_NAME_CHARS or _UNPRINTABLE.search(name):
                raise InputError(
                    f"{name[:60]!a} cannot name {kind}; use from 1 to {limits.MAX_NAME_CHARS} "
                    "printable characters"
                )


Key = int | Series
"""A series on a gateway, and its place on any other node."""


def series_of(agents: Sequence[str], metrics: Sequence[str]) -> list[Series]:
    """No metrics at all stands for an empty one each."""
    pairs = zip(agents, metrics or [""] * len(agents), strict=False)
    return [*map(tuple.__new__, repeat(Series), pairs)]  # Far quicker than `Series` itself.


def metric_codes(metrics: Iterable[str], codes: dict[str, int] | None = None) -> Ints:
    """A number for each, which is 0 for no metric. New ones are added to `codes`."""
    codes = {} if codes is None else codes
    codes.setdefault("", 0)
    return np.array([codes.setdefault(metric, len(codes)) for metric in metrics], np.int64)


def ranks_within(codes: Ints) -> Ints:
    """How many earlier rows have the same code."""
    order = np.argsort(codes, kind="stable")
    ranks = np.empty(len(codes), np.int64)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks

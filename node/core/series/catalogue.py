"""A node's series by name and by number. Those with a row come first, and have its number."""

from collections.abc import Iterator, Sequence
from itertools import filterfalse

import numpy as np

from colme.protocol import limits
from colme.protocol.arrays import Ints
from colme.protocol.errors import InputError
from colme.protocol.series import Key, Series
from colme.system.textfile import quoted


class Catalogue:
    """A gateway's, where a series appears with its first sample."""

    def __init__(self, series: Sequence[Series] = ()) -> None:
        self.series: list[Series] = []
        self._numbers: dict[Series, int] = {}
        self._metrics_of: dict[str, list[str]] = {}
        self.admit(series)

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, number: int) -> Series:
        return self.series[number]

    def __iter__(self) -> Iterator[Series]:
        return map(self.__getitem__, range(len(self)))

    def find(self, key: Key) -> int | None:
        return key if isinstance(key, int) else self._numbers.get(key)

    def complete(self, given: Series) -> Series:
        """A request need not name the only agent, or its only metric. The series may be new."""
        agent, metric = given
        if not agent:
            if len(self._metrics_of) != 1:
                raise InputError(f"this gateway hosts {len(self._metrics_of)} agents; add ?agent=")
            (agent,) = self._metrics_of
        if not metric and "" not in (metrics := self._metrics_of.get(agent, [""])):
            if len(metrics) > 1:
                raise InputError(
                    f"{agent!r} has {len(metrics)} metrics, such as {metrics[0]!r}; add &metric="
                )
            metric = metrics[0]
        return Series(agent, metric)

    def problems(self, series: Sequence[Series]) -> dict[Series, str]:
        """Why any of these cannot be admitted."""
        problems, size = {}, len(self)
        for new in dict.fromkeys(filterfalse(self._numbers.__contains__, series)):
            try:
                self._check(new, size)
                size += 1
            except InputError as error:
                problems[new] = str(error)
        return problems

    def _check(self, new: Series, size: int) -> None:
        if not new.agent:
            raise InputError("it names no agent; see --agent-column")
        new.check()
        if size >= limits.MAX_SERIES:
            raise InputError(
                f"no room for {new.label!r}: a gateway hosts at most {limits.MAX_SERIES:,} "
                "series; use a further gateway, or drop old ones with colme forget"
            )

    def admit(self, series: Sequence[Series]) -> Ints:
        """Their numbers."""
        numbers = self._numbers
        for new in filterfalse(numbers.__contains__, series):
            numbers[new] = self._number(new)
        return np.fromiter(map(numbers.__getitem__, series), np.int64, len(series))

    def _number(self, new: Series) -> int:
        self._metrics_of.setdefault(new.agent, []).append(new.metric)
        self.series.append(new)
        return len(self.series) - 1


class FixedCatalogue(Catalogue):
    """Any other node's, whose agents are NAME, or NAME/0 and so on. The number alone will do."""

    def __init__(self, name: str, hosted: int) -> None:
        super().__init__()
        self._name, self._hosted = name, hosted
        self._metric_of: dict[int, str] = {}

    def __len__(self) -> int:
        return self._hosted

    def __getitem__(self, number: int) -> Series:
        return Series(self._name if self._hosted == 1 else f"{self._name}/{number}")

    def find(self, key: Key) -> int | None:
        if isinstance(key, int):
            return key
        if self._hosted == 1 and key.agent in ("", self._name):
            return 0
        digits = key.agent.removeprefix(f"{self._name}/")
        is_number = digits.isascii() and digits.isdigit() and len(digits) < 10
        return int(digits) if is_number and int(digits) < self._hosted else None

    def complete(self, given: Series) -> Series:
        if not given.agent and self._hosted > 1:
            raise InputError(f"this node hosts {self._hosted} agents; add ?agent=0, or a later one")
        self._check(given, 0)
        return given

    def _check(self, new: Series, size: int) -> None:
        name, (agent, metric) = self._name, new
        if (number := self.find(new)) is None:
            if self._hosted == 1:
                raise InputError(f"this node hosts {name}, not {quoted(agent)}")
            problem = f"there is no agent {quoted(agent)}" if agent else "say which agent"
            raise InputError(f"{problem}: this node hosts {name}/0 to {self._hosted - 1}")
        if metric and (first := self._metric_of.setdefault(number, metric)) != metric:
            raise InputError(
                f"this agent measures {quoted(first)}, not {quoted(metric)}; for several metrics, "
                "start the node with --gateway"
            )

    def _number(self, new: Series) -> int:
        number = self.find(new)
        assert number is not None
        return number

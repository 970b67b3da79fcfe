"""A gateway's series by name."""

from collections.abc import Iterable, Iterator, Sequence

from colme.protocol import limits
from colme.protocol.errors import InputError
from colme.protocol.series import Key, Series


class Catalogue:
    """On other nodes it stays empty, and a key is the row."""

    def __init__(self, with_rows: Sequence[Series] = ()) -> None:
        self._rows = {series: row for row, series in enumerate(with_rows)}
        self.pending: dict[Series, None] = {}
        """Those that wait for a row, in order of arrival."""
        self.metrics_of: dict[str, list[str]] = {}
        self._index(with_rows)

    def __len__(self) -> int:
        return len(self._rows) + len(self.pending)

    def __iter__(self) -> Iterator[Series]:
        yield from self._rows
        yield from self.pending

    def __contains__(self, series: Series) -> bool:
        return series in self._rows or series in self.pending

    def row_of(self, key: Key) -> int | None:
        return key if isinstance(key, int) else self._rows.get(key)

    def admit(self, keys: Iterable[Key]) -> None:
        """All of them or none."""
        new = [key for key in keys if isinstance(key, Series) and key not in self]
        for series in new:
            series.check()
        if new and len(self) + len(new) > limits.MAX_SERIES:
            raise InputError(
                f"no room for {new[-1].label!r}: a gateway hosts at most {limits.MAX_SERIES:,} "
                "series; use a further gateway, or drop old ones with colme forget"
            )
        self.pending |= dict.fromkeys(new)
        self._index(new)

    def _index(self, new: Iterable[Series]) -> None:
        for agent, metric in new:
            self.metrics_of.setdefault(agent, []).append(metric)

    def choose(self, agent: str | None, metric: str | None) -> Series:
        """Either may be left out where there is only one. The series need not exist yet."""
        if agent is None:
            if len(self.metrics_of) != 1:
                raise InputError(f"this gateway hosts {len(self.metrics_of)} agents; add ?agent=")
            (agent,) = self.metrics_of
        if metric is None:
            metrics = self.metrics_of.get(agent, [""])
            if len(metrics) > 1 and "" not in metrics:
                raise InputError(
                    f"{agent!r} has {len(metrics)} metrics, such as {metrics[0]!r}; add &metric="
                )
            metric = "" if "" in metrics else metrics[0]
        return Series(agent, metric)

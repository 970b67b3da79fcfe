"""Serving figures to Prometheus."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from aiohttp import web

from colme.net.server import Server
from colme.protocol.arrays import Floats
from colme.protocol.estimate import FLAGS

if TYPE_CHECKING:
    from prometheus_client import Metric

log = logging.getLogger(__name__)

MAX_LABELLED_SERIES = 20_000
"""Prometheus keeps a time series for each value of each figure, and waits 10 s for them all."""


class Figure(NamedTuple):
    """A gauge, or a counter if its name ends in _total."""

    name: str
    help: str
    values: float | Mapping[tuple[str, ...], float]
    labels: tuple[str, ...] = ()


def figures_of_series(
    prefix: str,
    labels: Mapping[str, Sequence[str]],
    estimates: Floats,
    columns: Mapping[str, Floats],
) -> Iterator[Figure]:
    """All have a row for each series. Past the limit, the flagged ones come first."""
    rows, dimensions = estimates.shape
    wide = {name: np.column_stack([column]) for name, column in columns.items()}
    raised = {flag: np.any(wide[flag] > 0, axis=1) for flag in FLAGS if flag in wide}
    is_flagged = sum(raised.values(), np.zeros(rows)) > 0
    shown = np.argsort(~is_flagged, stable=True)[: MAX_LABELLED_SERIES // dimensions]
    names = [tuple(column[row] for column in labels.values()) for row in shown.tolist()]
    now, expected = (wide.get(name, np.nan * estimates) for name in ("now", "expected"))
    for name, text, values in (
        ("estimate", "A series' estimate of its mean; absent until it has one.", estimates),
        (
            "level",
            "Its present level, or else its estimate.",
            np.where(np.isnan(now), estimates, now),
        ),
        ("expected", "What it should read, by its past and its peers.", expected),
    ):
        known = np.argwhere(np.isfinite(values[shown])).tolist()
        cells = {(*names[at], str(axis + 1)): values[shown[at], axis] for at, axis in known}
        yield Figure(f"{prefix}_{name}", text, cells, (*labels, "coordinate"))
    flagged = {
        (*names[at], flag): 1.0
        for flag, is_raised in raised.items()
        for at in np.flatnonzero(is_raised[shown]).tolist()
    }
    yield Figure(f"{prefix}_flagged", "1 for each flag of a series.", flagged, (*labels, "flag"))
    yield Figure(f"{prefix}_omitted", "Series past the limit, left out.", rows - len(shown))
    if rows > len(shown):
        _warn_of_omission(len(shown))


@functools.cache
def _warn_of_omission(shown: int) -> None:
    log.warning(
        "/metrics gives only %s series, the flagged ones first; for all of them, scrape each "
        "node, or use --output",
        f"{shown:,}",
    )


def serve_metrics(
    server: Server,
    measure: Callable[[], Iterable[Figure]],
    prepare: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Add /metrics. Nothing is imported, prepared or measured until somebody asks."""

    async def metrics(request: web.Request) -> web.Response:
        from prometheus_client import CollectorRegistry, ProcessCollector
        from prometheus_client.exposition import choose_encoder

        if prepare:
            await prepare()
        registry = CollectorRegistry()
        registry.register(_Collector(list(measure())))
        ProcessCollector(registry=registry)
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        # Many series take a second to put into words, for which rounds must not wait.
        body = await asyncio.to_thread(encode, registry)
        return web.Response(body=body, headers={"Content-Type": content_type})

    server.app.router.add_get("/metrics", metrics)
    server.watchable.add("/metrics")


class _Collector:
    def __init__(self, figures: Sequence[Figure]) -> None:
        self._figures = figures

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        for name, text, values, labels in self._figures:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(name, text, labels=labels)
            for label_values, value in (
                values.items() if isinstance(values, Mapping) else [((), values)]
            ):
                family.add_metric(label_values, value)
            yield family

"""For tracking.py: the same table through `simulate`, processes, and live gateways."""

import contextlib
import json
import tempfile
import time
import urllib.request
from typing import Any

import numpy as np
import pandas as pd
from gateway import QUIET, free_port
from processes import started

import colme
from colme.estimate.tracking.blur import Cover, counts_of
from colme.estimate.tracking.grid import HOUR, Grid
from colme.estimate.tracking.history import Past
from colme.estimate.tracking.rows import Rules
from colme.estimate.tracking.tracker import Tracker

GATEWAYS, HOURS_A_POST, POSTS_AHEAD = 3, 6, 2
PATIENCE_SECONDS = 300
LAYOUTS = ((50, 3), (50, 10), (24, 3), (8, 2), (20, 20))
"""Series, and the nodes that they are on."""


def long(table: pd.DataFrame) -> pd.DataFrame:
    cells = table.rename_axis(index="time", columns="agent").stack().dropna()
    return cells.rename("value").reset_index()


def expected_in(readings: pd.DataFrame) -> pd.DataFrame:
    times = pd.to_datetime(readings.time).dt.tz_localize(None)
    return readings.assign(time=times).pivot(index="time", columns="agent", values="expected")


def ask(port: int, path: str, records: str | None = None) -> Any:
    body, kind = records and records.encode(), {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body, kind)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with urllib.request.urlopen(request) as response:
                return json.load(response)
        except urllib.error.URLError as error:
            if not isinstance(error.reason, ConnectionError) or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def on_gateways(given: pd.DataFrame, *, returns: bool) -> pd.DataFrame:
    """The first gateway is fed hours ahead of the others. The last is killed halfway."""
    shares, ports = np.array_split(given.columns, GATEWAYS), [free_port() for _ in range(GATEWAYS)]
    posts = [given[first : first + HOURS_A_POST] for first in range(0, len(given), HOURS_A_POST)]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        address = f"127.0.0.1:{free_port()}"

        def start(node: int) -> Any:
            place = (
                f"--coordinator={address}",
                f"--listen={ports[node]}",
                f"--state={folder}/{node}",
            )
            return stack.enter_context(started("node", "--gateway", *place, QUIET))

        def readings(node: int, agent: str) -> list[dict[str, Any]]:
            return list(ask(ports[node], f"/readings?agent={agent}"))

        def wait_for(steps: int) -> None:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while any(len(readings(node, shares[node][0])) < steps for node in living):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the gateways have not reached step {steps}")
                time.sleep(0.5)

        place = f"--listen={address}", f"--out={folder}/out"
        stack.enter_context(started("coordinator", "--live", *place, QUIET))
        living = {node: start(node) for node in range(GATEWAYS)}
        for port in ports:
            ask(port, "/estimates")
        for turn in range(-POSTS_AHEAD, len(posts)):
            if turn == len(posts) // 2:
                wait_for(turn * HOURS_A_POST // 2)
                living.pop(GATEWAYS - 1).kill()
                if returns:
                    living[GATEWAYS - 1] = start(GATEWAYS - 1)
            for node in living:
                if 0 <= (number := turn + POSTS_AHEAD * (node == 0)) < len(posts):
                    records = long(posts[number][shares[node]])
                    ask(
                        ports[node],
                        "/samples",
                        records.to_json(orient="records", date_format="iso"),
                    )
        wait_for(len(given))
        rows = [row for node in living for agent in shares[node] for row in readings(node, agent)]
    return expected_in(pd.DataFrame(rows))


class Nodes:
    """Trackers with no network. Several blur what they tell each other, as live nodes do."""

    def __init__(self, grid: Grid, series: int, nodes: int, history: int = 1000) -> None:
        self._shares, self._rng = np.array_split(np.arange(series), nodes), np.random.default_rng(0)
        self._trackers = [Tracker(grid, share, Rules(history=history)) for share in self._shares]

    def advance(self, first: int, table: np.ndarray) -> None:
        peers = len(self._shares) - 1
        for step, row in enumerate(table, first):
            parts = [row[share] for share in self._shares]
            counts, terms = [counts_of(np.isfinite(part).sum(), peers) for part in parts], []
            for tracker, part, own in zip(self._trackers, parts, counts, strict=True):
                cover = Cover.of(self._rng.normal(size=len(part)), own, sum(counts))
                terms.append(tracker.terms(step, part, cover if peers else None))
            for tracker in self._trackers:
                tracker.learn(sum(terms))

    @property
    def faulty(self) -> np.ndarray:
        return np.concatenate([tracker.rows.faults.faulty for tracker in self._trackers])

    def past(self) -> Past:
        pasts = [tracker.past(np.arange(len(tracker.rows.now))) for tracker in self._trackers]
        steps, *columns = zip(*pasts, strict=True)
        return Past(steps[0], *map(np.concatenate, columns))


def on_trackers(given: np.ndarray, nodes: int) -> np.ndarray:
    fleet = Nodes(Grid.of(HOUR), given.shape[1], nodes)
    fleet.advance(0, given)
    return fleet.past().column("expected").T


def cost_of_blur(truth: pd.DataFrame, given: pd.DataFrame) -> dict[str, float]:
    """The error of `expected` in gaps, over that with all series on one node."""
    ratios = {}
    for series, nodes in LAYOUTS:
        gaps, some = truth.where(given.isna()).to_numpy()[:, :series], given.to_numpy()[:, :series]
        ours, exact = (np.nanmean(np.abs(on_trackers(some, n) - gaps)) for n in (nodes, 1))
        ratios[f"{some.shape[1]} series on {nodes} nodes, with no network"] = float(ours / exact)
    return ratios


def over_simulate(truth: pd.DataFrame, given: pd.DataFrame) -> dict[str, float]:
    """The error of `expected` in gaps, over that of `simulate` for the same series."""
    settings = {"data": long(given), "time_column": "time", "no_report": True}
    simulated = expected_in(colme.simulate(**settings).to_frame("readings"))

    def ratio(expected: pd.DataFrame) -> float:
        gaps = truth.where(given.isna())[expected.columns]
        ours, theirs = ((guess - gaps).abs().stack().mean() for guess in (expected, simulated))
        return float(ours / theirs)

    return cost_of_blur(truth, given) | {
        "three gateways, one killed": ratio(on_gateways(given, returns=False)),
        "three gateways, one killed and restarted": ratio(on_gateways(given, returns=True)),
        "one process an agent": ratio(expected_in(colme.run(**settings).to_frame("readings"))),
    }

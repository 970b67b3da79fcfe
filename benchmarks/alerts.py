"""How many faults in real fleets raise an alert, beside a rolling z-score against the median.

Run as `python benchmarks/alerts.py TABLE ...`, with hourly tables as in tracking.py. At several
times, each fault strikes a tenth of the series at once. The rule's threshold is set so that it
raises as many false alarms as colme does.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import pandas as pd
from tracking import grid_of, read
from tracking_live import Nodes

WITHIN = {"unit": 3, "frozen": 12, "offset": 48, "drift": 48}
WEEK, LONGEST, TRIALS = 168, 1200, 10
FAULTS = 3
"""The bits of shifted and stuck. A real gap makes a series silent, and rightly so."""


def spoilt(fault: str, readings: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    days = np.arange(1, len(readings) + 1)[:, None] / 24
    return {
        "unit": 1000 * readings,
        "frozen": readings[:1] + 0 * readings,
        "offset": readings + deviation,
        "drift": readings + deviation * days,
    }[fault]


def z_scores(table: np.ndarray) -> np.ndarray:
    frame = pd.DataFrame(table)
    apart = frame.sub(frame.median(axis=1), axis=0).rolling(24, min_periods=12).mean()
    past = apart.shift(24).expanding(72)
    return ((apart - past.mean()) / past.std()).abs().fillna(0).to_numpy()


def weeks_with_alerts(raised: np.ndarray) -> float:
    """The share of a series' weeks, after the first, in which an alert began."""
    began = np.diff(raised[WEEK - 1 :].astype(int), axis=0) > 0
    weeks = len(began) // WEEK
    return began[: weeks * WEEK].reshape(weeks, WEEK, -1).any(axis=1).mean()


def measure(path: Path, nodes: int) -> dict[str, object]:
    frame = read(path).iloc[-LONGEST:]
    (grid, first), table = grid_of(frame), frame.to_numpy(float)
    series, rng = np.arange(table.shape[1]), np.random.default_rng(0)
    fleet, done, trials = Nodes(grid, len(series), nodes, history=len(table)), 0, []
    for start in np.sort(rng.integers(WEEK + 24, len(table) - 48, TRIALS)):
        fleet.advance(first + done, table[done:start])
        done, is_sound = start, ~fleet.faulty
        for fault, steps in WITHIN.items():
            changed = table[: start + steps].copy()
            reporting = np.flatnonzero(is_sound & (np.isnan(changed[start:]).mean(axis=0) < 0.08))
            bad = rng.permutation(reporting)[: len(series) // 10]
            deviation = np.nanstd(table[:, bad], axis=0)
            changed[start:, bad] = spoilt(fault, changed[start:, bad], deviation)
            twin = copy.deepcopy(fleet)
            twin.advance(first + start, changed[start:])
            trials.append((fault, start, bad, twin.past(), z_scores(changed)[start:, bad]))
    fleet.advance(first + done, table[done:])
    healthy = fleet.past()
    false_alarms, scores = weeks_with_alerts(healthy.flags.T & FAULTS > 0), z_scores(table)
    limit = next(z for z in np.arange(3, 500, 0.1) if weeks_with_alerts(scores > z) <= false_alarms)

    ours, theirs, errors = {f: [] for f in WITHIN}, {f: [] for f in WITHIN}, np.zeros(2)
    for fault, start, bad, past, z in trials:
        ours[fault] += [*(past.flags[bad, start:] & FAULTS).any(axis=1)]
        theirs[fault] += [*(z > limit).any(axis=0)]
        cells = np.ix_(np.setdiff1d(series, bad), np.arange(start, len(past.steps)))
        errors += [np.nansum(abs(p.column("expected") - p.values)[cells]) for p in (past, healthy)]
    found = {f: f"{np.mean(ours[f]):.0%} ({np.mean(theirs[f]):.0%})" for f in WITHIN}
    others = {"false alarms": f"{false_alarms:.1%}", "error of the healthy": errors[0] / errors[1]}
    return {"fleet": path.stem} | found | others


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--nodes", type=int, default=1, help="more than one blur their sums")
    arguments = parser.parse_args()
    rows = [measure(table, arguments.nodes) for table in arguments.tables]
    print("Found, with the rule's share in brackets:")
    print(pd.DataFrame(rows).round(2).to_string(index=False))

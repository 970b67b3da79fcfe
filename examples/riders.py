"""Hide Thanksgiving week at one station of Chicago's L, and let the other 19 fill the gap."""

import csv
from pathlib import Path
from statistics import fmean

import colme

STATION = "Quincy_Wells"
HIDDEN = [f"2015-11-{day}" for day in range(23, 30)]
WEEK_BEFORE = [f"2015-11-{day}" for day in range(16, 23)]

with (Path(__file__).parent / "data/riders.csv").open() as file:
    DAYS = {row["date"]: row for row in csv.DictReader(file)}


def write_with_gap(path: Path) -> Path:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, DAYS[HIDDEN[0]])
        table.writeheader()
        table.writerows(row | {STATION: ""} if day in HIDDEN else row for day, row in DAYS.items())
    return path


if __name__ == "__main__":
    data = write_with_gap(Path("results/riders.csv"))
    result = colme.simulate(
        data=data, time_column="date", layout="wide", out="results/riders", overwrite=True
    )

    rows = zip(*(result.readings[name] for name in ("time", "agent", "filled")), strict=True)
    filled = {time[:10]: riders for time, agent, riders in rows if agent == STATION}
    columns = {
        "true": [float(DAYS[day][STATION]) for day in HIDDEN],
        "filled by peers": [filled[day] for day in HIDDEN],
        "a week earlier": [float(DAYS[day][STATION]) for day in WEEK_BEFORE],
    }
    errors = [
        fmean(abs(guess - true) for guess, true in zip(column, columns["true"], strict=True))
        for column in columns.values()
    ]
    print(f"{STATION:12}", *(f"{name:>16}" for name in columns))
    for label, *figures in [*zip(HIDDEN, *columns.values(), strict=True), ("mean error", *errors)]:
        print(f"{label:12}", *(f"{figure:16,.0f}" for figure in figures))
    print("Report: results/riders/report.html")

"""Measure how large tables load, against pandas.read_csv, and how input past the limits is refused.

Run as `python benchmarks/loading.py`. Exits with 1 if a target is missed.
"""

import argparse
import gzip
import multiprocessing
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from colme.data.streams import load_streams
from colme.settings.experiment import Experiment

AGENTS = 1000
NAMES = [f"sensor-{agent}" for agent in range(AGENTS)]
ALLOWED_EXCESS = 1.3
ALLOWED_OVER_PANDAS = 2
CAP_BYTES = 2 * 2**30
REFUSAL_SECONDS = 10


def rounds_of(samples: int) -> Iterator[list[float]]:
    random = np.random.default_rng(0)
    for _ in range(samples // AGENTS):
        yield random.normal(20, 5, AGENTS).round(4).tolist()


def long_table(samples: int) -> Iterator[str]:
    yield "agent,value\n"
    for values in rounds_of(samples):
        yield "".join(f"{name},{value}\n" for name, value in zip(NAMES, values, strict=True))


def timed_table(samples: int) -> Iterator[str]:
    """Newest first, with semicolons and decimal commas."""
    yield "agent;value;time\n"
    rounds = long_table(samples)
    next(rounds)
    for age, rows in enumerate(rounds):
        moment = np.datetime64("2024-01-01T00:00") - np.timedelta64(age, "m")
        yield rows.replace(",", ";").replace(".", ",").replace("\n", f";{moment}\n")


def wide_table(samples: int) -> Iterator[str]:
    yield ",".join(NAMES) + "\n"
    for values in rounds_of(samples):
        yield ",".join(map(str, values)) + "\n"


CASES: dict[str, tuple[Callable[[int], Iterator[str]], dict[str, Any]]] = {
    "long": (long_table, {}),
    "timed": (timed_table, {"time_column": "time"}),
    "wide": (wide_table, {}),
}


def load(path: Path, case: str, samples: int, with_pandas: bool) -> tuple[float, float]:
    """CPU seconds, with the libraries' import, and the peak resident megabytes of the process."""
    before = resource.getrusage(resource.RUSAGE_SELF)
    if with_pandas:
        import pandas

        timed = {"sep": ";", "decimal": ",", "parse_dates": ["time"]}
        pandas.read_csv(path, **(timed if case == "timed" else {}))
    elif len(load_streams(Experiment(data=path, **CASES[case][1])).values) != samples:
        raise RuntimeError("samples were lost")
    after = resource.getrusage(resource.RUSAGE_SELF)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, after.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(folder: Path, case: str, samples: int) -> tuple[Any, Any]:
    """Seconds and megabytes: ours, and those of pandas."""
    path, costs = folder / "data.csv", []
    with path.open("w") as file:
        file.writelines(CASES[case][0](samples))
    for with_pandas in (False, True):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            costs.append(fresh_process.submit(load, path, case, samples, with_pandas).result())
    shown = [f"{seconds:5.2f} s, {megabytes:4.0f} MB" for seconds, megabytes in costs]
    print(f"{case:6}{samples:>11,} samples: {shown[0]}; pandas {shown[1]}", flush=True)
    return np.array(costs[0]), np.array(costs[1])


def excesses(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Each case's name and flags."""
    import pyarrow as pa
    import pyarrow.parquet

    path = folder / "excess.csv"
    for name, piece in (("600 million rows", b"a,1\n"), ("a line of 2.4 GB", b"1111")):
        with path.open("wb") as file:
            file.write(gzip.compress(b"agent,value\n"))
            file.writelines(repeat(gzip.compress(piece * 1_000_000), 600))
        yield f"{name}, gzipped", ["--data", str(path)]
    path.write_bytes(gzip.compress(b"agent,value\na,1" + b"," * 100_000_000))
    yield "100 million commas, gzipped", ["--data", str(path)]
    unused = [f"c{column}" for column in range(200_000)]
    path.write_text(f"agent,value,{','.join(unused)}\n" + f"a,1{',' * len(unused)}\n" * 3)
    yield "200,000 columns", ["--data", str(path)]
    path.write_text(
        "".join(f'{{"agent": "a", "value": 1, "{key}": 1}}\n' for key in unused[:20_000])
    )
    yield "20,000 records with a key each", ["--data", str(path)]
    for name, rows, length in (("rows", 20_000_000, 1), ("texts", 2000, 1_000_000)):
        cells = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), ["1" * length])
        tight = {"max_rows_per_page": rows, "row_group_size": rows, "store_schema": False}
        table = pa.table({"agent": cells, "value": cells})
        pyarrow.parquet.write_table(table, path, compression="zstd", **tight)
        yield f"{path.stat().st_size} bytes of Parquet {name}", ["--data", str(path)]
    with path.open("wb") as file:
        file.truncate(5 * 2**30)
    yield "a file of 5 GiB", ["--data", str(path)]
    path.write_text("agent,value\n" + "".join(f"{agent},1\n" for agent in range(2_100_000)))
    yield "2.1 million agents", ["--data", str(path)]
    yield "--agents 2000000", ["--agents", "2000000"]


def is_refused(name: str, flags: list[str], folder: Path) -> bool:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))

    command = [sys.executable, "-m", "colme", "simulate", "--out", str(folder / "out"), *flags]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{name}: status {done.returncode} in {seconds:.1f} s: {done.stderr.strip()[-160:]}")
    return done.returncode == 2 and seconds < REFUSAL_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10, help="samples in the larger table")
    parser.add_argument("--case", choices=[*CASES, "limits"], action="append", help="default: all")
    arguments = parser.parse_args()
    met = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for case in arguments.case or [*CASES, "limits"]:
            if case == "limits":
                met += [is_refused(*excess, folder) for excess in excesses(folder)]
                continue
            small, _ = measure(folder, case, arguments.millions * 100_000)
            large, pandas = measure(folder, case, arguments.millions * 1_000_000)
            met += [max(large / small) <= 10 * ALLOWED_EXCESS]
            met += [max(large / pandas) <= ALLOWED_OVER_PANDAS]
    print("all targets met" if all(met) else "a target was MISSED")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

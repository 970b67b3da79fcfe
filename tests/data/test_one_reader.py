"""A table gives the same readings in any shape, and by any way in."""

import json
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from support.feeding import Fed

NAMES = ["north", "007", "Zürich", "hall 2", "a,b", "x=1", "o'clock"]
CLOCKS = [
    lambda at: str(at),
    lambda at: f"{at}000",
    lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S"),
    lambda at: datetime.fromtimestamp(at, timezone(timedelta(hours=-3.5))).isoformat(),
    lambda at: datetime.fromtimestamp(at + 3600, UTC).strftime("%a %b %d %H:%M:%S CET %Y"),
]


def records(rows, clock):
    return [{"time": clock(at), "agent": agent, "value": value} for agent, at, value in rows]


def delimited(mark, unit="", decimal="."):
    def write(rows, clock):
        cells = [(clock(t), f'"{a}"', f"{v}{unit}".replace(".", decimal)) for a, t, v in rows]
        return "\r\n".join(map(mark.join, [("Time", "Agent", "Value"), *cells]))

    return write


def line_protocol(rows, _):
    escapes = str.maketrans({mark: f"\\{mark}" for mark in " ,="})
    return "\n".join(f"air,agent={a.translate(escapes)} value={v} {t}000000000" for a, t, v in rows)


def annotated(rows, clock):
    head = "#group,false\n#default,r,,,,{}\n,result,table,_time,_value,agent\n"
    return "\n".join(head.format(f'"{a}"') + f",,0,{clock(t)},{v},\n" for a, t, v in rows)


def prometheus(rows, _):
    series = [{"metric": {"agent": agent}, "values": [[at, str(v)]]} for agent, at, v in rows]
    return json.dumps({"status": "success", "data": {"result": series}})


SHAPES = {
    "commas": delimited(","),
    "tabs, with units": delimited("\t", " °C"),
    "decimal commas": delimited(";", decimal=","),
    "bars": delimited("|"),
    "JSON lines": lambda *table: "\n".join(map(json.dumps, records(*table))),
    "indented objects": lambda *table: "\n".join(json.dumps(r, indent=1) for r in records(*table)),
    "an array": lambda *table: json.dumps(records(*table), ensure_ascii=False),
    "an array in an object": lambda *table: json.dumps({"data": records(*table)}, indent=2),
    "lists": lambda *t: json.dumps(
        {k: [r[k] for r in records(*t)] for k in ("agent", "time", "value")}
    ),
    "names and rows": lambda rows, clock: json.dumps(
        {"columns": ["agent", "time", "value"], "data": [[a, clock(t), v] for a, t, v in rows]}
    ),
    "line protocol": line_protocol,
    "annotated CSV": annotated,
    "Prometheus": prometheus,
    "SenML": lambda rows, _: json.dumps(
        [{"bn": a, "bt": t - 1, "t": 1, "v": v} for a, t, v in rows]
    ),
}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", SHAPES)
def test_every_way_in_gives_the_table_back(load, shape, seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(3, 30))
    rows = list(
        zip(
            random.choice(NAMES, count).tolist(),
            random.integers(10**9, 2 * 10**9, count).tolist(),
            random.normal(0, 10.0 ** random.integers(5), count).round(2).tolist(),
            strict=True,
        )
    )
    write, clock = SHAPES[shape], CLOCKS[seed]
    options = {"agent_column": "bn"} if shape == "SenML" else {}
    streams = load(text := write(rows, clock), **options)
    agents = np.repeat(streams.names, np.diff(streams.offsets))
    assert sorted(zip(agents, streams.times, streams.values[:, 0], strict=True)) == sorted(rows)
    for fed in (
        Fed(0, **options).pipe(text, chunk=int(random.integers(1, 200))),
        Fed(0, **options).post(text),
        Fed(0, **options).publish(*(write(rows[at : at + 2], clock) for at in range(0, count, 2))),
    ):
        agents = [series.agent for series in fed.column("series")]
        assert list(zip(agents, fed.column("times"), fed.values, strict=True)) == rows
        assert not fed.complaints

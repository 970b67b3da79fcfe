"""Files in the shapes that loggers and sensor services write."""

import json
from pathlib import Path

import numpy as np
import pytest

import colme.cli.run
from colme.cli import options
from colme.data.assumptions import warnings_for
from colme.data.streams import load_streams
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from support.streams import by_agent

FOLDER = Path(__file__).with_name("loggers")
CASES = [
    case | {"path": folder / case["file"]}
    for folder in (FOLDER, FOLDER.with_name("tables"))
    for case in json.loads((folder / "cases.json").read_text())
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_counts_and_means(case):
    words = ["--data", str(case["path"]), *case["flags"]]
    experiment = options.load(
        Experiment, colme.cli.run.simulate.make_context("simulate", words).params
    )
    streams = by_agent(load_streams(experiment))
    assert streams.keys() == case["expected"].keys()
    for name, (count, mean) in case["expected"].items():
        samples = streams[name][: experiment.rounds]
        assert (len(samples), np.mean(samples)) == (count, pytest.approx(mean))


AB = {"a": [1.5, 2.5], "b": [7.0]}
INFLUX = "#datatype,string,long,double,string,string\n,result,table,{}\n"
KINDS = {
    "missing words": ("agent,value\na,1.5\na,Unavailable\na,err\na,2.5\nb,7", {"missing": "ERR"}),
    "missing numbers": ("a;b\n1,5;-999,0\n2,5;7\n", {"missing": -999, "layout": "wide"}),
    "percent": ("agent,value\na,1.5%\na,2.5 %\nb,7%\n", {}),
    "units and commas": ("agent;value\na;1,5 µg/m3\na;2,5 µg/m3\nb;7 µg/m3\n", {}),
    "row of units": ("time,a,b\n,°C,°C\n10:00,1.5,7\n10:10,2.5,\n", {}),
    "rows of types": ("agent,value\nstring,double\n-,m/s\na,1.5\na,2.5\nb,7\n", {}),
    "comments": (
        "#logger 7, rev 2, hall, east\n// by me\na,b\n1.5,7\n#paused\n2.5,\n",
        {"layout": "wide"},
    ),
    "commented header": ("# Made by a logger\n# time a b\n1 1.5 7\n2 2.5 NaN\n", {}),
    "TOA5": (
        '"TOA5","x","CR3","44","y"\n"TIMESTAMP","RECORD","a","b"\n"TS","RN","V","V"\n'
        '"2025-03-14 06:00:00",0,1.5,7\n"2025-03-14 06:10:00",1,2.5,"NAN"\n',
        {},
    ),
    "events": ("time,a,b,Door\n10:00,1.5,7,\n10:05,,,Open\n10:10,2.5,,\n", {}),
    "no header": ("Lab dump\na,1.5\na,2.5\nb,7\n", {"agent_column": "1", "value_column": "2"}),
    "a column for each part of the time": (
        "Y M D h a b\n2025 1 10 0 2.5 NA\n2025 1 9 23 1.5 7\n",
        {"time_column": list("YMDh"), "layout": "wide"},
    ),
    "time before date": (
        "clock,day,a,b\n6:00 AM,1/14/2025,2.5,\n6:00 PM,1/13/2025,1.5,7\n",
        {"time_column": ["clock", "day"]},
    ),
    "InfluxDB tables that differ": (
        INFLUX.format("_value,_field,agent")
        + ",,0,1.5,t,a\n,,0,2.5,t,a\n,,1,40,h,a\n\n"
        + INFLUX.format("agent,_field,_value")
        + ",,2,b,t,7\n",
        {"value_column": "t"},
    ),
    "one field of two measurements": (
        '# DML\nair,agent=a t=1.5,s="x y"\nsoil,agent=a t=9\nair,agent=a t=2.5\nair,agent=b t=7i\n',
        {"value_column": "air.t"},
    ),
    "a metric column": (
        "agent,metric,value\na,t,1.5\na,h,40\na,t,2.5\nb,t,7\n",
        {"value_column": "t"},
    ),
    "SenML with names": (
        '[{"bn":"a","bv":1,"n":"temp","v":0.5},{"n":"h","v":9},'
        '{"n":"temp","v":1.5},{"bn":"b","n":"temp","v":6}]',
        {"agent_column": "bn", "value_column": "temp"},
    ),
    "records inside an object": (
        '{"ok": 1, "data": [{"agent": "a", "value": 1.5}, {"agent": "a", "value": 2.5},\n'
        '{"agent": "b", "value": 7}]}',
        {},
    ),
    "indented objects": (
        "".join(json.dumps({"agent": a, "x": [{"y": y}]}, indent=2) for a in AB for y in AB[a]),
        {"value_column": "x.0.y"},
    ),
}


@pytest.mark.parametrize(("content", "settings"), KINDS.values(), ids=KINDS)
def test_other_files_of_these_kinds(load, content, settings):
    assert by_agent(load(content, **settings)) == AB


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("agent,value\na,900 W\na,1.2 kW\n", "line 3.*'1.2 kW' has another unit than '900 W'"),
        ("agent,value\na,900\na,1.2 K\n", "another unit"),
        ("agent,value\na,oops\nb,2\n", "line 2.*'oops' is not a number"),
        ("agent,value\na,1\na,MM\n", "line 3.*--missing 'MM'"),
        ('agent,value\na,"118,118,117"\n', "a list or thousands"),
        ("agent,metric,value\na,t,1\na,h,2\n", "'t', 'h', which would be averaged.*--value-column"),
        ("t,agent=a value=1\nh,agent=a value=2\n", "'_measurement' has 't', 'h'"),
        ("t,agent=a value=1\nt,agent=a value=\n", "line 2: this is not line protocol"),
        ('[\n{"agent": "a", "value": 1},\n{"agent": "a", "value": }\n]', "line 3: not valid JSON"),
    ],
)
def test_what_is_unclear_is_refused(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_two_series_of_one_prometheus_target_are_not_merged(load):
    series = [{"metric": {"job": "x", "cpu": cpu}, "values": [[1, "2"]]} for cpu in "01"]
    with pytest.raises(InputError, match=r"'metric\.cpu' has '0', '1'"):
        load(json.dumps({"data": {"result": series}}), agent_column="metric.job")


@pytest.mark.parametrize(
    ("file", "settings", "flags"),
    [
        ("air_sentinel.csv", {}, ["--missing -200."]),
        ("buoy_history.txt", {"value_column": ["ATMP", "WTMP"]}, ["--missing 999."]),
        ("hobo_events.csv", {}, []),
    ],
)
def test_a_far_off_value_that_repeats_is_pointed_out(file, settings, flags):
    streams = load_streams(Experiment(data=FOLDER / file, layout="wide", **settings))
    warnings = warnings_for(streams, None)
    assert [text[text.index("--missing") :] for text in warnings if "--missing" in text] == flags


def test_what_was_read_is_told(load, caplog):
    caplog.set_level("INFO", "colme")
    load(
        "id,kg,at\na,1 kg,1\na,,2\nb,3 kg,3\n",
        agent_column="id",
        value_column="kg",
        time_column="at",
    )
    (told,) = caplog.messages
    assert told.startswith("Read 2 agents and 2 samples from 3 rows of ")
    assert told.endswith(
        "with 1 row left out: agents from 'id'; values from 'kg'; ordered by 'at'; "
        "dropped the unit 'kg'."
    )


def test_a_named_encoding_wins(load):
    assert load("agent,value\nжил,1\n".encode("cp1251"), encoding="cp1251").names == ["жил"]


def test_the_first_accent_may_come_late(load):
    assert load(b"agent,value\n" + b"a,1\n" * 70_000 + b"caf\xe9,2\n").names == ["a", "café"]


def test_one_time_column_is_stored_as_plain_text():
    assert Experiment(time_column=["t"]).model_dump(exclude_defaults=True) == {"time_column": "t"}

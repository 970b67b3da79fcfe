"""Live input as loggers and services write it."""

import json
import random
import re

import numpy as np
import pytest

from colme.data.records import MAX_ROWS_PASSED_OVER, RecordReader, columns_of
from colme.node.io.ingest.values import MAX_BAD_LINES, is_too_long
from colme.protocol.series import Series
from colme.settings.process import StreamOptions
from support.feeding import Fed

TEN = 1_710_496_800  # 15 March 2024 at 10:00 in UTC


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.5\n\n# a remark\nNA\n −2e0 ", {}),
        ('"1.5"\n-2,\n;;', {}),
        ("1,5\n-2", {"decimal": "comma"}),
        ("Value\n1,5\n-2", {"decimal": "comma"}),
        ('time, Value \n9:00,"1,5"\n9:01,\ntime,value\n9:02,-2', {}),
        ("value;note\n1,5;a,b\n-2", {}),
        ("time\tRoom  temp\n9:00\t1.5\n9:01\t-2", {"value_column": "room temp"}),
        ("# time value\n1 1.5\n2 -2", {}),
        ('{"value": 1.5, "unit": "C"}\n{"value": null}\n{"Value": "-2"}', {}),
        ('{"temp": [1.5, -2]}', {"value_column": "temp"}),
        ("[1.5, null, -2]", {}),
        ("1.5\nunavailable\n-200.0\nMM\n-2", {"missing": ["-200", "mm"]}),
        ("1.5 °C\n-2°C", {}),
        ("t;value\n1;1,5 %\n2;-2 %", {}),
        ("9:00 7 1.5\n9:01 2 -2\n9:02 3 NA", {"value_column": "3"}),
        ('{"ENERGY": {"Power": 1.5}}\n{"ENERGY": {"Power": -2}}', {"value_column": "ENERGY.Power"}),
        ('{\n  "value": 1.5,\n  "link": {\n    "rssi": -80\n  }\n}\n{\n"value": -2\n}', {}),
        ('{\n  "value": 9,\n{\n  "value": 1.5\n}\n-2', {}),
        ("[\n  1.5,\n  -2\n]", {}),
        ('[{"value": 1.5},\n{"value": -2}]', {}),
        ('{"feeds": [{"t1": "1.5"}, {"t1": "-2"}]}', {"value_column": "t1"}),
        (
            '[{"bv": 1, "n": "C", "v": 0.5}, {"n": "h", "v": 9}, {"n": "C", "v": -3}]',
            {"value_column": "C"},
        ),
        ("air,room=a\\ b t=1.5,h=9i 17\npump on=true\nair,room=a\\ b t=-2i", {"value_column": "t"}),
        ("#group,false\n,_value,_field\n,1.5,t\n,9,h\n,-2,t", {"value_column": "t"}),
    ],
)
def test_the_ways_to_write_two_samples(text, options):
    assert Fed(**options).pipe(text).values == [1.5, -2]
    assert Fed(**options).publish(text).values == [1.5, -2]


def test_vectors_and_agents():
    assert Fed(dimensions=2).pipe("1,2\n1 2\n1;2\n[1,2]\n[[1,2]]\n1,NA").values == [[1, 2]] * 5
    assert Fed(dimensions=2, value_column=["x", "y"]).pipe("y,x\n2,1").values == [[1, 2]]
    assert Fed(2).pipe("hub/1,5\n0 6").by_label == {"hub/1": [5], "0": [6]}
    lines = 'value,agent\n5,007\n{"agent": 3, "value": 6}'
    assert Fed().pipe(lines).by_label == {"007": [5], "3": [6]}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("21,4", {}, "--decimal comma"),
        ("value;note\n1,234;x", {}, "thousands"),
        ("1.234", {"decimal": "comma"}, "has a point"),
        ("time,value\n9:00,21,4", {}, "3 cells"),
        ("1 2", {}, "not one sample"),
        ("time,temp", {}, "--value-column"),
        ("day,value\nTotal:,9", {}, "a total"),
        ('21.5\n{"value": true}', {}, "not a number"),
        ('{"value": "+0187,1"}', {}, "--decimal"),
        ('{"value": 1, "time": "garbage"}', {}, "not a time"),
        ('{"status": "error", "errorType": "bad_data", "error": "no rate"}', {}, "no rate"),
        ("#datatype,string,string\n,error,reference\n,timeout,7", {}, "timeout"),
        ("day,value\nWeek 1 total,9", {}, "a total"),
        ("inf", {}, "not a number"),
        ("1e99", {}, "beyond the limit"),
        ('{"temp": 1}', {}, "--value-column"),
        ('{"value": 1', {}, "not valid JSON"),
        ("[" * 9999 + "]" * 9999, {}, "not valid JSON"),
        ("value\n118,118,117", {}, "thousands"),
        ('{"value": "118,118,117"}', {}, "thousands"),
        ("118,118,117", {}, "not one sample"),
        ('  "rssi": -80', {"hosted": 2}, "a piece of a JSON object"),
        ("1\ufffd234", {}, "not a number"),
        ("5", {"value_column": "temp"}, "no header so far names temp"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_nothing_doubtful_is_guessed(text, options, message):
    assert re.search(message, Fed(**options).pipe(text).complaints[-1])


@pytest.mark.parametrize(
    ("text", "column", "samples", "refused"),
    [
        ('{\n  "value": 3, oops\n  "rssi": [\n    -80\n  ]\n}\n  5', [], [5], [1]),
        ('  "rssi": [\n    -80\n  ]\n}\n5', [], [5], [1, 2, 3, 4]),
        ('[[{"state": "1.5"}, {"state": "unknown"}], [{"state": "2"}]]', "state", [1.5, 2], []),
        ('[{"bn": "probe", "v": 20.5}, {"v": 21}]', [], [20.5, 21], []),
        ("air t=1.5\ncpu t=70\nair t=2", "air.t", [1.5, 2], []),
        ("time value\n1 20\nvalue missing\n2 21", [], [20, 21], [3]),
        ("time value\nvalue missing\n2 21", [], [21], [2]),
        ("20\nERROR: invalid value\n21", [], [20, 21], [2]),
        ("ERROR: invalid value\n20\n21", [], [20, 21], [1]),
        ("Reading value now\ntime,value\n1,20", [], [20], []),
        ("temperature,room=a temperature=21.4", "temperature", [21.4], []),
        (
            '{"value": 1,\n{"value": 2}\n[3,\n4\n[{"value": 5},\n{"value": 6}',
            [],
            [2, 4, 6],
            [1, 3, 5],
        ),
        ('{"a": [\n{"value": 2}\n{"value": 3}\n{\n4', [], [2, 3, 4], [1, 4]),
        ("ON\noff\ntrue\nFalse\n1\0\n\x000", [], [1, 0, 1, 0, 1, 0], []),
        ('[{"n": "s", "vs": "x"}, {"n": "d", "vb": true}, {"n": "t", "v": 2}]', [], [2], []),
        ('[{"value": 1}, {"value": "x"}, {"value": NaN}, {"value": 2}]', [], [1, 2], [1]),
        ('[{"bv": 3.7, "v": 20, "id": 1}]', "v", [20], []),
        ('[{"bs": 100, "s": 1}, {"s": 2}]', "s", [101, 102], []),
        ("agent,value\nTotal,1", [], [1], []),
        ('"TIMESTAMP","A"\n"TS","1/s"\n"2024-01-01 00:00:00",1.5', "A", [1.5], [2]),
        ("site\tflow\n15s\t14n\n0164\t120", "flow", [120], [2]),
        ("day  t     rh\nmon  1.5   40\ntue        41\nwed  2.5", "t", [1.5, 2.5], [3]),
        ("7 1.5 40\n7  41", "2", [1.5], [2]),
    ],
)
def test_only_samples_are_taken(text, column, samples, refused):
    fed = Fed(value_column=column).pipe(text)
    assert (fed.values, fed.refused) == (samples, refused)


def test_a_quantity_that_never_comes_gets_one_warning(caplog):
    Fed(value_column="tmp").pipe("air temp=1.5\n" * 2 * MAX_ROWS_PASSED_OVER)
    (warning,) = caplog.messages
    assert "no row so far measures 'tmp'" in warning


def test_rows_of_two_sensors_for_one_agent_get_one_warning(caplog):
    Fed().pipe("Time,Sensor,Value\n10:00,a,4\n10:01,a,4\n10:01,b,20\n10:01,c,20")
    (warning,) = caplog.messages
    assert "'a' and 'b' go to one series" in warning


def test_a_header_governs_only_its_own_payload():
    payloads = ("ERROR: invalid value", "20", "value,rssi\n21,-80", "7,8", b"22\0", "t,value\n1,23")
    assert Fed().publish(*payloads).values == [20, 21, 22, 23]


def test_a_rotated_file_may_have_a_header_of_its_own():
    assert Fed().pipe("t,value\n1,20").pipe("2,21").pipe("value,t\n22,3").values == [20, 21, 22]


@pytest.mark.parametrize(
    ("text", "options", "has_seconds"),
    [
        ('{"value": 1, "time": "2024-03-15T11:00:00+01:00"}', {}, True),
        ('{"value": 1, "Time": "2024-03-15 10:00"}', {}, False),
        (f'{{"value": 1, "timestamp": {TEN}000}}', {}, True),
        (f"air value=1 {TEN}000000000", {}, True),
        (f'[{{"bt": {TEN - 5}, "t": 5, "v": 1}}]', {}, True),
        ("Date;Time;value\n15.03.2024;10:00:00;1", {"date_order": "day-first"}, True),
        ("time,value\n15/03/2024 10:00,1", {}, False),
        ("time,value\n3/15/2024 10:00:00 AM,1", {}, True),
        ("date,value\n45366.4166667,1", {}, True),
        ("time,value\n2024-03-15 15:30:00 +0530 +0530,1", {}, True),
        ("seen,value\n15 Mar 2024 10:00,1", {"time_column": "seen"}, False),
    ],
)
def test_a_readings_own_time_is_kept(text, options, has_seconds):
    fed = Fed(**options).pipe(text)
    assert (fed.column("times"), fed.column("has_seconds")) == ([TEN], [has_seconds])


@pytest.mark.parametrize(
    ("dates", "now"),
    [
        ("15/03/2024 01/04/2024", 0),
        ("03/15/2024 04/01/2024", 0),
        ("15/03/2024 04/01/2024", TEN + 17 * 86_400),
    ],
)
def test_a_doubtful_date_is_today_or_like_the_last_clear_one(dates, now, monkeypatch):
    monkeypatch.setattr("colme.data.records.time", lambda: now)
    fed = Fed().pipe("time,value\n" + "".join(f"{day} 10:00,1\n" for day in dates.split()))
    assert fed.column("times") == [TEN, TEN + 17 * 86_400]


def test_a_payload_of_junk_is_given_up():
    fed = Fed().publish("1\n" + "junk\n" * 5 * MAX_BAD_LINES, "2")
    assert (fed.values, len(fed.complaints)) == ([1, 2], MAX_BAD_LINES + 1)
    assert "the rest" in fed.complaints[-1]


@pytest.mark.parametrize("mark", [b",", b";", b" ", b"\t", b"\n"])
def test_the_limit_on_numbers_holds_whatever_parts_them(mark):
    assert not is_too_long(mark.join([b"1"] * 100_000))
    assert is_too_long(mark.join([b"1"] * 100_001))


@pytest.mark.parametrize(
    "text", ["time,value\n9:00:01,1", "date,value\n01/02/2024,1", "ts,value\n7,1"]
)
def test_what_names_no_one_moment_leaves_the_time_of_arrival(text):
    fed = Fed().pipe(text)
    assert fed.values == [1]
    assert np.isnan(fed.column("times")).all()


@pytest.mark.parametrize(
    ("text", "column", "units"),
    [
        ("900 W\n1.2 kW", [], ["W", "kW"]),
        ("value,Units of Measure\n9,Degrees F\n1,Degrees C", [], ["Degrees F", "Degrees C"]),
        ("value,scale\n900,W\n1.2,kW", [], ["W", "kW"]),
        ('{"power": 900, "in": "W"}\n{"power": 1, "in": "kW"}', "power", ["W", "kW"]),
        ('{"temp": 20, "scale": "C"}\n{"temp": 70, "scale": "F"}', "temp", ["C", "F"]),
        ('{"temp": 20, "wind": 3, "scale": "km/h"}', "temp", [None]),
        ('[{"n": "h", "v": 1}]', [], ["(h)"]),
        ("Analyte,value\nlead,1 mg/L\nzinc,2", [], ["mg/L (lead)", "(zinc)"]),
        ("type,value\ntemp,1\nhumidity,2", [], ["(temp)", "(humidity)"]),
        ('{"air": {"t": 1.5}}\n{"cpu": {"t": 70}}', "t", ["(air.t)", "(cpu.t)"]),
        ('{"Temperature": 70, "TempUnit": "F", "SpeedUnit": "mph"}', "Temperature", ["F"]),
        ('{"value": 1, "business_unit": "north", "grade": "A"}', [], [None]),
    ],
)
def test_units_and_quantities_reach_the_node(text, column, units):
    assert Fed(value_column=column).pipe(text).column("units") == units


@pytest.mark.parametrize(
    "payload",
    [
        '{"temperature": 20, "humidity": "50", "mode": "auto", "time": 1710496800, "id": 7}',
        '{"temperature": 20, "humidity": 50, "dew": NaN, "last_seen": 1710496800000, "x": [1]}',
        '{"temperature": {"value": 20, "unit": "C"}, "humidity": {"value": 50, "unit": "%"}}',
        '{"temperature": 20, "dew": nan, "humidity": 50, "p": -nan, "note": "nan"}',
        '{"temperature": 20, "humidity": 50, "dt": 1710496800, "sensor_no": 3, "fw": "1.2"}',
        'air,floor=2 temperature=20,dew=nan,mode="auto",humidity=50i',
        '[{"n": "temperature", "v": 20}, {"n": "mode", "vs": "auto"}, {"n": "humidity", "v": 50}]',
        "time,temperature,humidity,mode\n2024-03-15,20,50,auto",
    ],
)
def test_at_a_gateway_each_field_with_a_number_is_a_metric(payload):
    fed = Fed(0).publish(payload, series=Series("a"))
    assert (fed.by_label, fed.complaints) == ({"a/temperature": [20], "a/humidity": [50]}, [])


def test_at_a_gateway_a_flag_still_chooses():
    payload = '{"site": "x", "room": 1, "t": 20, "open": true}'
    assert Fed(0, agent_column=["site", "room"]).post(payload).by_label == {
        "x/1/t": [20],
        "x/1/open": [1],
    }
    assert Fed(0, agent_column="site", value_column="t").post(payload).by_label == {"x": [20]}


def test_weights_are_kept_and_a_message_is_no_error():
    fed = Fed().pipe('{"value": 1, "trials": 4}\n{"value": 2, "error": "none"}')
    assert (fed.column("trials")[0], fed.column("error")) == (4, [None, None])


def test_a_long_answer_of_prometheus_on_one_line(caplog):
    series = {"metric": {"job": "a"}, "values": [[TEN + n, "1.5"] for n in range(5000)]}
    answer = {"status": "success", "warnings": ["partial"], "data": {"result": [series]}}
    assert Fed().pipe(json.dumps(answer), chunk=2048).values == [1.5] * 5000
    assert "partial" in caplog.text


@pytest.mark.parametrize("hosted", [0, 1, 3])
def test_a_batch_read_by_columns_is_the_same_as_record_by_record(hosted):
    rng, taken = random.Random(0), 0
    cells = {
        "agent": ["a", " b ", "c", 7, None, "e\u0301", "\ufeffa", ["x"]],
        "metric": ["t", "", "rh ", None],
        "time": ["2024-03-15T10:00:00Z", "2024-03-15", TEN, None, "01/02/2024", "15/02/2024", "?"],
        "value": [1.5, 0, 1, -2, -200, 1e60, 10**400, float("nan"), True, "3 °C", None, [1, 2]],
        "unit": ["C"],
    }
    for _ in range(500):
        fields = [name for name in cells if rng.random() < {"value": 1, "unit": 0.1}.get(name, 0.7)]
        most = rng.choice([3, 4, 7, 12])
        batch = [{name: rng.choice(cells[name][:most]) for name in fields} for _ in range(4)]
        quick, plain = (RecordReader(StreamOptions(missing=["-200"]), hosted) for _ in range(2))
        quick.series = plain.series = Series("given", rng.choice(["", "m"]))
        try:
            found = quick.read_alike(batch)
        except ValueError:
            assert ValueError in map(type, plain.read(None, batch))
            continue
        if found:
            np.testing.assert_equal(found, columns_of(plain.read(None, batch)))
            word = [{**record, "value": "ON"} for record in batch]
            assert str(quick.read(None, word)) == str(plain.read(None, word))
            taken += 1
    assert taken > 50

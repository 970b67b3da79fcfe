"""Files of the same kinds as those in loggers/, as other programs write them."""

import json
from pathlib import Path
from zipfile import ZipFile

import pytest

from colme.data.assumptions import warnings_for
from colme.data.streams import load_streams
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment

LOGGERS = Path(__file__).with_name("loggers")
INFLUX = (
    "#datatype,string,long,dateTime:RFC3339,double,string,string\n"
    ",result,table,_time,_value,_field,room\n"
    ",,0,2024-01-01T01:00:00Z,41,hum,hall\n,,0,2024-01-01T02:00:00Z,42,hum,hall\n"
    ",,1,2024-01-01T01:00:00Z,51,hum,loft\n,,1,2024-01-01T03:00:00Z,53,hum,loft\n"
    ",,2,2024-01-01T02:00:00Z,22,temp,hall\n,,2,2024-01-01T01:00:00Z,21,temp,hall\n"
    ",,3,2024-01-01T01:00:00Z,11,temp,loft\n"
)
DUST = json.dumps(
    {
        "sensor": {"id": 7},
        "readings": [{"value": "10.5", "value_type": "P1"}, {"value": "4.5", "value_type": "P2"}],
    }
)
SERIES = [{"metric": {"__name__": f"load{n}", "job": "a"}, "values": [[1, f"{n}"]]} for n in (1, 5)]


def by_agent(streams):
    ends = zip(streams.names, streams.offsets, streams.offsets[1:], strict=False)
    return {name: streams.values[start:end].ravel().tolist() for name, start, end in ends}


@pytest.mark.parametrize(
    ("text", "agent", "value", "expected"),
    [
        (
            "# DDL\nCREATE DATABASE x\nair,room=Main\\ hall t=1.5\nair,room=Main\\ door t=2\n",
            "room",
            "t",
            {"Main hall": [1.5], "Main door": [2]},
        ),
        ("# USGS\nsite\tflow\n15s\t14n\n0164\t120\n", "site", "flow", {"0164": [120]}),
        ("time,agent,rate\ns,,1/min\n1,a,5\n", "agent", "rate", {"a": [5]}),
        ("agent,value\na,12 mmH2O\n", "agent", "value", {"a": [12]}),
        ("agent,value\na,5s\na,6s\n", "agent", "value", {"a": [5, 6]}),
        ("Interval;6\na;1.5;ok\na;2.5;ok\n", "1", "2", {"a": [1.5, 2.5]}),
        ("id  t     rh\na   1.5   40\na   21.5\n", "id", "t", {"a": [1.5, 21.5]}),
        (DUST, "sensor.id", "P2", {"7": [4.5]}),
        (json.dumps({"data": {"result": SERIES}}), "job", "load5", {"a": [5]}),
    ],
)
def test_what_is_read(load, text, agent, value, expected):
    assert by_agent(load(text, agent_column=agent, value_column=value)) == expected


def test_several_influx_fields_make_a_vector(load):
    streams = load(INFLUX, agent_column="room", value_column=["temp", "hum"], time_column="_time")
    assert by_agent(streams) == {"hall": [21, 41, 22, 42], "loft": [11, 51]}
    assert streams.columns == ["temp", "hum"]
    with pytest.raises(InputError, match="nothing shows which rows"):
        load("agent,metric,value\na,x,1\na,y,2\na,x,3\na,y,4\n", value_column=["x", "y"])


def test_quantities_are_not_merged_in_silence(load):
    with pytest.raises(InputError, match="'P1', 'P2', which would be averaged"):
        load(DUST, agent_column="sensor.id")
    lines = "cpu,host=a,core=0 load=1\ncpu,host=a,core=all load=9\n"
    assert "one quantity" in load(lines, agent_column="host", value_column="load").notes[0]


@pytest.mark.parametrize(
    ("value", "kind", "warns"),
    [
        ("died", "2", False),
        ("died", "urgent", True),
        ("reading", "2", True),
        ("payload", "2", True),
    ],
)
def test_a_numbered_type_is_no_quantity_beside_values_with_a_name(load, value, kind, warns):
    notes = load(f"agent,type,{value}\na,1,0\na,{kind},1\nb,1,1\n", value_column=value).notes
    assert any("one quantity" in note for note in notes) == warns


@pytest.mark.parametrize("rows", ["a   1.5   40\na         41\n", "a 1.5 40\na  41\n"])
def test_a_blank_between_spaces_does_not_shift_the_row(load, rows):
    with pytest.raises(InputError, match="line 3: a cell is blank"):
        load(f"agent value rh\n{rows}")


@pytest.mark.parametrize(
    "stamps",
    [
        ["240131,235900", "240201,100", "240201,10000", "240202,0"],
        ["2024-01-31,23", "2024-02-01,1", "2024-02-01,10", "2024-02-02,0"],
    ],
)
def test_dates_and_times_written_as_numbers(load, stamps):
    rows = "".join(f"a,{value},{stamp}\n" for value, stamp in enumerate(stamps))
    streams = load(f"agent,value,day,clock\n{rows}", time_column=["day", "clock"])
    assert by_agent(streams) == {"a": [0, 1, 2, 3]}


def test_shuffled_dates_are_year_first_only_if_their_spacing_suggests_it(load):
    months = [7, 20, 2, 13, 23, 0, 16, 9, 4, 18, 11, 21, 1, 14, 6, 19, 10, 3, 22, 15, 8, 17, 5, 12]
    rows = "".join(f"a,{month},15/{month % 12 + 1:02}/{22 + month // 12}\n" for month in months)
    assert by_agent(load(f"agent,value,t\n{rows}", time_column="t")) == {"a": list(range(24))}
    rows = "a,3,24/02/01\na,1,24/01/30\na,4,24/02/02\na,2,24/01/31\n"
    with pytest.raises(InputError, match="--date-order year-first"):
        load(f"agent,value,t\n{rows}", time_column="t")


@pytest.mark.parametrize(
    ("streams", "flags"),
    [
        ({"a": [20, 21, -9999, 22, -999, 20.5, -999]}, ["-999"]),
        ({"a": [20, 21, 22], "dead": [-999, -999]}, ["-999"]),
        ({"a": [650, 2000, -200, 900, -200, 1400]}, ["-200"]),
        ({"a": [999, 1001.5, 999, 1013, 997]}, []),
    ],
)
def test_values_that_may_mean_missing(load, streams, flags):
    rows = "".join(f"{agent},{value}\n" for agent in streams for value in streams[agent])
    warnings = warnings_for(load(f"agent,value\n{rows}"), None)
    assert [text.split()[-1][:-1] for text in warnings if "--missing" in text] == flags


def test_missing_may_be_past_the_limit(load):
    assert by_agent(load("agent,value\na,1e99\na,2\n", missing=["1e99"])) == {"a": [2]}
    records = '{"agent": "a", "value": Infinity}\n{"agent": "a", "value": 2.5}\n'
    with pytest.raises(InputError, match="--missing 'inf'"):
        load(records)
    assert by_agent(load(records, missing=["inf"])) == {"a": [2.5]}


def test_a_file_in_two_encodings_keeps_its_numbers_and_gets_a_note(load):
    streams = load("agent,value\nZürich,1.5\n".encode() + "Genève,-2\n".encode("cp1252"))
    assert list(by_agent(streams).values()) == [[1.5], [-2]]
    assert "--encoding" in streams.notes[0]


def test_formulas_with_no_stored_result_in_xls_and_ods(tmp_path):
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    values = [
        text.format("value"),
        '<table:table-cell table:formula="of:=1+1"/>',
        '<table:table-cell table:formula="of:=2+2" office:value-type="float" office:value="4"/>',
        '<table:table-cell office:value-type="float" office:value="0"/>',
    ]
    rows = "".join(
        f"<table:table-row>{text.format(agent)}{value}</table:table-row>"
        for agent, value in zip(["agent", *"aaa"], values, strict=True)
    )
    with ZipFile(LOGGERS / "sheet.ods") as book, ZipFile(tmp_path / "a.ods", "w") as edited:
        for name in book.namelist():
            part = book.read(name).decode()
            if name == "content.xml":
                before, after = part.split("<table:table-row")[0], part.split("table-row>")[-1]
                part = before + rows + after
            edited.writestr(name, part)
    for path in (tmp_path / "a.ods", LOGGERS / "unsaved_formula.xls"):
        streams = load_streams(Experiment(data=path))
        assert by_agent(streams) == {"a": [4, 0]}
        assert "1 formula with no stored result" in streams.notes[0]

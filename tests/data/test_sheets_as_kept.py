"""What people and loggers put around a table."""

import openpyxl
import pytest

from colme.data.streams import load_streams
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from support.streams import by_agent

WIDE = "Date,a,b\n2024-01-01,1.5,7.5\n2024-01-02,0.25,9.25\n"
LONG = (
    "Date,agent,value\n2024-01-01,a,1.5\n2024-01-01,b,7.5\n2024-01-02,a,0.25\n2024-01-02,b,9.25\n"
)
EXPECTED = {"a": [1.5, 0.25], "b": [7.5, 9.25]}


@pytest.mark.parametrize(
    "text",
    [
        *(f"{WIDE}{label},5,5\n" for label in ("Week 1 total", "Total (Jan)", "Min", "Std dev")),
        "No,Date,a,b\n1,2024-01-01,1.5,7.5\n2,2024-01-02,0.25,9.25\n,Average,5,5\n",
        f"{LONG}Total,a,5\n",
        f"{LONG}Total,,5\n",
        f"{LONG},a Total,1.75\n",
    ],
)
def test_a_row_that_sums_up_others_is_left_out(load, text):
    streams = load(text)
    assert by_agent(streams) == EXPECTED
    assert f"line {text.count(chr(10))}" in streams.notes[-1]
    assert "left out 1 row" in streams.notes[-1]


def test_what_only_resembles_a_summary_is_kept(load):
    assert by_agent(load("time,Max,Ann\n5 min,1.5,7.5\n")) == {"Max": [1.5], "Ann": [7.5]}
    assert by_agent(load("agent,value,note\nMax,1,total failure\n")) == {"Max": [1]}


def test_columns_of_each_rows_extremes(load):
    assert by_agent(load("a,b,Min,Max\n1.5,7.5,1.5,7.5\n0.25,9.25,0.25,9.25\n")) == EXPECTED


def test_a_loggers_preamble(load):
    rows = "".join(f"2024-01-0{day},{day}.5,7.5\n" for day in (3, 1, 2))
    streams = load(f"Site,Plant 2\nInterval,6\n\nDate,a,b\n{rows}")
    assert by_agent(streams) == {"a": [3.5, 1.5, 2.5], "b": [7.5] * 3}


def test_an_id_among_names(load):
    assert list(by_agent(load("north,south,east,007\n1.5,2.5,3.5,0.5\n"))) == [
        "north",
        "south",
        "east",
        "007",
    ]


def test_the_time_of_day_alone_would_mix_the_days(load):
    with pytest.raises(InputError, match="would mix the days of column 'Date'"):
        load("Date,Time,a,b\n2024-01-01,18:00,1,2\n2024-01-02,06:00,3,4\n", time_column="time")


def test_a_row_for_each_agent(load):
    with pytest.raises(InputError, match="pass --agent-column"):
        load("Sensor,2024-01-01,2024-01-02\na,1.5,0.25\nb,7.5,9.25\n")


def test_a_sheet_of_notes_beside_the_readings(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read in January"])
    readings = book.create_sheet("readings")
    for row in (["a", "b"], [1.5, 7.5], [0.25, 9.25]):
        readings.append(row)
    book.save(tmp_path / "book.xlsx")
    assert by_agent(load_streams(Experiment(data=tmp_path / "book.xlsx"))) == EXPECTED

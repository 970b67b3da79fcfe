import pytest

from colme.protocol.errors import InputError
from support.streams import by_agent

EXPECTED = {"a": [1.5, 0.25, 3.5], "b": [7.5, 9.25, 4.5]}


def with_column(name, cells):
    rows = zip([name, *cells], ["a", *EXPECTED["a"]], ["b", *EXPECTED["b"]], strict=True)
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_streams_may_differ_in_length(load):
    streams = load("Boiler house\n\nx;y;z\n1,5;NA;3,5\n2,5;4,5\n0,5\n0,25\n")
    assert by_agent(streams) == {"x": [1.5, 2.5, 0.5, 0.25], "y": [4.5], "z": [3.5]}


def test_a_first_row_of_missing_cells_is_not_the_header(load):
    streams = load(",a,b\n2024-01-01,NA,NA\n2024-01-02,1.5,2.5\n")
    assert by_agent(streams) == {"a": [1.5], "b": [2.5]}


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("", [0, 1, 2], "labels"),
        ("Unnamed: 0", [0, 1, 2], "labels"),
        ("when", ["2024-01-01", "2024-01-02", "2024-01-03"], "--time-column"),
        ("Time (s)", [0.5, 0.7, 2.0], "--time-column"),
        ("Total", [9, 9.5, 8], "totals"),
        ("Remarks", ["", "door open", ""], "remarks"),
    ],
)
def test_a_column_that_is_plainly_no_agent_is_left_out_with_a_note(load, name, cells, role):
    streams = load(with_column(name, cells))
    assert by_agent(streams) == EXPECTED
    assert "left out" in streams.notes[0]
    assert role in streams.notes[0]


@pytest.mark.parametrize("name", ["time", "when"])
def test_the_column_that_gives_the_times_is_not_called_left_out(load, name):
    streams = load(with_column(name, [f"1971-01-01 0{hour}:00" for hour in range(3)]))
    assert streams.times.tolist() == [365 * 86_400 + 3600 * hour for hour in range(3)] * 2
    assert not any("left out" in note for note in streams.notes)


@pytest.mark.parametrize(
    ("name", "cells", "flag"),
    [
        ("k", [10, 20, 30], "--time-column"),
        ("pump", [4, 9, 4], "--agent-column"),
        ("Sensor ID", [4, 9, 5], "--agent-column"),
        ("both", [9, 9.5, 8], "--value-column"),
    ],
)
def test_a_doubtful_column_needs_a_flag(load, name, cells, flag):
    content = with_column(name, cells)
    with pytest.raises(InputError, match=f"line 1, column '{name}'.*{flag}.*--layout wide"):
        load(content)
    assert by_agent(load(content, layout="wide")) == {name: cells, **EXPECTED}
    assert by_agent(load(content, layout="wide", value_column=["a", "b"])) == EXPECTED


def test_a_long_table_of_whole_numbers_is_not_taken_for_a_wide_one(load):
    rows = "".join(f"{i % 3},{i * i % 7},{i * i % 5}\n" for i in range(12))
    with pytest.raises(InputError, match=r"column 'pump'.*--agent-column"):
        load("pump,starts,faults\n" + rows)


def test_a_column_of_text_may_name_the_agents(load):
    content = with_column("room", ["hall", "attic", "hall"])
    with pytest.raises(InputError, match=r"line 2, column 'room'.*--agent-column 'room'"):
        load(content)
    assert by_agent(load(content, layout="wide")) == EXPECTED


def test_agents_named_by_numbers_need_the_flag(load):
    content = "007,008\n1.5,2.5\n"
    with pytest.raises(InputError, match=r"line 1.*--layout wide"):
        load(content)
    assert by_agent(load(content, layout="wide")) == {"007": [1.5], "008": [2.5]}
    assert by_agent(load("1,2\n3,4\n", layout="wide")) == {"1": [3], "2": [4]}


def test_a_time_column_orders_every_stream(load):
    streams = load(with_column("k", [3, 1, 2]), time_column="k")
    assert by_agent(streams) == {"a": [0.25, 3.5, 1.5], "b": [9.25, 4.5, 7.5]}


def test_a_row_of_totals_is_never_a_sample(load):
    content = with_column("day", ["Mon", "Tue", "Wed"])
    assert by_agent(load(content + "Total:,5.25,21.25\nPrinted on Friday\n")) == EXPECTED
    with pytest.raises(InputError, match="line 5 is the sum of the rows above"):
        load(content + ",5.25,21.25\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,a\n1.5,2.5,3.5\n", "column 'a': there are two agents"),
        ("a,,c\n1.5,2.5,3.5\n", "column 2 has no name"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 2, column 3.*in quotes"),
        ("a,b\n1.5,2.5\n3.5,2.5\n0.5,oops\n", "line 4, column 'b': 'oops' is not a number"),
    ],
)
def test_a_problem_is_named_with_its_place(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)

import gzip
import re

import numpy as np
import pytest

from colme.protocol.errors import InputError
from support.streams import by_agent

CLEAN = "agent,value\nZürich,1.5\n007,-2\nZürich,1234.25\n"
EXPECTED = {"Zürich": [1.5, 1234.25], "007": [-2.0]}

SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308", 1),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "no last newline": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "declared delimiter": "sep=|\n" + CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "spaces and case": CLEAN.replace("agent,value", " AGENT ,Value").replace(",", " , "),
    "title": "Readings, by agent\nExported,2024\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,\n"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "remark beside the table": CLEAN.replace("\n", ",,\n").replace("-2,,", "-2,,check this"),
    "comments": CLEAN.replace("007", "# recalibrated, twice\n007"),
    "repeated header": CLEAN.replace("007", "agent,value\n007"),
    "total row": CLEAN + "Total,1233.75\n",
    "quotes": '"agent","value"\n"Zürich","1,5"\n"=""007""",−2\nZürich,"1.234,25"\n',
    "accountants' brackets": CLEAN.replace("-2", "(2)"),
    "trailing minus": CLEAN.replace("-2", "2-"),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "thousands with spaces": CLEAN.replace("1234", "1\u202f234"),
    "other columns": 'value,note,agent\n1.5,"a\nb",Zürich\n-2,,007\n1234.25,x,Zürich\n',
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(load, content):
    streams = load(content)
    assert by_agent(streams) == EXPECTED
    assert streams.names == ["Zürich", "007"]


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ",")])
def test_floats_round_trip(load, delimiter, mark):
    random = np.random.default_rng(1)
    values = (random.normal(size=3000) * 10.0 ** random.integers(-300, 45, 3000)).tolist()
    rows = [f"{i % 3}{delimiter}{value!r}\n".replace(".", mark) for i, value in enumerate(values)]
    streams = load(f"agent{delimiter}value\n" + "".join(rows))
    assert by_agent(streams) == {str(agent): values[agent::3] for agent in range(3)}


def test_more_agents_than_sixteen_bits_hold(load):
    count = 2**16 + 2
    streams = load("agent,value\n" + "".join(f"{i},{i}\n" for i in range(count)) + "0,-1\n")
    assert streams.values[:, 0].tolist() == [0, -1, *range(1, count)]


def test_missing_cells_are_counted_and_agents_with_none_left_out(load):
    streams = load("agent,value\na,1\na,\nb,N/A\nNA,2\na,nan\na\n")
    assert by_agent(streams) == {"a": [1], "NA": [2]}
    assert re.match(r"Skipped 4 empty or NA cells.*line 3, column 'value'", streams.notes[0])
    assert streams.notes[1] == "Left out 1 agent with no samples: 'b'."


def test_a_vector_needs_every_coordinate(load):
    streams = load(
        "Site ID,x,y\na,1,2\na,3,\nb,5,6\n", agent_column="site_id", value_column=["y", "x"]
    )
    assert by_agent(streams) == {"a": [[2, 1]], "b": [[6, 5]]}
    assert streams.columns == ["y", "x"]
    assert "Skipped 1 sample" in streams.notes[0]


def test_names_that_are_nearly_alike_stay_apart_with_a_note(load):
    streams = load("agent,value\n007,1\n7,2\nPump,3\npump.,4\nfan,5\n")
    assert len(streams.names) == 5
    assert streams.notes[0].endswith("'007', '7', 'Pump', 'pump.'.")


def test_an_agent_may_be_called_total(load):
    assert load("agent,value\nTotal,1.5\nMean,7.5\nb,2.5\nc,3\n").names == [
        "Total",
        "Mean",
        "b",
        "c",
    ]
    assert load("Total,b,c\n1.5,2.5,3\n4.5,1.5,2\n").names == ["Total", "b", "c"]
    content = "agent,value\ntotal,2\nb,2\n"
    assert "--layout long" in load(content).notes[0]
    assert load(content, layout="long").names == ["total", "b"]


@pytest.mark.parametrize(
    ("cell", "last", "decimal", "value"),
    [
        ("1,234", "0,5", "auto", 1.234),
        ("1,234", "0.5", "auto", 1234),
        ("1.001", "0,5", "auto", 1001),
        ("1.234", "0.5", "auto", 1.234),
        ("1,234", "5", "comma", 1.234),
        ("1,234", "5", "point", 1234),
        ("1.234", "5", "comma", 1234),
    ],
)
def test_a_later_cell_or_the_flag_settles_the_decimal_mark(load, cell, last, decimal, value):
    streams = load("agent;value\n" + f"a;{cell}\n" * 2000 + f"b;{last}\n", decimal=decimal)
    assert by_agent(streams)["a"] == [value] * 2000
    assert any("thousands" in note for note in streams.notes) == (value > 1000)


@pytest.mark.parametrize("delimiter", ",\t")
def test_three_decimals_are_a_fraction_outside_files_with_semicolons(load, delimiter):
    assert by_agent(load(f"agent{delimiter}value\na{delimiter}1.234\n")) == {"a": [1.234]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("agent;value\na;7\na;1,234\n", r"line 3, column 'value': '1,234'.*--decimal"),
        ("agent;value\na;1.234\n", r"line 2, column 'value': '1.234'.*--decimal"),
        ("agent;value\na;1,5\na;2.5\n", r"line 3.*decimal point, but line 2 has '1,5'"),
        ("agent,value\na,1,5\n", r"line 2, column 3.*in quotes"),
        ("agent,value,\na,1,5\n", r"line 2, column 3.*in quotes"),
        ("agent,value\na,1_0\n", r"'1_0' is not a number"),
        ("agent,value\na,1 2\n", r"'1 2' is not a number"),
        ("agent,value\na,inf\n", r"'inf' is not a number"),
        ("agent,value\na,1e51\n", r"line 2.*limit"),
        ("agent,value\n" + "a,1\n" * 3000 + "a,x\n", r"line 3002, column 'value'"),
        ('agent,value,note\na,1,"two\nlines"\n\na,x,\n', r"line 5, column 'value'"),
        ('agent,value,note\na,1,\na,2,"open\na,3,\n', r"line 3.*Close each quoted cell"),
        ("agent,value\na,1\n,2\n", r"line 3, column 'agent': the agent is missing"),
        (f"agent,value\n{'a' * 201},1\n", r"line 2, column 'agent'.*at most 200"),
        ("agent,valeu\na,1\n", r"line 1.*Did you mean 'valeu'\?.*--value-column"),
        ("sensor,value\na,1\n", r"line 1.*'sensor', 'value' with --agent-column"),
        ("agent,value,value\na,1,2\n", r"columns 2 and 3 are both called 'value'"),
        ("a,1.5\nb,2.5\n", r"line 1.*Add a header"),
        ("agent,value\n", "no samples"),
        ("agent,value\na,NA\n", "every value is empty"),
        ("", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + b"x" * 99, "not text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "incomplete archive"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_problem_is_named_with_its_place(load, content, message):
    with pytest.raises(InputError, match=r"data\.csv.*" + message):
        load(content)


def test_one_column_cannot_serve_twice(load):
    with pytest.raises(InputError, match="named twice"):
        load(CLEAN, value_column="agent")


@pytest.mark.parametrize(("yes", "no"), [("True", "False"), ("TRUE", "FALSE"), ("yes", "No")])
def test_a_column_of_answers_is_ones_and_zeros(load, yes, no):
    streams = load(f"agent,value\na,{yes}\na,\nb,{no}\na,{no}\nb,NA\n")
    assert by_agent(streams) == {"a": [1, 0], "b": [0]}


def test_an_answer_among_readings_is_no_number(load):
    with pytest.raises(InputError, match=r"no.* is not a number"):
        load("agent,value\na,no\na,21.5\n")

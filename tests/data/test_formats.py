import gzip
import os
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from colme.data.streams import load_streams
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from support.streams import by_agent


def read(path, **settings):
    return by_agent(load_streams(Experiment(data=path, **settings)))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in sheet["A"]:
            cell.number_format = "000"
    book.save(path)
    return path


def test_json_lines(load):
    content = (
        '{"agent": 7, "value": 0.1}\n\n{"agent": "b"}\n{"value": "2", "agent": "7", "x": []}\n'
    )
    assert by_agent(load(gzip.compress(content.encode()))) == {"7": [0.1, 2]}


def test_wide_json_lines_may_leave_keys_out(load):
    assert by_agent(load('{"a": 1.5}\n{"b": 2.5, "a": null}\n')) == {"a": [1.5], "b": [2.5]}


def test_an_agent_that_first_appears_very_late_is_not_lost(load):
    assert by_agent(load('{"a": 1.5, "b": 2.5}\n' * 10_000 + '{"c": 1}\n'))["c"] == [1]


@pytest.mark.parametrize("line", ['{"agent": "a", "val', "[1]", '{"agent": "a", "value": [1]}'])
def test_a_bad_json_line_is_named(load, line):
    with pytest.raises(InputError, match="line 2"):
        load('{"agent": "a", "value": 1}\n' + line)


def test_a_workbook_with_a_title_dates_and_numbers_as_text(tmp_path):
    rows = [
        ["Readings"],
        [],
        ["Agent", "Value", "Time"],
        [7, 1.234, datetime(2024, 2, 1)],
        [7, "2,5", datetime(2024, 1, 2), None, "checked"],
        ["b", "#N/A", datetime(2024, 1, 2)],
    ]
    path = workbook(tmp_path / "book.xlsx", About=[["Notes"]], Data=rows)
    assert read(path, time_column="time") == {"007": [2.5, 1.234]}


def test_two_sheets_of_samples_need_the_flag(tmp_path):
    header = ["agent", "value"]
    path = workbook(tmp_path / "book.xlsx", May=[header, ["a", "x"]], June=[header, ["a", 2]])
    with pytest.raises(InputError, match=r"'May', 'June'.*--sheet"):
        read(path)
    with pytest.raises(InputError, match="Did you mean 'June'"):
        read(path, sheet="Jun")
    with pytest.raises(InputError, match="sheet 'May', row 2, column 'value'"):
        read(path, sheet="May")
    assert read(path, sheet="june") == {"a": [2]}


def test_parquet(tmp_path):
    columns = {
        "agent": pa.array(["a", "a", "b", "a"]).dictionary_encode(),
        "value": [0.1, None, 2.0, 1 / 3],
        "time": pa.array([4, 3, 2, 1], pa.timestamp("s", "UTC")),
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "data.parquet")
    assert read(tmp_path / "data.parquet", time_column="time") == {"a": [1 / 3, 0.1], "b": [2]}


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"PAR1\x15", b"\xd0\xcf\x11\xe0"])
def test_a_damaged_or_old_binary_file_is_refused(load, start):
    with pytest.raises(InputError, match=r"data\.csv.*Save it"):
        load(start + bytes(100))


def test_a_folder_has_a_file_for_each_agent(save, tmp_path):
    save("time,value\n1,1.5\n2,2.5\n", "s10.csv")
    save("Temperature\n3,5\n4,5\n", "s2.CSV")
    save(gzip.compress(b"5\n6\n"), "007.txt.gz")
    save("date;reading\n2024-01-01;7,5\n", "v1.2.csv")
    save('{"value": 8}\n', "w.jsonl")
    for ignored in ("photo.png", ".hidden.csv", "~$lock.xlsx", "README.txt"):
        save("x", ignored)
    streams = load_streams(Experiment(data=tmp_path))
    assert list(by_agent(streams).items()) == [
        ("007", [5, 6]),
        ("s2", [3.5, 4.5]),
        ("s10", [1.5, 2.5]),
        ("v1.2", [7.5]),
        ("w", [8]),
    ]
    assert streams.notes[0].endswith("'README.txt', 'photo.png'.")


def test_a_folder_of_long_tables_is_one_table(save, tmp_path):
    save("agent,value,t\na,1,01/02/2024\n", "1.csv")
    save("t,value,agent\n13/01/2024,2,a\n13/01/2024,3,b\n", "2.csv")
    assert read(tmp_path, time_column="t") == {"a": [2, 1], "b": [3]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no tables"),
        ({"a.csv": "value\n1\n", "a.tsv": "value\n2\n"}, "two agents called 'a'"),
        ({"a.csv": "x,y\n1,2\n"}, "a.csv, line 1.*--value-column"),
        ({"a.csv": "1,20\n2,21\n"}, "a.csv, line 1.*Add a header"),
    ],
)
def test_an_unclear_folder_is_refused(save, tmp_path, files, message):
    for name, content in files.items():
        save(content, name)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_the_example_file():
    streams = read(Path(__file__).parents[2] / "examples/data/flights.csv")
    assert len(streams) == 32
    assert {len(samples) for samples in streams.values()} == {300}
    assert streams["EWR-IAH"][0] == 11


@pytest.mark.parametrize("stored", [b"<v/>", b"<v>0</v>"])
def test_a_formula_with_no_stored_result_is_missing(tmp_path, stored):
    rows = [["agent", "value"], ["a", "=1+1"], ["a", "=2+2"], ["a", 0]]
    path = tmp_path / "edited.xlsx"
    with ZipFile(workbook(tmp_path / "book.xlsx", Data=rows)) as book, ZipFile(path, "w") as edited:
        for name in book.namelist():
            part = re.sub(rb"(1\+1</f>).*?</c>", rb"\1" + stored + b"</c>", book.read(name))
            edited.writestr(name, re.sub(rb"(2\+2</f>).*?</c>", rb"\1<v>4</v></c>", part))
    streams = load_streams(Experiment(data=path))
    assert by_agent(streams) == {"a": [4, 0]}
    assert "1 formula with no stored result, the first in B2" in streams.notes[0]


def test_a_pipe_can_be_read():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(b"agent,value\na,1\n"))
    os.close(writing)
    assert read(Path(f"/dev/fd/{reading}")) == {"a": [1]}
    os.close(reading)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("limit", "rows"),
    [
        ("table.MAX_CELLS", b"a,1\n"),
        ("table.MAX_BYTES", b"a,1\n"),
        ("formats.MAX_LINE_BYTES", b"1111"),
    ],
)
def test_input_past_a_limit_is_refused(load, monkeypatch, pack, limit, rows):
    monkeypatch.setattr(f"colme.data.{limit}", 150_000)
    with pytest.raises(InputError, match="over the limit"):
        load(pack(b"agent,value\n" + rows * 100_000))


def test_lines_are_counted_across_blocks(load, monkeypatch):
    monkeypatch.setattr("colme.data.delimited.BLOCK_CHARS", 50)
    rows = "a,1,\n" * 300 + 'a,2,"two\nlines"\n\na,3\n' * 20 + "a,4,\n" * 50
    assert sum(by_agent(load("agent,value,note\n" + rows))["a"]) == 600
    with pytest.raises(InputError, match="line 432, column 'value'"):
        load("agent,value,note\n" + rows + "a,x,\n")


def test_only_reading_a_table_imports_its_libraries():
    program = (
        "import sys, colme.cli.node, colme.cli.run, colme.node.io.ingest.mqtt;"
        "print({'pandas', 'pyarrow', 'python_calamine', 'openpyxl', 'chardet'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"

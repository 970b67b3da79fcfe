"""Files that are easy to misread or to refuse wrongly, and files past the limits."""

import io
import json
import tarfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from colme.data.streams import load_streams, streams_from
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from support.streams import by_agent

AB = {"a": [1.5, 2.5], "b": [7.0]}
LONG = "agent,value\na,1.5\na,2.5\nb,7\n"
FRAME = pd.read_csv(io.StringIO(LONG))


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (entry := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def parquet(**columns):
    tight = {"compression": "zstd", "max_rows_per_page": 10**8, "row_group_size": 10**8}
    pyarrow.parquet.write_table(pa.table(columns), data := io.BytesIO(), **tight)
    return data.getvalue()


EACH = {"x/a.csv": "value\n1.5\n2.5\n", "x/b.csv": "value\n7\n", "__MACOSX/x/._a.csv": "?"}
READ = {
    "a zip of agents": (zipped(EACH), {}),
    "a tar of agents": (tarred(EACH), {}),
    "a zip with notes": (zipped({"README.txt": "Hello", "data.csv": LONG}), {}),
    **{
        f"pandas' {orient}": (FRAME.to_json(orient=orient), {})
        for orient in ("table", "split", "index", "columns")
    },
    **{
        f"pandas' {orient}, with labels": (FRAME.set_axis([*"xyz"]).to_json(orient=orient), {})
        for orient in ("index", "columns")
    },
    "a zip with metadata": (zipped({"Metadata_x.csv": "code,region\nA,B", "x.data": LONG}), {}),
    "a row for each agent, by seasons": ("agent,2019/20,2020/21\na,1.5,2.5\nb,,7\n", {}),
    "another column's units": (
        "agent,t,wind,wind scale\na,1.5,3,km/h\na,2.5,1,m/s\nb,7,1,m/s\n",
        {"value_column": "t"},
    ),
    "rows under a header in JSON": ('[["agent","value"],["a","1.5"],["a","2.5"],["b","7"]]', {}),
    "lists of different lengths": (json.dumps(AB), {}),
    "InfluxDB's JSON": (
        json.dumps(
            {
                "results": [
                    {"series": [{"tags": {"agent": a}, "columns": ["value"], "values": [[v]]}]}
                    for a in AB
                    for v in AB[a]
                ]
            }
        ),
        {},
    ),
    "a long preamble": ("".join(f"Setting {n},{n}\n" for n in range(700)) + LONG, {}),
    "long comments": ("# note\n" * 700 + "a,b\n1.5,7\n2.5,\n", {"layout": "wide"}),
    "quantities over agents": (
        ",t,t,h,h\nday,a,b,a,b\nx,1.5,7,50,60\ny,2.5,,50,60\n",
        {"value_column": "t"},
    ),
    "a row for each agent": ("agent,Week 1,Week 2\na,1.5,2.5\nb,,7\n", {}),
    "a quantity in any column": (
        "agent,what,Result\na,Zn,1.5\na,Pb,9\na,Zn,2.5\nb,Zn,7\n",
        {"value_column": "Zn"},
    ),
    "no SenML": (
        '[{"agent":"a","v":1.5,"bv":3},{"agent":"a","v":2.5},{"agent":"b","v":7}]',
        {"value_column": "v"},
    ),
    "32-bit floats": (
        parquet(agent=[*"aabb"], value=pa.array([1.5, 2.5, -999.9, 7], "float32")),
        {"missing": "-999.9"},
    ),
    "Parquet nested twice": (
        parquet(agent=[*"aab"], x=[{"y": {"z": v}, "l": [1]} for v in (1.5, 2.5, 7)]),
        {"value_column": "x.y.z"},
    ),
    "a total for each day": (
        "date,agent,value\n2024-01-01,a,1.5\n2024-01-01,Total,8.5\n2024-01-01,b,7\n2024-01-02,Total,2.5\n2024-01-02,a,2.5\n",
        {},
    ),
    "one unit in two spellings": ("agent,unit,value\na,kW,1.5\na,KW.,2.5\nb,kW,7\n", {}),
    "a ward for each agent": ("agent,unit,value\na,ICU,1.5\na,ICU,2.5\nb,Day care,7\n", {}),
}


@pytest.mark.parametrize(("content", "settings"), READ.values(), ids=READ)
def test_what_is_read(load, content, settings):
    assert by_agent(load(content, **settings)) == AB


@pytest.mark.parametrize(
    "cell",
    ["($2.50)", "-$2.50", "$-2.50", "$(2.50)", "(2.50 €)", "$2.50-", "2.50- €", "$   (2.50)"],
)
def test_accountants_negatives(load, cell):
    assert by_agent(load(f"agent,value\na,{cell}\n")) == {"a": [-2.5]}


def test_accountants_zero(load):
    assert by_agent(load("agent,value\na,$ -  \na,$ 2\n")) == {"a": [0, 2]}


@pytest.mark.parametrize("orient", ["split", "index", "columns"])
def test_a_wide_frame_keeps_its_times_through_json(load, orient):
    frame = pd.DataFrame({"a": [1.5, 2.5], "b": [7, None]}, pd.date_range("1970", periods=2))
    streams = load(frame.to_json(orient=orient, date_format="iso"))
    assert (by_agent(streams), streams.times.tolist()) == (AB, [0, 86_400, 0])


def test_several_columns_name_one_agent(load):
    streams = load("site,n,value\nx,1,5\ny,1,6\n", agent_column=["site", "n"])
    assert by_agent(streams) == {"x/1": [5], "y/1": [6]}


@pytest.mark.parametrize("settings", [{}, {"time_column": "datetime"}])
def test_agents_with_numbers_for_names_beside_a_time(load, settings):
    rows = "2014/05/01 01:00:00,138,89,5\n2014/05/01 02:00:00,124,,6\n"
    streams = load(f"datetime,001,002,003\n{rows}", **settings)
    assert by_agent(streams) == {"001": [138, 124], "002": [89], "003": [5, 6]}


def test_years_across_are_the_samples_times(load):
    assert load("agent,1970,1971\na,1,2\n").times.tolist() == [0, 365 * 86_400]


def test_a_frames_index_of_times_is_kept():
    frame = FRAME.set_index(pd.date_range("1970-01-02", periods=3, tz="Etc/GMT-1"))
    streams = streams_from(frame, Experiment())
    assert (streams.times + streams.utc_offsets).tolist() == [86_400, 172_800, 259_200]


def test_line_protocol_with_quotes_in_tags_and_short_truths(load):
    assert by_agent(load('d,agent=5" value=t\nd,agent=5" value=F\n')) == {'5"': [1, 0]}


def test_a_merged_sample_counts_once(tmp_path):
    book = openpyxl.Workbook()
    for row in (["agent", "value"], [7, 1.5], [None, None], [None, 2.5]):
        book.active.append(row)
    for cells in ("A2:A4", "B2:B3"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    assert by_agent(load_streams(Experiment(data=tmp_path / "book.xlsx"))) == {"7": [1.5, 2.5]}


REFUSED = {
    "Units of Measure": ("agent,value,Units of Measure\na,1,Knots\na,2,Degrees\n", "'Units of M"),
    "TempUnit": ("agent,value,TempUnit\na,20,C\nb,70,F\n", "'TempUnit' has 'C', 'F'"),
    "units under any name": ("agent,value,x\na,900,W\na,1.1,kW\n", "'x' has 'W', 'kW'.*Convert"),
    "Analyte": ("agent,value,Analyte\na,1,lead\nb,2,zinc\n", "--metric-column 'Analyte'"),
    "quantities under any name": ("agent,value,x\na,1,temp\na,2,humidity\n", "'x' has 'temp'"),
    "units of two agents": ("a,b\n900 W,1.1 kW\n950 W,1.0 kW\n", "another unit"),
    "units in a header": ("a (°C),b (°F)\n20.5,70.5\n", "'°F'.*'°C'"),
    "units of two files": (zipped({"a.csv": "value\n9 W\n", "b.csv": "value\n1 kW\n"}), "'kW'"),
    "a quality code": ('agent,value\na,"+0187,1"\n', "line 2.*a quality code"),
    "InfluxDB's error": (
        ",result,table,_value,agent\n,,0,1,a\n\n#datatype,string,string\n,error,reference\n,oom,\n",
        "line 6.*'oom'",
    ),
    "Prometheus's error": ('{"status":"error","errorType":"x","error":"bad step"}', "bad step"),
    "columns": ("agent,value\n" + "a,1\n" * 300 + "," * 70_000, "limit of 65,536 columns"),
    "keys": ("".join(f'{{"k{n}": 1}}\n' for n in range(5000)), "5,000 keys"),
    "rows of Parquet": (parquet(value=pa.nulls(12 * 10**6)), "limit"),
    "texts of Parquet": (
        parquet(agent=pa.DictionaryArray.from_arrays(np.zeros(2000, "i4"), ["a" * 10**5])),
        "limit",
    ),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_what_is_refused(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("content", "value", "message"),
    [
        ("agent,x,power\na,W,900\na,kW,1\n", "power", "column 'x' has 'W', 'kW'"),
        ("agent,x,sugar\na,mg/dL,90\nb,mmol/L,5\n", "sugar", "column 'x'"),
        ("agent,x,value\na,watts,900\na,kilowatts,1\n", [], "column 'x'"),
        ("agent,Currency,price\na,USD,9\na,JPY,900\n", "price", "column 'Currency'"),
        ("agent,Element,value\na,TMAX,9\na,PRCP,900\n", [], "column 'Element'"),
        ("day,a,b\n,W,kW\n1,900,1.1\n2,950,1\n", [], "in 'kW', and others in 'W'"),
        ('agent,TMP,SLP\na,"+0187,1","10132,1"\n', "SLP", "quality code"),
        (zipped({"1.csv": "value,x\n900,W", "2.csv": "value,x\n1,kW"}), [], "in 'kW'"),
        (zipped({f"{n}.csv": f"agent,Analyte,value\na,{n},1" for n in ("Pb", "Zn")}), [], "'Zn'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_units_and_codes_in_any_column_are_not_averaged(load, content, value, message):
    with pytest.raises(InputError, match=message):
        load(content, value_column=value)


@pytest.mark.parametrize(("name", "day"), [("time", "01/02/2024"), ("Recorded at", "2024-02-01")])
def test_overlapping_exports_count_once_however_they_are_dated(load, name, day):
    rows = [f"a,{day} 10:0{n}:00,{n}\n" for n in range(3)]
    files = {f"{n}.csv": f"agent,{name},value\n{rows[n]}{rows[n + 1]}" for n in range(2)}
    assert by_agent(load(zipped(files))) == {"a": [0, 1, 2]}


def test_a_date_may_be_a_spreadsheets_count_of_days(load):
    rows = "a,45366.5,1\na,45367,2\n"
    days = load(f"agent,Date,value\n{rows}").times.astype("datetime64[s]").astype(str)
    assert days.tolist() == ["2024-03-15T12:00:00", "2024-03-16T00:00:00"]
    assert load(f"agent,time,value\n{rows}").times.tolist() == [45366.5, 45367]

import pytest

from colme.node.io.ingest.lines import MAX_LINE_BYTES, Cursor, LineSplitter
from colme.node.io.ingest.records import RecordReader
from colme.settings.process import StreamOptions


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-16-le", "utf-32"]
)
def test_lines_are_the_same_wherever_reading_stops_and_resumes(encoding, ending):
    texts = ["value;température", "1,5;é", "", "22"]
    data = ending.join(texts).encode(encoding)
    for cut in range(4, len(data)):
        first = LineSplitter(Cursor())
        lines = first.feed(data[:cut])
        resumed = LineSplitter(first.cursor)
        lines += resumed.feed(data[first.cursor.offset :]) + resumed.finish()
        assert lines == list(enumerate(texts, 1))


def test_a_later_byte_that_does_not_fit_spoils_only_a_name():
    splitter = LineSplitter(Cursor())
    splitter.feed(b"agent,value\n")
    assert splitter.feed(b"caf\xe9,1.5\ncaf\xc3\xa9,2\n") == [(2, "caf\ufffd,1.5"), (3, "café,2")]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16"])
def test_a_named_encoding_wins(encoding):
    assert LineSplitter(Cursor(), encoding).feed("цех,1\n".encode(encoding)) == [(1, "цех,1")]


def test_an_endless_line_is_dropped_whole_and_takes_no_memory():
    splitter = LineSplitter(Cursor())
    for _ in range(5):
        assert splitter.feed(b"7" * MAX_LINE_BYTES) == []
        assert len(splitter.pending) <= MAX_LINE_BYTES
    assert splitter.feed(b"77\n8\n") == [(1, None), (2, "8")]


def read(text, dimensions=1, agent_first=False, **options):
    reader = RecordReader(StreamOptions(**options), agent_first=agent_first)
    records = [record for line in text.split("\n") for record in reader.read(line, dimensions)]
    return [(record.naming.agent, row) for record in records for row in record.rows]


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
    assert read(text, **options) == [(None, [1.5]), (None, [-2.0])]


def test_vectors_and_agents():
    assert read("1,2\n1 2\n1;2\n[1,2]\n[[1,2]]\n1,NA", 2) == [(None, [1.0, 2.0])] * 5
    assert read("y,x\n2,1", 2, value_column=["x", "y"]) == [(None, [1.0, 2.0])]
    assert read("hub/1,5\n0 6", agent_first=True) == [("hub/1", [5.0]), ("0", [6.0])]
    assert read('value,agent\n5,007\n{"agent": 3, "value": 6}') == [("007", [5.0]), ("3", [6.0])]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("21,4", {}, "--decimal comma"),
        ("value;note\n1,234;x", {}, "thousands"),
        ("1.234", {"decimal": "comma"}, "has a point"),
        ("time,value\n9:00,21,4", {}, "3 cells"),
        ("1 2", {}, "2 values, not 1"),
        ("time,temp", {}, "--value-column"),
        ("day,value\nTotal:,9", {}, "a total"),
        ("inf", {}, "not a number"),
        ("1e99", {}, "beyond the limit"),
        ('{"temp": 1}', {}, "--value-column"),
        ('{"value": 1', {}, "not valid JSON"),
        ("[" * 9999 + "]" * 9999, {}, "not valid JSON"),
        ("value\n118,118,117", {}, "thousands"),
        ('{"value": "118,118,117"}', {}, "thousands"),
        ("118,118,117", {}, "3 values, not 1"),
        ('  "rssi": -80', {"agent_first": True}, "a piece of a JSON object"),
        ("900 W\n1.2 kW", {}, "'kW', not 'W'"),
        ("_field,_value\nt,1\nh,2", {}, "_field is 'h', not 't'.*--value-column"),
        ("1\ufffd234", {}, "not a number"),
        ("5", {"value_column": "temp"}, "no header so far names temp"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_nothing_doubtful_is_guessed(text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_columns_and_totals_are_known_as_in_files():
    reader = RecordReader(StreamOptions(value_column=("Temp C",)), agent_first=False)
    assert reader.read("Zeit;temp_c", 1) == []
    assert reader.read("10:00;21", 1)[0].rows == [[21]]
    for label in ("Summe", "Average", "Week 1 total"):
        with pytest.raises(ValueError, match="a total"):
            reader.read(f"{label};42", 1)


@pytest.mark.parametrize("label", ["mean temp", "max", "n"])
def test_the_name_of_a_metric_is_no_total(label):
    reader = RecordReader(StreamOptions(), agent_first=False)
    assert reader.read("metric,value", 1) == []
    assert reader.read(f"{label},21", 1)[0].rows == [[21]]


def test_rows_of_two_sensors_for_one_agent_get_one_warning(caplog):
    reader = RecordReader(StreamOptions(), agent_first=False)
    for line in ("Time,Sensor,Value", "10:00,a,4", "10:01,a,4"):
        reader.read(line, 1)
    assert not caplog.messages
    for line in ("10:01,b,20", "10:01,c,20"):
        reader.read(line, 1)
    (warning,) = caplog.messages
    assert "'a' and 'b' all go to one agent" in warning

"""Live input as loggers and services write it."""

import pytest

from colme.node.io.ingest.records import MAX_ROWS_PASSED_OVER, RecordReader
from colme.settings.process import StreamOptions


def read(text, **options):
    """The samples, and the numbers of the lines that were refused."""
    reader, samples, refused = RecordReader(StreamOptions(**options), agent_first=False), [], []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            samples += [row[0] for record in reader.read(line, 1) for row in record.rows]
        except ValueError:
            refused.append(number)
    return samples, refused


@pytest.mark.parametrize(
    ("text", "column", "samples", "refused"),
    [
        ('{\n  "value": 3, oops\n  "rssi": [\n    -80\n  ]\n}\n  5', [], [5], [2, 3, 4, 5, 6]),
        ('  "rssi": [\n    -80\n  ]\n}\n5', [], [5], [1, 2, 3, 4]),
        ('[[{"state": "1.5"}, {"state": "unknown"}], [{"state": "2"}]]', "state", [1.5, 2], []),
        ('[{"bn": "probe", "v": 20.5}, {"v": 21}]', [], [20.5, 21], []),
        ("air t=1.5\ncpu t=70\nair t=2", "air.t", [1.5, 2], []),
        ('{"air": {"t": 1.5}}\n{"cpu": {"t": 70}}', "t", [1.5], [2]),
        ('"TIMESTAMP","A"\n"TS","1/s"\n"2024-01-01 00:00:00",1.5', "A", [1.5], [2]),
        ("site\tflow\n15s\t14n\n0164\t120", "flow", [120], [2]),
        ("day  t     rh\nmon  1.5   40\ntue        41\nwed  2.5", "t", [1.5, 2.5], [3]),
        ("7 1.5 40\n7  41", "2", [1.5], [2]),
    ],
)
def test_only_samples_are_taken(text, column, samples, refused):
    assert read(text, value_column=column) == (samples, refused)


def test_a_quantity_that_never_comes_gets_one_warning(caplog):
    read("air temp=1.5\n" * 2 * MAX_ROWS_PASSED_OVER, value_column="tmp")
    (warning,) = caplog.messages
    assert "no row so far measures 'tmp'" in warning

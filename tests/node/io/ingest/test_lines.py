import pytest

from colme.node.io.ingest.lines import MAX_LINE_BYTES, Cursor, LineSplitter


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

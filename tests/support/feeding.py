"""A node's inputs, with no node behind them."""

from types import SimpleNamespace

from colme.data.records import RecordReader
from colme.node.io.ingest.feeding import Feeder
from colme.node.io.ingest.lines import Cursor, LineSplitter
from colme.node.io.ingest.values import read_body
from colme.protocol.incoming import UNNAMED
from colme.settings.process import StreamOptions


class Fed:
    """With no agents hosted, it is a gateway."""

    def __init__(self, hosted=1, dimensions=1, **options):
        self.batches, self.complaints = [], []
        intake = SimpleNamespace(hosted=hosted, dimensions=dimensions, wants_features=False)
        intake.offer = lambda records: self.batches.append(records) or {}
        intake.line_was_good = lambda: None
        self._options, self._intake = StreamOptions(**options), intake
        self.feeder = Feeder(intake, self._options)
        self.feeder.complain = self.complaints.append

    def pipe(self, content, chunk=1000):
        data, splitter = _bytes(content), LineSplitter(Cursor())
        for start in range(0, len(data), chunk):
            self.feeder.feed("pipe", splitter.feed(data[start : start + chunk]))
        self.feeder.feed("pipe", splitter.finish())
        self.feeder.end("pipe")
        return self

    def publish(self, *payloads, series=UNNAMED):
        for payload in payloads:
            self.feeder.read_payload("topic", _bytes(payload), series)
        self.feeder.flush()
        return self

    def post(self, body):
        reader = RecordReader(self._options, self._intake.hosted)
        reader.dimensions = self._intake.dimensions
        self.batches.append(read_body(reader, _bytes(body), []))
        return self

    def column(self, name):
        parts = [(getattr(batch, name), batch.size) for batch in self.batches]
        return [item for part, size in parts for item in ([None] * size if part is None else part)]

    @property
    def values(self):
        return [row[0] if len(row) == 1 else list(row) for row in self.column("values")]

    @property
    def by_label(self):
        found = {}
        for series, value in zip(self.column("series"), self.values, strict=True):
            found.setdefault(series.label, []).append(value)
        return found

    @property
    def refused(self):
        """The numbers of the lines that were skipped."""
        return [int(text.split("line ")[1].split(":")[0]) for text in self.complaints]


def _bytes(content):
    return content.encode() if isinstance(content, str) else content

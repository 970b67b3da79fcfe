"""From lines of text to the intake. A bad line is reported, and the next one is read."""

import logging
from collections.abc import Callable, Iterable
from itertools import groupby
from time import monotonic

from colme.node.io.ingest.intake import Intake
from colme.node.io.ingest.lines import MAX_LINE_BYTES, Line
from colme.node.io.ingest.records import Record, RecordReader, columns_of
from colme.protocol import limits
from colme.protocol.series import Key
from colme.settings.process import StreamOptions
from colme.system.textfile import quoted

log = logging.getLogger(__name__)

MAX_COMPLAINTS_A_MINUTE = 20


class Feeder:
    def __init__(self, intake: Intake, options: StreamOptions) -> None:
        self.reader = RecordReader(
            options, agent_first=intake.hosted > 1, is_gateway=intake.is_gateway
        )
        self.encoding = options.encoding
        self.admit: Callable[[Key], None] = lambda _: None
        """Raises ValueError for a series that these lines may not feed."""
        self._intake = intake
        self._complaints = self._unreported = 0
        self._minute_ends = 0.0
        self._records: list[tuple[str, Record]] = []

    @property
    def chunk_bytes(self) -> int:
        """Little enough to take between two rounds. Rows of many agents cost far more each."""
        return (32 if self._intake.hosted == 1 else 2) * limits.KIB

    def feed(self, origin: str, lines: Iterable[Line]) -> None:
        self.read(origin, lines)
        self.flush()

    def read(self, origin: str, lines: Iterable[Line]) -> None:
        """Their samples count from the next `flush`."""
        for number, text in lines:
            try:
                self._records += [(f"{origin}, line {number}", each) for each in self._read(text)]
            except ValueError as error:
                self.complain(f"{origin}, line {number}: {error}; skipped")

    def flush(self) -> None:
        records, self._records = self._records, []
        for _, alike in groupby(records, lambda pair: _shape_of(pair[1])):
            places, group = zip(*alike, strict=True)
            columns = columns_of(group)
            origins = [at for at, record in zip(places, group, strict=True) for _ in record.rows]
            for place, problem in self._intake.offer(columns).items():
                self.complain(f"{origins[min(place, len(origins) - 1)]}: {problem}; skipped")

    def end(self, origin: str) -> None:
        """A message or a stream has ended, and no document goes on beyond it."""
        if unfinished := self.reader.unfinished:
            self.reader.unfinished = ""
            self.complain(f"{origin}: {quoted(unfinished)} is not valid JSON; skipped")

    def _read(self, text: str | None) -> list[Record]:
        if text is None:
            raise ValueError(f"longer than {MAX_LINE_BYTES:,} bytes")
        intake = self._intake
        self.reader.wants_features = intake.wants_features
        records = self.reader.read(text, intake.dimensions)
        # The rest of a batch counts, even if one of its records has no value.
        if records and not (records := [record for record in records if record.rows]):
            raise ValueError("the value is missing")
        for record in records:
            if len(set(map(len, record.rows))) > 1:
                raise ValueError("its samples differ in their number of coordinates")
            series = record.naming.series
            key = series if intake.is_gateway else intake.view.catalogue.find(series)
            if key is not None:
                self.admit(key)
            intake.line_was_good()
        return records

    def complain(self, message: str) -> None:
        self._intake.skip_line()
        if monotonic() >= self._minute_ends:
            if self._unreported:
                log.warning("skipped %d more lines without a report", self._unreported)
            self._complaints, self._unreported, self._minute_ends = 0, 0, monotonic() + 60
        self._complaints += 1
        if self._complaints < MAX_COMPLAINTS_A_MINUTE:
            log.warning("%s", message)
        elif self._complaints == MAX_COMPLAINTS_A_MINUTE:
            log.warning("%s; for a minute, further bad lines are only counted", message)
        else:
            self._unreported += 1


def _shape_of(record: Record) -> object:
    """Equal for records that can share columns."""
    return object() if record.is_flat_list else len(record.rows[0])

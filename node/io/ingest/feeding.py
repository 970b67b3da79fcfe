"""From lines and payloads to the intake. A bad line is reported, and the next one is read."""

import logging
from collections.abc import Callable, Iterable
from itertools import groupby
from time import monotonic

from colme.data.lines import Joiner
from colme.data.records import Outcome, Reading, RecordReader, columns_of
from colme.node.io.ingest.intake import Intake
from colme.node.io.ingest.lines import MAX_LINE_BYTES, Line
from colme.node.io.ingest.values import read_payload
from colme.protocol import limits
from colme.protocol.series import Key, Series
from colme.settings.process import StreamOptions

log = logging.getLogger(__name__)

MAX_COMPLAINTS_A_MINUTE = 20


class Feeder:
    def __init__(self, intake: Intake, options: StreamOptions) -> None:
        self.reader, self.joiner = RecordReader(options, intake.hosted), Joiner()
        self.encoding = options.encoding
        self.admit: Callable[[Key], None] | None = None
        """Raises ValueError for a series that these lines may not feed."""
        self.may_repeat = True
        """Not so the rows of a file, which all count."""
        self._intake = intake
        self._complaints = self._unreported = self._message = 0
        self._minute_ends = 0.0
        self._read: list[tuple[Reading, int, str, int]] = []
        """Each with its message, its origin and its line."""

    @property
    def chunk_bytes(self) -> int:
        """Little enough to take between two rounds. Rows of many agents cost far more each."""
        return (8 if self._intake.hosted == 1 else 2) * limits.KIB

    def feed(self, origin: str, lines: Iterable[Line]) -> None:
        """Lines of a file or a pipe, each of which is a message."""
        self._follow_the_run()
        for number, line in lines:
            if number == 1:
                self.end(origin)
                self.reader.lines.start_file()
            if line is None:
                self.complain(f"{origin}, line {number}: over {MAX_LINE_BYTES:,} bytes; skipped")
            for first, text in [] if line is None else self.joiner.feed(number, line):
                self._message += 1
                self._keep(origin, first, self.reader.read(text))
        self.flush()

    def end(self, origin: str) -> None:
        """A file has ended, and no document goes on beyond it."""
        for number, text in self.joiner.end():
            self._keep(origin, number, self.reader.read(text))
        self.flush()

    def read_payload(self, origin: str, payload: bytes, series: Series) -> None:
        """Its samples count from the next `flush`."""
        self._follow_the_run()
        self._message, self.reader.series = self._message + 1, series
        for number, outcomes in read_payload(self.reader, payload, self.encoding):
            self._keep(origin, number, outcomes)

    def flush(self) -> None:
        read, self._read = self._read, []
        # Records can share columns if they have one width.
        for _, alike in groupby(
            read, lambda r: object() if r[0].is_flat_list else len(r[0].values)
        ):
            readings, messages, origins, lines = zip(*alike, strict=True)
            columns = columns_of(readings, messages)
            columns = columns if self.may_repeat else columns._replace(has_seconds=None)
            for place, problem in self._intake.offer(columns).items():
                place = min(place, len(lines) - 1)
                self.complain(f"{origins[place]}, line {lines[place]}: {problem}; skipped")

    def _follow_the_run(self) -> None:
        self.reader.dimensions = self._intake.dimensions
        self.reader.wants_features = self._intake.wants_features

    def _keep(self, origin: str, line: int, outcomes: list[Outcome]) -> None:
        intake = self._intake
        if outcomes and not any(outcomes):
            self.complain(f"{origin}, line {line}: the value is missing; skipped")
        for found in filter(None, outcomes):
            try:
                if isinstance(found, ValueError):
                    raise found
                if self.admit:
                    key = intake.view.catalogue.find(found.series)
                    self.admit(found.series if intake.is_gateway or key is None else key)
                self._read.append((found, self._message, origin, line))
                intake.line_was_good()
            except ValueError as error:
                self.complain(f"{origin}, line {line}: {error}; skipped")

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

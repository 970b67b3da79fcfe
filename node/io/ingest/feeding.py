"""From lines of text to the intake. A bad line is reported, and the next one is read."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from time import monotonic

import numpy as np

from colme.node.core.shapes import wrong_width
from colme.node.io.ingest.intake import Intake
from colme.node.io.ingest.lines import MAX_LINE_BYTES, Line
from colme.node.io.ingest.records import Record, RecordReader
from colme.node.io.ingest.values import as_numbers
from colme.protocol import limits
from colme.protocol.arrays import Floats
from colme.protocol.errors import InputError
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
        self._rows: defaultdict[int, dict[Key, list[list[float]]]] = defaultdict(dict)
        """By their width, which before the start may differ."""

    @property
    def chunk_bytes(self) -> int:
        """Little enough to take between two rounds. Rows of many agents cost far more each."""
        return (32 if self._intake.hosted == 1 else 2) * limits.KIB

    def feed(self, origin: str, lines: Iterable[Line]) -> None:
        self.read(origin, lines)
        self.flush()

    def read(self, origin: str, lines: Iterable[Line]) -> set[Key]:
        """Returns the series that had samples, which count from the next `flush`."""
        fed = set()
        for number, text in lines:
            try:
                fed |= self._read(text)
            except ValueError as error:
                self.complain(f"{origin}, line {number}: {error}; skipped")
        return fed

    def flush(self) -> None:
        widths, self._rows = self._rows, defaultdict(dict)
        for rows in widths.values():
            batches = {key: np.array(values) for key, values in rows.items()}
            try:
                self._intake.take_all(batches)
            except InputError:
                if not self._intake.is_gateway:
                    raise
                self._take_what_fits(batches)

    def _take_what_fits(self, batches: dict[Key, Floats]) -> None:
        """A full gateway goes on with the series that it has."""
        for key, numbers in batches.items():
            try:
                self._intake.take(key, numbers)
            except InputError as error:
                self.complain(f"{error}; skipped")

    def end(self, origin: str) -> None:
        """A message or a stream has ended, and no document goes on beyond it."""
        if unfinished := self.reader.unfinished:
            self.reader.unfinished = ""
            self.complain(f"{origin}: {quoted(unfinished)} is not valid JSON; skipped")

    def _read(self, text: str | None) -> set[Key]:
        if text is None:
            raise ValueError(f"longer than {MAX_LINE_BYTES:,} bytes")
        self.reader.rows = self._intake.rows()
        records = self.reader.read(text, self._intake.dimensions)
        # The rest of a batch counts, even if one of its records has no value.
        return set(map(self._take, [record for record in records if record.rows] or records[:1]))

    def _take(self, record: Record) -> Key:
        intake = self._intake
        dimensions = self.reader.rows.width if self.reader.rows else intake.dimensions
        if not record.rows:
            raise ValueError("the value is missing")
        key = intake.find(record.naming)
        self.admit(key)
        if record.is_flat_list:
            intake.take(key, as_numbers(record.rows[0]))
        else:
            width = dimensions or min(len(record.rows[0]), limits.MAX_DIMENSIONS)
            for row in record.rows:
                if len(row) != width:
                    raise wrong_width(len(row), width)
            self._rows[width].setdefault(key, []).extend(record.rows)
        intake.line_was_good()
        return key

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

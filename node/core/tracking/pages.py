"""A tracker on disk: now and then all of its arrays, and in between only what it was told."""

from collections.abc import Iterable, Iterator

import numpy as np

from colme.estimate.tracking.blur import Cover
from colme.estimate.tracking.tracker import Tracker
from colme.node.core.checkpoint import pack_record, unpack_record
from colme.protocol.arrays import Floats

ROWS_A_PAGE = 500
MOST_READINGS, LEAST_STEPS = 100_000, 24
"""A restart goes through so many again, which takes a few seconds."""
READINGS_A_STEP = 100
"""What a step costs by itself."""


def whole(tracker: Tracker) -> Iterator[bytes]:
    yield pack_record({"fleet": tracker.fleet.save()})
    arrays = tracker.rows.save()
    for first in range(0, len(tracker.rows.now), ROWS_A_PAGE):
        rows = {name: array[first : first + ROWS_A_PAGE] for name, array in arrays.items()}
        yield pack_record({"first": first, "rows": rows})


def restore(tracker: Tracker, pages: Iterable[bytes]) -> None:
    for page in map(unpack_record, pages):
        if "fleet" in page:
            tracker.fleet.restore(page["fleet"])
        elif "rows" in page:
            rows = np.arange(len(page["rows"]["now"]))
            tracker.rows.copy_rows(page["first"] + rows, page["rows"], rows)
        for step, readings, rest in page.get("told", ()):
            if rest is None:
                tracker.late(step, readings)
            else:
                cover, shared, total = rest
                tracker.terms(step, readings, cover and Cover(*cover), shared=shared)
                tracker.learn(total)


class Pages:
    def __init__(self) -> None:
        self.count = 0
        """How many are stored. With none, the next save is whole."""
        self._told: list[tuple[int, Floats, tuple[Cover | None, bool, Floats | None] | None]] = []
        self._steps = 0

    def start_over(self) -> None:
        self.count, self._told, self._steps = 0, [], 0

    def note(
        self, step: int, readings: Floats, rest: tuple[Cover | None, bool, Floats | None] | None
    ) -> None:
        """`rest` is the cover, whether it shared, and the total; or None for late readings."""
        self._told.append((step, readings, rest))
        self._steps += 1
        if self._steps > max(LEAST_STEPS, MOST_READINGS / (len(readings) + READINGS_A_STEP)):
            self.start_over()

    def take(self, tracker: Tracker) -> dict[int, bytes]:
        """Those that are new, by number."""
        if self.count:
            new = [pack_record({"told": self._told})] if self._told else []
        else:
            new, self._steps = [*whole(tracker)], 0
        self.count, self._told = self.count + len(new), []
        return dict(enumerate(new, self.count - len(new)))

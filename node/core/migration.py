"""The samples in a state of colme 0.1, which are formats 1 and 2, as today's intake keeps them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from colme.node.core.checkpoint import (
    INTAKE,
    JOURNAL,
    StoredPromise,
    pack_record,
    unpack_checkpoint,
)
from colme.node.core.saver import remembered_in
from colme.node.core.waiting import SPARE, Summed, Sums, Taken, WaitingRoom
from colme.protocol.arrays import FLOAT, Array, Floats, from_column
from colme.protocol.incoming import Feature, Incoming
from colme.protocol.series import Series
from colme.settings.experiment import Settings

OLD_PARTS, OLD_JOURNAL = ("received", "sampled_at", "early"), "journal/"


def migrated(stored: Mapping[str, bytes], folder: Path | None) -> dict[str, bytes | None]:
    """The parts to write, and None for those to delete."""
    pages = [f"{OLD_JOURNAL}{n}" for n in range(sum(k.startswith(OLD_JOURNAL) for k in stored))]
    parts: dict[str, bytes | None] = dict.fromkeys((*OLD_PARTS, *pages))
    assignment = remembered_in(stored, folder)
    if "received" in stored:
        series = assignment.series if assignment and assignment.gateway else []
        parts[INTAKE] = pack_record({"series": series} | _intake(stored))
        parts["hosted"] = b"%d" % (len(stored["received"]) // FLOAT.itemsize)
    if "privacy" in stored:
        parts["epsilon"] = repr(StoredPromise.unpack(stored["privacy"]).epsilon).encode()
    if pages and assignment:
        settings = Settings.from_wire(assignment.settings)
        entries = (entry for page in pages for entry in msgpack.unpackb(stored[page]))
        records = [_records(settings, *entry)._asdict() for entry in entries]
        parts[f"{JOURNAL}0"] = pack_record({"records": records})
    for name in (name for name in stored if name.startswith("keys/")):
        # Pairs of digests, of a key and of its samples in a form that is gone.
        pairs = np.frombuffer(stored[name], np.uint8).reshape(-1, 2, 16)
        parts[name] = (pairs * np.array([[1], [0]], np.uint8)).tobytes()
    return parts


def _intake(stored: Mapping[str, bytes]) -> dict[str, Any]:
    received, room = np.frombuffer(stored["received"], FLOAT).copy(), WaitingRoom()
    if stored.get("early"):
        groups = dict(unpack_checkpoint(stored["early"]))
        fitting = dict(groups.pop("tally")["fitting"].tolist())
        # A bare list was kept in each width that it could have.
        likely = min(fitting, key=lambda width: (-fitting[width], width))
        for name, saved in groups.items():
            width, series = map(int, name.split())
            received[series] += (width == likely) * saved["count"][0]
            _add_early(room, series, width, saved, is_spare=width != likely)
    # Format 1 has no times of arrival.
    sampled_at = np.where(received > 0, np.nan, -np.inf)
    if "sampled_at" in stored:
        sampled_at = np.frombuffer(stored["sampled_at"], FLOAT)
    times = dict.fromkeys(("sampled_at", "last_time"), sampled_at)
    return {"received": received, "waiting": room.save(), **times}


def _add_early(
    room: WaitingRoom, series: int, width: int, saved: Mapping[str, Array], *, is_spare: bool
) -> None:
    def sums(prefix: str) -> Sums:
        count, mean, squares = (saved[prefix + name] for name in ("count", "mean", "squares"))
        return Sums(int(count[0]), mean[0], squares[0], saved.get(prefix + "ends", mean))

    if "rows" not in saved:  # Format 1 has only sums.
        room.sums[series, width] = Summed(sums(""), sums(""))
        return
    if "old.count" in saved:
        room.sums[series, width] = Summed(sums("old."), sums("screened."))
    size = len(saved["rows"])
    records = Incoming([], saved["rows"], arrivals=np.full(size, np.nan))
    taken = Taken.of(np.full(size, series), records)
    room.add(taken._replace(list_sizes=np.full(size, SPARE * is_spare)))


def _records(settings: Settings, key: Any, width: int, column: bytes, at: float) -> Incoming:
    """A model's row was its value, its features, and with --cycle its time."""
    rows = from_column(column, width)
    return Incoming(
        [Series(str(key)) if isinstance(key, int) else Series(*key)] * len(rows),
        rows[:, : settings.dimensions],
        times=rows[:, -1] if settings.learning.cycle else None,
        features=[_features(settings, row[1:]) for row in rows]
        if settings.learning.features
        else None,
        arrivals=np.full(len(rows), at),
    )


def _features(settings: Settings, cells: Floats) -> dict[str, Feature]:
    features: dict[str, Feature] = {}
    for name, cell in zip(settings.learning.features, cells.tolist(), strict=False):
        levels = settings.learning.categories.get(name)
        features[name] = None if np.isnan(cell) else levels[int(cell)] if levels else cell
    return features

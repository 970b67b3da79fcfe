"""Figures with a row for each series of a node, once its series have changed."""

import numpy as np

from colme.protocol.arrays import FLOAT, Ints, find, ids_from, to_column
from colme.protocol.control import Batch, Report, Snapshot
from colme.protocol.errors import ProtocolError
from colme.protocol.records import EVENT
from colme.protocol.series import PROVISIONAL, SAMPLED_AT, Series


def refitted(data: bytes, had: Ints, wanted: Ints, tables: int = 1) -> bytes:
    """From rows of floats for the ids `had`, those for `wanted`; NaN where unknown."""
    if not data:
        return data
    if not len(had) * tables or len(data) % (len(had) * tables * FLOAT.itemsize):
        raise ProtocolError("a report's rows do not fit its series")
    order = np.argsort(had)
    places = find(had[order], wanted)
    rows = np.frombuffer(data, FLOAT).reshape(tables, len(had), -1)[:, order[places]]
    rows[:, places < 0] = np.nan
    return to_column(rows)


def refitted_snapshot(snapshot: Snapshot, had: Ints, wanted: Ints) -> Snapshot:
    update = {
        "agents": refitted(snapshot.agents, had, wanted),
        "scores": refitted(snapshot.scores, had, wanted),
        "columns": {name: refitted(rows, had, wanted) for name, rows in snapshot.columns.items()},
        "models": {
            name: rows if name == "fleet" else refitted(rows, had, wanted)
            for name, rows in snapshot.models.items()
        },
    }
    return snapshot.model_copy(update=update)


def refitted_report(report: Report, ids: Ints, series: list[Series]) -> Report:
    """A gateway's rows are those that it had at the time, some of them under provisional ids."""
    snapshot = None
    if report.snapshot and len(ids):
        had = ids_from(report.snapshot.ids)
        if (new := report.new_series) and 0 < len(new.names) <= len(had):
            numbers = dict(zip(series, ids.tolist(), strict=True))
            had[-len(new.names) :] = [numbers.get(each, -1) for each in new.series]
        snapshot = refitted_snapshot(report.snapshot, had, ids)
    batches = [_refitted_batch(batch, ids) for batch in report.batches]
    return report.model_copy(update={"snapshot": snapshot, "batches": batches})


def retimed(report: Report, time: float) -> None:
    """From the node's clock to the coordinator's, which says `time`."""
    skew = time - (time if report.clock is None else report.clock)
    for batch in report.batches:
        if len(batch.times) % FLOAT.itemsize:
            raise ProtocolError("a batch of metrics has the wrong shape")
        batch.times = to_column(np.fmin(np.frombuffer(batch.times, FLOAT) + skew, time).clip(0))
    if report.snapshot and (column := report.snapshot.columns.get(SAMPLED_AT)):
        report.snapshot.columns[SAMPLED_AT] = to_column(np.frombuffer(column, FLOAT) + skew)


def _refitted_batch(batch: Batch, ids: Ints) -> Batch:
    if len(batch.events) % EVENT.itemsize:
        raise ProtocolError("a batch of metrics has the wrong shape")
    events = np.frombuffer(batch.events, EVENT)
    update = {
        "history": refitted(batch.history, ids_from(batch.ids), ids, len(batch.history_rounds)),
        "history_rounds": batch.history_rounds if len(ids) else [],
        "events": events[np.maximum(events["agent"], events["peer"]) < PROVISIONAL].tobytes(),
    }
    return batch.model_copy(update=update)

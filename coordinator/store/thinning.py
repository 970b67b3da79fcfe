"""Dropping the detail of a live run's past, so that its database stays within bounds."""

import sqlite3
from itertools import compress

from colme.protocol.records import EVENT
from colme.system.retention import RECENT_SECONDS, kept

EVENTS_PER_AGENT = 100
LEAST_EVENTS = 10_000


class Thinner:
    """Called when rows are added. Those of colme 0.1 have no time, and were thinned already."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._thinned_at: dict[int | None, float] = {}

    def thin_node(self, node: int, hosted: int, now: float) -> None:
        if self._is_due(node, now):
            self._thin("history", f"node = {node:d} AND time NOTNULL", now)
            self._drop_old_events(node, max(LEAST_EVENTS, EVENTS_PER_AGENT * hosted))

    def thin_timeline(self, now: float) -> None:
        if self._is_due(None, now):
            self._thin("timeline", "TRUE", now)

    def _is_due(self, node: int | None, now: float) -> bool:
        if is_due := abs(now - self._thinned_at.get(node, 0.0)) >= RECENT_SECONDS:
            self._thinned_at[node] = now
        return is_due

    def _thin(self, table: str, chosen: str, now: float) -> None:
        query = f"SELECT rowid, time FROM {table} WHERE {chosen} ORDER BY time, rowid"
        rows = self._db.execute(query).fetchall()
        gone = compress(rows, ~kept([time for _, time in rows], now))
        self._db.executemany(f"DELETE FROM {table} WHERE rowid = ?", [row[:1] for row in gone])

    def _drop_old_events(self, node: int, most: int) -> None:
        self._db.execute(
            """
            DELETE FROM events WHERE node = :node AND first_round <= (
                SELECT max(first_round) FROM (
                    SELECT first_round, sum(length(data)) OVER (ORDER BY first_round DESC) AS size
                    FROM events WHERE node = :node
                ) WHERE size > :size
            )
            """,
            {"node": node, "size": most * EVENT.itemsize},
        )

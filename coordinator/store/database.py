"""The coordinator's SQLite file: all that it needs to carry on, and all that results come from."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from colme.coordinator.store.connection import connected, failure, logging_ahead, sync
from colme.coordinator.store.facts import Facts
from colme.coordinator.store.rows import refitted, refitted_snapshot
from colme.coordinator.store.thinning import Thinner
from colme.protocol.arrays import FLOAT, ID, Array, Floats, Ints, from_column, ids_from, to_column
from colme.protocol.control import Batch, Ending, Snapshot
from colme.protocol.errors import InputError, ProtocolError
from colme.protocol.identity import TOKEN_KEY
from colme.protocol.records import EVENT, METRICS, SCORE, reading, records_from
from colme.protocol.series import Series, series_of

DATABASE_FILE = "coordinator.db"
DATABASE_FORMAT = 3
# Each script leads from the format of its place in the list to the next.
MIGRATIONS = [
    f"""
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE nodes (node INTEGER PRIMARY KEY, name TEXT UNIQUE, departed INTEGER, record TEXT);
CREATE TABLE placements (node INTEGER PRIMARY KEY, agents BLOB, names TEXT);
CREATE TABLE snapshots (node INTEGER PRIMARY KEY, round INTEGER, agents BLOB, links BLOB);
CREATE TABLE batches (node INTEGER, first_round INT, data BLOB, PRIMARY KEY (node, first_round));
CREATE TABLE events (node INTEGER, first_round INT, data BLOB, PRIMARY KEY (node, first_round));
CREATE TABLE history (node INTEGER, round INTEGER, data BLOB, PRIMARY KEY (node, round));
CREATE TABLE totals (round INTEGER PRIMARY KEY, {", ".join(f"{name} REAL" for name in METRICS)});
""",
    """
CREATE TABLE extra_columns (node INTEGER, name TEXT, data BLOB, PRIMARY KEY (node, name));
CREATE TABLE scores (node INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE models (node INTEGER, name TEXT, data BLOB, PRIMARY KEY (node, name));
""",
    """
CREATE TABLE tracked (node INTEGER, name TEXT, data BLOB, PRIMARY KEY (node, name));
CREATE TABLE timeline (time REAL, round INTEGER, agents REAL, live_links REAL);
ALTER TABLE snapshots ADD COLUMN time REAL;
ALTER TABLE events ADD COLUMN times BLOB;
ALTER TABLE history ADD COLUMN time REAL;
CREATE INDEX moments ON history (node, time);
""",
]
TOTALS = ("round", *METRICS)
ADD_TOTALS = (
    f"INSERT INTO totals VALUES (?{', ?' * len(METRICS)}) ON CONFLICT (round) DO UPDATE SET "
    + ", ".join(f"{name} = {name} + excluded.{name}" for name in METRICS)
)


class NodeRecord(BaseModel):
    """What is stored of a node."""

    node: int
    name: str
    hosted: int
    address: str
    instance: str
    incarnation: int = 1
    durable: bool = False
    round: int = 0
    messages: int = 0
    sent_bytes: int = 0
    metrics_through: int = 0
    lost_metric_rounds: int = 0
    counted: tuple[float, float] = (0, 0)
    """In a live run, its agents and their links in the last of those rounds."""
    ending: Ending | None = None
    departed: bool = False
    """Its agents are out of the graph."""
    replaced: bool = False
    """In an experiment, a process with no checkpoint took its place."""
    key: str = TOKEN_KEY
    """What it proved when it last registered."""
    gateway: bool = False
    forgotten: dict[int, Series] = Field(default_factory=dict)
    """A gateway's former series by number, for as long as it may still hold them."""
    clipped: list[tuple[int, int]] = Field(default_factory=list)
    """Its agents, each with a neighbour that it clips again and again."""


class Placement(NamedTuple):
    node: int
    agents: Ints
    names: list[str]
    metrics: Sequence[str] = ()
    """One for each row, or none at all."""

    @property
    def series(self) -> list[Series]:
        return series_of(self.names, self.metrics)

    @classmethod
    def read(cls, node: int, agents: bytes, text: str) -> "Placement":
        names = json.loads(text)
        if isinstance(names, dict):
            return cls(node, ids_from(agents), names["agents"], names["metrics"])
        return cls(node, ids_from(agents), names)


class Database:
    def __init__(self, folder: Path | None, *, read_only: bool = False) -> None:
        self.path = folder and folder / DATABASE_FILE
        with contextlib.ExitStack() as stack:
            try:
                self._db = stack.enter_context(connected(self.path, read_only=read_only))
                self._format = self._read_format()
                if not read_only:
                    stack.enter_context(logging_ahead(self._db))
                    self._migrate()
                self.facts = Facts(self._db)
                _ = self.facts.state  # Fails now if the file is not ours.
            except (sqlite3.Error, OSError) as error:
                raise failure("open", self.path, error) from None
            self.close = stack.pop_all().close
        self.thinner = Thinner(self._db)
        self._synced_changes = 0

    def _read_format(self) -> int:
        version: int = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > DATABASE_FORMAT:
            raise InputError(f"{self.path} is of format {version}, from a newer colme; upgrade")
        return version

    def _migrate(self) -> None:
        for version, script in enumerate(MIGRATIONS[self._format :], self._format + 1):
            self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {version}; COMMIT;")
        self._format = DATABASE_FORMAT

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """It outlives the process at once, and a power cut after the next `sync`."""
        try:
            with self._db:
                yield
        except sqlite3.Error as error:
            raise failure("write", self.path, error) from None

    def sync(self) -> None:
        if self._db.total_changes != self._synced_changes:
            with self.transaction():
                sync(self._db)
            self._synced_changes = self._db.total_changes

    def forget_node(self, node: int) -> None:
        query = (
            "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table' AND c.name = 'node'"
        )
        for (table,) in self._db.execute(query).fetchall():
            self._db.execute(f"DELETE FROM {table} WHERE node = ?", (node,))

    def put_record(self, record: NodeRecord) -> None:
        row = (record.node, record.name, record.departed, record.model_dump_json())
        self._db.execute("INSERT OR REPLACE INTO nodes VALUES (?, ?, ?, ?)", row)

    def records(self, *, departed_too: bool = True) -> list[NodeRecord]:
        query = "SELECT record FROM nodes WHERE ? OR NOT departed ORDER BY node"
        rows = self._db.execute(query, (departed_too,))
        return [NodeRecord.model_validate_json(text) for (text,) in rows]

    def linked_nodes(self) -> list[int]:
        """Those whose links count. When all have left a live run, the last picture stays."""
        records = self.records(departed_too=False)
        if self.facts.settings["live"]:
            records = [record for record in records if record.ending != "left"] or records
        if self.facts.state == "degraded":
            records = [record for record in records if record.ending is not None]
        return [record.node for record in records]

    def record_named(self, name: str) -> NodeRecord | None:
        row = self._db.execute("SELECT record FROM nodes WHERE name = ?", (name,)).fetchone()
        return None if row is None else NodeRecord.model_validate_json(row[0])

    def put_placement(self, placement: Placement) -> None:
        node, agents, names, metrics = placement
        text = json.dumps({"agents": names, "metrics": metrics} if any(metrics) else names)
        query = "SELECT agents FROM placements WHERE node = ?"
        for (had,) in self._db.execute(query, (node,)).fetchall():
            self._refit(node, ids_from(had), agents)
        row = (node, to_column(agents, ID), text)
        self._db.execute("INSERT OR REPLACE INTO placements VALUES (?, ?, ?)", row)

    def _refit(self, node: int, had: Ints, wanted: Ints) -> None:
        """Keep a node's figures in the order of its agents. Old history just lacks later rows."""
        if not len(wanted):
            for table in ("snapshots", "extra_columns", "scores", "models", "history"):
                self._db.execute(f"DELETE FROM {table} WHERE node = ?", (node,))
        elif snapshot := self.snapshot(node):
            query = "SELECT data FROM scores WHERE node = ?"
            (snapshot.scores,) = self._db.execute(query, (node,)).fetchone() or (b"",)
            snapshot.models = self.models(node)
            self.put_snapshot(node, refitted_snapshot(snapshot, had, wanted))
        if not np.array_equal(had, wanted[: len(had)]):
            size = reading(self.facts.settings["dimensions"]).itemsize

            def refit(data: bytes) -> bytes:
                return refitted(data, had[: len(data) // size], wanted)

            self._db.create_function("refit", 1, refit)
            self._db.execute("UPDATE history SET data = refit(data) WHERE node = ?", (node,))

    def placement(self, node: int) -> Placement:
        query = "SELECT agents, names FROM placements WHERE node = ?"
        return Placement.read(node, *self._db.execute(query, (node,)).fetchone())

    def placements(self) -> Iterator[Placement]:
        query = "SELECT node, agents, names FROM placements ORDER BY node"
        for row in self._db.execute(query):
            yield Placement.read(*row)

    def put_snapshot(self, node: int, snapshot: Snapshot, time: float | None = None) -> None:
        """SQLite writes only the pages that differ when a value of the same size is updated."""
        self._db.execute(
            "INSERT INTO snapshots VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (node) DO UPDATE "
            "SET round = ?2, agents = ?3, links = ?4, time = coalesce(?5, time)",
            (node, snapshot.round, snapshot.agents, snapshot.links, time),
        )
        query = "SELECT name FROM extra_columns WHERE node = ? ORDER BY rowid"
        if [name for (name,) in self._db.execute(query, (node,))] != list(snapshot.columns):
            self._db.execute("DELETE FROM extra_columns WHERE node = ?", (node,))
        for table, named in (("extra_columns", snapshot.columns), ("models", snapshot.models)):
            self._db.executemany(
                f"INSERT INTO {table} VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET data = ?3",
                [(node, name, data) for name, data in named.items()],
            )
        query = "INSERT INTO scores VALUES (?1, ?2) ON CONFLICT DO UPDATE SET data = ?2"
        self._db.execute(query, (node, snapshot.scores))

    def put_tracked(self, node: int, name: str, data: bytes) -> None:
        self._db.execute("INSERT OR REPLACE INTO tracked VALUES (?, ?, ?)", (node, name, data))

    def tracked(self, name: str) -> list[tuple[int, bytes]]:
        """By node: an experiment's `tracks`, or the `alerts` of a live run."""
        query = "SELECT node, data FROM tracked WHERE name = ? ORDER BY node"
        return self._db.execute(query, (name,)).fetchall() if self._format > 2 else []

    def models(self, node: int) -> dict[str, bytes]:
        query = "SELECT name, data FROM models WHERE node = ?"
        return dict(self._db.execute(query, (node,))) if self._format > 1 else {}

    def columns_named(self, names: Sequence[str]) -> dict[int, dict[str, bytes]]:
        """Of each node that has sent any of them."""
        query = "SELECT * FROM extra_columns WHERE name IN (SELECT value FROM json_each(?))"
        found: dict[int, dict[str, bytes]] = {}
        for node, name, data in self._db.execute(query, (json.dumps(names),)):
            found.setdefault(node, {})[name] = data
        return found

    def score_metrics(self) -> list[str]:
        """The metric of each of `scores`; empty where no series has one."""
        if not self._db.execute("SELECT 1 FROM placements WHERE names LIKE '{%'").fetchone():
            return []
        query = "SELECT node FROM scores WHERE length(data) ORDER BY node"
        placements = (self.placement(node) for (node,) in self._db.execute(query).fetchall())
        return [metric for p in placements for metric in p.metrics or [""] * len(p.agents)]

    def scores(self) -> Array:
        """A SCORE record for each agent whose node has sent one."""
        rows = self._db.execute("SELECT data FROM scores ORDER BY node") if self._format > 1 else ()
        return records_from(b"".join(data for (data,) in rows), SCORE)

    def snapshot(self, node: int) -> Snapshot | None:
        query = "SELECT round, agents, links FROM snapshots WHERE node = ?"
        for round_number, agents, links in self._db.execute(query, (node,)):
            query = "SELECT name, data FROM extra_columns WHERE node = ? ORDER BY rowid"
            columns = dict(self._db.execute(query, (node,))) if self._format > 1 else {}
            return Snapshot(round=round_number, agents=agents, links=links, columns=columns)
        return None

    def has_batch(self, node: int, batch: Batch) -> bool:
        query = "SELECT data FROM batches WHERE node = ? AND first_round = ?"
        return (batch.metrics,) in self._db.execute(query, (node, batch.first_round)).fetchall()

    def put_batch(self, node: int, batch: Batch) -> None:
        """It replaces whatever the node said before of this round and later ones."""
        place = (node, batch.first_round)
        later = "WHERE node = ? AND first_round >= ?"
        old = self._db.execute(f"SELECT first_round, data FROM batches {later}", place).fetchall()
        if self.has_batch(node, batch):
            return
        for first_round, metrics in old:
            self._add_totals(first_round, -from_column(metrics, len(METRICS)))
        if old:
            self._db.execute(f"DELETE FROM batches {later}", place)
            self._db.execute(f"DELETE FROM events {later}", place)
        self._add_totals(batch.first_round, from_column(batch.metrics, len(METRICS)))
        self._db.execute("INSERT INTO batches VALUES (?, ?, ?)", (*place, batch.metrics))
        self.put_past(node, batch)

    def put_past(self, node: int, batch: Batch) -> None:
        """A batch's events and history."""
        if batch.events:
            times = batch.times_of(np.frombuffer(batch.events, EVENT)["round"])
            row = (node, batch.first_round, batch.events, to_column(times) if batch.times else None)
            self._db.execute("INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?)", row)
        rounds = batch.history_rounds
        size = len(batch.history) // max(len(rounds), 1)
        self._db.executemany(
            "INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?)",  # SQLite stores NaN as NULL.
            [
                (node, rounds[row], batch.history[row * size : (row + 1) * size], time)
                for row, time in enumerate(batch.times_of(rounds).tolist())
            ],
        )

    def put_moment(self, time: float, round_number: int, agents: float, live_links: float) -> None:
        """How a live run stands from now on."""
        row = (time, round_number, agents, live_links)
        self._db.execute("INSERT INTO timeline VALUES (?, ?, ?, ?)", row)
        self.thinner.thin_timeline(time)

    def timeline(self, most: int = -1) -> tuple[Floats, Floats]:
        """The times of a live run's latest moments, and a row of TOTALS for each."""
        query = "SELECT * FROM timeline ORDER BY rowid DESC LIMIT ?"
        rows = self._db.execute(query, (most,)).fetchall() if self._format > 2 else []
        moments, totals = np.reshape(rows[::-1], (-1, 4)), np.zeros((len(rows), len(TOTALS)))
        totals[:, [*map(TOTALS.index, ("round", "agents", "live_links"))]] = moments[:, 1:]
        return moments[:, 0], totals

    def _add_totals(self, first_round: int, rows: Floats) -> None:
        numbered = enumerate(rows.tolist(), first_round)
        self._db.executemany(ADD_TOTALS, [(number, *row) for number, row in numbered])

    def totals(self, rounds: Sequence[int] | None = None) -> Floats:
        """Rows of TOTALS, summed over the nodes that reported."""
        chosen = "" if rounds is None else "AND round IN (SELECT value FROM json_each(?))"
        query = f"SELECT {', '.join(TOTALS)} FROM totals WHERE agents > 0 {chosen} ORDER BY round"
        rows = self._db.execute(query, () if rounds is None else (json.dumps(list(rounds)),))
        return np.fromiter(rows, np.dtype((np.float64, len(TOTALS))))

    def events(self, node: int) -> Array:
        query = "SELECT data FROM events WHERE node = ? ORDER BY first_round"
        return np.frombuffer(b"".join(data for (data,) in self._db.execute(query, (node,))), EVENT)

    def times(self, node: int) -> dict[int, float]:
        """When the rounds of a live node's snapshot, history and events ran."""
        if self._format < 3:
            return {}
        times: dict[int, float] = {}
        query = "SELECT data, times FROM events WHERE node = ? AND times NOTNULL"
        for data, column in self._db.execute(query, (node,)):
            rounds = np.frombuffer(data, EVENT)["round"].tolist()
            times |= zip(rounds, np.frombuffer(column, FLOAT).tolist(), strict=True)
        for table in ("snapshots", "history"):
            query = f"SELECT round, time FROM {table} WHERE node = ? AND time NOTNULL"
            times |= self._db.execute(query, (node,))
        return times

    def history(self, node: int, place: int, dimensions: int) -> tuple[Ints, Array]:
        """The rounds, and in each a `reading` record of the node's agent at `place`."""
        kind = reading(dimensions)
        query = "SELECT round, substr(data, ?, ?) FROM history WHERE node = ? ORDER BY round"
        rows = self._db.execute(query, (place * kind.itemsize + 1, kind.itemsize, node)).fetchall()
        # A gateway's series has nothing in the rounds before it appeared.
        rounds = np.array([round_number for round_number, data in rows if data], np.int64)
        readings = records_from(b"".join(data for _, data in rows), kind)
        known = ~np.isnan(readings["count"])
        return rounds[known], readings[known]


@contextlib.contextmanager
def reading_results(folder: Path) -> Iterator[Database]:
    """A run's folder, whether or not the run is over."""
    path = folder / DATABASE_FILE
    if not path.is_file():
        raise InputError(f"there is no {path}; name a run's --out folder")
    try:
        with contextlib.closing(Database(folder, read_only=True)) as database:
            yield database
    except InputError:
        raise
    except (sqlite3.Error, ProtocolError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged, or not as colme wrote it: {error}") from None

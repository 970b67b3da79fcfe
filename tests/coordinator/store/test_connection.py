"""Opening the database: from where, how durably, and what is said when it fails."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from colme.coordinator.run.run import Run
from colme.coordinator.store import connection, hosts
from colme.coordinator.store.database import DATABASE_FILE, Database
from colme.deploy.prepare import prepare
from colme.net.channel import Channel
from colme.protocol.control import Ack
from colme.protocol.errors import ColmeError, InputError
from colme.settings.experiment import Experiment
from support.watched import watched


def test_another_machine_stays_out_while_the_database_is_written(tmp_path, monkeypatch):
    with closing(Database(tmp_path)):
        Database(tmp_path, read_only=True).close()
        left_by_a_crash = (tmp_path / hosts.HOST_FILE).read_text()
        monkeypatch.setattr(hosts, "this_machine", lambda: "another")
        for read_only in (True, False):
            with pytest.raises(InputError, match=r"being written on .* --coordinator"):
                Database(tmp_path, read_only=read_only)
    assert [path.name for path in tmp_path.iterdir()] == [DATABASE_FILE]
    (tmp_path / hosts.HOST_FILE).write_text(left_by_a_crash)
    Database(tmp_path, read_only=True).close()
    Database(tmp_path).close()


def test_a_full_disk_and_a_lock_are_named_and_nobody_is_told_to_overwrite(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "LOCK_SECONDS", 0)
    with closing(Database(tmp_path)) as database:
        database.facts.db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(ColmeError, match="intact, so free some space"), database.transaction():
            database.facts.edges = bytes(2**20)
    with closing(sqlite3.connect(tmp_path / DATABASE_FILE)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(ColmeError, match="locked; what it holds is intact, so close the other"):
            Database(tmp_path)


def test_a_disk_that_is_full_at_the_start_is_named(tmp_path):
    Database(tmp_path).close()
    (tmp_path / hosts.HOST_FILE).symlink_to("/dev/full")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connection, "refuse_if_written_elsewhere", lambda folder: None)
        with pytest.raises(ColmeError, match="intact, so free some space") as caught:
            Database(tmp_path)
    assert "--overwrite" not in str(caught.value)


async def test_a_report_is_acknowledged_only_once_it_is_on_the_disk(tmp_path, monkeypatch):
    statements, last_before_ack, send = [], [], Channel.send_message

    async def spy(channel, message):
        if isinstance(message, Ack):
            last_before_ack.append([text.strip(" ;") for text in statements[-3:]])
        await send(channel, message)

    def note(text):
        if not text.startswith("SELECT"):
            statements.append(text)

    monkeypatch.setattr(Channel, "send_message", spy)
    async with watched(tmp_path, agents=1, rounds=5) as run:
        run.coordinator.run.database.facts.db.set_trace_callback(note)
        await run.add_node("one")
        await run.result
    assert len(last_before_ack) >= 2
    for full, write, _ in last_before_ack:
        assert full == "PRAGMA synchronous = FULL" and write.startswith("PRAGMA user_version =")


def test_a_blank_page_is_refused_at_the_start_whichever_it_is(tmp_path):
    path, page = tmp_path / DATABASE_FILE, 4096
    with closing(Database(tmp_path)) as database, database.transaction():
        Run(prepare(Experiment(live=True)), database, 0.0)
        database.facts.edges = np.arange(3000, dtype=np.int32).tobytes()
        database.facts.watchers = {f"watcher-{n}": "key" for n in range(300)}
    whole = path.read_bytes()
    assert len(whole) > 20 * page
    for start in range(0, len(whole), page):
        path.write_bytes(whole[:start] + bytes(page) + whole[start + page :])
        with pytest.raises(InputError, match="restore it from a backup, or move it away"):
            Database(tmp_path)

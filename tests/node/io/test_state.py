"""A checkpoint is either what was stored, or refused."""

import contextlib
import itertools
import os
import random
import sqlite3
import struct

import pytest

from colme.node.core.boundary import Actions, Save
from colme.node.core.checkpoint import STATE_FILE
from colme.node.io import state as state_module
from colme.node.io.state import State, default_folders
from colme.protocol import limits
from colme.protocol.control import Batch
from colme.protocol.errors import ColmeError, InputError

PARTS = {"name": b"boiler", "assignment": b"to do", "checkpoint": random.Random(0).randbytes(6000)}


def batch(first_round, size=72):
    return Batch(
        first_round=first_round, metrics=bytes(size), events=b"", history_rounds=[], history=b""
    )


def contents(folder):
    with contextlib.closing(State(folder)) as state:
        return {name: state.get(name) for name in PARTS}, state.oldest_batches()[1]


@pytest.fixture
def file(tmp_path):
    with contextlib.closing(State(tmp_path)) as state:
        state.put(PARTS, [batch(1), batch(2)])
    return tmp_path / STATE_FILE


def test_parts_and_backlog_survive(file):
    assert contents(file.parent) == (PARTS, [batch(1), batch(2)])


@pytest.mark.parametrize("kept", [0, 1, 100, 4096, 8192, -4096])
def test_a_truncated_file_is_refused_and_left_alone(file, kept):
    file.write_bytes(damaged := file.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"is damaged .* move it away"):
        State(file.parent)
    assert file.read_bytes() == damaged


def test_no_flipped_bit_changes_the_contents_unnoticed(file):
    whole, rng, refused = file.read_bytes(), random.Random(0), 0
    headers = [page + place for page in range(0, len(whole), 4096) for place in range(12)]
    used = [place for place, byte in enumerate(whole) if byte]
    for place in [*range(100), *headers, *rng.sample(used, 400)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.randrange(8)
        file.write_bytes(damaged)
        try:
            assert contents(file.parent) == (PARTS, [batch(1), batch(2)]), f"byte {place}"
        except InputError:
            refused += 1
    assert refused > 200


def test_a_newer_format_is_refused(file):
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(InputError, match="format 4, from a newer colme"):
        State(file.parent)


def test_a_folder_serves_one_node_at_a_time(tmp_path):
    with contextlib.closing(State(tmp_path)), pytest.raises(InputError, match="another node"):
        State(tmp_path)


def test_a_node_with_very_many_agents_keeps_a_few_batches_whatever_their_size(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BACKLOG_BYTES", limits.MIB)
    with contextlib.closing(State(None)) as state:
        for first_round in range(1, 11):
            state.put({}, [batch(first_round, 3 * limits.MIB)])
        assert [kept.first_round for kept in state.oldest_batches()[1]] == [3]


def test_with_no_folder_the_backlog_is_bounded_and_says_what_it_drops(caplog):
    with contextlib.closing(State(None)) as state:
        for first_round in range(1, 41):
            state.put({}, [batch(first_round, limits.MIB)])
        kept = []
        while (oldest := state.oldest_batches())[1]:
            kept += [stored.first_round for stored in oldest[1]]
            state.drop_batches(oldest[0])
    assert 28 <= len(kept) <= limits.MAX_BACKLOG_BYTES // limits.MIB
    assert kept == list(range(41 - len(kept), 41))
    assert caplog.text.count("dropping the oldest metrics") == 1


def test_a_commit_is_set_to_survive_a_power_cut(file):
    with contextlib.closing(State(file.parent)) as state:
        extra = 3
        assert state._db.execute("PRAGMA journal_mode").fetchone() == ("delete",)
        assert state._db.execute("PRAGMA synchronous").fetchone() == (extra,)


def test_a_locked_checkpoint_is_neither_damaged_nor_on_a_full_disk(file, monkeypatch):
    monkeypatch.setattr(state_module, "LOCK_SECONDS", 0)
    with contextlib.closing(sqlite3.connect(file)) as other:
        with contextlib.closing(State(file.parent)) as state:
            other.execute("BEGIN EXCLUSIVE")
            with pytest.raises(ColmeError) as writing:
                state.put({"name": b"new"})
        with pytest.raises(ColmeError) as opening:
            State(file.parent)
    for words in (str(writing.value), str(opening.value)):
        assert "locked" in words and "close the other program" in words
        assert "damaged" not in words and "space" not in words
    assert contents(file.parent)[0] == PARTS


def test_a_full_disk_is_named_and_loses_nothing(file):
    with contextlib.closing(State(file.parent)) as state:
        state._db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(ColmeError, match=r"disk is full; .* free some space and start"):
            state.put({"checkpoint": bytes(limits.MIB)})
    assert contents(file.parent)[0] == PARTS


def drain(state):
    kept = []
    while (oldest := state.oldest_batches())[1]:
        kept += oldest[1]
        state.drop_batches(oldest[0])
    return kept


def fill(folder, rounds, *, is_live, history_bytes=0, events_at=()):
    """A batch a second, with a restart after each thousand. Gives the file's largest size."""
    largest = 0
    for start in range(1, rounds, 1000):
        batches = [
            Batch(
                first_round=number,
                metrics=bytes(72),
                events=b"cut" if number in events_at else b"",
                history_rounds=[number],
                history=bytes(history_bytes),
                times=struct.pack("<d", number),
            )
            for number in range(start, start + 1000)
        ]
        with contextlib.closing(State(folder)) as state:
            state.put({}, batches, is_live=is_live)
        largest = max(largest, (folder / STATE_FILE).stat().st_size)
    return largest


def test_a_live_backlog_keeps_recent_moments_ever_fewer_old_ones_and_events(tmp_path, monkeypatch):
    monkeypatch.setattr(state_module, "MAX_LIVE_BATCHES", 2500)
    fill(tmp_path, 13_000, is_live=True, events_at={7})
    with contextlib.closing(State(tmp_path)) as state:
        kept = drain(state)
    seconds = [one.first_round for one in kept]
    assert len(seconds) < 2500 and seconds[0] == 7 and seconds[-60:] == [*range(12_941, 13_001)]
    # No gap is longer than a sixteenth of its age.
    assert all(16 * (b - a - 1) <= 13_000 - a for a, b in itertools.pairwise(seconds))
    assert (kept[0].events, kept[0].history_rounds) == (b"cut", [])


def test_a_live_backlog_is_bounded_in_bytes_even_if_all_of_it_is_events(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BACKLOG_BYTES", 200_000)
    monkeypatch.setattr(state_module, "REPORT_BYTES", 20_000)
    largest = fill(tmp_path, 2000, is_live=True, history_bytes=300, events_at=range(2001))
    assert largest < 300_000
    with contextlib.closing(State(tmp_path)) as state:
        assert drain(state)[-1].history_rounds == [2000]


def test_an_experiments_backlog_is_never_thinned(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BACKLOG_BYTES", 1000)
    monkeypatch.setattr(state_module, "MAX_LIVE_BATCHES", 100)
    fill(tmp_path, 3000, is_live=False)
    with contextlib.closing(State(tmp_path)) as state:
        assert [one.history_rounds for one in drain(state)] == [[n] for n in range(1, 3001)]


def test_other_accounts_cannot_read_a_new_checkpoint(tmp_path):
    State(tmp_path).close()
    assert (tmp_path / STATE_FILE).stat().st_mode & 0o077 == 0


def first_sample(state, text=b"1"):
    state.carry_out(Actions(save=Save({"sample": text}, [], afresh=False, needs_folder=True)))


def test_a_default_folder_is_made_only_for_samples_and_takes_what_came_before(tmp_path):
    with contextlib.closing(State.among([folder := tmp_path / "new" / "a"])) as state:
        state.carry_out(Actions(save=Save(PARTS, [batch(1)], afresh=False)))
        assert not list(tmp_path.iterdir())
        first_sample(state)
    assert contents(folder) == (PARTS, [batch(1)])


def test_twins_never_share_a_default_folder(tmp_path):
    folders = [tmp_path / name for name in "ab"]
    with contextlib.ExitStack() as stack:
        twins = [stack.enter_context(contextlib.closing(State.among(folders))) for _ in range(3)]
        first_sample(twins[0], b"first")
        twins[0].close()
        first_sample(twins[1], b"second")
        twins[1].close()
        with pytest.raises(InputError, match="--no-state"):
            first_sample(twins[2])
        twins = [stack.enter_context(contextlib.closing(State.among(folders))) for _ in range(2)]
        assert [state.get("sample") for state in twins] == [b"first", b"second"]


def test_no_name_leads_out_of_the_default_folder_or_into_anothers():
    names = ("boiler-7", "..", "../x", "a/b", "a b", "é" * 200, "-")
    folders = [default_folders(name, ())[0] for name in names]
    folders += [default_folders(None, ("hub:7400", port, "-"))[0] for port in (0, 7401)]
    assert str(folders[0]) == "colme-state/boiler-7" and len(set(folders)) == len(folders)
    assert all(f.parent.name == "colme-state" and len(f.name.encode()) < 120 for f in folders)


def test_a_new_state_is_synced_with_its_folders(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    State(folder := tmp_path / "new" / "a").close()
    for path in (folder / STATE_FILE, folder, folder.parent, tmp_path):
        assert path.stat().st_ino in synced

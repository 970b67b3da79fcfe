import msgpack
import numpy as np
import pytest

from colme import InputError
from colme.node.core import checkpoint
from colme.protocol.control import Assignment, Batch, Network, NodeInfo, Promise

STORED_APART = {"type", "network", "incarnation", "forgotten"}


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (checkpoint.StoredPlace, Assignment),
        (checkpoint.StoredNetwork, Network),
        (checkpoint.StoredPeer, NodeInfo),
        (checkpoint.StoredPromise, Promise),
        (checkpoint.StoredBatch, Batch),
    ],
)
def test_a_restart_loses_no_field_of_a_message(record, message):
    assert message.model_fields.keys() - record.model_fields.keys() <= STORED_APART


def test_a_newer_record_is_refused():
    newer = msgpack.packb({"epsilon": 1.0, "version": checkpoint.RECORD_VERSION + 1})
    with pytest.raises(InputError, match="from a newer colme"):
        checkpoint.StoredPromise.unpack(newer)


def test_a_shelf_writes_what_changed_and_reads_back_every_save():
    rng, stored, shelf = np.random.default_rng(0), {}, checkpoint.Shelf({})
    rows, written = rng.normal(size=(5000, 2)), []
    for save in range(300):
        rows[rng.integers(len(rows), size=3)] += 1
        rows = {100: np.vstack((rows, rows[:7])), 280: rows[:900], 290: rows[:9]}.get(save, rows)
        parts = shelf.parts({"agents": {"rows": rows, "round": np.array(save)}})
        written.append(sum(len(data or b"") for data in parts.values()))
        stored = {name: data for name, data in (stored | parts).items() if data is not None}
        if save % 7 == 0:
            shelf = checkpoint.Shelf(stored)
            read = shelf.read(stored[checkpoint.CHECKPOINT])["agents"]
            assert np.array_equal(read["rows"], rows) and read["round"] == save
    assert np.median(written) < 300
    assert list(stored) == [checkpoint.CHECKPOINT]

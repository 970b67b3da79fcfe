import msgpack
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

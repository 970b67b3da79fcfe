"""Patches, and the stream of reports that is made of them."""

import random

import numpy as np
import pytest

from colme.protocol.control import Report, Snapshot
from colme.protocol.errors import ProtocolError
from colme.protocol.patches import patch_between, patched
from colme.protocol.reports import PACKED, ReportStream


def test_patches_lead_from_any_bytes_to_any_others():
    rng, versions = random.Random(0), [b""]
    for _ in range(300):
        kept = versions[-1][: rng.randrange(60)]
        versions.append(kept + rng.choice([rng.randbytes, bytes])(rng.randrange(20)))
    patches = [*map(patch_between, versions, versions[1:])]
    for start in range(300):
        for end in range(start, min(start + 4, 301)):
            assert patched(versions[start], *patches[start:end]) == versions[end]


@pytest.mark.parametrize(
    "patch", [(2**40).to_bytes(8, "little"), bytes(9), patch_between(bytes(80), bytes(79) + b"x")]
)
def test_a_patch_of_something_else_is_refused(patch):
    with pytest.raises(ProtocolError, match="does not fit"):
        patched(bytes(8), patch)


def test_a_report_costs_what_has_changed_and_arrives_whole():
    sender, receiver, sizes = ReportStream(), ReportStream(), []
    cells = np.random.default_rng(0).normal(size=10_000)
    for number in range(1, 6):
        cells[number] += 1
        columns = {"own_share": cells.tobytes()} | ({"now": bytes(8)} if number % 2 else {})
        snapshot = Snapshot(round=number, agents=cells.tobytes(), links=b"", columns=columns)
        for report in (Report(clock=1.0, snapshot=snapshot), Report(clock=2.0)):
            sizes.append(len(data := sender.pack(report)))
            assert receiver.unpack(data) == report
    assert sizes[0] > 100_000 and max(sizes[1:]) < 400


def test_a_report_that_cannot_be_inflated_is_refused():
    with pytest.raises(ProtocolError):
        ReportStream().unpack(PACKED + b"no such thing")

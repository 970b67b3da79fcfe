"""What a node stores, as bytes. None of it is a message, so the wire can change by itself.

A change to a record raises RECORD_VERSION, and `unpack_record` goes on reading the earlier ones.
"""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import msgpack
import numpy as np
from pydantic import BaseModel, ConfigDict

from colme.protocol.arrays import Array
from colme.protocol.errors import InputError
from colme.protocol.identity import TOKEN_KEY

STATE_FILE = "checkpoint.db"
INTAKE, JOURNAL = "intake", "taken/"
RECORD_VERSION = 1
"""The records of colme 0.1 name no version, and are of this one."""
ARRAY_CODE = 1

Checkpoint = Mapping[str, dict[str, Array]]
Used = TypeVar("Used", bound=BaseModel)


class Record(BaseModel):
    """The stored fields of something that the node uses in another form."""

    model_config = ConfigDict(from_attributes=True, defer_build=True)

    @classmethod
    def pack(cls, used: BaseModel) -> bytes:
        return pack_record(cls.model_validate(used).model_dump())

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        return cls.model_validate(unpack_record(data))

    def as_a(self, kind: type[Used], **more: object) -> Used:
        return kind.model_validate(self.model_dump() | more)


class StoredPlan(Record):
    metric: str
    step: float
    seasons: tuple[float, ...]
    origin: float
    zone: tuple[tuple[float, float], ...]
    first: int
    last: int


class StoredPlace(Record):
    """The node's run, and its agents there."""

    run: str
    node: int
    settings: str
    """As JSON, under the names that users know."""
    directed_links: int
    agents: bytes
    names: list[str]
    truth: bytes
    truth_after: bytes
    stream_lengths: bytes
    stream_values: bytes
    stream_times: bytes = b""
    stream_weights: bytes = b""
    plans: list[StoredPlan] = []
    gateway: bool = False
    metrics: list[str] = []
    ranks: bytes = b""
    sizes: bytes = b""


class StoredPeer(Record):
    node: int
    name: str
    address: str
    incarnation: int
    gone: bool = False
    key: str = TOKEN_KEY


class StoredNetwork(Record):
    round: int
    nodes: list[StoredPeer]
    directory: bytes
    links: bytes
    evicted: list[int] = []
    metrics: bytes = b""
    holders: str = ""
    watchers: list[str] = []


class StoredPromise(Record):
    epsilon: float
    valid: str | None = None


class StoredBatch(Record):
    """Of the backlog."""

    first_round: int
    metrics: bytes
    events: bytes
    history_rounds: list[int]
    history: bytes
    ids: bytes = b""


def damaged(folder: Path | None, detail: str) -> InputError:
    return InputError(
        f"the checkpoint {folder}/{STATE_FILE} is damaged ({detail}); restore it from a "
        "backup, or move it away to start from nothing"
    )


def pack_record(fields: Mapping[str, Any]) -> bytes:
    """Of plain values and arrays."""
    record = {**fields, "version": RECORD_VERSION}
    return msgpack.packb(record, default=_packed_array, unicode_errors="surrogatepass")


def unpack_record(data: bytes) -> dict[str, Any]:
    record: dict[str, Any] = msgpack.unpackb(
        data, ext_hook=_array, strict_map_key=False, unicode_errors="surrogatepass"
    )
    if (version := record.pop("version", 1)) > RECORD_VERSION:
        raise InputError(f"--state has a record of version {version}, from a newer colme; upgrade")
    return record


def _packed_array(array: Array) -> msgpack.ExtType:
    cells = array.tolist() if array.dtype.hasobject else array.tobytes()
    fields = {"type": array.dtype.str, "shape": array.shape, "cells": cells}
    return msgpack.ExtType(ARRAY_CODE, pack_record(fields))


def _array(code: int, data: bytes) -> Array:
    fields = unpack_record(data)
    if isinstance(cells := fields["cells"], list):
        return np.fromiter(cells, object)
    return np.frombuffer(cells, fields["type"]).reshape(fields["shape"]).copy()


def pack_checkpoint(checkpoint: Checkpoint) -> bytes:
    buffer = io.BytesIO()
    arrays = {
        f"{group}/{name}": array
        for group, members in checkpoint.items()
        for name, array in members.items()
    }
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_checkpoint(data: bytes) -> Checkpoint:
    checkpoint: dict[str, dict[str, Array]] = {}
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        for key in arrays.files:
            group, name = key.split("/", 1)
            checkpoint.setdefault(group, {})[name] = arrays[key]
    return checkpoint

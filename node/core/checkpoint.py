"""What a node stores, as bytes. None of it is a message, so the wire can change by itself.

A change to a record raises RECORD_VERSION, and `unpack_record` goes on reading the earlier ones.
"""

import ast
import io
import math
from collections.abc import Mapping
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Self, TypeVar

import msgpack
import numpy as np
from pydantic import BaseModel, ConfigDict

from colme.protocol.arrays import Array
from colme.protocol.errors import InputError
from colme.protocol.identity import TOKEN_KEY
from colme.protocol.patches import patch_between, patched

STATE_FILE = "checkpoint.db"
INTAKE, JOURNAL = "intake", "taken/"
RECORD_VERSION = 1
"""The records of colme 0.1 name no version, and are of this one."""
ARRAY_CODE = 1
CHECKPOINT, ARRAYS = "checkpoint", "array/"
LARGE_BYTES = 4096
"""A smaller array fits a page of the disk, so a patch would save nothing."""
MOST_PATCHES = 200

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
    most_agents: int | None = None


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
    times: bytes = b""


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


class Shelf:
    """A checkpoint as parts, of which a save writes only what has changed.

    One record lists all arrays, and holds the small ones. A large one is a part of its own, and
    patches follow it until they are as large.
    """

    def __init__(self, stored: Mapping[str, bytes]) -> None:
        self._held: dict[str, bytes] = {}
        """Each large array as it was last saved, by the name of its part."""
        self._patch_sizes: dict[str, list[int]] = {}
        for part in stored:
            if part.startswith(ARRAYS) and part.endswith("/0"):
                name = part.removesuffix("0")
                later = (stored.get(f"{name}{number}", b"") for number in count(1))
                patches = list(takewhile(bool, later))
                self._held[name] = patched(stored[part], *patches)
                self._patch_sizes[name] = [*map(len, patches)]

    def read(self, record: bytes) -> Checkpoint:
        checkpoint: dict[str, dict[str, Array]] = {}
        if record.startswith(b"PK"):  # As colme 0.1 wrote it.
            with np.load(io.BytesIO(record), allow_pickle=False) as arrays:
                for key in arrays.files:
                    group, name = key.split("/", 1)
                    checkpoint.setdefault(group, {})[name] = arrays[key]
            return checkpoint
        for group, name, kind, shape, cells in unpack_record(record)["arrays"]:
            cells = self._held[f"{ARRAYS}{group}/{name}/"] if cells is None else cells
            array = np.ndarray(shape, _type_named(kind), bytearray(cells))
            checkpoint.setdefault(group, {})[name] = array
        return checkpoint

    def parts(self, checkpoint: Checkpoint, large: float = LARGE_BYTES) -> dict[str, bytes | None]:
        """To be stored together; None deletes one."""
        parts: dict[str, bytes | None] = {}
        listed, gone = [], set(self._held)
        for group, members in checkpoint.items():
            for name, given in members.items():
                array = np.asarray(given)
                kind, cells = _name_of(array.dtype), array.tobytes()
                if is_large := len(cells) >= large:
                    gone.discard(part := f"{ARRAYS}{group}/{name}/")
                    parts |= self._changed(part, cells)
                listed.append((group, name, kind, array.shape, None if is_large else cells))
        for part in gone:
            parts |= self._drop(part)
        return parts | {CHECKPOINT: pack_record({"arrays": listed})}

    def _changed(self, name: str, cells: bytes) -> dict[str, bytes | None]:
        held, sizes = self._held.get(name), self._patch_sizes.get(name, [])
        if held == cells:
            return {}
        if held and len(sizes) < MOST_PATCHES:
            patch = patch_between(held, cells)
            if sum(sizes) + len(patch) < len(cells):
                self._held[name] = cells
                sizes.append(len(patch))
                return {f"{name}{len(sizes)}": patch}
        parts = self._drop(name) if held else {}
        self._held[name], self._patch_sizes[name] = cells, []
        return parts | {f"{name}0": cells}

    def _drop(self, name: str) -> dict[str, bytes | None]:
        del self._held[name]
        return {f"{name}{number}": None for number in range(len(self._patch_sizes.pop(name)) + 1)}


@cache
def _name_of(kind: np.dtype[Any]) -> str:
    if kind.hasobject:
        raise ValueError("an array of Python objects cannot be saved")
    return repr(np.lib.format.dtype_to_descr(kind))


@cache
def _type_named(name: str) -> np.dtype[Any]:
    return np.lib.format.descr_to_dtype(ast.literal_eval(name))


def pack_checkpoint(checkpoint: Checkpoint) -> bytes:
    """All in one record."""
    return Shelf({}).parts(checkpoint, math.inf)[CHECKPOINT] or b""


def unpack_checkpoint(data: bytes) -> Checkpoint:
    return Shelf({}).read(data)

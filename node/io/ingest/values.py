"""What counts as samples, wherever they come from."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, RootModel

from colme.data.lines import Joiner
from colme.data.records import Outcome, Reading, RecordReader, columns_of
from colme.node.io.ingest.lines import Cursor, LineSplitter
from colme.protocol import limits
from colme.protocol.arrays import Floats
from colme.protocol.errors import InputError
from colme.protocol.incoming import Incoming
from colme.system.textfile import quoted

MAX_BATCH_NUMBERS = 100_000
MAX_BAD_LINES = 1000
FORMS = "give a number, a list of numbers, or a list of equally long lists"


# Without fail_fast, a long list of the other shape would make an error for each item.
_Numbers = Annotated[list[float], Field(fail_fast=True)]


class Posted(RootModel[float | _Numbers | Annotated[list[_Numbers], Field(fail_fast=True)]]):
    """One sample or a batch. A flat list is a batch with one coordinate, and else one vector."""

    model_config = ConfigDict(strict=True, defer_build=True)


def is_too_long(payload: bytes) -> bool:
    if not 2 * MAX_BATCH_NUMBERS <= len(payload) <= limits.MAX_REQUEST_BYTES:
        return len(payload) > limits.MAX_REQUEST_BYTES
    gaps = len(re.findall(rb"\d[ \t;|]++(?=[-+\d])", payload))
    return max(gaps, *map(payload.rstrip().count, b",\n\r")) >= MAX_BATCH_NUMBERS


def read_payload(
    reader: RecordReader, payload: bytes, encoding: str | None
) -> Iterator[tuple[int, list[Outcome]]]:
    """What each line of an HTTP body or an MQTT message says. Its header serves no other."""
    reader.lines.forget_header()
    if not encoding and payload.lstrip().startswith((b"{", b"[")):
        with suppress(ValueError, RecursionError):
            yield 1, reader.read(None, json.loads(payload))
            return
    splitter, joiner = LineSplitter(Cursor(), encoding), Joiner()
    lines = splitter.feed(payload) + splitter.finish()
    texts = [text for number, line in lines for text in joiner.feed(number, line or "")]
    bad = 0
    for number, text in texts + joiner.end():
        yield number, (outcomes := reader.read(text))
        bad = bad + 1 if ValueError in map(type, outcomes) else 0
        if bad == MAX_BAD_LINES:
            yield number + 1, [ValueError(f"the rest follows {bad:,} bad lines in a row")]
            return


def read_body(reader: RecordReader, body: bytes, missing: list[float]) -> Incoming:
    """All of a request's samples, or InputError. A record whose value is missing is left out."""
    if re.fullmatch(rb'(?s)\s*(\[[^{]*|"[^,;\n]*|null\s*|NaN\s*|[-\d.e]*\s*)', body):
        try:
            posted = Posted.model_validate(json.loads(body, parse_int=float))
        except (ValueError, RecursionError):
            shown = quoted(body[:200].decode(errors="replace"))
            raise InputError(f"{shown} is not samples in JSON; {FORMS}") from None
        numbers = as_numbers(posted.root)
        gaps = np.isin(numbers, missing)
        if gaps.any():
            is_batch = numbers.ndim < 2 and reader.dimensions in (1, None)
            numbers = numbers[~(gaps if is_batch else gaps.any(axis=-1))]
        return Incoming.of(reader.series, numbers)
    if body.lstrip().startswith(b"["):
        with suppress(ValueError, RecursionError):  # The lines below then say what is wrong.
            if batch := reader.read_alike(json.loads(body)):
                return batch
    outcomes = [(at, found) for at, line in read_payload(reader, body, None) for found in line]
    for number, found in outcomes:
        if isinstance(found, ValueError):
            raise InputError(f"line {number}: {found}" if number > 1 else str(found))
    if not (outcomes or reader.lines.header_line or b"{" in body):
        raise InputError(f"the request has no samples; {FORMS}")
    readings = [found for _, found in outcomes if isinstance(found, Reading)]
    if len(widths := sorted({len(reading.values) for reading in readings})) > 1:
        raise InputError(f"some of these samples have {widths[0]} coordinate(s), some {widths[1]}")
    return columns_of(readings)


def as_numbers(given: Any) -> Floats:
    """A number, a flat list or a table, with every value fit to be a sample."""
    try:
        array = np.asarray(given)
        if array.dtype.kind not in "biufO" or array.ndim > 2:
            raise ValueError
        numbers: Floats = array.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"these are not samples; {FORMS}") from None
    if numbers.ndim == 2 and not 0 < numbers.shape[1] <= limits.MAX_DIMENSIONS:
        raise InputError(f"a sample has from 1 to {limits.MAX_DIMENSIONS} coordinates")
    fit = np.abs(numbers) <= limits.MAX_SAMPLE
    if not fit.all():
        place = int(np.argmin(fit))
        raise InputError(
            f"number {place + 1} is {numbers.flat[place]:g}; samples must be finite and within "
            f"±{limits.MAX_SAMPLE:g}, so leave missing ones out"
        )
    return numbers

"""`POST /samples`, `POST /predict`, `GET /estimate` and `GET /estimates`."""

import json
from typing import Any

import numpy as np
from aiohttp import web
from pydantic import BaseModel, ConfigDict

from colme.data.cells import numbers_among, text_of
from colme.net.server import error_response
from colme.node.io.ingest.commits import GroupCommit
from colme.node.io.ingest.intake import Intake
from colme.node.io.ingest.predicting import model_of, predict
from colme.node.io.ingest.records import Naming, RecordReader
from colme.node.io.ingest.values import FORMS, MAX_BATCH_NUMBERS, Posted, as_numbers
from colme.protocol.arrays import Floats
from colme.protocol.errors import InputError
from colme.protocol.series import Key
from colme.settings.process import StreamOptions
from colme.system.textfile import quoted

KEY_HEADER = "Idempotency-Key"


class Receipt(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)

    accepted: int
    """How many samples this request added; 0 for a repeated key."""
    samples: int
    """How many the request's series remember now, all together."""


def add_sample_routes(app: web.Application, intake: Intake, options: StreamOptions) -> None:
    settled = intake.milestones.settled
    reader = RecordReader(options, agent_first=False, is_gateway=intake.is_gateway)
    missing = numbers_among(options.missing)
    commit = GroupCommit(intake.store)

    async def post_samples(request: web.Request) -> web.Response:
        body = await request.read()
        if body.count(b",") >= MAX_BATCH_NUMBERS:
            return error_response(413, f"send at most {MAX_BATCH_NUMBERS:,} numbers in a request")
        try:
            posted = (
                None if b"{" in body else Posted.model_validate(json.loads(body, parse_int=float))
            )
            document = None if posted else json.loads(body)
        except (ValueError, RecursionError):
            shown = quoted(body[:200].decode(errors="replace"))
            raise InputError(f"{shown} is not samples in JSON; {FORMS}") from None
        await settled.wait()
        if posted is not None and intake.rows():
            document, posted = np.atleast_1d(as_numbers(posted.root)).tolist(), None
        if posted is None:
            batches = _from_records(_naming(request), intake, reader, document)
        else:
            numbers = _without(as_numbers(posted.root), missing, intake.dimensions)
            batches = {intake.choose(_naming(request)): numbers}
        accepted = intake.take_all(batches, request.headers.get(KEY_HEADER))
        await commit.written()
        samples = sum(map(intake.driver.core.view.samples_of, batches))
        return web.json_response(text=Receipt(accepted=accepted, samples=samples).model_dump_json())

    async def post_predict(request: web.Request) -> web.Response:
        if (body := await request.read()).count(b",") >= MAX_BATCH_NUMBERS:
            return error_response(413, f"send at most {MAX_BATCH_NUMBERS:,} numbers in a request")
        try:
            asked = json.loads(body or b"{}")
        except (ValueError, RecursionError):
            raise InputError(f"{quoted(body[:200].decode(errors='replace'))} is not JSON") from None
        await settled.wait()
        reader.naming, reader.rows = _naming(request), intake.rows()
        found = predict(intake, reader, asked if isinstance(asked, list) else [asked])
        answers = [prediction.model_dump() for prediction in found]
        return web.json_response(answers if isinstance(asked, list) else answers[0])

    async def get_estimate(request: web.Request) -> web.Response:
        await settled.wait()
        for estimate in intake.estimates([intake.choose(_naming(request))]):
            return web.json_response(text=estimate.model_dump_json())
        return error_response(404, "this gateway has no such series; GET /estimates lists them")

    async def get_estimates(request: web.Request) -> web.Response:
        await settled.wait()
        estimates = (estimate.model_dump_json() for estimate in intake.estimates())
        return web.json_response(text=f"[{','.join(estimates)}]")

    app.add_routes([web.post("/samples", post_samples), web.post("/predict", post_predict)])
    app.add_routes([web.get("/estimate", get_estimate), web.get("/estimates", get_estimates)])


def _naming(request: web.Request) -> Naming:
    """Spelled as the names in records are."""
    given = (request.query.get(part) for part in Naming._fields)
    return Naming(*(name and text_of(name) for name in given))


def _from_records(
    naming: Naming, intake: Intake, reader: RecordReader, document: Any
) -> dict[Key, Floats]:
    reader.naming, reader.rows = naming, intake.rows()
    first = document[0] if isinstance(document, list) and document else document
    if isinstance(first, dict) and isinstance(first.get("features"), dict):
        model_of(intake)  # Or else the features would be dropped.
    try:
        records = reader.read_document(document, intake.dimensions)
    except ValueError as error:
        raise InputError(str(error)) from None
    if len(records) == 1 and records[0].rows and records[0].is_flat_list:
        return {intake.choose(records[0].naming): as_numbers(records[0].rows[0])}
    rows: dict[Key, list[list[float]]] = {}
    for record in records:
        rows.setdefault(intake.choose(record.naming), []).extend(record.rows)
    return {
        key: np.array(values) if reader.rows else as_numbers(values) for key, values in rows.items()
    }


def _without(numbers: Floats, missing: list[float], dimensions: int | None) -> Floats:
    if not missing or not (gaps := np.isin(numbers, missing)).any():
        return numbers
    if numbers.ndim == 2:
        return numbers[~gaps.any(axis=1)]
    return numbers[~gaps] if dimensions in (1, None) else np.empty(0)

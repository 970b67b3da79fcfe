"""`POST /samples`, `POST /predict`, and all that a node answers about its series."""

import asyncio
import json
import re
from collections.abc import Callable
from time import monotonic

import numpy as np
from aiohttp import web
from pydantic import BaseModel, ConfigDict

from colme.data.cells import numbers_among, text_of
from colme.data.moments import Moment
from colme.data.records import RecordReader, columns_of
from colme.estimate.tracking.tracks import records_of
from colme.net.inflating import body_of
from colme.net.server import error_response
from colme.node.io.ingest.intake import Intake, dated
from colme.node.io.ingest.values import MAX_BATCH_NUMBERS, is_too_long, read_body
from colme.protocol.errors import InputError
from colme.protocol.incoming import Incoming
from colme.protocol.series import Series
from colme.settings.process import StreamOptions
from colme.system.textfile import quoted

NO_SERIES = "this gateway has no such series; GET /estimates lists them"
KEY_HEADER = "Idempotency-Key"
# Busy senders wait this many times the length of a write, so writes take a third of the time.
PAUSES_A_WRITE = 2
LONGEST_PAUSE_SECONDS = 0.02


class GroupCommit:
    def __init__(self, write: Callable[[], None]) -> None:
        self._write = write
        self._next: asyncio.Task[None] | None = None
        self._waiting = 0
        self._pause = 0.0

    async def written(self) -> None:
        """Returns after a write that began after this call, or raises what that raised."""
        self._next = self._next or asyncio.create_task(self._write_soon())
        self._waiting += 1
        # One sender that hangs up must not cancel the others' write.
        await asyncio.shield(self._next)

    async def _write_soon(self) -> None:
        await asyncio.sleep(self._pause)
        has_company, self._waiting, self._next = self._waiting > 1, 0, None
        began = monotonic()
        self._write()
        # A lone sender would wait for nobody.
        pause = PAUSES_A_WRITE * (monotonic() - began) * has_company
        self._pause = min(pause, LONGEST_PAUSE_SECONDS)


class Receipt(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)

    accepted: int
    """How many samples this request added; 0 for a repeated key, or for repeats."""
    samples: int
    """How many the request's series remember now, all together."""


def add_sample_routes(app: web.Application, intake: Intake, options: StreamOptions) -> None:
    settled = intake.milestones.settled
    reader = RecordReader(options, min(intake.hosted, 1))
    missing = numbers_among(options.missing)
    commit = GroupCommit(intake.store)

    async def post_samples(request: web.Request) -> web.Response:
        naming, body = _naming(request, "time"), await body_of(request)
        if is_too_long(body):
            return error_response(413, f"send at most {MAX_BATCH_NUMBERS:,} numbers in a request")
        await settled.wait()
        reader.series, reader.dimensions = naming, intake.dimensions
        reader.wants_features = intake.wants_features
        records = read_body(reader, body, missing)
        records = intake.named(_timed(records, request))
        accepted = intake.take(records, request.headers.get(KEY_HEADER))
        await commit.written()
        series = records.series or [intake.view.catalogue.complete(naming)]
        samples = intake.view.samples_of(series)
        return web.json_response(text=Receipt(accepted=accepted, samples=samples).model_dump_json())

    async def post_predict(request: web.Request) -> web.Response:
        naming, body = _naming(request, "time"), await body_of(request)
        if is_too_long(body):
            return error_response(413, f"send at most {MAX_BATCH_NUMBERS:,} numbers in a request")
        try:
            asked = json.loads(body or b"{}")
        except (ValueError, RecursionError):
            raise InputError(f"{quoted(body[:200].decode(errors='replace'))} is not JSON") from None
        await settled.wait()
        reader.series, reader.wants_features = naming, True
        try:
            questions = [*map(reader.read_question, asked if isinstance(asked, list) else [asked])]
        except ValueError as error:
            raise InputError(str(error)) from None
        found = intake.predict(_timed(columns_of(questions), request))
        answers = [prediction.model_dump() for prediction in found]
        return web.json_response(answers if isinstance(asked, list) else answers[0])

    async def get_estimate(request: web.Request) -> web.Response:
        series = _naming(request)
        await settled.wait()
        for estimate in intake.estimates([intake.view.catalogue.complete(series)]):
            return web.json_response(text=estimate.model_dump_json())
        return error_response(404, NO_SERIES)

    async def get_estimates(request: web.Request) -> web.Response:
        check_query(request)
        await settled.wait()
        estimates = (estimate.model_dump_json() for estimate in intake.estimates())
        return web.json_response(text=f"[{','.join(estimates)}]")

    async def get_track(request: web.Request) -> web.Response:
        asks_ahead = request.path == "/forecast"
        series = _naming(request, *(["ahead"] if asks_ahead else ["from", "to"]))
        await settled.wait()
        ahead = request.query.get("ahead", "") if asks_ahead else None
        if intake.view.catalogue.find(series := intake.view.catalogue.complete(series)) is None:
            return error_response(404, NO_SERIES)
        if not (track := intake.view.track(series, ahead)):
            return web.json_response([])
        if asks_ahead:
            return web.json_response(records_of(track.forecasts(track.ahead.shape[1])))
        ends = {
            name: _moment(text).seconds
            for name, text in request.query.items()
            if name in ("from", "to")
        }
        return web.json_response(records_of(track.readings(ends.get("from"), ends.get("to"))))

    async def get_alerts(request: web.Request) -> web.Response:
        agent, metric = _naming(request)
        alerts = (a for a in intake.view.alerts() if agent in ("", a.agent))
        return web.json_response([a.model_dump() for a in alerts if metric in ("", a.metric)])

    app.add_routes([web.get("/readings", get_track), web.get("/forecast", get_track)])
    app.router.add_get("/alerts", get_alerts)
    app.add_routes([web.post("/samples", post_samples), web.post("/predict", post_predict)])
    app.add_routes([web.get("/estimate", get_estimate), web.get("/estimates", get_estimates)])


def check_query(request: web.Request, *known: str) -> None:
    """A misspelt parameter would send samples to the wrong series, or lose their time."""
    for name in request.query:
        if name not in known:
            takes = f"it takes {', '.join(known)}" if known else "it takes none"
            raise InputError(f"{request.path} has no parameter {quoted(name)}; {takes}")
        if len(request.query.getall(name)) > 1:
            raise InputError(f"the parameter {name} is given twice")


def _naming(request: web.Request, *others: str) -> Series:
    """Spelled as the names in records are. The query may have `others` too, and no more."""
    check_query(request, *Series._fields, *others)
    return Series(*(text_of(request.query.get(part, "")) for part in Series._fields))


def _moment(text: str) -> Moment:
    """In a query, the plus sign of a zone turns into a space."""
    return dated(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d(?::?\d\d)?)$", r"\1+\2", text))


def _timed(records: Incoming, request: web.Request) -> Incoming:
    """?time= serves the records that have no time of their own."""
    if "time" not in request.query:
        return records
    given = _moment(request.query["time"])
    own = np.full(records.size, np.nan) if records.times is None else records.times
    has_seconds = False if records.has_seconds is None else records.has_seconds
    return records._replace(
        times=np.nan_to_num(own, nan=given.seconds),
        has_seconds=np.where(np.isnan(own), given.has_seconds, has_seconds),
    )

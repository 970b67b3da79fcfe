"""A point in InfluxDB for each change, at the time of the series' last reading."""

import base64
import logging
import os
import re
import time
from collections.abc import Iterator
from datetime import datetime
from urllib.parse import parse_qsl, unquote, urlsplit

import aiohttp

from colme.net.client import describe
from colme.node.io.ingest.intake import Intake
from colme.node.io.outputs.feed import Feed, percent_encoded
from colme.protocol import limits
from colme.protocol.errors import InputError
from colme.protocol.estimate import Estimate
from colme.settings.process import StreamOptions
from colme.system.textfile import read_text

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "COLME_INFLUX_TOKEN"
SECRET_ADVICE = f"set {TOKEN_VARIABLE} or --influx-token-file"
PORT = 8086
# Such as a point that is older than the database keeps, which would only be refused again.
BAD_POINTS = (400, 422)


class InfluxSink:
    """By the API of version 2 if the URL names an organization, and else by that of version 1."""

    def __init__(self, target: str, options: StreamOptions) -> None:
        try:
            url = urlsplit(target, allow_fragments=False)
            host, port, database = url.hostname or "", url.port or PORT, unquote(url.path[1:])
            self._query = dict(parse_qsl(url.query, strict_parsing=True))
            if not (host.encode("idna") and database) or self._query.keys() - {"org", "rp"}:
                raise ValueError
        except ValueError:
            raise InputError(
                "--output: write influx://[USER@]HOST[:PORT]/DATABASE, or for version 2 "
                f"influx://HOST[:PORT]/BUCKET?org=ORG; for a secret, {SECRET_ADVICE}"
            ) from None
        if url.password is not None:
            raise InputError(f"--output: others can read a password there; {SECRET_ADVICE}")
        self._place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        path, key = ("api/v2/write", "bucket") if "org" in self._query else ("write", "db")
        self._url = f"{url.scheme.replace('influx', 'http')}://{self._place}/{path}"
        self._query[key] = database
        file = options.influx_token_file
        secret = (read_text(file) if file else os.environ.get(TOKEN_VARIABLE, "")).rstrip("\r\n")
        if not secret.isprintable():
            raise InputError(f"InfluxDB's secret must be one line; {SECRET_ADVICE}")
        self._headers = {"Authorization": f"Token {secret}"} if secret else {}
        if url.username:
            login = base64.b64encode(f"{unquote(url.username)}:{secret}".encode()).decode()
            self._headers = {"Authorization": f"Basic {login}"}
        self._has_warned = False

    def __str__(self) -> str:
        return f"InfluxDB at {self._place}"

    async def drain(self, feed: Feed, intake: Intake) -> None:
        timeout = aiohttp.ClientTimeout(limits.REQUEST_SECONDS)
        async with aiohttp.ClientSession(headers=self._headers, timeout=timeout) as session:
            while True:
                estimates, _ = await feed.take()
                if lines := [line_of(e, intake.name) for e in estimates if e.received]:
                    try:
                        await self._write(session, "".join(lines))
                    except (aiohttp.ClientError, TimeoutError) as error:
                        raise ConnectionError(describe(error)) from None
                feed.delivered()

    async def _write(self, session: aiohttp.ClientSession, body: str) -> None:
        async with session.post(
            self._url, params=self._query, data=body, allow_redirects=False
        ) as response:
            said = (await response.content.read(300)).decode(errors="replace").strip()
        answer = f"it answered {response.status} {said!r}"
        if response.status in BAD_POINTS:
            if not self._has_warned:
                log.warning("%s refuses some points, which are dropped: %s", self, answer)
            self._has_warned = True
        elif response.status >= 300:
            raise ConnectionError(answer + f"; {SECRET_ADVICE}" * (response.status in (401, 403)))


def line_of(estimate: Estimate, node: str) -> str:
    cells = estimate.model_dump(mode="json", exclude={"round"})
    tags = {"agent": cells.pop("agent"), "metric": cells.pop("metric"), "node": node}
    taken = cells.pop("last_time", None)
    seconds = datetime.fromisoformat(taken).timestamp() if taken else time.time()
    cells["flags"] = " ".join(estimate.flags)
    cells["alerts"] = " ".join(alert["detail"] for alert in cells.get("alerts", ()))
    named = "".join(f",{key}={_name(value)}" for key, value in tags.items() if value)
    fields = ",".join(text for key, value in cells.items() for text in _fields(_name(key), value))
    return f"colme{named} {fields} {round(seconds * 1e6) * 1000}\n"


def _name(text: str) -> str:
    # The protocol has no way to write some backslashes in a name.
    return re.sub("[,= ]", r"\\\g<0>", percent_encoded(text, "\\"))


def _fields(key: str, value: object) -> Iterator[str]:
    match value:
        case list():
            for axis, number in enumerate(value, 1):
                yield from _fields(f"{key}_{axis}", number)
        case bool() | float():
            yield f"{key}={value}"
        case int():
            yield f"{key}={value}i"
        case str():
            yield '{}="{}"'.format(key, re.sub(r'["\\]', r"\\\g<0>", " ".join(value.split())))

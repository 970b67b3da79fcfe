"""The launcher's end of the conversation with one machine's supervisor."""

import asyncio
import ipaddress
import json
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from colme.deploy.remote import supervisor
from colme.protocol.errors import ColmeError

ANSWER_SECONDS = 300.0
HEARTBEAT_SECONDS = 30.0
LAST_LINES = 3
LOST_STATUS = 255  # As ssh exits.

T = TypeVar("T")
_Broken = Exception  # Pipes and SSH channels share no narrower class of error.

MAX_DIALERS = 16


class Platform(BaseModel):
    """What decides which compiled libraries run on a machine."""

    model_config = ConfigDict(frozen=True)

    python: tuple[int, int]
    abi: str
    system: str
    machine: str
    release: str
    """The version of glibc or macOS."""

    def __str__(self) -> str:
        return "Python {}.{} on {} {}".format(*self.python, self.system, self.machine)


class Facts(Platform):
    cores: int
    clock: float
    addresses: list[str]
    """Where others might reach the machine, the likeliest first."""
    launcher: str | None
    """The launcher's address as the machine sees it, where Slurm tells."""

    @property
    def platform(self) -> Platform:
        return Platform(**self.model_dump())


class Reader(Protocol):
    async def readline(self) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes) -> None: ...
    def write_eof(self) -> None: ...
    async def drain(self) -> None: ...


class _Process(NamedTuple):
    output: Callable[[str], None]
    status: asyncio.Future[int]


class Host:
    """A machine whose supervisor is running. Its errors leave naming it to `on_each`."""

    facts: Facts

    def __init__(self, name: str, orders: Writer, news: Reader) -> None:
        self.name = name
        self._orders = orders
        self._turn = asyncio.Lock()
        self._answers: asyncio.Queue[Any] = asyncio.Queue()
        self._processes: dict[str, _Process] = {}
        self._last_lines: deque[str] = deque(maxlen=LAST_LINES)
        self._failure: str | None = None
        self._listening = asyncio.create_task(self._listen(news))
        self._beating = asyncio.create_task(self._beat())

    async def introduce(self) -> None:
        self.facts = Facts.model_validate(await self.ask("describe"))

    async def leave(self, seconds: float) -> None:
        """Let the supervisor stop the nodes and clean up. If it is slow, it finishes alone."""
        self._beating.cancel()
        with suppress(_Broken):
            self._orders.write_eof()
        await asyncio.wait([self._listening], timeout=seconds)
        self._listening.cancel()

    async def ask(self, order: str, attachment: Path | None = None, **arguments: Any) -> Any:
        async with self._turn:
            if self._failure is None:
                await self._send(json.dumps({"order": order, **arguments}).encode() + b"\n")
                if attachment is not None:
                    await self._send_file(attachment)
            try:
                answer = await asyncio.wait_for(self._answers.get(), ANSWER_SECONDS)
            except TimeoutError:
                self._fail(f"no answer within {ANSWER_SECONDS:.0f} seconds")
            if self._failure is not None:
                self._answers.put_nowait(None)
                raise ColmeError(self._failure)
            return answer

    async def run(self, node: str, arguments: list[str], output: Callable[[str], None]) -> int:
        """Run colme, passing on each line that it prints. It ends if the machine is lost."""
        status = asyncio.get_running_loop().create_future()
        self._processes[node] = process = _Process(output, status)
        await self.ask("start", name=node, arguments=arguments)
        return await asyncio.shield(process.status)

    async def _send(self, data: bytes) -> None:
        with suppress(_Broken):  # The reader learns why.
            self._orders.write(data)
            await self._orders.drain()

    async def _send_file(self, path: Path) -> None:
        with path.open("rb") as file:
            while self._failure is None and (chunk := file.read(supervisor.CHUNK_BYTES)):
                await self._send(chunk)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            async with self._turn:
                await self._send(b"\n")

    async def _listen(self, news: Reader) -> None:
        try:
            while line := await news.readline():
                self._hear(line.decode(errors="replace").strip())
        except _Broken as error:
            self._last_lines.append(str(error))
        self._fail(f"contact was lost: {'; '.join(self._last_lines) or 'the session ended'}")
        for process in self._processes.values():
            process.output(f"{self.name}: {self._failure}\n")
            process.status.set_result(LOST_STATUS)

    def _hear(self, line: str) -> None:
        if not line.startswith(supervisor.MARK):
            self._last_lines.extend([line] if line else [])
            return
        self._last_lines.clear()
        match json.loads(line.removeprefix(supervisor.MARK)):
            case {"answer": answer}:
                self._answers.put_nowait(answer)
            case {"failure": reason}:
                self._fail(reason)
            case {"node": node, "output": text} if node in self._processes:
                self._processes[node].output(text)
            case {"node": node, "status": status} if node in self._processes:
                self._processes.pop(node).status.set_result(status)

    def _fail(self, reason: str) -> None:
        self._failure = self._failure or reason
        self._answers.put_nowait(None)


async def on_each(failed: str, work: Iterable[tuple[str, Awaitable[T]]]) -> list[T]:
    """Do all the hosts' work at once. If any fails, name each that did, with its reason."""
    names, steps = zip(*work, strict=True)
    outcomes = await asyncio.gather(*steps, return_exceptions=True)
    results, reasons = [], []
    for name, outcome in zip(names, outcomes, strict=True):
        if isinstance(outcome, ColmeError):
            reasons.append(f"\n  {name}: {outcome}")
        elif isinstance(outcome, BaseException):
            raise outcome
        else:
            results.append(outcome)
    if reasons:
        raise ColmeError(f"{len(reasons)} of {len(names)} hosts {failed}:{''.join(reasons)}")
    return results


async def find_addresses(
    hosts: Sequence[Host], given: Sequence[str | None], ports: Sequence[int]
) -> list[str]:
    """Each host's `given` address, or the first of its own, that the other hosts can dial."""
    work = []
    for index, host in enumerate(hosts):
        dialers = [*hosts[index + 1 :], *hosts[:index]][:MAX_DIALERS] or [host]
        work.append((host.name, _find(host, dialers, given[index], ports[index])))
    return await on_each("cannot take peer links", work)


async def _find(host: Host, dialers: list[Host], given: str | None, port: int) -> str:
    port, word = await host.ask("listen_for_probes", port=port)
    own = sorted(host.facts.addresses, key=_is_loopback)
    candidates = [given] if given else ["127.0.0.1"] if dialers == [host] else own
    reasons = []
    for address in candidates:
        for dialer in dialers:
            if reason := await dialer.ask("dial", host=address, port=port, word=word):
                reasons.append(f"{dialer.name} cannot reach it at {address} port {port}: {reason}")
                break
        else:
            return address
    raise ColmeError(
        f"{reasons[0] if reasons else 'it has no address'}; check its address, and the ports that "
        "its firewall lets through"
    )


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback

"""A live agent or a gateway inside the user's own asyncio program."""

import asyncio
import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Self

from numpy.typing import ArrayLike

from colme.data.cells import text_of
from colme.keywords import StrPath
from colme.node.io.ingest.intake import Intake
from colme.node.io.ingest.predicting import predict, records_from, rows_from
from colme.node.io.ingest.records import Naming, RecordReader
from colme.node.io.ingest.values import as_numbers
from colme.node.runtime import Node
from colme.protocol.arrays import Floats
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.estimate import Estimate, Prediction, Value
from colme.settings.loading import load_options
from colme.settings.process import NodeOptions, SecurityOptions, StreamOptions

Time = datetime | float | None


class Embedded:
    """A node that runs for as long as `async with` lasts."""

    _is_gateway = False

    def __init__(
        self,
        coordinator: str | None = None,
        *,
        name: str | None = None,
        state: StrPath | None = None,
        listen: str | None = None,
        advertise: str | None = None,
        dial_only: bool = False,
        privacy: float | None = None,
        valid: str | Sequence[float] | Sequence[Sequence[float]] | None = None,
        token: str | None = None,
        tls_cert: StrPath | None = None,
        tls_key: StrPath | None = None,
        tls_ca: StrPath | None = None,
        tls_name: str | None = None,
        insecure: bool = False,
    ) -> None:
        place = _given(
            coordinator=coordinator, name=name, state=state, listen=listen, advertise=advertise
        )
        place |= {"gateway": self._is_gateway, "dial_only": dial_only}
        place |= _given(privacy=privacy, valid=valid)
        guard = _given(
            tls_cert=tls_cert, tls_key=tls_key, tls_ca=tls_ca, tls_name=tls_name, insecure=insecure
        )
        self._options = load_options(NodeOptions, None, place, flags=False)
        self._security = load_options(SecurityOptions, None, guard, flags=False).security()
        if token is not None:
            if not (token.strip() and token.isascii() and token.strip().isprintable()):
                raise InputError("token must be one line of ASCII")
            self._security = replace(self._security, token=token.strip())
        self._task: asyncio.Task[None] | None = None
        self._reader = RecordReader(StreamOptions(), agent_first=False)

    async def __aenter__(self) -> Self:
        if self._task and not self._task.done():
            raise ColmeError("this agent is already running; make another Agent")
        self._node = node = Node(self._options, self._security, has_input=True)
        node.milestones.after_round.append(self._round_ended)
        self._thread = threading.current_thread()
        self._next_round = asyncio.Event()
        self._has_told = False
        self._task = asyncio.create_task(node.run(), name="colme agent")
        try:
            await self._wait_for(node.milestones.settled)
        except BaseException:
            self._task.cancel()
            await asyncio.wait([self._task])
            raise
        return self

    async def __aexit__(self, *raised: object) -> None:
        assert self._task is not None
        self._node.leave()
        try:
            await asyncio.wait([self._task])
        finally:
            self._task.cancel()
        if not self._has_told:
            self._raise_failure()

    @property
    def url(self) -> str:
        """Where the agent answers `GET /estimate`, `POST /samples` and `/metrics`."""
        return self._security.url(self._entered().address)

    async def save(self) -> None:
        """Return once all observed samples are in `state`, and so survive a crash."""
        intake = self._entered().intake
        if self._options.state is None:
            raise InputError("saving needs a folder; pass state= to the Agent")
        intake.store()

    def _intake_for_samples(self) -> Intake:
        intake = self._entered().intake
        if threading.current_thread() is not self._thread:
            raise ColmeError("from another thread, use loop.call_soon_threadsafe(agent.observe, x)")
        self._check_running()
        return intake

    def _numbers(self, samples: ArrayLike, features: object, time: Time) -> Floats:
        intake, numbers = self._entered().intake, as_numbers(samples)
        if features is None and not intake.rows():
            return numbers
        return rows_from(intake, self._reader, numbers, features, time)

    def _predict(self, whose: dict[str, str], features: object, time: Time) -> Prediction:
        intake = self._intake_for_samples()
        if len(records := records_from(intake, features, time)) != 1:
            raise InputError(f"predict takes one row of features, not {len(records)}")
        return predict(intake, self._reader, [records[0] | whose])[0]

    def _entered(self) -> Node:
        if self._task is None:
            raise ColmeError("the agent is not running; use it as `async with Agent(...) as agent`")
        self._raise_failure()
        return self._node

    def _raise_failure(self) -> None:
        task = self._task
        if task and task.done() and not task.cancelled() and (error := task.exception()):
            self._has_told = True
            raise error

    def _check_running(self) -> None:
        self._raise_failure()
        if self._task and self._task.done():
            raise ColmeError("the agent has ended: its run was stopped, or its block is over")

    async def _wait_for(self, event: asyncio.Event) -> None:
        assert self._task is not None
        waiting = asyncio.create_task(event.wait())
        try:
            await asyncio.wait([waiting, self._task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()
        if not event.is_set():
            self._check_running()

    def _round_ended(self) -> None:
        ended, self._next_round = self._next_round, asyncio.Event()
        ended.set()


class Agent(Embedded):
    """One agent of a live run, for as long as `async with` lasts.

    The keywords are the flags of `colme node`, and `token` defaults to the variable COLME_TOKEN.
    The agent takes samples while the coordinator is away. If it fails in the background, the error
    comes from the next use of the agent, or else from the end of the block.
    """

    @property
    def name(self) -> str:
        """The agent's name in the run."""
        return self._latest().agent

    @property
    def estimate(self) -> Value:
        """The latest estimate: a number, a list for vectors, or None while nothing is known."""
        return self._latest().estimate

    @property
    def samples(self) -> int:
        """How many of its own samples the agent remembers."""
        return self._latest().samples

    @property
    def pooled_low(self) -> Value:
        """The lower end of the interval for the agent's true mean, or None if there is none."""
        return self._latest().pooled_low

    @property
    def pooled_high(self) -> Value:
        """The upper end of that interval."""
        return self._latest().pooled_high

    @property
    def set_aside(self) -> int:
        """How many of its samples were left out, as glitches or by `--valid`."""
        return self._latest().set_aside

    @property
    def flags(self) -> list[str]:
        """What is amiss with it, such as `unusual`, `stuck` or `glitches`."""
        return self._latest().flags

    def observe(self, samples: ArrayLike, features: object = None, *, time: Time = None) -> None:
        """Take a sample or a batch, at once. A flat list is one sample in a run of vectors.

        A model needs `features`: a mapping, or a row in the order of `--features`, or one of those
        for each sample. `time` is for `--cycle`, and defaults to now.
        """
        self._intake_for_samples().take(0, self._numbers(samples, features, time))

    def predict(self, features: object = None, *, time: Time = None) -> Prediction:
        """Predict the value of one row of features by the agent's model."""
        return self._predict({}, features, time)

    async def next_estimate(self) -> Value:
        """The estimate after the next round, which has seen every sample observed so far."""
        self._entered()
        await self._wait_for(self._next_round)
        return self.estimate

    def _latest(self) -> Estimate:
        return self._entered().intake.estimates([0])[0]


class Gateway(Embedded):
    """Any number of named agents of a live run, as `colme node --gateway` hosts them.

    It takes the keywords of `Agent`, and fails in the same way.
    """

    _is_gateway = True

    def observe(
        self,
        agent: str,
        samples: ArrayLike,
        metric: str | None = None,
        *,
        features: object = None,
        time: Time = None,
    ) -> None:
        """Take a sample or a batch. The first one makes the series appear."""
        intake = self._intake_for_samples()
        if metric and intake.rows():
            raise InputError("a run with a model learns one value for each agent, with no metric")
        intake.take(intake.choose(_naming(agent, metric)), self._numbers(samples, features, time))

    def predict(self, agent: str, features: object = None, *, time: Time = None) -> Prediction:
        """Predict the value of one row by that agent's model, or by the fleet's if it has none."""
        return self._predict({"agent": agent}, features, time)

    def estimate(self, agent: str, metric: str | None = None) -> Estimate:
        """The latest estimate of a series. Leave out the metric if the agent has only one."""
        intake = self._entered().intake
        for estimate in intake.estimates([intake.choose(_naming(agent, metric))]):
            return estimate
        raise InputError(f"there is no series of agent {agent!r} and metric {metric!r}")

    def estimates(self) -> list[Estimate]:
        """The latest estimates of all the gateway's series."""
        return self._entered().intake.estimates()

    async def next_round(self) -> None:
        """Return after a round that has seen every sample observed so far."""
        self._entered()
        await self._wait_for(self._next_round)


def _naming(agent: object, metric: object) -> Naming:
    if not isinstance(agent, str) or not isinstance(metric, str | None):
        raise InputError(f"an agent and a metric are named by text, not {agent!r} and {metric!r}")
    return Naming(text_of(agent), metric and text_of(metric))


def _given(**keywords: object) -> dict[str, object]:
    return {name: value for name, value in keywords.items() if value is not None}

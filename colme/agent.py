"""A live agent or a gateway inside the user's own asyncio program."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from colme.data.cells import text_of
from colme.keywords import StrPath
from colme.node.core.boundary import Awaited
from colme.node.core.rows import PREFIX, UNNAMED_PREFIX
from colme.node.io.ingest.intake import Intake, dated
from colme.node.io.ingest.values import as_numbers
from colme.node.runtime import Node
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.estimate import Estimate, Prediction, Value
from colme.protocol.incoming import UNNAMED, Feature, Incoming
from colme.protocol.series import Series
from colme.settings.loading import load_options
from colme.settings.process import NodeOptions, SecurityOptions

Time = datetime | float | str | None
Times = Time | Sequence[Time] | ArrayLike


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
        keep_repeats: bool = False,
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
        place |= {"gateway": self._is_gateway, "dial_only": dial_only, "keep_repeats": keep_repeats}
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

    def _observe(
        self, series: Series, samples: ArrayLike, features: object, time: Times, **more: Any
    ) -> None:
        intake, unit = self._intake_for_samples(), more.pop("unit")
        records = self._described(Incoming.of(series, as_numbers(samples)), features, time)
        if unit is not None:
            records = records._replace(units=[text_of(str(unit))] * records.size)
        columns: dict[str, Any] = {
            kind: np.array(_for_each(as_numbers(given).ravel().tolist(), records.size, kind))
            for kind, given in more.items()
            if given is not None
        }
        intake.take(records._replace(**columns))

    def _predict(self, series: Series, features: object, time: Time) -> Prediction:
        intake = self._intake_for_samples()
        return intake.predict(self._described(Incoming.of(series, np.zeros(())), features, time))[0]

    def _described(self, records: Incoming, features: object, time: Times) -> Incoming:
        if time is not None:
            given = [time] if np.ndim(time) == 0 else list(time)  # type: ignore[arg-type]
            moments = _for_each([*map(dated, given)], records.size, "times")
            records = records._replace(
                times=np.array([moment.seconds for moment in moments]),
                has_seconds=np.array([moment.has_seconds for moment in moments], bool),
            )
        if features is None:
            return records
        rows = _rows_of(features)
        if len(rows) != records.size:
            raise InputError(f"there are {len(rows)} rows of features; give {records.size}")
        return records._replace(features=rows, is_flat_list=False)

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

    async def _after_round(self) -> None:
        self._entered().intake.driver.submit(Awaited())
        await self._wait_for(self._next_round)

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

    def observe(
        self,
        samples: ArrayLike,
        features: object = None,
        *,
        time: Times = None,
        unit: str | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        error: ArrayLike | None = None,
    ) -> None:
        """Take a sample or a batch, at once. A flat list is one sample in a run of vectors.

        A model needs `features`: a mapping, or a row in the order of `--features`, or one of those
        for each sample. `time` is when it was taken, and defaults to now. That and `trials`,
        `exposure` or `error` are one for all samples, or one for each. A sample in another `unit`
        than the agent's first is set aside.
        """
        more = {"unit": unit, "trials": trials, "exposure": exposure, "error": error}
        self._observe(UNNAMED, samples, features, time, **more)

    def predict(self, features: object = None, *, time: Time = None) -> Prediction:
        """Predict the value of one row of features by the agent's model."""
        return self._predict(UNNAMED, features, time)

    async def next_estimate(self) -> Value:
        """The estimate after the next round, which has seen every sample observed so far."""
        await self._after_round()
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
        time: Times = None,
        unit: str | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        error: ArrayLike | None = None,
    ) -> None:
        """Take a sample or a batch, as `Agent.observe` does. The first makes the series appear."""
        more = {"unit": unit, "trials": trials, "exposure": exposure, "error": error}
        self._observe(_series(agent, metric), samples, features, time, **more)

    def predict(
        self, agent: str, features: object = None, *, metric: str | None = None, time: Time = None
    ) -> Prediction:
        """Predict the value of one row by that series' model, or by the fleet's if it has none."""
        return self._predict(_series(agent, metric), features, time)

    def estimate(self, agent: str, metric: str | None = None) -> Estimate:
        """The latest estimate of a series. Leave out the metric if the agent has only one."""
        intake = self._entered().intake
        for estimate in intake.estimates([intake.view.catalogue.complete(_series(agent, metric))]):
            return estimate
        raise InputError(f"there is no series of agent {agent!r} and metric {metric!r}")

    def estimates(self) -> list[Estimate]:
        """The latest estimates of all the gateway's series."""
        return self._entered().intake.estimates()

    async def next_round(self) -> None:
        """Return after a round that has seen every sample observed so far."""
        await self._after_round()


def _series(agent: object, metric: object) -> Series:
    if not isinstance(agent, str) or not isinstance(metric, str | None):
        raise InputError(f"an agent and a metric are named by text, not {agent!r} and {metric!r}")
    (series := Series(text_of(agent), text_of(metric or ""))).check()
    return series


def _for_each(given: list[Any], size: int, what: str) -> list[Any]:
    if len(given) not in (1, size):
        raise InputError(f"there are {size} samples, and {len(given)} of {what}; give one, or all")
    return given if len(given) == size else given * size


def _rows_of(features: Any) -> list[dict[str, Feature]]:
    """From a mapping or a sequence in the order of --features, or from several of those."""
    if hasattr(features, "to_dict"):
        features = features.to_dict("records") if features.ndim == 2 else features.to_dict()
    if isinstance(features, Mapping) or not any(
        isinstance(f, Mapping) or np.ndim(f) for f in features
    ):
        features = [features]
    rows = []
    for row in features:
        if not isinstance(row, Mapping):
            rows.append({f"{UNNAMED_PREFIX}{at}": _feature(cell) for at, cell in enumerate(row)})
        else:
            rows.append({f"{PREFIX}{name}": _feature(cell) for name, cell in row.items()})
    return rows


def _feature(cell: Any) -> Feature:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if cell is None or isinstance(cell, bool | str):
        return cell
    return float(cell) if isinstance(cell, int | float) else str(cell)


def _given(**keywords: object) -> dict[str, object]:
    return {name: value for name, value in keywords.items() if value is not None}

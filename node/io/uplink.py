"""A node's connection to the coordinator, made again and again until the last report is in."""

import asyncio
import logging
import random
from collections.abc import Callable
from time import monotonic

import aiohttp

from colme.net.channel import Channel
from colme.net.client import RETRYABLE, describe, dial
from colme.net.security import Security, TlsError
from colme.node.core.boundary import CoordinatorConnected, CoordinatorLost
from colme.node.io.driver import Driver
from colme.node.io.memory import check_memory
from colme.protocol.control import CONTROL_PATH, Ack, Assignment, Network, decode_order
from colme.protocol.errors import ColmeError, RefusedError, UnfitError
from colme.protocol.handshake import Refusal
from colme.protocol.identity import NO_ADDRESS
from colme.settings.experiment import Settings
from colme.settings.process import NodeOptions
from colme.system.backoff import backoff_seconds

log = logging.getLogger(__name__)


class Uplink:
    def __init__(
        self,
        driver: Driver,
        options: NodeOptions,
        security: Security,
        *,
        has_input: bool,
        address_on: Callable[[Channel], str],
    ) -> None:
        self._driver = driver
        self._options = options
        self._url = security.coordinator_url(options.coordinator)
        self._security = security
        self._has_input = has_input
        self._address_on = address_on
        self._failures = 0
        self._has_joined = self._is_stranded = False
        self.connected = False

    @property
    def _is_working(self) -> bool:
        view = self._driver.core.view
        if view.run:
            return view.run.ending is None
        # Giving up would lose samples, so only an explicit --patience does.
        has_samples = self._has_input or view.holds_early_samples
        return has_samples and "patience" not in self._options.model_fields_set

    async def run(self, session: aiohttp.ClientSession) -> None:
        rng, needed_since, reason = random.Random(), monotonic(), ""
        while True:
            try:
                await self._converse(await self._dial(session))
            except RefusedError as error:
                if not self._outlasts(error):
                    raise RefusedError(f"the coordinator at {self._url} refused: {error}") from None
                if reason != (reason := str(error)):
                    log.warning("the coordinator at %s: %s; trying again", self._url, reason)
            except RETRYABLE as error:
                reason = describe(error)
            if self._driver.milestones.delivered.is_set():
                await asyncio.Future()
            if not self._failures:
                log.info("waiting for the coordinator at %s (%s)", self._url, reason)
            self._driver.submit(CoordinatorLost())
            if self._is_working or not self._failures:
                needed_since = monotonic()
            elif monotonic() - needed_since > self._options.patience:
                raise ColmeError(
                    f"no coordinator at {self._url} for {self._options.patience:g} s ({reason}); "
                    "check --coordinator, or raise --patience"
                )
            await asyncio.sleep(backoff_seconds(self._failures, rng))
            self._failures += 1

    async def _dial(self, session: aiohttp.ClientSession) -> Channel:
        try:
            return await dial(session, self._url + CONTROL_PATH, self._security)
        except RefusedError as error:
            raise (error if isinstance(error, TlsError) else UnfitError(error)) from None

    def _outlasts(self, error: RefusedError) -> bool:
        """A live node keeps its samples, and waits for a coordinator that can take them."""
        run = self._driver.core.view.run
        if isinstance(error, UnfitError):
            return bool(run and run.is_live and not run.ending)
        return isinstance(error, TlsError) and bool(self._has_joined or run)

    def _note_listeners(self, network: Network) -> None:
        is_stranded = all(info.address == NO_ADDRESS for info in network.nodes)
        if is_stranded and not self._is_stranded:
            log.warning(
                "this node is --dial-only and has no neighbour that listens, so it pools with no "
                "other node; start one without --dial-only"
            )
        elif self._is_stranded and not is_stranded:
            log.info("linked to a node that listens")
        self._is_stranded = is_stranded

    async def _converse(self, channel: Channel) -> None:
        driver, options = self._driver, self._options
        driver.coordinator = channel
        try:
            driver.submit(CoordinatorConnected(channel, self._address_on(channel)))
            while True:
                order = decode_order(await channel.receive())
                if isinstance(order, Refusal):
                    raise (UnfitError if order.passing else RefusedError)(order.reason)
                if isinstance(order, Ack):
                    self.connected, self._has_joined, self._failures = True, True, 0
                elif isinstance(order, Assignment) and not driver.core.view.run:
                    settings = Settings.from_wire(order.settings)
                    check_memory(settings, options.agents, checkpoints=bool(options.state))
                    hosted = (
                        "as a gateway" if options.gateway else f"with {options.agents} agent(s)"
                    )
                    log.info("started %s", hosted)
                if options.dial_only and isinstance(order, Assignment | Network):
                    self._note_listeners(order if isinstance(order, Network) else order.network)
                driver.submit(order)
        finally:
            self.connected, driver.coordinator = False, None
            channel.abort()

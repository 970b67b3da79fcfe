"""A node process: its core, its state, its port, its inputs and its line to the coordinator."""

import contextlib
import logging
import secrets
import socket
from collections.abc import Callable, Coroutine
from dataclasses import replace
from pathlib import Path
from time import monotonic, time
from typing import Any
from urllib.parse import urlsplit

from colme.estimate.registry import load_plugins
from colme.estimate.release.laplace import require_opendp
from colme.net.address import Address
from colme.net.channel import Channel
from colme.net.client import new_session
from colme.net.exposition import serve_metrics
from colme.net.security import Security
from colme.net.server import Server
from colme.node.core.boundary import Leave, NodeSetup
from colme.node.core.core import Core
from colme.node.io.driver import Driver, Milestones
from colme.node.io.ingest.http import add_sample_routes
from colme.node.io.ingest.inputs import is_file, reader_of
from colme.node.io.ingest.intake import Intake
from colme.node.io.outputs.serving import serve_outputs, sinks_of
from colme.node.io.prometheus import figures_of
from colme.node.io.state import State, default_folders
from colme.node.io.uplink import Uplink
from colme.protocol.control import Promise
from colme.protocol.errors import InputError
from colme.protocol.identity import NO_ADDRESS
from colme.protocol.peer import PEER_PATH
from colme.protocol.ranges import parse_ranges
from colme.settings.privacy import range_conflicts
from colme.settings.process import NodeOptions, StreamOptions
from colme.system.running import race
from colme.system.wording import counted

log = logging.getLogger(__name__)


class Node:
    """Hosts agents until their run ends, or `leave` is called."""

    intake: Intake

    def __init__(
        self, options: NodeOptions, security: Security, *, has_input: bool = False
    ) -> None:
        if options.gateway and options.agents > 1:
            raise InputError("a gateway's agents appear with their samples; drop --agents")
        if options.dial_only and options.advertise:
            raise InputError("nobody dials a --dial-only node; drop --advertise")
        self._promise = _promise_of(options)
        self.options = options = _as_invited(options, security)
        self._security = serving = security
        url = security.coordinator_url(options.coordinator)
        self.address = Address.parse(options.listen, "--listen")
        if url.startswith("https:") and security.tls_cert is None:
            if not (options.dial_only and self.address.is_loopback):
                raise InputError(
                    "the coordinator uses TLS, so peers do: pass --tls-cert and --tls-key"
                )
            self._security, serving = replace(security, always_tls=True), Security(security.token)
        self._advertised = options.advertise and Address.parse(options.advertise, "--advertise")
        security.check_listening(self.address)
        load_plugins(options.plugin)
        self.server = Server(serving)
        self._url_of = serving.url
        self.milestones = Milestones()
        self._has_input = has_input
        self._companions: list[Callable[[Intake], Coroutine[Any, Any, None]]] = []
        """Run beside the node once it listens; one that ends or fails ends the node."""
        self._driver: Driver | None = None
        self._has_left = False
        self._streams = StreamOptions()
        self._hosted = 0 if options.gateway else options.agents
        self._default_folders: list[Path] = []

    def add_input(self, options: StreamOptions) -> None:
        """Refuses what cannot work now, before the node starts."""
        self._streams = options
        if reader := reader_of(options, is_gateway=self.options.gateway):
            self._has_input = True
            self._companions.append(reader)

    def add_output(self, options: StreamOptions) -> None:
        sinks = sinks_of(options, self.options)
        self._companions.append(lambda intake: serve_outputs(sinks, intake))

    def add_default_state(self) -> None:
        """After `add_input`. The same command finds the same folder, and no other does."""
        options, streams = self.options, self._streams
        source = streams.input
        if source and source != "-" and "://" not in source:
            source = str(Path(source).expanduser().absolute())
        coordinator = urlsplit(self._security.coordinator_url(options.coordinator)).netloc
        columns = (streams.value_column, streams.agent_column, streams.metric_column)
        command = (coordinator, self.address.port, source, *columns, self._hosted)
        self._default_folders = default_folders(options.name, command)

    def leave(self) -> None:
        """Say goodbye, so that nobody waits for this node."""
        self._has_left = True
        if self._driver:
            self._driver.leave()

    async def run(self) -> None:
        options, security = self.options, self._security
        folders = self._default_folders
        with contextlib.closing(State.among(folders) if folders else State(options.state)) as state:
            core = Core(self._setup(state), state.parts(), monotonic())
            if state.folder:
                kept = int(core.view.received)
                resumed = f", and resuming with {counted(kept, 'sample')}" if kept else ""
                log.info("keeping its state in %s%s", state.folder, resumed)
            elif state.later:
                log.info("any live samples will be kept in %s; see --state", state.later[0])
            self._driver = driver = Driver(core, state, self.milestones, security, self._address_on)
            driver.submit(*[Leave()] * self._has_left)
            self.intake = intake = Intake(driver, options, state)
            uplink = Uplink(
                driver,
                options,
                security,
                has_input=self._has_input,
                address_on=self._address_for_coordinator,
            )
            server = self.server
            server.doorkeeper = driver.neighbours
            if not options.dial_only:
                server.add_channel(PEER_PATH, driver.accept)
            add_sample_routes(server.app, intake, self._streams)
            serve_metrics(
                server,
                lambda: figures_of(core.view, self._hosted, uplink.connected, intake.skipped),
            )
            async with new_session() as session, server.listening(self.address) as self.address:
                log.info("node %s listens on %s", core.name, self._url_of(self.address))
                companions = (companion(intake) for companion in self._companions)
                await race(
                    driver.run(session),
                    uplink.run(session),
                    self.milestones.done.wait(),
                    *companions,
                )
            if run := core.view.run:
                log.info("%s at round %d", run.ending, run.round)

    def _setup(self, state: State) -> NodeSetup:
        options = self.options
        return NodeSetup(
            hosted=self._hosted,
            instance=secrets.token_hex(8),
            name=options.name,
            new_name=f"{socket.gethostname()}-{secrets.token_hex(3)}",
            folder=state.later[0] if state.later else state.folder,
            awaits_samples=bool(state.later),
            epoch=time() - monotonic(),
            has_input=self._has_input,
            is_gateway=options.gateway,
            dimensions=len(self._streams.value_column) or len(parse_ranges(options.valid or ":")),
            promise=self._promise,
            keeps_repeats=options.keep_repeats,
            rereads=is_file(self._streams.input) and not state.is_lasting,
        )

    def _address_on(self, channel: Channel) -> str:
        if self.options.dial_only:
            return NO_ADDRESS
        host, port = self._advertised or self.address
        wildcard = Address(host).is_wildcard
        return str(Address(channel.local_host if wildcard else host, port or self.address.port))

    def _address_for_coordinator(self, channel: Channel) -> str:
        remote = not Address(channel.local_host).is_loopback
        if remote and self.address.is_loopback and not (self._advertised or self.options.dial_only):
            log.warning("peers on other machines cannot dial loopback; pass --listen 0.0.0.0")
        return self._address_on(channel)


def _promise_of(options: NodeOptions) -> Promise | None:
    if options.privacy is None:
        if options.valid:
            raise InputError("a node's --valid goes with its --privacy; give it to the coordinator")
        return None
    for problem in range_conflicts(options.valid) if options.valid else ():
        raise InputError(problem)
    require_opendp()
    return Promise(epsilon=options.privacy, valid=options.valid)


def _as_invited(options: NodeOptions, security: Security) -> NodeOptions:
    """An invitation gives the node its name."""
    if security.invitation is None:
        if security.is_personal:
            raise InputError("this secret is read-only; a node needs one from colme invite NAME")
        return options
    name = security.invitation[0]
    if options.name not in (None, name):
        raise InputError(f"this invitation is for {name}, not {options.name}; drop --name")
    return options.model_copy(update={"name": name})

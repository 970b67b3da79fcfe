"""One node that hosts everybody, in this process, with no sockets."""

import contextlib
import logging
from time import monotonic, sleep

from colme.coordinator.experiment.compatibility import given
from colme.coordinator.experiment.job import Job
from colme.coordinator.folder import claim_folder, collect_result
from colme.coordinator.run.run import Run
from colme.coordinator.run.status import status_of
from colme.coordinator.store.database import Database
from colme.deploy.watching import Interruption, Watch, draw_report
from colme.node.core.boundary import CoordinatorConnected, Event, NodeSetup, Tick
from colme.node.core.core import Core
from colme.node.io.memory import check_memory
from colme.node.io.state import State
from colme.protocol.control import Ack, Register
from colme.protocol.errors import InputError
from colme.protocol.handshake import Refusal
from colme.protocol.values import flag_for
from colme.results.result import Result
from colme.system.running import on_signals

log = logging.getLogger(__name__)

NODE_NAME = "simulation"


def simulate(
    job: Job, *, write: bool, watch: Watch | None = None, interruption: Interruption | None = None
) -> Result:
    """With `write`, results go to --out or to a new folder."""
    settings = job.settings
    if settings.schedule.live:
        raise InputError("a live run needs nodes that bring samples; use colme coordinator --live")
    if settings.fault_plan.strikes_nodes:
        raise InputError("faults happen between nodes, and simulate has only one; use colme run")
    for name in ("nodes", "peer_timeout", "grace", "start_timeout"):
        if given(job.asked, name):
            log.warning("%s has no effect in a simulation, which has one node", flag_for(name))
    check_memory(settings, settings.method.agents)
    interruption = interruption or Interruption()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(claim_folder(job, resume=False)) if write else None
        database = stack.enter_context(contextlib.closing(Database(folder)))
        state = stack.enter_context(contextlib.closing(State(None)))
        if write:
            stack.enter_context(on_signals(interruption))
        run = Run(job, database, monotonic())
        try:
            _drive(run, state, interruption, watch)
        except Exception as error:
            run.fail(f"{type(error).__name__}: {error}", monotonic())
            collect_result(run, folder)
            raise
        result = collect_result(run, folder)
    draw_report(result, interruption)
    return result


def _drive(run: Run, state: State, interruption: Interruption, watch: Watch | None) -> None:
    setup = NodeSetup(run.settings.method.agents, NODE_NAME, NODE_NAME, early_snapshots=False)
    core = Core(setup, {}, monotonic())
    events: list[Event] = [CoordinatorConnected(NODE_NAME, NODE_NAME)]
    while not run.is_over:
        actions = core.handle(events, monotonic())
        events = state.carry_out(actions)
        if isinstance(actions.report, Register):
            run.register(actions.report, monotonic())
        elif actions.report:
            run.take_report(run.members[NODE_NAME], actions.report, monotonic())
            if watch:
                watch(status_of(run, monotonic()))
        if interruption.caught:
            run.stop(monotonic())
        while run.orders:
            _, order = run.orders.pop(0)
            assert not isinstance(order, Refusal)
            events.append(order)
        if actions.report:
            events.append(Ack())
        if not events:
            if (pause := actions.wake_at - monotonic()) > 0:
                sleep(pause)
            events.append(Tick())
